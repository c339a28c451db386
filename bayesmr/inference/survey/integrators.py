"""Survey a posterior, and then draw from it by the integrator that was asked for."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.backends import COMPILED
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.sampling import Draws, Sampling, sample_from
from bayesmr.inference.specification.numpy_density import numpy_log_density
from bayesmr.inference.specification.program import Program
from bayesmr.inference.survey.exploration import Guesses, Survey
from bayesmr.inference.survey.importance import importance_sample
from bayesmr.inference.survey.metropolis import jump, metropolis_sample
from bayesmr.inference.survey.weights import resample

INTEGRATORS = ("metropolis", "importance", "nuts")
_NUMBERS_AT_ONCE = 100_000
_MOST_COORDINATES = 40
"""With more, no proposal comes near enough to the posterior."""


def sample_modes(program: Program, guesses: Guesses, asked: Sampling) -> tuple[Draws, Survey | None]:
    """Draws, and the survey if it succeeded.

    Where their checks fail, importance sampling gives way to Metropolis, and that to NUTS.
    Without a survey, NUTS starts at the best guess.
    """
    small = sum(program.sizes) <= _MOST_COORDINATES
    survey = Survey(program, _log_density(program, asked.backend), guesses) if small else None
    if survey is None or not survey.complete:
        return sample_from(program, partial(_near_guesses, guesses), asked), None
    own = copy(survey)  # The integrators go on with it by the seed.
    draws = importance_sample(own, asked) if asked.integrator == "importance" else None
    if draws is None and asked.integrator != "nuts":
        draws = metropolis_sample(own, asked)

    def starts(rng: np.random.Generator, chains: int) -> Floats:
        return own.points[resample(own.weights, chains, rng)]

    return draws or sample_from(program, starts, asked, partial(jump, own)), survey


def _near_guesses(guesses: Guesses, rng: np.random.Generator, chains: int) -> Floats:
    best = min(1, len(guesses.locations) - 1)
    return guesses.locations[best] + guesses.scales[best] * rng.normal(0, 0.5, (chains, len(guesses.awkward)))


def _log_density(program: Program, backend: str) -> Callable[[Floats], Floats]:
    if backend == COMPILED:
        return Density(program).at
    at_once = 1 + _NUMBERS_AT_ONCE // max(np.size(array) for array in program.data.values())
    return np.errstate(all="ignore")(partial(numpy_log_density, program, at_once=at_once))
