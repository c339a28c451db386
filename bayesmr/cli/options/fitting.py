"""Options that every fitting command shares."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Protocol

import click

from bayesmr.errors import InputError
from bayesmr.files import PathLike, beside, check_distinct_outputs, is_stream, with_companions

type Command = Callable[..., None]
type Options = Callable[[Command], Command]
"""A decorator that adds options to a command."""

_LONGEST_SUFFIX = 60


class _Fittable[R](Protocol):
    def sample(self, *, backend: str) -> R: ...
    def mle(self, *, backend: str) -> R: ...


@dataclass(frozen=True)
class Fitting:
    """How to fit, and where the results go."""

    mle: bool
    backend: str
    seed: int | None
    draws: int | None
    prior: Sequence[str]
    as_json: bool
    report: str | None
    save: str | None
    csv: str | None

    @property
    def priors(self) -> dict[str, str]:
        if self.prior and self.mle:
            raise InputError("--mle uses no priors. Leave out --prior or --mle.")
        return pairs("--prior", self.prior, "effect='Normal(0, 1)'")

    @property
    def sampling(self) -> dict[str, Any]:
        """Arguments for a model's ``sample``, but for the backend."""
        return {"random_seed": self.seed} | ({"draws": self.draws} if self.draws else {})

    def fit[R](self, model: _Fittable[R]) -> R:
        return model.mle(backend=self.backend) if self.mle else model.sample(**self.sampling, backend=self.backend)


def check_outputs(
    fitting: Fitting,
    inputs: Iterable[PathLike | None],
    further: Iterable[str | None] = (),
    *,
    tables: Iterable[str] = (),
    groups: Iterable[str] = (),
) -> None:
    """Refuse bad output paths before any long work: also those of ``tables`` beside the CSV, and of each group."""
    paths: list[PathLike] = list(filter(None, further))
    suffixes = file_suffixes(groups).values()
    for path in filter(None, (fitting.report, fitting.save)):
        if suffixes and is_stream(path):
            raise InputError(f"Each analysis needs its own file, and {path} is a pipe or device. Give a file name.")
        paths += [beside(path, suffix) for suffix in suffixes] or [path]
    if fitting.csv:
        paths += with_companions(fitting.csv, tables)
    check_distinct_outputs(paths, inputs=filter(None, inputs))


def file_suffixes(groups: Iterable[str]) -> dict[str, str]:
    """For each group, part of a file name that no other has, also where letter case is ignored."""
    suffixes, taken = {}, set()
    for group in groups:
        suffix = re.sub(r"[^\w-]+", "_", group)[:_LONGEST_SUFFIX] or "_"
        while suffix.casefold() in taken:
            suffix += "_"
        taken.add(suffix.casefold())
        suffixes[group] = suffix
    return suffixes


def check_inputs(paths: Iterable[PathLike | None]) -> None:
    """Refuse a missing input before any long work."""
    for path in filter(None, paths):
        if not Path(path).exists():
            raise InputError(f"Can't read {path}: there is no such file. Check the path.")


def pairs(option: str, values: Sequence[str], example: str) -> dict[str, str]:
    """A repeated NAME=VALUE option as a dict."""
    for value in values:
        if "=" not in value.partition("(")[0]:
            raise InputError(f"Can't read {option} {value}. Write it as NAME=VALUE, like {option} {example}.")
    return {name.strip(): rest.strip() for name, _, rest in (value.partition("=") for value in values)}


def with_options(*options: Options) -> Options:
    """Join click decorators into one, in the order that help shows them."""
    return lambda function: functools.reduce(lambda inner, option: option(inner), reversed(options), function)


def gathered(name: str, record: type, *options: Options) -> Options:
    """A decorator that adds options and passes their values to the command as one dataclass argument, ``name``."""

    def decorate(function: Command) -> Command:
        @with_options(*options)
        @functools.wraps(function)
        def command(**values: object) -> None:
            values[name] = record(**{field.name: values.pop(field.name) for field in fields(record)})
            function(**values)

        return command

    return decorate


@dataclass(frozen=True)
class Batch:
    """How to split a table into analyses, and where to run them."""

    by: Sequence[str]
    integrator: str | None
    workers: int | None
    scheduler: str | None


mle_option = click.option("--mle", is_flag=True, help="Maximum likelihood, not the posterior.")
backend_option = click.option(
    "--backend",
    type=click.Choice(["compiled", "pymc"]),
    default="compiled",
    help="pymc fits with PyMC's own functions, which is slower.  [default: compiled]",
)
seed_option = click.option("--seed", type=click.IntRange(0), metavar="N", help="Random seed.  [default: 1]")
by_option = click.option("--by", multiple=True, metavar="COLUMN", help="One analysis for each value of this column.")
workers_option = click.option("--workers", "--threads", type=click.IntRange(1), metavar="N", help="Default: all cores.")
missing_option = click.option(
    "--missing",
    metavar="CODE,...|none",
    callback=lambda _context, _option, text: None if text is None else text.split(","),
    help="Numbers that stand for a missing value, as -9; none if every number is real.",
)
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")

fitting_options = gathered(
    "fitting",
    Fitting,
    mle_option,
    backend_option,
    seed_option,
    click.option("--draws", type=click.IntRange(10), metavar="N", help="Draws in each of four chains."),
    click.option("--prior", multiple=True, metavar="NAME=PRIOR", help="Replace a prior, as NAME='Normal(0, 1)'."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line, one line an analysis."),
    click.option("--report", metavar="FILE.html", help="Write a self-contained report."),
    click.option("--save", metavar="FILE.nc", help="Save the whole fit as netCDF."),
    click.option("--csv", metavar="FILE.csv", help="Write the estimates, and other printed tables beside them."),
)

batch_options = gathered(
    "batch",
    Batch,
    by_option,
    click.option(
        "--integrator",
        type=click.Choice(["metropolis", "importance", "nuts"]),
        help="[default: metropolis; with --by, importance]",
    ),
    workers_option,
    scheduler_option,
)
