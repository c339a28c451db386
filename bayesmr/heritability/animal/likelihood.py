"""The likelihoods of the animal model, each written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.inference.program import Values


def restricted_log_likelihood(xp: Any, values: Values) -> Any:
    """The likelihood of Lee et al. (2011), eq. 9, with fixed effects and genetic values integrated out.

    Let V = s (h A + (1 - h) I), where A has mean diagonal 1 and the covariates projected out. With A's eigenvalues
    d and the squared projections q of the trait on its eigenvectors,

        -2 log L = sum log(s (h d + 1 - h)) + sum q / (s (h d + 1 - h)).

    Each sum is a quadrature rule, so exact and Lanczos spectra take the same form.
    """
    h2, log_variance, weights = values["h2"][..., None], values["log_variance"], values["weights"]
    determinant = (weights * xp.log1p(h2 * (values["nodes"] - 1))).sum(axis=-1)
    squares = (values["trait_weights"] / (1 + h2 * (values["trait_nodes"] - 1))).sum(axis=-1)
    return -0.5 * (determinant + weights.sum() * log_variance + squares * xp.exp(-log_variance))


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
