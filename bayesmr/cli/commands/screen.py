"""``bayesmr screen``."""

from pathlib import Path
from typing import Any

import click

from bayesmr.cli.options.fitting import Batch, batch_options, mle_option, seed_option
from bayesmr.cli.options.reading import mr_options
from bayesmr.errors import InputError, counted
from bayesmr.files import check_output


@click.command("screen")
@click.argument("table")
@click.option("--out", required=True, metavar="FILE.csv", help="One row an analysis, with q-values and diagnostics.")
@batch_options
@mr_options
@mle_option
@seed_option
def command(table: str, out: str, batch: Batch, seed: int | None, **options: Any) -> None:
    """MR for thousands of exposure-outcome pairs in one long TABLE.

    If the run is stopped, the same command takes it up where it left off.
    """
    inputs, checkpoint = list(filter(None, [table, options["ld"]])), Path(f"{out}.partial")
    check_output(out, inputs=inputs)
    from bayesmr.errors import figure
    from bayesmr.mr.screens import screen
    from bayesmr.tables.writing import write_table

    results = screen(table, random_seed=seed, checkpoint=checkpoint, **vars(batch), **options)
    write_table(results, out, inputs=inputs)
    checkpoint.unlink()
    failed, found = results["error"] != "", results[results["q_value"] < 0.05].sort_values("p_value")
    click.echo(f"Wrote {counted(len(results), 'analysis', 'analyses')} to {out}; {len(found):,} have q < 0.05.")
    if len(found):
        click.echo(found[["n", "estimate", "lower", "upper", "q_value"]].head(10).to_string(float_format=figure))
    if failed.any():
        first = results["error"][failed].iloc[0]
        raise InputError(f"{failed.sum():,} failed; the error column says why. The first: {first}")
