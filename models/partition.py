"""The animal model with several GRMs, with the fixed effects and genetic values integrated out.

python -m models.partition
"""

import numpy as np
import pymc as pm
from scipy.linalg import null_space


def partition(grms, phenotype, design, *, most_h2=1.0, snps=1):
    """``design`` has a row a person, and includes the intercept. The variance is relative to that of least squares.

    ``snps`` has each GRM's number of SNPs, where those are known.
    """
    contrasts = null_space(design.T)
    y = contrasts.T @ phenotype
    relationships = np.array([contrasts.T @ grm @ contrasts / np.diag(grm).mean() for grm in grms])

    with pm.Model() as model:
        h2 = pm.Uniform("h2", 0, most_h2)
        weight = pm.Gamma("weight", 1, 1, shape=len(grms)) * np.asarray(snps)
        h2_part = pm.Deterministic("h2_part", h2 * weight / weight.sum())
        variance = pm.math.exp(pm.Flat("log_variance"))

        covariance = variance * ((h2_part[:, None, None] * relationships).sum(axis=0) + (1 - h2) * np.eye(len(y)))
        pm.MvNormal("contrasts", np.zeros(len(y)), cov=covariance, observed=y / np.sqrt(np.mean(y**2)))
    return model


if __name__ == "__main__":
    import arviz as az

    import bayesmr as bmr

    cohort = bmr.simulate.simulate_cohort(people=150, snps=220, h2=0.5, random_seed=1)
    halves = [bmr.compute_grm(cohort.genotypes, chromosomes=some).matrix for some in ("1-11", "12-22")]
    with partition(halves, cohort.phenotype.to_numpy(), np.ones((150, 1))):
        print(az.summary(pm.sample(random_seed=1), var_names=["h2", "h2_part"], ci_prob=0.95))
