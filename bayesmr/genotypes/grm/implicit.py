"""Products with a GRM that is never formed, for samples too large to hold one."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesmr.errors import InputError, check_choice
from bayesmr.genotypes.grm.blocks import DIAGONALS, diagonal_terms, standardised
from bayesmr.genotypes.grm.chunks import check_maf, common_enough, read_windows, without_rare
from bayesmr.genotypes.grm.compute import diagonal_notes
from bayesmr.genotypes.io.bed import BedStore
from bayesmr.genotypes.io.dataset import ArrayStore, Store, slices
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import choose_subset
from bayesmr.genotypes.kernels.calls import decode, person_totals
from bayesmr.genotypes.kernels.packing import CODE_DOSAGES, padded
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.parallel import in_order, parallel_map
from bayesmr.people.ids import People, Selection
from bayesmr.progress import progress_bar

_SNPS_A_TASK = 2048
_TILE_SNPS, _TILE_PEOPLE = 512, 960


@dataclass(frozen=True, eq=False)
class _Piece:
    """One task's SNPs. ``snps`` and ``people`` are places in ``store``."""

    store: Store
    snps: NDArray[np.intp]
    people: NDArray[np.intp]
    frequency: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ImplicitGRM:
    """A GRM known by ``grm @ vectors`` and its diagonal. A product takes time in proportion to people times SNPs.

    It is `compute_grm`'s matrix but for one thing: two people with N_i and N_j of the m SNPs called are taken to share
    N_i N_j / m of them. That is exact if either has no missing call, and close where they miss SNPs independently.
    """

    people: People
    diagonal: NDArray[np.float64]
    snps: int
    left_out: Ledger
    sources: tuple[Path, ...]
    notes: tuple[str, ...]
    workers: int | None
    scheduler: Any
    _pieces: tuple[_Piece, ...]
    _called: NDArray[np.float64]
    _squares: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        return f"ImplicitGRM({len(self):,} people, {self.snps:,} SNPs)"

    def subset(self, people: Selection) -> "ImplicitGRM":
        """As `GRM.subset`: allele frequencies stay those of the whole sample."""
        distinct = {id(piece.people): piece.people for piece in self._pieces}
        chosen = {key: places[people] for key, places in distinct.items()}
        return replace(
            self,
            people=self.people[people],
            diagonal=self.diagonal[people],
            _pieces=tuple(replace(piece, people=chosen[id(piece.people)]) for piece in self._pieces),
            _called=self._called[people],
            _squares=self._squares[people],
        )

    def __matmul__(self, vectors: ArrayLike) -> NDArray[np.float64]:
        given = np.asarray(vectors, dtype=float)
        if given.shape[:1] != (len(self),):
            raise InputError(f"Can't multiply a GRM of {len(self):,} people by an array of shape {given.shape}.")
        columns = given.reshape(len(self), -1)
        scale = (np.sqrt(self.snps) / np.maximum(self._called, 1))[:, None]
        task = partial(_piece_product, (scale * columns).astype(np.float32))
        products = parallel_map(task, self._pieces, workers=self.workers, scheduler=self.scheduler)
        total = np.zeros(columns.shape)
        for product in in_order(products):  # So that rounding doesn't depend on which worker is first.
            total += product
        missed = self.diagonal[:, None] - scale**2 * self._squares[:, None]
        return (scale * total + missed * columns).reshape(given.shape)


def implicit_grm(
    source: GenotypeSource,
    *,
    ids: Any = None,
    maf: float = 0.01,
    diagonal: str = "standard",
    workers: int | None = None,
    scheduler: Any = None,
    **choices: Any,
) -> ImplicitGRM:
    """Prepare products with the GRM that `compute_grm` would give for the same arguments.

    A .bed file is read again for each product, so memory grows only with the number of people. Other formats are
    held in memory. For many products on a cluster, pass a client, so that each need not connect again.
    """
    check_choice("diagonal", diagonal, DIAGONALS)
    check_maf(maf)
    subset = choose_subset(open_genotypes(source, ids=ids), **choices)
    genotypes = subset.genotypes
    size, count = len(genotypes.people), len(genotypes.variants)
    everyone, frequency, totals, pieces = np.arange(size), np.empty(count), np.zeros((3, size)), list[_Piece]()
    with progress_bar("Allele frequencies", count, unit=" SNPs") as bar:
        for window in read_windows(genotypes, _SNPS_A_TASK):
            frequency[window.snps] = window.frequency
            snps = np.flatnonzero(common_enough(window.frequency, maf))
            piece = _Piece(window.store, snps, everyone, window.frequency[snps])
            if len(snps):
                totals += _totals(piece, diagonal)
            if isinstance(genotypes.store, BedStore) and genotypes.store.on_disk:
                stored = genotypes.stored_variants[window.snps][snps]
                piece = _Piece(genotypes.store, stored, genotypes.stored_people, piece.frequency)
            else:
                needed = size * (count - window.snps.stop) * (4 if isinstance(window.store, ArrayStore) else 1 / 4)
                require_memory(needed, f"Holding {genotypes.name}", "Convert it to a .bed file, which is streamed.")
            pieces += [piece] if len(snps) else []
            bar.update(len(window.frequency))
    subset = without_rare(subset, frequency, maf)
    called, squares, own = totals
    own = own / np.maximum(called, 1)
    used, notes = len(subset.genotypes.variants), diagonal_notes(genotypes.people, own, called)
    return ImplicitGRM(
        genotypes.people,
        own,
        used,
        subset.ledger,
        genotypes.sources,
        notes,
        workers,
        scheduler,
        tuple(pieces),
        called,
        squares,
    )


def _totals(piece: _Piece, diagonal: str) -> NDArray[np.float64]:
    """Each person's number of calls, sum of z^2, and sum of the diagonal's terms."""
    packed = piece.store.packed(piece.snps, piece.people) if isinstance(piece.store, BedStore) else None
    dosages = (
        piece.store.dosages(piece.snps, piece.people) if packed is None else np.tile(CODE_DOSAGES, (len(packed), 1))
    )
    terms = [np.isfinite(dosages), *(diagonal_terms(dosages, piece.frequency, kind) for kind in ("standard", diagonal))]
    totals = [term.sum(axis=0) if packed is None else person_totals(packed, term) for term in terms]
    return np.array(totals)[:, : len(piece.people)]


def _piece_product(columns: NDArray[np.float32], piece: _Piece) -> NDArray[np.float32]:
    """Z Z' columns, over this piece's SNPs."""
    if not isinstance(piece.store, BedStore):
        z = standardised(piece.store.dosages(piece.snps, piece.people), piece.frequency)
        return z.T @ (z @ columns)
    product = np.zeros(columns.shape, dtype=np.float32)
    spare = np.empty(_TILE_SNPS * _TILE_PEOPLE, dtype=np.float32)

    def tile(packed: NDArray[np.uint8], values: NDArray[np.float32], people: slice) -> NDArray[np.float32]:
        width = padded(people.stop - people.start)
        decoded = spare[: len(packed) * width].reshape(len(packed), width)
        decode(packed, values, people.start // 4, decoded)
        return decoded[:, : people.stop - people.start]

    stripes = slices(len(columns), _TILE_PEOPLE)
    for some in slices(len(piece.snps), _TILE_SNPS):
        packed = piece.store.packed(piece.snps[some], piece.people)
        values = standardised(CODE_DOSAGES, piece.frequency[some])
        loadings = sum(tile(packed, values, people) @ columns[people] for people in stripes)
        for people in stripes:
            product[people] += tile(packed, values, people).T @ loadings
    return product
