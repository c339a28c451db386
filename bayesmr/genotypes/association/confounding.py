"""Whether relatives or ancestry inflate a scan's statistics, and the people and covariates that would stop them.

With a trait's residuals y at unit length, a SNP that has no effect has a mean chi-square of y'Ay. A polygenic trait
raises that too, and rightly. So only the parts of A that are close pairs, or axes of ancestry, count against a scan.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.errors import InputError, counted
from bayesmr.genotypes.grm.implicit import ImplicitGRM, implicit_grm
from bayesmr.genotypes.io.chromosomes import on_autosomes
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.qc.relatives import unrelated_people
from bayesmr.genotypes.structure.population import FEWEST_FOR_AXES, Structure

MOST_INFLATION = 0.05
_FEWEST_SNPS, _USUAL_SNPS, _MOST_SNPS, _MAF = 1000, 5000, 20_000, 0.05
"""Between the last two, as many as there are people: a larger sample is inflated by a fainter axis."""
_MORE_TO_ADJUST = 4
"""An axis that is to be fitted must be measured better than one that need only be seen."""
_FEWEST_CHROMOSOMES, _SHORTEST_SPAN = 5, 20_000_000
"""With fewer, and less in base pairs, people who share a haplotype would look related."""
_MOST_OBSERVED_H2 = 4
"""That of a wholly heritable disease of 1 in 10,000, in a sample that is half cases."""
_MEDIANS_NOISE = 10
"""Four standard errors of lambda, in SDs of the unrelated pairs' relationships."""
_ANYWAY = "--structure ignore scans them as they are."
_MIXED_MODEL = "a mixed model, as in gemma -lmm, whose output bayesmr reads"


def genomic_inflation(z: ArrayLike) -> float:
    """Lambda: the median chi-square over what it would be with no association (Devlin and Roeder 1999)."""
    squares = np.square(z)[np.isfinite(z)]
    return float(np.median(squares) / chdtri(1, 0.5)) if len(squares) else np.nan


def genome_wide_grm(genotypes: Genotypes, autosomes: int | None, *, to_adjust: bool) -> ImplicitGRM:
    """Of common SNPs that are spread evenly through the file. The error is a clause that says why there is none."""
    places = np.flatnonzero(on_autosomes(genotypes, autosomes)[0])
    positions = genotypes.variants.iloc[places].groupby("chromosome").position
    span = (positions.max() - positions.min()).sum()
    if len(genotypes.people) < FEWEST_FOR_AXES or len(places) < _FEWEST_SNPS:
        raise InputError(f"that takes {FEWEST_FOR_AXES} people, and {_FEWEST_SNPS:,} SNPs on the autosomes")
    if positions.ngroups < _FEWEST_CHROMOSOMES and 0 < span < _SHORTEST_SPAN:
        raise InputError("the SNPs cover too little of the genome")
    wanted = int(np.clip(len(genotypes.people), _USUAL_SNPS, _MOST_SNPS)) * (_MORE_TO_ADJUST if to_adjust else 1)

    def of_some(count: int) -> ImplicitGRM:
        chosen = np.unique(np.linspace(0, len(places) - 1, min(count, len(places))).astype(np.intp))
        return implicit_grm(genotypes.select(variants=places[chosen]), maf=_MAF, autosomes=autosomes)

    grm = of_some(wanted)
    if 2 * grm.snps < wanted < len(places):  # Most imputed variants are rare.
        grm = of_some(wanted**2 // grm.snps)
    if 2 * grm.snps < _FEWEST_SNPS:
        raise InputError(f"only {grm.snps:,} of the SNPs are common")
    return grm


@dataclass(frozen=True, eq=False)
class Confounding:
    """Of some traits, among the people who have any of them."""

    grm: ImplicitGRM
    basis: Floats
    """Of the covariates."""
    residuals: Mapping[str, Floats]
    """By trait, at unit length, and zero for those who lack it."""
    statuses: Floats
    """A column for each binary trait, NaN where it is missing."""

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.grm)

    @cached_property
    def axes(self) -> pd.DataFrame:
        """Those that the covariates miss. Oversampled cases are an axis of their own, which is no ancestry."""
        return self.structure.axes(self.basis, apart_from=self.statuses if self.statuses.size else None)

    def unrelated(self) -> Mask:
        return unrelated_people(self.structure.relatives, (self.statuses == 1).any(axis=1))

    def _require_no_breeding(self) -> None:
        """No choice of people or axes mends a sample in which everyone is related."""
        for name, residuals in self.residuals.items():
            if self.structure.breeding and (found := self._lambda(residuals)) > 1 + MOST_INFLATION:
                raise InputError(
                    f"Relatedness runs all through this sample, as in a breeding population, so most hits for {name} "
                    f"would be false (lambda about {found:.2f}). It needs {_MIXED_MODEL}. {_ANYWAY}"
                )

    def require_none(self) -> str:
        """Refuse inflated traits. Otherwise, a sentence on what was found."""
        self._require_no_breeding()
        if self.structure.breeding:
            return "Relatedness runs all through this sample, but does not inflate the statistics."
        pairs = f"{counted(len(self.structure.relatives), 'pair')} of close relatives"
        axes = f"{counted(self.axes.shape[1], 'axis', 'axes')} of ancestry beyond the covariates"
        for name, residuals in self.residuals.items():
            parts = {pairs: self._from_relatives(residuals), axes: self._from_ancestry(residuals)}
            if sum(parts.values()) > MOST_INFLATION:
                causes = " and ".join(cause for cause, part in parts.items() if part > MOST_INFLATION / 5)
                raise InputError(
                    f"The sample has {causes}, which would inflate the statistics of {name} by "
                    f"{sum(parts.values()):.0%}. Give --structure adjust, which keeps unrelated people and fits the "
                    f"axes; or use {_MIXED_MODEL}. {_ANYWAY}"
                )
        self.require_heritable()
        found = [text for text, count in ((pairs, len(self.structure.relatives)), (axes, self.axes.shape[1])) if count]
        if not found:
            return "No close relatives or uncorrected ancestry were found."
        return f"The sample has {' and '.join(found)}, but the inflation from that is under {MOST_INFLATION:.0%}."

    def require_heritable(self) -> None:
        """Ancestry that parts cases from controls entirely is no axis within either group."""
        deviation = self.structure.relatives.noise.deviation
        for name, residuals in self.residuals.items():
            polygenic = 1 + _MOST_OBSERVED_H2 * np.count_nonzero(residuals) * deviation**2
            found = self._lambda(project_out(self._directions, residuals)) - self._from_relatives(residuals)
            if found > polygenic * (1 + MOST_INFLATION + _MEDIANS_NOISE * deviation):
                raise InputError(
                    f"Lambda for {name} would be about {found:.2f}, and no heritability takes it past {polygenic:.2f}. "
                    "Cases and controls differ in ancestry or in genotyping: choose ones that match, and run bayesmr "
                    f"qc. {_ANYWAY}"
                )

    @cached_property
    def _directions(self) -> Floats:
        return np.linalg.qr(self.axes.to_numpy())[0]

    def _lambda(self, residuals: Floats) -> float:
        loadings = self.grm.loadings(residuals[:, None])[:, 0]
        return genomic_inflation(loadings * np.sqrt(self.grm.snps / self.grm.diagonal.mean()))

    def _from_relatives(self, residuals: Floats) -> float:
        return max(float(residuals @ (self.structure.relatives @ residuals[:, None])[:, 0]), 0.0)

    def _from_ancestry(self, residuals: Floats) -> float:
        if not self.axes.shape[1]:
            return 0.0
        along = self._directions @ (residuals @ self._directions)
        return max(float(along @ (self.grm @ along) / self.grm.diagonal.mean() - along @ along), 0.0)
