"""The likelihood of the animal model, written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.heritability.spectrum.likelihood import restricted_log_likelihood
from bayesmr.inference.specification.program import Values


def log_likelihood(xp: Any, values: Values, *, liability: bool) -> Any:
    """The restricted likelihood, and for a disease the normal likelihood of the PCGC estimate beside it."""
    total = restricted_log_likelihood(xp, values)
    if liability:
        total = total - 0.5 * ((values["h2_liability"] - values["pcgc"]) / values["pcgc_se"]) ** 2
    return total


def variances(xp: Any, values: Values, **_: Any) -> dict[str, Any]:
    """vg and ve for the GRM as it was given, whose mean diagonal m makes h2 = m vg / (m vg + ve)."""
    total = xp.exp(values["log_variance"])
    return {"vg": values["h2"] * total / values["mean_diagonal"], "ve": (1 - values["h2"]) * total}
