"""Table 1 of Lee et al. (2011): REML and eq. 23 on their simulated batches, beside the published means.

    python benchmarks/lee_table1.py [--replicates 100] [--people 10000]

Pass mark: every cell within 3.5 standard errors of the paper's, counting both studies' Monte Carlo error.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from bayesmr.heritability.animal.mle import fit_reml
from bayesmr.heritability.liability.threshold import liability_factor
from bayesmr.heritability.spectrum.quadrature import Spectrum
from bayesmr.simulate.lee import RELATIONSHIP, simulate_lee_study

H2 = (0.1, 0.3, 0.5, 0.7, 0.9)
# By prevalence: the mean estimate and its standard error, for each h2.
PUBLISHED = {
    0.5: [(0.09, 0.006), (0.28, 0.010), (0.51, 0.013), (0.70, 0.016), (0.90, 0.016)],
    0.2: [(0.10, 0.007), (0.31, 0.009), (0.49, 0.011), (0.71, 0.012), (0.91, 0.013)],
    0.1: [(0.11, 0.007), (0.30, 0.009), (0.49, 0.009), (0.71, 0.012), (0.89, 0.012)],
    0.01: [(0.11, 0.009), (0.30, 0.011), (0.49, 0.012), (0.70, 0.013), (0.90, 0.012)],
    0.001: [(0.17, 0.020), (0.31, 0.020), (0.56, 0.021), (0.75, 0.021), (0.94, 0.022)],
}
MOST_Z = 3.5


def batch_spectrum(study):
    """The exact spectrum without the GRM: within batches, between batches of one size, and between sizes."""
    sizes = np.bincount(study.batch)
    scaled_means = np.bincount(study.batch, study.status) / np.sqrt(sizes)
    distinct, kind, count = np.unique(sizes, return_inverse=True, return_counts=True)
    by_size = np.bincount(kind, scaled_means) / np.sqrt(count)
    between = 1 + RELATIONSHIP * (distinct - 1)
    contrasts = null_space(np.sqrt(distinct * count)[None])
    mixed, vectors = np.linalg.eigh(contrasts.T @ (between[:, None] * contrasts))
    nodes = np.r_[1 - RELATIONSHIP, between, mixed]
    weights = np.r_[len(study.batch) - len(sizes), count - 1, np.ones_like(mixed)]
    squares = np.r_[
        study.status @ study.status - scaled_means @ scaled_means,
        np.bincount(kind, scaled_means**2) - by_size**2,
        (by_size @ contrasts @ vectors) ** 2,
    ]
    used = weights > 0
    return Spectrum(nodes[used], weights[used], nodes[used], squares[used])


def estimate(study, prevalence):
    """As in the paper, the observed-scale estimate may pass 1 but not fall below 0."""
    return fit_reml(batch_spectrum(study), (0, np.inf), 1, "compiled").h2 * liability_factor(
        prevalence, study.status.mean()
    )


def table(replicates, people, prevalences=tuple(PUBLISHED)):
    rng, rows = np.random.default_rng(2011), []
    for prevalence in prevalences:
        for h2, (paper, paper_se) in zip(H2, PUBLISHED[prevalence], strict=True):
            studies = (simulate_lee_study(h2, prevalence, people=people, random_seed=rng) for _ in range(replicates))
            found = pd.Series([estimate(study, prevalence) for study in studies])
            z = (found.mean() - paper) / np.sqrt(found.sem() ** 2 + paper_se**2 + 0.01**2 / 12)
            rows.append((prevalence, h2, found.mean(), found.sem(), paper, paper_se, z))
    return pd.DataFrame(rows, columns=["prevalence", "h2", "ours", "se", "paper", "paper_se", "z"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--people", type=int, default=10_000)
    args = parser.parse_args()
    found = table(args.replicates, args.people)
    print(found.round(3).to_string(index=False))
    print(f"Largest |z| {found.z.abs().max():.2f}; root mean square {np.sqrt((found.z**2).mean()):.2f}")
    sys.exit(int(found.z.abs().max() > MOST_Z))


if __name__ == "__main__":
    main()
