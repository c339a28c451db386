"""A GRM's spectrum, exact or by Lanczos quadrature."""
