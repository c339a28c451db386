import dataclasses

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayesmr as bmr
from bayesmr.inference.compiled.density import Density
from bayesmr.simulate import summary_data
from models.single_study import single_study
from tests.posteriors import Reference, assert_matches, assert_reports


def quick(table, **options):
    return bmr.MRModel(table, **options).sample(integrator="importance")


@pytest.fixture(scope="module")
def fit():
    return bmr.MRModel(summary_data("one_outlier", random_seed=4), rho=0.1).sample(random_seed=3)


def test_the_compiled_density_is_the_pymc_models():
    model = bmr.MRModel(summary_data("confounded", random_seed=1))
    program, exported = model.program, model.to_pymc()
    point = np.random.default_rng(0).normal(0.2, 0.3, sum(program.sizes))

    def model_point(x):
        return program.flatten(program.expand(x))

    jacobian = [(model_point(point + step) - model_point(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))]
    parts = np.split(model_point(point), np.cumsum(program.sizes)[:-1])
    named = {
        variable.name: part if variable.ndim else part[0]
        for variable, part in zip(exported.value_vars, parts, strict=True)
    }
    expected = exported.compile_logp(mode="FAST_COMPILE")(named) + np.linalg.slogdet(jacobian)[1]
    assert Density(program)(point)[0] == pytest.approx(expected, abs=1e-5)
    assert Density(program).at(point)[0] == pytest.approx(expected, abs=1e-5)


def test_the_fast_form_equals_the_plain_model():
    data = bmr.read_mr(summary_data("weak", random_seed=2)[:25], rho=0.3, selection="independent")
    model = bmr.MRModel(data, pleiotropy="none")
    ours, arrays = model.sample(), model.program.data
    # The grid's first scale is exactly zero, which a sampler of xi can only approach.
    sd = np.sqrt(np.maximum(arrays["shrinkage"] / (1 - arrays["shrinkage"]), 0.03))
    priors = {"effect_scale": model.priors["effect"].arguments["sigma"], "strength_offset": arrays["strength_offset"]}
    with single_study(*data.arrays, rho=0.3, strength_sd=sd, **priors):
        plain = pm.sample(
            2000, chains=4, random_seed=1, quiet=True, progressbar=False, nuts={"target_accept": 0.9}
        ).posterior
    assert_reports(ours, "effect", Reference.of_chains(plain["effect"]))
    xi = plain["xi_in_se"].to_numpy().reshape(-1, 25)
    assert (ours.variants().xi / data.arrays[1]).to_numpy() == pytest.approx(xi.mean(axis=0), abs=0.12)
    assert (ours.variants().xi_sd / data.arrays[1]).to_numpy() == pytest.approx(xi.std(axis=0), abs=0.12)


@pytest.mark.parametrize(("name", "margin"), [("bmi_bmi", 0.2), ("cad_cad", 0.7)])
def test_a_trait_causes_itself(shared, name, margin):
    """The second set's mean F is 1.4, so a little pleiotropy would go a long way."""
    effect = quick(shared / f"mr/data/{name}.tsv").estimates.loc["effect"]
    assert 1 - margin < effect.lower < 1 < effect.upper < 1 + margin


@pytest.mark.parametrize("name", ["ldl_cad_5", "bmi_chd_harmonised"])
def test_known_causes_are_found(shared, name):
    assert quick(shared / f"mr/data/{name}.tsv").estimates.lower["effect"] > 0


def test_order_and_coding_change_nothing(fit):
    table = fit.data.table.sample(frac=1, random_state=1)
    table[["beta_exposure", "beta_outcome"]] *= np.resize([[1], [-1]], (10, 1))
    again = bmr.MRModel(table).sample(random_seed=3)
    assert again.estimates.equals(fit.estimates)
    assert again.variants().p_invalid.to_dict() == fit.variants().p_invalid.to_dict()


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_nothing(fit, factor):
    table = fit.data.table.copy()
    table[["beta_outcome", "se_outcome"]] *= factor
    again = bmr.MRModel(table).sample()
    assert again.diagnostics.ok
    assert_matches(again.draws["effect"] / factor, Reference.of_chains(fit.draws["effect"]))


def test_the_outlier_is_named(fit):
    variants = fit.variants()
    assert fit.diagnostics.ok
    assert variants.p_invalid["rs1"] > 0.99 and variants.p_invalid.drop("rs1").max() < 0.4
    outlier = variants.loc["rs1"]
    assert outlier.direct_effect == pytest.approx(
        outlier.beta_outcome - 0.3 * outlier.beta_exposure, abs=2.5 * outlier.se_outcome
    )


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_can_check_the_fit(fit):
    assert az.loo(fit.idata, pointwise=True).elpd_i.idxmin() == "rs1"
    assert az.psense_summary(fit.idata, var_names=["effect"]).loc["effect", "prior"] < 0.2
    tree = fit.posterior_predictive()
    replicates = tree.posterior_predictive["beta_outcome"]
    z = (tree.observed_data["beta_outcome"] - replicates.median(("chain", "draw"))) / fit.data.arrays[3]
    assert np.abs(z[1:]).max() < 3.5 < np.abs(z[0])


def test_prior_draws_respect_the_selection(three):
    model = bmr.MRModel(three, priors={"effect": "Normal(2, 0.01)"}, pleiotropy="none")
    drawn = model.prior_predictive(2000).prior_predictive
    x, y = drawn["beta_exposure"].to_numpy().ravel(), drawn["beta_outcome"].to_numpy().ravel()
    assert np.abs(x).min() > 5.45 * 0.01 and x @ y / (x @ x) == pytest.approx(2, abs=0.03)


def test_priors_are_visible_and_replaceable(fit):
    assert all(f"{name}" in repr(bmr.MRModel(fit.data)) for name in fit.priors)
    pinned = bmr.MRModel(fit.data, priors={"effect": "StudentT(4, 0.25, 0.001)"}).sample()
    assert pinned.estimates.estimate["effect"] == pytest.approx(0.25, abs=0.001)
    with pytest.raises(dataclasses.FrozenInstanceError):
        bmr.MRModel(fit.data).pleiotropy = "none"


def test_one_variant_works(three):
    effect = quick(three[2:]).estimates.loc["effect"]
    wald = bmr.wald_ratios(bmr.read_mr(three[2:])).iloc[0]
    assert effect.estimate == pytest.approx(0.5, abs=0.01)
    assert 1 < (effect.upper - effect.lower) / (wald.upper - wald.lower) < 1.5


def test_two_camps_are_two_modes_whatever_the_integrator_and_seed():
    camps = bmr.simulate.Scenario(
        40, lambda rng, count: np.full(count, 15.0), lambda rng, xi: 0.7 * xi * (np.arange(40) < 20)
    )
    model = bmr.MRModel(summary_data(camps, random_seed=1))
    ways = [{}, {"random_seed": 7}, {"integrator": "importance"}, {"integrator": "nuts", "draws": 400, "retries": 0}]
    fits = [model.sample(**way) for way in ways]
    assert len({fit.verdict["Two modes"].text for fit in fits}) == 1
    shares = [np.mean(fit.draws["effect"] < 0.65) for fit in fits]
    assert np.ptp(shares) < 0.1 and 0.1 < shares[0] < 0.9


@pytest.mark.parametrize("z", [60, 300, 30_000])
def test_one_huge_outlier_costs_nothing(z):
    table = summary_data("clean", random_seed=2)
    without = bmr.MRModel(table[1:]).sample()
    table.loc[0, "beta_outcome"] = z * table.se_outcome[0]
    fit = bmr.MRModel(table).sample()
    assert fit.draws.integrator == "metropolis" and fit.diagnostics.ok
    difference = (fit.estimates - without.estimates).loc["effect"] / without.estimates.se["effect"]
    assert np.abs(difference).max() < 0.5


def test_the_verdict_says_when_the_answer_rests_on_the_pleiotropy_model():
    clean, confounded = (bmr.MRModel(summary_data(name, random_seed=1)) for name in ("clean", "confounded"))
    for model, level in [(clean, "passed"), (confounded, "warning")]:
        assert [fit.verdict["Pleiotropy model"].level for fit in (model.sample(), model.mle())] == [level] * 2
    fit = clean.sample()
    share = fit.estimates.lower["effect"] / fit.estimates.estimate["effect"]
    assert f"if {share:.0%} of the effect" in fit.verdict["Shared pleiotropy"].text


def test_a_starved_fit_says_so(fit):
    assert "effective draws" in " ".join(bmr.MRModel(fit.data).sample(draws=20, tune=20, retries=0).warnings)
