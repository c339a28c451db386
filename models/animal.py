"""The animal model of Lee, Wray, Goddard and Visscher (2011), eq. 9.

    y = X b + u + e,    u ~ N(0, vg A),    e ~ N(0, ve I),    h2 = m vg / (m vg + ve)

A is the genomic relationship matrix and m its mean diagonal. The priors are bayesmr's: uniform on h2, and flat on b
and on the log of the total variance. The first program samples b and u; the second integrates them out.

Run it with: python -m models.animal
"""

import numpy as np
import pymc as pm
from scipy.linalg import null_space


def animal_model(grm, phenotype, covariates=None):
    """``grm`` must be positive semi-definite. ``covariates`` has one row a person and no intercept."""
    design = np.column_stack([np.ones(len(phenotype)), *([] if covariates is None else [covariates])])
    eigenvalues, eigenvectors = np.linalg.eigh(np.asarray(grm, dtype=float))
    root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))  # root @ root.T is the GRM

    with pm.Model() as model:
        h2 = pm.Uniform("h2", 0, 1)
        variance = pm.math.exp(pm.Flat("log_variance"))
        vg = pm.Deterministic("vg", h2 * variance / np.diag(grm).mean())
        ve = pm.Deterministic("ve", (1 - h2) * variance)

        fixed_effects = pm.Flat("fixed_effects", shape=design.shape[1])
        standard = pm.Normal("standard", 0, 1, shape=len(phenotype))
        genetic_value = pm.Deterministic("genetic_value", pm.math.sqrt(vg) * (root @ standard))
        pm.Normal("phenotype", design @ fixed_effects + genetic_value, pm.math.sqrt(ve), observed=phenotype)
    return model


def animal_marginal(grm, phenotype, design, *, most_h2=1.0):
    """The restricted likelihood: that of the contrasts which ``design``, with its intercept, can't reach."""
    contrasts = null_space(design.T)
    relationship, y = contrasts.T @ grm @ contrasts / np.diag(grm).mean(), contrasts.T @ phenotype

    with pm.Model() as model:
        h2 = pm.Uniform("h2", 0, most_h2)
        variance = pm.math.exp(pm.Flat("log_variance"))
        covariance = variance * (h2 * relationship + (1 - h2) * np.eye(len(y)))
        pm.MvNormal("contrasts", np.zeros(len(y)), cov=covariance, observed=y)
    return model


if __name__ == "__main__":
    import arviz as az

    import bayesmr as bmr

    cohort = bmr.simulate.simulate_cohort(people=500, snps=500, h2=0.5, random_seed=1)
    with animal_model(bmr.compute_grm(cohort.genotypes).matrix, cohort.phenotype.to_numpy()):
        idata = pm.sample(random_seed=1)
    print(az.summary(idata, var_names=["h2", "vg", "ve"], ci_prob=0.95))
