"""Narrowing genotypes to some people and SNPs, with a record of the rest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import InputError, counted, listing
from bayesmr.files import PathLike
from bayesmr.genotypes.io.chromosomes import on_autosomes, on_chromosomes
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, Ids, open_genotypes
from bayesmr.ledger import Ledger
from bayesmr.people.tables import PersonList, list_exclusions
from bayesmr.tables.reading import NoRowsError, read_table

type SnpList = PathLike | Iterable[str] | Mask
type ChromosomeList = Iterable[object] | str | int

SNP_NAMES = ("variant", "SNP", "rsid", "variant_id", "marker", "ID")
DEFAULT_MAF = 0.01
"""The least minor allele frequency, in Lee et al. (2011)."""
_MAF_ROUNDING = 1e-12
"""PLINK's allowance, so that a frequency of exactly 0.01 passes whichever allele is counted."""


@dataclass(frozen=True, eq=False)
class Subset:
    """What is left of some genotypes, and what became of the rest."""

    genotypes: Genotypes
    ledger: Ledger = field(default_factory=Ledger)

    def without_snps(self, drop: Mask, step: str, reason: str, values: ArrayLike = np.nan) -> Subset:
        """Drop SNPs by mask. ``values`` holds the deciding statistic, for all SNPs."""
        names = self.genotypes.variants["variant"][drop]
        ledger = self.ledger.add(step, "SNP", reason, names, np.broadcast_to(values, len(drop))[drop])
        if drop.all():
            raise _none_left(self.genotypes, "SNP is", ledger)
        return Subset(self.genotypes.select(variants=~drop) if drop.any() else self.genotypes, ledger)

    def without_people(self, drop: Mask, step: str, reason: str, values: ArrayLike = np.nan) -> Subset:
        """Drop people by mask. ``values`` holds the deciding statistic, for all people."""
        names = self.genotypes.people[drop].labels
        ledger = self.ledger.add(step, "person", reason, names, np.broadcast_to(values, len(drop))[drop])
        if (~drop).sum() < 2:
            raise _none_left(self.genotypes, "two people are", ledger)
        return Subset(self.genotypes.select(people=~drop) if drop.any() else self.genotypes, ledger)

    def without_rare(self, frequency: Floats, maf: float) -> Subset:
        """Drop the SNPs that are not `common_enough`."""
        return self.without_snps(~common_enough(frequency, maf), "maf", rarity(maf), minor(frequency))


def _none_left(genotypes: Genotypes, subject: str, ledger: Ledger) -> InputError:
    """The error for filters that took everything."""
    return InputError(f"No {subject} left in {genotypes.name} ({'; '.join(ledger.lines())}). Relax those filters.")


@dataclass(frozen=True, eq=False)
class SubsetOptions:
    """Which people and SNPs to use, as `compute_grm` describes them."""

    keep: PersonList | None
    remove: PersonList | None
    extract: SnpList | None
    exclude: SnpList | None
    chromosomes: ChromosomeList | None
    autosomes: int | None

    def apply(self, source: GenotypeSource, ids: Ids | None = None) -> Subset:
        """Open the genotypes, and drop first the SNPs and then the people that are not wanted."""
        genotypes = open_genotypes(source, ids=ids)
        lists = self.keep, self.remove, self.extract, self.exclude
        files = [Path(name).resolve() for name in lists if isinstance(name, str | os.PathLike)]
        subset = Subset(replace(genotypes, sources=(*genotypes.sources, *files)))
        left = np.ones(len(genotypes.variants), dtype=bool)
        for step, reason, drop in list(self._snp_exclusions(genotypes)):
            subset = subset.without_snps(drop[left], step, reason)
            left &= ~drop
        people = genotypes.people
        for step, reason, drop in list_exclusions(people, self.keep, self.remove):
            subset = subset.without_people(drop[people.positions(subset.genotypes.people)], step, reason)
        if len(people) < 2:
            raise InputError(f"{genotypes.name} has {counted(len(people), 'person')}; at least two are needed.")
        return subset

    def _snp_exclusions(self, genotypes: Genotypes) -> Iterator[tuple[str, str, Mask]]:
        if self.chromosomes is None:
            autosomal, reason = on_autosomes(genotypes, self.autosomes)
            yield "autosomes", reason, ~autosomal
        else:
            yield "chromosomes", "on a chromosome that was not chosen", ~on_chromosomes(genotypes, self.chromosomes)
        if self.extract is not None:
            yield "extract", "not in the list to extract", ~_listed_snps(self.extract, genotypes, required=True)
        if self.exclude is not None:
            with suppress(NoRowsError):
                yield "exclude", "in the list to exclude", _listed_snps(self.exclude, genotypes, required=False)


def _listed_snps(source: SnpList, genotypes: Genotypes, *, required: bool) -> Mask:
    names = genotypes.variants["variant"]
    if isinstance(source, str | os.PathLike):
        table = read_table(source, known=SNP_NAMES, header_required=False)
        named = table.find(*SNP_NAMES)
        listed = list((table.cells[[named]] if named else table.cells).to_numpy().ravel())
    else:
        values = np.asarray(source if hasattr(source, "dtype") else list(source))
        if values.dtype == bool:
            if values.shape != names.shape:
                raise InputError(f"The mask of SNPs has {values.size:,} entries for {len(names):,} SNPs.")
            return values
        listed = list(values.astype(str))
    found = names.isin(listed).to_numpy()
    if not found.any() and (required or listed):
        raise no_snp_found(listed, genotypes)
    return found


def no_snp_found(listed: Iterable[str], genotypes: Genotypes) -> InputError:
    return InputError(
        f"None of the listed SNPs ({listing(listed, 3)}) is in {genotypes.name} "
        f"({listing(genotypes.variants['variant'], 3)}). Name them as the genotype file does."
    )


def minor(frequency: Floats) -> Floats:
    """Minor allele frequencies; 0 where no one is called."""
    return np.nan_to_num(np.minimum(frequency, 1 - frequency))


def check_maf(maf: float) -> None:
    """Refuse a threshold that no minor allele frequency could meet."""
    if not 0 <= maf <= 0.5:
        raise InputError(f"maf is {maf}; a minor allele frequency lies between 0 and 0.5.")


def common_enough(frequency: Floats, maf: float) -> Mask:
    """Which SNPs vary, and have a minor allele frequency of at least ``maf``."""
    return minor(frequency) > max(maf - _MAF_ROUNDING, 0)


def rarity(maf: float) -> str:
    """Why a SNP is not `common_enough`."""
    return f"minor allele frequency under {maf:g}" if maf else "no variation"
