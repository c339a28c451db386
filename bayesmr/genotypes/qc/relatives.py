"""Finding relatives in a GRM, apart from its noise and from shared ancestry, and pruning a sample of them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats32, Indices, Mask
from bayesmr.errors import InputError, check_choice
from bayesmr.genotypes.grm.matrix import GRM, ROWS_AT_ONCE
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.io.dataset import slices
from bayesmr.genotypes.structure.relatives import Noise, Relatives

PAPER_CUTOFF = 0.05
RULES = ("keep-most", "drop-both")
WORRYING_LOSS = 0.2
"""A filter that removes more than this share of the people gets a note."""
_LARGEST_EXACT_FAMILY = 30
"""The search for the best set of unrelated people takes exponential time."""
_ROWS_SAMPLED = 1000
"""The ceiling comes from about as many pairs as this many people have."""
_COMPONENTS, _FEWEST_FOR_ANCESTRY = 10, 100
"""The principal components that may be ancestry, and the people it takes to estimate them."""
_LEAST_MEDIAN_SHIFT, _MOST_CEILING_LEFT = 1 / 25, 0.8
"""As shares of the ceiling: how far a component of ancestry moves the median pair, and what all of them may leave."""
_FAMILIES_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class NetRelationships:
    """A GRM's entries, net of ancestry if that is what spreads them."""

    matrix: Floats32
    ceiling: float
    """What the largest of all unrelated pairs passes once in a hundred samples."""
    ancestry: Floats32 | None = None
    """Principal components, each times the root of its eigenvalue."""
    narrowing: float = 0.0
    """How much lower the ceiling is without them."""

    @classmethod
    def of(cls, grm: GRM, cutoff: float = np.inf) -> NetRelationships:
        """Ancestry is taken out only where it lifts the ceiling over ``cutoff``."""
        plain = cls(grm.matrix, _ceiling(grm.matrix, np.empty((len(grm), 0), dtype=np.float32)))
        if plain.ceiling <= cutoff or len(grm) < _FEWEST_FOR_ANCESTRY:
            return plain
        components = principal_components(grm, _COMPONENTS)
        loadings = components.scores.to_numpy() * np.sqrt(components.eigenvalues.clip(0))
        # Ancestry moves most pairs by a good part of the noise; a family moves only its own.
        wide = np.median(loadings**2, axis=0) > _LEAST_MEDIAN_SHIFT * plain.ceiling
        if not wide.any():
            return plain
        ancestry = loadings[:, wide].astype(np.float32)
        ceiling = _ceiling(grm.matrix, ancestry)
        helps = ceiling < _MOST_CEILING_LEFT * plain.ceiling
        return cls(grm.matrix, ceiling, ancestry, plain.ceiling - ceiling) if helps else plain

    def rows(self, rows: slice | Indices) -> Floats32:
        """A pair that stands out with the ancestry left in still does, in case a component is one large family."""
        block = self.matrix[rows]
        if self.ancestry is None:
            return block.copy()
        return block - np.minimum(self.ancestry[rows] @ self.ancestry.T, np.float32(self.narrowing))


def _ceiling(matrix: Floats32, ancestry: Floats32) -> float:
    rows = range(len(matrix) - 1, 0, -max(1, len(matrix) ** 2 // _ROWS_SAMPLED**2))
    if not rows:
        return 0.0
    entries = np.concatenate([matrix[row, :row] - ancestry[:row] @ ancestry[row] for row in rows])
    return Noise.of(entries).ceiling(len(matrix))


@dataclass(frozen=True, eq=False)
class Pruning:
    """Who stays."""

    kept: Mask
    cutoff: float
    closest: Floats32
    """Each person's largest relationship with anyone else in the unpruned sample."""
    notes: tuple[str, ...]


def prune_relatives(
    grm: GRM, *, cutoff: float | None = None, cases: ArrayLike | None = None, rule: str = "keep-most"
) -> Pruning:
    """Choose people so that no pair's relationship exceeds ``cutoff``.

    The default is Lee et al.'s 0.05, raised where unrelated pairs would pass it by chance, and net of shared ancestry.
    "keep-most" keeps as many people as possible and, among equals, as many ``cases`` (1 or True). That is exact for
    families of up to 30, and a local search in larger ones. "drop-both" is the paper's rule: both of each pair go.
    """
    check_choice("The rule for relatives", rule, RULES)
    if cutoff is not None and not cutoff > 0:
        raise InputError(f"The cut-off for relatives is {cutoff}; it must be above 0.")
    is_case = np.zeros(len(grm), dtype=bool) if cases is None else np.asarray(cases) == 1
    if is_case.shape != (len(grm),):
        raise InputError(f"cases has {is_case.size:,} values for {len(grm):,} people. Give one each, in their order.")
    net = NetRelationships.of(grm, PAPER_CUTOFF) if cutoff is None else NetRelationships.of(grm)
    ceiling = net.ceiling
    notes = []
    if net.ancestry is not None:
        notes.append(
            "The sample has mixed ancestry, so relatives were judged net of it. Fit principal components with h2."
        )
    spread = f"relationships in this sample spread up to {ceiling:.3g} without close kinship"
    if cutoff is None and ceiling > PAPER_CUTOFF:
        notes.append(
            f"The cut-off for relatives was raised from {PAPER_CUTOFF} to {ceiling:.3g}, because {spread} (few SNPs, "
            f"or mixed ancestry). To insist on {PAPER_CUTOFF}, give it as --relatedness."
        )
    elif cutoff is not None and ceiling > cutoff:
        notes.append(f"The cut-off of {cutoff:g} removes unrelated people too: {spread}. Use a higher one.")
    cutoff = max(PAPER_CUTOFF, ceiling) if cutoff is None else cutoff

    closest = np.empty(len(grm), dtype=np.float32)
    for rows in slices(len(grm), ROWS_AT_ONCE):
        block = net.rows(rows)
        np.fill_diagonal(block[:, rows], -np.inf)
        closest[rows] = block.max(axis=1)
    kept = closest <= cutoff
    related = np.flatnonzero(~kept)
    if rule == "keep-most" and len(related):
        links = np.vstack([net.rows(related[rows])[:, related] > cutoff for rows in slices(len(related), ROWS_AT_ONCE)])
        np.fill_diagonal(links, False)
        kept[related] = _unrelated_set(links, is_case[related])
    if (~kept).mean() > WORRYING_LOSS:
        notes.append(
            f"Pruning relatives removed {(~kept).mean():.0%} of the sample. Unless it holds families, look for a "
            "group of another ancestry, whose members all seem related."
        )
    return Pruning(kept, cutoff, closest, tuple(notes))


def unrelated_people(relatives: Relatives, is_case: Mask) -> Mask:
    """As many people as possible, and then as many cases, with none of these pairs among them."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    kept = np.ones(relatives.people, dtype=bool)
    links = csr_array((np.ones(len(relatives), bool), (relatives.first, relatives.second)), (len(kept), len(kept)))
    links = links + links.T
    # Ties must not follow the file's order, which may put one whole study before another.
    related = np.random.default_rng(0).permutation(np.flatnonzero(links.sum(axis=1)))
    batch = np.unique(connected_components(links)[1][related], return_inverse=True)[1] // _FAMILIES_AT_ONCE
    for members in (related[batch == number] for number in np.unique(batch)):
        kept[members] = _unrelated_set(links[members][:, members].toarray(), is_case[members])
    return kept


def _unrelated_set(links: Mask, is_case: Mask) -> Mask:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    family = connected_components(csr_array(links), directed=False)[1]
    kept = np.zeros(len(links), dtype=bool)
    for members in np.split(np.argsort(family, kind="stable"), np.cumsum(np.bincount(family))[:-1]):
        choose = _best_set if len(members) <= _LARGEST_EXACT_FAMILY else _greedy_set
        kept[members[choose(links[np.ix_(members, members)], is_case[members])]] = True
    return kept


def _best_set(links: Mask, is_case: Mask) -> list[int]:
    """A best set holds any given person or one of their relatives; try each. Sets of people are bit masks."""
    size = len(links)
    circles = [int(mask) for mask in (links | np.eye(size, dtype=bool)) @ (1 << np.arange(size))]

    @cache
    def best(left: int) -> tuple[int, int, list[int]]:
        if not left:
            return 0, 0, []
        smallest = min((circles[person] & left for person in range(size) if left >> person & 1), key=int.bit_count)
        options = []
        for person in range(size):
            if smallest >> person & 1:
                people, cases, chosen = best(left & ~circles[person])
                options.append((people + 1, cases + int(is_case[person]), [*chosen, person]))
        return max(options, key=lambda option: option[:2])

    return best((1 << size) - 1)[2]


def _greedy_set(links: Mask, is_case: Mask) -> list[int]:
    """Keep whoever has the fewest relatives left, a case if there is a choice; drop those relatives; repeat."""
    relatives = links.sum(axis=1)
    left = np.ones(len(links), dtype=bool)
    chosen = []
    while left.any():
        person = int(np.argmin(np.where(left, relatives - is_case / 2, np.inf)))
        chosen.append(person)
        dropped = links[person] & left
        relatives -= links[dropped].sum(axis=0)
        left &= ~dropped
        left[person] = False
    return _improved(links, is_case, chosen)


def _improved(links: Mask, is_case: Mask, chosen: list[int]) -> list[int]:
    """While it gains people, or else cases, swap someone for the best of those whom nobody else keeps out."""
    kept, blockers = np.isin(np.arange(len(links)), chosen), links[chosen].sum(axis=0)
    changed = True
    while changed:
        changed = False
        for person in np.flatnonzero(kept):
            waiting = np.flatnonzero(links[person] & (blockers == 1))[:_LARGEST_EXACT_FAMILY]
            others = waiting[_best_set(links[np.ix_(waiting, waiting)], is_case[waiting])]
            if (len(others), is_case[others].sum()) > (1, is_case[person]):
                kept[person], kept[others] = False, True
                changed = True
                blockers += links[others].sum(axis=0) - links[person]
    return np.flatnonzero(kept).tolist()
