"""Diseases: the liability threshold model, and PCGC."""
