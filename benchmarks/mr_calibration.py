"""Simulation-based calibration of the single-study and multi-study posteriors.

    python benchmarks/mr_calibration.py [--replicates 300] [--seed 1]

Parameters are drawn from the priors and data from the model. If the fit is right, each true value's rank among the
posterior draws is uniform. Exits with status 1 if a Kolmogorov-Smirnov test of that gives p < 0.001.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import bayesmr as bmr
from bayesmr.mr.single import likelihood, results

META_PRIORS = {
    "effect": "StudentT(4, 0, 0.5)",
    "tau_effect": "HalfStudentT(3, 0.15)",
    "tau_exposure": "HalfStudentT(4, 0.01)",
    "tau_direct": "HalfStudentT(3, 0.01)",
    "exposure_scale": "LogNormal(-3, 0.5)",
}


def single_study(rng, integrator):
    """The default priors depend on the exposure estimates, so those are held fixed and the outcome's are drawn."""
    table = bmr.simulate.summary_data("clean", random_seed=rng)[:20]
    model = bmr.MRModel(table, rho=0.2)
    prior = model.program.prior_draws(rng, 3000)
    arrays = model.program.data
    log_weights = likelihood.log_scale_weights(np, {**arrays, **prior})[0]
    given_x = logsumexp(log_weights[..., None] + arrays["log_density_x"], axis=1).sum(axis=1)
    chosen = np.argmax(given_x + rng.gumbel(size=3000))
    truth = {name: values[:, [chosen]] for name, values in prior.items()}
    _, y = results.predict(model.instruments, truth, "robust", rng, new_exposure=False)
    data = bmr.read_mr(table.assign(beta_outcome=y.ravel()), rho=0.2, odds_ratios="neither")
    fit = bmr.MRModel(data).sample(integrator=integrator, draws=300, retries=0, cores=1)
    return {name: np.mean(fit.draws[name] < truth[name].item()) for name in ("effect", "tau_direct", "invalid_share")}


def multi_study(rng):
    truth = {name: bmr.Prior.parse(prior).quantile(rng.random()) for name, prior in META_PRIORS.items()}
    table = bmr.simulate.study_data(variants=8, studies=5, missing_exposure=0.2, random_seed=rng)
    sx, sy = (table[column].to_numpy().reshape(5, 8) for column in ("se_exposure", "se_outcome"))
    xi = rng.normal(rng.normal(0, truth["exposure_scale"], 8), truth["tau_exposure"] * rng.lognormal(0, 0.6, 8), (5, 8))
    expected = rng.normal(truth["effect"], truth["tau_effect"], (5, 1)) * xi + rng.normal(0, truth["tau_direct"], 8)
    table["beta_exposure"], table["beta_outcome"] = (
        (xi + sx * rng.normal(size=(5, 8))).ravel(),
        rng.normal(expected, sy).ravel(),
    )
    fit = bmr.MultiStudyModel(bmr.read_studies(table, same_scale=True), priors=META_PRIORS).sample(
        draws=300, retries=0, cores=1
    )
    return {name: np.mean(fit.draws[name] < value) for name, value in truth.items()}


STUDIES = {
    "Single study, Metropolis": lambda rng: single_study(rng, "metropolis"),
    "Single study, importance": lambda rng: single_study(rng, "importance"),
    "Multi-study": multi_study,
}


def ranks(study, replicates, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame([STUDIES[study](rng) for _ in range(replicates)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print("| Model | Parameter | In the 50% interval | In the 95% interval | Uniformity, p |\n" + "|---" * 5 + "|")
    passed = True
    for study in STUDIES:
        for name, values in ranks(study, args.replicates, args.seed).items():
            p = stats.kstest(values, "uniform").pvalue
            inside = " | ".join(f"{100 * np.mean(np.abs(values - 0.5) < level / 2):.1f}" for level in (0.5, 0.95))
            print(f"| {study} | {name} | {inside} | {p:.2f} |", flush=True)
            passed &= p >= 0.001
    sys.exit(not passed)


if __name__ == "__main__":
    main()
