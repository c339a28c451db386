"""Turn correlated variants into combinations with independent errors, so that one likelihood serves both cases."""

from typing import NamedTuple

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.mr.data.types import MRData


class Independent(NamedTuple):
    x: Floats
    sx: Floats
    y: Floats
    sy: Floats
    rho: Floats
    remainder: Floats | None = None
    """With LD, overlap and ``exact``: the covariances left between one combination's X and another's Y."""


def whitener(data: MRData) -> Floats:
    """The symmetric matrix W, scaled by the outcome's standard errors, for which W Y has independent errors.

    Of all such matrices it leaves each combination closest to its own variant, so an outlier keeps its name.
    """
    assert data.ld is not None
    values, vectors = np.linalg.eigh(data.ld)
    sy = data.arrays[3]
    return sy[:, None] * ((vectors / np.sqrt(values)) @ vectors.T) / sy


def independent(data: MRData, *, exact: bool = False) -> Independent:
    """The data with LD taken out.

    The errors' covariances are (sx sx') * R, (sy sy') * R and rho (sx sy') * R. Whitening Y leaves X's errors
    uncorrelated too if sx / sy is the same for all variants, and nearly so otherwise. ``exact`` rotates further,
    to combinations that are uncorrelated on both sides but no longer stand for single variants.
    """
    x, sx, y, sy = data.arrays
    if data.ld is None:
        return Independent(x, sx, y, sy, data.rho)
    transform, ld = whitener(data), data.ld
    if exact:
        transform = transform / sy[:, None]
        transform = np.linalg.eigh((transform * sx) @ ld @ (transform * sx).T)[1].T @ transform

    def covariance(left: Floats, right: Floats) -> Floats:
        return np.einsum("ij,ij->i", (transform * left) @ ld, transform * right)

    new_sx, new_sy = np.sqrt(covariance(sx, sx)), np.sqrt(covariance(sy, sy))
    rho = np.clip(covariance(data.rho * sx, sy) / (new_sx * new_sy), -0.999, 0.999)
    remainder = None
    if exact and data.rho.any():
        cross = (transform * data.rho * sx) @ ld @ (transform * sy).T
        remainder = (cross + cross.T) / 2 - np.diag(np.diag(cross))
    return Independent(transform @ x, new_sx, transform @ y, new_sy, rho, remainder)
