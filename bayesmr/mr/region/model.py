"""Mendelian randomization in one gene region, allowing for neighbours that act on the outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted
from bayesmr.inference.backends import COMPILED, fitted
from bayesmr.inference.model import Model
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import Draws, Sampling
from bayesmr.inference.specification.priors import PriorLike
from bayesmr.inference.specification.program import Parameter, Program, with_priors
from bayesmr.inference.survey.exploration import Guesses, Survey
from bayesmr.inference.survey.integrators import INTEGRATORS, sample_modes
from bayesmr.inference.verdict import Finding
from bayesmr.mr.colocalisation.hypotheses import ColocPriors
from bayesmr.mr.colocalisation.mapping import RegionMap
from bayesmr.mr.data.region import RegionData
from bayesmr.mr.default_priors import effect_prior
from bayesmr.mr.region import likelihood
from bayesmr.mr.region.arrays import OWN_DIRECT_CHANCE, Region, configurations, rough_effects
from bayesmr.mr.region.evidence import direct_finding, signal_findings
from bayesmr.mr.region.mle import maximum_likelihood, usual_estimates
from bayesmr.mr.region.results import RegionMaximumLikelihood, RegionPosterior
from bayesmr.mr.sensitivity import mode_findings

_LEVELS = (np.arange(100) + 0.5) / 100


class RegionModel(Model[RegionPosterior]):
    """The causal effect from one gene's variants, with colocalisation.

    With the panel's LD R, the region's z-scores for the exposure and the outcome are::

        zx ~ N(R b, R),    zy ~ N(R (effect r b + a), R)

    A few variants have effects b on the exposure, and a few have direct effects a on the outcome; r is each one's
    sx / sy. The posterior sums over which they are, so that a neighbour's effect isn't taken for the exposure's.

    Parameters
    ----------
    data
        From `read_region`, with a reference panel.
    priors
        A replacement for the effect's, such as ``{"effect": "Normal(0, 0.5)"}``.
    p1, p2, p12
        As for `colocalise`. p2 is also each variant's chance of a direct effect. p12 bears on H0 to H4 alone, as the
        effect's prior has no spike at zero.

    References
    ----------
    Giambartolomei C et al. (2014). Bayesian test for colocalisation between pairs of genetic association studies
    using summary statistics. PLoS Genet 10:e1004383.

    Examples
    --------
    >>> files = bmr.simulate.gene_region((20, 12), caused=0, direct=9, random_seed=1)
    >>> data = bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference)
    >>> fit = bmr.RegionModel(data).sample()
    >>> fit.colocalisation.idxmax(), bool(fit.summary().lower["effect"] < 0 < fit.summary().upper["effect"])
    ('h3', True)
    """

    _integrators = INTEGRATORS
    _target_accept = 0.9

    def __init__(
        self,
        data: RegionData,
        *,
        priors: Mapping[str, PriorLike] | None = None,
        p1: float = ColocPriors.p1,
        p2: float = ColocPriors.p2,
        p12: float = ColocPriors.p12,
    ) -> None:
        if not isinstance(data, RegionData) or data.ld is None:
            raise InputError(
                "MR in a region needs its LD, to tell the exposure's variants from their neighbours. Give a reference "
                "panel (--reference, or read_region's reference). Colocalisation alone (bayesmr coloc) needs none."
            )
        self.data, self._map = data, RegionMap.of(data, ColocPriors(p1, p2, p12))
        region = Region(self._map)
        self._configurations, self._shares = configurations(region)
        self._direct_sd = region.outcome.direct_sd * region.noise
        self._default = Parameter("effect", effect_prior(1 / region.se_ratio), "the causal effect, in your units")
        parameters = with_priors([self._default], priors)
        self.program = Program(parameters, likelihood.log_likelihood, region.arrays(self._configurations))
        overlap = f", rho {region.rho:.3g}" if region.rho else ""
        super().__init__(f"Mendelian randomization in a region: {counted(len(data), 'variant')}{overlap}", parameters)

    def _sample(self, sampling: Sampling) -> RegionPosterior:
        centres, sds = rough_effects(self.program.data, self._shares, self._default.prior.width)
        ends = self.parameters[0].unconstrain(np.array([centres, centres + sds]))[..., None]
        guesses = Guesses(ends[0], np.where(ends[1] > ends[0], ends[1] - ends[0], 1), np.ones(1, dtype=bool))
        return self._posterior(*sample_modes(self.program, guesses, sampling))

    def mle(self, *, backend: str = COMPILED) -> RegionMaximumLikelihood:
        """The maximum over the effect, with the causal variants summed over, and its profile-likelihood interval.

        Parameters
        ----------
        backend
            ``"compiled"``, or ``"pymc"`` for ``pm.find_MAP``, as in `sample`.

        Returns
        -------
        MaximumLikelihood
            With the same tables of signals and colocalisation as the posterior.

        Examples
        --------
        >>> files = bmr.simulate.gene_region(random_seed=1)
        >>> data = bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference)
        >>> bool(abs(bmr.RegionModel(data).mle().summary().estimate["effect"] - files.effect) < 0.1)
        True
        """
        return fitted(self._mle, backend)

    def _mle(self, backend: str) -> RegionMaximumLikelihood:
        rough_se = rough_effects(self.program.data, self._shares, self._default.prior.width)[1].min()
        found = maximum_likelihood(self.program, backend, 1 / np.median(self.program.data["se_ratio"]), rough_se)
        return RegionMaximumLikelihood(
            **self._fields(found.row, "confidence", np.array([found.estimate]), found.findings)
        )

    def _posterior(self, draws: Draws, survey: Survey | None = None) -> RegionPosterior:
        effects, modes = np.quantile(draws["effect"], _LEVELS), mode_findings(draws, survey, ["the effect"])
        return RegionPosterior(draws=draws, **self._fields(summarise(draws["effect"]), "credible", effects, modes))

    def _fields(self, effect: Floats, interval: str, effects: Floats, findings: list[Finding]) -> dict[str, Any]:
        """``effects`` are the values, equally likely, over which the direct variants' probabilities are averaged."""
        chosen, scale = self._configurations, self.data.scale
        shares = softmax(self.program.call(likelihood.by_configuration, {"effect": effects}), axis=1).mean(axis=0)
        pip = np.bincount(chosen.direct.ravel(), (shares[:, None] * chosen.active).ravel(), len(self.data))
        chance = float(shares @ chosen.active.any(axis=1))
        findings = [*findings, direct_finding(chance, self.data.table["variant"].iloc[int(np.argmax(pip))])]
        fields = self._map.result_fields([], findings, direct_probability=chance, direct_sd=self._direct_sd)
        tables = fields["tables"]
        fields["findings"] = (
            *fields["findings"],
            *signal_findings(tables["signals"].query("trait == 'exposure'"), effect),
        )
        tables |= {"variants": tables["variants"].assign(pip_direct=pip), "methods": usual_estimates(self.data)}
        answer = {"headline": scale.sentence(effect, interval), "estimates": estimate_table(scale.rows(effect))}
        return fields | answer | {"title": self.title, "n": len(self.data)}

    def __repr__(self) -> str:
        priors = self._map.priors
        return (
            f"{super().__repr__()}\n"
            f"  A variant acts on the exposure with chance p1 = {priors.p1:g}; H4 has p12 = {priors.p12:g}.\n"
            f"  It acts on the outcome directly with chance p2 = {priors.p2:g}, or {OWN_DIRECT_CHANCE:g} if it acts "
            f"on the exposure, and by Normal(0, {self._direct_sd:.3g}) SEs."
        )
