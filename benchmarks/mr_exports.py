"""Sample each MR model's PyMC export, plain and latent, and hold the result to the model's own `sample`.

Passes if PyMC's and ArviZ's checks run, and each effect's mean and SD agree within 4 Monte Carlo standard errors.
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayesmr as bmr

MODELS = {
    "meta": lambda: bmr.MultiStudyModel(bmr.simulate.study_data(variants=8, studies=5, random_seed=1)),
    "multivariable": lambda: bmr.MultivariableModel(bmr.simulate.multivariable_data(variants=30, own=4, random_seed=1)),
    "single": lambda: bmr.MRModel(bmr.simulate.summary_data("one_outlier", random_seed=1), rho=0.1),
}
MOST_ERRORS = 4


def errors_apart(one, other):
    """The largest gap in the effects' means or SDs, in Monte Carlo standard errors."""
    gaps = []
    for moment, method in [(np.mean, "mean"), (np.std, "sd")]:
        errors = [az.mcse(fit.idata, var_names="effect", method=method)["effect"].to_numpy() for fit in (one, other)]
        gap = moment(one.draws["effect"], axis=(0, 1)) - moment(other.draws["effect"], axis=(0, 1))
        gaps.append(np.max(np.abs(gap) / np.hypot(*errors)))
    return max(gaps)


def main():
    passed = True
    for name in sys.argv[1:] or MODELS:
        model = MODELS[name]()
        own = model.sample()
        for latent in (False, True):
            with model.to_pymc(latent=latent):
                idata = pm.sample(chains=4, random_seed=1, quiet=True, progressbar=False, nuts={"target_accept": 0.95})
                pm.compute_log_likelihood(idata, progressbar=False)
                pm.sample_posterior_predictive(idata, extend_inferencedata=True, random_seed=1, progressbar=False)
            az.loo_pit(idata)
            fit = model.result_from(idata)
            apart = errors_apart(own, fit)
            passed &= apart < MOST_ERRORS and not fit.extension
            elpd = f"elpd {az.loo(idata).elpd:.1f} for {az.loo(own.idata).elpd:.1f}"
            print(
                f"{name}, latent={latent}: {apart:.1f} SEs apart, {elpd}. {fit.diagnostics}", *fit.extension, flush=True
            )
    return passed


if __name__ == "__main__":
    sys.exit(not main())
