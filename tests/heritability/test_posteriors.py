"""Each heritability posterior, against the restricted likelihood written out in NumPy.

The priors are the defaults: uniform on heritabilities, shares and correlations, and flat on log variances.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import bayesmr as bmr
from tests.posteriors import LEVELS, Reference, assert_matches, assert_reports, integrate


def midpoints(lower, upper, count):
    return np.linspace(lower, upper, 2 * count + 1)[1::2]


def rotated(matrix, design, traits):
    """The traits' contrasts that are free of the covariates and independent, and the GRM's variance along each."""
    contrasts = linalg.null_space(design.T)
    eigenvalues, vectors = np.linalg.eigh(contrasts.T @ matrix @ contrasts)
    return eigenvalues, vectors.T @ contrasts.T @ np.asarray(traits)


def animal_grid(matrix, design, trait, most_h2=1.0):
    """h2, the total variance and their log posterior, on a grid."""
    eigenvalues, values = rotated(matrix / matrix.diagonal().mean(), design, trait)
    h2 = midpoints(0, most_h2, 300)[:, None]
    variance = np.mean(values**2) * np.exp(midpoints(-1, 1, 300))
    relative = h2 * eigenvalues + 1 - h2
    determinant = np.log(relative).sum(axis=1, keepdims=True) + len(values) * np.log(variance)
    return h2, variance, -0.5 * (determinant + (values**2 / relative).sum(axis=1, keepdims=True) / variance)


def eq_23(prevalence, case_share):
    density = stats.norm.pdf(stats.norm.isf(prevalence))
    return (prevalence * (1 - prevalence) / density) ** 2 / (case_share * (1 - case_share))


@pytest.fixture(scope="module")
def status(small):
    return (small.trait > small.trait.median()).astype(int)


@pytest.mark.parametrize("heritable", [True, False])
def test_one_grm(small, heritable):
    trait = small.trait if heritable else small.trait * 0 + np.random.default_rng(0).standard_normal(300)
    fit = bmr.AnimalModel(small.grm, trait, covariates=small.covariates).sample()
    h2, variance, log_density = animal_grid(small.matrix, small.design, trait)
    expected = {"h2": h2, "vg": h2 * variance / small.matrix.diagonal().mean(), "ve": (1 - h2) * variance}
    for name, values in expected.items():
        assert_reports(fit, name, Reference.of_grid(values, log_density))


def test_a_screen_of_traits(small):
    row = bmr.screen_traits(small.grm, small.trait.to_frame(), covariates=small.covariates).loc["height"]
    fit = bmr.AnimalModel(small.grm, small.trait, covariates=small.covariates).sample()
    assert list(row[["h2", "h2_se", "h2_lower", "h2_upper"]]) == pytest.approx(list(fit.summary().loc["h2"]))


def test_the_liability_scale(small, status):
    model, factor = bmr.AnimalModel(small.grm, status, prevalence=0.3), eq_23(0.3, status.mean())
    fit = model.sample()
    h2, _, log_density = animal_grid(small.matrix, np.ones((300, 1)), status)
    assert_reports(fit, "h2_liability_lee", Reference.of_grid(factor * h2, log_density))

    # Without covariates, PCGC is the regression over pairs times the same factor. Its SE has a test of its own.
    estimate, se = model.mle(constrained=False).summary().loc["h2_liability", ["estimate", "se"]]
    standard, pairs = stats.zscore(status.to_numpy(), ddof=1), np.tril_indices(300, -1)
    slope = stats.linregress(small.matrix[pairs], np.outer(standard, standard)[pairs]).slope
    assert estimate == pytest.approx(factor * slope * small.matrix.diagonal().mean(), rel=1e-3)
    truncated = stats.truncnorm(-estimate / se, (1 - estimate) / se, estimate, se)
    assert_reports(fit, "h2_liability", Reference(truncated.ppf(LEVELS)))


def test_two_grms(small, status):
    grms = bmr.partition_grms(small.genotypes, np.where(np.arange(660) < 220, "first", "rest"))
    fit = bmr.PartitionModel(grms, status, covariates=small.covariates, prevalence=0.5).sample()
    first, rest = (grm.matrix.astype(float) / grm.matrix.diagonal().mean() for grm in grms.values())
    shares = midpoints(0, 1, 40)
    grids = [animal_grid(share * first + (1 - share) * rest, small.design, status) for share in shares]
    h2, log_density = grids[0][0], np.hstack([np.logaddexp.reduce(grid[2], axis=1, keepdims=True) for grid in grids])
    log_density -= 2 * np.log(220 * (1 - shares) + 440 * shares)  # The prior, from exponential weights.
    assert_reports(fit, "h2", Reference.of_grid(h2, log_density))
    for k, share in enumerate([shares, 1 - shares]):
        assert_matches(fit.draws["h2_part"][..., k], Reference.of_grid(h2 * share, log_density))


def test_two_traits(small):
    noise = np.random.default_rng(3).standard_normal((2, 300))
    genetic = linalg.sqrtm(small.matrix + 1e-4 * np.eye(300)) @ noise[0]
    traits = pd.DataFrame({"height": small.trait, "other": 0.4 * small.trait + genetic + noise[1]})
    fit = bmr.BivariateModel(small.grm, traits, covariates=small.covariates).sample()
    eigenvalues, values = rotated(small.matrix / small.matrix.diagonal().mean(), small.design, traits)
    one, other = (values / values.std(axis=0)).T

    def log_likelihood(h2, log_variance, rg, re):
        vg, ve = h2 * np.exp(log_variance), (1 - h2) * np.exp(log_variance)
        first, second = (vg[:, [k]] * eigenvalues + ve[:, [k]] for k in (0, 1))
        between = np.outer(rg * np.sqrt(vg.prod(axis=1)), eigenvalues) + (re * np.sqrt(ve.prod(axis=1)))[:, None]
        determinant = first * second - between**2
        squares = (second * one**2 - 2 * between * one * other + first * other**2) / determinant
        return -0.5 * (np.log(determinant) + squares).sum(axis=1)

    share, signed = stats.uniform(0, 1).ppf, stats.uniform(-1, 2).ppf
    priors = {"h2": share, "log_variance": signed, "rg": signed, "re": signed}
    points, weights = integrate(log_likelihood, priors, {"h2": 2, "log_variance": 2}, points=20_000)
    for name in ("rg", "re"):
        assert_reports(fit, name, Reference.of_weighted(points[name], weights))
    for k, name in enumerate(["h2_1", "h2_2"]):
        assert_reports(fit, name, Reference.of_weighted(points["h2"][:, k], weights), fit.draws["h2"][..., k])
