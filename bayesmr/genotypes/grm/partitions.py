"""Several GRMs of the same people for about the work of one: of groups of SNPs, and of nested sets of them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats, Indices
from bayesmr.errors import InputError, listing
from bayesmr.files import PathLike
from bayesmr.genotypes.grm.chunks import read_chunks
from bayesmr.genotypes.grm.compute import GRMOptions, subset_grm, working_memory
from bayesmr.genotypes.grm.ld_scores import ld_scores
from bayesmr.genotypes.grm.matrix import GRM, grm_size
from bayesmr.genotypes.grm.triangle import mirror_lower, row_start
from bayesmr.genotypes.io import subsets
from bayesmr.genotypes.io.annotations import read_annotation
from bayesmr.genotypes.io.chromosomes import plain_chromosomes
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import DEFAULT_MAF, ChromosomeList, SnpList, Subset, SubsetOptions
from bayesmr.memory import require_memory
from bayesmr.parallel import Scheduler
from bayesmr.people.tables import PersonList

LADDER_MISSING, LADDER_MAF = (200, 20, 7, 4), (0.01, 0.05)
"""The SNP filters in Tables 2 to 5 of Lee et al. (2011)."""
MAF_EDGES = (0.05, 0.1, 0.2, 0.3, 0.4)
LDMS_MAF_EDGES = (0.01, 0.1)
_LD_QUANTILES = (0.25, 0.5, 0.75)
GROUPINGS = ("chromosome", "maf", "ld", "ldms")
_SNPS_AT_ONCE = 4096
_GRMS_IN_PROGRESS = 3
"""Beside one for each MAF, `nested_grms` holds the newest SNPs' GRM, the sum of those, and a merger."""


@dataclass(frozen=True, eq=False)
class NestedGRM:
    """The GRM of the SNPs with at most ``most_missing`` missing calls and a MAF of at least ``maf``."""

    most_missing: int
    maf: float
    grm: GRM | None
    """None if there is no such SNP."""


def nested_grms(
    source: GenotypeSource,
    *,
    most_missing: Sequence[int] = LADDER_MISSING,
    maf: Sequence[float] = LADDER_MAF,
    diagonal: str = "standard",
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> Iterator[NestedGRM]:
    """A GRM for each pair of limits on missing calls and allele frequency. Each SNP is multiplied only once.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    most_missing : sequence of int
        Limits on the number of people in whom a SNP is not called.
    maf : sequence of float
        Least minor allele frequencies. Both defaults are those of Tables 2 to 5 of Lee et al. (2011).
    diagonal : {"standard", "yang"}
        As for `compute_grm`.
    keep, remove, extract, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.
    workers, scheduler : optional
        Where the work runs, as for `compute_grm`.

    Returns
    -------
    iterator of NestedGRM
        ``most_missing``, ``maf`` and ``grm`` (None if no SNP passes), from the strictest limits to the loosest. Each is
        computed when it is asked for, and those with the same ``maf`` and SNPs share their ``grm.matrix``.

    Examples
    --------
    >>> genotypes = bmr.simulate.simulate_cohort(100, 300, missing=0.01, random_seed=1).genotypes
    >>> [(each.most_missing, each.grm.snps) for each in bmr.nested_grms(genotypes, most_missing=[0, 20], maf=[0.01])]
    [(0, ...), (20, 300)]
    """
    options = GRMOptions(0, diagonal, workers, scheduler)
    for threshold in maf:
        subsets.check_maf(threshold)
    subset = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes).apply(source)
    _require_room(subset.genotypes, len(maf) + _GRMS_IN_PROGRESS, workers, "Use fewer people.")
    frequency, missing = _frequency_and_missing(subset.genotypes)
    earlier: dict[float, GRM | None] = dict.fromkeys(maf)
    done = np.zeros(len(missing), dtype=bool)
    for limit in sorted(set(most_missing)):
        added = None
        for threshold in sorted(earlier, reverse=True):
            wanted = (missing <= limit) & subsets.common_enough(frequency, threshold)
            if (fresh := wanted & ~done).any():
                added = _merged(added, subset_grm(Subset(subset.genotypes.select(variants=fresh)), options))
                done |= fresh
            grm = earlier[threshold] = _merged(earlier[threshold], added)
            if grm is not None:
                rest = subset.without_snps(missing > limit, "missing_calls", f"over {limit} missing calls", missing)
                grm = replace(grm, left_out=rest.without_rare(frequency[missing <= limit], threshold).ledger)
            yield NestedGRM(limit, threshold, grm)


def partition_grms(
    source: GenotypeSource,
    by: PathLike | pd.DataFrame | ArrayLike = "chromosome",
    *,
    maf: float = DEFAULT_MAF,
    maf_edges: Sequence[float] | None = None,
    diagonal: str = "standard",
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    most_groups: int | None = None,
) -> dict[str, GRM]:
    """One GRM for each group of SNPs, for `PartitionModel`.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    by : {"chromosome", "maf", "ld", "ldms"}, path, DataFrame or array
        How to group the SNPs. ``"ld"`` is by quarters of their LD scores, and ``"ldms"`` by those and by MAF. An array
        has a label for each of the source's variants. A table has SNPs' names: alone, with a label each, or with a
        column of 0s and 1s for each group. The SNPs that it leaves out are the group ``other``.
    maf : float
        SNPs with a lower minor allele frequency are left out.
    maf_edges : sequence of float
        Bins of MAF start at ``maf`` and at each of these: by default 0.05, 0.1, 0.2, 0.3 and 0.4, or for ``"ldms"``
        0.01 and 0.1.
    diagonal : {"standard", "yang"}
        As for `compute_grm`.
    keep, remove, extract, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.
    workers, scheduler : optional
        Where the work runs, as for `compute_grm`.
    most_groups : int, optional
        Refuse more than so many, before any is computed.

    Returns
    -------
    dict of str to GRM
        For each group that has a SNP, named as ``chr1``, ``maf0.01-0.05``, ``ld1`` (the lowest) or by its label.

    Examples
    --------
    >>> genotypes = bmr.simulate.simulate_cohort(100, 440, random_seed=1).genotypes
    >>> {name: grm.snps for name, grm in bmr.partition_grms(genotypes, chromosomes="1-2").items()}
    {'chr1': 20, 'chr2': 20}
    """
    options = GRMOptions(0, diagonal, workers, scheduler)
    subsets.check_maf(maf)
    genotypes = open_genotypes(source)
    grouping = by if isinstance(by, str) and by in GROUPINGS else None
    if not grouping:
        genotypes = _labelled(genotypes, by)
    subset = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes).apply(genotypes)
    frequency = _frequency_and_missing(subset.genotypes)[0]
    subset = subset.without_rare(frequency, maf)
    frequency = frequency[subsets.common_enough(frequency, maf)]
    variants = subset.genotypes.variants
    if not grouping:
        place, names = pd.factorize(variants["group"])
    elif grouping == "chromosome":
        place, names = pd.factorize("chr" + plain_chromosomes(variants["chromosome"]))
    elif grouping == "maf":
        place, names = _maf_bins(frequency, maf, MAF_EDGES if maf_edges is None else maf_edges)
    else:
        place, names = _ld_bins(subset.genotypes, options)
        if grouping == "ldms":
            within, ranges = _maf_bins(frequency, maf, LDMS_MAF_EDGES if maf_edges is None else maf_edges)
            place, names = place * len(ranges) + within, [f"{name}-{each}" for name in names for each in ranges]
    if most_groups is not None and len(set(place)) > most_groups:
        raise InputError(f"The SNPs fall in {len(set(place)):,} groups, and {most_groups} is the most. Merge some.")
    _require_room(subset.genotypes, len(set(place)), workers, "Use fewer people or fewer groups.")
    members = {names[group]: place == group for group in np.unique(place)}
    return {
        name: subset_grm(subset.without_snps(~own, "group", f"not in {name}"), options) for name, own in members.items()
    }


def _labelled(genotypes: Genotypes, by: PathLike | pd.DataFrame | ArrayLike) -> Genotypes:
    """With each variant's ``group``."""
    if isinstance(by, str | os.PathLike):
        if not Path(by).exists():
            raise InputError(f"Can't partition by {str(by)!r}. Give {listing(GROUPINGS)} or an annotation file's path.")
        genotypes = replace(genotypes, sources=(*genotypes.sources, Path(by).resolve()))
    if isinstance(by, str | os.PathLike | pd.DataFrame):
        by = read_annotation(by, genotypes)
    if np.shape(by) != (len(genotypes.variants),):
        raise InputError(f"by has {np.size(by):,} labels for {len(genotypes.variants):,} variants. Give one each.")
    return replace(genotypes, variants=genotypes.variants.assign(group=np.asarray(by).astype(str)))


def _maf_bins(frequency: Floats, maf: float, inner: Sequence[float]) -> tuple[Indices, list[str]]:
    edges = [maf, *sorted({edge for edge in inner if maf < edge < 0.5}), 0.5]
    place = np.zeros(len(frequency), dtype=np.intp)
    for edge in edges[1:-1]:
        place += subsets.common_enough(frequency, edge)
    return place, [f"maf{low:g}-{high:g}" for low, high in pairwise(edges)]


def _ld_bins(genotypes: Genotypes, options: GRMOptions) -> tuple[Indices, list[str]]:
    from bayesmr.genotypes.grm.implicit import subset_implicit_grm  # Not sooner: Numba is slow to import.

    scores = ld_scores(subset_implicit_grm(Subset(genotypes), options))
    names = [f"ld{number + 1}" for number in range(len(_LD_QUANTILES) + 1)]
    return np.searchsorted(np.quantile(scores, _LD_QUANTILES), scores), names


def merge_grms(grms: Sequence[GRM], *, without: Sequence[GRM] = ()) -> GRM:
    """The GRM of several GRMs' SNPs together: sum(N A) / sum(N), with N each pair's count of SNPs.

    Parameters
    ----------
    grms : sequence of GRM
        Of the same people in the same order, with ``pair_counts``, and with no SNP in common.
    without : sequence of GRM
        GRMs of some of those SNPs, to take out again.

    Returns
    -------
    GRM

    Examples
    --------
    >>> genotypes = bmr.simulate.simulate_cohort(100, 440, random_seed=1).genotypes
    >>> whole, sixth = bmr.compute_grm(genotypes), bmr.compute_grm(genotypes, chromosomes=6)
    >>> whole.snps, bmr.merge_grms([whole], without=[sixth]).snps
    (440, 420)
    """
    terms = [(np.add, grm) for grm in grms] + [(np.subtract, grm) for grm in without]
    if not grms or any(grm.people != grms[0].people for _, grm in terms):
        raise InputError("GRMs can be merged only if they hold the same people in the same order. Subset them first.")
    size = len(grms[0])
    require_memory(grm_size(size), f"Merging GRMs of {size:,} people", "Use fewer people.")
    matrix, counts = np.zeros((size, size), dtype=np.float32), np.zeros(row_start(size), dtype=np.float32)
    for row in range(size):
        sums, total = matrix[row, : row + 1], counts[row_start(row) : row_start(row + 1)]
        for combine, grm in terms:
            combine(sums, grm.row_counts(row) * grm.matrix[row, : row + 1], out=sums)
            combine(total, grm.row_counts(row), out=total)
        sums *= 1 / np.where(total > 0, total, np.inf)
    if counts.min() < 0 or not counts.any():
        raise InputError("No SNP is left in the merged GRM. Those in without must be some, not all, of its SNPs.")
    mirror_lower(matrix)
    known = all(grm.snps for _, grm in terms)
    snps = sum(grm.snps or 0 for grm in grms) - sum(grm.snps or 0 for grm in without) if known else None
    sources = tuple(dict.fromkeys(source for _, grm in terms for source in grm.sources))
    return GRM(
        matrix, grms[0].people, counts, sources=sources, snps=snps, adjusted=any(grm.adjusted for _, grm in terms)
    )


def _merged(first: GRM | None, second: GRM | None) -> GRM | None:
    return second if first is None else first if second is None else merge_grms([first, second])


def _frequency_and_missing(genotypes: Genotypes) -> tuple[Floats, Indices]:
    parts = [(chunk.frequency, chunk.missing) for chunk in read_chunks(genotypes, _SNPS_AT_ONCE)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _require_room(genotypes: Genotypes, grms: int, workers: int | None, way_out: str) -> None:
    needed = working_memory(genotypes, workers, grms)
    require_memory(needed, f"Holding {grms} GRMs of {len(genotypes.people):,} people", way_out)
