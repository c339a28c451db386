"""The multivariable posterior, against the model written as one dense normal for each variant."""

import numpy as np
import pytest
from scipy import stats

import bayesmr as bmr
from bayesmr.simulate import multivariable_data
from tests.posteriors import Reference, assert_reports, integrate, law, normal_log_density

TRAITS = ["x1", "x2", "outcome"]
CORRELATION = np.array([[1, 0.4, -0.2], [0.4, 1, 0], [-0.2, 0, 1]])


def plain_posterior(table, threshold, priors):
    beta, se = (table[[f"{kind}_{trait}" for trait in TRAITS]].to_numpy() for kind in ("beta", "se"))
    z = beta / se
    # The prior on the covariance of xi / se is in terms of the principal axes of the whitened exposure estimates.
    root = np.linalg.cholesky(CORRELATION[:2, :2])
    _, lengths, axes = np.linalg.svd(z[:, :2] @ np.linalg.inv(root).T / np.sqrt(len(z)), full_matrices=False)
    axes = root @ axes.T * np.maximum(lengths, 1)

    def log_likelihood(effect, strength, alignment, tau_direct):
        factor = axes @ (strength[:, None] * np.eye(2) + alignment[:, None, None] * [[0, 0], [1, 0]])
        on_outcome = (effect[:, None] * se[:, :2] / se[:, 2:]) @ factor
        on_exposures = np.repeat(factor[:, None], len(z), axis=1)
        loading = np.concatenate([on_exposures, on_outcome[:, :, None]], axis=2)
        covariance = loading @ loading.mT + CORRELATION + tau_direct[:, None, None, None] ** 2 * np.diag([0, 0, 1])
        # The model takes the two exposures' chances of passing the threshold as independent.
        first, second = 2 * stats.norm.sf(threshold / np.sqrt(1 + (factor**2).sum(axis=2))).T
        return normal_log_density(z, covariance).sum(axis=1) - len(z) * np.log(first + second - first * second)

    laws = {name: law(prior) for name, prior in priors.items()}
    return integrate(log_likelihood, laws, {"effect": 2, "strength": 2}, points=20_000)


@pytest.mark.parametrize(("variants", "selection"), [(20, "independent"), (40, 1e-4)])
def test_the_posterior_is_the_plain_models(variants, selection):
    threshold = 0 if selection == "independent" else stats.norm.isf(selection / 2)
    table = multivariable_data(variants=variants, own=3, tau_direct=1, threshold=threshold, random_seed=1)
    correlations = {("x1", "x2"): CORRELATION[0, 1], ("x1", "outcome"): CORRELATION[0, 2]}
    model = bmr.MultivariableModel(bmr.read_multivariable(table, correlations=correlations, selection=selection))
    fit, (values, weights) = model.sample(), plain_posterior(table, threshold, model.priors)
    for k, name in enumerate(["effect_x1", "effect_x2"]):
        assert_reports(fit, name, Reference.of_weighted(values["effect"][:, k], weights), fit.draws["effect"][..., k])
    assert_reports(fit, "tau_direct", Reference.of_weighted(values["tau_direct"], weights))
