"""``bayesmr grm``."""

from pathlib import Path
from typing import Any

import click

import bayesmr
from bayesmr.cli.options import genotypes as shared


@click.command("grm")
@shared.bfile_option
@shared.prefix_option
@shared.people_options
@shared.snp_options
@click.option(
    "--diagonal",
    type=click.Choice(["standard", "yang"]),
    default="standard",
    show_default=True,
    help="standard is GCTA's; yang is Lee 2011's.",
)
@click.option("--pcs", type=click.IntRange(1), metavar="N", help="Also write N principal components.")
@shared.adjust_option
def command(bfile: str, out: str, pcs: int | None, adjust: bool, **choices: Any) -> None:
    """Compute a genomic relationship matrix, in GCTA's format.

    Writes PREFIX.grm.bin, .grm.N.bin and .grm.id; .grm.left_out.tsv, which says why each SNP or person is not in it;
    with --pcs, .eigenvec and .eigenval; and with --adjust, .grm.adjusted, which keeps it from being adjusted again.
    """
    from bayesmr.errors import counted
    from bayesmr.files import atomic_paths, check_distinct_outputs
    from bayesmr.genotypes.grm.files import grm_companions, grm_output_paths, write_grm_files

    paths = [*grm_output_paths(out, adjusted=adjust), Path(f"{out}.grm.left_out.tsv")]
    if pcs:
        paths += [Path(f"{out}.eigenvec"), Path(f"{out}.eigenval")]
    genotypes = bayesmr.open_genotypes(bfile)
    check_distinct_outputs(paths, inputs=[*genotypes.sources, *shared.input_files(choices)])
    grm = bayesmr.compute_grm(genotypes, **shared.given(choices))
    components = bayesmr.principal_components(grm, pcs) if pcs else None
    if adjust:
        grm = bayesmr.adjust_grm(grm).grm
    with atomic_paths(*paths, inputs=grm.sources, companions=grm_companions(out)) as drafts:
        further = write_grm_files(grm, drafts)
        grm.left_out.write(further[0])
        if components:
            components.write(*further[1:])
    click.echo(f"GRM of {len(grm):,} people from {counted(grm.snps or 0, 'SNP')}")
    for line in grm.left_out.lines():
        click.echo(f"Left out {line}")
    for note in grm.notes:
        click.echo(f"Note: {note}")
    click.echo(f"Wrote {', '.join(map(str, paths))}")
