"""Print, save and report the results of a fitting command."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bayesmr.cli.options.fitting import Fitting
from bayesmr.errors import BayesMRError, attempt, counted, figure, listing
from bayesmr.files import beside

if TYPE_CHECKING:
    import pandas as pd

    from bayesmr.inference.results import Result

type Tables = dict[str, pd.DataFrame]
type Extras = dict[str, Callable[[], pd.DataFrame]]


def deliver[R: "Result"](
    outcomes: Iterable[tuple[str | None, R | BayesMRError]],
    fitting: Fitting,
    extras: Callable[[R], Extras] = lambda result: {},
) -> None:
    """Hand over each (group, result) as it arrives. The group of a lone analysis is None.

    A group's result may be its `BayesMRError`: the others go on, and the command fails at the end.
    ``extras`` names functions that give further tables, to print with a result and to write beside the CSV.
    """
    failed: dict[str, BayesMRError] = {}
    inputs: set[Path] = set()
    names: set[str] = set()
    exported: dict[str, dict[str | None, pd.DataFrame]] = {}
    for count, (group, result) in enumerate(outcomes):
        if isinstance(result, BayesMRError):
            if group is None:
                raise result
            failed[group] = result
            if fitting.as_json:
                method = "mle" if fitting.mle else "posterior"
                empty = {"method": method, "n": 0, "warnings": [str(result)], "estimates": {}, "error": str(result)}
                click.echo(json.dumps({"group": group} | empty))
            continue
        found = {name: attempt(make) for name, make in extras(result).items()}
        tables = {name: table for name, table in found.items() if not isinstance(table, BayesMRError)}
        reasons = [str(reason) for name, reason in found.items() if name not in tables]
        command = click.get_current_context().meta["command"]
        result = replace(result, notes=(*result.notes, *reasons), details=result.details | {"command": command})
        if count and not fitting.as_json:
            click.echo()
        click.echo((_as_json if fitting.as_json else _as_text)(group, result, tables))
        suffix = "" if group is None else _file_suffix(group, names)
        if fitting.save:
            result.save(_suffixed(fitting.save, suffix))
        if fitting.report:
            from bayesmr.report.page import write_report

            write_report(result, _suffixed(fitting.report, suffix))
        for name, table in {"": result.export_table(), **tables}.items() if fitting.csv else ():
            exported.setdefault(name, {})[group] = table
        inputs.update(result.input_paths)
    for name, parts in exported.items():
        _export(parts, _suffixed(str(fitting.csv), name), inputs)
    if failed:
        first = next(iter(failed.values()))
        raise type(first)(f"{counted(len(failed), 'analysis', 'analyses')} failed ({listing(failed)}). {first}")


def _export(parts: dict[str | None, "pd.DataFrame"], path: Path, inputs: set[Path]) -> None:
    import pandas as pd

    from bayesmr.tables.writing import write_table

    write_table(parts[None] if None in parts else pd.concat(parts, names=["group"]), path, inputs=inputs)


def _as_json(group: str | None, result: "Result", tables: Tables) -> str:
    texts = {name: table.reset_index().to_json(orient="records", double_precision=15) for name, table in tables.items()}
    records = {name: json.loads(text) for name, text in texts.items()}
    return json.dumps({"group": group} | result.to_dict() | records)


def _as_text(group: str | None, result: "Result", tables: Tables) -> str:
    parts = [("" if group is None else f"== {group} ==\n") + str(result)]
    for name, table in tables.items():
        numbers = table.drop(columns="note", errors="ignore").rename_axis([None] * table.index.nlevels)
        shown = numbers.to_string(float_format=figure, na_rep="-")
        notes = [f"{label}: {note}" for label, note in table.get("note", {}).items() if note]
        parts.append("\n".join([name.replace("_", " ").capitalize(), shown, *notes]))
    return "\n\n".join(parts)


def _file_suffix(group: str, taken: set[str]) -> str:
    """Part of a file name that no other group has, also where letter case is ignored."""
    suffix = re.sub(r"[^\w-]+", "_", group)[:60]
    while suffix.casefold() in taken:
        suffix += "_"
    taken.add(suffix.casefold())
    return suffix


def _suffixed(path: str, suffix: str) -> Path:
    return beside(path, suffix) if suffix else Path(path)
