"""``bayesmr mr``."""

from collections.abc import Iterator
from typing import Any

import click

from bayesmr.cli.options import Fitting, fitting_options, scale_options
from bayesmr.cli.output import check_outputs, deliver
from bayesmr.errors import BayesMRError


@click.command("mr")
@click.argument("table", required=False)
@click.option(
    "--pleiotropy",
    type=click.Choice(["robust", "balanced", "none"]),
    help="none is Burgess 2013's model.  [default: robust; with --mle, balanced]",
)
@click.option("--rho", type=float, help="Correlation of the two estimates' errors, from sample overlap.")
@click.option("--ld", metavar="FILE", help="Signed correlations between the variants.")
@click.option("--selection", metavar="P|independent", help="The p-value that chose the variants.  [default: inferred]")
@click.option(
    "--odds-ratios", type=click.Choice(["outcome", "exposure", "both", "neither"]), help="Betas to be logged."
)
@click.option("--case-fraction", type=float, help="Converts a linear model of a 0/1 outcome to log odds.")
@scale_options
@click.option("--by", multiple=True, metavar="COLUMN", help="One analysis for each value of this column.")
@fitting_options
def command(table: str | None, pleiotropy: str | None, by: tuple[str, ...], fitting: Fitting, **reading: Any) -> None:
    """Mendelian randomization from one study's summary data.

    TABLE has the columns beta_exposure, se_exposure, beta_outcome and se_outcome, or is a harmonised frame from
    TwoSampleMR.
    """
    check_outputs(fitting, [table, reading["ld"]])
    from bayesmr.mr.read import read_mr, split_analyses
    from bayesmr.mr.single_study import MRModel

    def outcomes() -> Iterator[tuple[str | None, Any]]:
        for group, part in split_analyses(table, by):
            try:
                yield (
                    group,
                    fitting.fit(MRModel(read_mr(part, **reading), pleiotropy=pleiotropy, priors=fitting.priors)),
                )
            except BayesMRError as error:
                yield group, error

    deliver(outcomes(), fitting)
