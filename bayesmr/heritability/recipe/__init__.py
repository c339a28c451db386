"""Lee 2011's whole analysis, from raw genotypes to a checked estimate."""
