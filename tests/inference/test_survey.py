"""The survey's integrators, on a posterior whose modes and masses are known."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from bayesmr.inference.sampling import Sampling
from bayesmr.inference.specification.numpy_density import numpy_log_density
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program
from bayesmr.inference.survey.exploration import Guesses, Survey
from bayesmr.inference.survey.importance import importance_sample
from bayesmr.inference.survey.metropolis import jump, metropolis_sample

NARROW, WIDE, NARROW_MASS = stats.norm(30, 0.01), stats.norm(0, 1), 0.3


def two_modes(xp, v):
    return np.logaddexp(np.log(NARROW_MASS) + NARROW.logpdf(v["x"]), np.log(1 - NARROW_MASS) + WIDE.logpdf(v["x"]))


@pytest.fixture
def survey():
    """From guesses that are several SDs off, and the wrong size."""
    program = Program((Parameter("x", Prior("Flat")), Parameter("other", Prior("Gamma", 2, 1))), two_modes, {})
    locations, scales = np.array([[10, 0], [2, 0], [30.04, 0]]), np.array([[15, 2], [0.5, 2], [0.03, 2]])
    density = partial(numpy_log_density, program, at_once=10_000)
    return Survey(program, density, Guesses(locations, scales, np.array([True, False])))


def assert_right(x, other):
    levels = NARROW_MASS * NARROW.cdf(x) + (1 - NARROW_MASS) * WIDE.cdf(x)
    assert stats.kstest(levels.ravel(), "uniform").statistic < 0.04
    assert stats.kstest(other.ravel(), stats.gamma(2).cdf).statistic < 0.05


@pytest.mark.parametrize("integrator", [metropolis_sample, importance_sample])
def test_each_mode_gets_its_mass_and_shape(survey, integrator):
    draws = integrator(survey, Sampling())
    assert draws.diagnostics.ok
    assert_right(draws["x"], draws["other"])


def test_jumps_mend_chains_that_never_left_one_mode(survey):
    rng = np.random.default_rng(1)
    stuck = np.stack([rng.normal(size=(4, 1000)), np.log(rng.gamma(2, size=(4, 1000)))], axis=-1)
    moved = survey.program.expand(jump(survey, stuck, rng)[0])
    assert_right(moved["x"], moved["other"])
