"""Narrowing genotypes to some people and SNPs, with a record of the rest."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmr.errors import InputError, counted, listing
from bayesmr.files import PathLike, is_empty_file
from bayesmr.genotypes.io.chromosomes import on_autosomes, on_chromosomes
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.ledger import Ledger
from bayesmr.people.tables import PersonList, list_exclusions
from bayesmr.tables.reading import read_table

type SnpList = PathLike | Iterable[str] | NDArray[np.bool_]
type ChromosomeList = Iterable[object] | str | int

_SNP_NAMES = ("variant", "SNP", "rsid", "variant_id", "marker", "ID")


@dataclass(frozen=True, eq=False)
class Subset:
    """What is left of some genotypes, and what became of the rest."""

    genotypes: Genotypes
    ledger: Ledger = field(default_factory=Ledger)

    def without_snps(self, drop: NDArray[np.bool_], step: str, reason: str, values: ArrayLike = np.nan) -> "Subset":
        """Drop SNPs by mask. ``values`` holds the deciding statistic, for all SNPs."""
        names, values = self.genotypes.variants["variant"][drop], np.broadcast_to(values, len(drop))[drop]
        ledger = self.ledger.add(step, "SNP", reason, names, values)
        if drop.all():
            raise none_left(self.genotypes, "SNP is", ledger)
        return Subset(self.genotypes.select(variants=~drop) if drop.any() else self.genotypes, ledger)

    def without_people(self, drop: NDArray[np.bool_], step: str, reason: str, values: ArrayLike = np.nan) -> "Subset":
        """Drop people by mask. ``values`` holds the deciding statistic, for all people."""
        names, values = self.genotypes.people[drop].labels, np.broadcast_to(values, len(drop))[drop]
        ledger = self.ledger.add(step, "person", reason, names, values)
        if (~drop).sum() < 2:
            raise none_left(self.genotypes, "two people are", ledger)
        return Subset(self.genotypes.select(people=~drop) if drop.any() else self.genotypes, ledger)


def none_left(genotypes: Genotypes, subject: str, ledger: Ledger) -> InputError:
    """The error for filters that took everything."""
    return InputError(f"No {subject} left in {genotypes.name} ({'; '.join(ledger.lines())}). Relax those filters.")


def choose_subset(
    genotypes: Genotypes,
    *,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
) -> Subset:
    """Apply lists of people and SNPs, and keep ``chromosomes`` or else the autosomes."""
    lists = [Path(name).resolve() for name in (keep, remove, extract, exclude) if isinstance(name, str | os.PathLike)]
    subset = Subset(replace(genotypes, sources=(*genotypes.sources, *lists)))
    if chromosomes is None:
        autosomal, reason = on_autosomes(genotypes, autosomes)
        filters = [("autosomes", reason, ~autosomal)]
    else:
        filters = [("chromosomes", "on a chromosome that was not chosen", ~on_chromosomes(genotypes, chromosomes))]
    if extract is not None:
        filters.append(("extract", "not in the list to extract", ~_listed_snps(extract, genotypes, required=True)))
    if exclude is not None and not is_empty_file(exclude):
        filters.append(("exclude", "in the list to exclude", _listed_snps(exclude, genotypes, required=False)))
    left = np.ones(len(genotypes.variants), dtype=bool)
    for step, reason, drop in filters:
        subset = subset.without_snps(drop[left], step, reason)
        left &= ~drop
    for step, reason, drop in list_exclusions(genotypes.people, keep, remove):
        subset = subset.without_people(drop[genotypes.people.positions(subset.genotypes.people)], step, reason)
    if len(genotypes.people) < 2:
        raise InputError(f"{genotypes.name} has {counted(len(genotypes.people), 'person')}; at least two are needed.")
    return subset


def _listed_snps(source: SnpList, genotypes: Genotypes, *, required: bool) -> NDArray[np.bool_]:
    names = genotypes.variants["variant"]
    if isinstance(source, str | os.PathLike):
        table = read_table(source, known=_SNP_NAMES, header_required=False)
        named = table.find(*_SNP_NAMES)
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
        raise InputError(
            f"None of the listed SNPs ({listing(listed, 3)}) is in {genotypes.name} ({listing(names, 3)}). "
            "Name them as the genotype file does."
        )
    return found
