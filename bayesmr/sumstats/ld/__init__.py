"""Linkage disequilibrium from a reference panel: clumping and proxies."""
