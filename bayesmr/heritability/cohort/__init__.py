"""The people analysed: relationships, covariates and phenotypes, matched by ID."""
