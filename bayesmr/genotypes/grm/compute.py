"""Computing the GRM: Lee, Wray, Goddard and Visscher (2011), eq. 8."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from bayesmr.arrays import Floats, Floats32
from bayesmr.errors import check_choice, counted, listing
from bayesmr.genotypes.grm.blocks import PairBlock, block_sums
from bayesmr.genotypes.grm.chunks import SnpChunk, in_bed_file, read_chunks
from bayesmr.genotypes.grm.matrix import GRM, WITHOUT_A_GRM, grm_size
from bayesmr.genotypes.grm.triangle import add_block, row_start, unpack_in_place
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import Genotypes, slices
from bayesmr.genotypes.io.sources import GenotypeSource, Ids
from bayesmr.genotypes.io.subsets import DEFAULT_MAF, ChromosomeList, SnpList, Subset, SubsetOptions, check_maf, minor
from bayesmr.genotypes.kernels.byte_weights import ByteWeights, quantise_weights
from bayesmr.genotypes.kernels.packing import padded
from bayesmr.memory import require_memory
from bayesmr.parallel import Scheduler, connected, local_workers, parallel_map
from bayesmr.people.ids import People
from bayesmr.people.tables import PersonList
from bayesmr.progress import progress_bar

_CHUNK_SNPS = 100_000
"""More SNPs at once fill the groups of `quantise_weights` better; these take 25 kB a person."""
_BLOCK_PEOPLE, _BYTES_A_WORKER = 1344, 80e6
"""The side of a block of pairs, and the memory that one in progress takes."""
_CLUSTER_STRIPES, _CLUSTER_BLOCK_PEOPLE = 8, 4800
"""On a cluster each task reads its own calls, so blocks grow: to an eighth of the people, up to this side."""
_SMALL_PRODUCT, _SMALL_CALLS = 2e10, 2e7
"""Below this many multiplications and calls, NumPy has finished before Numba has loaded."""
_MOST_MISSING = 0.2
"""Above this share of missing calls, correcting for them one by one is slower than multiplying in floating point."""
_IDS = " IDs: "
_OUTLYING_RATIO, _OUTLYING_DEVIATIONS = 2, 10
"""Inbreeding can at most double a diagonal. One is named if it is also this many median absolute deviations out."""


@dataclass(frozen=True, eq=False)
class GRMOptions:
    """How to compute relationships, and where, as `compute_grm` describes them."""

    maf: float
    diagonal: str
    workers: int | None
    scheduler: Scheduler

    def __post_init__(self) -> None:
        check_choice("diagonal", self.diagonal, ("standard", "yang"))
        check_maf(self.maf)


def compute_grm(
    source: GenotypeSource,
    *,
    ids: Ids | None = None,
    maf: float = DEFAULT_MAF,
    diagonal: str = "standard",
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> GRM:
    """The genomic relationship matrix of a genotype file or array.

    A_ij is the mean of (x_i - 2p)(x_j - 2p) / 2p(1 - p) over the SNPs called in both people, where x counts an allele
    whose frequency is p among the people kept.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    ids : iterable, optional
        An IID or an (FID, IID) pair for each row of an array.
    maf : float
        SNPs with a lower minor allele frequency are left out.
    diagonal : {"standard", "yang"}
        The same formula, as in GCTA; or the paper's, which is PLINK's ``ibc3``.
    keep, remove : path, table or iterable, optional
        The only people to use, and people to leave out: IIDs or (FID, IID) pairs.
    extract, exclude : path, iterable or mask, optional
        The only SNPs to use, and SNPs to leave out.
    chromosomes : str, int or iterable, optional
        As ``"1-5,7,X"`` or a list. By default, the autosomes.
    autosomes : int, optional
        How many the species has. By default, 23 to 26 are left out if they look like PLINK's codes for human X, Y, XY
        and MT.
    workers : int, optional
        Threads; by default, one a core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on: its scheduler's address, or a client.

    Returns
    -------
    GRM
        Its ``left_out`` accounts for every SNP and person that is not in it.

    Raises
    ------
    InputError
        If no SNP or under two people are left, or the matrix won't fit in memory (6 bytes times people squared).

    References
    ----------
    Lee, Wray, Goddard and Visscher (2011), Estimating missing heritability for disease from genome-wide association
    studies. Am J Hum Genet 88:294, eq. 8.

    Examples
    --------
    >>> grm = bmr.compute_grm([[0, 1, 0], [1, 2, 0], [2, 0, 0]], ids=["ann", "bo", "cy"])
    >>> grm.matrix.astype(float).round(2).tolist()
    [[1.0, 0.0, -1.0], [0.0, 1.0, -1.0], [-1.0, -1.0, 2.0]]
    >>> print(grm.left_out)
    1 SNP: minor allele frequency under 0.01
    """
    subset = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes).apply(source, ids)
    return subset_grm(subset, GRMOptions(maf, diagonal, workers, scheduler))


def subset_grm(subset: Subset, options: GRMOptions) -> GRM:
    """`compute_grm` of people and SNPs that are already chosen."""
    genotypes = subset.genotypes
    size = len(genotypes.people)
    require_memory(working_memory(genotypes, options.workers), f"A GRM of {size:,} people", WITHOUT_A_GRM)
    # The matrix's second half is not touched, and so takes no memory, until the genotypes have been let go.
    matrix = np.zeros((size, size), dtype=np.float32)
    sums = matrix.reshape(-1)[: row_start(size)]
    with connected(options.scheduler) as client:
        lost, frequency = _sum_over_snps(sums, genotypes, replace(options, scheduler=client))
    subset = subset.without_rare(frequency, options.maf)
    snps = len(subset.genotypes.variants)
    pair_counts = np.broadcast_to(np.float32(snps), len(sums)) if lost is None else np.subtract(snps, lost, out=lost)
    for row in range(size):
        entries = slice(row_start(row), row_start(row + 1))
        sums[entries] /= np.where(pair_counts[entries] > 0, pair_counts[entries], np.inf)  # 0 if they share no SNP.
    unpack_in_place(matrix)
    notes = diagonal_notes(genotypes.people, matrix.diagonal(), pair_counts[row_start(np.arange(size) + 1) - 1])
    return GRM(matrix, genotypes.people, pair_counts, subset.ledger, genotypes.sources, snps, notes)


def working_memory(genotypes: Genotypes, workers: int | None, grms: int = 1) -> float:
    """The bytes that it takes to compute and hold so many GRMs, with a chunk of calls and each worker's block."""
    people, snps = len(genotypes.people), len(genotypes.variants)
    busy = min(local_workers(workers), row_start(ceil(people / _BLOCK_PEOPLE))) * min(1, people * snps / _SMALL_CALLS)
    return grms * grm_size(people) + people * min(snps, _CHUNK_SNPS) / 4 + busy * _BYTES_A_WORKER


def diagonal_notes(people: People, diagonal: np.ndarray, called: np.ndarray) -> tuple[str, ...]:
    """Name the people with no calls, and those whose diagonal no amount of inbreeding explains."""
    notes = []
    if (called == 0).any():
        notes.append(
            f"{counted(int((called == 0).sum()), 'person has', 'people have')} no called SNP, and so a row of zeros. "
            f"Leave them out with --remove, or run bayesmr qc.{_IDS}{listing(people.labels[called == 0])}."
        )
    middle = np.median(diagonal)
    limit = max(_OUTLYING_RATIO * middle, middle + _OUTLYING_DEVIATIONS * np.median(abs(diagonal - middle)))
    far = np.argsort(-diagonal)[: int((diagonal > limit).sum())]
    if len(far):
        names = listing(map("{} ({:.3g})".format, people.labels[far], diagonal[far], strict=True))
        notes.append(
            f"{counted(len(far), 'person has', 'people have')} a diagonal far above the median, {middle:.3g}: up to "
            f"{diagonal.max():.3g}. Rare alleles, another ancestry or poor calls do this; raise --maf, or leave them "
            f"out with --remove.{_IDS}{names}."
        )
    return tuple(notes)


def without_ids(note: str) -> str:
    """A GRM's note as a fit gives it, since summaries and reports are shared."""
    text, named, _ = note.partition(_IDS)
    return f"{text} From genotypes, bayesmr grm names them." if named else text


def _sum_over_snps(sums: Floats32, genotypes: Genotypes, options: GRMOptions) -> tuple[Floats32 | None, Floats]:
    """Fill a packed triangle with sums of z_i z_j. Returns the SNPs that each pair loses, if any, and frequencies."""
    size, count = len(genotypes.people), len(genotypes.variants)
    pairs = _stripe_pairs(size, remote=options.scheduler is not None)
    small = size * count < _SMALL_CALLS and size * size * count < _SMALL_PRODUCT
    frequency = np.empty(count)
    lost = None
    with progress_bar("GRM", count, unit=" SNPs") as bar:
        for chunk in read_chunks(genotypes, _CHUNK_SNPS, pack=not small):
            frequency[chunk.span] = chunk.frequency
            blocks = _blocks(genotypes, chunk.without_rare(options.maf), pairs, options)
            finished = parallel_map(block_sums, blocks, workers=options.workers, scheduler=options.scheduler)
            for place, (block, block_lost) in finished:
                add_block(sums, *pairs[place], block)
                if block_lost is not None:
                    lost = np.zeros(len(sums), dtype=np.float32) if lost is None else lost
                    add_block(lost, *pairs[place], block_lost)
                bar.update(len(chunk.snps) / len(pairs))
            del chunk, blocks  # Free this chunk before the next is read.
    return lost, frequency


def _stripe_pairs(people: int, *, remote: bool) -> list[tuple[slice, slice]]:
    """Each block's rows and columns, from at least two stripes of people that are equal but for the padding."""
    most = min(max(people // _CLUSTER_STRIPES, _BLOCK_PEOPLE), _CLUSTER_BLOCK_PEOPLE) if remote else _BLOCK_PEOPLE
    stripes = slices(people, padded(ceil(people / max(2, ceil(people / most)))))
    # Blocks on the diagonal are half the work, so they go last, to even out the workers' loads.
    below = [(rows, columns) for place, rows in enumerate(stripes) for columns in stripes[:place]]
    return below + [(rows, rows) for rows in stripes]


def _blocks(
    genotypes: Genotypes, chunk: SnpChunk, pairs: list[tuple[slice, slice]], options: GRMOptions
) -> Iterator[PairBlock]:
    if not len(chunk.snps):
        return
    people = np.arange(len(genotypes.people))
    weights = _byte_weights(chunk, len(people))
    if options.scheduler is not None and in_bed_file(genotypes):  # Workers read it themselves.
        chunk, people = chunk.in_file(genotypes), genotypes.stored_people
    for rows, columns in pairs:
        yield PairBlock(chunk, weights, people[rows], None if rows == columns else people[columns], options.diagonal)


def _byte_weights(chunk: SnpChunk, people: int) -> ByteWeights | None:
    """The weights for multiplying in bytes, where the calls allow it and it is quicker."""
    if not isinstance(chunk.store, BedStore) or chunk.missing.mean() > _MOST_MISSING * people:
        return None
    rarer = np.round(minor(chunk.frequency), 14)  # The same for p and 1 - p, to the last bit.
    return quantise_weights(1 / (2 * rarer * (1 - rarer)))
