"""The animal model in PyMC. The GRM's eigenvectors make the contrasts independent."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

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
    if export.latent:
        genetic = standard_deviation(v["vg"]) * standard_genetic_values(sample.grm)
        genetic = pm.Deterministic("genetic_value", genetic, dims="person")
        observe_given_latents(
            export, observed, y, genetic, standard_deviation(v["ve"]), sample.design.names, sample.design.to_effects
        )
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
        observe_restricted(export, observed, y, contrasts, covariance, v["vg"] * eigenvalues + v["ve"])
    if "pcgc" in v:
        pm.Normal("pcgc", v["h2_liability"], v["pcgc_se"], observed=pm.Data("observed_pcgc", v["pcgc"].data))
