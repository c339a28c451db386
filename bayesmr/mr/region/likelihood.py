"""The likelihood of the effect in one region, with the causal variants summed over and their effects integrated out.

With LD R, z-scores zx ~ N(R b, R) and zy ~ N(R (effect r b + a), R), whose errors have the covariance rho R. The
exposure's effects b and the direct effects a are sparse, and r is each variant's sx / sy. A configuration says which
variants have them. Given one, b is normal given zx, and the integral over b and a is a product over the axes of a
matrix with a row for each of the exposure's signals. Arrays end in the axes (axis, configuration).
"""

from typing import Any

from bayesmr.inference.specification.program import Values, without_gradient


def by_configuration(xp: Any, v: Values) -> Any:
    """The log of each configuration's weight times its density of zy given zx."""
    effect = v["effect"][..., None, None]
    mean, variance = effect * v["per_effect"] - v["by_overlap"], (effect * v["se_ratio"] - v["rho"]) ** 2
    widening = 1 + variance * v["information"]
    exponent = v["score"] * mean - 0.5 * v["information"] * mean**2 + 0.5 * variance * v["score"] ** 2
    return v["log_weight"] + (exponent / widening - 0.5 * xp.log(widening)).sum(axis=-2)


def log_likelihood(xp: Any, v: Values) -> Any:
    terms = by_configuration(xp, v)
    top = without_gradient(terms.max(axis=-1, keepdims=True))
    return xp.log(xp.exp(terms - top).sum(axis=-1)) + top[..., 0]
