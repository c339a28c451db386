"""The single-study likelihood, with every variant's latent values summed or integrated out.

In units of a variant's own standard errors, its estimates are (zx, zy) and its true effect on the exposure is u.

- u comes from a mixture of zero-mean normals on a fixed grid of scales, with learned weights. Given the scale,
  zx ~ N(0, V), cut off below the selection threshold, and u | zx ~ N(a zx, a) with a = 1 - 1/V.
- The variant is valid or invalid. Its class c has slope b_c and direct-effect variance t_c^2, so Burgess 2013, eq. 3,
  gives zy | zx ~ N(rho zx + (b_c - rho) a zx, 1 - rho^2 + (b_c - rho)^2 a + t_c^2).

The likelihood is the exact sum over scales and classes. Arrays end in the axes (scale, variant).
"""

from typing import Any, NamedTuple

from bayesmr.inference.specification.program import Values, logistic_log, without_gradient

# Each invalid variant that shows has milder kin that pass for valid. With a share p invalid, their direct effects are
# taken to have an SD of this times p, in outcome SEs. It is tuned for coverage in benchmarks/mr_coverage.py.
_UNDETECTED_SD = 4.5
# For the sampler alone: about how much of the invalid variants' shift ends up in the fitted slope.
_SHIFT_IN_SLOPE = 0.4


class Group(NamedTuple):
    """One class of variants."""

    share: Any
    bias: Any
    """Its slope less the causal effect."""
    direct_variance: Any


class Conditional(NamedTuple):
    """The distribution of zy given zx, for each scale and variant."""

    mean: Any
    variance: Any
    slope: Any
    """b_c - rho."""


def groups(xp: Any, v: Values, pleiotropy: str) -> list[Group]:
    """The valid class, and under ``robust`` the invalid one."""
    zero = xp.zeros_like(v["effect"])
    if pleiotropy == "none":
        return [Group(1 + zero, zero, zero)]
    variance = v["tau_direct"] ** 2
    if pleiotropy == "balanced":
        return [Group(1 + zero, zero, variance)]
    odds, scatter = v["invalid_odds"], xp.sqrt(1 + variance)
    bias = v["imbalance"] * _undetected(xp, v["tau_direct"], odds / (1 + odds)) / v["rms_exposure"]
    wider = variance + (xp.exp(v["invalid_log_spread"]) * scatter) ** 2
    return [
        Group(1 / (1 + odds), bias, variance),
        Group(odds / (1 + odds), bias + v["invalid_shift"] * scatter / v["rms_exposure"], wider),
    ]


def _undetected(xp: Any, tau: Any, invalid_share: Any) -> Any:
    """The size of the pleiotropy among valid-looking variants, part of which may lean one way.

    It is their own scatter, and more where invalid variants are common, since the mildest of those go unnoticed.
    """
    return xp.sqrt(tau**2 + (_UNDETECTED_SD * invalid_share) ** 2)


def log_scale_weights(xp: Any, v: Values) -> Any:
    """The share of the reported variants at each scale, by breaking a stick."""
    logits = v["strength_logit"] + v["strength_offset"]
    taken, passed = logistic_log(xp, logits)[..., None, :], logistic_log(xp, -logits)[..., None, :]
    return (taken * v["breaks_at"] + passed * v["breaks_before"]).sum(axis=-1)


def conditional(v: Values, group: Group) -> Conditional:
    slope = (v["effect"] + group.bias)[..., None, None] * v["se_ratio"] - v["rho"]
    shrinkage = v["shrinkage"][:, None]
    variance = (1 - v["rho"] ** 2 + group.direct_variance[..., None, None]) + slope**2 * shrinkage
    return Conditional(v["rho"] * v["zx"] + (slope * v["zx"]) * shrinkage, variance, slope)


def joint(xp: Any, v: Values, pleiotropy: str) -> tuple[list[Any], Any]:
    """For each class, the density of (zx, zy) and each scale, divided by exp of the second result against underflow."""
    weights = xp.exp(log_scale_weights(xp, v))[..., None]
    exponents, factors = [], []
    for group in groups(xp, v, pleiotropy):
        mean, variance, _ = conditional(v, group)
        root_precision = 1 / xp.sqrt(variance)
        exponents.append(v["log_density_x"] - 0.5 * ((v["zy"] - mean) * root_precision) ** 2)
        factors.append(group.share[..., None, None] * weights * root_precision)
    top = without_gradient(xp.maximum(exponents[0], exponents[-1]).max(axis=-2))
    parts = [factor * xp.exp(power - top[..., None, :]) for power, factor in zip(exponents, factors, strict=True)]
    return parts, top


def log_likelihood(xp: Any, v: Values, pleiotropy: str) -> Any:
    """Each variant's log density of (X, Y), given that it was selected."""
    parts, top = joint(xp, v, pleiotropy)
    return xp.log(sum(parts[1:], parts[0]).sum(axis=-2)) + top


def derived(xp: Any, v: Values, pleiotropy: str) -> dict[str, Any]:
    return {"invalid_share": groups(xp, v, pleiotropy)[1].share} if pleiotropy == "robust" else {}


def coordinates(xp: Any, v: Values, pleiotropy: str) -> tuple[dict[str, Any], Any]:
    """Straighten the posterior for the samplers.

    The data fix the variants' slope rather than the effect, and the invalid ones' shift the more of them there are.
    """
    tau, share = xp.exp(v["tau_direct"]), 1 / (2 + xp.exp(-v["invalid_odds"]))
    narrowing = 1 / xp.sqrt(1 + v["shift_information"] * share)
    shift = narrowing * v["invalid_shift"]
    bias = v["imbalance"] * _undetected(xp, tau, share) + _SHIFT_IN_SLOPE * share * shift * xp.sqrt(1 + tau**2)
    return {"effect": v["effect"] - bias * v["effect_per_bias"], "invalid_shift": shift}, xp.log(narrowing)
