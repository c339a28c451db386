"""Results as netCDF files: ArviZ's groups, a group for each table, and one JSON attribute for the rest."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError
from bayesmr.files import PathLike, atomic_paths
from bayesmr.inference.diagnostics import Diagnostics
from bayesmr.inference.sampling import Draws
from bayesmr.inference.specification.priors import Prior

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
# Format 2 only adds extended models, which a reader of format 1 would take for unextended. Other fits stay in 1.
_UNEXTENDED_FORMAT = 1
CARRIED_GROUPS = ("log_likelihood", "posterior_predictive", "observed_data", "constant_data")
_PLAIN_FIELDS = ["title", "headline", "n", "warnings", "notes", "details", "input_hashes", "versions"]


def save_result(result: Any, path: PathLike) -> None:
    import xarray as xr

    record = {"kind": result.kind, "method": result.method} | {name: getattr(result, name) for name in _PLAIN_FIELDS}
    groups = {}
    if result.method == "posterior":
        draws = result.draws
        groups = {name: node.to_dataset() for name, node in result.idata.children.items()}
        record["draws"] = {
            "names": list(draws.values),
            "statistics": list(draws.statistics),
            "dims": draws.dims,
            "coords": draws.coords,
            "priors": {name: prior.text() for name, prior in draws.priors.items()},
            "diagnostics": asdict(draws.diagnostics),
            "settings": draws.settings,
        }
    record["tables"] = []
    # Users' names can hold characters that netCDF forbids in its own, so groups and columns are numbered.
    for number, (name, table) in enumerate([("estimates", result.estimates), *result.tables.items()]):
        index = [level for level in table.index.names if level is not None]
        flat = table.reset_index(drop=not index)
        record["tables"].append({"name": name, "index": index, "columns": list(flat.columns)})
        columns = {f"column_{i}": ("row", _storable(flat.iloc[:, i])) for i in range(flat.shape[1])}
        groups[f"table_{number}"] = xr.Dataset(columns)
    tree = xr.DataTree.from_dict(groups)
    version = FORMAT_VERSION if getattr(result, "extension", None) else _UNEXTENDED_FORMAT
    tree.attrs = {"bayesmr_format_version": version, "bayesmr": json.dumps(record, default=lambda x: x.tolist())}
    # Checksums turn a damaged file into an error, and building it in memory leaves a full disk to plain file writing.
    encoding = {
        f"/{group}": {name: {"fletcher32": True} for name, x in data.items() if x.dtype.kind in "fiu" and x.size}
        for group, data in groups.items()
    }
    with atomic_paths(path, inputs=result.input_paths) as (draft,):
        draft.write_bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def read_result(path: PathLike) -> tuple[str, str, dict[str, Any]]:
    """A saved result's kind, its method and the fields of its class."""
    import xarray as xr

    if not Path(path).is_file():
        raise InputError(f"Can't read {path}: there is no such file. Check the path.")
    try:
        with xr.open_datatree(Path(path), engine="h5netcdf", phony_dims="sort") as tree:
            found = tree.attrs.get("bayesmr_format_version")
            if found is None:
                raise InputError(f"{path} was not saved by bayesmr. Give a file written by --save or fit.save().")
            if found > FORMAT_VERSION:
                raise InputError(f"{path} is in format {found}, from a later bayesmr. Upgrade bayesmr to open it.")
            record = json.loads(tree.attrs["bayesmr"])
            return record["kind"], record["method"], _fields(tree, record) | {"input_paths": (Path(path).resolve(),)}
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through many kinds of exception.
        raise InputError(f"{path} is not a whole saved fit ({error}). Copy or save it again.") from error


def _fields(tree: "xr.DataTree", record: dict[str, Any]) -> dict[str, Any]:
    fields = {name: record[name] for name in _PLAIN_FIELDS}
    fields |= {"warnings": tuple(record["warnings"]), "notes": tuple(record["notes"])}
    tables = []
    for number, layout in enumerate(record["tables"]):
        arrays = [tree[f"table_{number}"][f"column_{i}"].to_numpy() for i in range(len(layout["columns"]))]
        columns = {i: pd.Series(a, dtype=None if a.dtype.kind in "fiub" else "str") for i, a in enumerate(arrays)}
        table = pd.DataFrame(columns).set_axis(layout["columns"], axis=1)
        tables.append((layout["name"], table.set_index(layout["index"]) if layout["index"] else table))
    fields |= {"estimates": tables[0][1], "tables": dict(tables[1:])}
    if "draws" in record:
        about = record["draws"]
        fields["draws"] = Draws(
            values={name: tree["posterior"][name].to_numpy() for name in about["names"]},
            dims=about["dims"],
            coords=about["coords"],
            priors={name: Prior.parse(text) for name, text in about["priors"].items()},
            statistics={name: tree["sample_stats"][name].to_numpy() for name in about["statistics"]},
            diagnostics=Diagnostics(**about["diagnostics"]),
            settings=about["settings"],
        )
        if "extension" in about["settings"]:
            fields["carried"] = {name: tree[name].to_dataset().load() for name in CARRIED_GROUPS if name in tree}
    return fields


def _storable(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column.to_numpy()
    return column.astype("str").fillna("").to_numpy(dtype=object) if len(column) else np.array([], dtype="U1")
