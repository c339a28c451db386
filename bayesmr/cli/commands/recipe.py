"""``bayesmr recipe``: Lee 2011's whole case-control analysis."""

from pathlib import Path
from typing import Any

import click

import bayesmr
from bayesmr.cli.options import genotypes as shared
from bayesmr.cli.options.fitting import Fitting, check_inputs, check_outputs, fitting_options, with_options
from bayesmr.cli.output import deliver
from bayesmr.files import atomic_paths

_TABLES = ("ladder", "contrasts", "chromosome", "grm_summary", "dropped")
_OPTIONAL = {"contrasts": "among", "chromosome": "snps_from", "grm_summary": "part"}
"""The tables that not every run has, each with a column to know it by."""


@click.command()
@with_options(
    shared.bfile_option,
    click.option("--pheno", metavar="FILE", help="Phenotypes: FID, IID, then values.  [default: the .fam file's]"),
    shared.trait_option,
    shared.coding_options,
    click.option("--prevalence", metavar="K", help="The disease's share of the population, or a prior on it."),
    shared.covariate_options,
    shared.people_options,
    click.option("--paper", is_flag=True, help="Make every choice as Lee et al. do, unless another option is given."),
    click.option("--pcs", type=click.IntRange(0), default=20, show_default=True, help="Principal components to fit."),
    click.option("--batch", "batches", multiple=True, metavar="FILE", help="Labels to test as traits, such as plates."),
    click.option("--chromosome", metavar="NAME", help="Also fit this chromosome alone, and the others without it."),
    shared.snp_options,
    shared.threshold_options,
    click.option("--tables", metavar="PREFIX", help=f"Write PREFIX.NAME.tsv for: {', '.join(_TABLES)}."),
)
@fitting_options
def command(fitting: Fitting, bfile: str, pheno: str | None, tables: str | None, **values: Any) -> None:
    """From raw genotypes to a checked heritability.

    Runs the stringent quality control of Lee et al. (2011), fits the model with principal components, and tests
    for artefacts: ever stricter SNP filters, batch against batch, and with and without a chromosome.
    """
    inputs = shared.input_files(values | {"pheno": pheno})
    paths = {name: f"{tables}.{name}.tsv" for name in _TABLES if tables}
    check_inputs(inputs)
    check_outputs(fitting, inputs, paths.values())

    from bayesmr.tables.writing import write_table

    given: dict[str, Any] = shared.given(values) | fitting.sampling | {"backend": fitting.backend}
    if values["paper"]:
        given |= _papers_rule_for_relatives()
    limits = shared.pop_thresholds(given)
    genotypes = bayesmr.open_genotypes(bfile)
    check_outputs(fitting, genotypes.sources, paths.values())
    fit = bayesmr.run_recipe(genotypes, pheno, thresholds=limits, mle=fitting.mle, priors=fitting.priors, **given)
    deliver([(None, fit)], fitting)
    if tables:
        names = [name for name in paths if name in fit.tables]
        optional = {Path(paths[name]): column for name, column in _OPTIONAL.items()}
        with atomic_paths(*(paths[name] for name in names), inputs=fit.input_paths, companions=optional) as drafts:
            for name, draft in zip(names, drafts, strict=True):
                write_table(fit.tables[name], draft)


def _papers_rule_for_relatives() -> dict[str, Any]:
    """The only thresholds whose defaults are not the paper's, less any that the user gave."""
    from bayesmr.heritability.recipe.choices import PAPER_THRESHOLDS

    source = click.get_current_context().get_parameter_source
    left = [name for name in ("relatedness", "relatives") if source(name) is click.core.ParameterSource.DEFAULT]
    return {name: getattr(PAPER_THRESHOLDS, name) for name in left}
