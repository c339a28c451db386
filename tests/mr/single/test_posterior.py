"""The default single-study posterior, against the model written out in NumPy in the data's own units."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmr as bmr
from bayesmr.simulate import summary_data
from tests.posteriors import Reference, assert_reports, integrate, law

# A scenario's number of variants, the correlation of its errors, and the p-value that chose its variants.
DESIGNS = {
    "one_outlier": (10, 0.0, "independent"),
    "overlap": (20, -0.3, "independent"),
    "everything": (12, -0.2, 5e-8),
}
# Importance sampling checks its precision in the effect's tails alone. With a few seeds in a hundred it has too few
# draws of tau_direct or invalid_share near zero, and errs there as so many independent draws would.
EFFECTIVE_BESIDE_THE_EFFECT = 600


class RobustModel:
    """Variant k has X ~ N(xi, sx^2) and Y ~ N(slope xi + direct, sy^2), with errors correlated by rho.

    xi / sx is a mixture of zero-mean normals. A variant is valid or invalid, and each class has its own slope and its
    own variance of direct effects. Variants are reported only if |X| / sx passes a threshold.
    """

    def __init__(self, table, rho, selection):
        self.x, self.sx, self.y, self.sy = (
            table[name].to_numpy() for name in ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
        )
        self.rho = rho
        threshold = 0 if selection == "independent" else stats.norm.isf(selection / 2)
        # The variances of X / sx, which go on until one is at least half the largest square.
        variances = [1, 2, 4, 8, 32]
        while variances[-1] < np.max((self.x / self.sx) ** 2) / 2:
            variances.append(4 * variances[-1])
        passing = 2 * stats.norm.sf(threshold / np.sqrt(variances))
        # Their prior weights centre on the root of the chance of passing, and those with next to none are left out.
        usual = np.sqrt(passing / passing.max())
        self.variances, self.passing, self.usual = (np.array(v)[usual > 1e-3] for v in (variances, passing, usual))

    def strength_weights(self, strength_logit):
        left, weights = 1, []
        for j, logit in enumerate(strength_logit.T):
            taken = special.expit(logit + np.log(self.usual[j] / self.usual[j + 1 :].sum()))
            weights.append(left * taken)
            left = left * (1 - taken)
        return [*weights, left]

    def densities(self, effect, tau_direct, imbalance, invalid_odds, invalid_shift, invalid_log_spread, strength_logit):
        """Of each variant's estimates and its being valid, and invalid: shaped (class, point, variant)."""
        share, residual_sd = invalid_odds / (1 + invalid_odds), np.hypot(1, tau_direct)
        # The slope that moves a typical variant by one outcome SE.
        unit = np.mean(np.maximum(self.x**2, self.sx**2) / self.sy**2) ** -0.5
        valid_slope = effect + imbalance * np.hypot(tau_direct, 4.5 * share) * unit
        invalid_slope = valid_slope + invalid_shift * residual_sd * unit
        invalid_sd = np.hypot(tau_direct, np.exp(invalid_log_spread) * residual_sd)
        classes = np.array([(1 - share, valid_slope, tau_direct), (share, invalid_slope, invalid_sd)])
        chance, slope, direct_sd = classes.transpose(1, 0, 2)[..., None]
        total = 0
        weights = self.strength_weights(strength_logit)
        for weight, variance, passing in zip(weights, self.variances, self.passing, strict=True):
            xi = (variance - 1) * self.sx**2
            xx = xi + self.sx**2
            xy = slope * xi + self.rho * self.sx * self.sy
            yy = slope**2 * xi + (1 + direct_sd**2) * self.sy**2
            determinant = xx * yy - xy**2
            distance = (yy * self.x**2 - 2 * xy * self.x * self.y + xx * self.y**2) / determinant
            total = total + weight[:, None] / passing * np.exp(-distance / 2) / (2 * np.pi * np.sqrt(determinant))
        return chance * total

    def log_likelihood(self, **parameters):
        with np.errstate(divide="ignore"):
            return np.log(self.densities(**parameters).sum(axis=0)).sum(axis=1)


@functools.cache
def analysis(design):
    """The package's model, the plain one, and the plain one's posterior as values and weights."""
    variants, rho, selection = DESIGNS[design]
    table = summary_data(design, random_seed=4)[:variants]
    model, plain = bmr.MRModel(bmr.read_mr(table, rho=rho, selection=selection)), RobustModel(table, rho, selection)
    priors = {name: law(prior) for name, prior in model.priors.items()}
    return model, plain, *integrate(plain.log_likelihood, priors, {"strength_logit": len(plain.variances) - 1})


@pytest.mark.parametrize("design", DESIGNS)
def test_each_variants_likelihood_is_the_plain_models(design):
    model, plain, *_ = analysis(design)
    fit = model.sample(integrator="importance")
    expected = plain.densities(**{name: fit.draws[name][0] for name in model.priors}).sum(axis=0)
    np.testing.assert_allclose(fit.idata.log_likelihood["beta_outcome"][0], np.log(expected), atol=1e-8)


@pytest.mark.parametrize("integrator", ["nuts", "importance"])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_posterior_is_the_plain_models(design, integrator):
    model, plain, values, weights = analysis(design)
    fit = model.sample(integrator=integrator)
    assert (fit.diagnostics.pareto_k is None) == (integrator == "nuts"), "Importance sampling fell back on NUTS."
    values = values | {"invalid_share": values["invalid_odds"] / (1 + values["invalid_odds"])}
    for name in ("effect", "tau_direct", "invalid_share"):
        effective = np.inf
        if integrator == "importance":
            effective = fit.diagnostics.ess_bulk if name == "effect" else EFFECTIVE_BESIDE_THE_EFFECT
        assert_reports(fit, name, Reference.of_weighted(values[name], weights), effective=effective)

    likely = weights > 1e-9
    valid, invalid = plain.densities(**{name: values[name][likely] for name in model.priors})
    chances = invalid / (valid + invalid)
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
