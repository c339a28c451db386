"""The default model of a trait: SNPs weighted by frequency and LD, and close relatives who share more than them.

python models/weighted.py
"""

import numpy as np
import pymc as pm
from scipy.linalg import null_space


def weighted(dosages, ld_scores, phenotype, design, close=None, slope_information=(0, 0)):
    """``dosages`` are people by SNPs. ``design`` has the intercept and any axes of ancestry.

    ``close`` marks the pairs of close relatives, if there are any: it is square, and False on its diagonal.
    ``slope_information`` has the eigenvalues of the Fisher information on h2 times the slopes.
    """
    frequency = dosages.mean(axis=0) / 2
    heterozygosity = 2 * frequency * (1 - frequency)
    z = (dosages - 2 * frequency) / np.sqrt(heterozygosity)
    contrasts = null_space(design.T)
    y = contrasts.T @ phenotype

    def grm(weights):
        """With a mean diagonal of 1."""
        return (z * weights) @ z.T / (z**2 @ weights).mean()

    plain = grm(np.ones(len(frequency)))
    by_frequency, by_ld = (contrasts.T @ (grm(each) - plain) @ contrasts for each in (heterozygosity, 1 / ld_scores))

    with pm.Model() as model:
        h2 = pm.Uniform("h2", 0, 1)
        variance = pm.math.exp(pm.Flat("log_variance"))
        frequency_slope, ld_slope = pm.Normal("frequency_slope", 0, 1), pm.Normal("ld_slope", 0, 1)
        # Without this, averaging over the slopes would pull h2 down.
        pm.Potential("profile", pm.math.log(1 + h2**2 * np.asarray(slope_information)).sum() / 2)

        genetic = contrasts.T @ plain @ contrasts + frequency_slope * by_frequency + ld_slope * by_ld
        correlation = h2 * genetic + (1 - h2) * np.eye(len(y))
        if close is not None:
            correlation += pm.Beta("c2", 1, 3) * (contrasts.T @ (2 * plain * close) @ contrasts)
        pm.MvNormal("contrasts", np.zeros(len(y)), cov=variance * correlation, observed=y)
    return model


if __name__ == "__main__":
    import arviz as az

    import bayesmr as bmr

    cohort = bmr.simulate.simulate_cohort(people=150, snps=220, h2=0.5, random_seed=1)
    dosages = cohort.genotypes.dosages().astype(float)
    near = abs(np.subtract.outer(range(220), range(220))) < 10
    scores = (np.corrcoef(dosages.T) ** 2 * near).sum(axis=1)
    with weighted(dosages, scores, cohort.phenotype.to_numpy(), np.ones((150, 1))):
        print(az.summary(pm.sample(random_seed=1), var_names=["h2", "frequency_slope", "ld_slope"], ci_prob=0.95))
