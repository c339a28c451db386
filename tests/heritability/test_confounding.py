"""Ancestry, close relatives, frequency and LD: the default allows for each, and REML's verdict says when it should."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import softmax

import bayesmr as bmr
from bayesmr.genotypes.grm.ld_scores import ld_scores
from models.weighted import weighted

pytestmark = pytest.mark.usefixtures("one_thread")


def standard(values):
    return (values - values.mean()) / values.std()


def heritable(rng, dosages, h2, causal=slice(None)):
    z = (dosages - dosages.mean(axis=0))[:, causal] / dosages.std(axis=0)[causal]
    return h2**0.5 * standard(z @ rng.normal(size=z.shape[1]))


@functools.cache
def two_ancestries():
    rng, group = np.random.default_rng(1), np.arange(600) % 2
    frequency = rng.uniform(0.2, 0.8, 3000) + rng.normal(0, 0.03, (2, 3000))
    return rng.binomial(2, frequency[group]), group


@functools.cache
def siblings(people=1000):
    """A quarter of the SNPs are in blocks of three copies. The trait has h2 = 0.3 and c2 = 0.3."""
    rng = np.random.default_rng(2)
    parents = rng.random((people // 2, 1, 2, 2, 1100)) < rng.uniform(0.1, 0.5, 1100)
    passed = np.where(rng.random((people // 2, 2, 2, 1100)) < 0.5, parents[:, :, :, 0], parents[:, :, :, 1])
    dosages = passed.sum(axis=2).reshape(people, -1)
    dosages = np.hstack([dosages[:, :100].repeat(3, axis=1), dosages[:, 100:]]).astype(float)
    shared, own = rng.normal(size=people // 2).repeat(2), rng.normal(size=people)
    return dosages, heritable(rng, dosages, 0.3) + 0.3**0.5 * shared + 0.4**0.5 * own


@functools.cache
def uneven_ld():
    """Half of the SNPs are in blocks of three copies. The trait has h2 = 0.5, all from the others."""
    rng = np.random.default_rng(3)
    dosages = rng.binomial(2, rng.uniform(0.1, 0.5, 2000), (1500, 2000)).astype(float)
    dosages = np.hstack([dosages[:, :500].repeat(3, axis=1), dosages[:, 500:]])
    return dosages, heritable(rng, dosages, 0.5, slice(1500, None)) + 0.5**0.5 * rng.normal(size=1500)


def test_ld_scores_count_copies_whatever_the_ancestry_and_the_order_of_snps():
    rng, group = np.random.default_rng(4), np.arange(800) % 2
    dosages = rng.binomial(2, rng.uniform(0.2, 0.8, (2, 500))[group])
    genotypes = bmr.open_genotypes(np.hstack([dosages[:, :100].repeat(3, axis=1), dosages[:, 100:]]))
    genotypes.variants[["chromosome", "position"]] = pd.DataFrame({"a": "1", "b": 50_000 * np.arange(700)})
    scores, order = ld_scores(bmr.implicit_grm(genotypes)), rng.permutation(700)
    assert (np.median(scores[:300]), np.median(scores[300:])) == pytest.approx((3, 1), abs=0.1)
    assert ld_scores(bmr.implicit_grm(genotypes.select(variants=order))) == pytest.approx(scores[order], abs=1e-4)


@pytest.mark.parametrize("route", [bmr.compute_grm, bmr.implicit_grm])
def test_the_default_fits_ancestry_and_reml_fails_without_it(route):
    dosages, group = two_ancestries()
    status = 1.0 * (np.random.default_rng(5).random(600) < np.where(group, 0.7, 0.3))
    model = bmr.AnimalModel(route(dosages), status, prevalence=0.05, weights="equal")
    told = bmr.AnimalModel(route(dosages), status, prevalence=0.05, factors=group, pcs=0, weights="equal").mle()
    fit, reml = model.sample(), model.mle()
    assert fit.details["ancestry_axes"] == 1 and fit.verdict["Ancestry"].level == "note"
    assert fit.details["pcgc"] == pytest.approx(told.details["pcgc"], abs=0.03)
    assert reml.details["covariates"] == [] and reml.details["pcgc"] > 0.5
    assert (reml.verdict["Ancestry"].level, told.verdict["Ancestry"].level) == ("failed", "passed")


def test_ancestry_that_separates_cases_from_controls_fails():
    dosages, group = two_ancestries()
    fit = bmr.AnimalModel(bmr.compute_grm(dosages), group, prevalence=0.05).sample()
    assert fit.verdict["Ancestry"].level == "failed"


def test_a_rare_diseases_own_signal_is_not_fitted_as_ancestry():
    cohort = bmr.simulate.simulate_cohort(1500, 1500, h2=0.8, prevalence=0.001, random_seed=1)
    grm = bmr.compute_grm(cohort.genotypes)
    fit = bmr.AnimalModel(grm, cohort.phenotype, prevalence=0.001).sample()
    assert fit.details["ancestry_axes"] == 0 and "vanishes within each" in fit.verdict["Ancestry"].text
    assert fit.estimates.estimate["h2_liability"] == pytest.approx(0.8, abs=0.12)


def test_siblings_shared_environment_is_not_heritability():
    dosages, trait = siblings()
    model = bmr.AnimalModel(bmr.compute_grm(dosages), trait)
    fit, reml = model.sample(), model.mle()
    assert fit.details["relative_pairs"] == 500 and "assuming that SNPs" in fit.headline
    assert fit.estimates.estimate[["h2", "c2"]].tolist() == pytest.approx([0.3, 0.3], abs=0.1)
    assert fit.estimates.estimate["h2_lee"] == pytest.approx(reml.estimates.estimate["h2"], abs=0.01)
    assert reml.estimates.lower["h2"] > 0.3 and reml.verdict["Relatives"].level == "failed"


def test_relatives_likeness_alone_is_no_evidence_of_heritability():
    rng = np.random.default_rng(6)
    traits = rng.normal(size=(500, 3)).repeat(2, axis=0) + 0.8 * rng.normal(size=(1000, 3))
    grm = bmr.compute_grm(siblings()[0])
    default, ignoring = (
        pd.DataFrame(bmr.AnimalModel(grm, trait, relatives=choice).arrays.tests() for trait in traits.T)
        for choice in ("component", "ignore")
    )
    assert default.p_value.min() > 0.01 > ignoring.p_value.max()
    assert abs(default.h2_unconstrained.mean()) < 0.07


def test_a_breeding_population_keeps_its_answer():
    rng = np.random.default_rng(7)
    parents = rng.binomial(2, rng.uniform(0.1, 0.5, 1000), (2, 20, 1000)).repeat(15, axis=1)
    dosages = rng.binomial(1, parents / 2).sum(axis=0)
    trait = heritable(rng, dosages, 0.5) + 0.5**0.5 * rng.normal(size=300)
    fit = bmr.AnimalModel(bmr.open_genotypes(dosages), trait).sample()
    paper = bmr.AnimalModel(
        bmr.open_genotypes(dosages), trait, pcs=0, relatives="ignore", weights="equal", population="unrelated"
    ).sample()
    assert fit.estimates.equals(paper.estimates) and fit.verdict["Design"].level == "note" and not fit.warnings
    assert "c2" in bmr.AnimalModel(bmr.open_genotypes(dosages), trait, population="unrelated").priors


def test_weights_are_learned_from_genotypes_by_either_route():
    dosages, trait = uneven_ld()
    model = bmr.AnimalModel(bmr.open_genotypes(dosages), trait)
    fit, reml = model.sample(), model.mle()
    found = fit.estimates
    assert found.lower["h2"] < 0.5 < found.upper["h2"] and found.upper["h2_lee"] < 0.5 and found.lower["ld_slope"] > 0.7
    assert "assuming" not in fit.headline and reml.verdict["Frequency and LD"].level == "failed"
    enrichment = fit.tables["dependence"].loc["ld_score", "estimate"]
    assert enrichment.tolist() == pytest.approx([2, 2, 0, 0], abs=0.35)
    other = bmr.AnimalModel(bmr.implicit_grm(2 - dosages), 100 * trait).sample().estimates
    assert other.estimate["h2"] == pytest.approx(found.estimate["h2"], abs=0.2 * found.se["h2"])


def test_a_diseases_weights_are_learned_by_regression_on_weighted_grms():
    dosages, trait = uneven_ld()
    status = 1.0 * (trait > np.median(trait))
    model = bmr.AnimalModel(bmr.open_genotypes(dosages), status, prevalence=0.5)
    features = model.trait.sample.related.features
    z, pairs = (dosages - dosages.mean(axis=0)) / dosages.std(axis=0), np.tril_indices(len(status), -1)
    weights = np.ones(len(features)), features.maf * (1 - features.maf), 1 / features.ld_score
    weights = *weights, np.log(features.ld_score)
    grms = np.column_stack([((z * np.array(each / each.sum())) @ z.T)[pairs] for each in weights])
    slopes = np.linalg.lstsq(grms - grms.mean(axis=0), np.outer(*[standard(status)] * 2)[pairs])[0]
    (estimate, se), reml = model.arrays.pcgc, model.mle()
    assert estimate == pytest.approx(slopes.sum() * np.pi / 2, abs=0.2 * se) and abs(estimate - 0.5) < 2 * se
    assert reml.estimates.upper["h2_liability"] < 0.5 and reml.verdict["Frequency and LD"].level == "failed"


def test_the_likelihood_is_the_plain_statements_over_the_posterior():
    dosages, trait = siblings(300)
    model = bmr.AnimalModel(bmr.open_genotypes(dosages), trait)
    related, program = model.trait.sample.related, model.program
    close = np.zeros((300, 300), dtype=bool)
    close[model.relatives.first, model.relatives.second] = True
    scores, information = related.features["ld_score"].to_numpy(), program.data["slope_information"]
    plain = weighted(dosages, scores, trait, np.ones((300, 1)), close | close.T, information)
    exported = model.to_pymc(log_variance=lambda: pm.Flat("log_variance"))
    exact = plain.compile_fn([plain.datalogp, plain.varlogp], inputs=plain.value_vars, mode="FAST_COMPILE")
    ours = exported.compile_fn(exported.datalogp, inputs=exported.value_vars, mode="FAST_COMPILE")
    usual = {"h2": 0.55, "log_variance": 0, "frequency_slope": -0.8, "ld_slope": 0.5, "c2": 0.12}
    steps = np.random.default_rng(8).normal(size=(300, 5))
    points = program.flatten(usual) + steps * [0.8, 0.11, 0.9, 0.8, 1]
    named = [dict(zip((x.name for x in plain.value_vars), point, strict=True)) for point in points]
    values = program.expand(points)
    fast = program.call(program.log_likelihood, values)
    assert np.ptp([ours(point) for point in named[:10]] - fast[:10]) < 1e-6

    # The same points, weighted by either likelihood, give the two posteriors.
    likelihood, prior = np.transpose([exact(point) for point in named])
    theirs, mine = (softmax(np.nan_to_num(x, nan=-np.inf) + prior + (steps**2).sum(1) / 2) for x in (likelihood, fast))
    assert 1 / (theirs @ theirs) > 50
    for name in usual:
        sd, our_sd = (np.cov(values[name], aweights=weights) ** 0.5 for weights in (theirs, mine))
        assert abs((theirs - mine) @ values[name]) < 0.5 * sd and our_sd == pytest.approx(sd, rel=0.2)
