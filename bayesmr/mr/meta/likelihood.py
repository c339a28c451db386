"""The likelihood of Burgess 2013, eq. 6, with every variant's latent values integrated out.

In study m, variant k has (X, Y) = xi_km (1, beta_m) + (0, alpha_k) + error, with xi_km ~ N(mu_k, tau_k^2). The
direct effect alpha_k ~ N(0, tau_direct^2) repeats in every study, and mu_k ~ N(0, exposure_scale^2). Given the
beta_m all three are normal, so they leave in turn, each by a rank-one update. The data enter as each cell's error
precision matrix L and h = L (X, Y), which are zero for a missing estimate. Arrays end in the axes (study, variant).
"""

from typing import Any, NamedTuple

from bayesmr.inference.specification.program import Values

# How much the variants differ in their heterogeneity: the SD of log tau_k, so that 95% are within about 3 times.
LOG_TAU_SD = 0.6


class StudyTerms(NamedTuple):
    """What one study's estimates say about xi_km."""

    precision: Any
    score: Any
    coupling: Any
    """The cross term with alpha_k."""
    variance: Any
    """tau_k^2."""
    shrinkage: Any


class VariantTerms(NamedTuple):
    """What all studies say about mu_k once alpha_k is integrated out, and about alpha_k given mu_k."""

    log_density: Any
    precision: Any
    score: Any
    direct_variance: Any
    direct_score: Any
    coupling: Any


def study_effects(xp: Any, v: Values) -> Any:
    effect = v["effect"][..., None] if v["effect"].ndim == v["exposure_scale"].ndim else v["effect"]
    return effect + v["tau_effect"][..., None] * v["study_offset"] if "study_offset" in v else effect


def exposure_variance(xp: Any, v: Values) -> Any:
    """tau_k^2."""
    variance = v["tau_exposure"][..., None, None] ** 2
    if "exposure_offset" in v:
        variance = variance * xp.exp(2 * LOG_TAU_SD * v["exposure_offset"])[..., None, :]
    return variance


def study_terms(xp: Any, v: Values) -> StudyTerms:
    beta = study_effects(xp, v)[..., None]
    coupling = v["l_xy"] + beta * v["l_yy"]
    precision = v["l_xx"] + beta * (v["l_xy"] + coupling)
    variance = exposure_variance(xp, v)
    return StudyTerms(precision, v["h_x"] + beta * v["h_y"], coupling, variance, 1 / (1 + variance * precision))


def variant_terms(xp: Any, v: Values) -> VariantTerms:
    precision, score, coupling, variance, shrinkage = study_terms(xp, v)
    left = variance * shrinkage
    log_density = (xp.log(shrinkage) + left * score**2).sum(axis=-2)
    mean_precision, mean_score = (shrinkage * precision).sum(axis=-2), (shrinkage * score).sum(axis=-2)
    if "tau_direct" not in v:
        return VariantTerms(log_density, mean_precision, mean_score, 0.0, 0.0, 0.0)
    prior_variance = v["tau_direct"][..., None] ** 2
    inflation = 1 + prior_variance * (v["l_yy_total"] - (left * coupling**2).sum(axis=-2))
    direct_variance = prior_variance / inflation
    direct_score = v["h_y_total"] - (left * coupling * score).sum(axis=-2)
    cross = (shrinkage * coupling).sum(axis=-2)
    return VariantTerms(
        log_density - xp.log(inflation) + direct_variance * direct_score**2,
        mean_precision - direct_variance * cross**2,
        mean_score - direct_variance * cross * direct_score,
        direct_variance,
        direct_score,
        cross,
    )


def log_likelihood(xp: Any, v: Values, maximise_means: bool) -> Any:
    """Each variant's log density over all studies. For the MLE, each mu_k is at its best value and has no prior."""
    log_density, precision, score, *_ = variant_terms(xp, v)
    if maximise_means:
        return v["constant"] + 0.5 * (log_density + score**2 / precision)
    prior_variance = v["exposure_scale"][..., None] ** 2
    inflation = 1 + prior_variance * precision
    return v["constant"] + 0.5 * (log_density - xp.log(inflation) + prior_variance * score**2 / inflation)


def derived(xp: Any, v: Values, maximise_means: bool) -> dict[str, Any]:
    return {"study_effect": study_effects(xp, v)} if "study_offset" in v else {}


def coordinates(xp: Any, v: Values, maximise_means: bool) -> tuple[dict[str, Any], Any]:
    """Let the sampler move in standardised departures from a normal approximation to the posterior.

    The approximation takes each study to give ``own_effect`` with precision ``own_precision``, plus an error that
    they all share. Whatever the heterogeneity, the sampler then sees nearly independent standard normals.
    """
    own, weight = v["own_effect"], v["own_precision"]
    shared = v["shared_variance"]
    if "tau_direct" in v:
        shared = shared + xp.exp(2 * v["tau_direct"]) * v["direct_leverage"]
    if "exposure_offset" in v:
        shared = shared + xp.exp(2 * v["tau_exposure"]) * v["exposure_leverage"]
    tau = xp.exp(v["tau_effect"])[..., None] if "study_offset" in v else xp.zeros_like(v["effect"])[..., None]
    dilution = 1 + tau**2 * weight
    total = (weight / dilution).sum(axis=-1)
    pooled, pooled_precision = (own * weight / dilution).sum(axis=-1) / total, total / (1 + shared * total)
    precision = pooled_precision + v["prior_precision"]
    centre = (pooled * pooled_precision + v["prior_mean"] * v["prior_precision"]) / precision
    effect, log_jacobian = centre + v["effect"] / xp.sqrt(precision), -0.5 * xp.log(precision)
    if "study_offset" not in v:
        return {"effect": effect}, log_jacobian

    level = effect + shared * pooled_precision * (pooled - effect)
    # The offsets' precision is diagonal less rank one, whose inverse square root has a closed form.
    direction = tau * weight / xp.sqrt(dilution)
    strength = shared / (1 + shared * weight.sum())
    root = xp.sqrt((1 + shared * total) / (1 + shared * weight.sum()))
    stretch = strength / (root * (1 + root)) * (direction * v["study_offset"]).sum(axis=-1)
    scaled = direction * (own - level[..., None]) + v["study_offset"] + stretch[..., None] * direction
    log_jacobian = log_jacobian - 0.5 * xp.log(dilution).sum(axis=-1) - xp.log(root)
    return {"effect": effect, "study_offset": scaled / xp.sqrt(dilution)}, log_jacobian
