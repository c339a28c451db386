"""Chains of nutpie's No-U-Turn sampler on a compiled density."""

import functools
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import FitError
from bayesmr.inference.compiled.cache import AcceleratorError, apart, cache_key, cached, failing_as
from bayesmr.inference.compiled.machine_code import Function, assembled_function, extension_module, toolchain
from bayesmr.progress import progress_bar

# nutpie's names, and ArviZ's.
_STATISTICS = {
    "logp": "lp",
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
# What nutpie calls to store a draw: it copies the point as it is.
_COPY_POINT = """
define i64 @copy_point(i64 %count, i64 %stored_count, ptr %point, ptr %stored, ptr %data) {
    %bytes = mul i64 %count, 8
    call void @llvm.memcpy.p0.p0.i64(ptr %stored, ptr %point, i64 %bytes, i1 false)
    ret i64 0
}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
"""
# A density with the entry points' signature: a normal in one dimension, with SD 1 and its mean in the data.
_NORMAL = """
define i64 @normal(i64 %count, ptr %point, ptr %gradient, ptr %density, ptr %data) {
    %x = load double, ptr %point
    %mean = load double, ptr %data
    %slope = fsub double %mean, %x
    %square = fmul double %slope, %slope
    %value = fmul double %square, -0.5
    store double %slope, ptr %gradient
    store double %value, ptr %density
    %status = sub i64 1, %count
    ret i64 %status
}
"""
_CHANGED = "this version of nutpie can't be called directly"


@functools.cache
def require_sampler() -> None:
    """nutpie's core is private, and a change in how it calls C functions would crash. So each version is tried."""
    with failing_as(_CHANGED):
        key = cache_key(["nutpie", version("nutpie"), toolchain()])
    cached(key, functools.partial(apart, _try_sampler, _CHANGED))


def _try_sampler() -> bytes:
    mean, draws = np.array([3.0]), 2000
    points, statistics = run_chains(
        assembled_function("normal", _NORMAL), mean, np.ones((1, 1)), [1], 200, draws, 0.8, 1
    )
    errors = (points - mean).reshape(1, draws)
    np.testing.assert_allclose(statistics["lp"], -0.5 * errors**2)
    np.testing.assert_allclose([errors.mean(), errors.std()], [0, 1], atol=0.2)
    return b"works"


def run_chains(
    entry: Function,
    packed: Any,
    starts: Floats,
    seeds: Sequence[int],
    tune: int,
    draws: int,
    target_accept: float,
    cores: int,
) -> tuple[Floats, dict[str, Any]]:
    """One chain from each start. Returns unconstrained points (chain, draw, coordinate) and sampler statistics."""
    settings = {"num_tune": tune, "num_draws": draws, "num_chains": 1, "target_accept": target_accept}
    waiting = list(zip(starts, seeds, strict=True))
    running: list[Any] = []
    finished: list[Any] = []
    done = dict.fromkeys(seeds, 0)
    with progress_bar("Sampling", len(seeds) * (tune + draws), unit="draw") as bar:
        try:
            while waiting or running:
                while waiting and len(running) < cores:
                    with failing_as(_CHANGED):
                        running.append(_launch(entry, packed, *waiting.pop(0), settings, None if bar.disable else done))
                try:
                    running[0].wait(0.2)
                    finished.append(running.pop(0).take_results().get_arrow_trace())
                except TimeoutError:
                    bar.update(sum(done.values()) - bar.n)
        except AcceleratorError:
            raise
        except RuntimeError as error:
            running.pop(0)
            raise FitError(
                f"The sampler stopped: {str(error).splitlines()[0]}. Check the priors against the data."
            ) from error
        finally:
            for sampler in running:
                sampler.abort()

    def stack(part: int, name: str) -> Any:
        import pyarrow as pa

        columns = [pa.array(chain[part][0].column(name)).slice(tune) for chain in finished]
        return np.stack([(c.flatten() if part == 0 else c).to_numpy(zero_copy_only=False) for c in columns])

    points = stack(0, "point").reshape(len(seeds), draws, -1)
    return points, {ours: stack(1, theirs) for theirs, ours in _STATISTICS.items()}


def _launch(
    entry: Function, packed: Any, start: Floats, seed: int, settings: dict[str, float], done: dict[int, int] | None
) -> Any:
    """Each chain is its own sampler, so that its start and seed don't depend on the number of cores."""
    core, size = extension_module("nutpie._lib"), len(start)
    options = core.PyNutsSettings.Diag(seed)
    options.update(settings)
    copy_point, sizes = assembled_function("copy_point", _COPY_POINT), dict[str, int]()
    model = core.PyMcModel(
        core.LogpFunc(entry.address, packed.ctypes.data, packed),
        core.ExpandFunc(size, size, copy_point.address, packed.ctypes.data, packed),
        core.PyVariable.new_variables(["point"], ["float64"], [(size,)], sizes, {}),
        size,
        sizes,
        {},
        lambda _: np.array(start),
        None,
    )
    report = None if done is None else lambda chains: done.update({seed: chains[0].finished_draws})
    return core.PySampler.from_pymc(options, 1, model, core.ProgressType.none(), report, 200, core.PyStorage.arrow())
