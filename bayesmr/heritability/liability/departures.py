"""PCGC regression where SNPs' shares of heritability differ, or some people are close relatives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmr.genotypes.structure.relatives import Relatives
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import BATCHES, Slopes
from bayesmr.heritability.spectrum.projected import ScaledGRM

_PEOPLE_A_BATCH, _MOST_BATCHES = 2500, 4
"""Probes of a weighted GRM each take a pass over the genotypes. The more people, the smaller their noise must be."""


def regress(
    disease: Disease, grms: Sequence[ScaledGRM], weighted: Sequence[ScaledGRM], relatives: Relatives | None
) -> Slopes:
    """On the ``grms`` and, where weights are learned, on the same SNPs ``weighted`` by frequency and by LD.

    The sum of the slopes is then the heritability under any blend of those weights. Close pairs are left out, which is
    the same as giving them a slope of their own.
    """
    batches = int(np.clip(len(disease.status) // _PEOPLE_A_BATCH, 1, _MOST_BATCHES)) if weighted else BATCHES
    if not relatives:
        return disease.regress([*grms, *weighted], batches)
    found = disease.regress([_without(relatives, grm) for grm in (*grms, *weighted)], batches)
    # Two families' members make several pairs, whose relationships and products both go together.
    z = disease.risk.residuals
    repeats = 1 + max(float(z @ (relatives @ z[:, None])[:, 0] / (z @ z)), 0)
    return Slopes(found.estimates, found.covariance * repeats**2)


def _without(relatives: Relatives, grm: ScaledGRM) -> ScaledGRM:
    own = relatives
    if grm.matrix is not None:  # It may be one of a partition's.
        own = replace(relatives, relationship=grm.matrix[relatives.first, relatives.second] / np.float64(grm.scale))
    return ScaledGRM(lambda x: grm.multiply(x) - grm.scale * (own @ x.astype(float)), grm.unscaled_diagonal)
