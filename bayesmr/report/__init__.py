"""Plots and the HTML report, as functions of a result."""
