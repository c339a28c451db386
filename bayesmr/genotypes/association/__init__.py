"""Association scans of a cohort."""
