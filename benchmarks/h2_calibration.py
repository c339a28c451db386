"""Simulation-based calibration (Talts et al. 2018) of the one-GRM, two-GRM and bivariate posteriors.

    python benchmarks/h2_calibration.py [animal] [partition] [bivariate] [--replicates N] [--people 400]

Each replicate draws the parameters from the model's priors and a trait from the model, with a covariate. A right
posterior makes the truth's rank among its draws uniform. Pass marks, for every quantity: Kolmogorov-Smirnov p over
0.005, and 95% intervals that cover at least 92% of the time (or, in short runs, within 2.5 binomial SDs of 95%).
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy import stats

from bayesmr.genotypes.grm.partitions import merge_grms, partition_grms
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.bivariate.model import BivariateModel
from bayesmr.heritability.partition.model import PartitionModel
from bayesmr.simulate.cohort import simulate_cohort

REPLICATES = {"animal": 500, "partition": 400, "bivariate": 400}


class Population:
    def __init__(self, people):
        snps = 3 * people
        genotypes = simulate_cohort(people, snps, random_seed=1).genotypes
        self.size, self.parts = people, partition_grms(genotypes, np.arange(snps) < snps // 3)
        self.whole = merge_grms(list(self.parts.values()))
        self.covariate = np.random.default_rng(1).standard_normal(people)
        self.whole_root, *self.part_roots = map(_root, [self.whole, *self.parts.values()])


def _root(grm):
    values, vectors = np.linalg.eigh(grm.matrix / grm.matrix.diagonal().astype(float).mean())
    return vectors * np.sqrt(values.clip(0))


def animal(population, rng):
    h2, variance, (genetic, residual) = rng.random(), rng.lognormal(), rng.standard_normal((2, population.size))
    trait = np.sqrt(h2) * population.whole_root @ genetic + np.sqrt(1 - h2) * residual + population.covariate
    model = AnimalModel(population.whole, np.sqrt(variance) * trait, covariates=population.covariate)
    draws = model.sample(random_seed=int(rng.integers(2**31))).draws
    vg = h2 * variance / population.whole.matrix.diagonal().mean()
    return {"h2": draws["h2"] < h2, "vg": draws["vg"] < vg, "ve": draws["ve"] < (1 - h2) * variance}


def partition(population, rng):
    h2 = rng.random()
    sizes = rng.exponential(size=2) * [grm.snps for grm in population.parts.values()]
    parts = h2 * sizes / sizes.sum()
    trait = np.sqrt(1 - h2) * rng.standard_normal(population.size) + population.covariate
    for part, root in zip(parts, population.part_roots, strict=True):
        trait += np.sqrt(part) * root @ rng.standard_normal(population.size)
    model = PartitionModel(population.parts, trait, covariates=population.covariate)
    draws = model.sample(random_seed=int(rng.integers(2**31))).draws
    return {"h2": draws["h2"] < h2} | {f"h2[{k + 1}]": draws["h2_part"][..., k] < parts[k] for k in (0, 1)}


def bivariate(population, rng):
    """A fifth of the people lack each trait."""
    h2, (rg, re), fifth = rng.random(2), rng.uniform(-1, 1, 2), population.size // 5
    genetic, residual = (rng.multivariate_normal([0, 0], [[1, r], [r, 1]], population.size) for r in (rg, re))
    traits = population.whole_root @ genetic * np.sqrt(h2) + residual * np.sqrt(1 - h2) + population.covariate[:, None]
    traits[:fifth, 0] = traits[-fifth:, 1] = np.nan
    model = BivariateModel(population.whole, traits, covariates=population.covariate)
    draws = model.sample(random_seed=int(rng.integers(2**31))).draws
    return {"rg": draws["rg"] < rg, "re": draws["re"] < re} | {
        f"h2_{k + 1}": draws["h2"][..., k] < h2[k] for k in (0, 1)
    }


def calibrate(model, population, replicates):
    rng = np.random.default_rng(2018)
    ranks = pd.DataFrame(
        {name: below.mean() for name, below in model(population, rng).items()} for _ in range(replicates)
    )
    table = pd.DataFrame(
        {
            "covers_50": (abs(ranks - 0.5) < 0.25).mean(),
            "covers_95": (abs(ranks - 0.5) < 0.475).mean(),
            "uniform_p": ranks.apply(lambda column: stats.kstest(column, "uniform").pvalue),
        }
    )
    least = min(0.92, 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / replicates)) if replicates < 100 else 0.92
    return table.assign(passed=(table.uniform_p > 0.005) & (table.covers_95 >= least))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(REPLICATES))
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--people", type=int, default=400)
    args = parser.parse_args()
    population, passed = Population(args.people), True
    for name in args.models:
        replicates = args.replicates or REPLICATES[name]
        table = calibrate(
            {"animal": animal, "partition": partition, "bivariate": bivariate}[name], population, replicates
        )
        print(f"{name}, {replicates} replicates\n{table.round(3)}\n", flush=True)
        passed &= table.passed.all()
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
