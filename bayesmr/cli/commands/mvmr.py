"""``bayesmr mvmr``."""

from typing import Any

import click

import bayesmr
from bayesmr.cli.options.fitting import Fitting, check_inputs, check_outputs, fitting_options, pairs
from bayesmr.cli.options.gwas import GWASFiles, gwas_options
from bayesmr.cli.options.reading import (
    case_fraction_option,
    independent_option,
    outcome_scale_option,
    override_options,
    selection_option,
)
from bayesmr.cli.output import deliver
from bayesmr.errors import InputError


@click.command("mvmr")
@click.argument("table", required=False)
@click.option(
    "--traits", metavar="A,B,...,OUTCOME", help="The TABLE's exposures, then its outcome; or the outcome alone."
)
@click.option(
    "--pleiotropy", type=click.Choice(["robust", "balanced", "none"]), help="[default: robust; with --mle, balanced]"
)
@click.option("--correlation", multiple=True, metavar="A,B=R", help="Of two traits' errors, from a shared sample.")
@selection_option
@outcome_scale_option
@case_fraction_option
@override_options
@independent_option
@fitting_options
@gwas_options
def command(
    table: str | None,
    traits: str | None,
    pleiotropy: str | None,
    correlation: tuple[str, ...],
    gwas: GWASFiles,
    fitting: Fitting,
    **reading: Any,
) -> None:
    """Multivariable MR: several exposures at once.

    TABLE has the columns beta_NAME and se_NAME for each exposure and for the outcome, whose name is outcome unless
    --traits says otherwise. Or give GWAS files: --exposure for each exposure, and --outcome.
    """
    if bool(table) == gwas.given:
        raise InputError("Give either a harmonised TABLE, or --exposure FILE for each exposure and --outcome FILE.")
    if traits and not table:
        raise InputError("--traits names a TABLE's columns. With GWAS files, leave it out.")
    check_inputs([table])
    check_outputs(fitting, [table, *gwas.paths], tables=["methods"])
    *reading["exposures"], reading["outcome"] = (traits or "outcome").split(",")
    given = pairs("--correlation", correlation, "ldl,tg=0.3")
    reading["correlations"] = {tuple(names.split(",")): click.FLOAT(value) for names, value in given.items()}

    overrides = {name: reading[name] for name in ("odds_ratios", "same_strand", "missing", "pool", "independent")}
    source = table or gwas.harmonise_table(**overrides)
    data = bayesmr.read_multivariable(source, **reading)
    fit = fitting.fit(bayesmr.MultivariableModel(data, pleiotropy=pleiotropy, priors=fitting.priors))
    deliver([(None, fit)], fitting, lambda result: {"methods": result.compare})
