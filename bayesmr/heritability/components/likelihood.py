"""The restricted likelihood of several variance components, written once for NumPy and PyTensor."""

from typing import Any

import numpy as np

from bayesmr.inference.specification.program import Values

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_TINY_VARIANCE = 1e-12
"""It keeps the rule defined at the anchor, where F is zero."""
_PENALTY, _PENALTY_FOR_SKEW = 6, 2
"""Tuning values, not derived ones. REML stays exact, and posteriors are checked against the exact likelihood."""


def expanded_log_likelihood(xp: Any, values: Values, variances: Any = None) -> Any:
    """The restricted log likelihood of V = sum_k variances_k K_k, to fourth order about an anchor V_0.

    Whitened by V_0 and with the covariates projected out, V is s (I + F), where F is traceless and linear in the
    contrasts x. With r the whitened trait,

        -2 log L = log |V_0| + rank log s + tr log(I + F) + r'(I + F)^-1 r / s,

    and log(1 + f) is the integral of (1 - 1 / (1 + t f)) / t over t from 0 to 1. Both terms are thus means of
    1 / (1 + t f) over F's eigenvalues, and four moments of those are polynomials in x (see `Expansion`).
    """
    variances = values["variances"] if variances is None else variances
    scale = (variances * values["traces"]).sum(axis=-1)
    x = (variances @ values["contrasts"]) / scale[..., None]
    pairs = (x @ values["left"]) * (x @ values["right"])
    steps = (_POINTS + 1) / 2
    rule, error, mean, skew, definite = _mean_resolvent(xp, values, "probe", x, pairs, steps)
    # The probes' mean eigenvalue is noise: the true one is zero.
    determinant = ((1 - rule - error) / steps * _WEIGHTS / 2).sum(axis=-1) - mean
    # Four moments can't see V turn singular, which would leave false peaks far from the anchor. The rule's error term
    # is large just there, and its square is of eighth order, so as a penalty it leaves the rest alone. A few large
    # eigenvalues shrink that term while they hide the small ones, hence the skew.
    penalty = (_PENALTY + _PENALTY_FOR_SKEW * skew**2) * error[..., -1] ** 2
    rule, error, _, _, also_definite = _mean_resolvent(xp, values, "trait", x, pairs, 1.0)
    total = values["log_determinant"] + values["rank"] * (xp.log(scale) + determinant + penalty)
    total = total + values["squares"] * (rule + error).sum(axis=-1) / scale
    return xp.where(definite & also_definite, -0.5 * total, -np.inf)


def _mean_resolvent(xp: Any, values: Values, measure: str, x: Any, pairs: Any, steps: Any) -> tuple[Any, ...]:
    """The mean of 1 / (1 + t f) from four moments of f: the two-point Gauss rule, and its leading error term.

    The rule's nodes lie within the spectrum, so unlike a Taylor series this is finite wherever V is positive definite.
    Also returns f's mean, its skew (the second Lanczos diagonal), and whether the nodes show V to be positive definite.
    """
    mean = (x * values[f"{measure}_1"]).sum(axis=-1, keepdims=True)
    second = (pairs * values[f"{measure}_2"]).sum(axis=-1, keepdims=True)
    third = ((pairs @ values[f"{measure}_3"]) * x).sum(axis=-1, keepdims=True)
    fourth = ((pairs @ values[f"{measure}_4"]) * pairs).sum(axis=-1, keepdims=True)
    variance = second - mean * mean + _TINY_VARIANCE
    skew = (third - mean * second) / variance - mean
    beyond = fourth - second * second - variance * (skew + mean) ** 2
    inner = 1 + steps * skew
    outer = 1 + steps * mean - steps**2 * variance / inner
    definite = (1 + skew > 0) & ((1 + mean) * (1 + skew) > variance)
    return 1 / outer, steps**4 * beyond / (outer**2 * inner**3), mean[..., 0], skew[..., 0], definite[..., 0]
