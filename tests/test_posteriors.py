"""The tools that the statistical tests rest on, against answers in closed form."""

import numpy as np
import pytest
from scipy import stats

from tests.posteriors import LEVELS, Reference, assert_matches, integrate

NORMAL = Reference(stats.norm.ppf(LEVELS))


@pytest.fixture
def chains():
    return np.random.default_rng(0).standard_normal((4, 1000))


def test_right_draws_pass(chains):
    assert_matches(chains, NORMAL)


@pytest.mark.parametrize(("shift", "width"), [(0, 0.5), (0, 2), (0.5, 1), (-0.5, 1), (0, 0.8)])
def test_wrong_draws_fail(chains, shift, width):
    with pytest.raises(AssertionError, match="lie below the quantiles"):
        assert_matches(shift + width * chains, NORMAL)


def test_draws_too_few_to_tell_fail(chains):
    for draws, effective in [(chains[:, :15], np.inf), (chains[:, :15].repeat(60, axis=1), np.inf), (chains, 60)]:
        with pytest.raises(AssertionError, match="Too few effective draws"):
            assert_matches(draws, NORMAL, effective=effective)


def test_both_integrators_find_a_conjugate_posterior():
    exact, grid = stats.beta(2 + 7, 3 + 93), np.linspace(0.001, 0.999, 500)
    values, weights = integrate(lambda p: stats.binom.logpmf(7, 100, p), {"p": stats.beta(2, 3).ppf})
    weighted = Reference.of_weighted(values["p"], weights)
    assert np.all(np.abs(exact.cdf(weighted.quantiles) - LEVELS) < 5 * weighted.errors)
    assert weighted.errors.max() < 0.005
    assert exact.cdf(Reference.of_grid(grid, exact.logpdf(grid)).quantiles) == pytest.approx(LEVELS, abs=1e-3)
