"""``bayesmr grm``."""

import re
from pathlib import Path
from typing import Any

import click

import bayesmr
from bayesmr.cli.options import genotypes as shared
from bayesmr.errors import InputError, counted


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
@shared.partition_option
def command(bfile: str, out: str, pcs: int | None, adjust: bool, **choices: Any) -> None:
    """Compute a genomic relationship matrix, in GCTA's format.

    Writes PREFIX.grm.bin, .grm.N.bin and .grm.id; .grm.left_out.tsv, which says why each SNP or person is not in it;
    with --pcs, .eigenvec and .eigenval; and with --adjust, .grm.adjusted, which keeps it from being adjusted again.

    With --partition it writes PREFIX.GROUP.grm.bin and so on, and lists them in PREFIX.mgrm. Fitting those of
    --partition ldms together (bayesmr h2 --mgrm) allows for SNPs' frequency and LD, which one GRM can't.
    """
    from bayesmr.files import atomic_paths, check_distinct_outputs
    from bayesmr.genotypes.grm.files import grm_companions, grm_output_paths, write_grm_files

    if choices["partition"]:
        if pcs:
            raise InputError("Principal components are of all the SNPs. Give --pcs in a run without --partition.")
        _write_partition(bfile, out, adjust, choices)
        return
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


def _write_partition(bfile: str, out: str, adjust: bool, choices: dict[str, Any]) -> None:
    from bayesmr.files import atomic_paths, check_distinct_outputs
    from bayesmr.genotypes.grm.files import grm_output_paths, write_grm_files
    from bayesmr.heritability.cohort.cohort import MOST_GRMS
    from bayesmr.ledger import Ledger

    genotypes, listed, left_out = bayesmr.open_genotypes(bfile), Path(f"{out}.mgrm"), Path(f"{out}.grm.left_out.tsv")
    inputs = [*genotypes.sources, *map(Path, shared.input_files(choices))]
    check_distinct_outputs([listed, left_out], inputs=inputs)
    grms = bayesmr.partition_grms(genotypes, choices.pop("partition"), **shared.given(choices), most_groups=MOST_GRMS)
    prefixes = [f"{out}.{re.sub(r'[^\w.+-]', '_', name)}" for name in grms]
    paths = [path for prefix in prefixes for path in grm_output_paths(prefix, adjusted=adjust)]
    ledger = Ledger(tuple(step for step in next(iter(grms.values())).left_out.steps if step.name != "group"))
    with atomic_paths(listed, left_out, *paths, inputs=inputs) as (names, reasons, *drafts):
        names.write_text("".join(f"{Path(prefix).absolute()}\n" for prefix in prefixes), encoding="utf-8")
        ledger.write(reasons)
        for grm in grms.values():
            drafts = write_grm_files(bayesmr.adjust_grm(grm).grm if adjust else grm, drafts)
    for prefix, grm in zip(prefixes, grms.values(), strict=True):
        click.echo(f"{prefix}: GRM of {len(grm):,} people from {counted(grm.snps or 0, 'SNP')}")
    for line in ledger.lines():
        click.echo(f"Left out {line}")
    click.echo(f"Wrote those, {left_out}, and their list for bayesmr h2 --mgrm {listed}")
