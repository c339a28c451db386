"""Genotype files in any format, and subsets of them."""
