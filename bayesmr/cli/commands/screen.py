"""``bayesmr screen``."""

from typing import Any

import click

from bayesmr.cli.options.fitting import Batch, backend_option, batch_options, mle_option, seed_option
from bayesmr.cli.options.reading import mr_options
from bayesmr.cli.output import checkpoint_for, describe
from bayesmr.errors import InputError, counted, figure
from bayesmr.files import beside


@click.command("screen")
@click.argument("table")
@click.option("--out", required=True, metavar="FILE.csv", help="One row an analysis, with q-values and diagnostics.")
@batch_options
@mr_options
@mle_option
@backend_option
@seed_option
def command(table: str, out: str, batch: Batch, seed: int | None, **options: Any) -> None:
    """MR for thousands of exposure-outcome pairs in one long TABLE.

    If the run is stopped, the same command takes it up where it left off.
    """
    inputs = list(filter(None, [table, options["ld"], beside(table, "ld")]))
    with checkpoint_for(out, inputs) as checkpoint:
        from bayesmr.mr.single.screens import screen
        from bayesmr.tables.writing import write_tables

        results = screen(table, random_seed=seed, checkpoint=checkpoint, **vars(batch), **options)
        write_tables(out, results, {}, inputs=inputs)
    failed, found = results["error"] != "", results[results["q_value"] < 0.05].sort_values("p_value")
    describe(out, f"Wrote {counted(len(results), 'analysis', 'analyses')} to {out}; {len(found):,} have q < 0.05.")
    if len(found):
        shown = found[["n", "estimate", "lower", "upper", "q_value", "computation", "evidence"]]
        describe(out, shown.head(10).to_string(float_format=figure))
    if failed.any():
        first = results["error"][failed].iloc[0]
        raise InputError(f"{failed.sum():,} failed; the error column says why. The first: {first}")
