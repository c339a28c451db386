"""What is done with importance weights."""

import numpy as np

from bayesmr.arrays import Floats

_POWERS = 0.7 ** np.arange(24)


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def tempered(log_weights: Floats, fewest: float) -> Floats:
    """Flatten weights until this many points count, so that a poor proposal moves part of the way."""
    for power in _POWERS:
        weights = normalised(power * log_weights)
        if weights @ weights < 1 / fewest:
            break
    return weights


def resample(weights: Floats, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling, which keeps the quantiles of whatever the weights are sorted by."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])


def pareto_smoothed(weights: Floats) -> tuple[Floats, float]:
    """Replace the largest weights by quantiles of a generalised Pareto fit to them, and give its shape k.

    This is PSIS (Vehtari et al. 2024, JMLR 25:72), with the estimator of Zhang and Stephens (2009).
    """
    length = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    largest = np.argpartition(weights, -length - 1)[-length - 1 :]
    largest = largest[np.argsort(weights[largest])]
    cut, tail = weights[largest[0]], largest[1:]
    excess = weights[tail] - cut
    quartile = excess[int(length / 4 + 0.5) - 1]
    if quartile <= 0:
        return weights, np.inf
    grid = np.arange(1, 31 + int(np.sqrt(length))) - 0.5
    rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = rates @ normalised(length * (np.log(-rates / shapes) - shapes - 1))
    shape = np.log1p(-rate * excess).mean()
    spread, shape = -shape / rate, (length * shape + 5) / (length + 10)
    smoothed = weights.copy()
    quantiles = spread * np.expm1(-shape * np.log1p(-(np.arange(length) + 0.5) / length)) / shape
    smoothed[tail] = cut + np.minimum(quantiles, excess[-1])
    return smoothed, float(shape)
