"""Validated MR data, and the readers that make them."""
