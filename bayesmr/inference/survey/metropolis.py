"""Markov chains whose steps are independent draws from a survey's proposal, and so pass freely between modes."""

import math

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.diagnostics import diagnose
from bayesmr.inference.sampling import Draws, Sampling, check_size, resolve_seed
from bayesmr.inference.survey.exploration import Survey
from bayesmr.inference.survey.weights import resample

_EFFECTIVE_STEPS_A_DRAW = 1.5
_MOST_STEPS_A_DRAW = 24
_JUMPS = 4
"""After so many effective steps, a draw has all but forgotten which mode it began in."""
_POINTS_AT_ONCE = 20_000


def metropolis_sample(survey: Survey, asked: Sampling) -> Draws | None:
    """Independence Metropolis-Hastings. None if the chains fail their checks, though the proposal was refined."""
    check_size(asked, survey.points.shape[1])
    seed = resolve_seed(asked.random_seed)
    rng = np.random.default_rng(seed)
    for attempt in range(1, asked.retries + 2):
        steps = _steps(survey, _EFFECTIVE_STEPS_A_DRAW * attempt)
        starts = rng.permutation(survey.points[resample(survey.weights, asked.chains, rng)])
        chains = [_chain(survey, start, asked.draws, steps, rng) for start in starts]
        points, log_density = (np.array(each) for each in zip(*chains, strict=True))
        values = survey.program.expand(points)
        diagnostics = diagnose(values, 0, attempt)
        if diagnostics.ok or not asked.retries:
            record = {"sampler": "independence Metropolis-Hastings", "seed": seed, "backend": asked.backend}
            record |= asked.record("chains", "draws") | {"integrator": "metropolis", "steps_a_draw": steps}
            record["asked"] = asked.record("draws", "chains", "retries", "integrator")
            statistics = {"lp": log_density, "diverging": np.zeros(log_density.shape, dtype=bool)}
            return Draws.of(survey.program, values, statistics, diagnostics, record)
        survey.advance(rng)
    return None


def jump(survey: Survey, points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Some steps on from each of another sampler's draws, and the log density there.

    The steps keep the posterior as it is, and give each mode its mass where that sampler can't cross between them.
    """
    states = points.reshape(-1, points.shape[-1]).copy()
    log_density, log_weights = survey.weigh(states)
    for _ in range(_steps(survey, _JUMPS)):
        proposed = survey.propose(len(states), rng)
        density, weights = survey.weigh(proposed)
        taken = weights + rng.exponential(size=len(states)) > log_weights
        states[taken], log_density[taken], log_weights[taken] = proposed[taken], density[taken], weights[taken]
    return states.reshape(points.shape), log_density.reshape(points.shape[:-1])


def _steps(survey: Survey, effective: float) -> int:
    return min(math.ceil(effective / survey.efficiency), _MOST_STEPS_A_DRAW)


def _chain(survey: Survey, state: Floats, draws: int, steps: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The state after every so many steps, and its log density."""
    kept, densities, at_once = [], [], _POINTS_AT_ONCE // steps
    for done in range(0, draws, at_once):
        points = np.vstack([state, survey.propose(steps * min(at_once, draws - done), rng)])
        log_density, log_weights = survey.weigh(points)
        weights, bars = log_weights.tolist(), (log_weights + rng.exponential(size=len(points))).tolist()
        visited = [0]
        for proposal in range(1, len(points)):
            visited.append(proposal if bars[proposal] > weights[visited[-1]] else visited[-1])
        kept.append(points[visited[steps::steps]])
        densities.append(log_density[visited[steps::steps]])
        state = points[visited[-1]]
    return np.concatenate(kept), np.concatenate(densities)
