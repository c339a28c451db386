"""Mendelian randomization: data, models and classical estimators."""
