"""The ``pymc`` backend: ``pm.sample`` and ``pm.find_MAP``, through nothing but PyMC's public interface."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.exceptions import SamplingError
from pymc.model.transform import freeze_model
from pytensor.gradient import disconnected_grad
from pytensor.graph import graph_replace

from bayesmr.arrays import Floats
from bayesmr.errors import FitError
from bayesmr.inference.specification.log_density import log_density
from bayesmr.inference.specification.program import Program
from bayesmr.inference.specification.structure import input_arrays, structure
from bayesmr.progress import progress_bar

_STATISTICS = ("lp", "diverging", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate")
_STEP = 1e-6  # For curvatures, relative to a coordinate's size.
_ONE_AT_A_TIME = threading.RLock()
"""PyTensor's settings and a model's data are shared by all threads."""
_templates: dict[object, "_Template"] = {}


@contextmanager
def _in_double_precision() -> Iterator[None]:
    with _ONE_AT_A_TIME, pytensor.config.change_flags(floatX="float64"), np.errstate(all="ignore"):
        yield


class _Template:
    """A PyMC model whose data can be changed, so that it is compiled once a process.

    Its one variable, ``step``, is the unconstrained point in multiples of ``unit``.
    """

    def __init__(self, program: Program, inputs: dict[str, Any]) -> None:
        size = sum(program.sizes)
        self.data = {name: pytensor.shared(array) for name, array in inputs.items()}
        self.unit = pytensor.shared(np.ones(size))
        self.holds: dict[str, Any] | None = inputs
        with pm.Model(check_bounds=False, model=None) as model:
            point = pm.Flat("step", shape=size) * self.unit
            # On plain tensors first, so that its rewrites leave the random variable alone.
            free = {p.name: pt.dvector() if p.dim else pt.dscalar() for p in program.parameters}
            starts = np.cumsum([0, *program.sizes])
            parts = {
                free[p.name]: point[starts[i] : starts[i + 1]] if p.dim else point[starts[i]]
                for i, p in enumerate(program.parameters)
            }
            pm.Potential("density", graph_replace(log_density(program, free, self.data), parts, strict=False))
        self.model = freeze_model(model)

    @functools.cached_property
    def value_and_gradient(self) -> Callable[..., Any]:
        with _in_double_precision():
            return self.model.logp_dlogp_function(ravel_inputs=True)

    def hold(self, inputs: dict[str, Any], unit: Floats) -> None:
        self.unit.set_value(unit)
        if self.holds is not inputs:
            for name, array in inputs.items():
                self.data[name].set_value(array)
            self.holds = inputs


class PymcDensity:
    """A program's log posterior density in unconstrained coordinates, as PyMC compiles it."""

    sampler = "NUTS (PyMC)"

    def __init__(self, program: Program) -> None:
        self.program = program
        self.dimension = sum(program.sizes)
        self._inputs = input_arrays(program)
        try:
            key: object = structure(program, self._inputs), *program.sizes
        except Exception:  # A likelihood may hold anything, and need not share its model.
            key = None
        with _in_double_precision():
            if key is None or key not in _templates:
                _templates[key] = _Template(program, self._inputs)
            self._template = _templates[key]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density and its gradient."""
        with _ONE_AT_A_TIME, np.errstate(all="ignore"):
            self._template.hold(self._inputs, np.ones(self.dimension))
            value, gradient = self._template.value_and_gradient(np.array(point, dtype=float).reshape(self.dimension))
        return float(value), np.array(gradient)

    def run_chains(
        self, starts: Floats, seeds: Sequence[int], tune: int, draws: int, target_accept: float, cores: int | None
    ) -> tuple[Floats, dict[str, Any]]:
        """As the compiled backend's, with PyMC's own NUTS: through ``pm.sample``, nutpie takes no start for each chain.

        Chains get processes of their own only if ``cores`` asks, which some systems allow only in a guarded script.
        """
        unit, cores, taken = self._rough_sd(starts), cores or 1, 0
        steps = len(seeds) * (tune + draws)
        with _in_double_precision(), progress_bar("Sampling", steps, unit="draw") as bar:

            def count(trace: object, draw: Any) -> None:
                nonlocal taken
                if cores == 1 and taken < draw.chain * (tune + draws):  # An interruption ends only one chain.
                    raise KeyboardInterrupt
                taken += 1
                bar.update()

            self._template.hold(self._inputs, unit)
            try:
                tree = pm.sample(
                    draws,
                    tune=tune,
                    chains=len(seeds),
                    cores=cores,
                    initvals=[{"step": start / unit} for start in starts],
                    random_seed=np.random.default_rng(seeds),
                    nuts_sampler="pymc",
                    init="adapt_diag",
                    nuts={"target_accept": target_accept},
                    compute_convergence_checks=False,
                    quiet=True,
                    callback=count,
                    model=self._template.model,
                )
            except (SamplingError, ValueError) as error:
                if "Not enough samples" in str(error):
                    raise KeyboardInterrupt from error
                reason = str(error).splitlines()[0].rstrip(".!")
                raise FitError(f"The sampler stopped: {reason}. Check the priors against the data.") from error
        if taken < steps:  # PyMC answers an interruption with the draws so far.
            raise KeyboardInterrupt
        return tree["posterior"]["step"].to_numpy() * unit, {x: tree["sample_stats"][x].to_numpy() for x in _STATISTICS}

    def _rough_sd(self, starts: Floats) -> Floats:
        """From the sharpest curvature at any start. PyMC's tuning begins from SDs of 1, and is slow to forget them."""
        sharpest = np.zeros(self.dimension)
        for start in starts:
            gradient = self(start)[1]
            for index, step in enumerate(_STEP * (np.abs(starts).max(axis=0) + _STEP)):
                moved = start.copy()
                moved[index] += step
                sharpest[index] = np.fmax(sharpest[index], abs(self(moved)[1][index] - gradient[index]) / step)
        return np.where((sharpest > 0) & np.isfinite(sharpest), sharpest, 1) ** -0.5


def find_map(
    loss: Callable[[Floats], tuple[float, Floats]], bounds: Floats, options: dict[str, float]
) -> tuple[Floats, float, int]:
    """``pm.find_MAP`` from zero under flat priors, for minus a log likelihood that comes with its gradient.

    The likelihood is handed over whole, as some are PyMC's density with random effects integrated out afterwards.
    Returns the point, the loss there, and the number of steps.
    """

    @pytensor.wrap_py([pt.dvector], [pt.dscalar, pt.dvector])
    def evaluate(point: Floats) -> list[Floats]:
        return [np.asarray(part, dtype=float) for part in loss(point)]

    with _in_double_precision(), warnings.catch_warnings():
        # A search that ends at the limit of rounding counts as unconverged. The caller judges by the steps.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        with pm.Model(model=None) as model:
            point = pm.Flat("point", shape=len(bounds))
            held = disconnected_grad(point)
            value, gradient = evaluate(held)
            pm.Potential("likelihood", -value - ((point - held) * gradient).sum())
        found = pm.find_MAP(
            model=model,
            bounds=bounds,
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": "FAST_COMPILE"},
            **options,
        )["optimizer_result"]
    return found["x"].to_numpy(), float(found["fun"]), int(found["nit"]) if "nit" in found else 0
