"""Does QC remove planted artefacts, and leave clean data alone? Mean h2_liability, before and after.

    python benchmarks/qc_artefacts.py [--replicates 10] [--people 4000] [--snps 10000]

Each replicate is one cohort (h2 0.3, prevalence 0.01, 0.2% of calls missing), with and without errors in its cases.
"""

import argparse

import pandas as pd

from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.qc.filters import quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.simulate.cohort import simulate_cohort

H2, PREVALENCE = 0.3, 0.01


def estimate(grm, phenotype):
    fit = AnimalModel(grm, phenotype, prevalence=PREVALENCE).mle()
    return fit.to_dict()["estimates"]["h2_liability"]["estimate"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--people", type=int, default=4000)
    parser.add_argument("--snps", type=int, default=10_000)
    args = parser.parse_args()
    faulty = args.snps // 50
    scenarios = {
        "clean": {},
        "dropout": {"dropout_snps": faulty, "dropout_rate": 0.2},
        "miscalls": {"miscalled_snps": faulty},
        "both": {"dropout_snps": faulty, "dropout_rate": 0.2, "miscalled_snps": faulty},
    }
    rows = []
    for seed in range(args.replicates):
        for name, faults in scenarios.items():
            cohort = simulate_cohort(
                args.people, args.snps, h2=H2, prevalence=PREVALENCE, missing=0.002, random_seed=seed, **faults
            )
            passed = quality_control(cohort.genotypes)
            before, after = (estimate(grm, cohort.phenotype) for grm in (compute_grm(cohort.genotypes), passed.grm))
            rows.append(
                {"errors": name, "before": before, "after": after, "people": len(passed.grm), "snps": passed.grm.snps}
            )
    print(pd.DataFrame(rows).groupby("errors", sort=False).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    main()
