"""All that follows from the genotypes of the people analysed, whatever their trait and covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Floats32
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import diagonal_notes
from bayesmr.genotypes.grm.ld_scores import ld_scores
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.structure.population import Structure
from bayesmr.genotypes.structure.relatives import Relatives
from bayesmr.heritability.cohort.choices import Choices
from bayesmr.heritability.cohort.grm_summary import summarise_grm
from bayesmr.heritability.cohort.routes import DeferredGRM, Relationships
from bayesmr.heritability.spectrum.departures import FurtherMatrices
from bayesmr.heritability.spectrum.projected import ScaledGRM
from bayesmr.memory import require_memory
from bayesmr.people.ids import People

if TYPE_CHECKING:
    from bayesmr.genotypes.grm.implicit import ImplicitGRM, WeightedGRMs

_LEAST_INFORMATION_FROM_RELATIVES = 0.01
"""With a smaller share of it, siblings' correlation could be 0.25 too high and h2 would move by under 0.005."""
_LEAST_VARIATION = 1e-3
_PAIRS_FOR_SNP_COUNT = 10_000
"""The largest count among this many pairs stands for a GRM's number of SNPs."""


@dataclass(frozen=True, eq=False)
class Relatedness:
    sources: Mapping[str, Relationships]
    eligible: People
    """For any trait."""
    people: People
    choices: Choices
    dense: bool
    """Whether the GRMs must be in memory."""
    adjust: bool
    known_ld: "dict[ImplicitGRM, Floats]"
    """The latest LD scores, which the samples of a cohort's traits share."""

    @cached_property
    def relationships(self) -> dict[str, Any]:
        """Each GRM, or implicit GRM, of these people."""
        return {name: self._among(source) for name, source in self.sources.items()}

    @cached_property
    def total(self) -> Any:
        """The GRM, or implicit GRM, of all the SNPs."""
        grms = list(self.relationships.values())
        if len(grms) == 1:
            return grms[0]
        counts = np.nan_to_num(self.snps, nan=1).astype(np.float32)
        weighted = (count / counts.sum() * grm.matrix for count, grm in zip(counts, grms, strict=True))
        return GRM(reduce(lambda total, more: np.add(total, more, out=total), weighted), self.people)

    @property
    def snps(self) -> Floats:
        """How many each GRM has, or NaN. A GRM's files hold only each pair's number."""
        counts = [getattr(source, "pair_counts", None) for source in self.sources.values()]
        most = [np.nan if each is None else each[:_PAIRS_FOR_SNP_COUNT].max() for each in counts]
        return np.array(
            [grm.snps or other for grm, other in zip(self.relationships.values(), most, strict=True)], float
        )

    @cached_property
    def grms(self) -> dict[str, ScaledGRM]:
        return {name: _scaled(grm) for name, grm in self.relationships.items()}

    @cached_property
    def grm(self) -> ScaledGRM:
        """Of all the SNPs."""
        return next(iter(self.grms.values())) if len(self.grms) == 1 else _scaled(self.total)

    @cached_property
    def summary(self) -> dict[str, pd.DataFrame]:
        """Of the GRM's entries, over everyone."""
        return summarise_grm(np.asarray(self.grm.matrix), {"everyone": np.ones(len(self.people), dtype=bool)})

    @cached_property
    def structure(self) -> Structure:
        _ = self.grm  # It refuses a GRM whose diagonal is not positive.
        return Structure(self.total, calls=partial(getattr, self, "_calls") if self.has_genotypes else None)

    @property
    def breeding(self) -> bool:
        """Whether relatedness is the design. The model is then the paper's."""
        return self.structure.breeding if self.choices.population == "auto" else self.choices.population == "related"

    @property
    def has_genotypes(self) -> bool:
        return len(self.sources) == 1 and not isinstance(next(iter(self.sources.values())), GRM)

    @property
    def learns_weights(self) -> bool:
        return self.choices.weights == "learned" and self.has_genotypes and not self.breeding

    @cached_property
    def fitted_relatives(self) -> Relatives | None:
        """Those who get a component of their own."""
        if self.choices.relatives == "ignore" or self.breeding:
            return None
        if self.structure.relatives.countless:
            raise InputError(
                "The typical person here has over 100 close relatives, which is too many for a component of their "
                "own. Leave out --population unrelated, or add --relatives ignore."
            )
        return self.structure.relatives if self.relatives_matter else None

    @property
    def relatives_matter(self) -> bool:
        return self.structure.relatives.share_of_information > _LEAST_INFORMATION_FROM_RELATIVES

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each SNP's minor allele frequency and LD score."""
        whole = self._all_calls
        if whole not in self.known_ld:
            self.known_ld.clear()
            self.known_ld[whole] = ld_scores(whole)
        frequency = whole.variants["frequency"].to_numpy()
        return pd.DataFrame({"maf": np.minimum(frequency, 1 - frequency), "ld_score": self.known_ld[whole]})

    @cached_property
    def further(self) -> FurtherMatrices | None:
        """What the covariance has beyond the GRM and the residual."""
        if not (self.learns_weights or self.fitted_relatives):
            return None
        weighted = self._calls.weighted(relative_features(self.features)) if self.learns_weights else None
        return FurtherMatrices(weighted, self.fitted_relatives, self.grm.scale)

    @cached_property
    def weighted_grms(self) -> list[ScaledGRM]:
        """For a regression over pairs: by each feature that varies, with weights of mean 1 and SD 1.

        Such a regression leans on the SNPs in the highest LD far more than REML does. Without the log of the LD score
        as a third feature, it would count them at a small part of their due.
        """
        rows = np.vstack([relative_features(self.features), np.log(self.features["ld_score"])])
        rows = rows[rows.std(axis=1) > _LEAST_VARIATION]
        standard = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
        return _sharing_passes(self._calls.weighted(1 + standard)) if len(rows) else []

    @cached_property
    def _all_calls(self) -> "ImplicitGRM":
        (source,) = self.sources.values()
        assert not isinstance(source, GRM)
        return source.calls(self.eligible, self.people, dense=self.dense) if isinstance(source, DeferredGRM) else source

    @cached_property
    def _calls(self) -> "ImplicitGRM":
        return self._all_calls.subset(self._all_calls.people.positions(self.people))

    def _among(self, source: Relationships) -> Any:
        grm = (
            source.compute(self.eligible, self.people, dense=self.dense) if isinstance(source, DeferredGRM) else source
        )
        places = grm.people.positions(self.people)
        if not isinstance(grm, GRM):
            if self.dense:
                raise InputError(
                    "The adjustment for the number of SNPs, the exact spectrum and models with several components "
                    "all need a GRM in memory. Compute one, or leave them out."
                )
            return grm.subset(places)
        copies = 0.0 if self.people == grm.people else 1.0
        if self.adjust:  # A subset then takes the triangle of SNP counts too, and the adjusted GRM is another copy.
            copies = 1.5 * copies + 1
        job = f"The GRM of the {len(places):,} people analysed"
        require_memory(4 * copies * len(places) ** 2, job, "Compute the GRM for those people alone.")
        grm = grm.subset(places, counts=self.adjust)
        if grm.snps is None and len(self.sources) == 1:  # It was made elsewhere, so nobody has looked at its diagonal.
            diagonal = grm.matrix.diagonal()
            grm = replace(grm, notes=(*grm.notes, *diagonal_notes(grm.people, diagonal, diagonal != 0)))
        return adjust_grm(grm).grm if self.adjust else grm


def relative_features(features: pd.DataFrame) -> Floats:
    """Rows of each SNP's heterozygosity 2p(1 - p) and inverse LD score, each over its mean and less 1.

    A SNP's share of heritability is 1 + frequency_slope * the first + ld_slope * the second, times the mean share.
    """
    rows = np.array([features["maf"] * (1 - features["maf"]), 1 / features["ld_score"]])
    return rows / rows.mean(axis=1, keepdims=True) - 1


def _sharing_passes(weighted: "WeightedGRMs") -> list[ScaledGRM]:
    """Each GRM by itself. When they multiply the same columns in turn, the first does the work for all."""
    latest: list[np.ndarray] = []

    def multiply(number: int, columns: Floats32) -> Floats32:
        if not (latest and np.array_equal(latest[0], columns)):
            latest[:] = columns.copy(), (weighted @ columns.astype(float)).astype(np.float32)
        return latest[1][number]

    return [ScaledGRM(partial(multiply, number), diagonal) for number, diagonal in enumerate(weighted.diagonals)]


def _scaled(grm: Any) -> ScaledGRM:
    return ScaledGRM.of(grm.matrix) if isinstance(grm, GRM) else ScaledGRM(grm.__matmul__, grm.diagonal)
