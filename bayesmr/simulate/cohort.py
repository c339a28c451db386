"""A simulated cohort with known SNP heritability, for a quantitative trait or an ascertained disease."""

from dataclasses import dataclass
from math import ceil, prod
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from bayesmr.arrays import Floats, Indices, Mask
from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.io.bed import BedStore, bed_paths, write_bed
from bayesmr.genotypes.io.dataset import Genotypes, new_genotypes, slices
from bayesmr.genotypes.io.lists import write_columns
from bayesmr.genotypes.kernels.packing import MISSING_CODE, empty_rows, pack_codes
from bayesmr.memory import require_memory
from bayesmr.people.ids import as_people

_LD_BLOCK, _COPY_PROBABILITY = 10, 0.8
"""In a block of this many SNPs, a haplotype copies its neighbour's allele so often, which is also their correlation."""
_CHROMOSOMES, _BASES_APART = 22, 5000
_FREQUENCY_RANGE = 0.05, 0.5
_LEAST_PREVALENCE = 1e-6
_SPARE_FACTOR, _SPARE_DRAWS, _MOST_DRAWS = 1.1, 100, 5000
"""A round of ascertainment draws a few more people than it should need, up to a limit."""
_SPARE_ROUNDS = 1000
"""It gives up after one round for each person, and this many more."""
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Cohort:
    """Simulated genotypes and the truth behind them, from `simulate_cohort`.

    Attributes
    ----------
    genotypes : Genotypes
        For `compute_grm`, `quality_control` and `scan`.
    phenotype : Series
        Indexed by FID and IID. For a disease, 1 is a case and 0 a control.
    genetic_value : ndarray
        Each person's true value, on the liability scale for a disease.
    effects : ndarray
        Each SNP's effect per copy of the counted allele; 0 unless it is causal.
    dropout_snps, miscalled_snps : ndarray
        The positions of the SNPs with each artefact.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(50, 100, random_seed=1)
    >>> [path.name for path in cohort.write("toy")]
    ['toy.bed', 'toy.bim', 'toy.fam', 'toy.phen']
    """

    genotypes: Genotypes
    phenotype: pd.Series
    genetic_value: Floats
    effects: Floats
    dropout_snps: Indices
    miscalled_snps: Indices

    def write(self, prefix: PathLike) -> tuple[Path, ...]:
        """Write PREFIX.bed, .bim, .fam and .phen, where cases are 2 and controls 1.

        Parameters
        ----------
        prefix : path
            The start of the files' names.

        Returns
        -------
        tuple of Path
        """
        paths = (*bed_paths(prefix), Path(f"{prefix}.phen"))
        genotypes = self.genotypes
        with atomic_paths(*paths) as drafts:
            write_bed(drafts[:3], genotypes)
            write_columns(drafts[3], genotypes.pedigree[["phenotype"]].set_axis(genotypes.people.index).reset_index())
        return paths


def simulate_cohort(
    people: int = 4000,
    snps: int = 20000,
    *,
    h2: float = 0.5,
    prevalence: float | None = None,
    case_share: float = 0.5,
    causal: int = 1000,
    missing: float = 0.0,
    dropout_snps: int = 0,
    dropout_rate: float = 0.8,
    miscalled_snps: int = 0,
    miscall_rate: float = 0.06,
    random_seed: int | Generator | None = None,
) -> Cohort:
    """Simulate unrelated people, with SNPs in blocks of ten in LD on 22 chromosomes.

    Two artefacts can strike the cases (for a quantitative trait, its upper half). One seed gives the same cohort with
    and without them.

    Parameters
    ----------
    people, snps : int
        How many.
    h2 : float
        SNP heritability; for a disease, on the liability scale.
    prevalence : float, optional
        Makes the trait a disease with this prevalence, under the liability threshold model.
    case_share : float
        For a disease, the share of the sample that are cases.
    causal : int
        Up to this many blocks hold one causal SNP each.
    missing : float
        The share of calls that are lost at random.
    dropout_snps : int
        How many SNPs lose some of the cases' heterozygotes.
    dropout_rate : float
        The share that they lose.
    miscalled_snps : int
        How many other SNPs gain an allele in some of the cases' calls.
    miscall_rate : float
        The share of calls that do.
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same data.

    Returns
    -------
    Cohort

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(200, 500, h2=0.3, prevalence=0.01, random_seed=1)
    >>> cohort.genotypes.dosages().shape, int(cohort.phenotype.sum())
    ((200, 500), 100)
    """
    _check_shares(prevalence, case_share, h2=h2, missing=missing, dropout_rate=dropout_rate, miscall_rate=miscall_rate)
    _check_sizes(people, snps, causal, dropout_snps, miscalled_snps)
    rng, faults = np.random.default_rng(random_seed).spawn(2)
    blocks = ceil(snps / _LD_BLOCK)
    frequency = rng.uniform(*_FREQUENCY_RANGE, blocks)
    lead = rng.integers(np.minimum(_LD_BLOCK, snps - _LD_BLOCK * np.arange(blocks)))
    causal_blocks = np.sort(rng.choice(blocks, min(blocks, causal), replace=False))
    p = frequency[causal_blocks]
    effect = rng.standard_normal(len(p))
    effect *= np.sqrt(h2 / (2 * p * (1 - p))) / np.linalg.norm(effect)

    if prevalence is None:
        haplotypes, genetic = _population(rng, people, p, effect)
        trait = genetic + np.sqrt(1 - h2) * rng.standard_normal(people)
    else:
        haplotypes, genetic, trait = _cases_and_controls(rng, people, p, effect, h2, prevalence, case_share)
    struck = trait == 1 if prevalence is not None else trait > np.median(trait)
    faulty = faults.choice(snps, dropout_snps + miscalled_snps, replace=False)
    dropout, miscalled = np.sort(faulty[:dropout_snps]), np.sort(faulty[dropout_snps:])

    packed = empty_rows(blocks * _LD_BLOCK, people)
    for chunk in slices(blocks, max(1, _CELLS_AT_ONCE // people)):
        leads = _bernoulli(rng, frequency[chunk, None, None], (len(lead[chunk]), 2, people))
        here = (causal_blocks >= chunk.start) & (causal_blocks < chunk.stop)
        leads[causal_blocks[here] - chunk.start] = haplotypes[:, :, here].T
        copies = _grow_ld_blocks(rng, leads, lead[chunk], frequency[chunk])
        rows = chunk.start * _LD_BLOCK + np.arange(len(copies))
        for row in np.flatnonzero(np.isin(rows, miscalled)):
            copies[row] += struck & (copies[row] < 2) & (faults.random(people) < miscall_rate)
        codes = 3 - copies - (copies >> 1)
        for row in np.flatnonzero(np.isin(rows, dropout)):
            codes[row, struck & (copies[row] == 1) & (faults.random(people) < dropout_rate)] = MISSING_CODE
        codes.ravel()[rng.choice(codes.size, rng.binomial(codes.size, missing), replace=False)] = MISSING_CODE
        packed[rows] = pack_codes(codes)

    effects = np.zeros(snps)
    effects[causal_blocks * _LD_BLOCK + lead[causal_blocks]] = effect
    genotypes = _labelled(packed[:snps], trait if prevalence is None else trait + 1)
    phenotype = pd.Series(trait, genotypes.people.index, name="trait")
    return Cohort(genotypes, phenotype, genetic, effects, dropout, miscalled)


def _check_sizes(people: int, snps: int, causal: int, dropout_snps: int, miscalled_snps: int) -> None:
    if people < 2 or snps < 1 or causal < 1:
        raise InputError("A cohort needs at least 2 people, 1 SNP and 1 causal SNP.")
    if min(dropout_snps, miscalled_snps) < 0 or dropout_snps + miscalled_snps > snps:
        raise InputError(f"dropout_snps and miscalled_snps must add up to between 0 and the {snps:,} SNPs.")
    needed = people * (snps / 4 + 6 * min(causal, snps))
    require_memory(needed, f"A cohort of {people:,} people and {snps:,} SNPs", "Simulate fewer of either.")


def _check_shares(prevalence: float | None, case_share: float, **shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name} is {share}; it must be between 0 and 1.")
    if prevalence is not None and not (_LEAST_PREVALENCE <= prevalence < 1 and 0 < case_share < 1):
        raise InputError(f"prevalence must be from {_LEAST_PREVALENCE:g} to under 1, and case_share between 0 and 1.")


def _uniform(rng: Generator, shape: tuple[int, ...]) -> NDArray[np.uint16]:
    """Sixteen random bits a cell: four times as quick as floats, and as fine as these probabilities need."""
    size = prod(shape)
    return rng.bit_generator.random_raw(ceil(size / 4)).view(np.uint16)[:size].reshape(shape)


def _cut(probability: Floats | float) -> NDArray[np.uint16]:
    return np.minimum(np.rint(np.multiply(probability, 2**16)), 2**16 - 1).astype(np.uint16)


def _bernoulli(rng: Generator, probability: Floats, shape: tuple[int, ...]) -> Mask:
    return _uniform(rng, shape) < _cut(probability)


def _population(rng: Generator, size: int, p: Floats, effect: Floats, tilt: float = 0.0) -> tuple[Mask, Floats]:
    """Causal haplotypes (people, 2, SNPs) and genetic values g, drawn in proportion to P(haplotypes) exp(tilt g)."""
    odds = p / (1 - p) * np.exp(tilt * effect)
    haplotypes = _bernoulli(rng, odds / (1 + odds), (size, 2, len(p)))
    copies = haplotypes[:, 0].view(np.uint8) + haplotypes[:, 1]
    return haplotypes, np.einsum("ij,j->i", copies, effect) - 2 * p @ effect


def _cases_and_controls(
    rng: Generator, people: int, p: Floats, effect: Floats, h2: float, prevalence: float, case_share: float
) -> tuple[Mask, Floats, Floats]:
    """Draw each group exactly, without simulating the 1/prevalence people that it takes to find a case.

    Liabilities L are proposed from the population tilted by exp(tL), which centres them near the threshold t, and
    one beyond t is accepted with probability exp(-t (L - t)). That undoes the tilt.
    """
    cases = min(max(round(people * case_share), 1), people - 1)
    haplotypes, genetic = [], []
    for sign, wanted, share in ((1, cases, prevalence), (-1, people - cases, 1 - prevalence)):
        threshold = -ndtri(share)
        tilt = max(threshold, 0.0)
        acceptance = ndtr(-threshold) * np.exp(tilt * threshold - tilt**2 / 2)
        for _ in range(people + _SPARE_ROUNDS):
            size = min(int(_SPARE_FACTOR * wanted / acceptance) + _SPARE_DRAWS, _MOST_DRAWS)
            drawn, value = _population(rng, size, p, effect, sign * tilt)
            excess = sign * value + rng.normal(tilt * (1 - h2), np.sqrt(1 - h2), len(value)) - threshold
            accepted = np.flatnonzero((excess > 0) & (tilt * excess <= rng.exponential(size=len(value))))[:wanted]
            haplotypes.append(drawn[accepted])
            genetic.append(value[accepted])
            wanted -= len(accepted)
            if not wanted:
                break
        else:
            raise InputError("So few causal SNPs can't take anyone past the threshold. Add some, or lower h2.")
    order = rng.permutation(people)
    return np.concatenate(haplotypes)[order], np.concatenate(genetic)[order], (order < cases).astype(float)


def _grow_ld_blocks(rng: Generator, leads: Mask, lead: NDArray[np.int64], frequency: Floats) -> NDArray[np.uint8]:
    """Allele counts (SNPs, people) of blocks grown both ways from their lead SNP, which so has typical LD."""
    copies = np.empty((len(leads), _LD_BLOCK, leads.shape[2]), dtype=np.uint8)
    copy_below = _cut(_COPY_PROBABILITY)
    allele_from = _cut(1 - (1 - _COPY_PROBABILITY) * frequency)[:, None, None]
    current = leads.copy()
    for step in range(_LD_BLOCK):
        if step:
            turning = lead + step == _LD_BLOCK
            current[turning] = leads[turning]
            draw = _uniform(rng, leads.shape)
            current = (current & (draw < copy_below)) | (draw >= allele_from)
        snp = np.where(lead + step < _LD_BLOCK, lead + step, _LD_BLOCK - 1 - step)  # Rightwards, then leftwards.
        copies[np.arange(len(leads)), snp] = current[:, 0].view(np.uint8) + current[:, 1]
    return copies.reshape(-1, leads.shape[2])


def _labelled(packed: NDArray[np.uint8], phenotype: Floats) -> Genotypes:
    snp, person = np.arange(len(packed)), np.arange(len(phenotype))
    chromosome = 1 + snp // _LD_BLOCK * _CHROMOSOMES // ceil(len(packed) / _LD_BLOCK)
    variants = pd.DataFrame({"variant": np.char.mod("rs%d", snp + 1), "chromosome": chromosome.astype(str)})
    variants = variants.assign(position=_BASES_APART * (snp + 1), counted_allele="A", other_allele="G")
    sex = (1 + person % 2).astype(str)
    pedigree = pd.DataFrame({"father": "0", "mother": "0", "sex": sex, "phenotype": np.char.mod("%.6g", phenotype)})
    people = as_people((f"F{number}", f"I{number}") for number in person)
    return new_genotypes(BedStore(packed, len(people)), people, variants, pedigree=pedigree)
