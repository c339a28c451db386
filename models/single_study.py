"""Burgess, Butterworth and Thompson 2013, eq. 3, with every latent variable explicit.

python -m models.single_study
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def single_study(x, sx, y, sy, *, rho=0.0, effect_scale, strength_sd, strength_offset):
    """(X_k, Y_k) ~ N2((xi_k, beta xi_k), [[sx^2, rho sx sy], [rho sx sy, sy^2]]).

    The paper leaves the prior on xi open, and a flat one pulls beta towards zero when instruments are weak. Here
    xi_k / sx_k is a mixture of zero-mean normals with the SDs ``strength_sd``, whose weights are learned.
    """
    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=4, mu=0, sigma=effect_scale)

        broken = pm.math.sigmoid(pm.Normal("strength_logit", 0, 1.75, shape=len(strength_offset)) + strength_offset)
        weights = pt.concatenate([broken, [1]]) * pt.concatenate([[1], pt.cumprod(1 - broken)])
        xi = sx * pm.NormalMixture("xi_in_se", w=weights, mu=0, sigma=strength_sd, shape=len(x))

        # The bivariate normal, as X and then Y given X.
        pm.Normal("x", xi, sx, observed=x)
        pm.Normal("y", effect * xi + rho * sy / sx * (x - xi), sy * np.sqrt(1 - rho**2), observed=y)
    return model


if __name__ == "__main__":
    import arviz as az

    from bayesmr.simulate import ldl_and_coronary_disease

    data = ldl_and_coronary_disease()[["beta_exposure", "se_exposure", "beta_outcome", "se_outcome"]].to_numpy().T
    with single_study(*data, effect_scale=35, strength_sd=np.array([2.0, 6, 18]), strength_offset=np.zeros(2)):
        print(az.summary(pm.sample(random_seed=1), var_names="effect", ci_prob=0.95))
