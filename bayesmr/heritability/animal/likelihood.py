"""The likelihood of the animal model, written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.heritability.spectrum.departures import SHARED, SLOPES
from bayesmr.heritability.spectrum.likelihood import restricted_log_likelihood
from bayesmr.inference.specification.program import Values


def log_likelihood(xp: Any, values: Values, *, liability: bool) -> Any:
    """The restricted likelihood, and for a disease the normal likelihood of the PCGC estimate beside it."""
    single, further = single_grm(xp, values)
    total = restricted_log_likelihood(xp, {**values, **single}) + further
    if liability:
        total = total - 0.5 * ((values["h2_liability"] - values["pcgc"]) / values["pcgc_se"]) ** 2
    return total


def single_grm(xp: Any, values: Values) -> tuple[dict[str, Any], Any]:
    """The h2 and log variance that one GRM of equal weights would find, and the log likelihood of all that it lacks.

    `bayesmr.heritability.spectrum.departures` says why the likelihood splits in that way.
    """
    h2, log_variance = values["h2"], values["log_variance"]
    shares = [h2 * values[name] for name in SLOPES if name in values] + ([values[SHARED]] if SHARED in values else [])
    if not shares:
        return {"h2": h2, "log_variance": log_variance}, 0.0
    x = xp.stack(shares, axis=-1)
    total = xp.maximum(1 + (x * (values["on_grm"] + values["on_residual"])).sum(axis=-1), 0.1)
    free = (h2 + (x * values["on_grm"]).sum(axis=-1)) / total
    kept = xp.clip(free, 0, values["highest"])
    x = x * xp.exp(log_variance - values["log_unit"])[..., None]
    further = (x * (values["score"] - 0.5 * x @ values["information"])).sum(axis=-1)
    if "slope_information" in values:
        # The larger h2 is, the more narrowly the data hold the slopes, so averaging over them would favour a small h2.
        further = further + 0.5 * xp.log1p(h2[..., None] ** 2 * values["slope_information"]).sum(axis=-1)
    beyond = 0.5 * ((free - kept) / values["softness"]) ** 2
    return {"h2": kept, "log_variance": log_variance + xp.log(total)}, further - beyond


def variances(xp: Any, values: Values, **_: Any) -> dict[str, Any]:
    """vg and ve for the GRM as it was given, whose mean diagonal m makes h2 = m vg / (m vg + ve)."""
    total = xp.exp(values["log_variance"])
    found = {"vg": values["h2"] * total / values["mean_diagonal"], "ve": (1 - values["h2"]) * total}
    return found | ({"h2_lee": single_grm(xp, values)[0]["h2"]} if "score" in values else {})
