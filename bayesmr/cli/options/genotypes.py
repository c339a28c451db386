"""Options that every command on genotypes or people shares."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import bayesmr
from bayesmr.cli.options.fitting import missing_option, pairs, scheduler_option, with_options, workers_option

bfile_option = click.option(
    "--bfile", required=True, metavar="P", help="A PLINK prefix, or a .bed, .pgen, .vcf(.gz), .bcf or .bgen file."
)
prefix_option = click.option("--out", required=True, metavar="PREFIX", help="Where to write.")
pheno_option = click.option("--pheno", required=True, metavar="FILE", help="Phenotypes: FID, IID, a column a trait.")
trait_option = click.option("--trait", metavar="NAME|NUMBER", help="Its column, from 1 after the IDs.  [default: 1]")
adjust_option = click.option("--adjust", is_flag=True, help="Allow for the number of SNPs, as GCTA's --grm-adj 0.")
extract_option = click.option("--extract", metavar="FILE", help="Use only these SNPs.")
chromosome_option = click.option("--chr", "chromosomes", metavar="LIST", help="As 1-5,7.  [default: the autosomes]")
autosomes_option = click.option("--autosomes", type=click.IntRange(1), metavar="N", help="How many the species has.")
partition_option = click.option(
    "--partition",
    metavar="chromosome|maf|ld|ldms|FILE",
    help="A GRM for each group of SNPs. ld is by quarters of LD score, ldms by those and MAF, and a file has a label "
    "for each SNP.",
)


def one_or_by_name(option: str, given: Sequence[str], example: str) -> str | dict[str, str] | None:
    """A repeated option: one value for every trait, or TRAIT=VALUE for each."""
    if len(given) == 1 and "=" not in given[0].partition("(")[0]:
        return given[0]
    return pairs(option, given, example) or None


coding_options = with_options(
    click.option("--case", metavar="VALUE", help="The value that marks a case, in each binary trait that has it."),
    missing_option,
    click.option(
        "--trait-type",
        multiple=True,
        metavar="quantitative|binary",
        callback=lambda _context, _option, given: one_or_by_name("--trait-type", given, "litters=quantitative"),
        help="With several traits, repeat it as TRAIT=TYPE.  [default: binary for 0/1, 1/2 and case/control]",
    ),
)
people_options = with_options(
    click.option("--keep", metavar="FILE", help="Use only these people (FID IID, or IID)."),
    click.option("--remove", metavar="FILE", help="Leave out these people."),
)
covariate_options = with_options(
    click.option("--qcovar", "covariates", multiple=True, metavar="FILE", help="Covariates: FID, IID, values."),
    click.option("--covar", "factors", multiple=True, metavar="FILE", help="Likewise, but numbers are categories."),
)
snp_options = with_options(
    click.option("--maf", type=float, help="The least minor allele frequency.  [default: 0.01]"),
    extract_option,
    click.option("--exclude", metavar="FILE", help="Leave out these SNPs."),
    chromosome_option,
    autosomes_option,
    workers_option,
    scheduler_option,
)


def _threshold(names: str, default: float, meaning: str) -> Callable[..., Any]:
    described = f"{meaning}  [default: {default}]"
    return click.option(*names.split(), type=click.FloatRange(0, 1), metavar="X", help=described)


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


def input_files(values: dict[str, Any]) -> list[str]:
    """The tables and lists that these options name."""
    single = [values.get(name) for name in ("pheno", "keep", "remove", "extract", "exclude")]
    if (annotation := values.get("partition")) and Path(annotation).is_file():
        single.append(annotation)
    repeated = [path for name in ("covariates", "factors", "batches") for path in values.get(name, ())]
    return list(filter(None, [*single, *repeated]))


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that were used. The library has the others' defaults."""
    return {name: value for name, value in values.items() if value is not None}


def pop_thresholds(values: dict[str, Any]) -> "bayesmr.Thresholds":
    """Take `threshold_options` and ``maf`` out of the options that were `given`."""

    names = [field.name for field in fields(bayesmr.Thresholds)]
    return bayesmr.Thresholds(**{name: values.pop(name) for name in names if name in values})
