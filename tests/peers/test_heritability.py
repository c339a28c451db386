"""REML from the genotypes, against gaston's and GEMMA's on PLINK's relationship matrices."""

import pytest
from numpy.testing import assert_allclose

import bayesmr as bmr
from tests.peers.recipe import INPUTS

COHORT, TRAITS, COVARIATES = INPUTS / "cohort", INPUTS / "traits.tsv", INPUTS / "covariates.tsv"


@pytest.fixture(scope="module")
def fits():
    halves = [bmr.compute_grm(COHORT, chromosomes=half) for half in ("1-11", "12-22")]
    return {
        "one": bmr.AnimalModel(bmr.compute_grm(COHORT), TRAITS, trait="height", covariates=COVARIATES).mle(),
        "two": bmr.PartitionModel(halves, TRAITS, trait="height", covariates=COVARIATES).mle(),
    }


@pytest.mark.parametrize("grms", ["one", "two"])
def test_variances(answers, fits, grms):
    gaston, gemma = answers["gaston"][grms], answers["gemma"][grms]
    ours = fits[grms].tables["gcta"][: len(gaston["variances"])]
    assert_allclose(ours.Variance, gaston["variances"], rtol=1e-4)
    assert fits[grms].details["log_likelihood"] == pytest.approx(gaston["log_likelihood"], abs=1e-4)
    assert_allclose(ours.Variance, gemma["variances"], rtol=1e-4)
    assert_allclose(ours.SE, gemma["se"], rtol=1e-4)


@pytest.mark.parametrize("grms", ["one", "two"])
def test_fixed_effects_and_genetic_values(answers, fits, grms):
    ours, theirs = fits[grms], answers["gaston"][grms]
    assert_allclose(ours.fixed_effects.estimate, theirs["fixed_effects"], rtol=1e-4)
    if grms == "one":
        assert_allclose(ours.fixed_effects.se, theirs["fixed_effects_se"], rtol=1e-4)
    assert_allclose(ours.genetic_values.genetic_value, theirs["genetic_values"], atol=1e-4)


def test_two_traits(answers):
    fit = bmr.BivariateModel(bmr.compute_grm(COHORT), TRAITS, traits=["height", "weight"], covariates=COVARIATES).mle()
    ours, theirs = fit.summary().estimate, answers["gemma"]["bivariate"]
    assert_allclose(ours[["vg_1", "genetic_covariance", "vg_2"]], theirs["Vg"], atol=1e-4)
    assert_allclose(ours[["ve_1", "residual_covariance", "ve_2"]], theirs["Ve"], atol=1e-4)
