"""``bayesmr qc``."""

from typing import Any

import click

from bayesmr.cli.options import genotypes as shared


@click.command("qc")
@shared.bfile_option
@shared.prefix_option
@click.option("--pheno", metavar="FILE", help="Cases and controls (FID IID value).  [default: the .fam file's]")
@shared.trait_option
@shared.coding_options
@shared.people_options
@shared.snp_options
@shared.threshold_options
def command(bfile: str, out: str, pheno: str | None, **options: Any) -> None:
    """Filter SNPs and people with Lee 2011's stringent quality control.

    Writes PREFIX.bed, .bim and .fam, and PREFIX.qc.tsv, which says why each SNP or person went. A p-value of 0 or a
    missing rate of 1 turns a filter off.
    """
    from bayesmr.files import check_distinct_outputs
    from bayesmr.genotypes.io.sources import open_genotypes
    from bayesmr.genotypes.qc.filters import qc_paths, quality_control

    options = shared.given(options)
    thresholds = shared.pop_thresholds(options)
    genotypes = open_genotypes(bfile)
    check_distinct_outputs(qc_paths(out), inputs=[*genotypes.sources, *shared.input_files(options | {"pheno": pheno})])
    result = quality_control(genotypes, pheno, thresholds=thresholds, **options)
    paths = result.write(out)
    click.echo(f"{result}\nWrote {', '.join(map(str, paths))}")
