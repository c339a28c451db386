"""Coverage of the overall effect by the default multi-study posterior, beside the two-stage meta-analysis.

    python benchmarks/meta_coverage.py [--replicates 300] [--seed 1] [SCENARIO ...]

Exits with status 1 if coverage falls below 92% in a scenario, or under 98% of fits end with no divergence and
R-hat below 1.01.
"""

import argparse
import sys

import numpy as np

import bayesmr as bmr

EFFECT = 0.3
# Unless stated: 20 variants, 10 studies, tau_effect 0.1.
SCENARIOS = {
    "3_studies": {"studies": 3},
    "10_studies": {"rho": 0.2},
    "30_studies": {"studies": 30},
    "no_heterogeneity": {"tau_effect": 0, "tau_exposure": 0},
    "large_heterogeneity": {"tau_effect": 0.3, "tau_exposure": 2},
    "3_studies_large_heterogeneity": {"studies": 3, "tau_effect": 0.3},
    "missing_exposure": {"missing_exposure": 0.4},
    "weak_instruments": {"variants": 40, "strength": 1.2, "tau_exposure": 0.2},
    "shared_pleiotropy": {"tau_direct": 1.5, "tau_effect": 0.03},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Scenario | bayesmr | Two-stage, random effects | Clean fits | Retried |\n" + "|---" * 5 + "|")
    passed = True
    for name in args.scenarios:
        rng, rows, clean, retried = np.random.default_rng([args.seed, *name.encode()]), [], [], []
        for _ in range(args.replicates):
            table = bmr.simulate.study_data(effect=EFFECT, random_seed=rng, **SCENARIOS[name])
            fit = bmr.MultiStudyModel(table).sample(cores=1)
            rows.append(fit.compare().to_numpy()[[0, 2]])
            clean.append(fit.diagnostics.divergences == 0 and fit.diagnostics.r_hat < 1.01)
            retried.append(fit.diagnostics.attempts > 1)
        estimate, _, lower, upper = np.array(rows).T
        coverage = np.mean((lower <= EFFECT) & (upper >= EFFECT), axis=1)
        rmse = np.sqrt(np.mean((estimate - EFFECT) ** 2, axis=1))
        cells = " | ".join(f"{100 * c:.1f} / {e:.3f}" for c, e in zip(coverage, rmse, strict=True))
        print(f"| {name} | {cells} | {100 * np.mean(clean):.1f}% | {100 * np.mean(retried):.0f}% |", flush=True)
        passed &= coverage[0] >= 0.92 and np.mean(clean) >= 0.98
    sys.exit(not passed)


if __name__ == "__main__":
    main()
