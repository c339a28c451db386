"""Results as netCDF files: ArviZ's groups, a group for each table, and one JSON attribute for the rest.

After the netCDF content, where other readers ignore it, comes a line with its SHA-256.
"""

import hashlib
import json
import os
import subprocess
import sys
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
from bayesmr.inference.verdict import Finding

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
CARRIED_GROUPS = ("log_likelihood", "posterior_predictive", "observed_data", "constant_data")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SUPERBLOCK_BYTES = 52
_LENGTH_PLACES = {0: 40, 1: 44, 2: 28, 3: 28}
"""Where each version of HDF5's superblock gives the length of the content."""
_TRIAL_SECONDS = 2
_TRIAL_BYTES_A_SECOND = 5e6
"""Reading a whole file takes a small part of the processor time that these two allow."""
_TRIAL = """
import signal, sys, h5py

def read(name, node):
    dict(node.attrs)
    if isinstance(node, h5py.Dataset):
        node[()]

if sys.platform != "win32":
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[2]))
with h5py.File(sys.argv[1], locking=False) as file:
    read("/", file)
    file.visititems(read)
"""
_PLAIN_FIELDS = ["title", "headline", "n", "warnings", "notes", "details", "input_hashes", "versions"]


def save_result(result: Any, path: PathLike) -> None:
    import xarray as xr

    record = {"kind": result.kind, "method": result.method} | {name: getattr(result, name) for name in _PLAIN_FIELDS}
    record["findings"] = [asdict(finding) for finding in result.findings]
    groups = {}
    if result.method == "posterior":
        draws = result.draws
        groups = result.saved_groups()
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
    tree.attrs = {"bayesmr_format_version": FORMAT_VERSION, "bayesmr": json.dumps(record, default=lambda x: x.tolist())}
    # Building it in memory leaves a full disk to plain file writing.
    content = tree.to_netcdf(engine="h5netcdf")
    with atomic_paths(path, inputs=result.input_paths) as (draft,), draft.open("wb") as stream:
        stream.writelines([content, _seal(content)])


def read_result(path: PathLike) -> tuple[str, str, dict[str, Any]]:
    """A saved result's kind, its method and the fields of its class."""
    if not Path(path).is_file():
        raise InputError(f"Can't read {path}: there is no such file. Check the path.")
    try:
        if not _is_sealed(Path(path)):
            _try_reading_apart(Path(path))
        import xarray as xr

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
    except PermissionError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check its permissions.") from error
    except Exception as error:  # HDF5 reports damage through many kinds of exception.
        raise InputError(f"{path} is damaged, or is not a whole saved fit ({error}). Copy or save it again.") from error


def _seal(content: bytes | memoryview) -> bytes:
    return f"\nbayesmr sha256 {hashlib.sha256(content).hexdigest()}".encode()


def _is_sealed(path: Path) -> bool:
    """Whether a checksum follows the content, as it doesn't in format 1 or once another program has saved the file."""
    with path.open("rb") as stream:
        superblock = stream.read(_SUPERBLOCK_BYTES)
        if not superblock.startswith(_HDF5_SIGNATURE) or len(superblock) < _SUPERBLOCK_BYTES:
            raise ValueError("it doesn't start as netCDF does")
        place = _LENGTH_PLACES.get(superblock[len(_HDF5_SIGNATURE)], 0)
        length = int.from_bytes(superblock[place : place + 8], "little")
        if length > path.stat().st_size:
            raise ValueError("it is cut short")
        stream.seek(0)
        content, seal = stream.read(length), stream.read()
    if seal and seal != _seal(content):
        raise ValueError("its checksum doesn't match")
    return bool(seal)


def _try_reading_apart(path: Path) -> None:
    """On a damaged file HDF5 can crash, or loop for ever where nothing can interrupt it. So a child goes first."""
    seconds = _TRIAL_SECONDS + path.stat().st_size / _TRIAL_BYTES_A_SECOND
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", _TRIAL, str(path), str(seconds)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ValueError(done.stderr.strip().rpartition("\n")[2] or "HDF5 can't get to the end of it")


def _fields(tree: "xr.DataTree", record: dict[str, Any]) -> dict[str, Any]:
    fields = {name: record[name] for name in _PLAIN_FIELDS}
    fields |= {"warnings": tuple(record["warnings"]), "notes": tuple(record["notes"])}
    if "findings" in record:
        fields |= {"findings": tuple(Finding(**each) for each in record["findings"]), "judged": True}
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
