"""The restricted likelihood of one GRM from its spectrum, written once for NumPy and PyTensor."""

from typing import Any

from bayesmr.inference.specification.program import Values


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
