"""The default MR model, with each variant's true effects summed and integrated out.

python -m models.robust
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats


def robust(x, sx, y, sy, *, rho=0.0, threshold=0.0, pleiotropy="robust"):
    """(X_k, Y_k) is a mixture of zero-mean bivariate normals, over the variant's class and its strength.

    Variants are reported only if |X| / sx passes ``threshold``. Arrays end in the axes (class, strength, variant).
    """
    variances, passing, usual_logit = strengths(x / sx, threshold)
    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=4, mu=0, sigma=5 * np.median(sy / sx))
        if pleiotropy == "robust":
            unit = np.mean(np.maximum(x**2, sx**2) / sy**2) ** -0.5
            wild, classes = valid_and_invalid(len(x))
            classes = [(share, effect + unit * offset, direct_sd) for share, offset, direct_sd in classes]
        else:
            classes = [(1.0, effect, balanced_sd(len(x)) if pleiotropy == "balanced" else 0.0)]
        share, slope, direct_sd = (pt.stack(each)[:, None, None] for each in zip(*classes, strict=True))

        # Each strength in turn takes a part of the reported variants that the weaker ones left.
        logit = pm.Normal("strength_logit", 0, 1.75, shape=len(usual_logit)) + usual_logit
        taken, left = pt.log(pt.sigmoid(logit)), pt.cumsum(pt.log(pt.sigmoid(-logit)))
        log_weight = pt.concatenate([taken, [0.0]]) + pt.concatenate([[0.0], left])

        xi_variance = (variances[:, None] - 1) * sx**2
        xx = xi_variance + sx**2
        xy = slope * xi_variance + rho * sx * sy
        yy = slope**2 * xi_variance + (1 + direct_sd**2) * sy**2
        determinant = xx * yy - xy**2
        distance = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
        log_normal = -distance / 2 - pt.log(2 * np.pi * pt.sqrt(determinant))

        log_weight = (log_weight - np.log(passing))[:, None]
        joint = pt.log(share) + log_weight + log_normal
        if pleiotropy == "robust":
            outlier = (
                pt.log(wild) + log_weight + stats.norm.logpdf(x, 0, xx**0.5) + wild_log_density(y / sy) - np.log(sy)
            )
            joint = pt.concatenate([joint, outlier[None]])
        by_class = pm.Deterministic("log_density_by_class", log_sum_exp(joint, axis=1))
        pm.Potential("estimates", log_sum_exp(by_class, axis=0))
    return model


def balanced_sd(variants):
    return pm.HalfStudentT("tau_direct", nu=3, sigma=min(2, 0.4 * variants**0.5))


def valid_and_invalid(variants, shape=()):
    """The share of outliers; and each other class's share, and the mean and SD of its direct effects, in outcome SEs.

    The mean is for a variant of typical strength. With several exposures it has this ``shape``.
    """
    tau = pm.Gamma("tau_direct", 0.35, 0.6)
    fraction = pm.Beta("invalid_fraction", 0.7, 1.5)
    scaled_shift = pm.StudentT("invalid_shift", nu=3, mu=0, sigma=1.3, shape=shape)
    spread = pt.exp(pm.Normal("invalid_log_spread", 1.3, 1.3))
    wild = pm.Beta("outlier_share", 1, 500)

    residual_sd, ratio = pt.sqrt(1 + tau**2), pt.sqrt(1 + spread**2)
    share = fraction * ratio / (1 + ratio)
    shift = scaled_shift * pt.sqrt(ratio) * residual_sd
    size = pt.sqrt(pt.sum(shift**2) / residual_sd**2 + spread**2)
    lean = (
        pm.Normal("imbalance", 0, 0.3, shape=shape) * tau
        + pm.Normal("mild_lean", 0, min(variants / 100, 1), shape=shape) * pt.sqrt(share) * size / (1 + size**2 / 2)
        + pm.Normal("shared_lean", 0.15, 0.2) * share * shift / ratio
    )
    valid = (1 - wild) * (1 - share), lean, tau
    return wild, [valid, ((1 - wild) * share, lean + shift, pt.sqrt(tau**2 + (spread * residual_sd) ** 2))]


def wild_log_density(z):
    """Of an outlier's z for the outcome."""
    sds = 10 * 4.0 ** np.arange(8)
    return np.log(np.average(stats.norm.pdf(z[:, None], 0, sds), axis=1, weights=sds**-0.5))


def strengths(z, threshold):
    """The grid of variances of X / sx, each one's chance of passing the threshold, and the centre of their prior."""
    variances = [1, 2, 4, 8, 32]
    while variances[-1] < np.max(z**2) / 2:
        variances.append(4 * variances[-1])
    passing = 2 * stats.norm.sf(threshold / np.sqrt(variances))
    # Their weights centre on the root of the chance of passing, and those with next to none are left out.
    usual = np.sqrt(passing / passing.max())
    variances, passing, usual = (np.array(each)[usual > 1e-3] for each in (variances, passing, usual))
    return variances, passing, np.log([usual[j] / usual[j + 1 :].sum() for j in range(len(usual) - 1)])


def log_sum_exp(terms, axis):
    top = terms.max(axis=axis, keepdims=True)
    return top.squeeze(axis) + pt.log(pt.exp(terms - top).sum(axis=axis))


if __name__ == "__main__":
    import arviz as az

    from bayesmr.simulate import summary_data

    table = summary_data("one_outlier", random_seed=1)
    with robust(*table[["beta_exposure", "se_exposure", "beta_outcome", "se_outcome"]].to_numpy().T):
        idata = pm.sample(random_seed=1, target_accept=0.95)
    print(az.summary(idata, var_names=["effect", "tau_direct", "invalid_fraction"], ci_prob=0.95))
