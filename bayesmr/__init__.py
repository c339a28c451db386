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
    "mr.data.types": ["MRData"],
    "mr.data.single": ["read_mr"],
    "mr.single.sensitivity": ["compare_methods", "rho_sweep"],
    "mr.single.model": ["MRModel"],
    "mr.meta.model": ["MultiStudyModel"],
    "mr.data.multivariable": ["read_multivariable"],
    "mr.multivariable.model": ["MultivariableModel"],
    "mr.single.screen": ["screen"],
    "mr.data.meta": ["StudyData", "read_studies"],
    "mr.data.from_gwas": ["harmonise"],
    "mr.data.direction": ["steiger"],
    "mr.individual": ["read_cohort"],
    "sumstats.files.gwas": ["GWAS"],
    "sumstats.harmonise.run": ["harmonise_table"],
    "genotypes.grm.adjustment": ["adjust_grm"],
    "genotypes.grm.matrix": ["GRM"],
    "genotypes.grm.files": ["read_grm", "write_grm"],
    "genotypes.grm.partitions": ["partition_grms", "nested_grms", "merge_grms"],
    "genotypes.grm.pca": ["principal_components"],
    "genotypes.grm.implicit": ["implicit_grm"],
    "genotypes.qc.filters": ["quality_control", "Thresholds"],
    "genotypes.grm.compute": ["compute_grm"],
    "genotypes.association.scan": ["scan"],
    "genotypes.io.sources": ["open_genotypes"],
    "heritability.animal.model": ["AnimalModel"],
    "heritability.bivariate.model": ["BivariateModel"],
    "heritability.partition.model": ["PartitionModel"],
    "heritability.recipe.run": ["run_recipe"],
    "heritability.animal.screen": ["screen_traits"],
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
