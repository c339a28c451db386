"""The liability threshold model: Lee et al. (2011), eqs. 17, 23 and 24, and covariates under ascertainment."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_ndtr, logit, ndtri

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.inference.specification.priors import Prior

type Prevalence = float | Prior | str

_MOST_SCORING_STEPS = 60
_RAREST = 1e-9
_SETTLED = 1e-9
"""A change in the log likelihood."""
_RUNNING_OFF = 1e-2
"""A liability that still moves by more than this, with a residual under it, is separated."""
_FARTHEST_LIABILITY = 20
"""In SDs. Beyond it the working values would overflow."""


def liability_factor(prevalence: Any, case_share: Any = None) -> Any:
    """What turns an observed-scale h2, and its standard error (eq. 24), into the liability scale's.

    Lee et al. (2011), eq. 23: K(1-K)/z^2 x K(1-K)/(P(1-P)), for the prevalence K, the sample's share of cases P and
    the normal density z at the threshold. Without ``case_share``, P = K, which is eq. 17.
    """
    population = np.asarray(prevalence, dtype=float)
    sample = population if case_share is None else np.asarray(case_share, dtype=float)
    if not ((population > 0) & (population < 1) & (sample > 0) & (sample < 1)).all():
        raise InputError("The prevalence and the share of cases must lie between 0 and 1: write 0.5% as 0.005.")
    return (population * (1 - population)) ** 2 / (
        np.exp(2 * normal_log_density(ndtri(population))) * sample * (1 - sample)
    )


def read_prevalence(prevalence: Prevalence) -> tuple[float, Prior | None]:
    """A prevalence and its prior, if it has one; the number is then the prior's median."""
    if isinstance(prevalence, Prior) or (isinstance(prevalence, str) and "(" in prevalence):
        prior = Prior.parse(prevalence)
        if prior.support[0] < 0 or prior.quantile(1 - 1e-6) > 1 or not _RAREST <= prior.quantile(0.5) <= 1 - _RAREST:
            raise InputError(f"The prevalence lies between 0 and 1, but {prior} doesn't. Use one like Beta(50, 9950).")
        return float(prior.quantile(0.5)), prior
    try:
        number = float(prevalence) if isinstance(prevalence, str | numbers.Real) else np.nan
    except ValueError:
        number = np.nan
    if not _RAREST <= number <= 1 - _RAREST:
        raise InputError(
            f"The prevalence is {prevalence!r}. Give a share between 0 and 1 (0.005 for 0.5%), or a prior such as "
            "'Beta(50, 9950)'."
        )
    return number, None


@dataclass(frozen=True, eq=False)
class Risk:
    """What covariates say of each person's status in a case-control sample."""

    residuals: Floats
    """Z = (y - P_i) / sqrt(P_i (1 - P_i)), for the chance P_i that person i, once sampled, is a case."""
    slopes: Floats
    """u, the change in Z's mean with liability: E Z_i Z_j = h2 A_ij u_i u_j to first order (Golan et al. 2014)."""
    variance: float
    """The covariates' variance on the liability scale in the population, where the rest has variance 1."""
    variance_se: float
    decided: int
    """People whose status the covariates give away. Their Z and u are zero."""
    liabilities: Floats
    """Each person's expected liability, less the threshold, in the SDs that the covariates leave."""


def fit_risk(status: Floats, basis: Floats, prevalence: float) -> Risk:
    """Fit the threshold model K_i = Phi(x_i b), with controls sampled at the rate that gives this share of cases.

    This takes the place of PCGC's logistic regression. It leaves Z orthogonal to u x, so that projecting u x out of
    u A u removes exactly the relationships that the covariates explain.
    """
    used = np.ones(len(status), dtype=bool)
    while True:
        cases = status[used]
        if len(np.unique(cases)) < 2:
            raise InputError(
                "The covariates tell cases from controls perfectly, so no heritability can be estimated beside them. "
                "Leave out the covariate that follows status, such as a batch or a treatment."
            )
        design = orthonormal(basis[used])
        liability, moving = _fisher_scoring(cases, design, prevalence)
        if not moving.any():
            break
        used[used] = ~moving
    residuals, slopes = np.zeros((2, len(status)))
    residuals[used], slopes[used], _ = _working_values(cases, liability, prevalence)

    shares = np.where(cases == 1, prevalence / cases.sum(), (1 - prevalence) / (1 - cases).sum())
    centred, deviations = design - shares @ design, liability - shares @ liability
    covariance = np.linalg.pinv(design.T @ (slopes[used, None] ** 2 * design))
    # The fitted liabilities vary by their estimation error too, which is no part of the population's variance.
    error = (shares * np.vecdot(centred @ covariance, centred)).sum()
    variance = max(float(shares @ deviations**2 - error), 0.0)
    gradient = 2 * (shares * deviations) @ centred
    variance_se = np.sqrt(gradient @ covariance @ gradient + shares**2 @ (deviations**2 - variance) ** 2)
    liabilities = _FARTHEST_LIABILITY * (2.0 * status - 1)
    liabilities[used] = liability
    return Risk(residuals, slopes, variance, float(variance_se), int((~used).sum()), liabilities)


def orthonormal(columns: Floats) -> Floats:
    """A basis for the span of columns that need not be independent."""
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-8 * sizes[0]]


def _fisher_scoring(status: Floats, design: Floats, prevalence: float) -> tuple[Floats, Any]:
    """Each person's fitted liability, and who is separated: their liability runs off and never settles."""
    liability = np.full(len(status), ndtri(prevalence))
    for _ in range(_MOST_SCORING_STEPS):
        residuals, slopes, fit = _working_values(status, liability, prevalence)
        weighted = slopes[:, None] * design
        step = design @ np.linalg.lstsq(weighted.T @ weighted, weighted.T @ residuals, rcond=1e-14)[0]
        while _working_values(status, liability + step, prevalence)[2] < fit - _SETTLED and np.abs(step).max() > 1e-12:
            step /= 2
        liability = liability + step
        # Under separation the likelihood stops rising while some liabilities still move.
        if (slopes * step) @ (slopes * step) < _SETTLED:
            break
    return liability, (np.abs(step) > _RUNNING_OFF) & (np.abs(residuals) < _RUNNING_OFF)


def _working_values(status: Floats, liability: Floats, prevalence: float) -> tuple[Floats, Floats, float]:
    """Z, u and the log likelihood."""
    liability = np.clip(liability, -_FARTHEST_LIABILITY, _FARTHEST_LIABILITY)
    log_risk, log_spared = log_ndtr(liability), log_ndtr(-liability)
    log_odds = log_risk - log_spared + logit(status.mean()) - logit(prevalence)
    sign = 2 * status - 1
    slopes = np.exp(normal_log_density(liability) - log_risk - log_spared) * np.sqrt(expit(log_odds) * expit(-log_odds))
    return sign * np.exp(-sign * log_odds / 2), slopes, float(-np.logaddexp(0, -sign * log_odds).sum())


def normal_log_density(value: Floats) -> Floats:
    return -0.5 * (value**2 + np.log(2 * np.pi))
