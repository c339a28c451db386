"""What is known of a binary trait, and how precisely its study measures effects on liability."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.sumstats.estimates import implied_variance

_HIGHEST_GUESSED_PREVALENCE = 0.1
"""A sample with more cases than this has probably sought them out."""
_LEAST_LOG_ODDS_VARIANCE = 2.5
"""An `implied_variance` is at least 4 for log odds, and at most 1 for a linear model or standardised effects."""
_MOST_PRECISE_SHARE = 0.1
"""Without frequencies, the variant at this quantile of the standard errors is taken to have one of a half."""


@dataclass(frozen=True)
class Binary:
    """True if anything shows that the trait is binary."""

    log_odds: bool = False
    case_fraction: float | None = None
    """The cases' share of the sample."""
    prevalence: float | None = None
    """Their share of the population."""

    def __post_init__(self) -> None:
        for name, share in (("case fraction", self.case_fraction), ("prevalence", self.prevalence)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"The {name} is {share}. Give a share between 0 and 1, such as 0.005 for 0.5%.")

    def __bool__(self) -> bool:
        return bool(self.log_odds or self.case_fraction or self.prevalence)

    def over(self, other: Binary) -> Binary:
        """This, with the other filling its gaps."""
        fraction, prevalence = self.case_fraction or other.case_fraction, self.prevalence or other.prevalence
        return Binary(self.log_odds or other.log_odds, fraction, prevalence)


def liability_sample_size(trait: Binary, se: Floats, frequency: Floats, n: Floats, side: str) -> tuple[Floats, str]:
    """How many people with their liability measured would say as much of each variant; and what that assumes.

    It is n P (1 - P) (z / (K (1 - K)))^2 for the case fraction P, the prevalence K and the normal density z at the
    threshold (Lee et al. 2012, Genet Epidemiol 36:214). For log odds n P (1 - P), a quarter of the effective sample
    size, is 1 / (2 f (1 - f) se^2), which holds whether n counts people or is itself an effective size.
    """
    fraction, n = trait.case_fraction, np.where(n > 0, n, np.nan)
    if trait.log_odds or implied_variance(se, frequency, n) > _LEAST_LOG_ODDS_VARIANCE:
        information = _information(se, frequency, n * fraction * (1 - fraction) if fraction else np.nan * n)
        if fraction is None and np.isfinite(n).all():
            fraction = (1 - np.sqrt(max(0, 1 - 4 * float(np.median(information / n))))) / 2
    else:
        fraction = fraction or trait.prevalence or 0.5
        information = n * fraction * (1 - fraction)
    prevalence = trait.prevalence or min(fraction or 1, _HIGHEST_GUESSED_PREVALENCE)
    density = np.exp(-(ndtri(prevalence) ** 2) / 2) / np.sqrt(2 * np.pi)
    stated = "a" if trait.prevalence else "a guessed"
    assumption = f"The {side} is on the liability scale, for {stated} prevalence of {prevalence:.2g}."
    return information * (density / (prevalence * (1 - prevalence))) ** 2, assumption


def _information(se: Floats, frequency: Floats, counted: Floats) -> Floats:
    """n P (1 - P) from the errors of log odds. Without frequencies they give a lower bound, beside the counts'."""
    information = 1 / (2 * np.where((frequency > 0) & (frequency < 1), frequency * (1 - frequency), np.nan) * se**2)
    if np.isfinite(information).any():
        return np.where(np.isnan(information), np.nanmedian(information), information)
    return np.fmax(counted, 2 / np.quantile(se, _MOST_PRECISE_SHARE) ** 2)
