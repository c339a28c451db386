"""Variants whose z-scores can't be squared with a panel's LD, as when an allele is the wrong way round.

Each z is predicted from those of the variants in closest LD with it, and of the region's strongest. It can
differ from that only by noise, by the panel's error, and by the part of a causal variant's effect that they
don't share.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesmr.arrays import Floats, Floats32, Indices, Mask
from bayesmr.sumstats.ld.region import RegionLD

STRONG_Z = 4.0
_PARTNERS = 12
_LEADS, _LEAD_R2 = 8, 0.5
_WINDOW = 1000  # They are sought among this many variants on each side.
_MOST_PEOPLE = 2000
_ROWS_AT_ONCE = 250
_MOST_SDS = 4.5
_LEAST_SD = 0.3
_SLACK = 0.025  # The SD, as a share of z, that imputation and a few discordant haplotypes add.
_FLIP_FIT = 1 / 3  # A variant is flipped if the other sign leaves under this share of its residual.


@dataclass(frozen=True, eq=False)
class Partners:
    """For each variant, a row of others, its correlations with them, and theirs with each other."""

    variants: Indices
    with_own: Floats
    among: Floats
    error_variance: float
    genotypes: Floats32

    @classmethod
    def of(cls, ld: RegionLD) -> Partners:
        genotypes = ld.genotypes[:, :: -(-ld.people // _MOST_PEOPLE)]
        genotypes = genotypes / np.linalg.norm(genotypes, axis=1, keepdims=True).clip(1e-9)
        count, parts = min(_PARTNERS, len(genotypes) - 1), []
        for start in range(0, len(genotypes), _ROWS_AT_ONCE):
            own, first = genotypes[start : start + _ROWS_AT_ONCE], max(0, start - _WINDOW)
            r = own @ genotypes[first : start + _ROWS_AT_ONCE + _WINDOW].T
            distance = -np.abs(r)
            distance[np.arange(len(own)), np.arange(len(own)) + start - first] = 1
            nearest = np.argpartition(distance, count, axis=1)[:, :count]
            others = genotypes[first + nearest]
            parts.append((first + nearest, np.take_along_axis(r, nearest, 1), others @ others.mT))
        variants, with_own, among = map(np.concatenate, zip(*parts, strict=True))
        error = max(ld.error_variance, 1 / genotypes.shape[1])
        return cls(variants, (1 - error) * with_own.astype(float), (1 - error) * among.astype(float), error, genotypes)

    def with_leads(self, z: Floats) -> Partners:
        """With the strongest variants that are in little LD with each other as every variant's partners too."""
        leads, rows, waiting = list[int](), [], np.abs(z)
        while len(leads) < _LEADS and (not leads or waiting.max() > STRONG_Z):
            leads.append(int(np.argmax(waiting)))
            rows.append((1 - self.error_variance) * (self.genotypes @ self.genotypes[leads[-1]]))
            waiting = np.where(rows[-1] ** 2 < _LEAD_R2, waiting, 0)
        r = np.transpose(rows)
        across, between = r[self.variants], np.broadcast_to(r[leads], (len(z), len(leads), len(leads)))
        variants = np.hstack([self.variants, np.tile(leads, (len(z), 1))])
        among = np.block([[self.among, across], [across.mT, between]])
        return replace(self, variants=variants, with_own=np.hstack([self.with_own, r]), among=among)

    def mismatched(self, z: Floats, excess_variance: Floats, lost: Mask) -> Mask:
        """Those of the variants not yet ``lost``. The worst go first, as they spoil their partners' predictions."""
        gone, scores, changed = lost.copy(), np.zeros(len(z)), np.flatnonzero(~lost)
        while len(changed):
            scores[changed] = self._scores(changed, z, excess_variance, gone)
            worst = (scores > 0) & (scores >= scores[self.variants].max(axis=1, initial=0))
            gone, scores = gone | worst, np.where(worst, 0, scores)
            changed = np.flatnonzero(~gone & worst[self.variants].any(axis=1))
        return gone & ~lost

    def _scores(self, rows: Indices, z: Floats, excess_variance: Floats, gone: Mask) -> Floats:
        """How many SDs each of these variants is from its prediction; 0 if that is no contradiction."""
        partners, own, largest = self.variants[rows], z[rows], np.abs(z[~gone]).max()
        noise = self.error_variance + excess_variance[partners] + 1e9 * (gone[partners] | (partners == rows[:, None]))
        covariance = self.among[rows] + noise[..., None] * np.eye(partners.shape[1])
        slopes = np.linalg.solve(covariance, self.with_own[rows, :, None])[..., 0]
        predicted = np.sum(slopes * z[partners], axis=1)
        unshared = np.maximum(1 - np.sum(slopes * self.with_own[rows], axis=1), self.error_variance)
        variance = unshared * (1 + self.error_variance * largest**2) + excess_variance[rows] + (_SLACK * predicted) ** 2
        residual, sd = np.abs(own - predicted), np.sqrt(variance + _LEAST_SD**2)
        # A causal variant can add this much, if it is none of the partners; or `unshared` of it, if it is this one.
        unexplained = np.sqrt(unshared) * largest
        flipped = (np.abs(own + predicted) < _FLIP_FIT * residual) & (residual > _FLIP_FIT * unexplained)
        opposed_lead = (own * predicted < 0) & (np.abs(own) > largest / 2)
        allowed = np.where(flipped, 0, np.where(opposed_lead, unshared * largest, unexplained))
        return np.where(residual > _MOST_SDS * sd + allowed, residual / sd, 0)
