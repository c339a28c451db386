"""Simulators with a known truth, for planning a study's power and for checking the estimators."""

from bayesmr.simulate.scenarios import SCENARIOS, Scenario, summary_data
from bayesmr.simulate.studies import study_data

__all__ = ["SCENARIOS", "Scenario", "study_data", "summary_data"]
