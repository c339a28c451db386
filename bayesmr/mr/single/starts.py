"""Where the samplers of the single-study model begin. None of this affects the posterior."""

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.inference.program import Program, Values
from bayesmr.mr.classical import weighted_quantile


def chain_start(program: Program, rng: np.random.Generator, chain: int) -> Values:
    """Chains start among different variants' ratios, so that a second mode shows up as disagreement."""
    level, shift = [(0.5, 0), (0.25, 4), (0.75, -4), (0.5, 0)][chain % 4]
    slope, se, scatter = _line(program.data, level)
    logit, logit_sd = _strengths(program.data)
    return {
        "effect": rng.normal(slope, se),
        "tau_direct": scatter * rng.lognormal(-0.5, 0.5),
        "imbalance": 0.0,
        "invalid_odds": rng.uniform(0.05, 0.5),
        "invalid_shift": rng.normal(shift),
        "invalid_log_spread": 1.0,
        "strength_logit": rng.normal(logit, logit_sd),
    }


def rough_posterior(program: Program) -> tuple[Floats, Floats, np.ndarray]:
    """A wide guess at each unconstrained coordinate's mean and SD, and which of them are tangled together."""
    slope, se, scatter = _line(program.data, 0.5)
    logit, logit_sd = _strengths(program.data)
    guesses = {
        "effect": (slope, 2 * se * scatter),
        "tau_direct": (0.6 * scatter, 0.6 * scatter),
        "imbalance": (0.0, 0.11),
        "invalid_odds": (0.2, 0.45),
        "invalid_shift": (0.0, 3 * np.sqrt(1 + program.data["crowding"] / 8)),
        "invalid_log_spread": (1.1, 0.27),
        "strength_logit": (logit, logit_sd),
    }
    location = program.flatten({name: centre for name, (centre, _) in guesses.items()})
    scale = program.flatten({name: centre + step for name, (centre, step) in guesses.items()}) - location
    awkward = [parameter.name not in ("imbalance", "strength_logit") for parameter in program.parameters]
    return location, np.where(scale > 0, scale, 1), np.repeat(awkward, program.sizes)


def _line(v: Values, level: float) -> tuple[float, float, float]:
    """A weighted quantile of the ratios, the SE of a slope, and the residuals' robust SD."""
    x = np.maximum(v["zx"], 1) * v["se_ratio"]
    slope = weighted_quantile((v["zy"] / x)[None], x**2, level)[0]
    noise = np.hypot(1, slope * v["se_ratio"])
    scatter = max(1.0, 1.48 * float(np.median(np.abs(v["zy"] - slope * x) / noise)))
    return slope, float(1 / np.linalg.norm(x / noise)), scatter


def _strengths(v: Values) -> tuple[Floats, Floats]:
    """The stick-breaking logits and their SDs, from a few EM steps on the exposure estimates alone."""
    density = np.exp(v["log_density_x"] - v["log_density_x"].max(axis=0))
    counts = np.ones(len(density))
    for _ in range(12):
        counts = counts * (density @ (1 / (counts @ density))) + 0.4
    taken, left = counts[:-1], np.cumsum(counts[::-1])[-2::-1]
    return np.clip(np.log(taken / left) - v["strength_offset"], -8, 1.5), np.minimum(
        1.5 * np.sqrt(1 / taken + 1 / left), 1.4
    )
