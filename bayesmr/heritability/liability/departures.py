"""PCGC regression where SNPs' shares of heritability differ, or some people are close relatives."""

from dataclasses import replace

import numpy as np

from bayesmr.arrays import Floats, project_out
from bayesmr.genotypes.structure.relatives import Relatives
from bayesmr.heritability.liability.disease import Disease
from bayesmr.heritability.liability.pcgc import Slopes
from bayesmr.heritability.liability.threshold import orthonormal
from bayesmr.heritability.spectrum.departures import FurtherMatrices
from bayesmr.heritability.spectrum.projected import ScaledGRM


def regress(disease: Disease, grms: list[ScaledGRM], relatives: Relatives) -> Slopes:
    """Close pairs are left out, which is the same as giving them a slope of their own."""
    found = disease.regress([_without(relatives, grm) for grm in grms])
    # Two families' members make several pairs, whose relationships and products both go together.
    z = disease.risk.residuals
    repeats = 1 + max(float(z @ (relatives @ z[:, None])[:, 0] / (z @ z)), 0)
    return Slopes(found.estimates, found.covariance * repeats**2)


def _without(relatives: Relatives, grm: ScaledGRM) -> ScaledGRM:
    own = relatives
    if grm.matrix is not None:  # It may be one of a partition's.
        own = replace(relatives, relationship=grm.matrix[relatives.first, relatives.second] / np.float64(grm.scale))
    return ScaledGRM(lambda x: grm.multiply(x) - grm.scale * (own @ x.astype(float)), grm.unscaled_diagonal)


def scale_ratio(disease: Disease, pcgc: float, h2: float, se: float) -> float:
    """What a unit of REML's observed-scale ``h2`` is worth in liability.

    It is eq. 23's factor where heritability is slight, and the two estimates' ratio where that is well known, since
    oversampling cases shrinks REML's.
    """
    return (max(pcgc, 0) + se * disease.factor * disease.ceiling) / (max(h2, 0) + se)


def slope_responses(disease: Disease, grm: ScaledGRM, further: FurtherMatrices) -> Floats:
    """By what share the plain GRM's estimate rises with each slope: its weighted GRM's regression on that one."""
    assert further.weighted is not None
    slopes = disease.risk.slopes[:, None]
    basis = orthonormal(slopes * disease.basis)
    probes = slopes * project_out(basis, further.probes(len(grm)))
    plain = (_without(further.relatives, grm) if further.relatives else grm) @ probes - grm.diagonal[:, None] * probes
    weighted = (further.weighted @ probes - further.weighted.diagonals[:, :, None] * probes) / further.scale
    plain = project_out(basis, slopes * plain)
    responses = np.array([np.vdot(plain, slopes * each) for each in weighted]) / max(np.vdot(plain, plain), 1e-300)
    return responses - further.mean_diagonals[: len(responses)]
