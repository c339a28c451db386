import numpy as np
import pytest

from bayesmr.errors import InputError
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.spectrum import lanczos_solver, solvers


def both(grm, trait, **options):
    return [AnimalModel(grm, trait, spectrum=method, **options).mle() for method in ("exact", "lanczos")]


def assert_within_the_promised_error(truth, fit):
    assert fit.details["spectrum"] == "lanczos" and fit.details["spectrum_error"] <= 0.05
    errors = (fit.estimates - truth.estimates).div(truth.estimates.se, axis=0)
    assert abs(errors.loc["h2"]).max() < 0.05


def test_unrelated_people_with_covariates(small):
    truth, fit = both(small.grm, small.trait, covariates=small.covariates)
    assert_within_the_promised_error(truth, fit)
    np.testing.assert_allclose(fit.fixed_effects, truth.fixed_effects, rtol=0.01, atol=0.002)
    people, expected = fit.genetic_values, truth.genetic_values
    assert (abs(people.genetic_value - expected.genetic_value) / expected.genetic_value_se).max() < 0.05
    assert np.median(abs(people.genetic_value_se / expected.genetic_value_se - 1)) < 0.03


@pytest.mark.parametrize("noise", [0, 1, 10])
def test_families(families, noise):
    trait = families.trait + noise * np.random.default_rng(noise).standard_normal(600)
    assert_within_the_promised_error(*both(families.grm, trait))


def test_a_nearly_singular_covariance_is_not_mistaken_for_a_settled_one(monkeypatch):
    monkeypatch.setattr(solvers, "MOST_PEOPLE_FOR_EXACT", 0)
    rng = np.random.default_rng(0)
    values, vectors = np.geomspace(1e-4, 10, 400), np.linalg.qr(rng.standard_normal((400, 400)))[0]
    matrix, trait = (vectors * values) @ vectors.T, vectors @ (np.sqrt(values + 1e-3) * rng.standard_normal(400))
    truth, fit = (AnimalModel(matrix, trait, spectrum=method).mle().estimates for method in ("exact", "auto"))
    assert abs(fit - truth).loc["h2"].max() < 0.05 * truth.se.h2


def test_a_pedigree_matrix_with_few_distinct_eigenvalues():
    matrix = np.kron(np.eye(100), (np.eye(4) + 1) / 2)
    trait = np.linalg.cholesky(matrix + np.eye(400)) @ np.random.default_rng(0).standard_normal(400)
    assert_within_the_promised_error(*both(matrix, trait))


def test_auto_turns_to_the_exact_spectrum_when_lanczos_falls_short(families, monkeypatch):
    monkeypatch.setattr(solvers, "MOST_PEOPLE_FOR_EXACT", 0)
    assert AnimalModel(families.grm, families.trait).mle().details["spectrum"] == "lanczos"
    monkeypatch.setattr(lanczos_solver, "_STEPS", (1, 2))
    assert AnimalModel(families.grm, families.trait).mle().details["spectrum"] == "exact"
    forced = AnimalModel(families.grm, families.trait, spectrum="lanczos").mle()
    assert any("accurate only to" in warning for warning in forced.warnings)


def test_an_exact_spectrum_that_will_not_fit_is_refused(small, monkeypatch):
    monkeypatch.setattr(solvers, "BYTES_A_PAIR", 10**9)
    with pytest.raises(InputError, match=r"needs 90.0 TB.*lanczos"):
        AnimalModel(small.grm, small.trait, spectrum="exact").mle()
