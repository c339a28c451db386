"""Variants: their names and places, matching them between sources, and aligning their alleles."""
