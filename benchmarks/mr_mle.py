"""Bias and coverage of the default MLE under balanced pleiotropy, for a true effect of 1.

    python benchmarks/mr_mle.py [--replicates 1000] [--seed 1]

A cell is the mean's bias (%) and the coverage (%). Exits with status 1 if one has a bias of 5% or covers under 92%.
"""

import argparse
import sys

import numpy as np

import bayesmr as bmr
from bayesmr.simulate import Scenario, summary_data

I_SQUARED = (0, 0.5, 0.8, 0.95)
# The number of variants, and the SD of their true effects in SEs.
DESIGNS = {"10 strong": (10, 12), "50 strong": (50, 8), "150 with F = 10": (150, 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Variants | " + " | ".join(f"I\u00b2 = {i2}" for i2 in I_SQUARED) + " |\n" + "|---" * 5 + "|")
    passed, rng = True, np.random.default_rng(args.seed)
    for name, (variants, strength) in DESIGNS.items():
        cells = []
        for i2 in I_SQUARED:
            tau = np.sqrt(2 * i2 / (1 - i2))  # With an effect of 1, the errors alone give a variance of 2.
            scenario = Scenario(
                variants,
                lambda rng, n, sd=strength: rng.normal(0, sd, n),
                lambda rng, xi, sd=tau: rng.normal(0, sd, len(xi)),
            )
            tables = (summary_data(scenario, effect=1, random_seed=rng) for _ in range(args.replicates))
            estimate, _, lower, upper = np.array([bmr.MRModel(x).mle().estimates.loc["effect"] for x in tables]).T
            bias, coverage = 100 * (np.mean(estimate) - 1), 100 * np.mean((lower <= 1) & (upper >= 1))
            cells.append(f"{bias:+.1f} / {coverage:.1f}")
            passed &= abs(bias) < 5 and coverage >= 92
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
