"""``bayesmr scan``."""

import shlex
from typing import TYPE_CHECKING, Any

import click

import bayesmr
from bayesmr.cli.options import genotypes as shared
from bayesmr.cli.output import describe
from bayesmr.errors import InputError
from bayesmr.files import beside, check_distinct_outputs, with_companions

if TYPE_CHECKING:
    from bayesmr.mr.individual import CohortData


@click.command("scan")
@shared.bfile_option
@shared.pheno_option
@shared.trait_option
@click.option("--exposure", metavar="NAME|NUMBER", help="With --outcome, in place of --trait: prepare MR.")
@click.option("--outcome", metavar="NAME|NUMBER", help="See --exposure.")
@shared.coding_options
@shared.covariate_options
@shared.people_options
@shared.extract_option
@shared.chromosome_option
@shared.autosomes_option
@click.option(
    "--structure",
    type=click.Choice(["refuse", "adjust", "ignore"]),
    default="refuse",
    show_default=True,
    help="If relatives or ancestry inflate the statistics. adjust keeps unrelated people, and fits the axes.",
)
@click.option("--out", required=True, metavar="FILE.tsv", help="The table to write.")
def command(
    bfile: str, pheno: str, trait: str | None, exposure: str | None, outcome: str | None, out: str, **options: Any
) -> None:
    """Turn a cohort into summary statistics, by linear or logistic regression on each variant.

    With --trait it writes a GWAS file. With --exposure and --outcome it prints 2SLS and LIML, and writes a table for
    bayesmr mr that includes the error correlation rho. --extract then lists the instruments.
    """
    from bayesmr.tables.writing import write_tables

    if (exposure is None) != (outcome is None) or (exposure and trait):
        raise InputError("Give either --trait, or both --exposure and --outcome.")
    outputs = with_companions(out, ["dropped", "ld"] if exposure else [])
    check_distinct_outputs(outputs, inputs=shared.input_files(options | {"pheno": pheno}))
    genotypes = bayesmr.open_genotypes(bfile)
    check_distinct_outputs(outputs, inputs=genotypes.sources)
    if exposure and outcome:
        _prepare_mr(bayesmr.read_cohort(genotypes, pheno, exposure, outcome, **options), out)
        return
    found = bayesmr.scan(genotypes, pheno, trait, **options)
    write_tables(out, found.table, {}, inputs=found.sources)
    describe(out, "\n".join([*found.notes, f"Wrote {out}."]))


def _prepare_mr(cohort: "CohortData", out: str) -> None:
    """Print 2SLS and LIML, and write the cohort's summary data with the command that fits them."""
    from bayesmr.errors import figure
    from bayesmr.sumstats.ld.matrix import labelled_ld
    from bayesmr.tables.writing import write_tables

    data = cohort.summarise()
    lines = [*data.remarks(), f"The errors' correlation, rho, is {data.rho[0]:.3f}.", ""]
    try:
        for found in cohort.two_stage_least_squares(), cohort.liml():
            estimate, se, lower, upper = map(figure, found.row)
            lines.append(f"{found.method}: {estimate} (SE {se}; 95% confidence interval {lower} to {upper}).")
        lines.append(f"First-stage F is {figure(found.details['f_statistic'])}, in {found.details['people']:,} people.")
        if data.scale.outcome_scale == "log-odds":
            lines.append("The outcome is binary, so these are differences in risk. The table holds log odds ratios.")
    except InputError as error:
        lines.append(f"No 2SLS or LIML: {error}")
    companions = {"dropped": data.dropped, "ld": labelled_ld(data.table, data.ld)}
    written = write_tables(out, data.table, companions, inputs=data.provenance.input_paths)
    following = ["bayesmr", "mr", out, "--outcome-scale", data.scale.outcome_scale or "continuous"]
    if data.ld is not None:
        following += ["--ld", str(beside(out, "ld"))]
    elif len(data) > 1:  # The genotypes have shown it, whatever positions the names hold.
        following += ["--independent"]
    describe(out, "\n".join([*lines, "", f"Wrote {', '.join(map(str, written))}. Next: {shlex.join(following)}"]))
