"""Multivariable MR, with each variant's true effects integrated out.

python -m models.multivariable
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from models.robust import balanced_sd, log_sum_exp, valid_and_invalid, wild_log_density


def multivariable(beta, se, correlation, *, threshold=0.0, pleiotropy="robust"):
    """A variant's z scores are zero-mean normal in each class.

    ``beta`` and ``se`` have a column for each exposure, then the outcome. ``correlation`` is that of their errors.
    Variants are reported only if some exposure's |z| passes ``threshold``.
    """
    z, (variants, exposures) = beta / se, beta[:, :-1].shape
    # The prior on the covariance of xi / se is in terms of the principal axes of the whitened exposure estimates.
    root = np.linalg.cholesky(correlation[:-1, :-1])
    white = np.linalg.solve(root, z[:, :-1].T)
    variances, axes = np.linalg.eigh(white @ white.T / variants)
    axes = root @ axes[:, ::-1] * np.sqrt(np.maximum(variances[::-1], 1))
    below_diagonal = np.eye(exposures**2).reshape((exposures,) * 4)[np.tril_indices(exposures, -1)]
    se_ratio, is_outcome = se[:, :-1] / se[:, -1:], np.eye(exposures + 1)[-1]

    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=4, mu=0, sigma=5 * np.median(1 / se_ratio.min(axis=1)), shape=exposures)
        strength = pm.HalfNormal("strength", 1.5, shape=exposures)
        alignment = pm.Normal("alignment", 0, 1, shape=len(below_diagonal))
        if pleiotropy == "robust":
            wild, classes = valid_and_invalid(variants, (exposures,))
            # Each column of the unit moves a typical variant by one outcome SE.
            moments = (z[:, :-1] * se_ratio).T @ (z[:, :-1] * se_ratio) / variants
            sizes = np.sqrt(np.diag(moments))
            unit = np.linalg.inv(linalg.sqrtm(moments / np.outer(sizes, sizes))) / sizes[:, None]
            classes = [(share, effect + pt.dot(unit, offset), direct_sd) for share, offset, direct_sd in classes]
        else:
            classes = [(1.0, effect, balanced_sd(variants))]

        # xi / se is this factor times standard normals. It reaches the outcome through the effects.
        factor = axes @ (strength * np.eye(exposures) + (alignment[:, None, None] * below_diagonal).sum(axis=0))
        joint = []
        for share, slopes, direct_sd in classes:
            loading = (
                np.eye(exposures + 1, exposures) + is_outcome[:, None] * (slopes * se_ratio)[:, None, :]
            ) @ factor
            covariance = loading @ loading.mT + correlation + direct_sd**2 * np.diag(is_outcome)
            joint.append(pt.log(share) + log_normal(z, covariance))
        if pleiotropy == "robust":
            exposures_alone = log_normal(z[:, :-1], factor @ factor.T + correlation[:-1, :-1])
            joint.append(pt.log(wild) + exposures_alone + wild_log_density(z[:, -1]))
        pm.Potential("estimates", log_sum_exp(pm.Deterministic("log_density_by_class", pt.stack(joint)), axis=0))

        if threshold:  # The exposures' chances of passing are taken as independent.
            passing = pt.erfc(threshold / pt.sqrt(2 * (1 + (factor**2).sum(axis=1))))
            pm.Potential("selection", -variants * pt.log1mexp(pt.log1p(-passing).sum()))
    return model


def log_normal(z, covariance):
    """At each row of z, with mean zero."""
    distance = (z[:, :, None] * pt.linalg.inv(covariance) * z[:, None]).sum(axis=(1, 2))
    return -0.5 * (distance + pt.log(pt.linalg.det(2 * np.pi * covariance)))


if __name__ == "__main__":
    import arviz as az

    from bayesmr.simulate import multivariable_data

    table = multivariable_data(variants=30, own=4, random_seed=1)
    beta, se = (table[[f"{kind}_{trait}" for trait in ("x1", "x2", "outcome")]].to_numpy() for kind in ("beta", "se"))
    with multivariable(beta, se, np.eye(3)):
        print(az.summary(pm.sample(random_seed=1), var_names=["effect", "tau_direct"], ci_prob=0.95))
