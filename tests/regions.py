"""Small gene regions, and their plain models."""

from dataclasses import replace

import numpy as np

import bayesmr as bmr
from bayesmr.mr.region.arrays import Region
from bayesmr.simulate import gene_region
from models.region import region


def read(files, **options):
    return bmr.read_region(files.exposure, files.outcome, files.region, reference=files.reference, **options)


def small_region(signals, *, rho=0.0, **design):
    """Ten variants, each of which copies its neighbour's allele four times in five."""
    rng = np.random.default_rng(1)
    alleles = rng.random((2, 1500, 10)) < 0.4
    for variant in range(1, 10):
        alleles[..., variant] = np.where(rng.random((2, 1500)) < 0.8, alleles[..., variant - 1], alleles[..., variant])
    files = gene_region(signals, rho=rho, genotypes=alleles.sum(axis=0), **design)
    data = read(files, rho=rho)
    # In double precision, so that the correlations don't depend on the order in which they are summed.
    return bmr.RegionModel(replace(data, ld=replace(data.ld, genotypes=data.ld.genotypes.astype(float))))


def plain_region(model, configurations):
    """The plain model of the same data, with the package's scales for the priors and the panel's errors."""
    data, own = model.data, Region(model._map)
    signals = model._map.traits["exposure"].signals
    return region(
        data.full_sample("exposure")[0],
        data.full_sample("outcome")[0],
        data.ld.loose_rows(np.arange(len(data))),
        configurations,
        se_ratio=own.se_ratio[0],
        signal_variances=[max(x.z[x.lead] ** 2 - 1, 1) / x.information[x.lead] for x in signals],
        direct_sd=own.outcome.direct_sd * own.noise,
        rho=own.rho,
        inflation=own.outcome.inflation,
    )
