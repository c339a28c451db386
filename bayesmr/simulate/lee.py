"""The simulation of Lee et al. (2011), Table 1: cases and controls from batches of distant relatives."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bayesmr.arrays import Floats, Indices
from bayesmr.errors import InputError
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.memory import require_memory
from bayesmr.people.ids import as_people

BATCH_SIZE = 100
RELATIONSHIP = 0.05
"""The paper's design: batches of 100 people, each related to the rest by 0.05."""
MOST_PEOPLE = 10**7
LEAST_PREVALENCE = 1e-5
_BATCHES_AT_ONCE, _SPARE_BATCHES = 20_000, 10
"""A round draws the batches that it is expected to need and some spare, up to a limit."""


@dataclass(frozen=True, eq=False)
class LeeStudy:
    """People who are related by 0.05 within a batch, and not at all between batches."""

    status: Floats
    """1 for a case and 0 for a control."""
    batch: Indices

    def grm(self) -> GRM:
        """The true relationships, in the order of ``status``."""
        size = len(self.batch)
        require_memory(5 * size**2, f"A GRM of {size:,} people", "Simulate fewer people.")
        matrix = np.where(np.equal.outer(self.batch, self.batch), np.float32(RELATIONSHIP), np.float32(0))
        np.fill_diagonal(matrix, 1)
        return GRM(matrix, as_people(range(size)))


def simulate_lee_study(
    h2: float, prevalence: float, *, people: int = 10_000, random_seed: int | np.random.Generator | None = None
) -> LeeStudy:
    """Take all cases from batches of 100, and as many controls on average, until there are at least ``people``.

    Liability is l = g + e with var(g) = h2 (eq. 10). A batch shares a part of g whose variance is 0.05 h2, and given
    that part its members fall ill independently. Controls are sampled at one rate for all batches: matching their
    number to each batch's cases would remove all resemblance within batches.

    Parameters
    ----------
    h2 : float
        Heritability on the liability scale.
    prevalence : float
        The share of the population that is ill, up to 0.5.
    people : int
        The least number of cases and controls together.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    LeeStudy
        Each person's ``status`` (1 for a case) and ``batch``. Its ``grm()`` gives their true relationships.

    References
    ----------
    Lee, Wray, Goddard and Visscher (2011), Am J Hum Genet 88:294, Table 1.

    Examples
    --------
    >>> study = bmr.simulate.simulate_lee_study(0.5, 0.1, people=500, random_seed=1)
    >>> len(study.grm()) == len(study.status) >= 500
    True
    """
    if not (0 <= h2 <= 1 and LEAST_PREVALENCE <= prevalence <= 0.5 and 2 <= people <= MOST_PEOPLE):
        raise InputError(
            f"Give h2 from 0 to 1, a prevalence from {LEAST_PREVALENCE:g} to 0.5, and 2 to {MOST_PEOPLE:,} people, not "
            f"{h2}, {prevalence} and {people}."
        )
    rng = np.random.default_rng(random_seed)
    shared = RELATIONSHIP * h2
    parts, found = [], 0
    while found < people:
        count = min(_BATCHES_AT_ONCE, int((people - found) / (2 * prevalence * BATCH_SIZE)) + _SPARE_BATCHES)
        risk = ndtr((rng.normal(0, np.sqrt(shared), count) + ndtri(prevalence)) / np.sqrt(1 - shared))
        cases = rng.binomial(BATCH_SIZE, risk)
        taken = np.column_stack([cases, rng.binomial(BATCH_SIZE - cases, prevalence / (1 - prevalence))])
        parts.append(taken[taken.any(axis=1)])
        found += int(taken.sum())
    counts = np.vstack(parts)
    counts = counts[: np.searchsorted(counts.sum(axis=1).cumsum(), people) + 1]
    status = np.repeat(np.tile([1.0, 0.0], len(counts)), counts.ravel())
    return LeeStudy(status, np.repeat(np.arange(len(counts)), counts.sum(axis=1)))
