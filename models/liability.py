"""A disease's heritability of liability, from the estimates of PCGC regression.

python -m models.liability
"""

import numpy as np
import pymc as pm
from scipy.linalg import null_space


def liability(estimates, covariance, *, most_h2=1.0):
    """Call this inside a model. There is an estimate for each GRM; ``most_h2`` is the share that covariates leave."""
    h2 = pm.Uniform("h2_liability", 0, most_h2)
    pm.Normal("pcgc", h2, np.sqrt(covariance.sum()), observed=estimates.sum())
    if len(estimates) > 1:  # The errors of the differences between the GRMs are taken as independent of the sum's.
        weight = pm.Gamma("liability_weight", 1, 1, shape=len(estimates))
        differences = null_space(np.ones((1, len(estimates)))).T
        expected, errors = differences @ (h2 * weight / weight.sum()), differences @ covariance @ differences.T
        pm.MvNormal("pcgc_differences", expected, cov=errors, observed=differences @ estimates)


if __name__ == "__main__":
    import arviz as az

    with pm.Model():
        liability(np.array([0.3, 0.1]), np.diag([0.05, 0.04]) ** 2)
        print(az.summary(pm.sample(random_seed=1), var_names="h2_liability", ci_prob=0.95))
