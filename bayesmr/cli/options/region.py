"""Options for the analysis of a whole region."""

import click

from bayesmr.cli.options.fitting import with_options

COLOC_PRIORS = ("p1", "p2", "p12")
coloc_options = with_options(
    click.option(
        "--p1", type=float, help="In a region, a variant's chance of acting on the exposure.  [default: 1e-4]"
    ),
    click.option("--p2", type=float, help="The same for the outcome.  [default: 1e-4]"),
    click.option("--p12", type=float, help="The same for both.  [default: 1e-5]"),
)
