"""People: their IDs, phenotypes and covariates."""
