"""``bayesmr coloc``."""

from typing import Any

import click

import bayesmr
from bayesmr.cli.options.fitting import Fitting, check_outputs, fitting_options
from bayesmr.cli.options.gwas import GWASFiles, gwas_options
from bayesmr.cli.options.reading import case_fraction_option, outcome_scale_option, override_options
from bayesmr.cli.options.region import COLOC_PRIORS, coloc_options
from bayesmr.cli.output import deliver
from bayesmr.errors import InputError


@click.command("coloc")
@coloc_options
@click.option("--variants", is_flag=True, help="Also print each variant's probabilities of being causal.")
@outcome_scale_option
@case_fraction_option
@override_options
@fitting_options
@gwas_options
def command(variants: bool, gwas: GWASFiles, fitting: Fitting, **reading: Any) -> None:
    """Colocalisation: whether two traits share a causal variant in a region.

    Give two GWAS files with --exposure and --outcome, and a --region. With --reference, each trait may have several
    signals; without, one.
    """
    if not gwas.region or gwas.chooses_instruments or fitting.mle or fitting.prior:
        raise InputError(
            "Give --exposure FILE, --outcome FILE and --region CHR:START-END. All the region's variants are used, so "
            "leave out the options that choose instruments, and --mle. The priors are --p1, --p2 and --p12."
        )
    tables = ["signals", "signal_pairs", "prior_sweep", *(["variants"] if variants else [])]
    check_outputs(fitting, gwas.paths, tables=tables)
    reading = {name: value for name, value in reading.items() if value is not None and value is not False}
    priors = {name: reading.pop(name) for name in COLOC_PRIORS if name in reading}
    found = bayesmr.colocalise(gwas.read_region(**reading), **priors)
    deliver([(None, found)], fitting, lambda result: {name: getattr(result, name) for name in tables})
