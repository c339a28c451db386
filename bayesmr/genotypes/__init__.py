"""Genotypes: readers, QC, the GRM and association scans. Never imports PyMC."""
