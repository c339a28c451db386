"""What each person's two phenotypes say of their two genetic values, under the liability threshold model.

A score is the slope of the log chance of a person's phenotypes in the mean of one liability. Choosing people by their
phenotypes leaves it as it is, which is why it serves any design. A quantitative trait is its own liability.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from bayesmr.arrays import Floats, project_out
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.liability.threshold import Risk, fit_risk, normal_log_density, orthonormal

MOST_CORRELATION = 0.95
_FEWEST_IN_A_GROUP = 10
"""Cases, and controls, with the quantitative trait. With fewer, their difference is not used."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_CORRELATIONS = np.linspace(-MOST_CORRELATION, MOST_CORRELATION, 381)


def log_orthant(one: Floats, other: Floats, correlation: Floats | float) -> Floats:
    """log P(X < one, Y < other) for standard normals, by quadrature over the rarer event: precise in the tails."""
    rarer, commoner = np.minimum(one, other)[..., None], np.maximum(one, other)[..., None]
    r, angles = np.asarray(correlation)[..., None], np.pi * (_NODES + 1) / 4
    # With sin^2 as the share of the rarer event, the nodes crowd into both ends, where its quantiles run off.
    given = ndtri_exp(log_ndtr(rarer) + 2 * np.log(np.sin(angles)))
    terms = log_ndtr((commoner - r * given) / np.sqrt(1 - r**2)) + np.log(_WEIGHTS * np.sin(2 * angles) * np.pi / 4)
    return log_ndtr(rarer[..., 0]) + logsumexp(terms, axis=-1)


def _status_score(status: Floats, liability: Floats) -> Floats:
    """Also the mean of the standardised liability, given status."""
    sign = 2 * status - 1
    return sign * np.exp(normal_log_density(liability) - log_ndtr(sign * liability))


@dataclass(frozen=True, eq=False)
class Liabilities:
    """Two traits, of which one or both are diseases."""

    pair: Pair
    prevalences: Sequence[float | None]
    """None for a quantitative trait."""

    @cached_property
    def risks(self) -> dict[int, Risk]:
        """By the disease's place among the traits."""
        given = enumerate(zip(self.pair.traits, self.prevalences, strict=True))
        return {side: fit_risk(x.values, x.design.basis, share) for side, (x, share) in given if share is not None}

    def scores(self, correlation: float) -> tuple[Floats, Floats]:
        """A column a trait, zero for those who lack it; and the same with that trait's covariates projected out."""
        own = self._of_two_diseases(correlation) if len(self.risks) == 2 else self._of_one_disease(correlation)
        scores, contrasts = np.zeros((2, len(self.pair.used), 2))
        for side, trait in enumerate(self.pair.traits):
            scores[trait.members, side] = own[side]
            contrasts[trait.members, side] = project_out(trait.design.basis, own[side])
        return scores, contrasts

    def correlation(self) -> tuple[float, float] | None:
        """That of the liabilities in the population, and its SE. None where the design can't show it."""
        return self._from_comorbidity() if len(self.risks) == 2 else self._from_difference()

    def _alone(self, side: int) -> Floats:
        return _status_score(self.pair.traits[side].values, self.risks[side].liabilities)

    def _of_two_diseases(self, correlation: float) -> dict[int, Floats]:
        scores = {side: self._alone(side) for side in self.risks}
        signs = [2 * status - 1 for status in self.pair.values_in_both]
        limits = [signs[side] * self.risks[side].liabilities[self.pair.in_both[side]] for side in self.risks]
        signed = signs[0] * signs[1] * correlation
        log_chance = log_orthant(limits[0], limits[1], signed)
        for side in self.risks:
            other_holds = log_ndtr((limits[1 - side] - signed * limits[side]) / np.sqrt(1 - correlation**2))
            slope = np.exp(normal_log_density(limits[side]) + other_holds - log_chance)
            scores[side][self.pair.in_both[side]] = signs[side] * slope
        return scores

    def _from_comorbidity(self) -> tuple[float, float] | None:
        """Those with both diseases could be recruited for either, so their rate is the two rates' sum, less controls'.

        That holds for a random sample too, and where only one disease was oversampled.
        """
        first, second = self.pair.values_in_both
        neither, only_second, only_first, both = np.bincount((2 * first + second).astype(int), minlength=4)
        if not min(neither, only_second, only_first, both):
            return None
        one, other = np.array(self.prevalences, dtype=float)
        joint = np.exp(log_orthant(ndtri(one), ndtri(other), _CORRELATIONS))
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = only_first / (one - joint) + only_second / (other - joint) - neither / (1 - one - other + joint)
        expected = np.fmax.accumulate(joint * rate)
        if not expected[0] < both < expected[-1]:
            return None
        error = np.sqrt(1 / both + 1 / (only_first + only_second))
        overall, higher = np.interp([both, both * np.exp(error)], expected, _CORRELATIONS)

        # Part of that is the covariates' doing. Those with neither disease stand for the population.
        risks, places = self.risks, self.pair.in_both
        typical = (first + second == 0) & (risks[0].slopes[places[0]] > 0) & (risks[1].slopes[places[1]] > 0)
        means = [risks[side].liabilities[places[side][typical]] for side in risks]
        explained = np.cov(means)[0, 1] if typical.sum() > 1 else 0.0
        scale = np.sqrt((1 + risks[0].variance) * (1 + risks[1].variance))
        return float(overall * scale - explained), float((higher - overall) * scale)

    @cached_property
    def _beside_disease(self) -> tuple[Floats, Floats, float]:
        """In those with the quantitative trait: the disease's score, a basis, and the variance that status explains.

        The basis is of the covariates, and of having a status at all: others may come from another study.
        """
        ((disease, risk),) = self.risks.items()
        trait, own, other = self.pair.traits[1 - disease], self.pair.in_both[1 - disease], self.pair.in_both[disease]
        score, has_status = np.zeros((2, len(trait.values)))
        score[own], has_status[own] = self._alone(disease)[other], 1
        explained = score[own] @ (score[own] + risk.liabilities[other]) / len(score)
        return score, orthonormal(np.column_stack([trait.design.basis, has_status])), float(explained)

    @cached_property
    def _given_status(self) -> tuple[float, float, float]:
        """The quantitative trait's slope on the disease's score, its SE, and the variance about it."""
        (disease,), (score, basis, _) = self.risks, self._beside_disease
        values, status = self.pair.traits[1 - disease].values, self.pair.values_in_both[disease]
        values, score = project_out(basis, values), project_out(basis, score)
        freedom = len(values) - basis.shape[1] - 1
        if min(status.sum(), (1 - status).sum()) < _FEWEST_IN_A_GROUP or score @ score < 1:
            return np.nan, np.nan, float(values @ values / freedom)
        slope = float(score @ values / (score @ score))
        variance = (values @ values - slope * score @ values) / freedom
        return slope, np.sqrt(variance / (score @ score)), variance

    def _from_difference(self) -> tuple[float, float] | None:
        slope, se, variance = self._given_status
        sd = np.sqrt(variance + slope**2 * self._beside_disease[2])
        return None if np.isnan(slope) else (float(slope / sd), float(se * variance / sd**3))

    def _of_one_disease(self, correlation: float) -> dict[int, Floats]:
        ((disease, risk),) = self.risks.items()
        trait, own, other = self.pair.traits[1 - disease], self.pair.in_both[1 - disease], self.pair.in_both[disease]
        (score, _, explained), left = self._beside_disease, np.sqrt(1 - correlation**2)
        # The trait in the population's SDs, about the population's mean: not the sample's, which has too many cases.
        sd = np.sqrt(self._given_status[2] / (1 - correlation**2 * explained))
        standard = project_out(trait.design.basis, trait.values / sd - correlation * score) + correlation * score
        scores = {disease: self._alone(disease), 1 - disease: standard}
        liability = (risk.liabilities[other] + correlation * standard[own]) / left
        scores[disease][other] = _status_score(self.pair.values_in_both[disease], liability) / left
        standard[own] -= correlation * scores[disease][other]
        return scores
