"""Compare a posterior with an independent reference, within Monte Carlo error, in a way that can fail.

A comparison counts the draws below each of the reference's quantiles. Unlike an SD, such a share has a known error
however heavy the tails are.
"""

from dataclasses import dataclass

import arviz as az
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph
from scipy import special, stats

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
# In Monte Carlo SEs. A seed's draws differ between machines, so the margin must hold for any seed.
MARGIN = 5


@dataclass(frozen=True)
class Reference:
    """One quantity's quantiles at `LEVELS`, and the Monte Carlo error of the probability below each."""

    quantiles: np.ndarray
    errors: np.ndarray | float = 0.0

    @classmethod
    def of_chains(cls, chains):
        chains = np.asarray(chains)
        return cls(np.quantile(chains, LEVELS), _chain_errors(chains))

    @classmethod
    def of_grid(cls, values, log_density):
        """Quadrature on an even grid. ``values`` broadcasts against ``log_density``."""
        values, cell = np.unique(np.broadcast_to(values, log_density.shape).ravel(), return_inverse=True)
        mass = np.bincount(cell, special.softmax(log_density).ravel())
        return cls(np.interp(LEVELS, np.cumsum(mass) - mass / 2, values))

    @classmethod
    def of_weighted(cls, values, weights):
        quantiles = np.quantile(values, LEVELS, weights=weights, method="inverted_cdf")
        return cls(quantiles, np.sqrt(weights**2 @ ((values[:, None] < quantiles) - LEVELS) ** 2))


def assert_matches(chains, reference, *, effective=np.inf):
    """Assert that draws shaped (chain, draw) follow the reference, and that wrong ones would not have passed.

    ``effective`` limits their effective number, for resampled draws, whose order doesn't show it.
    """
    chains = np.asarray(chains)
    margins = MARGIN * np.hypot(_chain_errors(chains, effective), reference.errors)

    def shares(draws):
        return np.mean(draws.reshape(-1, 1) < reference.quantiles, axis=0)

    def passes(draws):
        return np.all(np.abs(shares(draws) - LEVELS) < margins)

    assert passes(chains), f"{shares(chains)} of the draws lie below the quantiles {LEVELS}, give or take {margins}"
    centre, sd = np.median(chains), np.diff(np.quantile(chains, [0.16, 0.84])) / 2
    wrong = {
        "half as wide": centre + (chains - centre) / 2,
        "twice as wide": centre + (chains - centre) * 2,
        "half an SD higher": chains + sd / 2,
        "half an SD lower": chains - sd / 2,
    }
    for fault, draws in wrong.items():
        assert not passes(draws), f"Too few effective draws: a posterior {fault} would pass too"


def assert_reports(fit, name, reference, chains=None, *, effective=np.inf):
    """`assert_matches` for a row of ``fit.summary()``, which must describe ``chains``: by default, its namesake's."""
    chains = fit.draws[name] if chains is None else chains
    assert_matches(chains, reference, effective=effective)
    median, lower, upper = np.quantile(chains, [0.5, 0.025, 0.975])
    assert list(fit.summary().loc[name]) == pytest.approx([median, chains.std(ddof=1), lower, upper])


def _chain_errors(chains, effective=np.inf):
    counts = np.array([az.ess(chains, method="quantile", prob=level) for level in LEVELS], dtype=float)
    return np.sqrt(LEVELS * (1 - LEVELS) / np.minimum(counts, min(chains.size, effective)))


def law(prior):
    """A `bayesmr.Prior`'s quantile function, from its printed family and arguments alone."""
    match prior.family, *prior.arguments.values():
        case "Normal", mu, sigma:
            return stats.norm(mu, sigma).ppf
        case "HalfNormal", sigma:
            return stats.halfnorm(0, sigma).ppf
        case "LogNormal", mu, sigma:
            return stats.lognorm(sigma, 0, np.exp(mu)).ppf
        case "StudentT", nu, mu, sigma:
            return stats.t(nu, mu, sigma).ppf
        case "HalfStudentT", nu, sigma:
            return lambda p: stats.t(nu, 0, sigma).isf((1 - p) / 2)
        case "Gamma", alpha, beta:
            return stats.gamma(alpha, 0, 1 / beta).ppf
        case "Beta", alpha, beta:
            return stats.beta(alpha, beta).ppf
    raise NotImplementedError(prior)


def integrate(log_likelihood, priors, sizes=None, *, points=40_000):
    """A posterior as weighted points, by plain importance sampling: (values by name, weights).

    ``priors`` are quantile functions by name, and ``sizes`` the lengths of the vectors among them. ``log_likelihood``
    takes those names, with a point in each row. The proposal is a Student t on the priors' normal scores. It starts
    at the prior, and is refitted to weights flattened so that a tenth of the points count.
    """
    rng, sizes = np.random.default_rng(0), sizes or {}
    edges = np.cumsum([sizes.get(name, 1) for name in priors])
    centre, shape = np.zeros(edges[-1]), np.eye(edges[-1])
    for count in [2000] * 12 + [points // 4, points]:
        proposal = stats.multivariate_t(centre, shape, df=5)
        scores = proposal.rvs(count, random_state=rng).reshape(count, -1)
        # The priors have no mass to speak of further out, where their quantiles would overflow.
        scores = scores[np.abs(scores).max(axis=1) < 5]
        parts = dict(zip(priors, np.split(special.ndtr(scores), edges[:-1], axis=1), strict=True))
        values = {name: priors[name](part if name in sizes else part[:, 0]) for name, part in parts.items()}
        log_weights = log_likelihood(**values) - 0.5 * (scores**2).sum(axis=1) - proposal.logpdf(scores)
        for power in 0.8 ** np.arange(100):
            flattened = special.softmax(power * log_weights)
            if flattened @ flattened < 10 / count:
                break
        centre, shape = flattened @ scores, np.cov(scores.T, aweights=flattened)
    return values, special.softmax(log_weights)


def at_many_points(model, *names):
    """Named quantities of a plain PyMC model, as a function of its parameters' values with a point in each row."""
    rows = {variable: pt.tensor(variable.name, shape=(None,) * (variable.ndim + 1)) for variable in model.free_RVs}
    outputs = vectorize_graph([model[name] for name in names], rows)
    function = pytensor.function(list(rows.values()), outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    return lambda values: function(*(values[variable.name] for variable in rows))


def normal_log_density(values, covariance):
    """Of zero-mean normal vectors along the last axis, with a covariance matrix for each."""
    solved = np.linalg.solve(covariance, values[..., None])[..., 0]
    return -0.5 * ((values * solved).sum(axis=-1) + np.linalg.slogdet(2 * np.pi * covariance)[1])
