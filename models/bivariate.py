"""The animal model of two traits, with the fixed effects and genetic values integrated out.

python -m models.bivariate
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import block_diag, null_space


def bivariate(grm, phenotypes, design):
    """``phenotypes`` has two columns, with NaN where one is missing. ``design`` includes the intercept.

    Each trait's variance is relative to that of least squares.
    """
    seen = ~np.isnan(phenotypes.T)
    trait, person = np.nonzero(seen)
    own = [null_space(design[has].T) for has in seen]
    y = [contrasts.T @ values[has] for contrasts, values, has in zip(own, phenotypes.T, seen, strict=True)]
    y, contrasts = np.concatenate([each / np.sqrt(np.mean(each**2)) for each in y]), block_diag(*own)
    scale = np.sqrt([np.diag(grm)[has].mean() for has in seen])[trait]
    relationship, same_person = grm[np.ix_(person, person)] / np.outer(scale, scale), person[:, None] == person
    same_trait = trait[:, None] == trait

    def between_traits(variances, correlation):
        sd = pt.sqrt(variances)[trait]
        return pt.outer(sd, sd) * pt.where(same_trait, 1, correlation)

    with pm.Model() as model:
        h2 = pm.Uniform("h2", 0, 1, shape=2)
        variance = pm.math.exp(pm.Flat("log_variance", shape=2))
        genetic = between_traits(h2 * variance, pm.Uniform("rg", -1, 1)) * relationship
        residual = between_traits((1 - h2) * variance, pm.Uniform("re", -1, 1)) * same_person
        pm.MvNormal("contrasts", np.zeros(len(y)), cov=contrasts.T @ (genetic + residual) @ contrasts, observed=y)
    return model


def bivariate_pcgc(estimates, covariance):
    """For a sample chosen by disease: PCGC's estimates of the liabilities' genetic variances and covariance."""
    with pm.Model() as model:
        h2, rg = pm.Uniform("h2", 0, 1, shape=2), pm.Uniform("rg", -1, 1)
        pm.MvNormal("pcgc", pt.stack([h2[0], h2[1], rg * pt.sqrt(h2.prod())]), cov=covariance, observed=estimates)
    return model


if __name__ == "__main__":
    import arviz as az

    import bayesmr as bmr

    cohort = bmr.simulate.simulate_cohort(people=100, snps=150, h2=0.7, random_seed=1)
    traits = cohort.phenotype.to_numpy()[:, None] + np.random.default_rng(1).normal(0, 0.5, (100, 2))
    with bivariate(bmr.compute_grm(cohort.genotypes).matrix, traits, np.ones((100, 1))):
        print(az.summary(pm.sample(random_seed=1), var_names=["rg", "re", "h2"], ci_prob=0.95))
