"""Numba kernels on packed two-bit calls."""
