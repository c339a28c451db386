"""How near a default fit's pointwise log likelihood is to the exact one.

python benchmarks/h2_loo.py
"""

import sys
import time

import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

import bayesmr as bmr

DESIGNS = [("one GRM", 200), ("one GRM", 2500), ("two GRMs", 1000), ("two traits", 500)]
EVERY = 250
MOST_ERROR = 0.5
"""In the sum over people, as a mean over draws: about the error in elpd."""


def build(design, people):
    cohort = bmr.simulate.simulate_cohort(people, 2200, h2=0.5, random_seed=1)
    if design == "two GRMs":
        halves = [bmr.compute_grm(cohort.genotypes, chromosomes=some) for some in ("1-11", "12-22")]
        return bmr.PartitionModel(halves, cohort.phenotype)
    grm = bmr.compute_grm(cohort.genotypes)
    if design == "one GRM":
        return bmr.AnimalModel(grm, cohort.phenotype)
    noise = np.random.default_rng(1).standard_normal(people)
    return bmr.BivariateModel(grm, pd.DataFrame({"first": cohort.phenotype, "second": cohort.phenotype + noise}))


def measure(design, people):
    model, uncompiled = build(design, people), {"mode": "FAST_COMPILE"}
    fit, start = model.sample(), time.process_time()
    some = fit.idata.isel(draw=slice(0, None, EVERY))
    seconds, exported = time.process_time() - start, model.to_pymc()
    exact = pm.compute_log_likelihood(
        some, model=exported, extend_inferencedata=False, progressbar=False, compile_kwargs=uncompiled
    )
    errors = (some["log_likelihood"]["phenotype"] - exact["phenotype"]).to_numpy()
    return {"idata, CPU s": seconds, "error in a term": errors.std(), "error in the sum": errors.sum(axis=2).mean()}


if __name__ == "__main__":
    with threadpool_limits(1):
        table = pd.DataFrame({design: measure(*design) for design in DESIGNS}).T
    print(table.round(4))
    sys.exit(int(table["error in the sum"].abs().max() > MOST_ERROR))
