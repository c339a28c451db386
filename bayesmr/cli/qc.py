"""``bayesmr qc``."""

from dataclasses import fields
from typing import Any

import click

from bayesmr.cli.grm import genotype_options
from bayesmr.cli.options import with_options


def _threshold(names: str, default: float, meaning: str) -> Any:
    return click.option(
        *names.split(),
        type=click.FloatRange(0, 1),
        default=default,
        metavar="X",
        help=f"{meaning}  [default: {default}]",
    )


threshold_options = with_options(
    _threshold("--snp-missingness --geno", 0.05, "A SNP's largest missing rate."),
    _threshold("--person-missingness --mind", 0.01, "A person's largest missing rate."),
    _threshold("--hardy-weinberg --hwe", 0.05, "Least p of the exact Hardy-Weinberg test."),
    click.option(
        "--hardy-weinberg-in",
        type=click.Choice(["controls", "cases", "all"]),
        default="controls",
        show_default=True,
        help="Whom it tests.",
    ),
    _threshold("--differential-missingness", 0.05, "Least p for missingness in cases against controls."),
    _threshold("--two-locus", 0.001, "Least p of the two-locus test."),
    click.option(
        "--relatedness",
        type=click.FloatRange(0, min_open=True),
        metavar="X",
        help="Largest relationship between two people.  [default: 0.05, or above the GRM's noise]",
    ),
    click.option(
        "--relatives",
        type=click.Choice(["keep-most", "drop-both", "keep-all"]),
        default="keep-most",
        show_default=True,
        help="drop-both is Lee 2011's rule; keep-all skips the GRM.",
    ),
)


@click.command("qc")
@genotype_options
@click.option("--pheno", metavar="FILE", help="Cases and controls (FID IID value).  [default: the .fam file's]")
@click.option("--trait", metavar="NAME|NUMBER", help="Its column, counting from 1 after the IDs.  [default: 1]")
@click.option("--case", metavar="VALUE", help="The value that marks a case, unless the trait is 0/1 or 1/2.")
@threshold_options
def command(bfile: str, out: str, pheno: str | None, **options: Any) -> None:
    """Filter SNPs and people with Lee 2011's stringent quality control.

    Writes PREFIX.bed, .bim and .fam, and PREFIX.qc.tsv, which says why each SNP or person went. A p-value of 0 or a
    missing rate of 1 turns a filter off.
    """
    from bayesmr.files import check_output
    from bayesmr.genotypes.qc import Thresholds, qc_paths, quality_control
    from bayesmr.genotypes.sources import open_genotypes

    thresholds = Thresholds(**{field.name: options.pop(field.name) for field in fields(Thresholds)})
    genotypes = open_genotypes(bfile)
    for path in qc_paths(out):
        check_output(path, inputs=genotypes.sources)
    result = quality_control(genotypes, pheno, thresholds=thresholds, **options)
    paths = result.write(out)
    click.echo(f"{result}\nWrote {', '.join(map(str, paths))}")
