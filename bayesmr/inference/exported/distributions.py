"""Laws of observations that PyMC lacks."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def observe_mixture(
    name: str,
    observed: TensorVariable,
    log_weights: TensorVariable,
    mu: TensorVariable,
    sigma: TensorVariable,
    dim: str,
) -> None:
    """Observe a mixture of normals, whose arguments are shaped (observation, component).

    The weights need not sum to 1. Their sum is the density of what the observation is conditioned on, which so counts
    towards its term of the likelihood.
    """
    parts = pt.broadcast_arrays(log_weights, mu, sigma)
    pm.CustomDist(
        name,
        *parts,
        dist=_mixture,
        logp=_mixture_log_density,
        signature="(c),(c),(c)->()",
        class_name="NormalMixture",
        observed=observed,
        dims=dim,
    )


def observe_normal(
    name: str, observed: TensorVariable, log_weight: TensorVariable, mu: TensorVariable, sigma: TensorVariable, dim: str
) -> None:
    """Observe normals. Each one's term of the likelihood also holds the log density of what it is conditioned on."""
    pm.CustomDist(
        name,
        *pt.broadcast_arrays(log_weight, mu, sigma),
        dist=lambda log_weight, mu, sigma, size: pm.Normal.dist(mu, sigma, size=size),
        logp=lambda value, log_weight, mu, sigma: log_weight + pm.logp(pm.Normal.dist(mu, sigma), value),
        class_name="Normal",
        observed=observed,
        dims=dim,
    )


def _mixture(log_weights: TensorVariable, mu: TensorVariable, sigma: TensorVariable, size: object) -> TensorVariable:
    chosen = pm.Categorical.dist(logit_p=log_weights, size=size)[..., None]
    return pm.Normal.dist(*(pt.take_along_axis(x, chosen, axis=-1)[..., 0] for x in (mu, sigma)), size=size)


def _mixture_log_density(
    value: TensorVariable, log_weights: TensorVariable, mu: TensorVariable, sigma: TensorVariable
) -> TensorVariable:
    return pt.logsumexp(log_weights + pm.logp(pm.Normal.dist(mu, sigma), value[..., None]), axis=-1)
