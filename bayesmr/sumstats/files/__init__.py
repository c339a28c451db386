"""GWAS files: their layouts, and one pass over their rows."""
