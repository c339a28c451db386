"""What estimates, standard errors and p-values show about one another, whichever reader found them."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import InputError, listing
from bayesmr.tables.numbers import likely_codes

GENOME_WIDE_P = 5e-8
GENOME_WIDE_Z = 5.4513
# A file of up to this many rows can't be a scan of the genome, however weak its variants.
SHORT_LIST = 200

_USABLE_SE = (1e-100, 1e100)
_LARGEST_Z = 1e6
# A code for missing lies this many times the other estimates' range beyond them.
_CODE_DISTANCE = 20

# 2 f (1 - f) n se^2 is at most 0.25 for a linear model of a 0/1 trait. For log odds it is at least 4, or about 1 if n
# counts only the cases.
_LINEAR_VARIANCE = 0.5
# A smaller n counts studies, not people; and no study has more.
_FEWEST_PEOPLE, _MOST_PEOPLE = 100, 5_000_000

# Rounding swamps a p-value near 1, and very small ones are often floored or come from t distributions.
_TELLING_Z = (0.3, 12)
# z-scores whose logs typically differ by this much are not the same z-scores.
_OTHER_Z = 0.4
# How many times worse one reading must fit the p-values for the other to be taken.
CLEARLY_WORSE = 3

# Odds ratios gather about 1. Read as betas they are all significant, and an exposure's are overwhelmingly so.
_USUAL_RATIOS = (2 / 3, 1.5)
_LARGEST_OUTCOME_RATIO = 3
_SCAN_LOG_SPREAD = 0.2
_SIGNIFICANT_Z = 4
_OVERWHELMING_Z = 12
_INSTRUMENT_Z = 2.5
# With fewer variants, any numbers lie near a line through the origin.
FEWEST_FOR_A_LINE = 3
# So many instruments with real effects would not all be of a size.
_FEWEST_ALIKE = 6
# The fall in Cochran's Q that shows the better reading of an exposure; an outcome's must also halve.
_EXPOSURE_Q_GAIN = 4
_OUTCOME_Q_GAIN = 10
# A lone variant seldom has an outcome z above this and twice its exposure's, or log odds above this.
_RARE_OUTCOME_Z = 10
_RARE_LOG_ODDS = 0.8


def z_from_log_p(log_p: Floats | float) -> Floats:
    """The |z| of a two-sided p-value, from its natural logarithm."""
    return -ndtri_exp(log_p - np.log(2))


def faults(beta: Floats, se: Floats, *, codes_known: bool) -> Iterator[tuple[str, Mask, str]]:
    """For each check of single estimates: the role at fault, the rows that fail, and the problem with its remedy."""
    yield "beta", np.isinf(beta), "is not finite. Correct it or remove the row."
    unusable = ~np.isnan(beta) & ((se <= _USABLE_SE[0]) | (se > _USABLE_SE[1]))
    yield "se", unusable, "is not a positive standard error. Correct it (was it rounded?) or remove the row."
    yield "se", np.abs(beta) / _LARGEST_Z > se, "is under a millionth of its estimate. Is it a p-value?"
    if not codes_known:
        coded, problem = likely_codes(np.where(np.isnan(se), np.nan, beta), _CODE_DISTANCE)
        yield "beta", coded & (beta < 0), problem  # Only negative codes are customary among estimates.


def implied_variance(se: Floats, frequency: Floats, n: Floats) -> float:
    """The typical 2 f (1 - f) n se^2, which for a linear model is the trait's variance.

    Where f or n is unknown, it is the most that it could be.
    """
    genotype_variance = np.where((frequency > 0) & (frequency < 1), 2 * frequency * (1 - frequency), 0.5)
    variances = genotype_variance * np.where(n >= _FEWEST_PEOPLE, n, _MOST_PEOPLE) * se**2
    return float(np.nanmedian(variances)) if np.isfinite(variances).any() else np.nan


def share_of_cases(n: Floats, cases: Floats, controls: Floats) -> float | None:
    """The typical share, if the counts show a binary trait. Controls are preferred to n, which may be effective."""
    total = np.where(np.isnan(controls), n, cases + controls)
    known = (cases > 0) & (cases < total)
    return float(np.median(cases[known] / total[known])) if known.any() else None


def linear_model(variance: float) -> bool:
    """Whether an `implied_variance` is too small for log odds ratios."""
    return variance < _LINEAR_VARIANCE


def comparable(stated_z: Floats) -> Mask:
    """Which p-values, as z-scores, are fit to be compared with estimates over standard errors."""
    return (stated_z > _TELLING_Z[0]) & (stated_z < _TELLING_Z[1])


def z_mismatch(z: Floats, stated_z: Floats) -> float:
    """The typical size of the log ratio between z-scores and those of the `comparable` p-values."""
    ratio = (np.abs(z) / np.where(comparable(stated_z), stated_z, 1))[comparable(stated_z)]
    return float(np.median(np.abs(np.log(np.maximum(ratio, 1e-9)))))


class Reported(NamedTuple):
    """One trait's "betas", as they were written."""

    beta: Floats
    se: Floats
    sign: Floats | float = 1.0
    """What puts each on the allele that the other traits share."""
    stated_z: Floats | None = None
    """From the p-values, if there are any."""

    def aligned(self, *, logged: bool = False) -> Floats:
        return self.sign * (np.log(self.beta) if logged else self.beta)

    def near_one(self, largest: float = _USUAL_RATIOS[1]) -> bool:
        if not (self.beta > 0).all():
            return False
        significant = np.median(self.beta / self.se) > _SIGNIFICANT_Z
        return bool(significant and _USUAL_RATIOS[0] < np.median(self.beta) < largest)


class Verdict(Enum):
    BETAS = auto()
    RATIOS = auto()
    UNSURE = auto()


def judge_ratios(traits: Sequence[Reported], which: int, *, log_odds: bool = False) -> Verdict:
    """Whether one trait's "betas" are really odds ratios. Of several traits, the outcome is the last.

    Betas near 1 can be real, in large units or for a protein. So p-values decide if they can. Otherwise the numbers
    are ratios if their logs make more sense of the other traits, or if a whole scan has nothing else.
    ``log_odds`` says that the outcome's estimates are supposed to be log odds ratios.
    """
    own = traits[which]
    if not len(own.beta) or not (own.beta > 0).all():
        return Verdict.BETAS
    if own.stated_z is not None and (verdict := _by_p_values(own, own.stated_z)):
        return verdict
    if len(traits) == 1:
        scan = len(own.beta) > SHORT_LIST and np.std(np.log(own.beta)) < _SCAN_LOG_SPREAD
        return Verdict.RATIOS if scan and own.near_one() else Verdict.UNSURE
    *exposures, outcome = traits
    if which == len(exposures):
        return _judge_outcome(exposures, outcome, log_odds)
    return _judge_exposure(exposures, outcome, which)


def judge_ratios_without_errors(beta: Floats, z: Floats) -> Verdict:
    """The same for "betas" that have only a z-score or p-value beside them.

    Variants' standard errors are of a size, so the right reading is the one that implies the more even ones.
    """
    if not len(beta) or not (beta > 0).all() or not _USUAL_RATIOS[0] < np.median(beta) < _USUAL_RATIOS[1]:
        return Verdict.BETAS
    with np.errstate(divide="ignore", invalid="ignore"):
        as_betas, as_ratios = (
            np.ptp(np.quantile(np.log(x / z + 1e-300), [0.25, 0.75])) for x in (beta, np.abs(np.log(beta)))
        )
    return Verdict.BETAS if len(beta) >= FEWEST_FOR_A_LINE and as_betas < as_ratios else Verdict.RATIOS


def check_not_ratios(verdict: Verdict, where: str, beta: Floats, remedy: str) -> list[str]:
    """Refuse odds ratios, and give a warning if they can't be ruled out."""
    finding = f"{where}: the values ({listing(beta.round(3), 3)}) are all positive and near 1, like odds ratios."
    if verdict is Verdict.RATIOS:
        raise InputError(f"{finding} {remedy}")
    return [f"{finding} If so, the answer is wrong. {remedy}"] if verdict is Verdict.UNSURE else []


def _by_p_values(own: Reported, stated_z: Floats) -> Verdict | None:
    ratio_z = np.abs(np.log(own.beta)) / own.se
    if comparable(stated_z).any():
        as_betas, as_ratios = z_mismatch(own.beta / own.se, stated_z), z_mismatch(ratio_z, stated_z)
        return Verdict.RATIOS if as_betas > max(_OTHER_Z, CLEARLY_WORSE * as_ratios) else Verdict.BETAS
    # A tiny p-value may be larger than it should be, but not smaller.
    tiny = stated_z >= _TELLING_Z[1]
    return Verdict.BETAS if tiny.any() and np.median(ratio_z[tiny] / stated_z[tiny]) < np.exp(-_OTHER_Z) else None


def _judge_outcome(exposures: Sequence[Reported], outcome: Reported, log_odds: bool) -> Verdict:
    if not outcome.near_one(_LARGEST_OUTCOME_RATIO):
        return Verdict.BETAS
    x = [exposure.aligned() for exposure in exposures]
    as_betas, as_ratios = (_cochran_q(x, outcome.aligned(logged=logged), outcome.se) for logged in (False, True))
    if as_betas > 2 * as_ratios + _OUTCOME_Q_GAIN:
        return Verdict.RATIOS
    if len(np.unique(np.abs(x[0]))) < FEWEST_FOR_A_LINE and outcome.near_one():
        exposure_z = np.median(np.abs(x[0]) / exposures[0].se)
        outshines = np.median(outcome.beta / outcome.se) > max(2 * exposure_z, _RARE_OUTCOME_Z)
        if outshines or (log_odds and outcome.beta.min() > _RARE_LOG_ODDS):
            return Verdict.RATIOS
    undecided = len(outcome.beta) >= FEWEST_FOR_A_LINE and as_ratios < as_betas + _OUTCOME_Q_GAIN
    return Verdict.UNSURE if undecided else Verdict.BETAS


def _judge_exposure(exposures: Sequence[Reported], outcome: Reported, which: int) -> Verdict:
    own = exposures[which]
    if not own.near_one() or len(own.beta) < FEWEST_FOR_A_LINE or (own.beta / own.se).min() < _OVERWHELMING_Z:
        return Verdict.BETAS
    if np.median(np.abs(np.log(own.beta)) / own.se) < _INSTRUMENT_Z:
        return Verdict.BETAS
    logged = [exposure.aligned(logged=exposure is own) for exposure in exposures]
    as_betas = _cochran_q([exposure.aligned() for exposure in exposures], outcome.aligned(), outcome.se)
    gain = as_betas - _cochran_q(logged, outcome.aligned(logged=outcome.near_one()), outcome.se)
    if gain < -_EXPOSURE_Q_GAIN:
        return Verdict.BETAS
    return Verdict.RATIOS if gain > _EXPOSURE_Q_GAIN or len(own.beta) >= _FEWEST_ALIKE else Verdict.UNSURE


def _cochran_q(x: Sequence[Floats], y: Floats, se: Floats) -> float:
    design = np.column_stack(x) / se[:, None]
    return float(np.sum((y / se - design @ np.linalg.lstsq(design, y / se)[0]) ** 2))
