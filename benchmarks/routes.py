"""Do the compiled backend and PyMC's own functions give the same answers, for every model?

    python benchmarks/routes.py [MODEL ...]

Posteriors: for each parameter and derived value, the share of PyMC's draws below five quantiles of the compiled
ones, in Monte Carlo SEs. MLEs: the largest difference in any estimate, SE or limit, in that quantity's SEs.
"""

import sys
import time

import arviz as az
import numpy as np
import pandas as pd

import bayesmr as bmr
from bayesmr import simulate

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
MOST_MONTE_CARLO_SES = 4.5  # Over some 400 comparisons, chance alone exceeds this under 1% of the time.
MOST_MLE_SES = 0.01


def models():
    cohort = simulate.simulate_cohort(300, 400, h2=0.5, random_seed=1)
    grm = bmr.compute_grm(cohort.genotypes)
    halves = [bmr.compute_grm(cohort.genotypes, chromosomes=some) for some in ("1-11", "12-22")]
    other = cohort.phenotype + np.random.default_rng(1).normal(size=300)
    files = simulate.gene_region((20, 12), direct=9, random_seed=1)
    return {
        "single": bmr.MRModel(simulate.summary_data(random_seed=1)),
        "meta": bmr.MultiStudyModel(simulate.study_data(variants=5, studies=4, random_seed=1)),
        "multivariable": bmr.MultivariableModel(simulate.multivariable_data(variants=30, own=4, random_seed=1)),
        "region": bmr.RegionModel(
            bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference)
        ),
        "animal": bmr.AnimalModel(grm, cohort.phenotype),
        "partition": bmr.PartitionModel(halves, cohort.phenotype),
        "bivariate": bmr.BivariateModel(grm, pd.DataFrame({"one": cohort.phenotype, "other": other})),
    }


def monte_carlo_ses(one, other):
    """The worst of `LEVELS`, for two sets of draws shaped (chain, draw)."""
    shares = np.mean(other.reshape(-1, 1) < np.quantile(one, LEVELS), axis=0)
    counts = np.array([[az.ess(x, method="quantile", prob=level) for level in LEVELS] for x in (one, other)], float)
    return np.max(np.abs(shares - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) * (1 / counts).sum(axis=0)))


def columns(draws):
    return np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)


def compare(model):
    posteriors, seconds = {}, {}
    for backend in ("compiled", "pymc"):
        model.sample(backend=backend, draws=10, tune=10, retries=0)  # So that the times leave out compiling.
        started = time.process_time()
        posteriors[backend] = model.sample(backend=backend)
        seconds[f"{backend} CPU s"] = time.process_time() - started
    compiled, public = posteriors.values()
    pairs = [
        pair
        for name, draws in compiled.draws.values.items()
        for pair in zip(columns(draws), columns(public.draws[name]), strict=True)
    ]
    maxima = {backend: model.mle(backend=backend) for backend in posteriors}
    one, other = (fit.estimates for fit in maxima.values())
    differences = (one - other).abs().div(one.se.fillna(one.estimate.abs().clip(1e-12)), axis=0)
    row = {
        "quantities": len(pairs),
        "posterior": max(monte_carlo_ses(*pair) for pair in pairs),
        "mle": differences.max(axis=None),
        "attempts": f"{compiled.diagnostics.attempts}, {public.diagnostics.attempts}",
    }
    as_asked = all(fits[backend].backend == backend for fits in (posteriors, maxima) for backend in fits)
    agree = row["posterior"] < MOST_MONTE_CARLO_SES and row["mle"] < MOST_MLE_SES and one.isna().equals(other.isna())
    return row | seconds | {"passed": as_asked and agree and compiled.diagnostics.ok and public.diagnostics.ok}


if __name__ == "__main__":
    every = models()
    table = pd.DataFrame.from_dict({name: compare(every[name]) for name in sys.argv[1:] or every}, orient="index")
    print(table.to_string(float_format="{:.3g}".format))
    sys.exit(not table.passed.all())
