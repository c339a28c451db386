"""Burgess, Butterworth and Thompson 2013, eq. 6, with every latent variable explicit.

python models/multi_study.py
"""

import numpy as np
import pandas as pd
import pymc as pm


def multi_study(table, priors):
    """One row of ``table`` is variant k in study m; either estimate may be missing.

        (X_km, Y_km) ~ N2((xi_km, beta_m xi_km), [[sx^2, rho_m sx sy], [rho_m sx sy, sy^2]])
        xi_km ~ N(mu_xi_k, tau_xi_k^2),  beta_m ~ N(mu_beta, tau_beta^2)

    ``priors`` are a `bayesmr.MultiStudyModel`'s. If they include ``tau_direct``, each variant also has a direct
    effect on the outcome, the same in every study.
    """
    (study, studies), (variant, variants) = pd.factorize(table["study"]), pd.factorize(table["variant"])
    x, sx, y, sy, rho = table[["beta_exposure", "se_exposure", "beta_outcome", "se_outcome", "rho"]].to_numpy().T
    has_x, has_y = ~np.isnan(x), ~np.isnan(y)

    def prior(name):
        return getattr(pm, priors[name].family)(name, **priors[name].arguments)

    with pm.Model(coords={"study": list(studies), "variant": list(variants)}) as model:
        beta = pm.Normal("study_effect", prior("effect"), prior("tau_effect"), dims="study")

        mu_xi = pm.Normal("mu_xi", 0, prior("exposure_scale"), dims="variant")
        tau_xi = prior("tau_exposure") * pm.math.exp(0.6 * pm.Normal("exposure_offset", dims="variant"))
        xi = pm.Deterministic("xi", mu_xi[variant] + tau_xi[variant] * pm.Normal("xi_offset", shape=len(table)))

        expected = beta[study] * xi
        if "tau_direct" in priors:
            expected += prior("tau_direct") * pm.Normal("direct_offset", dims="variant")[variant]

        # The bivariate normal, as X and then Y given X.
        rho = np.where(has_x, rho, 0)
        expected += np.nan_to_num(rho * sy / sx) * (np.nan_to_num(x) - xi)
        pm.Normal("x", xi[has_x], sx[has_x], observed=x[has_x])
        pm.Normal("y", expected[has_y], (sy * np.sqrt(1 - rho**2))[has_y], observed=y[has_y])
    return model


if __name__ == "__main__":
    import arviz as az

    import bayesmr as bmr

    simulated = bmr.simulate.study_data(random_seed=1)
    with multi_study(simulated, bmr.MultiStudyModel(simulated, pleiotropy="none").priors):
        print(az.summary(pm.sample(random_seed=1), var_names=["effect", "tau_effect"], ci_prob=0.95))
