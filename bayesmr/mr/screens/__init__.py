"""Many single-study analyses at once."""
