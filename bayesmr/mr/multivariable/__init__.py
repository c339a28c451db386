"""`MultivariableModel`: several exposures at once."""
