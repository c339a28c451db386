"""Coverage and error of the default MR posterior, beside the classical estimators on the same replicates.

    python benchmarks/mr_coverage.py [--replicates 400] [--seed 1] [--integrator NAME] [SCENARIO ...]

Exits with status 1 if a scenario misses a pass mark.
"""

import argparse
import sys

import numpy as np

import bayesmr as bmr
from bayesmr.simulate import SCENARIOS, Scenario, summary_data

EFFECT = 0.3
MAIN = [*list(SCENARIOS)[:9], "ld"]
# The RMSE of release 0.1.0, which assumed more, on this command's default replicates.
RELEASED_RMSE = dict(
    zip(SCENARIOS, [0.0178, 0.0629, 0.0574, 0.0482, 0.0177, 0.0278, 0.0228, 0.0195, 0.0276], strict=False)
)
PEERS = {
    "IVW": lambda data: bmr.ivw(data).row,
    "MLE": lambda data: bmr.MRModel(data).mle().estimates.loc["effect"].to_numpy(),
    "Egger": lambda data: bmr.egger(data).row,
    "Median": lambda data: bmr.weighted_median(data, bootstrap=300).row,
    "dIVW": lambda data: bmr.debiased_ivw(data).row,
}


def replicate(name, rng):
    """The data as our model gets them, and as the peers do, which take no rho."""
    if name != "ld":
        table = summary_data(name, effect=EFFECT, random_seed=rng)
        return bmr.read_mr(table, rho=SCENARIOS[name].rho), bmr.read_mr(table)
    # Neighbours' r is 0.7, and the analyst's matrix comes from 500 other people.
    ld = 0.7 ** np.abs(np.subtract.outer(np.arange(15), np.arange(15)))
    table = summary_data(Scenario(15, lambda rng, count: rng.normal(0, 4, count)), ld=ld, random_seed=rng)
    panel = rng.multivariate_normal(np.zeros(15), ld, 500)
    return bmr.read_mr(table, ld=np.corrcoef(panel.T)), bmr.read_mr(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=[*MAIN, *list(SCENARIOS)[9:]])
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--integrator", default="importance")
    args = parser.parse_args()
    print("| Scenario | bayesmr | " + " | ".join(PEERS) + " | Width / IVW |\n" + "|---" * 8 + "|")
    passed = True
    for name in args.scenarios:
        rng, rows = np.random.default_rng([args.seed, *name.encode()]), []
        for _ in range(args.replicates):
            data, plain = replicate(name, rng)
            ours = bmr.MRModel(data).sample(integrator=args.integrator).estimates.loc["effect"].to_numpy()
            rows.append([ours, *(peer(plain) for peer in PEERS.values())])
        estimate, _, lower, upper = np.array(rows).T
        coverage = np.mean((lower <= EFFECT) & (upper >= EFFECT), axis=1)
        rmse = np.sqrt(np.mean((estimate - EFFECT) ** 2, axis=1))
        width = np.mean(upper[0] - lower[0]) / np.mean(upper[1] - lower[1])
        cells = " | ".join(f"{100 * c:.1f} / {e:.4f}" for c, e in zip(coverage, rmse, strict=True))
        print(f"| {name} | {cells} | {width:.2f} |", flush=True)
        passed &= coverage[0] >= (0.92 if name in MAIN else 0.88) and rmse[0] <= 1.4 * RELEASED_RMSE.get(name, np.inf)
        passed &= name != "clean" or width <= 1.35
    sys.exit(not passed)


if __name__ == "__main__":
    main()
