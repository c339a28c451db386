"""The bivariate model in PyMC, with its exact likelihood."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import block_diag

from bayesmr.errors import InputError
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.bivariate.arrays import BivariateArrays
from bayesmr.heritability.export import (
    observe_components,
    observe_given_latents,
    observed_data,
    standard_deviation,
    standard_genetic_values,
)
from bayesmr.heritability.liability.pcgc import Slopes
from bayesmr.heritability.observations import dimension
from bayesmr.inference.exported.building import Export


def observe(export: Export, arrays: BivariateArrays) -> None:
    v, observed, sample = export.values, arrays.pair.observations, arrays.pair.either.sample
    y = observed_data(observed)
    if not export.latent:
        observe_components(export, observed, y, arrays.mixed_model, arrays.spreads, likelihood.variances(pt, v))
        return
    pm.modelcontext(None).add_coord(*dimension(sample.people.index))
    person = np.concatenate([trait.members for trait in arrays.pair.traits])
    side = np.repeat([0, 1], [len(trait.members) for trait in arrays.pair.traits])
    independent = standard_genetic_values(sample.grm, sample.grm, dim="trait")
    first, other = independent[0], independent[1]
    standard = pt.stack([first, v["rg"] * first + standard_deviation(1 - v["rg"] ** 2) * other])
    genetic = pm.Deterministic(
        "genetic_value", standard_deviation(v["vg"])[:, None] * standard, dims=("trait", "person")
    )
    # A part of each residual that the person's two traits share gives them their correlation, the loadings' product.
    loading = pt.sqrt((1 + v["re"] ** 2) / 2)
    loadings = pt.stack([loading, v["re"] / loading])
    shared = (standard_deviation(v["ve"]) * loadings)[side] * pm.Normal("shared_residual", dims="person")[person]
    names = [f"{trait.name} {name}" for trait in arrays.pair.traits for name in trait.design.names]
    to_effects = block_diag(*(trait.design.to_effects for trait in arrays.pair.traits))
    sd = standard_deviation(v["ve"] * (1 - loadings**2))[side]
    observe_given_latents(export, observed, y, genetic[side, person] + shared, sd, names, to_effects)


def observe_regression(export: Export, slopes: Slopes) -> None:
    if export.latent:
        raise InputError("In a sample chosen by disease the model is of three estimates, and has no latent form.")
    pm.modelcontext(None).add_coord("moment", ["first variance", "second variance", "covariance"])
    estimates = pm.Data("observed_pcgc", slopes.estimates, dims="moment")
    expected = likelihood.genetic_moments(pt, export.values)
    pm.MvNormal("pcgc", expected, cov=slopes.covariance, observed=estimates, dims="moment")
