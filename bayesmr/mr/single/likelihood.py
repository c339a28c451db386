"""The single-study likelihood, with every variant's latent values summed or integrated out.

In units of a variant's own standard errors, its estimates are (zx, zy) and its true effect on the exposure is u.

- u comes from a mixture of zero-mean normals on a fixed grid of scales, with learned weights. Given the scale,
  zx ~ N(0, V), cut off below the selection threshold, and u | zx ~ N(a zx, a) with a = 1 - 1/V.
- The variant is valid or invalid. Its class c has slope b_c and direct-effect variance t_c^2, so Burgess 2013, eq. 3,
  gives zy | zx ~ N(rho zx + (b_c - rho) a zx, 1 - rho^2 + (b_c - rho)^2 a + t_c^2).

The classes are in `bayesmr.mr.pleiotropy`. The likelihood is the exact sum over scales and classes.
Arrays end in the axes (scale, variant).
"""

from typing import Any, NamedTuple

from bayesmr.inference.specification.program import Values, logistic_log, without_gradient
from bayesmr.mr.pleiotropy import Group, groups, straightened


class Conditional(NamedTuple):
    """The distribution of zy given zx, for each scale and variant."""

    mean: Any
    variance: Any
    slope: Any
    """b_c - rho."""


def log_scale_weights(xp: Any, v: Values) -> Any:
    """The share of the reported variants at each scale, by breaking a stick."""
    logits = v["strength_logit"] + v["strength_offset"]
    taken, passed = logistic_log(xp, logits)[..., None, :], logistic_log(xp, -logits)[..., None, :]
    return (taken * v["breaks_at"] + passed * v["breaks_before"]).sum(axis=-1)


def conditional(v: Values, group: Group) -> Conditional:
    slope = (v["effect"] + group.offset / v["rms_exposure"])[..., None, None] * v["se_ratio"] - v["rho"]
    shrinkage = v["shrinkage"][:, None]
    variance = (1 - v["rho"] ** 2 + group.direct_variance[..., None, None]) + slope**2 * shrinkage
    return Conditional(v["rho"] * v["zx"] + (slope * v["zx"]) * shrinkage, variance, slope)


def joint(xp: Any, v: Values, pleiotropy: str) -> tuple[list[Any], Any]:
    """For each class, outliers last, the density of (zx, zy) and each scale.

    Against underflow, it is divided by exp of the second result. With outliers, zy alone can't make it underflow.
    """
    weights = xp.exp(log_scale_weights(xp, v))[..., None]
    exponents, factors = [], []
    for group in groups(xp, v, pleiotropy):
        mean, variance, _ = conditional(v, group)
        root_precision = 1 / xp.sqrt(variance)
        exponents.append(-0.5 * ((v["zy"] - mean) * root_precision) ** 2)
        factors.append(group.share[..., None, None] * weights * root_precision)
    if pleiotropy != "robust":
        exponent = exponents[0] + v["log_density_x"]
        top = without_gradient(exponent.max(axis=-2))
        return [factors[0] * xp.exp(exponent - top[..., None, :])], top
    parts = [factor * v["density_x"] * xp.exp(power) for power, factor in zip(exponents, factors, strict=True)]
    outliers = v["outlier_share"][..., None, None] * weights * v["density_x"] * v["outlier_density"]
    return [*parts, outliers], v["top_density_x"]


def log_likelihood(xp: Any, v: Values, pleiotropy: str) -> Any:
    """Each variant's log density of (X, Y), given that it was selected."""
    parts, top = joint(xp, v, pleiotropy)
    return xp.log(sum(parts[1:], parts[0]).sum(axis=-2)) + top


def coordinates(xp: Any, v: Values, pleiotropy: str) -> tuple[dict[str, Any], Any]:
    """The samplers move in the valid variants' slope, which the data fix, and not in the effect."""
    moved, log_jacobian, lean = straightened(xp, v)
    return moved | {"effect": v["effect"] - lean * v["effect_per_lean"]}, log_jacobian
