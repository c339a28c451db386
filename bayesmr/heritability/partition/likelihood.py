"""The likelihood of the model with several GRMs, written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.heritability.components.likelihood import expanded_log_likelihood
from bayesmr.heritability.spectrum.departures import SHARED
from bayesmr.inference.specification.program import Values


def variances(xp: Any, values: Values) -> Any:
    """Each GRM's variance, any further covariance of relatives, and then the residual variance."""
    shared = [values[SHARED][..., None]] if SHARED in values else []
    shares = xp.concatenate([_split(values, "h2", "weight"), *shared, 1 - values["h2"][..., None]], axis=-1)
    return shares * xp.exp(values["log_variance"])[..., None]


def log_likelihood(xp: Any, values: Values, *, liability: bool) -> Any:
    """Several GRMs, and for a disease the normal likelihood of their PCGC estimates beside them."""
    total = expanded_log_likelihood(xp, values, variances(xp, values))
    if liability:
        errors = (_split(values, "h2_liability", "liability_weight") - values["pcgc"]) @ values["pcgc_whitening"]
        total = total - 0.5 * (errors**2).sum(axis=-1)
    return total


def derived(xp: Any, values: Values, *, liability: bool) -> dict[str, Any]:
    total = xp.exp(values["log_variance"])
    each = _split(values, "h2", "weight") * total[..., None] * values["units"][:-1]
    found = {"vg": each.sum(axis=-1), "ve": (1 - values["h2"]) * total * values["units"][-1], "vg_part": each}
    found["h2_part"] = _split(values, "h2", "weight")
    return found | ({"h2_liability_part": _split(values, "h2_liability", "liability_weight")} if liability else {})


def coordinates(xp: Any, values: Values, *, liability: bool) -> tuple[dict[str, Any], float]:
    """The data fix only the weights' ratios. A reflection makes the log weights' mean one coordinate of its own."""
    mirror, names = values["mirror"], ["weight", "liability_weight"] if liability else ["weight"]
    return {x: values[x] - 2 * mirror * (values[x] * mirror).sum(axis=-1, keepdims=True) for x in names}, 0.0


def _split(values: Values, total: str, weight: str) -> Any:
    sizes = values[weight] * values["snp_shares"]
    return values[total][..., None] * sizes / sizes.sum(axis=-1, keepdims=True)
