"""One gene region's GWAS files and an LD panel, with a known causal effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Floats32, Indices
from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.io.bed import bed_paths, write_bed
from bayesmr.genotypes.io.dataset import ArrayStore, Genotypes, new_genotypes
from bayesmr.people.ids import as_people
from bayesmr.simulate.scenarios import Rng, Seed
from bayesmr.tables.writing import write_table

_SIZES = {"exposure": 35_000, "outcome": 200_000}
_STUDY_PEOPLE, _VARIANTS, _SPACING = 2000, 200, 1500
_BRANCHES, _RECOMBINATION = 20, 0.006
_MOST_SIGNAL_R2 = 0.3
_MOST_TRIES = 1000


@dataclass(frozen=True, eq=False)
class GeneRegion:
    """What `gene_region` returns.

    Attributes
    ----------
    exposure, outcome
        The two GWAS.
    reference
        The panel's genotypes. Its people are not the studies', so its LD is a little off.
    region
        The region that holds all the variants.
    effect
        The true causal effect, in SDs per SD.
    causal, direct
        The variants that act on the exposure, and any that acts on the outcome alone.

    Examples
    --------
    >>> bmr.simulate.gene_region(random_seed=1).region
    '1:1-300000'
    """

    exposure: pd.DataFrame
    outcome: pd.DataFrame
    reference: Genotypes
    region: str
    effect: float
    causal: list[str]
    direct: list[str]

    def write(self, folder: PathLike) -> None:
        """Write exposure.tsv, outcome.tsv and the PLINK files panel.*.

        Parameters
        ----------
        folder
            One that exists.
        """
        write_table(self.exposure, Path(folder) / "exposure.tsv")
        write_table(self.outcome, Path(folder) / "outcome.tsv")
        with atomic_paths(*bed_paths(Path(folder) / "panel")) as drafts:
            write_bed(drafts, self.reference)


def gene_region(
    signals: Sequence[float] = (15,),
    *,
    caused: float = 6.0,
    direct: float = 0.0,
    direct_r2: tuple[float, float] = (0.2, 0.6),
    rho: float = 0.0,
    panel: int = 500,
    genotypes: Floats | None = None,
    random_seed: Seed = None,
) -> GeneRegion:
    """A region in which a few variants act on an exposure, and a neighbour may act on the outcome directly.

    Parameters
    ----------
    signals : sequence of float
        Each causal variant's own z for the exposure.
    caused : float
        The z for the outcome that the causal effect gives the first of them.
    direct, direct_r2 : float, and a pair of them
        The z of another variant that acts on the outcome alone, and the range of its r-squared with the first signal.
    rho : float
        The correlation of the two GWAS's errors, from sample overlap.
    panel : int
        How many people the panel has.
    genotypes : array, optional
        Allele counts, people by variants. The first people are the panel, and the rest give the studies' LD. By
        default 200 variants are simulated.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    GeneRegion
        The files' contents, and the truth.

    Examples
    --------
    >>> files = bmr.simulate.gene_region((20, 10), caused=0, direct=9, random_seed=1)
    >>> len(files.causal), files.effect
    (2, 0.0)
    """
    rng = np.random.default_rng(random_seed)
    counts = _genotypes(rng, panel + _STUDY_PEOPLE) if genotypes is None else np.asarray(genotypes, dtype=np.float32)
    study: Floats32 = counts[panel:] - counts[panel:].mean(axis=0)
    study /= np.linalg.norm(study, axis=0)
    causal, neighbour = _placed(rng, study, len(signals), direct_r2)
    mean_x = study[:, causal] @ (np.array(signals) * rng.choice([-1, 1], len(causal)))
    slope, (noise_x, noise_y) = caused / signals[0], rng.standard_normal((2, len(study)))
    mean_y = slope * mean_x + study[:, neighbour] * direct * rng.choice([-1, 1])
    z = np.array([mean_x + noise_x, mean_y + rho * noise_x + np.sqrt(1 - rho**2) * noise_y], dtype=np.float32) @ study

    positions, frequency = _SPACING * np.arange(1, counts.shape[1] + 1), counts[panel:].mean(axis=0, dtype=float) / 2
    names = np.array([f"rs{position}" for position in positions])
    variants = pd.DataFrame({"variant": names, "chromosome": "1", "position": positions, "other_allele": "G"})
    studies = []
    for scores, n in zip(z, _SIZES.values(), strict=True):
        se = (2 * frequency * (1 - frequency) * n) ** -0.5
        studies.append(variants.assign(effect_allele="A", eaf=frequency, beta=scores * se, se=se, n=n))
    store, people = ArrayStore(counts[:panel].T), as_people([f"p{number}" for number in range(panel)])
    reference = new_genotypes(store, people, variants.assign(counted_allele="A"))
    effect = float(slope * np.sqrt(_SIZES["exposure"] / _SIZES["outcome"]))
    truth = names[causal].tolist(), [str(names[neighbour])] if direct else []
    return GeneRegion(studies[0], studies[1], reference, f"1:1-{positions[-1]}", effect, *truth)


def _genotypes(rng: Rng, people: int) -> Floats32:
    """Haplotypes lie on a circle, and an allele marks an arc of it. Between variants a few recombine, and move."""
    cuts, places = np.sort(rng.random(_BRANCHES)), rng.random(2 * people)
    counts = np.empty((people, _VARIANTS), dtype=np.float32)
    for variant in range(_VARIANTS):
        places = np.where(rng.random(2 * people) < _RECOMBINATION, rng.random(2 * people), places)
        start, end = rng.choice(cuts, 2, replace=False)
        counts[:, variant] = ((places - start) % 1 < np.clip((end - start) % 1, 0.05, 0.95)).reshape(people, 2).sum(1)
    return counts


def _placed(rng: Rng, study: Floats32, signals: int, direct_r2: tuple[float, float]) -> tuple[Indices, int]:
    """Causal variants in little LD with each other, and a neighbour of the first."""
    for _ in range(_MOST_TRIES):
        causal = rng.choice(study.shape[1], signals, replace=False)
        r2 = (study[:, causal].T @ study) ** 2
        near = (r2[0] > direct_r2[0]) & (r2.max(axis=0) < direct_r2[1])
        if near.any() and np.triu(r2[:, causal], 1).max() < _MOST_SIGNAL_R2:
            return causal, int(rng.choice(np.flatnonzero(near)))
    raise InputError("No variants have the LD that was asked for. Ask for fewer signals, or a wider direct_r2.")
