"""The animal model in PyMC. The GRM's eigenvectors make the contrasts independent."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesmr.heritability.animal import likelihood
from bayesmr.heritability.cohort.cohort import AnalysedTrait
from bayesmr.heritability.export import (
    Covariance,
    observe_given_latents,
    observe_restricted,
    observed_data,
    standard_deviation,
    standard_genetic_values,
)
from bayesmr.heritability.observations import Observations
from bayesmr.inference.exported.building import Export


def observe(export: Export, trait: AnalysedTrait) -> None:
    v, observed, sample = export.values, Observations.of(trait), trait.sample
    y = observed_data(observed)
    single, further = likelihood.single_grm(pt, v)
    total = pt.exp(single["log_variance"])
    vg, ve = single["h2"] * total / v["mean_diagonal"], (1 - single["h2"]) * total
    if "score" in v:
        pm.Potential("further_components", further)
    if export.latent:
        genetic = standard_deviation(vg) * standard_genetic_values(sample.grm)
        genetic = pm.Deterministic("genetic_value", genetic, dims="person")
        sd = standard_deviation(pt.maximum(ve, 0))
        observe_given_latents(export, observed, y, genetic, sd, sample.design.names, sample.design.to_effects)
    else:
        exact = sample.decomposition.exact
        contrasts, squares = pt.constant(exact.vectors), pt.constant(exact.squares)

        def covariance(variances: Any) -> Covariance:
            sd = pt.sqrt(variances)
            return Covariance(
                pt.log(sd).sum(),
                lambda white: sd * white,
                lambda values: values / sd,
                lambda white: (contrasts @ (white / sd), squares @ (1 / variances)),
            )

        pm.modelcontext(None).add_coord("contrast", range(len(exact.values)))
        eigenvalues = pm.Data("eigenvalues", exact.values * sample.grm.scale, dims="contrast")
        observe_restricted(export, observed, y, contrasts, covariance, vg * eigenvalues + ve)
    if "pcgc" in v:
        estimate = pm.Data("observed_pcgc", v["pcgc"].data)
        pm.Normal("pcgc", v["h2_liability"], v["pcgc_se"], observed=estimate)
