"""``bayesmr harmonise``."""

import shlex
from dataclasses import replace
from itertools import combinations
from typing import Any

import click

from bayesmr.cli.options.gwas import GWASFiles, gwas_options
from bayesmr.cli.options.reading import file_overrides, independent_option
from bayesmr.cli.output import describe


@click.command("harmonise")
@gwas_options
@file_overrides
@independent_option
@click.option("--out", required=True, metavar="FILE.tsv", help="The table. Other files go beside it.")
def command(gwas: GWASFiles, out: str, **overrides: Any) -> None:
    """Choose instruments from GWAS files and align them, without fitting.

    Writes the table, and FILE.dropped.tsv with each lost variant and the reason. Correlated instruments add
    FILE.ld.tsv. Repeat --exposure for multivariable MR.
    """
    from bayesmr.files import beside, check_distinct_outputs, with_companions
    from bayesmr.sumstats.ld import neighbours
    from bayesmr.sumstats.ld.matrix import labelled_ld
    from bayesmr.tables.writing import write_tables

    check_distinct_outputs(with_companions(out, ["dropped", "ld"]), inputs=gwas.paths)
    found = gwas.harmonise_table(**overrides)
    if found.ld is None and (suspect := neighbours.crowded(found.table)).any():
        warning = f"{neighbours.describe(found.table.variant[suspect])}. Without --ld, a fit will thin them."
        found = replace(found, warnings=(*found.warnings, f"{warning} {neighbours.INDEPENDENT}"))
    companions = {"dropped": found.dropped, "ld": labelled_ld(found.table, found.ld)}
    written = write_tables(out, found.table, companions, inputs=[*gwas.paths, *found.inputs])
    if len(found.exposures) > 1:
        following, rho = ["bayesmr", "mvmr", out], found.error_correlation
        following += [f"--correlation={a},{b}={rho.loc[a, b]:g}" for a, b in combinations(rho, 2) if rho.loc[a, b]]
    else:
        following = ["bayesmr", "mr", out, *(["--ld", str(beside(out, "ld"))] if found.ld is not None else [])]
    following += ["--selection", f"{found.p_threshold:g}"] if found.p_threshold else []
    following += ["--case-fraction", f"{found.case_fraction:.4g}"] if found.case_fraction else []
    following += ["--outcome-scale", "log-odds"] if "outcome" in found.log_odds else []
    following += ["--odds-ratios", "neither"] if overrides["odds_ratios"] else []
    describe(out, f"{found}\n\nWrote {', '.join(map(str, written))}. Next: {shlex.join(following)}")
