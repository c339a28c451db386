"""Regression of pairs' products on their relationships: Haseman-Elston, and PCGC for a disease."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from bayesmr.arrays import Floats, Mask, project_out
from bayesmr.heritability.liability.threshold import Risk, orthonormal
from bayesmr.heritability.spectrum.projected import ScaledGRM, random_signs, row_blocks

_PROBES = 32
BATCHES = 12
"""Without a GRM, this many batches of probes keep their noise in PCGC near 0.04 standard errors."""
_BATCHES_A_PASS = 4
_NO_INFORMATION = 1e-6


@dataclass(frozen=True, eq=False)
class Slopes:
    """An estimate for each GRM, and their covariance. Where the GRMs hold no information, it is vast."""

    estimates: Floats
    covariance: Floats

    @property
    def total(self) -> tuple[float, float]:
        """The estimates' sum, and its standard error."""
        return float(self.estimates.sum()), float(np.sqrt(self.covariance.sum()))

    @property
    def whitening(self) -> Floats:
        """Columns that standardise the errors of the sum and, separately, of the contrasts.

        A larger estimate has a larger estimated variance, so weighting by the whole covariance would pull the sum down.
        """
        count = len(self.estimates)
        contrasts = orthonormal(np.eye(count) - 1 / count)
        sizes, directions = np.linalg.eigh(contrasts.T @ self.covariance @ contrasts)
        standardised = contrasts @ directions / np.sqrt(np.maximum(sizes, 1e-12))
        return np.column_stack([np.full(count, 1 / self.total[1]), standardised])


def haseman_elston(grms: Sequence[ScaledGRM], trait: Floats, basis: Floats) -> Slopes:
    """h2 from the cross-products of the standardised residuals. With an intercept alone, this is GCTA's HE-CP."""
    return _pair_regression(grms, trait, np.ones_like(trait), basis, np.zeros(len(trait)), 1)


def pcgc(grms: Sequence[ScaledGRM], status: Floats, basis: Floats, risk: Risk, batches: int = BATCHES) -> Slopes:
    """The genetic share of all variance in liability, covariates' included (Golan et al. 2014, PNAS 111:E5272).

    Pairs are weighted by their information, so that strong covariates can't make the estimate explode.
    """
    weighted = orthonormal(risk.slopes[:, None] * basis)
    given = _pair_regression(grms, risk.residuals, risk.slopes, weighted, status, batches)
    estimates = given.estimates / (1 + risk.variance)
    covariance = given.covariance + np.outer(estimates, estimates) * risk.variance_se**2
    return Slopes(estimates, covariance / (1 + risk.variance) ** 2)


def joint_pcgc(grm: ScaledGRM, scores: Floats, contrasts: Floats, basis: Floats, used: Mask) -> Slopes:
    """Two traits' genetic variances and then their covariance, G, however people were chosen by their phenotypes.

    A person's ``scores`` s are the slopes of the log chance of their phenotypes in the two liabilities' means. A SNP
    with the effects b then has the mean s'b in them, so E A_ij is proportional to s_i' G s_j. The ``contrasts``, which
    are orthogonal to ``basis``, are the instruments for s: each compares only people who have that trait. All three
    are zero for those who are not ``used``.
    """
    scores = project_out(basis, scores)
    weights = contrasts @ np.linalg.inv(scores.T @ contrasts)
    regressor = _Regressor(grm, used.astype(float), basis, int(used.sum()) - basis.shape[1])
    images = regressor.multiply(weights)
    products = np.einsum("kjc,jb->kcbj", np.stack([scores, weights]), weights).reshape(-1, len(used))
    on_scores, on_weights = _row_products([regressor], products).reshape(2, 2, 2, -1)
    expected = np.einsum("ia,id,cbi->abdc", weights, scores, on_scores, optimize=True).reshape(4, 4)
    if np.linalg.svdvals(expected)[-1] < (_NO_INFORMATION / len(used)) ** 2:
        return Slopes(np.zeros(3), np.eye(3) / _NO_INFORMATION)
    inverse = np.linalg.inv(expected)
    genetic = inverse @ (weights.T @ images).ravel()

    unexplained = images - np.einsum("id,dc,cbi->ib", scores, genetic.reshape(2, 2), on_scores, optimize=True)
    half = weights[:, :, None] * unexplained[:, None]
    pairs = np.einsum("ia,ic,bdi->abcd", weights, weights, on_weights, optimize=True)
    pairs = (pairs + pairs.swapaxes(2, 3)).reshape(4, 4)
    covariance = _pair_covariance((half + half.mT).reshape(-1, 4), (pairs + pairs[[0, 2, 1, 3]]) / 2)
    distinct = [0, 3, 1]
    return Slopes(genetic[distinct], inverse[distinct] @ covariance @ inverse[distinct].T)


def _pair_covariance(influence: Floats, pairs: Floats) -> Floats:
    """What people add beyond independent pairs is a variance itself, and can't be negative."""
    sizes, directions = np.linalg.eigh(influence.T @ influence - 2 * pairs)
    return pairs + (directions * np.maximum(sizes, 0)) @ directions.T


def _pair_regression(
    grms: Sequence[ScaledGRM], residuals: Floats, slopes: Floats, basis: Floats, strata: Floats, batches: int
) -> Slopes:
    """Solve E Z Z' = P (I + sum_k h_k G_k) P for h, where G_k = u_i u_j A_ij off the diagonal and P removes ``basis``.

    The regressors are B_k = P G_k P - c_k P, with c_k such that tr B_k = 0: without it, the correlation that P puts
    among the residuals would pass for heritability, by about one standard error with 20 principal components.

    The variance is that of a U-statistic: the leave-one-person-out jackknife's, less the pairs that it counts twice.
    """
    rank, informative = len(basis) - basis.shape[1] - (slopes == 0).sum(), slopes > 0
    z = project_out(basis, residuals)
    z *= np.sqrt(rank / (z @ z))
    regressors = [_Regressor(grm, slopes, basis, rank) for grm in grms]
    if all(grm.matrix is not None for grm in grms):
        by_person, by_person_weighted = _row_products(regressors, np.stack([informative, z**2]))
    else:
        by_person = _probed_row_products(regressors, informative.astype(float), batches)
        by_person_weighted = _probed_row_products(regressors, z**2, 1)
    products = z[:, None] * np.hstack([regressor.multiply(z[:, None]) for regressor in regressors])
    inverse = np.linalg.inv(by_person.sum(axis=0) + _NO_INFORMATION**2 * np.eye(len(grms)))
    if by_person.sum(axis=0).trace() < _NO_INFORMATION:
        return Slopes(np.zeros(len(grms)), np.eye(len(grms)) / _NO_INFORMATION)
    estimates = inverse @ products.sum(axis=0)

    influence = 2 * (products - by_person @ estimates) - np.outer(z**2, products.sum(axis=0)) / rank
    for stratum in np.unique(strata[informative]):
        members = informative & (strata == stratum)
        influence[members] -= influence[members].mean(axis=0)
    pairs = 2 * np.einsum("i,ikl->kl", z**2, by_person_weighted)
    return Slopes(estimates, inverse @ _pair_covariance(influence, pairs) @ inverse)


class _Regressor:
    """B = G - c I - L Q' - Q L', among the people with u > 0."""

    def __init__(self, grm: ScaledGRM, slopes: Floats, basis: Floats, rank: int) -> None:
        self.grm, self._slopes = grm, slopes
        on_basis = self._off_diagonal(basis)
        corner = basis.T @ on_basis
        level = -corner.trace() / rank
        half = on_basis - basis @ (corner + level * np.eye(len(corner))) / 2
        self._level = level * (slopes > 0)
        self._left, self._right = np.hstack([half, basis]), np.hstack([basis, half]).T

    def _off_diagonal(self, columns: Floats) -> Floats:
        scaled = self._slopes[:, None] * columns
        return self._slopes[:, None] * (self.grm @ scaled - self.grm.diagonal[:, None] * scaled)

    def multiply(self, columns: Floats) -> Floats:
        return self._off_diagonal(columns) - self._level[:, None] * columns - self._left @ (self._right @ columns)

    def rows(self, rows: slice, out: np.ndarray) -> None:
        assert self.grm.matrix is not None
        np.multiply(self.grm.matrix[rows], (self._slopes / self.grm.scale).astype(np.float32), out=out)
        out *= self._slopes[rows, None].astype(np.float32)
        np.fill_diagonal(out[:, rows], -self._level[rows])
        out -= self._left[rows].astype(np.float32) @ self._right.astype(np.float32)


def _row_products(regressors: Sequence[_Regressor], weights: Floats) -> Floats:
    """sum_j w_j B_k[i, j] B_l[i, j], indexed by the row of ``weights``, i, k and l."""
    size, count = weights.shape[1], len(regressors)
    products, single = np.empty((len(weights), size, count, count)), weights.astype(np.float32)
    for rows in row_blocks(size, count):
        block = np.empty((rows.stop - rows.start, count, size), dtype=np.float32)
        for number, regressor in enumerate(regressors):
            regressor.rows(rows, block[:, number])
        if count == 1:
            products[:, rows, 0, 0] = single @ np.square(block, out=block)[:, 0].T
        else:
            products[:, rows] = [(block * row) @ block.mT for row in single]
    return products


def _probed_row_products(regressors: Sequence[_Regressor], weights: Floats, batches: int) -> Floats:
    """The same sums for one row of weights, as the mean of (B_k v)_i (B_l v)_i over random v_j = +-sqrt(w_j)."""
    products = np.zeros((len(weights), len(regressors), len(regressors)))
    for some in batched(range(batches), _BATCHES_A_PASS, strict=False):
        probes = np.sqrt(weights)[:, None] * np.hstack([random_signs(len(weights), _PROBES, batch) for batch in some])
        images = np.stack([regressor.multiply(probes) for regressor in regressors], axis=1)
        products += images @ images.mT
    return products / (batches * _PROBES)
