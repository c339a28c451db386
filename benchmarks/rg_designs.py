"""Bias and coverage of the genetic correlation where people are chosen by disease, as with shared controls.

    python benchmarks/rg_designs.py [--replicates 100] [--seed 1] [--design NAME ...]

Each replicate draws new effects and liabilities for one population, and samples 600 people a group from it. Both
heritabilities are 0.5. Pass marks, for the posterior and the MLE in every design: a bias under 0.05, and 95% intervals
that cover the truth at least 90% of the time. A trait in cases alone is exempt from the first: that design can't show
the residual correlation, which the interval allows for.
"""

import argparse
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

import bayesmr as bmr
from bayesmr.genotypes.grm.matrix import as_grm

H2 = 0.5
ANCESTRY_SHIFT = 0.2
"""Half the difference in liability between two ancestries."""
FST = 0.005


@dataclass(frozen=True)
class Design:
    sampling: str
    rg: float
    re: float = 0.0
    prevalences: tuple = (0.01, 0.01)
    """None for a quantitative trait."""
    stated: bool = True
    sex_effect: float = 0.0
    ancestry: bool = False
    pcs: int | None = None


DESIGNS = {
    "shared, rg 0": Design("shared", 0),
    "shared, rg 0.5": Design("shared", 0.5, 0.2),
    "shared, rg -0.5": Design("shared", -0.5, prevalences=(0.01, 0.05)),
    "shared, no prevalences": Design("shared", 0, prevalences=(0.007, 0.02), stated=False),
    "shared, common diseases": Design("shared", 0.3, 0.2, prevalences=(0.15, 0.1)),
    "shared, a strong covariate": Design("shared", 0.3, prevalences=(0.02, 0.05), sex_effect=0.4),
    "shared, 20 components": Design("shared", 0.3, pcs=20),
    "shared, two ancestries": Design("shared", 0, ancestry=True),
    "half shared": Design("half shared", 0.3),
    "shared under other IDs": Design("renamed", 0),
    "cases coded 0 for the other": Design("exclusive", 0.3, 0.2, stated=False),
    "both known in everyone": Design("known", 0.5, 0.3, prevalences=(0.02, 0.05)),
    "separate studies": Design("separate", 0.5),
    "trait in cases and controls": Design("everyone", 0, 0.6, prevalences=(0.01, None)),
    "trait in controls": Design("controls", 0.4, 0.2, prevalences=(0.05, None)),
    "trait in cases": Design("cases", 0.4, 0.2, prevalences=(0.05, None)),
}


class Population:
    """Causal genotypes for everyone. The other SNPs don't depend on disease, so a small pool supplies a sample's."""

    def __init__(self, rng, size=600, people=120_000, causal=400, other=1600, ancestry=False):
        self.size, self.snps = size, causal + other
        self.group, self.sex = rng.choice([-1, 1], (2, people))
        self.causal = standard_genotypes(rng, self.group, causal, ancestry * FST)
        self.pool_group = np.repeat([-1, 1], 3 * size)
        pool = standard_genotypes(rng, self.pool_group, other, ancestry * FST)
        self.pool = pool @ pool.T

    def relationships(self, rng, people):
        places, causal = np.empty(len(people), dtype=int), self.causal[people]
        for group in (-1, 1):
            members = self.group[people] == group
            places[members] = rng.choice(np.flatnonzero(self.pool_group == group), members.sum(), replace=False)
        matrix = (causal @ causal.T + self.pool[places].take(places, axis=1)) / self.snps
        means = matrix.mean(axis=0)  # As the sample's own allele frequencies centre it.
        return matrix - (means[:, None] + means) + means.mean()

    def liabilities(self, rng, design):
        """Effects are made to have exactly the design's correlation."""
        effects = np.linalg.qr(rng.standard_normal((self.causal.shape[1], 2)))[0] @ root(design.rg) * np.sqrt(H2)
        values = self.causal @ effects.astype(np.float32)
        for group in (-1, 1):
            values[self.group == group] -= values[self.group == group].mean(axis=0)
        values = values + rng.standard_normal(values.shape) @ root(design.re) * np.sqrt(1 - H2)
        values += (design.sex_effect * self.sex + design.ancestry * ANCESTRY_SHIFT * self.group)[:, None]
        return values / values.std(axis=0)

    def study(self, rng, design):
        """A GRM, two traits and a covariate."""
        liability = self.liabilities(rng, design)
        shares = design.prevalences
        status = np.column_stack([x if k is None else x > -ndtri(k) for x, k in zip(liability.T, shares, strict=True)])
        free, people, traits = np.ones(len(status), dtype=bool), [], []
        for eligible, multiple, measured in groups(design.sampling, *status.T):
            chosen = rng.choice(np.flatnonzero(eligible & free), int(multiple * self.size), replace=False)
            free[chosen] = False
            people.append(chosen)
            traits.append(np.where(measured, status[chosen], np.nan))
        people, traits = np.concatenate(people), np.vstack(traits)
        matrix, sex = self.relationships(rng, people), self.sex[people]
        if design.sampling == "renamed":
            rows = np.r_[: len(people), -self.size : 0]
            matrix, sex = matrix[np.ix_(rows, rows)], sex[rows]
            traits = np.vstack([traits, np.tile([np.nan, 0], (self.size, 1))])
        return as_grm(matrix), traits, sex


def standard_genotypes(rng, group, snps, fst):
    frequency = rng.uniform(0.15, 0.5, snps).astype(np.float32)
    spread = np.sqrt(frequency * (1 - frequency))
    chances = np.rint(255 * (frequency + np.outer([-1, 1], rng.normal(0, np.sqrt(fst) * spread)))).astype(np.uint8)
    chances = chances[(group + 1) // 2]
    copies = sum((rng.integers(255, size=chances.shape, dtype=np.uint8) < chances).view(np.uint8) for _ in range(2))
    return (copies - 2 * frequency) / (np.float32(2**0.5) * spread)


def root(correlation):
    return np.linalg.cholesky([[1, correlation], [correlation, 1]]).T


def groups(sampling, first, second):
    """Who may be in each group, its relative size, and which traits are recorded for it."""
    one, other, neither = first == 1, second == 1, (first == 0) & (second == 0)
    only_first, only_second, both = (True, False), (False, True), (True, True)
    cases = [(one, 1, only_first), (other, 1, only_second)]
    return {
        "shared": [*cases, (neither, 1, both)],
        "renamed": [*cases, (neither, 1, only_first)],
        "half shared": [*cases, (neither, 0.5, both), (~one, 0.5, only_first), (~other, 0.5, only_second)],
        "separate": [*cases, (~one, 1, only_first), (~other, 1, only_second)],
        "exclusive": [(one & ~other, 1, both), (other & ~one, 1, both), (neither, 1, both)],
        "known": [(one, 1, both), (other, 1, both), (neither, 1, both)],
        "everyone": [(one, 1.5, both), (~one, 1.5, both)],
        "controls": [(one, 1, only_first), (~one, 2, both)],
        "cases": [(one, 2, both), (~one, 1, only_first)],
    }[sampling]


def replicate(population, design, rng):
    grm, traits, sex = population.study(rng, design)
    options = {"prevalence": design.prevalences} if design.stated else {}
    options |= ({"covariates": sex} if design.sex_effect else {}) | ({"pcs": design.pcs} if design.pcs else {})
    model, row = bmr.BivariateModel(grm, traits, **options), {"truth": design.rg}
    for label, fit in {"posterior": model.sample(random_seed=int(rng.integers(2**31))), "mle": model.mle()}.items():
        rg = fit.estimates.loc["rg"]
        row |= {label: rg.estimate, f"{label}_covers": rg.lower < design.rg < rg.upper, f"{label}_se": rg.se}
        row[f"{label}_failed"] = fit.verdict.level == "failed"
    return row | {"h2_1": fit.estimates.estimate.iloc[1], "h2_2": fit.estimates.estimate.iloc[2]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--design", nargs="+", choices=DESIGNS, default=list(DESIGNS), metavar="NAME")
    args = parser.parse_args()
    populations = [Population(np.random.default_rng(args.seed), ancestry=ancestry) for ancestry in (False, True)]
    table = {}
    for name in args.design:
        design, rng = DESIGNS[name], np.random.default_rng([args.seed, list(DESIGNS).index(name)])
        rows = pd.DataFrame(replicate(populations[design.ancestry], design, rng) for _ in range(args.replicates))
        table[name] = rows.mean().to_dict() | {"spread": rows.posterior.std()}
        print(name, {key: round(float(value), 3) for key, value in table[name].items()}, flush=True)
    table = pd.DataFrame(table).T
    bias = (
        table[["posterior", "mle"]]
        .sub(table.truth, axis=0)
        .drop("trait in cases", errors="ignore")
        .abs()
        .max(axis=None)
    )
    coverage = table.filter(like="covers").min(axis=None)
    print(f"{table.round(3).to_string()}\nLargest bias {bias:.3f}; least coverage {coverage:.0%}")
    sys.exit(int(bias >= 0.05 or coverage < 0.9))


if __name__ == "__main__":
    main()
