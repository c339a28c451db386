import dataclasses

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesmr as bmr
from bayesmr.inference.compiled.density import Density
from bayesmr.mr.single import likelihood
from bayesmr.simulate import SCENARIOS, summary_data
from models.single_study import single_study

POINT = {
    "effect": 0.25,
    "tau_direct": 0.7,
    "imbalance": 0.1,
    "invalid_odds": 0.3,
    "invalid_shift": 2.0,
    "invalid_log_spread": 0.9,
}


def quick(table, **options):
    return bmr.MRModel(table, **options).sample(integrator="importance")


@pytest.fixture(scope="module")
def fit():
    return bmr.MRModel(summary_data("one_outlier", random_seed=4), rho=0.1).sample(random_seed=3)


def test_the_likelihood_is_a_mixture_of_bivariate_normals():
    model = bmr.MRModel(summary_data("everything", random_seed=1)[:6], rho=-0.2)
    arrays, c = model.program.data, model.instruments.selection.threshold
    values = {name: np.array(value) for name, value in POINT.items()} | {
        "strength_logit": np.linspace(-1, 1, model.program.sizes[-1])
    }
    weights, variances = np.exp(likelihood.log_scale_weights(np, arrays | values)), 1 / (1 - arrays["shrinkage"])
    expected = np.zeros(6)
    for k, (x, sx, y, sy) in enumerate(zip(*model.data.arrays, strict=True)):
        for share, bias, direct in likelihood.groups(np, arrays | values, "robust"):
            for weight, variance in zip(weights, variances, strict=True):
                slope, xi = POINT["effect"] + bias, (variance - 1) * sx**2
                cross = -0.2 * sx * sy + slope * xi
                law = stats.multivariate_normal(
                    cov=[[sx**2 + xi, cross], [cross, sy**2 * (1 + direct) + slope**2 * xi]]
                )
                expected[k] += share * weight * law.pdf([x, y]) / (2 * stats.norm.sf(c / np.sqrt(variance)))
    assert weights.sum() == pytest.approx(1) and c > 5
    found = model.instruments.in_table_order(model.program.call(likelihood.log_likelihood, values))
    assert found == pytest.approx(np.log(expected))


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


def test_the_fast_form_equals_the_plain_model(agree):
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
    agree(ours.draws["effect"], plain["effect"])
    xi = plain["xi_in_se"].to_numpy().reshape(-1, 25)
    assert (ours.variants().xi / data.arrays[1]).to_numpy() == pytest.approx(xi.mean(axis=0), abs=0.12)
    assert (ours.variants().xi_sd / data.arrays[1]).to_numpy() == pytest.approx(xi.std(axis=0), abs=0.12)


def test_importance_sampling_agrees_with_nuts(fit):
    other = quick(fit.data)
    assert other.diagnostics.pareto_k < 0.7 and other.diagnostics.ok
    assert other.estimates.loc["effect"].to_numpy() == pytest.approx(
        fit.estimates.loc["effect"].to_numpy(), abs=0.25 * fit.estimates.se["effect"]
    )


@pytest.mark.parametrize("name", list(SCENARIOS)[:9])
def test_intervals_are_calibrated(name):
    rng = np.random.default_rng(list(name.encode()))
    rows = [
        quick(summary_data(name, random_seed=rng), rho=SCENARIOS[name].rho).estimates.loc["effect"] for _ in range(20)
    ]
    estimate, se, lower, upper = np.array(rows).T
    assert np.sum((lower < 0.3) & (upper > 0.3)) >= 16
    assert abs(np.mean((estimate - 0.3) / se)) < 1


@pytest.mark.parametrize("name", ["bmi_bmi", "cad_cad"])
def test_a_trait_causes_itself(shared, name):
    fit = bmr.MRModel(shared / f"mr/data/{name}.tsv").sample(draws=400, tune=200, retries=0)
    assert 0.8 < fit.estimates.lower["effect"] < 1 < fit.estimates.upper["effect"] < 1.3


def test_order_and_coding_change_nothing(fit):
    table = fit.data.table.sample(frac=1, random_state=1)
    table[["beta_exposure", "beta_outcome"]] *= np.resize([[1], [-1]], (10, 1))
    again = bmr.MRModel(table).sample(random_seed=3)
    assert again.estimates.equals(fit.estimates)
    assert again.variants().p_invalid.to_dict() == fit.variants().p_invalid.to_dict()


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_nothing(fit, agree, factor):
    table = fit.data.table.copy()
    table[["beta_outcome", "se_outcome"]] *= factor
    again = bmr.MRModel(table).sample()
    assert again.diagnostics.ok
    agree(again.draws["effect"] / factor, fit.draws["effect"])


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


def test_two_equal_camps_are_reported_as_two_modes():
    scenario = bmr.simulate.Scenario(
        16, lambda rng, count: np.full(count, 15.0), lambda rng, xi: 0.7 * xi * (np.arange(16) < 8)
    )
    table = summary_data(scenario, random_seed=1)
    assert any("two modes" in warning for warning in bmr.MRModel(table).sample(draws=500, retries=1).warnings)


def test_a_starved_fit_says_so(fit):
    assert "effective draws" in " ".join(bmr.MRModel(fit.data).sample(draws=20, tune=20, retries=0).warnings)
