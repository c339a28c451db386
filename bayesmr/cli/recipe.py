"""``bayesmr recipe``: Lee 2011's whole case-control analysis."""

from dataclasses import fields
from typing import Any

import click

from bayesmr.cli.h2 import check_files, covariate_options, genotype_options
from bayesmr.cli.options import Fitting, fitting_options, with_options
from bayesmr.cli.output import deliver
from bayesmr.cli.qc import threshold_options

_TABLES = ("ladder", "contrasts", "chromosome", "grm_summary", "dropped")


@click.command()
@with_options(
    click.option("--bfile", required=True, metavar="P", help="Raw genotypes: a PLINK prefix, .pgen, VCF or BGEN."),
    click.option("--pheno", metavar="FILE", help="Phenotypes: FID, IID, then values.  [default: the .fam file's]"),
    click.option("--trait", metavar="NAME|NUMBER", help="The trait's column.  [default: 1]"),
    click.option("--case", metavar="VALUE", help="The value that marks a case, if not coded 0/1 or 1/2."),
    click.option("--prevalence", metavar="K", help="The disease's share of the population, or a prior on it."),
    covariate_options,
    click.option("--pcs", type=click.IntRange(0), default=20, show_default=True, help="Principal components to fit."),
    click.option("--batch", multiple=True, metavar="FILE", help="Labels to test as traits: collection, plate, array."),
    click.option("--chromosome", metavar="NAME", help="Also fit this chromosome alone, and the others without it."),
    genotype_options,
    threshold_options,
    click.option("--tables", metavar="PREFIX", help=f"Write PREFIX.NAME.tsv for: {', '.join(_TABLES)}."),
)
@fitting_options
def command(fitting: Fitting, bfile: str, pheno: str | None, tables: str | None, **values: Any) -> None:
    """From raw genotypes to a checked heritability.

    Runs the stringent quality control of Lee et al. (2011), fits the model with principal components, and tests
    for artefacts: ever stricter SNP filters, batch against batch, and with and without a chromosome.
    """
    lists = {"covariates": values.pop("qcovar"), "factors": values.pop("covar"), "batches": values.pop("batch")}
    inputs = [pheno, *(path for paths in lists.values() for path in paths)]
    inputs += [values[name] for name in ("keep", "remove", "extract", "exclude")]
    paths = {name: f"{tables}.{name}.tsv" for name in _TABLES if tables}
    check_files(fitting, inputs, paths.values())

    from bayesmr.genotypes.qc import Thresholds
    from bayesmr.genotypes.sources import open_genotypes
    from bayesmr.heritability.recipe import run_recipe
    from bayesmr.tables import write_table

    given = {name: value for name, value in values.items() if value is not None}
    limits = Thresholds(**{field.name: given.pop(field.name) for field in fields(Thresholds) if field.name in given})
    genotypes = open_genotypes(bfile)
    check_files(fitting, genotypes.sources, paths.values())
    given |= lists | fitting.sampling
    fit = run_recipe(genotypes, pheno, thresholds=limits, mle=fitting.mle, priors=fitting.priors, **given)
    deliver([(None, fit)], fitting)
    for name in paths.keys() & fit.tables.keys():
        write_table(fit.tables[name], paths[name], inputs=fit.input_paths)
