"""Simulators with a known truth, and the demo's data."""
