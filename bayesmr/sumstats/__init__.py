"""GWAS summary statistics: formats, harmonising, LD and clumping."""
