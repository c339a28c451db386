"""From GWAS files to a table of instruments."""
