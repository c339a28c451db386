"""MR in one gene region, as a sum over listed configurations of causal variants.

python -m models.region
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from models.robust import log_sum_exp


def region(zx, zy, ld, configurations, *, se_ratio, signal_variances, direct_sd, rho=0.0, inflation=1.0):
    """zy given zx is a mixture of normals. ``se_ratio`` is sx / sy.

    A configuration is the log of its probability given zx, a variant for each of the exposure's signals, and a list of
    those with direct effects. ``inflation`` widens the errors given the strongest variant's, for errors in the LD.
    """
    own = zy - rho * zx
    with_top = np.outer(*[ld[np.argmax(np.abs(own))]] * 2)
    errors = (1 - rho**2) * (with_top + inflation * (ld - with_top))
    log_weights, means, spreads, covariances = [], [], [], []
    for log_weight, causal, direct in configurations:
        # The exposure's effects given zx.
        covariance = np.linalg.inv(ld[np.ix_(causal, causal)] + np.diag(1 / np.array(signal_variances)))
        log_weights.append(log_weight)
        means.append(ld[:, causal] @ covariance @ zx[causal])
        spreads.append(ld[:, causal] @ covariance @ ld[causal])
        covariances.append(errors + direct_sd**2 * ld[:, direct] @ ld[direct])

    with pm.Model() as model:
        slope = pm.StudentT("effect", nu=4, mu=0, sigma=5 / se_ratio) * se_ratio - rho
        outcome = pm.MvNormal.dist(slope * np.array(means), cov=np.array(covariances) + slope**2 * np.array(spreads))
        by_configuration = pt.as_tensor(np.array(log_weights)) + pm.logp(outcome, np.tile(own, (len(means), 1)))
        pm.Potential("outcome", log_sum_exp(by_configuration, axis=0))
    return model


if __name__ == "__main__":
    import arviz as az

    # The third of six variants acts on the exposure, and its neighbour on the outcome.
    ld = 0.6 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    listed = [(0.0, [2], []), *((np.log(1e-4), [2], [variant]) for variant in range(6))]
    with region(15 * ld[2], 9 * ld[3], ld, listed, se_ratio=1.0, signal_variances=[224], direct_sd=9):
        print(az.summary(pm.sample(random_seed=1), ci_prob=0.95))
