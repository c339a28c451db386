"""The bivariate model of a sample that was chosen by disease: PCGC regression for two traits, and its program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.heritability.bivariate import likelihood
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.bivariate.recruitment import Recruitment
from bayesmr.heritability.bivariate.scores import MOST_CORRELATION, Liabilities
from bayesmr.heritability.liability.pcgc import Slopes, joint_pcgc
from bayesmr.heritability.liability.threshold import liability_factor
from bayesmr.inference.sampling import Draws, Sampling, sample
from bayesmr.inference.specification.program import Parameter, Program, Values

UNSEEN_CORRELATION_SD = 0.2
"""Where the sample can't show the liabilities' correlation, it is their genetic covariance give or take this."""
_MOST_FEEDBACK = 0.8
_RAREST = 1e-4
"""With no prevalence given, h2 may be as high as a disease this rare allows."""
_OTHER_ODDS, _OTHER_ODDS_IF_ASSUMED = (0.5, 1.0, 2.0), (0.1, 1.0, 5.0, 11.0)
_ONE_SD = np.array([0.159, 0.841])
_START_INSIDE = 0.02


@dataclass(frozen=True, eq=False)
class PairRegression:
    """The liabilities' genetic variances and covariance are estimated, and the estimates are taken to be normal."""

    pair: Pair
    recruitment: Recruitment
    parameters: tuple[Parameter, ...]

    @cached_property
    def liabilities(self) -> Liabilities:
        return Liabilities(self.pair, self.recruitment.prevalences)

    @cached_property
    def correlation(self) -> tuple[float, float]:
        """That of the liabilities, and its standard error."""
        return self._correlation(self.liabilities)

    @cached_property
    def _central(self) -> Slopes:
        return self._regress(self.liabilities, self.correlation[0])

    @cached_property
    def _per_correlation(self) -> Floats:
        """The estimates' slopes in the liabilities' correlation."""
        correlation, se = self.correlation
        if not se:
            return np.zeros(3)
        step = -np.copysign(se, correlation)
        return (self._regress(self.liabilities, correlation + step).estimates - self._central.estimates) / step

    @property
    def share_from_correlation(self) -> float:
        """How much of the genetic covariance's uncertainty is that of the liabilities' correlation."""
        own = (self._per_correlation[2] * self.correlation[1]) ** 2
        return float(own / (own + self._central.covariance[2, 2]))

    @cached_property
    def slopes(self) -> Slopes:
        """With the uncertainty of the liabilities' correlation, and of any prevalence that has a prior."""
        prevalences, slope = self.recruitment.prevalences, self._per_correlation
        covariance = self._central.covariance + np.outer(slope, slope) * self.correlation[1] ** 2
        if not self.liabilities.correlation():  # It follows the genetic covariance, so an error in that feeds back.
            feedback = np.eye(3) + np.outer(slope, [0, 0, 1]) / (1 - min(slope[2], _MOST_FEEDBACK))
            covariance = feedback @ covariance @ feedback.T
        for side, prior in enumerate(self.recruitment.priors):
            if prior:
                others = ([*prevalences[:side], share, *prevalences[side + 1 :]] for share in prior.quantile(_ONE_SD))
                lower, upper = map(self._estimates_at, others)
                covariance = covariance + np.outer(upper - lower, upper - lower) / 4
        return Slopes(self._central.estimates, covariance)

    @cached_property
    def scales(self) -> dict[str, Floats]:
        """For each trait, what h2 = 1 stands for: as the genetic variance that is estimated, and as is reported."""
        variances, reported = np.ones((2, 2))
        for side, risk in self.liabilities.risks.items():
            reported[side] = 1 / (1 + risk.variance)
            if self.recruitment.assumed:
                prevalence, share = self.recruitment.prevalences[side], self.pair.traits[side].values.mean()
                reported[side] = 1 / liability_factor(min(_RAREST, share), share)
                variances[side] = reported[side] * liability_factor(prevalence, share)
        return {"most_variance": variances, "most_heritability": reported}

    @cached_property
    def program(self) -> Program:
        whitening = np.linalg.inv(np.linalg.cholesky(self.slopes.covariance)).T
        data = self.scales | {"pcgc": self.slopes.estimates, "pcgc_whitening": whitening}
        return Program(
            self.parameters,
            likelihood.regression_log_likelihood,
            data,
            {"trait": [trait.name for trait in self.pair.traits]},
            derived=likelihood.regression_derived,
            dims={"heritability": "trait"},
        )

    @property
    def start(self) -> dict[str, Floats]:
        """The regression's own estimates, moved inside their limits."""
        *variances, covariance = self.slopes.estimates
        h2 = np.clip(variances / self.scales["most_variance"], _START_INSIDE, 1 - _START_INSIDE)
        rg = covariance / np.sqrt(np.prod(h2 * self.scales["most_variance"]))
        return {"h2": h2, "rg": np.clip(rg, _START_INSIDE - 1, 1 - _START_INSIDE)}

    def sample(self, sampling: Sampling) -> Draws:
        centre = self.program.flatten(self.start)

        def start(rng: np.random.Generator, chain: int) -> Values:
            return self.program.expand(centre + rng.uniform(-0.5, 0.5, len(centre)))

        return sample(self.program, start, sampling)

    @property
    def heritability_names(self) -> list[str]:
        on_liability = () if self.recruitment.assumed else self.liabilities.risks
        return [f"h2{'_liability' if side in on_liability else ''}_{side + 1}" for side in (0, 1)]

    def reported(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Parameters and derived values under the names of a result's rows."""
        by_trait = {name: values["heritability"][..., side] for side, name in enumerate(self.heritability_names)}
        return {"rg": values["rg"]} | by_trait

    @cached_property
    def other_prevalences(self) -> pd.DataFrame:
        """The regression's own rg, had the odds of each disease been so many times those that were used."""
        rows = {}
        for ratio in _OTHER_ODDS_IF_ASSUMED if self.recruitment.assumed else _OTHER_ODDS:
            shares = [x and ratio * x / (1 + (ratio - 1) * x) for x in self.recruitment.prevalences]
            *variances, covariance = self.slopes.estimates if ratio == 1 else self._estimates_at(shares)
            rg = np.clip(covariance / np.sqrt(np.prod(variances)), -1, 1) if min(variances) > 0 else np.nan
            rows[ratio] = {f"prevalence_{side + 1}": shares[side] for side in self.liabilities.risks} | {"rg": rg}
        return pd.DataFrame(rows.values(), pd.Index(rows, name="times_the_odds"))

    def _estimates_at(self, prevalences: Sequence[float | None]) -> Floats:
        liabilities = Liabilities(self.pair, prevalences)
        return self._regress(liabilities, self._correlation(liabilities)[0]).estimates

    def _correlation(self, liabilities: Liabilities) -> tuple[float, float]:
        if not self.pair.overlap:
            return 0.0, 0.0
        if found := liabilities.correlation():
            correlation, se = found
        else:  # Where it equals the genetic covariance, which is all but linear in it.
            se = UNSEEN_CORRELATION_SD
            at_zero, beyond = (self._regress(liabilities, each).estimates[2] for each in (0.0, se))
            correlation = at_zero / (1 - min((beyond - at_zero) / se, _MOST_FEEDBACK))
        return float(np.clip(correlation, -MOST_CORRELATION, MOST_CORRELATION)), se

    @cached_property
    def _basis(self) -> Floats:
        """Of the covariates, among everyone who is used."""
        used = self.pair.used
        among_used = self.pair.design(np.flatnonzero(used)).basis
        basis = np.zeros((len(used), among_used.shape[1]))
        basis[used] = among_used
        return basis

    def _regress(self, liabilities: Liabilities, correlation: float) -> Slopes:
        used, within_limits = self.pair.used, float(np.clip(correlation, -MOST_CORRELATION, MOST_CORRELATION))
        scores, contrasts = liabilities.scores(within_limits)
        return joint_pcgc(self.pair.either.sample.grm, scores, contrasts, self._basis, used)
