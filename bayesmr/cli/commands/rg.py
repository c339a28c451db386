"""``bayesmr rg``: the genetic correlation of two traits."""

from collections.abc import Sequence
from typing import Any

import click

from bayesmr.cli.options.cohort import cohort_options, open_inputs
from bayesmr.cli.options.fitting import Fitting, fitting_options
from bayesmr.cli.output import deliver


@click.command()
@click.option("--grm", metavar="PREFIX", help="GCTA's or PLINK's GRM.")
@cohort_options
@click.option("--traits", nargs=2, default=("1", "2"), metavar="A B", help="Two names or numbers.  [default: 1 2]")
@fitting_options
def command(fitting: Fitting, grm: str | None, traits: Sequence[str], **values: Any) -> None:
    """Genetic correlation of two traits, on the same, overlapping or separate people."""
    priors = fitting.priors
    cohort, table = open_inputs(fitting, [grm] if grm else [], values | {"needs_matrix": True})

    from bayesmr.heritability.bivariate.model import BivariateModel

    deliver([(None, fitting.fit(BivariateModel(cohort, table, traits=traits, priors=priors)))], fitting)
