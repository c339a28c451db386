"""``bayesmr meta``."""

from collections.abc import Iterator
from typing import Any

import click

from bayesmr.cli.options.fitting import Fitting, by_option, check_inputs, check_outputs, fitting_options, pairs
from bayesmr.cli.options.reading import override_options, scale_options
from bayesmr.cli.output import deliver
from bayesmr.errors import InputError, attempt


@click.command("meta")
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "--pleiotropy",
    type=click.Choice(["balanced", "none"]),
    default="balanced",
    show_default=True,
    help="none is Burgess 2013's eq. 6.",
)
@click.option("--fixed-effect", is_flag=True, help="All studies share one causal effect.")
@click.option("--fixed-exposure", is_flag=True, help="All studies share each variant's exposure association.")
@click.option("--rho", multiple=True, metavar="[STUDY=]R", help="Correlation of the errors, in every study or in one.")
@click.option("--case-fraction", multiple=True, metavar="STUDY=SHARE", help="Convert a linear 0/1 outcome to log odds.")
@click.option("--same-scale", is_flag=True, help="Don't refuse a study that seems to be in other units.")
@scale_options
@override_options
@click.option("--leave-one-out", is_flag=True, help="Also refit without each study in turn.")
@by_option
@fitting_options
def command(
    tables: tuple[str, ...],
    by: tuple[str, ...],
    rho: tuple[str, ...],
    case_fraction: tuple[str, ...],
    leave_one_out: bool,
    fitting: Fitting,
    **options: Any,
) -> None:
    """Meta-analysis of several MR studies, by a hierarchical model.

    Give one long TABLE with a study column, or one TABLE a study. Each has the columns beta_exposure, se_exposure,
    beta_outcome and se_outcome, where either side may be missing; or role, beta and se.
    """
    check_inputs(tables)
    check_outputs(fitting, tables)
    if by and len(tables) > 1:
        raise InputError("--by needs one long table. Join the studies' tables, with a study column.")
    settings = {name: options.pop(name) for name in ("pleiotropy", "fixed_effect", "fixed_exposure")}
    shared_rho = len(rho) == 1 and "=" not in rho[0]
    options["rho"] = click.FLOAT(rho[0]) if shared_rho else pairs("--rho", rho, "biobank=0.2")
    options["case_fraction"] = pairs("--case-fraction", case_fraction, "biobank=0.03")
    from bayesmr.mr.data.meta import read_studies, split_meta_analyses
    from bayesmr.mr.meta.model import MultiStudyModel

    def analyse(source: Any, reading: dict[str, Any]) -> Any:
        return fitting.fit(MultiStudyModel(read_studies(source, **reading), priors=fitting.priors, **settings))

    analyses: list[tuple[str | None, Any, dict[str, Any]]]
    if by:
        analyses = list(_with_own_options(list(split_meta_analyses(tables[0], by)), options))
    else:
        analyses = [(None, tables[0] if len(tables) == 1 else list(tables), options)]
    groups = [group for group, _, _ in analyses if group is not None]
    shown = {} if by else {"studies": "studies", "methods": "compare"}
    shown |= {"leave_one_out": "leave_one_out"} if leave_one_out else {}
    check_outputs(fitting, tables, tables=shown, groups=groups)
    outcomes = ((group, attempt(analyse, source, reading)) for group, source, reading in analyses)
    deliver(outcomes, fitting, lambda fit: {kind: getattr(fit, name) for kind, name in shown.items()}, groups)


def _with_own_options(groups: list[tuple[str, Any]], options: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each group, with the options less any values for studies that only other groups have."""
    studies = [{study.casefold() for study in table.text(table.require("study"))} for _, table in groups]
    every_study = set().union(*studies)
    for (group, table), present in zip(groups, studies, strict=True):
        own, absent = dict(options), every_study - present
        for name, given in options.items():
            if isinstance(given, dict):
                own[name] = {study: value for study, value in given.items() if study.casefold() not in absent}
        yield group, table, own
