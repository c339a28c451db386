import numpy as np
import pandas as pd
import pytest
from scipy import linalg

from bayesmr.heritability.bivariate.model import BivariateModel


@pytest.fixture(scope="module")
def two_traits(small):
    rng, (values, vectors) = np.random.default_rng(3), np.linalg.eigh(small.matrix)
    genetic = (vectors * np.sqrt(values.clip(0))) @ rng.multivariate_normal([0, 0], [[0.6, 0.2], [0.2, 0.5]], 300)
    traits = genetic + rng.multivariate_normal([0, 0], [[0.4, -0.1], [-0.1, 0.5]], 300)
    return pd.DataFrame(traits * [1, 20], small.trait.index, ["one", "other"])


def dense_bivariate(small, traits, dense_reml):
    present = traits.notna().to_numpy().T.ravel()
    stacked, design = traits.to_numpy().T.ravel()[present], np.kron(np.eye(2), np.ones((300, 1)))[present]

    def log_likelihood(vg_1, vg_2, genetic, ve_1, ve_2, residual):
        covariance = np.kron([[vg_1, genetic], [genetic, vg_2]], small.matrix)
        covariance += np.kron([[ve_1, residual], [residual, ve_2]], np.eye(300))
        return dense_reml(covariance[present][:, present], design, stacked)

    return log_likelihood


@pytest.mark.parametrize(("last", "first"), [(300, 0), (220, 60), (150, 150)], ids=["same", "overlapping", "separate"])
def test_no_step_improves_on_bivariate_reml(small, two_traits, dense_reml, last, first):
    traits = two_traits.copy()
    traits.iloc[last:, 0], traits.iloc[:first, 1] = np.nan, np.nan
    fit, log_likelihood = BivariateModel(small.grm, traits).mle(), dense_bivariate(small, traits, dense_reml)
    assert fit.details["in_both"] == last - first and ("re" in fit.estimates.index) == (last > first)
    names = ["vg_1", "vg_2", "genetic_covariance", "ve_1", "ve_2", "residual_covariance"]
    point, errors = fit.estimates.reindex(names).fillna(0)[["estimate", "se"]].to_numpy().T
    best = log_likelihood(*point)
    for step in np.vstack([np.diag(errors), -np.diag(errors)]) / 50:
        vg_1, vg_2, genetic, *_ = point + step
        assert genetic**2 > vg_1 * vg_2 or log_likelihood(*(point + step)) <= best + 1e-9
    assert -1 <= fit.estimates.lower.rg <= fit.estimates.estimate.rg <= fit.estimates.upper.rg <= 1


def test_bivariate_posterior_needs_no_reweighting_to_the_dense_likelihood(small, two_traits):
    fit = BivariateModel(small.grm, two_traits).sample(random_seed=1)
    contrasts = linalg.null_space(np.ones((1, 300)))
    values, vectors = np.linalg.eigh(contrasts.T @ small.matrix @ contrasts)
    one, other = (vectors.T @ contrasts.T @ two_traits.to_numpy()).T
    draws = {name: array.reshape(4000, -1) for name, array in fit.draws.values.items()}
    first, second = (draws["vg"][:, [k]] * values + draws["ve"][:, [k]] for k in (0, 1))
    between = draws["genetic_covariance"] * values + draws["residual_covariance"]
    determinant = first * second - between**2
    squares = (second * one**2 - 2 * between * one * other + first * other**2) / determinant
    # The sampler's density is the likelihood times the Jacobians of its interval transforms.
    jacobian = np.log(np.hstack([draws["h2"] * (1 - draws["h2"]), 1 - draws["rg"] ** 2, 1 - draws["re"] ** 2]))
    exact = -0.5 * (np.log(determinant) + squares).sum(axis=1) + jacobian.sum(axis=1)
    weights = np.exp(exact - fit.draws.statistics["lp"].ravel() - np.median(exact - fit.draws.statistics["lp"].ravel()))
    for series in (draws["rg"][:, 0], *draws["h2"].T):
        assert abs(np.average(series, weights=weights) - series.mean()) < 0.05 * series.std()
    assert fit.diagnostics.ok and weights.std() < 0.3


def test_rg_command(small, two_traits, run, save):
    path = save("y", two_traits.assign(flipped=-two_traits.other, again=3 * two_traits.one), header=True)
    common = ["rg", "--grm", small.prefix, "--pheno", path, "--mle", "--json"]
    rg = run(*common).records[0]["estimates"]["rg"]
    flipped = run(*common, "--traits", "flipped", "one").records[0]["estimates"]["rg"]
    assert [flipped["estimate"], flipped["upper"]] == pytest.approx([-rg["estimate"], -rg["lower"]], abs=1e-3)
    for traits, message in ((["one", "again"], "same trait"), (["one", "1"], "two different"), (["one", "x"], "'x'")):
        refused = run(*common, "--traits", *traits)
        assert refused.exit_code == 2 and message in refused.stderr


def test_a_traits_h2_is_the_same_beside_any_mixture_of_it_and_another(small, two_traits):
    mixed = two_traits.assign(other=two_traits.one + two_traits.other / 150)
    assert mixed.corr().one.other > 0.99
    plain, close = (BivariateModel(small.grm, traits).mle().estimates.loc["h2_1"] for traits in (two_traits, mixed))
    np.testing.assert_allclose(close, plain, atol=0.005)


def test_ancestry_is_fitted_by_default_and_fails_reml(small, two_traits):
    group = np.where(np.arange(300) < 150, 1.0, -1.0)
    matrix, shifted = small.matrix + 0.1 * np.outer(group, group), two_traits + np.outer(group, [3, 60])
    model = BivariateModel(matrix, shifted.to_numpy())
    fit, told = model.sample(), BivariateModel(matrix, shifted.to_numpy(), covariates=group).mle()
    assert fit.details["covariates"] == ["PC1"] and told.verdict["Ancestry"].level == "passed"
    assert abs(fit.estimates.estimate.rg - told.estimates.estimate.rg) < told.estimates.se.rg
    reml = model.mle()
    assert reml.verdict["Ancestry"].level == "failed" and not reml.details["covariates"]
