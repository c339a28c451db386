"""Coverage of the multivariable posterior, beside multivariable IVW, over both exposures' effects.

    python benchmarks/mvmr_coverage.py [--replicates 200] [--seed 1]

Exits with status 1 if coverage falls below 92% in a scenario.
"""

import argparse
import sys

import numpy as np

import bayesmr as bmr

EFFECTS = (0.5, -0.4)
SCENARIOS = {
    "conditionally_weak": {"own": 1.5},
    "weak_and_pleiotropic": {"own": 1.5, "tau_direct": 1.5},
    "winners_curse": {"variants": 3000, "shared": 1.2, "own": 1.2, "threshold": 5.4513},
    "a_quarter_invalid": {"own": 5, "invalid_share": 0.25},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Scenario | Conditional F | bayesmr | Multivariable IVW | Clean fits |\n" + "|---" * 5 + "|")
    passed = True
    for name, settings in SCENARIOS.items():
        rng, rows, strengths, clean = np.random.default_rng([args.seed, *name.encode()]), [], [], []
        for _ in range(args.replicates):
            table = bmr.simulate.multivariable_data(effects=EFFECTS, random_seed=rng, **settings)
            fit = bmr.MultivariableModel(table).sample(integrator="importance", cores=1)
            rows.append(fit.compare().to_numpy()[:4, :4].reshape(2, 2, 4))
            strengths.append(fit.conditional_f().mean())
            clean.append(fit.diagnostics.ok)
        estimate, _, lower, upper = np.moveaxis(np.array(rows), 3, 0)
        coverage = np.mean((lower <= EFFECTS) & (upper >= EFFECTS), axis=(0, 2))
        rmse = np.sqrt(np.mean((estimate - EFFECTS) ** 2, axis=(0, 2)))
        cells = " | ".join(f"{100 * c:.1f} / {e:.3f}" for c, e in zip(coverage, rmse, strict=True))
        print(f"| {name} | {np.mean(strengths):.1f} | {cells} | {100 * np.mean(clean):.0f}% |", flush=True)
        passed &= coverage[0] >= 0.92
    sys.exit(not passed)


if __name__ == "__main__":
    main()
