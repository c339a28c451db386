"""The genomic relationship matrix: computed, read, written, adjusted and decomposed."""
