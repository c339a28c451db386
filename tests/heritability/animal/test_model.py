import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.matrix import as_grm
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.registry import load
from bayesmr.simulate.cohort import simulate_cohort


@pytest.fixture(scope="module")
def model(small):
    return AnimalModel(small.grm, small.trait, covariates=small.covariates)


@pytest.fixture(scope="module")
def reml(model):
    return model.mle()


@pytest.fixture(scope="module")
def posterior(model):
    return model.sample(random_seed=1)


@pytest.fixture(scope="module")
def log_likelihood(small, dense_reml):
    return lambda vg, ve: dense_reml(vg * small.matrix + ve * np.eye(300), small.design, small.trait.to_numpy())


def test_reml_maximises_the_dense_likelihood(reml, log_likelihood):
    best = optimize.minimize(lambda point: -log_likelihood(*np.exp(point)), [-1, -1])
    assert reml.estimates.estimate[["vg", "ve"]].to_numpy() == pytest.approx(np.exp(best.x), rel=1e-4)
    assert reml.details["log_likelihood"] == pytest.approx(-best.fun, abs=1e-5)
    null = optimize.minimize_scalar(lambda ve: -log_likelihood(0, ve), bounds=(0.1, 5))
    ratio = 2 * (null.fun - best.fun)
    assert reml.details["likelihood_ratio"] == pytest.approx(ratio, abs=1e-4)
    assert reml.details["p_value"] == pytest.approx(stats.chi2.sf(ratio, 1) / 2, rel=1e-3)


def test_profile_limits_are_where_the_dense_likelihood_has_fallen(reml, log_likelihood, small):
    mean_diagonal = small.matrix.diagonal().mean()
    fixing = {
        "vg": lambda limit, free: (limit, free),
        "ve": lambda limit, free: (free, limit),
        "h2": lambda limit, free: (limit * free / mean_diagonal, (1 - limit) * free),
    }
    for name, variances in fixing.items():
        for limit in reml.estimates.loc[name, ["lower", "upper"]]:
            best = optimize.minimize_scalar(
                lambda free, limit=limit, variances=variances: -log_likelihood(*variances(limit, free)),
                bounds=(0.01, 3),
                options={"xatol": 1e-3},
            )
            assert reml.details["log_likelihood"] + best.fun == pytest.approx(1.9207, abs=2e-3)


def test_effects_solve_the_mixed_model_equations(reml, small):
    vg, ve = reml.estimates.estimate[["vg", "ve"]]
    trait, design, genetic = small.trait.to_numpy(), small.design, vg * small.matrix
    inverse = np.linalg.inv(genetic + ve * np.eye(300))
    covariance = np.linalg.inv(design.T @ inverse @ design)
    projection = inverse - inverse @ design @ covariance @ design.T @ inverse
    fixed, people = reml.fixed_effects, reml.genetic_values
    assert list(fixed.index) == ["intercept", "age", "site=b", "site=c"]
    np.testing.assert_allclose(fixed.estimate, covariance @ design.T @ inverse @ trait, atol=1e-5)
    np.testing.assert_allclose(fixed.se, np.sqrt(covariance.diagonal()), rtol=1e-5)
    np.testing.assert_allclose(people.genetic_value, genetic @ projection @ trait, atol=1e-5)
    np.testing.assert_allclose(people.genetic_value_se**2, np.diag(genetic - genetic @ projection @ genetic), rtol=1e-4)

    inverse = np.linalg.inv(genetic[1:, 1:] + ve * np.eye(299))
    effects = np.linalg.solve(design[1:].T @ inverse @ design[1:], design[1:].T @ inverse @ trait[1:])
    predicted = design[0] @ effects + genetic[0, 1:] @ inverse @ (trait[1:] - design[1:] @ effects)
    assert people.loo_prediction.iloc[0] == pytest.approx(predicted, abs=1e-5)


def test_posterior_is_that_of_the_plain_model(posterior, small):
    import arviz as az
    import pymc as pm

    from models.animal import animal_model

    centred = small.design[:, 1:] - small.design[:, 1:].mean(axis=0)
    with animal_model(small.matrix, small.trait.to_numpy(), centred):
        plain = pm.sample(5000, chains=2, cores=1, random_seed=1, progressbar=False).posterior
    for name in ("h2", "vg", "ve"):
        error = np.hypot(az.mcse(plain[name].to_numpy()), az.mcse(posterior.draws[name]))
        assert abs(plain[name].mean() - posterior.draws[name].mean()) < 5 * error
        assert posterior.draws[name].std() == pytest.approx(float(plain[name].std()), rel=0.15)
    people, fixed = posterior.genetic_values, posterior.fixed_effects.iloc[1:]
    for name, mean, sd in (
        ("genetic_value", people.genetic_value, people.genetic_value_se),
        ("fixed_effects", fixed.estimate, fixed.se),
    ):
        draws = plain[name].to_numpy().reshape(10_000, -1)[:, -len(mean) :]
        assert (abs(draws.mean(axis=0) - mean) / sd).max() < 0.2
        np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.12)


def test_same_seed_same_draws_and_a_saved_fit_is_whole(model, posterior, reml, tmp_path):
    np.testing.assert_array_equal(model.sample(random_seed=1).draws["h2"], posterior.draws["h2"])
    for fit in (posterior, reml):
        fit.save(tmp_path / "fit.nc")
        again = load(tmp_path / "fit.nc")
        assert type(again) is type(fit) and str(again) == str(fit) and again.details == fit.details
        pd.testing.assert_frame_equal(again.genetic_values, fit.genetic_values, check_index_type=False)


@pytest.mark.parametrize("seed", range(3))
def test_h2_depends_on_no_unit_order_or_grm_scale(small, reml, seed):
    rng = np.random.default_rng(seed)
    units, scale, order = 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(-2, 2), rng.permutation(300)
    grm = as_grm(scale * small.matrix[order][:, order], small.grm.people[order])
    covariates = small.covariates.assign(age=(small.covariates.age + 1e5) / units).sample(frac=1, random_state=seed)
    trait = ((small.trait + 1000) * units).sample(frac=1, random_state=seed + 1)
    fit = AnimalModel(grm, trait, covariates=covariates).mle()
    factors = np.array([[1], [units**2 / scale], [units**2]])
    np.testing.assert_allclose(fit.estimates, reml.estimates * factors, rtol=1e-4)
    genetic_values = fit.genetic_values.genetic_value.reindex(small.trait.index) / units
    np.testing.assert_allclose(genetic_values, reml.genetic_values.genetic_value, atol=1e-4)


def test_noise_gives_an_interval_that_reaches_zero(small):
    rng = np.random.default_rng(0)
    models = [AnimalModel(small.grm, rng.standard_normal(300)) for _ in range(6)]
    model = min(models, key=lambda model: model.mle().details["h2_unconstrained"])
    posterior, reml, free = model.sample(), model.mle(), model.mle(constrained=False)
    assert posterior.estimates.lower.h2 < 0.01 and "no evidence" in posterior.headline
    assert reml.estimates.loc["h2", ["estimate", "lower"]].tolist() == [0, 0] and reml.estimates.upper.h2 > 0
    assert free.estimates.estimate.h2 == pytest.approx(reml.details["h2_unconstrained"], abs=1e-3)
    assert free.estimates.estimate.h2 < 0 and free.estimates.lower.vg < free.estimates.estimate.vg
    assert posterior.tables["prior_sensitivity"].estimate["Beta(3, 1)"] > posterior.estimates.estimate.h2


def test_a_wholly_genetic_trait_gives_a_one_sided_interval_and_a_warning(small):
    model = AnimalModel(small.grm, small.matrix @ np.random.default_rng(0).standard_normal(300))
    for fit in (model.mle(), model.sample()):
        assert fit.estimates.lower.h2 > 0.9 and fit.estimates.upper.h2 > 0.99 and fit.estimates.se.h2 < 0.1
        assert any("confounding" in warning for warning in fit.warnings)


def test_a_grm_without_information_returns_the_prior():
    model = AnimalModel(np.eye(100), np.random.default_rng(0).standard_normal(100))
    fit = model.sample()
    assert "not identified" in fit.headline
    assert fit.estimates.loc["h2", ["estimate", "lower", "upper"]].tolist() == pytest.approx(
        [0.5, 0.025, 0.975], abs=0.04
    )
    with pytest.raises(InputError, match="not identified"):
        model.mle()


def test_an_indefinite_grm_is_fitted_as_it_is(dense_reml):
    cohort = simulate_cohort(250, 200, h2=0.4, missing=0.2, random_seed=2)
    grm, trait = compute_grm(cohort.genotypes), cohort.phenotype.to_numpy()
    assert np.linalg.eigvalsh(grm.matrix)[0] < -0.2
    model = AnimalModel(grm, cohort.phenotype)
    reml, posterior = model.mle(), model.sample()
    best = optimize.minimize(
        lambda point: -dense_reml(point[0] * grm.matrix + point[1] * np.eye(250), np.ones((250, 1)), trait),
        [0.3, 0.7],
        bounds=[(0.05, 0.6), (0.45, 1.5)],
    )
    assert reml.estimates.estimate[["vg", "ve"]].to_numpy() == pytest.approx(best.x, rel=2e-2)
    assert posterior.diagnostics.ok and any("indefinite" in note for note in posterior.notes)


def test_a_prior_can_be_replaced_and_is_shown(small, posterior):
    model = AnimalModel(small.grm, small.trait, covariates=small.covariates, priors={"h2": "Uniform(0, 0.2)"})
    assert "h2 ~ Uniform(lower=0, upper=0.2)" in repr(model)
    assert model.sample().draws["h2"].max() < 0.2 < posterior.estimates.estimate.h2
