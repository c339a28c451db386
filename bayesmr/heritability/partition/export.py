"""The model with several GRMs in PyMC, with its exact likelihood."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmr.errors import InputError
from bayesmr.heritability.export import (
    observe_components,
    observe_given_latents,
    observed_data,
    standard_deviation,
    standard_genetic_values,
)
from bayesmr.heritability.observations import Observations
from bayesmr.heritability.partition import likelihood
from bayesmr.heritability.partition.arrays import PartitionArrays
from bayesmr.inference.exported.building import Export


def observe(export: Export, arrays: PartitionArrays) -> None:
    v, observed, sample = export.values, Observations.of(arrays.trait), arrays.trait.sample
    y = observed_data(observed)
    if export.latent and arrays.relatives:
        raise InputError("Relatives' residuals are correlated. Leave out latent=True, or give relatives='ignore'.")
    if export.latent:
        parts = standard_deviation(v["vg_part"])[:, None] * standard_genetic_values(
            *sample.grms.values(), dim="component"
        )
        parts = pm.Deterministic("genetic_value_part", parts, dims=("component", "person"))
        genetic = pm.Deterministic("genetic_value", parts.sum(axis=0), dims="person")
        observe_given_latents(
            export, observed, y, genetic, standard_deviation(v["ve"]), sample.design.names, sample.design.to_effects
        )
    else:
        observe_components(export, observed, y, arrays.mixed_model, arrays.spreads, likelihood.variances(pt, v))
    if arrays.pcgc:
        estimates = pm.Data("observed_pcgc", arrays.pcgc.estimates, dims="component")
        errors = np.linalg.inv(arrays.pcgc.whitening @ arrays.pcgc.whitening.T)
        pm.MvNormal("pcgc", v["h2_liability_part"], cov=errors, observed=estimates, dims="component")
