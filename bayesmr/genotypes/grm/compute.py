"""Computing the GRM: Lee, Wray, Goddard and Visscher (2011), eq. 8."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmr.errors import check_choice, counted, listing
from bayesmr.genotypes.grm.blocks import DIAGONALS, Block, block_sums
from bayesmr.genotypes.grm.chunks import WINDOW_SNPS, Window, check_maf, common_enough, read_windows, without_rare
from bayesmr.genotypes.grm.files import WITHOUT_A_GRM
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.grm.triangle import add_block, row_start, unpack_in_place
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import Genotypes, slices
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import ChromosomeList, SnpList, Subset, choose_subset
from bayesmr.genotypes.kernels.byte_weights import Batches, plan_batches
from bayesmr.genotypes.kernels.packing import padded
from bayesmr.memory import require_memory
from bayesmr.parallel import connected, local_workers, parallel_map
from bayesmr.people.ids import People
from bayesmr.people.tables import PersonList
from bayesmr.progress import progress_bar

_BLOCK_PEOPLE = 1344
_CLUSTER_BLOCK_PEOPLE = 4800
_BYTES_A_WORKER = 80e6
# Below this many multiplications and calls, NumPy has finished before Numba has loaded.
_SMALL_PRODUCT, _SMALL_CALLS = 2e10, 2e7
# Above this share of missing calls, correcting for them one by one is slower than multiplying in floating point.
_MOST_MISSING = 0.2


def compute_grm(
    source: GenotypeSource,
    *,
    ids: Any = None,
    maf: float = 0.01,
    diagonal: str = "standard",
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> GRM:
    """The genomic relationship matrix of a genotype file or array (see `open_genotypes`).

    A_ij is the mean of (x_i - 2p)(x_j - 2p) / 2p(1 - p) over the SNPs called in both people, with p the allele
    frequency among the people kept. SNPs with a minor allele frequency under ``maf`` are left out. ``diagonal`` is
    "standard" (the same formula, as in GCTA) or "yang" (the paper's).

    ``keep`` and ``remove`` list people, and ``extract`` and ``exclude`` SNPs, as files or in Python. Only autosomes
    are used, unless ``chromosomes`` names others; ``autosomes`` is their number in this species, where the names
    leave that open. ``left_out`` in the result accounts for every SNP and person.

    The work runs on ``workers`` threads (by default, all cores), or on a Dask ``scheduler``: an address or a client.
    """
    subset = choose_subset(
        open_genotypes(source, ids=ids),
        keep=keep,
        remove=remove,
        extract=extract,
        exclude=exclude,
        chromosomes=chromosomes,
        autosomes=autosomes,
    )
    return subset_grm(subset, maf=maf, diagonal=diagonal, workers=workers, scheduler=scheduler)


def subset_grm(
    subset: Subset, *, maf: float, diagonal: str = "standard", workers: int | None = None, scheduler: Any = None
) -> GRM:
    """`compute_grm` of people and SNPs that are already chosen."""
    check_choice("diagonal", diagonal, DIAGONALS)
    check_maf(maf)
    genotypes = subset.genotypes
    size, count = len(genotypes.people), len(genotypes.variants)
    require_memory(grm_bytes(size, count, workers), f"A GRM of {size:,} people", WITHOUT_A_GRM)
    # The matrix's second half is not touched, and so takes no memory, until the genotypes have been let go.
    matrix = np.zeros((size, size), dtype=np.float32)
    sums = matrix.reshape(-1)[: row_start(size)]
    with connected(scheduler) as client:
        lost, frequency = _sum_over_snps(sums, genotypes, maf, diagonal, workers, client)
    subset = without_rare(subset, frequency, maf)
    snps = len(subset.genotypes.variants)
    if lost is None:
        pair_counts = np.broadcast_to(np.float32(snps), row_start(size))
    else:
        pair_counts = np.subtract(snps, lost, out=lost)
    for row in range(size):
        entries = slice(row_start(row), row_start(row + 1))
        sums[entries] *= pair_counts[entries] > 0
        sums[entries] /= np.maximum(pair_counts[entries], 1)
    unpack_in_place(matrix)
    notes = diagonal_notes(genotypes.people, matrix.diagonal(), pair_counts[row_start(np.arange(size) + 1) - 1])
    return GRM(matrix, genotypes.people, pair_counts, subset.ledger, genotypes.sources, snps, notes)


def grm_bytes(people: int, snps: int, workers: int | None = None) -> float:
    """The memory that `compute_grm` takes: the matrix, its counts, a window of calls and each worker's block."""
    stripes = -(-people // _BLOCK_PEOPLE)
    busy = min(local_workers(workers), row_start(stripes)) * min(1, people * snps / _SMALL_CALLS)
    return 6 * people**2 + people * min(snps, WINDOW_SNPS) / 4 + busy * _BYTES_A_WORKER


def diagonal_notes(people: People, diagonal: np.ndarray, called: np.ndarray) -> tuple[str, ...]:
    """Name the people with no calls, and those whose diagonal no amount of inbreeding explains."""
    notes = []
    if (called == 0).any():
        notes.append(
            f"{counted(int((called == 0).sum()), 'person has', 'people have')} no called SNP, and so a row of zeros: "
            f"{listing(people.labels[called == 0])}. Leave them out with --remove, or run bayesmr qc."
        )
    middle = np.median(diagonal)
    limit = max(2 * middle, middle + 10 * np.median(abs(diagonal - middle)))
    far = np.argsort(-diagonal)[: int((diagonal > limit).sum())]
    if len(far):
        names = listing(
            f"{label} ({value:.3g})" for label, value in zip(people.labels[far], diagonal[far], strict=True)
        )
        notes.append(
            f"{counted(len(far), 'person has', 'people have')} a diagonal far above the median, {middle:.3g}: {names}. "
            "Rare alleles, another ancestry or poor calls do this; raise --maf, or leave them out with --remove."
        )
    return tuple(notes)


def _sum_over_snps(
    sums: NDArray[np.float32], genotypes: Genotypes, maf: float, diagonal: str, workers: int | None, client: Any
) -> tuple[NDArray[np.float32] | None, NDArray[np.float64]]:
    """Fill a packed triangle with sums of z_i z_j. Returns the SNPs that each pair loses, if any, and frequencies."""
    size, count = len(genotypes.people), len(genotypes.variants)
    lost, frequency = None, np.empty(count)
    stripes = _stripes(
        size, _BLOCK_PEOPLE if client is None else min(max(size // 8, _BLOCK_PEOPLE), _CLUSTER_BLOCK_PEOPLE)
    )
    # Blocks on the diagonal are half the work, so they go last, to even out the workers' loads.
    pairs = [(rows, columns) for place, rows in enumerate(stripes) for columns in stripes[:place]]
    pairs += [(rows, rows) for rows in stripes]
    small = size * count < _SMALL_CALLS and size * size * count < _SMALL_PRODUCT
    with progress_bar("GRM", count, unit=" SNPs") as bar:
        for window in read_windows(genotypes, pack=not small):
            frequency[window.snps] = window.frequency
            blocks = _blocks(genotypes, window, maf, diagonal, pairs, remote=client is not None)
            for place, (block, block_lost) in parallel_map(block_sums, blocks, workers=workers, scheduler=client):
                add_block(sums, *pairs[place], block)
                if block_lost is not None:
                    lost = np.zeros(len(sums), dtype=np.float32) if lost is None else lost
                    add_block(lost, *pairs[place], block_lost)
                bar.update(len(window.frequency) / len(pairs))
            del window, blocks  # Free this window before the next is read.
    return lost, frequency


def _stripes(people: int, most: int) -> list[slice]:
    """At least two stripes of people, equal but for the kernels' padding."""
    size = -(-people // max(2, -(-people // most)))
    return slices(people, padded(size))


def _blocks(
    genotypes: Genotypes, window: Window, maf: float, diagonal: str, pairs: list[tuple[slice, slice]], *, remote: bool
) -> Iterator[Block]:
    snps = np.flatnonzero(common_enough(window.frequency, maf))
    if not len(snps):
        return
    store, people, frequency = window.store, np.arange(len(genotypes.people)), window.frequency[snps]
    batches = _batches(window, snps, len(people))
    if remote and isinstance(genotypes.store, BedStore) and genotypes.store.on_disk:  # Workers read it themselves.
        store, people, snps = genotypes.store, genotypes.stored_people, genotypes.stored_variants[window.snps][snps]
    for rows, columns in pairs:
        yield Block(
            store, snps, frequency, batches, people[rows], None if rows == columns else people[columns], diagonal
        )


def _batches(window: Window, snps: NDArray[np.intp], people: int) -> Batches | None:
    """A plan for multiplying in bytes, where that is possible and quicker."""
    if not isinstance(window.store, BedStore) or window.missing[snps].mean() > _MOST_MISSING * people:
        return None
    from bayesmr.genotypes.kernels.simd import has_avx2  # Not sooner: Numba is slow to import.

    frequency = window.frequency[snps]
    rarer = np.round(np.minimum(frequency, 1 - frequency), 14)  # The same for p and 1 - p, to the last bit.
    return plan_batches(1 / (2 * rarer * (1 - rarer))) if has_avx2() else None
