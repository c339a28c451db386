"""Mendelian randomization from all the variants of one gene region."""
