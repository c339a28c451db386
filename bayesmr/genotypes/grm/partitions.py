"""Several GRMs of the same people for about the work of one: by chromosome or MAF, and nested sets of SNPs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesmr.errors import InputError, check_choice
from bayesmr.genotypes.grm.chunks import check_maf, common_enough, minor, read_windows, without_rare
from bayesmr.genotypes.grm.compute import grm_bytes, subset_grm
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.triangle import mirror_lower, row_start
from bayesmr.genotypes.io.chromosomes import plain_chromosomes
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import Subset, choose_subset
from bayesmr.memory import require_memory

LADDER_MISSING, LADDER_MAF = (200, 20, 7, 4), (0.01, 0.05)
MAF_EDGES = (0.05, 0.1, 0.2, 0.3, 0.4)
_SNPS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Rung:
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
    workers: int | None = None,
    scheduler: Any = None,
    **choices: Any,
) -> Iterator[Rung]:
    """The ladder of Lee et al.'s Tables 2 to 5, from the strictest rung to the loosest. Each SNP is multiplied once.

    A rung whose SNPs are those of an earlier one with the same ``maf`` shares its `GRM.matrix`. ``choices`` are
    `compute_grm`'s: keep, remove, extract, exclude, chromosomes and autosomes.
    """
    for threshold in maf:
        check_maf(threshold)
    subset = choose_subset(open_genotypes(source), **choices)
    _require_room(subset.genotypes, len(maf) + 3, workers, "Use fewer people.")
    frequency, missing = _frequency_and_missing(subset.genotypes)
    earlier: dict[float, GRM | None] = dict.fromkeys(maf)
    done = np.zeros(len(missing), dtype=bool)
    for limit in sorted(set(most_missing)):
        added = None
        for threshold in sorted(earlier, reverse=True):
            wanted = (missing <= limit) & common_enough(frequency, threshold)
            if (fresh := wanted & ~done).any():
                part = Subset(subset.genotypes.select(variants=fresh))
                added = _merged(added, subset_grm(part, maf=0, diagonal=diagonal, workers=workers, scheduler=scheduler))
                done |= fresh
            grm = earlier[threshold] = _merged(earlier[threshold], added)
            if grm is not None:
                rest = subset.without_snps(missing > limit, "missing_calls", f"over {limit} missing calls", missing)
                grm = replace(grm, left_out=without_rare(rest, frequency[missing <= limit], threshold).ledger)
            yield Rung(limit, threshold, grm)


def partition_grms(
    source: GenotypeSource,
    by: str | ArrayLike = "chromosome",
    *,
    maf: float = 0.01,
    maf_edges: Sequence[float] = MAF_EDGES,
    diagonal: str = "standard",
    workers: int | None = None,
    scheduler: Any = None,
    **choices: Any,
) -> dict[str, GRM]:
    """One GRM for each group of SNPs that has any.

    ``by`` is "chromosome", "maf" (in bins that start at ``maf`` and at each of ``maf_edges``), or a label for each of
    the source's variants. ``choices`` are `compute_grm`'s: keep, remove, extract, exclude, chromosomes and autosomes.
    """
    check_maf(maf)
    genotypes = open_genotypes(source)
    if isinstance(by, str):
        check_choice("by", by, ("chromosome", "maf"))
    elif np.shape(by) != (len(genotypes.variants),):
        raise InputError(f"by has {np.size(by):,} labels for {len(genotypes.variants):,} variants. Give one each.")
    else:
        genotypes = replace(genotypes, variants=genotypes.variants.assign(group=np.asarray(by).astype(str)))
    subset = choose_subset(genotypes, **choices)
    frequency = _frequency_and_missing(subset.genotypes)[0]
    subset, frequency = without_rare(subset, frequency, maf), minor(frequency[common_enough(frequency, maf)])
    variants = subset.genotypes.variants
    if not isinstance(by, str):
        place, names = pd.factorize(variants["group"])
    elif by == "chromosome":
        place, names = pd.factorize("chr" + plain_chromosomes(variants["chromosome"]))
    else:
        edges = [maf, *sorted({edge for edge in maf_edges if maf < edge < 0.5}), 0.5]
        place = sum((common_enough(frequency, edge) for edge in edges[1:-1]), np.zeros(len(frequency), dtype=int))
        names = [f"maf{low:g}-{high:g}" for low, high in pairwise(edges)]
    _require_room(subset.genotypes, len(set(place)), workers, "Use fewer people or fewer groups.")
    return {
        names[group]: subset_grm(
            subset.without_snps(place != group, "group", f"not in {names[group]}"),
            maf=0,
            diagonal=diagonal,
            workers=workers,
            scheduler=scheduler,
        )
        for group in np.unique(place)
    }


def merge_grms(grms: Sequence[GRM], *, without: Sequence[GRM] = ()) -> GRM:
    """The GRM of all the SNPs in ``grms``, which share none, less those in ``without``: sum(N A) / sum(N)."""
    terms = [(np.add, grm) for grm in grms] + [(np.subtract, grm) for grm in without]
    if not grms or any(grm.people != grms[0].people for _, grm in terms):
        raise InputError("GRMs can be merged only if they hold the same people in the same order. Subset them first.")
    size = len(grms[0])
    require_memory(6 * size**2, f"Merging GRMs of {size:,} people", "Use fewer people.")
    matrix, counts = np.zeros((size, size), dtype=np.float32), np.zeros(row_start(size), dtype=np.float32)
    for row in range(size):
        sums, total = matrix[row, : row + 1], counts[row_start(row) : row_start(row + 1)]
        for combine, grm in terms:
            combine(sums, grm.row_counts(row) * grm.matrix[row, : row + 1], out=sums)
            combine(total, grm.row_counts(row), out=total)
        sums *= (total > 0) / np.maximum(total, 1)
    if counts.min() < 0 or not counts.any():
        raise InputError("No SNP is left in the merged GRM. Those in without must be some, not all, of its SNPs.")
    mirror_lower(matrix)
    known = all(grm.snps for _, grm in terms)
    snps = sum(grm.snps or 0 for grm in grms) - sum(grm.snps or 0 for grm in without) if known else None
    sources = tuple(dict.fromkeys(source for _, grm in terms for source in grm.sources))
    return GRM(matrix, grms[0].people, counts, sources=sources, snps=snps)


def _merged(first: GRM | None, second: GRM | None) -> GRM | None:
    return second if first is None else first if second is None else merge_grms([first, second])


def _frequency_and_missing(genotypes: Genotypes) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    parts = [(window.frequency, window.missing) for window in read_windows(genotypes, _SNPS_AT_ONCE)]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _require_room(genotypes: Genotypes, grms: int, workers: int | None, way_out: str) -> None:
    size = len(genotypes.people)
    needed = 6 * size**2 * (grms - 1) + grm_bytes(size, len(genotypes.variants), workers)
    require_memory(needed, f"Holding {grms} GRMs of {size:,} people", way_out)
