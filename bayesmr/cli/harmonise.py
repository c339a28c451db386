"""``bayesmr harmonise``."""

import shlex

import click

from bayesmr.cli.gwas_options import GWASFiles, gwas_options


@click.command("harmonise")
@gwas_options
@click.option("--out", required=True, metavar="FILE.tsv", help="The table. Other files go beside it.")
def command(gwas: GWASFiles, out: str) -> None:
    """Choose instruments from GWAS files and align them, without fitting.

    Writes the table, and FILE.dropped.tsv with each lost variant and the reason. Correlated instruments add
    FILE.ld.tsv. Repeat --exposure for multivariable MR, which adds FILE.rho.tsv.
    """
    from bayesmr.files import check_output
    from bayesmr.sumstats.output import beside, write_tables

    check_output(out, inputs=gwas.paths)
    found = gwas.harmonise_table()
    several = len(found.exposures) > 1
    extras = {
        "dropped": found.dropped,
        "ld": found.ld,
        "rho": found.error_correlation.rename_axis("trait") if several else None,
    }
    written = write_tables(out, found.table, extras, inputs=[*gwas.paths, *found.inputs])
    following = ["bayesmr", "mvmr" if several else "mr", out]
    if not several:
        following += ["--selection", f"{found.p_threshold:g}"] if found.p_threshold else []
        following += ["--ld", str(beside(out, "ld"))] if found.ld is not None else []
        following += ["--case-fraction", f"{found.case_fraction:.4g}"] if found.case_fraction else []
    following += ["--outcome-scale", "log-odds"] if "outcome" in found.log_odds else []
    click.echo(f"{found}\n\nWrote {', '.join(map(str, written))}. Next: {shlex.join(following)}")
