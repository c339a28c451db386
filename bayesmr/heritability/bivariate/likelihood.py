"""The likelihood of the bivariate model, written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.heritability.components.likelihood import expanded_log_likelihood
from bayesmr.inference.specification.program import Values


def variances(xp: Any, values: Values) -> Any:
    """The two genetic variances and their covariance, and then the same for the residuals."""
    total, parts = xp.exp(values["log_variance"]), []
    for own, correlation in ((values["h2"] * total, values["rg"]), ((1 - values["h2"]) * total, values["re"])):
        parts += [own, (correlation * xp.sqrt(own[..., 0] * own[..., 1]))[..., None]]
    return xp.concatenate(parts, axis=-1)


def log_likelihood(xp: Any, values: Values) -> Any:
    return expanded_log_likelihood(xp, values, variances(xp, values))


def derived(xp: Any, values: Values) -> dict[str, Any]:
    each = variances(xp, values) * values["units"]
    genetic = {"vg": each[..., 0:2], "genetic_covariance": each[..., 2]}
    return genetic | {"ve": each[..., 3:5], "residual_covariance": each[..., 5]}


def genetic_moments(xp: Any, values: Values) -> Any:
    """What PCGC regression estimates: the liabilities' two genetic variances, and their covariance."""
    own = values["h2"] * values["most_variance"]
    return xp.concatenate([own, (values["rg"] * xp.sqrt(own[..., 0] * own[..., 1]))[..., None]], axis=-1)


def regression_log_likelihood(xp: Any, values: Values) -> Any:
    return -0.5 * (((genetic_moments(xp, values) - values["pcgc"]) @ values["pcgc_whitening"]) ** 2).sum(axis=-1)


def regression_derived(xp: Any, values: Values) -> dict[str, Any]:
    return {"heritability": values["h2"] * values["most_heritability"]}
