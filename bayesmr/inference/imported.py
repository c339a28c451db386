"""Turn PyMC's draws of an exported model into a result, and tell whether the model was extended."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, listing
from bayesmr.inference.backends import PYMC
from bayesmr.inference.diagnostics import Diagnostics, diagnose
from bayesmr.inference.exported.building import RECORD, Record
from bayesmr.inference.results import Posterior, estimate_table, summarise
from bayesmr.inference.sampling import DEFAULT_SEED, Draws
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Program
from bayesmr.inference.storage import CARRIED_GROUPS

_FEWEST_DRAWS = 20
_DRAWS_COMPARED = 5
_DENSITY_TOLERANCE = 1e-3  # In log units: far above rounding, and far below anything that could move a posterior.
_MOST_ROWS_A_VARIABLE = 50
_DIMENSIONS_OF_PEOPLE = ("person", "measurement")
_REMEDY = "Give what pm.sample returned for this model's to_pymc(), with all its groups and variables."


def result_from[P: Posterior](
    idata: xr.DataTree, title: str, program: Program, export: Callable[..., pm.Model], describe: Callable[[Draws], P]
) -> P:
    """``export`` is the model's ``to_pymc``, and ``describe`` makes its result from draws of its parameters."""
    record = _record(idata, title)
    plain = export(latent=record.latent)
    _check_data(idata, plain)
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    needed = [name for name in record.variables if name in record.priors or name in plain.named_vars]
    if missing := [name for name in needed if name not in posterior]:
        raise InputError(f"The draws lack {listing(missing)}. {_REMEDY}")
    if posterior.sizes["draw"] < _FEWEST_DRAWS:
        raise InputError(f"There are only {posterior.sizes['draw']} draws a chain; take at least {_FEWEST_DRAWS}.")
    names = list(dict.fromkeys([*program.priors, *record.variables, *map(str, posterior)]))
    names = [name for name in names if name in posterior and not name.endswith("__")]  # Not the transformed ones.
    statistics = _statistics(idata, posterior)

    priors = {name: Prior.parse(text) for name, text in record.priors.items() if text}
    changes = _changes(record, program) or _other_changes(plain, posterior, statistics)
    settings: dict[str, Any] = {"sampler": "pm.sample", "seed": DEFAULT_SEED, "imported": True, "latent": record.latent}
    settings |= {"chains": posterior.sizes["chain"], "draws": posterior.sizes["draw"]}
    added = [name for name in names if name not in plain.named_vars]
    if changes:
        unstated = [
            name for name in names if name not in priors and (name in record.priors or name not in record.variables)
        ]
        settings["extension"] = {"changes": changes, "unstated_priors": unstated}
    values, dims, coords = _arrays(posterior[names], program)
    diagnostics = _diagnose(values, statistics)
    kept = {name: array for name, array in values.items() if name not in record.latents}
    dims = {name: dim for name, dim in dims.items() if name in kept}
    fit = describe(Draws(kept, dims, coords, priors, statistics, diagnostics, settings))
    fit = _with_added(replace(fit, details=fit.details | {"backend": PYMC}), added, _personal(posterior, plain))
    return _as_extended(fit, idata) if changes else fit


def _record(idata: xr.DataTree, title: str) -> Record:
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise InputError(f"This holds no posterior draws. {_REMEDY}")
    if "constant_data" not in idata.children or RECORD not in idata["constant_data"].coords:
        raise InputError(f"Nothing in these draws' constant_data says which model they are of. {_REMEDY}")
    record = Record(**json.loads(idata["constant_data"][RECORD].item()))
    if record.title != title:
        raise InputError(f"These draws are of another model ({record.title}) than this one ({title}). {_REMEDY}")
    return record


def _check_data(idata: xr.DataTree, plain: pm.Model) -> None:
    """A result shows its model's data, so they must be those that were fitted."""
    groups = [name for name in ("constant_data", "observed_data") if name in idata.children]
    found = {name: array for group in groups for name, array in idata[group].data_vars.items()}
    expected = {data.name: data.get_value() for data in plain.data_vars if data.name in found}
    expected |= {x.name: plain.rvs_to_values[x].eval(mode="FAST_COMPILE") for x in plain.observed_RVs}
    for name, array in expected.items():
        # Rotated data are the same only to within rounding on another machine.
        tolerance = 1e-6 * np.abs(array).max(initial=0)
        if name not in found or found[name].shape != array.shape or not np.allclose(found[name], array, 0, tolerance):
            raise InputError(
                f"These draws were fitted to another {name} than this model's. Build a model of those data."
            )


def _statistics(idata: xr.DataTree, posterior: xr.Dataset) -> dict[str, Any]:
    if "sample_stats" not in idata.children or "diverging" not in idata["sample_stats"]:
        raise InputError(f"These draws have no record of divergences, so they can't be checked. Use NUTS. {_REMEDY}")
    stats = idata["sample_stats"].to_dataset().sel(chain=posterior["chain"], draw=posterior["draw"])
    found = {str(name): x.to_numpy() for name, x in stats.items() if x.ndim == 2 and x.dtype.kind in "fiub"}
    found["diverging"] = stats["diverging"].to_numpy().reshape(*posterior["chain"].shape, len(stats["draw"]), -1).any(2)
    return {"lp" if name == "logp" else name: array for name, array in found.items()}


def _changes(record: Record, program: Program) -> list[str]:
    """What `Model.to_pymc` was asked to change."""
    for name, prior in program.priors.items():
        stated = record.priors.get(name)
        if name not in record.replaced and not (stated and _alike(Prior.parse(stated), prior)):
            raise InputError(f"These draws are of a model with another prior or data for {name}. {_REMEDY}")
    mean = ["a term was added to the outcome's mean"] if record.mean else []
    return [*mean, *(f"{name} was replaced" for name in record.replaced)]


def _alike(one: Prior, other: Prior) -> bool:
    return one.family == other.family and np.allclose(one.values, other.values, atol=0)


def _other_changes(plain: pm.Model, posterior: xr.Dataset, statistics: Mapping[str, Floats]) -> list[str]:
    """A potential or further data leave no trace but in the log density that the sampler recorded."""
    if "lp" not in statistics:
        return ["it may have been changed, as the draws lack the log density that would show it"]
    density, gaps = plain.compile_logp(mode="FAST_COMPILE"), []
    recorded = statistics["lp"]
    for place in np.linspace(0, recorded.size - 1, _DRAWS_COMPARED, dtype=int):
        chain, draw = np.unravel_index(place, recorded.shape)
        point = {}
        for variable in plain.free_RVs:
            value, transform = posterior[variable.name].to_numpy()[chain, draw], plain.rvs_to_transforms[variable]
            free = transform.forward(value, *variable.owner.inputs).eval(mode="FAST_COMPILE") if transform else value
            point[plain.rvs_to_values[variable].name] = free
        gaps.append(density(point) - recorded[chain, draw])
    return [] if np.abs(gaps).max() < _DENSITY_TOLERANCE else ["terms were added to its log density"]


def _arrays(posterior: xr.Dataset, program: Program) -> tuple[dict[str, Floats], dict[str, str], dict[str, list[Any]]]:
    """Each variable's draws with at most one further axis, its dimension, and the dimensions' labels."""
    values, dims, coords = {}, {}, {dim: list(labels) for dim, labels in program.coords.items()}
    for name, array in posterior.items():
        own = [str(dim) for dim in array.dims[2:]]
        values[str(name)] = array.to_numpy().astype(float).reshape(*array.shape[:2], *[-1][: len(own)])
        if not np.isfinite(values[str(name)]).all():
            raise InputError(f"Some draws of {name} are missing or infinite. Mend it, or drop it from the posterior.")
        if own:
            labels = [array[dim].to_numpy() for dim in own]
            plain_labels = len(own) == 1 and labels[0].dtype.kind in "iuf"
            joined = [", ".join(map(str, each)) for each in itertools.product(*labels)]
            dims[str(name)] = "_".join(own)
            coords.setdefault("_".join(own), labels[0].tolist() if plain_labels else joined)
    return values, dims, coords


def _diagnose(values: Mapping[str, Floats], statistics: Mapping[str, Floats]) -> Diagnostics:
    """Constants have nothing to converge to. The draws are shuffled where tied, as ranks would follow their order."""
    rng, series = np.random.default_rng(DEFAULT_SEED), {}
    for name, array in values.items():
        columns = array.reshape(*array.shape[:2], -1)
        columns = columns[..., np.ptp(columns, axis=(0, 1)) > 0]
        series[name] = columns + 1e-9 * columns.std(axis=(0, 1)) * rng.standard_normal(columns.shape)
    if not any(columns.size for columns in series.values()):
        raise InputError("Every draw is the same: the sampler never moved. Look at the model's starting values.")
    return diagnose(series, int(statistics["diverging"].sum()), 1)


def _personal(posterior: xr.Dataset, plain: pm.Model) -> set[str]:
    """The variables that are labelled by people's IDs: along the model's own dimension, or along one of the user's."""
    labels = [label for dim in _DIMENSIONS_OF_PEOPLE for label in plain.coords.get(dim) or ()]
    ids = {word for label in labels for word in label.split()[:2]}

    def names_people(dim: str) -> bool:
        own = posterior[dim].to_numpy()
        if own.dtype.kind in "iu" and own.tolist() == list(range(len(own))):
            return False
        return 2 * sum(not ids.isdisjoint(re.split(r"[\s'\",()]+", str(label))) for label in own) > len(own)

    dims = {dim for dim in map(str, posterior.dims) if names_people(dim)}
    return {str(name) for name, array in posterior.items() if not dims.isdisjoint(array.dims)}


def _with_added[P: Posterior](fit: P, names: list[str], personal: set[str]) -> P:
    """With a row of the summary for each of the user's quantities, unless it would show who was in the study."""
    draws, rows, long = fit.draws, {}, []
    for name in names:
        if name in personal:
            continue
        if name not in draws.dims:
            rows[f"{name} (added)" if name in fit.estimates.index else name] = summarise(draws[name])
        elif len(labels := draws.coords[draws.dims[name]]) <= _MOST_ROWS_A_VARIABLE:
            rows |= {f"{name}[{label}]": row for label, row in zip(labels, summarise(draws[name]).T, strict=True)}
        else:
            long.append(name)
    notes = [f"Too long for the summary, but in fit.draws: {listing(long)}."] if long else []
    if withheld := [name for name in names if name in personal]:
        notes.append(f"Labelled by people's IDs, so only in fit.draws: {listing(withheld)}.")
    estimates = pd.concat([fit.estimates, estimate_table(rows)]) if rows else fit.estimates
    return replace(fit, estimates=estimates, notes=(*fit.notes, *notes), details=fit.details | {"added": list(rows)})


def _as_extended[P: Posterior](fit: P, idata: xr.DataTree) -> P:
    carried = {name: idata[name].to_dataset() for name in CARRIED_GROUPS if name in idata.children}
    posterior = idata["posterior"].to_dataset()
    for name, group in carried.items():
        group = group.drop_dims(RECORD, errors="ignore").drop_attrs()
        if "draw" in group.dims:
            if not all(group[dim].equals(posterior[dim]) for dim in ("chain", "draw")):
                raise InputError(f"The {name} is for other draws than the posterior. Compute it again, for them all.")
            group = group.assign_coords({dim: range(group.sizes[dim]) for dim in ("chain", "draw")})
        carried[name] = group
    notes = [f"The model was extended in PyMC: {'; '.join(fit.extension)}."]
    if "log_likelihood" not in carried:
        notes.append("Leave-one-out checks are left out. For them, call pm.compute_log_likelihood before result_from.")
    if "posterior_predictive" not in carried:
        notes.append(
            "Predictive checks are left out. For them, call pm.sample_posterior_predictive with "
            "extend_inferencedata=True before result_from."
        )
    return replace(fit, title=f"{fit.title}, extended", notes=(*notes, *fit.notes), carried=carried)
