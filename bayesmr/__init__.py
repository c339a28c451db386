"""Bayesian Mendelian randomization and SNP heritability.

Names are imported on first use, so that ``import bayesmr`` and ``bayesmr --help`` are instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "errors": ["BayesMRError", "InputError", "FitError"],
    "inference.priors": ["Prior"],
    "inference.results": ["Posterior", "MaximumLikelihood"],
    "loading": ["load"],
    "mr.classical": [
        "ivw",
        "egger",
        "debiased_ivw",
        "weighted_median",
        "weighted_mode",
        "wald_ratios",
        "leave_one_out",
    ],
    "mr.data": ["MRData"],
    "mr.read": ["read_mr"],
    "mr.sensitivity": ["compare_methods", "rho_sweep"],
    "mr.single_study": ["MRModel"],
    "mr.multi_study": ["MultiStudyModel"],
    "mr.exposures": ["read_multivariable"],
    "mr.multivariable": ["MultivariableModel"],
    "mr.screens": ["screen"],
    "mr.studies": ["StudyData", "read_studies"],
    "mr.from_gwas": ["harmonise"],
    "mr.direction": ["steiger"],
    "mr.individual": ["read_cohort"],
    "sumstats.gwas": ["GWAS"],
    "sumstats.harmonising": ["harmonise_table"],
    "genotypes.adjustment": ["adjust_grm"],
    "genotypes.grm": ["GRM"],
    "genotypes.grm_files": ["read_grm", "write_grm"],
    "genotypes.partitions": ["partition_grms", "nested_grms", "merge_grms"],
    "genotypes.pca": ["principal_components"],
    "genotypes.products": ["implicit_grm"],
    "genotypes.qc": ["quality_control", "Thresholds"],
    "genotypes.relationships": ["compute_grm"],
    "genotypes.scan": ["scan"],
    "genotypes.sources": ["open_genotypes"],
    "heritability.animal": ["AnimalModel"],
    "heritability.bivariate": ["BivariateModel"],
    "heritability.partition": ["PartitionModel"],
    "heritability.recipe": ["run_recipe"],
    "heritability.screen": ["screen_traits"],
    "report.page": ["write_report"],
    "report.heritability_plots": [
        "plot_heritability",
        "plot_liability",
        "plot_prevalence",
        "plot_grm",
        "plot_partition",
        "plot_ladder",
    ],
    "report.meta_plots": ["plot_studies", "plot_study_data"],
    "report.mr_plots": [
        "plot_scatter",
        "plot_forest",
        "plot_funnel",
        "plot_leave_one_out",
        "plot_rho_sweep",
        "plot_methods",
        "plot_invalid",
    ],
    "report.posterior_plots": ["plot_posterior", "plot_trace", "plot_energy", "plot_predictive"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"bayesmr.{_HOME[name]}"), name)
    if name == "simulate":
        return import_module("bayesmr.simulate")
    raise AttributeError(f"module 'bayesmr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "simulate"]
