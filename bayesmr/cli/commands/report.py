"""``bayesmr report``."""

import click

import bayesmr
from bayesmr.cli.output import describe
from bayesmr.files import check_output


@click.command("report")
@click.argument("fit", metavar="FIT.nc")
@click.option("--out", required=True, metavar="FILE.html", help="Where to write it.")
def command(fit: str, out: str) -> None:
    """Write the report for a saved fit."""
    check_output(out, inputs=[fit])

    bayesmr.write_report(bayesmr.load(fit), out)
    describe(out, f"Wrote {out}")
