"""The default single-study posterior, against its plain statement."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmr as bmr
from bayesmr.simulate import summary_data
from models.robust import robust
from tests.posteriors import Reference, assert_reports, at_many_points, integrate, law

# A scenario's number of variants, the correlation of its errors, and the p-value that chose its variants.
DESIGNS = {
    "one_outlier": (10, 0.0, "independent"),
    "overlap": (20, -0.3, "independent"),
    "everything": (12, -0.2, 5e-8),
}
# Importance sampling checks its precision in the effect's tails alone. With a few seeds in a hundred it has too few
# draws of tau_direct or invalid_share near zero, and errs there as so many independent draws would.
EFFECTIVE_BESIDE_THE_EFFECT = 600


@functools.cache
def analysis(design):
    """The package's model, the plain one's log density by class and variant, and its weighted posterior."""
    variants, rho, selection = DESIGNS[design]
    table = summary_data(design, random_seed=4)[:variants]
    model = bmr.MRModel(bmr.read_mr(table, rho=rho, selection=selection))
    threshold = 0 if selection == "independent" else stats.norm.isf(selection / 2)
    statement = robust(*model.data.arrays, rho=rho, threshold=threshold)
    plain = at_many_points(statement, "log_density_by_class")

    def log_likelihood(**values):
        return special.logsumexp(plain(values)[0], axis=1).sum(axis=1)

    priors = {name: law(prior) for name, prior in model.priors.items()}
    return model, plain, *integrate(log_likelihood, priors, {"strength_logit": model.program.sizes[-1]})


@pytest.mark.parametrize("design", DESIGNS)
def test_each_variants_likelihood_is_the_plain_models(design):
    model, plain, *_ = analysis(design)
    fit = model.sample(integrator="importance")
    expected = special.logsumexp(plain({name: fit.draws[name][0] for name in model.priors})[0], axis=1)
    np.testing.assert_allclose(fit.idata.log_likelihood["beta_outcome"][0], expected, atol=1e-8)


@pytest.mark.parametrize("integrator", ["metropolis", "importance"])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_posterior_is_the_plain_models(design, integrator):
    model, plain, values, weights = analysis(design)
    fit = model.sample(integrator=integrator)
    assert fit.draws.integrator == integrator
    ratio = np.hypot(1, np.exp(values["invalid_log_spread"]))
    valid = (1 - values["outlier_share"]) * (1 - values["invalid_fraction"] * ratio / (1 + ratio))
    values = values | {"invalid_share": 1 - valid}
    for name in ("effect", "tau_direct", "invalid_share"):
        effective = np.inf
        if integrator == "importance":
            effective = fit.diagnostics.ess_bulk if name == "effect" else EFFECTIVE_BESIDE_THE_EFFECT
        assert_reports(fit, name, Reference.of_weighted(values[name], weights), effective=effective)

    likely = weights > 1e-9
    chances = 1 - special.softmax(plain({name: values[name][likely] for name in model.priors})[0], axis=1)[:, 0]
    mean = weights[likely] @ chances
    sd = np.sqrt(weights[likely] @ (chances - mean) ** 2)
    # Each side has at least 400 effective draws, so this is over five SEs.
    assert np.all(np.abs(fit.variants().p_invalid - mean) < 0.3 * sd + 1e-3)


def test_a_screen_reports_that_posterior():
    model, *_ = analysis("overlap")
    pairs = pd.concat({"pair": model.data.table}, names=["pair"]).reset_index(level=0)
    row = bmr.screen(pairs, "pair", selection="independent").loc["pair"]
    expected = model.sample(integrator="importance").summary().loc["effect"]
    assert list(row[expected.index]) == list(expected)
