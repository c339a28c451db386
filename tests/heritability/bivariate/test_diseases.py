"""The genetic correlation in samples that were chosen by disease."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesmr as bmr
from bayesmr.heritability.bivariate.scores import log_orthant
from benchmarks.rg_designs import DESIGNS, Population
from tests.posteriors import Reference, assert_reports

pytestmark = pytest.mark.usefixtures("one_thread")
SIZE, PREVALENCES = 250, (0.01, 0.01)


@pytest.fixture(scope="module")
def population():
    return Population(np.random.default_rng(1), SIZE, people=60_000, causal=200, other=400)


@pytest.fixture(scope="module")
def study(population):
    grm, traits, _ = population.study(np.random.default_rng(2), DESIGNS["shared, rg 0"])
    return grm, pd.DataFrame(traits, grm.people.index, ["gout", "lupus"])


@pytest.fixture(scope="module")
def model(study):
    return bmr.BivariateModel(*study, prevalence=PREVALENCES)


@pytest.mark.parametrize(("one", "other", "correlation"), [(0, 0, 0.5), (2, 1, -0.9), (-3, -2, 0.9), (-3, 3, 0.6)])
def test_orthants_are_scipys(one, other, correlation):
    expected = stats.multivariate_normal.cdf([one, other], cov=[[1, correlation], [correlation, 1]], abseps=1e-12)
    assert np.exp(log_orthant(np.array(one), np.array(other), correlation)) == pytest.approx(expected, rel=1e-4)


def test_scores_are_the_slopes_of_the_log_chance(small):
    traits = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, np.nan]])[np.arange(300) % 5]
    liabilities = bmr.BivariateModel(small.grm, traits, prevalence=(0.1, 0.03))._arrays.liabilities

    def log_chance(status, shift):
        if np.isnan(status[1]):
            return stats.norm.logcdf(stats.norm.ppf(0.1) + shift[0])
        sign = 2 * status - 1
        covariance = np.outer(sign, sign) * [[1, 0.4], [0.4, 1]]
        return stats.multivariate_normal.logcdf(sign * (stats.norm.ppf([0.1, 0.03]) + shift), cov=covariance)

    slopes = [[(log_chance(y, step) - log_chance(y, -step)) / 0.02 for step in 0.01 * np.eye(2)] for y in traits[:5]]
    np.testing.assert_allclose(liabilities.scores(0.4)[0][:5], slopes, atol=2e-3)


def test_in_separate_studies_each_heritability_is_pcgcs(population):
    grm, traits, _ = population.study(np.random.default_rng(3), DESIGNS["separate studies"])
    both = bmr.BivariateModel(grm, traits, prevalence=PREVALENCES).mle().estimates.loc["h2_liability_2"]
    alone = bmr.AnimalModel(grm, traits[:, 1], prevalence=0.01, pcs=0).mle().estimates.loc["h2_liability"]
    assert both.estimate == pytest.approx(alone.estimate, abs=0.01) and both.se == pytest.approx(alone.se, rel=0.15)


@pytest.mark.parametrize(
    "name", ["shared, common diseases", "both known in everyone", "trait in cases and controls", "half shared"]
)
def test_the_estimates_are_unbiased_with_the_errors_that_they_state(population, name):
    design, rng, errors = DESIGNS[name], np.random.default_rng(4), []
    for _ in range(12):
        slopes = bmr.BivariateModel(*population.study(rng, design)[:2], prevalence=design.prevalences)._arrays.slopes
        errors.append((slopes.estimates - [0.5, 0.5, 0.5 * design.rg]) / np.sqrt(slopes.covariance.diagonal()))
    assert np.abs(np.mean(errors, axis=0)).max() < 1 and 0.6 < np.std(errors) < 1.4


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("shared, rg 0", "share 250 of their controls"),
        ("half shared", "share 125 of their controls"),
        ("cases coded 0 for the other", "none of the cases have both"),
        ("trait in controls", "few or none of the cases"),
    ],
)
def test_a_design_is_recognised_with_no_prevalence(population, name, sign):
    fit = bmr.BivariateModel(*population.study(np.random.default_rng(5), DESIGNS[name])[:2]).mle()
    assert sign in fit.verdict["Sampling"].text and "1% is assumed" in fit.verdict["Prevalence"].text
    assert list(fit.estimates.index) == ["rg", "h2_1", "h2_2"]
    assert abs(fit.estimates.estimate.rg - DESIGNS[name].rg) < 3 * fit.estimates.se.rg < 0.6


def test_two_diseases_in_a_random_sample_keep_the_mixed_model(small):
    noisy = small.trait.to_numpy()[:, None] + np.random.default_rng(6).normal(size=(300, 2))
    assert "re" in bmr.BivariateModel(small.grm, 1 * (noisy > np.quantile(noisy, 0.7))).priors


def test_the_posterior_and_the_profile_are_those_of_the_normal_likelihood(model):
    fit, best = model.sample(), model.mle()
    h2 = np.linspace(0, 1, 121)[1::2]
    first, second, rg = np.meshgrid(h2, h2, np.linspace(-1, 1, 321)[1::2], indexing="ij")
    law = stats.multivariate_normal(fit.details["pcgc"], fit.details["pcgc_covariance"])
    log_density = law.logpdf(np.stack([first, second, rg * np.sqrt(first * second)], axis=-1))
    assert_reports(fit, "rg", Reference.of_grid(rg, log_density))
    assert_reports(fit, "h2_liability_2", Reference.of_grid(second, log_density), fit.draws["heritability"][..., 1])
    inside = rg[log_density > log_density.max() - 1.92]
    assert list(best.estimates.loc["rg", ["lower", "upper"]]) == pytest.approx([inside.min(), inside.max()], abs=0.015)
    pd.testing.assert_frame_equal(model.mle(backend="pymc").estimates, best.estimates, atol=1e-4)


def test_the_answer_depends_on_no_order_or_unit(population):
    grm, traits, sex = population.study(np.random.default_rng(7), DESIGNS["trait in cases and controls"])
    order = np.random.default_rng(8).permutation(len(sex))
    fit = bmr.BivariateModel(grm, traits, covariates=sex, prevalence=0.01).mle().estimates
    turned = np.column_stack([1e4 - 300 * traits[:, 1], traits[:, 0]])[order]
    again = bmr.BivariateModel(grm.subset(order), turned, covariates=5 * sex[order], prevalence=(None, 0.01)).mle()
    np.testing.assert_allclose(again.estimates.estimate, fit.estimate.to_numpy()[[0, 2, 1]] * [-1, 1, 1], atol=1e-3)


def test_a_prior_on_the_prevalence_widens_the_interval(study, model):
    unsure = bmr.BivariateModel(*study, prevalence={"gout": "Beta(2, 170)", "lupus": 0.01})
    assert unsure.sample().estimates.se.h2_liability_1 > 1.2 * model.sample().estimates.se.h2_liability_1
    with pytest.raises(bmr.InputError, match="uses no priors"):
        unsure.mle()


def test_cases_from_a_batch_of_their_own_fail_the_verdict(study):
    (grm, traits), batch = study, (study[1].gout == 1).to_numpy()
    fit = bmr.BivariateModel(grm.matrix + 0.02 * np.outer(batch, batch), traits.to_numpy(), prevalence=PREVALENCES)
    assert fit.mle().verdict["Heritability"].level == "failed"


def test_the_command_takes_prevalences_in_each_form_and_reports(study, run, save, tmp_path):
    bmr.write_grm(study[0], tmp_path / "grm")
    common = ["rg", "--grm", tmp_path / "grm", "--pheno", save("y", study[1] + 1, header=True), "--json"]
    forms = ["0.01 0.05", "0.01 --prevalence 0.05", "lupus=0.05 --prevalence gout=0.01"]
    first, *others = (run(*common, "--mle", "--prevalence", *form.split()).records[0]["estimates"] for form in forms)
    assert others == [first, first] and "h2_liability_2" in first
    for form, message in {"0.01": "both have two groups", "gout=0.01": "lupus is binary too", "1 5": "between"}.items():
        refused = run(*common, "--prevalence", *form.split())
        assert refused.exit_code == 2 and message in refused.stderr

    assert run(*common, "--save", tmp_path / "fit.nc").exit_code == 0
    bmr.write_report(fit := bmr.load(tmp_path / "fit.nc"), tmp_path / "fit.html")
    assert "250 cases and 250 controls for lupus" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    with pytest.raises(bmr.InputError, match="predicts nobody"):
        fit.posterior_predictive()


@pytest.mark.usefixtures("interpreted")
def test_the_export_comes_back(model):
    with model.to_pymc(rg=lambda: 0.0):
        idata = pm.sample(20, tune=0, step=pm.NUTS(max_treedepth=1), chains=1, random_seed=1, quiet=True)
    assert model.result_from(idata).extension == ["rg was replaced"]
    for arguments, message in ({"latent": True}, "no latent form"), ({"mean": lambda: 1.0}, "no mean"):
        with pytest.raises(bmr.InputError, match=message):
            model.to_pymc(**arguments)


def test_controls_under_two_ids_count_once_and_serve_both_studies():
    population = Population(np.random.default_rng(1), SIZE, people=60_000, causal=100, other=1200)
    grm, traits, _ = population.study(np.random.default_rng(10), DESIGNS["shared under other IDs"])
    fit = bmr.BivariateModel(grm, traits, prevalence=PREVALENCES).mle()
    assert fit.n == 3 * SIZE and (fit.tables["dropped"].step == "relatives").sum() == SIZE
    assert min(fit.details["people"]) > 1.3 * SIZE and abs(fit.estimates.estimate.rg) < 3 * fit.estimates.se.rg


def test_components_that_follow_status_are_not_fitted(study, model):
    fit = bmr.BivariateModel(*study, prevalence=PREVALENCES, pcs=10).mle()
    assert "follow case status" in fit.verdict["Ancestry"].text
    pd.testing.assert_frame_equal(fit.estimates, model.mle().estimates)
