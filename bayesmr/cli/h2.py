"""``bayesmr h2``: SNP heritability."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bayesmr.cli.options import Fitting, fitting_options, pairs, with_options
from bayesmr.cli.output import check_outputs, deliver
from bayesmr.errors import InputError, counted
from bayesmr.files import check_output

covariate_options = with_options(
    click.option("--qcovar", multiple=True, metavar="FILE", help="Numeric covariates: FID, IID, then a column each."),
    click.option("--covar", multiple=True, metavar="FILE", help="Categorical covariates, likewise."),
    click.option("--keep", metavar="FILE", help="Analyse only these people."),
    click.option("--remove", metavar="FILE", help="Leave these people out."),
)
genotype_options = with_options(
    click.option("--maf", type=float, help="With --bfile, the least minor allele frequency.  [default: 0.01]"),
    click.option("--extract", metavar="FILE", help="With --bfile, use only these SNPs."),
    click.option("--exclude", metavar="FILE", help="With --bfile, leave out these SNPs."),
    click.option("--chr", "chromosomes", metavar="LIST", help="With --bfile, as 1-5,7.  [default: the autosomes]"),
    click.option("--autosomes", type=click.IntRange(1), metavar="N", help="With --bfile, the species' number."),
    click.option("--workers", "--threads", type=click.IntRange(1), metavar="N", help="With --bfile, threads."),
    click.option("--scheduler", metavar="ADDRESS", help="With --bfile, work on this Dask scheduler."),
)
study_options = with_options(
    click.option("--bfile", metavar="P", help="Genotypes, in place of a GRM: a PLINK prefix, .pgen, VCF or BGEN."),
    click.option("--pheno", required=True, metavar="FILE", help="Phenotypes: FID, IID, then a column a trait."),
    covariate_options,
    click.option("--pcs", type=click.IntRange(0), default=0, metavar="N", help="Add N principal components."),
    click.option("--adjust", is_flag=True, help="Adjust for the finite number of SNPs, as GCTA's --grm-adj 0."),
    genotype_options,
)
_FOR_GENOTYPES = ("maf", "extract", "exclude", "chromosomes", "autosomes", "workers", "scheduler", "route", "partition")


def check_files(fitting: Fitting, inputs: Iterable[Any], outputs: Iterable[str | None] = ()) -> None:
    """Refuse missing inputs and bad output paths before any long work."""
    inputs, taken = list(filter(None, inputs)), [fitting.save, fitting.report, fitting.csv]
    for path in inputs:
        if not Path(path).exists():
            raise InputError(f"Can't read {path}: there is no such file. Check the path.")
    check_outputs(fitting, inputs)
    for path in filter(None, outputs):
        check_output(path, inputs=inputs)
        if Path(path).resolve() in {Path(other).resolve() for other in taken if other}:
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        taken.append(path)


def open_inputs(
    fitting: Fitting, grms: Sequence[str], values: dict[str, Any], outputs: Sequence[str | None] = ()
) -> tuple[Any, Any]:
    """The study and the table of phenotypes that `study_options` describe."""
    bfile, pheno = values.pop("bfile"), values.pop("pheno")
    options = {name: value for name in _FOR_GENOTYPES if (value := values.pop(name, None)) is not None}
    values["covariates"], values["factors"] = list(values.pop("qcovar")), list(values.pop("covar"))
    if bool(grms) == bool(bfile):
        raise InputError("Give either --grm or --bfile.")
    if grms and options:
        flag = next(iter(options)).replace("chromosomes", "chr")
        raise InputError(f"--{flag} applies to genotypes, and the GRM is already computed. Use --bfile in its place.")
    check_files(fitting, [pheno, *values["covariates"], *values["factors"], values["keep"], values["remove"]], outputs)

    from bayesmr.genotypes.covariates import read_values
    from bayesmr.heritability.study import open_study

    study = open_study(_read_grms(grms) if grms else _from_genotypes(bfile, pheno, options, values), **values)
    check_files(fitting, [*study.sources, pheno, options.get("extract"), options.get("exclude")], outputs)
    return study, read_values(pheno, study.people)


def _read_grms(prefixes: Sequence[str]) -> dict[str, Any]:
    from bayesmr.genotypes.grm_files import read_grm
    from bayesmr.heritability.study import check_partition

    if len(prefixes) > 1:
        check_partition(len(prefixes))
    if len({Path(prefix).resolve() for prefix in prefixes}) < len(prefixes):
        raise InputError("The same GRM is given twice. List each once.")
    names = [Path(prefix).name for prefix in prefixes]
    return dict(zip(names if len(set(names)) == len(names) else prefixes, map(read_grm, prefixes), strict=True))


def _from_genotypes(bfile: str, pheno: str, options: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    from bayesmr.genotypes.covariates import read_values
    from bayesmr.genotypes.sources import open_genotypes
    from bayesmr.heritability.routes import Genotyped
    from bayesmr.heritability.study import check_partition
    from bayesmr.parallel import connected

    genotypes, arguments = open_genotypes(bfile), dict(options)
    arguments["scheduler"] = click.get_current_context().with_resource(connected(options.get("scheduler")))
    if "partition" not in options:
        return {"GRM": Genotyped(genotypes, arguments.pop("route", "auto"), arguments)}

    from bayesmr.genotypes.partitions import partition_grms

    read_values(pheno, genotypes.people)  # A fault in it shouldn't wait for the GRMs.
    lists = {name: values[name] for name in ("keep", "remove")}
    grms = partition_grms(genotypes, arguments.pop("partition"), **lists, **arguments)
    check_partition(len(grms))
    values.update(dict.fromkeys(lists))
    return grms


@click.command()
@with_options(
    click.option("--grm", multiple=True, metavar="PREFIX", help="A GRM in GCTA's files; repeat it to partition h2."),
    click.option("--mgrm", metavar="FILE", help="A list of GRMs, one prefix a line, to partition h2 among."),
    study_options,
    click.option("--partition", type=click.Choice(["chromosome", "maf"]), help="With --bfile, split h2 this way."),
    click.option("--trait", multiple=True, metavar="NAME|NUMBER", help="The trait; repeat for more.  [default: 1]"),
    click.option("--all-traits", is_flag=True, help="Fit every column of --pheno."),
    click.option(
        "--prevalence",
        multiple=True,
        metavar="K",
        help="A disease's share of the population: 0.005, or a prior such as 'Beta(50, 9950)'. "
        "With several traits, repeat it as TRAIT=K.",
    ),
    click.option("--case", metavar="VALUE", help="The value that marks a case, if not coded 0/1 or 1/2."),
    click.option("--spectrum", type=click.Choice(["auto", "exact", "lanczos"]), default="auto", show_default=True),
    click.option(
        "--route",
        type=click.Choice(["auto", "grm", "genotypes"]),
        help="With --bfile: form the GRM, or work from the file in little memory.  [default: the quicker]",
    ),
    click.option("--unconstrained", is_flag=True, help="With --mle, let variances be negative."),
    click.option("--hsq", metavar="FILE.hsq", help="With --mle, write GCTA's result file."),
    click.option("--genetic-values", metavar="FILE", help="Write each person's genetic value and its SE."),
    click.option("--fixed-effects", metavar="FILE", help="Write the covariates' effects."),
    click.option("--dropped", metavar="FILE", help="Write who was left out, and why."),
)
@fitting_options
def command(
    fitting: Fitting,
    grm: Sequence[str],
    mgrm: str | None,
    trait: Sequence[str],
    all_traits: bool,
    prevalence: Sequence[str],
    case: str | None,
    unconstrained: bool,
    **values: Any,
) -> None:
    """SNP heritability of a trait or disease, from a GRM or genotypes."""
    files = {name: values.pop(name) for name in ("hsq", "genetic_values", "fixed_effects", "dropped")}
    many = all_traits or len(trait) > 1
    if (unconstrained or files["hsq"]) and not fitting.mle:
        raise InputError("--unconstrained and --hsq belong to REML. Add --mle.")
    if many and (unconstrained or any(files.values())):
        raise InputError(
            "--unconstrained, --hsq, --genetic-values, --fixed-effects and --dropped are for one trait. For several, "
            "--csv writes the table, unconstrained values included, and --save keeps each whole fit."
        )
    grms = [*grm, *_listed_grms(mgrm)]
    several = len(grms) > 1 or bool(values["partition"])
    if several and (many or unconstrained or values["route"] or values["spectrum"] != "auto"):
        raise InputError("A partition is for one trait, and takes no --unconstrained, --route or --spectrum.")
    check_files(fitting, [mgrm], files.values())
    priors, prevalences = fitting.priors, _prevalences(prevalence)
    study, table = open_inputs(fitting, grms, values, list(files.values()))

    from bayesmr.genotypes.traits import read_trait
    from bayesmr.heritability.animal import AnimalModel
    from bayesmr.heritability.screen import choose_traits

    chosen = choose_traits(table, None if all_traits else trait or [1], prevalences)
    if many:
        _screen(fitting, study, table, chosen, case)
        return
    ((number, known),) = chosen.values()
    observed = study.observe(read_trait(table, number, disease=known is not None, case=case), table)
    if several:
        from bayesmr.heritability.partition import PartitionModel

        fit = fitting.fit(PartitionModel.of(observed, prevalence=known, priors=priors))
    else:
        model = AnimalModel.of(observed, prevalence=known, priors=priors)
        fit = model.mle(constrained=False) if unconstrained else fitting.fit(model)
    deliver([(None, fit)], fitting)
    _write_files(fit, files)


def _listed_grms(path: str | None) -> list[str]:
    """Prefixes are relative to the working folder, as in GCTA, or else to the list's."""
    if path is None:
        return []
    try:
        lines = [line.strip() for line in Path(path).read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Can't read {path}: {error}. Give a text file with one GRM's prefix a line.") from error
    beside = [Path(path).parent / line for line in lines]
    return [x if Path(f"{x}.grm.id").exists() else str(other) for x, other in zip(lines, beside, strict=True)]


def _prevalences(given: Sequence[str]) -> Any:
    if not given:
        return None
    from bayesmr.heritability.liability import read_prevalence

    if len(given) == 1 and "=" not in given[0].partition("(")[0]:
        read_prevalence(given[0])
        return given[0]
    named = pairs("--prevalence", given, "asthma=0.08")
    for value in named.values():
        read_prevalence(value)
    return named


def _write_files(fit: Any, files: dict[str, str | None]) -> None:
    from bayesmr.tables import write_table

    for name, path in files.items():
        if path and name == "hsq":
            fit.to_hsq(path)
        elif path:
            write_table(getattr(fit, name), path, inputs=fit.input_paths)


def _screen(fitting: Fitting, study: Any, table: Any, chosen: dict[str, Any], case: str | None) -> None:
    """Several traits: a line of JSON as each is fitted, or one table at the end."""
    from bayesmr.heritability.screen import fit_traits, screen_row, screen_table
    from bayesmr.tables import write_table

    rows = []

    def recorded() -> Iterator[Any]:
        sampling = None if fitting.mle else fitting.sampling
        for outcome in fit_traits(study, table, chosen, case=case, priors=fitting.priors, sampling=sampling):
            rows.append(screen_row(outcome))
            yield outcome

    try:
        if fitting.as_json or fitting.save or fitting.report:
            deliver(recorded(), replace(fitting, csv=None))
        elif failed := [name for name, fit in recorded() if isinstance(fit, Exception)]:
            raise InputError(f"{counted(len(failed), 'trait')} could not be fitted; the reasons are listed above.")
    finally:
        if len(rows) == len(chosen):
            summary = screen_table(rows, chosen)
            if fitting.csv:
                write_table(summary, fitting.csv, inputs=[*study.sources, table.table.path])
            if not fitting.as_json:
                click.echo(_screen_text(summary))


def _screen_text(summary: Any) -> str:
    shown = summary.filter(regex=r"^(n|scale|h2(_liability)?(_lower|_upper)?|[pq]_value)$")[summary.error == ""]
    lines = [shown.to_string(float_format="{:.3g}".format, na_rep="")] if len(shown) else []
    for column, label in (("warnings", "Warning"), ("error", "Failed")):
        lines += [f"{label} ({name}): {text}" for name, text in summary[column].items() if text]
    return "\n".join(lines)
