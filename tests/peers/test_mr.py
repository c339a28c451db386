"""Against R's MendelianRandomization and metafor."""

import pytest

import bayesmr as bmr
from tests.peers.recipe import INPUTS

INDEPENDENT = ["clean", "directional", "weak"]


def read(name, **options):
    ld = INPUTS / "correlated_ld.tsv" if name == "correlated" else None
    return bmr.read_mr(INPUTS / f"{name}.tsv", ld=ld, **options)


def assert_equal(found, theirs):
    ours = {"estimate": found.estimate, "se": found.se} | found.details
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=1e-8)


@pytest.mark.parametrize("name", [*INDEPENDENT, "correlated"])
def test_ivw_and_egger(answers, name):
    data, theirs = read(name), answers["mr"][name]
    assert_equal(bmr.ivw(data, model="fixed"), theirs["ivw_fixed"])
    assert_equal(bmr.ivw(data), theirs["ivw_random"])
    assert_equal(bmr.egger(data), theirs["egger"])


@pytest.mark.parametrize("name", INDEPENDENT)
def test_allowances_for_weak_instruments(answers, name):
    data, theirs = read(name), answers["mr"][name]
    assert_equal(bmr.debiased_ivw(data), theirs["debiased_ivw"])
    assert bmr.egger(data).details["i2_gx"] == pytest.approx(theirs["i2_gx"], rel=1e-8)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_weighted_median(answers, name):
    ours, theirs = bmr.weighted_median(read(name), bootstrap=20_000), answers["mr"][name]["median"]
    assert ours.estimate == pytest.approx(theirs["estimate"], rel=1e-8)
    # Two bootstraps of 20,000 differ by 0.7%.
    assert ours.se == pytest.approx(theirs["se"], rel=0.04)


@pytest.mark.parametrize("name", ["clean", "directional"])
def test_weighted_mode(answers, name):
    data, theirs = read(name), answers["mr"][name]["mode"]
    ours, ratios = bmr.weighted_mode(data, bootstrap=20_000), bmr.wald_ratios(data).estimate
    # R looks for the peak on 512 points that span every ratio.
    assert ours.estimate == pytest.approx(theirs["estimate"], abs=(ratios.max() - ratios.min()) / 511)
    # Two bootstraps' median absolute deviations differ by 1.2%.
    assert ours.se == pytest.approx(theirs["se"], rel=0.06)


@pytest.mark.parametrize("name", ["few", "correlated"])
@pytest.mark.parametrize(("pleiotropy", "model"), [("none", "fixed"), ("balanced", "random")])
def test_maximum_likelihood(answers, name, pleiotropy, model):
    for theirs in answers["mle"][name]:
        fit = bmr.MRModel(read(name, rho=theirs["rho"]), pleiotropy=pleiotropy).mle()
        ours = dict(fit.summary().loc["effect"]) | fit.details["heterogeneity"]
        # These sets show no heterogeneity. Our balanced SE still allows for the exposure's errors.
        for key, value in theirs[model].items():
            assert ours[key] == pytest.approx(value, rel=2e-3 if (pleiotropy, key) == ("balanced", "se") else 1e-5)


def test_multivariable_ivw_and_egger(answers):
    table = bmr.MultivariableModel(INPUTS / "several.tsv").mle().compare()
    ivw, egger = answers["multivariable"]["ivw"], answers["multivariable"]["egger"]
    for column, intercept in [("estimate", "intercept"), ("se", "intercept_se")]:
        assert list(table.loc["Multivariable IVW", column]) == pytest.approx(ivw[column], rel=1e-8)
        expected = [*egger[column], egger[intercept]]
        assert list(table.loc["Multivariable MR-Egger", column]) == pytest.approx(expected, rel=1e-8)


def test_two_stage_meta_analysis(answers):
    fit, theirs = bmr.MultiStudyModel(INPUTS / "studies.tsv").sample(draws=100, retries=0), answers["meta"]
    for column in ("ivw", "ivw_se"):
        assert list(fit.studies()[column]) == pytest.approx(theirs[column], rel=1e-8)
    for method, model in [("Two-stage, fixed effect", "fixed"), ("Two-stage, random effects", "random")]:
        assert dict(fit.two_stage().loc[method, list(theirs[model])]) == pytest.approx(theirs[model], rel=1e-8)
