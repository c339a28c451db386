"""How often the recipe's checks condemn a clean case-control study, and how often they catch a faulty one.

    python benchmarks/recipe_checks.py [--replicates 40] [--seed 1] [--people 1500] [--snps 6000]

The disease has h2 = 0.4 and a prevalence of 0.05, and plates hold cases or controls alone. The marks: the verdict
fails in at most 5% of the studies that are clean or lose calls at random, and in at least 90% of the faulty ones.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import bayesmr as bmr

H2, PREVALENCE, PLATES = 0.4, 0.05, 4
FAULTS = ("clean", "random missing calls", "one bad plate", "errors in poorly called SNPs")
_FAULTY = FAULTS[2:]


def simulate(fault: str, people: int, snps: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, pd.Series]:
    """Allele counts, status and plates. The errors are slight enough for most SNPs to pass quality control."""
    cohort = bmr.simulate.simulate_cohort(people, snps, h2=H2, prevalence=PREVALENCE, random_seed=rng)
    calls, status = cohort.genotypes.dosages(), cohort.phenotype.to_numpy()
    plate = rng.integers(PLATES, size=people) + PLATES * status.astype(int)

    def miscall(whom: np.ndarray, which: np.ndarray, rate: float) -> None:
        calls[np.outer(whom, which) & (calls < 2) & (rng.random(calls.shape) < rate)] += 1

    poor = rng.random(snps) < 0.3
    if fault == "one bad plate":
        miscall(plate == PLATES, poor, 0.08)
    elif fault != "clean":
        if fault in _FAULTY:
            miscall(status == 1, poor, 0.03)
        calls[rng.random(calls.shape) < np.where(poor, 0.012, 0.003)] = np.nan
    return calls, status, pd.Series(plate, name="plate").map("p{}".format)


def run(fault: str, people: int, snps: int, rng: np.random.Generator, **options: object) -> bmr.MaximumLikelihood:
    calls, status, plate = simulate(fault, people, snps, rng)
    genotypes = bmr.open_genotypes(calls)
    batches = plate.set_axis(genotypes.people.index)
    return bmr.run_recipe(genotypes, status, prevalence=PREVALENCE, batches=batches, **{"mle": True} | options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"replicates": 40, "seed": 1, "people": 1500, "snps": 6000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    rng, rows = np.random.default_rng(args.seed), []
    for fault in FAULTS:
        for _ in range(args.replicates):
            fit = run(fault, args.people, args.snps, rng)
            row = {"fault": fault, "h2_liability": fit.estimates.estimate["h2_liability"]}
            row |= {"without the batch": fit.details.get("without_batch", {}).get("estimate", np.nan)}
            row |= {f"{name} flagged": fit.verdict[name].is_concern for name in ("Batches", "Missing calls")}
            rows.append(row | {"failed": fit.verdict.level == "failed"})
    table = pd.DataFrame(rows).groupby("fault", sort=False).mean()
    table["passed"] = np.where(table.index.isin(_FAULTY), table["failed"] >= 0.9, table["failed"] <= 0.05)
    print(table.to_string(float_format="{:.3f}".format))
    sys.exit(not table["passed"].all())


if __name__ == "__main__":
    main()
