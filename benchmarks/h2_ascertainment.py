"""Bias and coverage on the liability scale, from simulated SNPs: the default (PCGC) beside eq. 23.

    python benchmarks/h2_ascertainment.py [--replicates 50] [--people 2000] [--snps 10000] [--pcs N] [--seed 1]

Half of each sample are cases. Pass marks for h2_liability: a bias under 0.03 in every cell, and 95% intervals that
cover the truth at least 92% of the time over all cells.
"""

import argparse
import sys
from itertools import product

import numpy as np
import pandas as pd

from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.simulate.cohort import simulate_cohort


def replicate(people, snps, h2, prevalence, pcs, rng):
    cohort = simulate_cohort(people, snps, h2=h2, prevalence=prevalence, random_seed=rng)
    model = AnimalModel(cohort.genotypes, cohort.phenotype, prevalence=prevalence, pcs=pcs, spectrum="lanczos")
    estimates = model.sample(random_seed=int(rng.integers(2**31))).estimates
    row = {"prevalence": prevalence, "h2": h2, "mean_sd": estimates.se.h2_liability}
    for label, name in {"default": "h2_liability", "eq_23": "h2_liability_lee"}.items():
        row |= {label: estimates.estimate[name], f"{label}_covers": estimates.lower[name] < h2 < estimates.upper[name]}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"replicates": 50, "people": 2000, "snps": 10_000, "pcs": None, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    cells = product([0.5, 0.1, 0.01, 0.001], [0.2, 0.5], range(args.replicates))
    rows = pd.DataFrame(replicate(args.people, args.snps, h2, prevalence, args.pcs, rng) for prevalence, h2, _ in cells)
    grouped = rows.groupby(["prevalence", "h2"], sort=False)
    table = grouped.mean().assign(spread=grouped.default.std())
    print(table.round(3).to_string())
    bias = abs(table.default - table.index.get_level_values("h2")).max()
    print(
        f"Largest bias {bias:.3f}; coverage {rows.default_covers.mean():.1%} (eq. 23: {rows.eq_23_covers.mean():.1%})"
    )
    sys.exit(int(bias >= 0.03 or rows.default_covers.mean() < 0.92))


if __name__ == "__main__":
    main()
