"""SNP heritability: the animal model and the liability scale."""
