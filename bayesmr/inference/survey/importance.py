"""Pareto-smoothed importance sampling: the most precise limits for the least work, but no chains."""

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.diagnostics import MOST_PARETO_K, Diagnostics
from bayesmr.inference.sampling import Draws, Sampling, resolve_seed
from bayesmr.inference.survey.exploration import Survey
from bayesmr.inference.survey.weights import pareto_smoothed, resample

_EFFECTIVE_TAIL_DRAWS, _AMPLE_TAIL_DRAWS = 2500, 5000
_LIMIT_ERROR = 0.038  # In posterior SDs.
_KEPT_DRAWS = 4000


def importance_sample(survey: Survey, asked: Sampling) -> Draws | None:
    """Posterior draws, or None if the weights can't be trusted."""
    seed = resolve_seed(asked.random_seed)
    rng = np.random.default_rng(seed)
    while True:
        smoothed, pareto_k = pareto_smoothed(survey.weights)
        orders = np.argsort(survey.focus)
        tails, errors = np.transpose(
            [
                _limit_precision(values[order], smoothed[order])
                for values, order in zip(survey.focus, orders, strict=True)
            ]
        )
        trusted = pareto_k <= MOST_PARETO_K and tails.min() >= _EFFECTIVE_TAIL_DRAWS
        # A limit in a valley between modes is never precise, by any integrator.
        if trusted and (errors.max() <= _LIMIT_ERROR or tails.min() >= _AMPLE_TAIL_DRAWS):
            break
        if not survey.advance(rng):
            return None
    kept = survey.points[orders[0][resample(smoothed[orders[0]], _KEPT_DRAWS, rng)]]
    checks = Diagnostics(np.nan, survey.effective, float(tails.min()), 0, "", survey.rounds, pareto_k)
    settings = {"sampler": "Pareto-smoothed importance sampling", "seed": seed, "evaluations": len(survey.weights)}
    settings["asked"] = {"integrator": "importance"}
    return Draws.of(survey.program, survey.program.expand(rng.permutation(kept)[None]), {}, checks, settings)


def _limit_precision(values: Floats, weights: Floats) -> tuple[float, float]:
    """For the worse 95% limit of sorted values: its effective number of draws, and its Monte Carlo error in SDs.

    Where a tail is long and flat, the same error in probability moves the limit further.
    """
    weights, levels, step = weights / weights.sum(), np.array([0.025, 0.975]), 0.01
    below = np.cumsum(weights)
    variances = ((below <= levels[:, None]) - levels[:, None]) ** 2 @ weights**2
    slopes = (np.interp(levels + step, below, values) - np.interp(levels - step, below, values)) / (2 * step)
    spread = np.interp(np.linspace(0.0005, 0.9995, 1000), below, values).std()
    return float(levels.prod() / variances.max()), float((np.sqrt(variances) * slopes).max() / spread)
