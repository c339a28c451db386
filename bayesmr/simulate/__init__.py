"""Simulators with a known truth, for planning a study's power and for checking the estimators."""

from bayesmr.simulate.scenarios import SCENARIOS, Scenario, summary_data

__all__ = ["SCENARIOS", "Scenario", "summary_data"]
