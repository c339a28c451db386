"""A simulated cohort with known SNP heritability, for a quantitative trait or an ascertained disease."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.io.bed import BedStore, bed_paths, write_bed, write_columns
from bayesmr.genotypes.io.dataset import Genotypes, new_genotypes
from bayesmr.genotypes.kernels.packing import MISSING_CODE, empty_rows, pack_codes
from bayesmr.memory import require_memory
from bayesmr.people.ids import as_people

_BLOCK = 10
_COPY_PROBABILITY = 0.8
_CHROMOSOMES = 22
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Cohort:
    """Simulated genotypes and the truth behind them."""

    genotypes: Genotypes
    phenotype: pd.Series
    """Indexed by FID and IID. For a disease, 1 is a case and 0 a control."""
    genetic_value: NDArray[np.float64]
    """Each person's true value, on the liability scale for a disease."""
    effects: NDArray[np.float64]
    """Each SNP's effect per copy of the counted allele; 0 unless it is causal."""
    dropout_snps: NDArray[np.intp]
    miscalled_snps: NDArray[np.intp]

    def write(self, prefix: PathLike) -> tuple[Path, ...]:
        """Write PREFIX.bed, .bim, .fam and .phen, where cases are 2 and controls 1. Returns their paths."""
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
    random_seed: int | np.random.Generator | None = None,
) -> Cohort:
    """Simulate unrelated people, with SNPs in blocks of ten in LD on 22 chromosomes.

    Up to ``causal`` blocks hold one causal SNP each. With a ``prevalence`` the trait is a disease under the liability
    threshold model, ``h2`` is on the liability scale, and ``case_share`` of the sample are cases.

    ``missing`` calls are lost at random. Two artefacts strike the cases (for a quantitative trait, its upper half):
    at ``dropout_snps`` SNPs, ``dropout_rate`` of their heterozygotes go missing; at ``miscalled_snps`` others,
    ``miscall_rate`` of their calls gain an allele. One seed gives the same cohort with and without artefacts.
    """
    shares = {"h2": h2, "missing": missing, "dropout_rate": dropout_rate, "miscall_rate": miscall_rate}
    _check(people, snps, causal, dropout_snps, miscalled_snps, shares, prevalence, case_share)
    rng, faults = np.random.default_rng(random_seed).spawn(2)
    blocks = -(-snps // _BLOCK)
    frequency = rng.uniform(0.05, 0.5, blocks)
    lead = rng.integers(np.minimum(_BLOCK, snps - _BLOCK * np.arange(blocks)))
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

    packed = empty_rows(blocks * _BLOCK, people)
    step = max(1, _CELLS_AT_ONCE // people)
    for start in range(0, blocks, step):
        chunk = slice(start, start + step)
        leads = _bernoulli(rng, frequency[chunk, None, None], (len(lead[chunk]), 2, people))
        here = (causal_blocks >= start) & (causal_blocks < start + step)
        leads[causal_blocks[here] - start] = haplotypes[:, :, here].T
        copies = _grow_blocks(rng, leads, lead[chunk], frequency[chunk])
        rows = start * _BLOCK + np.arange(len(copies))
        for row in np.flatnonzero(np.isin(rows, miscalled)):
            copies[row] += struck & (copies[row] < 2) & (faults.random(people) < miscall_rate)
        codes = 3 - copies - (copies >> 1)
        for row in np.flatnonzero(np.isin(rows, dropout)):
            codes[row, struck & (copies[row] == 1) & (faults.random(people) < dropout_rate)] = MISSING_CODE
        codes.ravel()[rng.choice(codes.size, rng.binomial(codes.size, missing), replace=False)] = MISSING_CODE
        packed[rows] = pack_codes(codes)

    effects = np.zeros(snps)
    effects[causal_blocks * _BLOCK + lead[causal_blocks]] = effect
    genotypes = _labelled(packed[:snps], trait + (prevalence is not None))
    return Cohort(
        genotypes, pd.Series(trait, genotypes.people.index, name="trait"), genetic, effects, dropout, miscalled
    )


def _check(
    people: int,
    snps: int,
    causal: int,
    dropout_snps: int,
    miscalled_snps: int,
    shares: dict[str, float],
    prevalence: float | None,
    case_share: float,
) -> None:
    if people < 2 or snps < 1 or causal < 1:
        raise InputError("A cohort needs at least 2 people, 1 SNP and 1 causal SNP.")
    if min(dropout_snps, miscalled_snps) < 0 or dropout_snps + miscalled_snps > snps:
        raise InputError(f"dropout_snps and miscalled_snps must add up to between 0 and the {snps:,} SNPs.")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name} is {share}; it must be between 0 and 1.")
    if prevalence is not None and not (1e-6 <= prevalence < 1 and 0 < case_share < 1):
        raise InputError("prevalence must be at least 1e-6 and under 1, and case_share between 0 and 1.")
    needed = people * (snps / 4 + 6 * min(causal, snps))
    require_memory(needed, f"A cohort of {people:,} people and {snps:,} SNPs", "Simulate fewer of either.")


def _uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.uint16]:
    """Sixteen random bits a cell: four times as quick as floats, and as fine as these probabilities need."""
    size = int(np.prod(shape))
    return rng.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size].reshape(shape)


def _cut(probability: NDArray[np.float64] | float) -> NDArray[np.uint16]:
    return np.minimum(np.rint(np.multiply(probability, 2**16)), 2**16 - 1).astype(np.uint16)


def _bernoulli(rng: np.random.Generator, probability: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return _uniform(rng, shape) < _cut(probability)


def _population(
    rng: np.random.Generator, size: int, p: NDArray[np.float64], effect: NDArray[np.float64], tilt: float = 0.0
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Causal haplotypes (people, 2, SNPs) and genetic values g, drawn in proportion to P(haplotypes) exp(tilt g)."""
    odds = p / (1 - p) * np.exp(tilt * effect)
    haplotypes = _bernoulli(rng, odds / (1 + odds), (size, 2, len(p)))
    copies = haplotypes[:, 0].view(np.uint8) + haplotypes[:, 1]
    return haplotypes, np.einsum("ij,j->i", copies, effect) - 2 * p @ effect


def _cases_and_controls(
    rng: np.random.Generator,
    people: int,
    p: NDArray[np.float64],
    effect: NDArray[np.float64],
    h2: float,
    prevalence: float,
    case_share: float,
) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.float64]]:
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
        for _ in range(1000 + people):
            drawn, value = _population(rng, min(int(1.1 * wanted / acceptance) + 100, 5000), p, effect, sign * tilt)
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


def _grow_blocks(
    rng: np.random.Generator, leads: NDArray[np.bool_], lead: NDArray[np.int64], frequency: NDArray[np.float64]
) -> NDArray[np.uint8]:
    """Allele counts (SNPs, people) of blocks grown both ways from their lead SNP, which so has typical LD."""
    copies = np.empty((len(leads), _BLOCK, leads.shape[2]), dtype=np.uint8)
    every = np.arange(len(leads))
    copy_below = _cut(_COPY_PROBABILITY)
    allele_from = _cut(1 - (1 - _COPY_PROBABILITY) * frequency)[:, None, None]
    current = leads.copy()
    for step in range(_BLOCK):
        rightwards = lead + step < _BLOCK
        if step:
            turning = lead + step == _BLOCK
            current[turning] = leads[turning]
            draw = _uniform(rng, leads.shape)
            current = (current & (draw < copy_below)) | (draw >= allele_from)
        copies[every, np.where(rightwards, lead + step, _BLOCK - 1 - step)] = (
            current[:, 0].view(np.uint8) + current[:, 1]
        )
    return copies.reshape(-1, leads.shape[2])


def _labelled(packed: NDArray[np.uint8], phenotype: NDArray[np.float64]) -> Genotypes:
    snp, person = np.arange(len(packed)), np.arange(len(phenotype))
    variants = pd.DataFrame(
        {
            "variant": "rs" + pd.Series(snp + 1).astype("str"),
            "chromosome": pd.Series(1 + snp // _BLOCK * _CHROMOSOMES // -(-len(packed) // _BLOCK)).astype("str"),
            "position": 5000 * (snp + 1),
            "counted_allele": "A",
            "other_allele": "G",
        }
    )
    pedigree = pd.DataFrame(
        {"father": "0", "mother": "0", "sex": (1 + person % 2).astype(str), "phenotype": np.char.mod("%.6g", phenotype)}
    )
    people = as_people((f"F{number}", f"I{number}") for number in person)
    return new_genotypes(BedStore(packed, len(people)), people, variants, pedigree=pedigree)
