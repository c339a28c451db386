"""Simulators with a known truth, for planning a study's power and for checking the estimators."""

from bayesmr.simulate.cohort import Cohort, simulate_cohort
from bayesmr.simulate.published import ldl_and_coronary_disease
from bayesmr.simulate.scenarios import SCENARIOS, Scenario, multivariable_data, summary_data
from bayesmr.simulate.studies import study_data

__all__ = [
    "SCENARIOS",
    "Cohort",
    "Scenario",
    "ldl_and_coronary_disease",
    "multivariable_data",
    "simulate_cohort",
    "study_data",
    "summary_data",
]
