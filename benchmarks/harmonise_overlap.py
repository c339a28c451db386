"""How well rho is recovered from z-scores when the traits also share polygenic effects.

    python benchmarks/harmonise_overlap.py

Beside it is the usual estimate: the correlation of the variants with |z| < 1.96 in both studies.
"""

import numpy as np

from bayesmr.sumstats.harmonise.overlap import estimate_overlap

# The exposure's signals: the share of variants with one, what they add to the mean chi-square, and the slope of the
# outcome's z-scores on them.
ARCHITECTURES = {
    "No signal": [],
    "Sparse, causal": [(0.01, 0.3, 0.4)],
    "Polygenic, causal": [(0.2, 1.0, 0.4), (0.005, 0.5, 0.4)],
    "Every variant, causal": [(1.0, 1.5, 0.4)],
    "Polygenic confounder only": [(0.5, 0.25, 0.4), (0.005, 0.25, 0.0)],
}


def z_scores(architecture, rho, variants, rng):
    """Variants tag unequal amounts of the genome, and the outcome has signals of its own."""
    tagging = rng.gamma(2, 0.5, variants)

    def signal(share, excess):
        return (rng.random(variants) < share) * rng.standard_normal(variants) * np.sqrt(tagging * excess / share)

    x = rng.standard_normal(variants)
    y = rho * x + np.sqrt(1 - rho**2) * rng.standard_normal(variants) + signal(0.2, 0.2)
    for share, excess, slope in ARCHITECTURES[architecture]:
        shared = signal(share, excess)
        x, y = x + shared, y + slope * shared
    return x, y


def main():
    rng = np.random.default_rng(1)
    print(
        "| Architecture | True rho | Mean estimate | SD | Mean SE | Correlation of null variants |\n" + "|---" * 6 + "|"
    )
    for architecture in ARCHITECTURES:
        for rho in 0, 0.3:
            rows = []
            for _ in range(50):
                x, y = z_scores(architecture, rho, 100_000, rng)
                found, null = estimate_overlap(x, y), np.maximum(abs(x), abs(y)) < 1.96
                rows.append((found.estimate, found.se, np.corrcoef(x[null], y[null])[0, 1]))
            (mean, se, usual), sd = np.mean(rows, axis=0), np.std(rows, axis=0)[0]
            print(f"| {architecture} | {rho} | {mean:.3f} | {sd:.3f} | {se:.3f} | {usual:.3f} |")


if __name__ == "__main__":
    main()
