"""The default MR model, with each variant's true effects summed and integrated out.

python models/robust.py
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
        tau = 0.0 if pleiotropy == "none" else pm.HalfStudentT("tau_direct", nu=3, sigma=min(2, 0.4 * len(x) ** 0.5))
        classes = [(1.0, effect, tau)]
        if pleiotropy == "robust":
            classes = valid_and_invalid(effect, tau, unit=np.mean(np.maximum(x**2, sx**2) / sy**2) ** -0.5)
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

        joint = pt.log(share) + (log_weight - np.log(passing))[:, None] + log_normal
        by_class = pm.Deterministic("log_density_by_class", log_sum_exp(joint, axis=1))
        pm.Potential("estimates", log_sum_exp(by_class, axis=0))
    return model


def valid_and_invalid(effect, tau, unit):
    """Each class's share, slope and SD of direct effects. A slope of ``unit`` moves a typical variant by one sy."""
    odds = pm.Beta("invalid_odds", 0.5, 1)
    share, residual_sd = odds / (1 + odds), pt.sqrt(1 + tau**2)
    lean = pm.Normal("imbalance", 0, 0.12) * pt.sqrt(tau**2 + (4.5 * share) ** 2)
    shift = pm.StudentT("invalid_shift", nu=4, mu=0, sigma=4) * residual_sd
    spread = pt.exp(pm.StudentT("invalid_log_spread", nu=6, mu=1.1, sigma=0.25)) * residual_sd
    return [
        (1 - share, effect + lean * unit, tau),
        (share, effect + (lean + shift) * unit, pt.sqrt(tau**2 + spread**2)),
    ]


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
    print(az.summary(idata, var_names=["effect", "tau_direct", "invalid_odds"], ci_prob=0.95))
