"""Chains of nutpie's No-U-Turn sampler on a compiled density."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import FitError
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.compiled.machine_code import Function, assembled_function, extension_module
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


def run_chains(
    density: Density, starts: Floats, seeds: Sequence[int], tune: int, draws: int, target_accept: float, cores: int
) -> tuple[Floats, dict[str, Any]]:
    """One chain from each start. Returns unconstrained points (chain, draw, coordinate) and sampler statistics."""
    settings = {"num_tune": tune, "num_draws": draws, "num_chains": 1, "target_accept": target_accept}
    waiting = list(zip(starts, seeds, strict=True))
    running: list[Any] = []
    finished: list[Any] = []
    done = dict.fromkeys(seeds, 0)
    density.entry  # noqa: B018 - compile before the bar starts
    with progress_bar("Sampling", len(seeds) * (tune + draws), unit="draw") as bar:
        try:
            while waiting or running:
                while waiting and len(running) < cores:
                    running.append(_launch(density, *waiting.pop(0), settings, None if bar.disable else done))
                try:
                    running[0].wait(0.2)
                    finished.append(running.pop(0).take_results().get_arrow_trace())
                except TimeoutError:
                    bar.update(sum(done.values()) - bar.n)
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

    points = stack(0, "point").reshape(len(seeds), draws, density.dimension)
    return points, {ours: stack(1, theirs) for theirs, ours in _STATISTICS.items()}


def _launch(density: Density, start: Floats, seed: int, settings: dict[str, float], done: dict[int, int] | None) -> Any:
    """Each chain is its own sampler, so that its start and seed don't depend on the number of cores."""
    core, size = extension_module("nutpie._lib"), density.dimension
    options = core.PyNutsSettings.Diag(seed)
    options.update(settings)
    packed, sizes = density.packed.ctypes.data, dict[str, int]()
    model = core.PyMcModel(
        core.LogpFunc(density.entry.address, packed, density),
        core.ExpandFunc(size, size, _copy_point().address, packed, density),
        core.PyVariable.new_variables(["point"], ["float64"], [(size,)], sizes, {}),
        size,
        sizes,
        {},
        lambda _: np.array(start),
        None,
    )
    report = None if done is None else lambda chains: done.update({seed: chains[0].finished_draws})
    return core.PySampler.from_pymc(options, 1, model, core.ProgressType.none(), report, 200, core.PyStorage.arrow())


@functools.cache
def _copy_point() -> Function:
    return assembled_function("copy_point", _COPY_POINT)
