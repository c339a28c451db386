"""A model as data: its parameters, priors and likelihood. Building one imports neither PyMC nor Numba."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import erfc

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, listing
from bayesmr.inference.specification.priors import Prior, PriorLike

type Values = Mapping[str, Any]
"""Data arrays and parameters by name. With NumPy, parameters may have leading axes, such as chain and draw."""


@dataclass(frozen=True)
class Parameter:
    """An unknown number, or a vector along ``dim`` whose elements share a prior."""

    name: str
    prior: Prior
    about: str = ""
    dim: str | None = None

    def constrain(self, free: Floats) -> Floats:
        """From the whole real line to the prior's support, as PyMC's default transforms do."""
        lower, upper = self.prior.support
        if math.isinf(lower):
            return free
        return np.exp(free) if math.isinf(upper) else lower + (upper - lower) * (1 + np.tanh(free / 2)) / 2

    def unconstrain(self, value: Floats) -> Floats:
        """The inverse of `constrain`. Values outside the support move just inside it."""
        lower, upper = self.prior.support
        if math.isinf(lower):
            return value
        if math.isinf(upper):
            return np.log(np.maximum(np.abs(value), 1e-300))
        share = np.clip((value - lower) / (upper - lower), 1e-6, 1 - 1e-6)
        return np.log(share / (1 - share))


@dataclass(frozen=True)
class Program:
    """What `inference` needs in order to build, compile, sample or maximise a model.

    The functions are called as ``function(xp, values, **options)``, where ``xp`` is ``pytensor.tensor`` or ``numpy``,
    so each formula is written once. Compiled code is kept under their code and all that it reaches, the options,
    the priors' families and shapes, and the data's ranks; the rest may change freely.
    """

    parameters: tuple[Parameter, ...]
    log_likelihood: Callable[..., Any]
    """Returns terms that sum to the log likelihood."""
    data: Mapping[str, Any]
    """Numbers and arrays, of floats or integers."""
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    options: Mapping[str, str | bool | int] = field(default_factory=dict)
    derived: Callable[..., Mapping[str, Any]] | None = None
    """Returns named functions of the parameters: PyMC's deterministics."""
    dims: Mapping[str, str] = field(default_factory=dict)
    """The dimension of each derived vector."""
    coordinates: Callable[..., tuple[Mapping[str, Any], Any]] | None = None
    """A change of variables for the sampler alone. From unconstrained values in its coordinates, returns those that
    differ in the model's, and the log Jacobian. Starting values are in the sampler's coordinates."""

    @property
    def priors(self) -> dict[str, Prior]:
        return {parameter.name: parameter.prior for parameter in self.parameters}

    @property
    def sizes(self) -> list[int]:
        return [len(self.coords[p.dim]) if p.dim else 1 for p in self.parameters]

    def flatten(self, values: Values) -> Floats:
        """One value of each parameter as a point in the unconstrained space."""
        parts = [p.unconstrain(np.asarray(values[p.name], dtype=float)) for p in self.parameters]
        return np.concatenate([np.broadcast_to(part, size) for part, size in zip(parts, self.sizes, strict=True)])

    def unconstrained(self, points: Floats) -> tuple[dict[str, Floats], Any]:
        """Each parameter's unconstrained value at the sampler's points, and the log Jacobian of `coordinates`."""
        parts = np.split(points, np.cumsum(self.sizes)[:-1], axis=-1)
        free = {p.name: part if p.dim else part[..., 0] for p, part in zip(self.parameters, parts, strict=True)}
        moved, log_jacobian = self.call(self.coordinates, free) if self.coordinates else ({}, 0.0)
        return free | dict(moved), log_jacobian

    def expand(self, points: Floats) -> dict[str, Floats]:
        """Parameters and derived values at the sampler's points, whose last axis runs over the coordinates."""
        free = self.unconstrained(points)[0]
        return self.with_derived({p.name: p.constrain(free[p.name]) for p in self.parameters})

    def with_derived(self, values: dict[str, Floats]) -> dict[str, Floats]:
        return values | dict(self.call(self.derived, values)) if self.derived else values

    def call(self, function: Callable[..., Any], values: Values) -> Any:
        """Evaluate one of the model's formulae with NumPy."""
        return function(np, {**self.data, **values}, **self.options)

    def prior_draws(self, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        """Draws from the priors, shaped as one chain."""
        values = {}
        for p, size in zip(self.parameters, self.sizes, strict=True):
            values[p.name] = p.prior.quantile(rng.random((1, draws, size) if p.dim else (1, draws)))
        return self.with_derived(values)


def with_priors(parameters: Iterable[Parameter], priors: Mapping[str, PriorLike] | None) -> tuple[Parameter, ...]:
    """Put a user's priors in place of the defaults. Each must stay within the default's support."""
    by_name = {parameter.name: parameter for parameter in parameters}
    for name, given in (priors or {}).items():
        if name not in by_name:
            raise InputError(f"This model has no parameter {name!r}; set priors on {listing(by_name, 20)}.")
        prior, (lower, upper) = Prior.parse(given), by_name[name].prior.support
        if prior.support[0] < lower or prior.support[1] > upper:
            raise InputError(
                f"{name} lies between {lower:g} and {upper:g}, but the prior {prior} reaches beyond that. "
                f"Choose one like the default, {by_name[name].prior}."
            )
        by_name[name] = replace(by_name[name], prior=prior)
    return tuple(by_name.values())


def same_supports(parameters: Iterable[Parameter], defaults: Iterable[Parameter]) -> bool:
    """Whether the unconstrained space is still the one that the model's ``coordinates`` were designed for."""
    return all(a.prior.support == b.prior.support for a, b in zip(parameters, defaults, strict=True))


def logistic_log(xp: Any, logit: Any) -> Any:
    """log(1 / (1 + exp(-logit))), without overflow."""
    return -np.logaddexp(0, -logit) if xp is np else -xp.softplus(-logit)


def without_gradient(value: Any) -> Any:
    """Mark a value that cancels out of the result, so that PyTensor spends nothing on its gradient."""
    if isinstance(value, np.ndarray):
        return value
    from pytensor.gradient import disconnected_grad

    return disconnected_grad(value)


def complementary_error(xp: Any, value: Any) -> Any:
    """erfc, which NumPy lacks."""
    return erfc(value) if xp is np else xp.erfc(value)
