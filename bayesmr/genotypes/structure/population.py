"""Telling people who are unrelated, but for ancestry and some families, from a population bred by design."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, project_out
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.structure.axes import Leading, is_local, leading_axes
from bayesmr.genotypes.structure.relatives import Relatives, find_relatives

if TYPE_CHECKING:
    from bayesmr.genotypes.grm.implicit import ImplicitGRM

FEWEST_FOR_AXES = 100
_STRONG_EIGENVALUE = 4
"""Under this, a component is too weak to make a group look related, and may be a mixture of small families."""
_CONTINENTS = 5
"""So many components may be ancestry. Whatever relatedness they leave decides whether it is the design."""
_LARGE_FAMILY, _SHARE_IN_FAMILIES = 10, 0.25
"""Relatedness is the design where this share of the sample are in families this large."""
_WIDE_NOISE = 0.035
"""Or in any families, where the other pairs have this SD. People's is 0.004, and 0.02 on one chromosome."""
_INBRED_DIAGONAL = 1.5, 2.1
"""Or where those pairs vary as widely, and the mean diagonal is that of inbred lines."""
_ALREADY_FITTED = 0.95
"""An axis is left out if covariates explain this share of it."""


@dataclass(frozen=True, eq=False)
class Structure:
    """A sample's ancestry and relatives. Each is worked out when first asked for, and neither depends on a trait.

    ``grm`` is a `GRM` or an `implicit_grm`. With a `GRM`, ``calls`` may give the `implicit_grm` of the same people and
    SNPs: only genotypes can tell an axis of ancestry from a long stretch of LD.
    """

    grm: "GRM | ImplicitGRM"
    calls: "Callable[[], ImplicitGRM] | None" = field(default=None, kw_only=True)

    @cached_property
    def breeding(self) -> bool:
        """Whether relatedness is the design, as in crosses, herds, inbred lines and deep pedigrees."""
        relatives = self._beyond_continents
        if relatives.countless:
            return True
        sizes, wide = relatives.family_sizes(), relatives.noise.deviation > _WIDE_NOISE
        inbred = _INBRED_DIAGONAL[0] < self._diagonal.mean() < _INBRED_DIAGONAL[1]
        return bool(np.mean(sizes >= (2 if wide else _LARGE_FAMILY)) > _SHARE_IN_FAMILIES or (wide and inbred))

    @cached_property
    def relatives(self) -> Relatives:
        """The pairs of close relatives, net of ancestry."""
        strong = self._strong(self._with_relatives.outstanding if self._with_relatives else 0)
        if strong.shape[1] <= _CONTINENTS or self.breeding:
            return self._beyond_continents
        return find_relatives(self.grm, self._diagonal, strong)

    def axes(self, covariates: Floats | None = None, *, apart_from: Floats | None = None) -> pd.DataFrame:
        """The axes of ancestry that stand out from the noise, as columns of unit length: ready to be covariates.

        ``covariates`` is an orthonormal basis with the intercept in its span; axes that it holds are left out.
        With ``apart_from``, such as case status, an axis must stand out among people who have the same value of it.
        It may have several columns, and NaN where one is missing.
        """
        if apart_from is None:
            vectors = self._axes
        else:
            centred = np.nan_to_num(apart_from - np.nanmean(apart_from, axis=0)).reshape(len(apart_from), -1)
            vectors = self._find(np.linalg.qr(centred)[0])
        basis = np.full((len(vectors), 1), len(vectors) ** -0.5) if covariates is None else covariates
        vectors = vectors[:, np.linalg.norm(project_out(basis, vectors), axis=0) ** 2 > 1 - _ALREADY_FITTED]
        return pd.DataFrame(vectors, self.grm.people.index, [f"PC{number + 1}" for number in range(vectors.shape[1])])

    @cached_property
    def _axes(self) -> Floats:
        return self._find(None)

    def _find(self, apart_from: Floats | None) -> Floats:
        """Families are taken out of the GRM first, or in a small sample they would be its leading components."""
        size = len(self.grm)
        if (found := self._with_relatives) is None:
            return np.empty((size, 0))
        relatives = None if self.breeding or not len(self.relatives) else self.relatives

        def without_relatives(columns: Floats) -> Floats:
            return self._multiply(columns) - (relatives @ columns if relatives else 0)

        if relatives or apart_from is not None:
            found = leading_axes(without_relatives, size, apart_from)
        # A product with the GRM gives the vectors back their part along what was projected out.
        vectors = found.images[:, found.axes]
        if vectors.size and (calls := self._calls):
            order = calls.variants.sort_values(["chromosome", "position"], kind="stable").index
            vectors = vectors[:, ~is_local(calls.loadings(vectors)[order])]
        largest = vectors[abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
        return vectors * np.sign(largest) / np.linalg.norm(vectors, axis=0)

    @property
    def _calls(self) -> "ImplicitGRM | None":
        if isinstance(self.grm, GRM):
            return self.calls() if self.calls else None
        return self.grm

    @cached_property
    def _diagonal(self) -> Floats:
        return self.grm.matrix.diagonal().astype(float) if isinstance(self.grm, GRM) else self.grm.diagonal

    def _multiply(self, columns: Floats) -> Floats:
        grm = self.grm
        product = (columns.T.astype(np.float32) @ grm.matrix).T if isinstance(grm, GRM) else grm @ columns
        return product / self._diagonal.mean()

    @cached_property
    def _with_relatives(self) -> Leading | None:
        return leading_axes(self._multiply, len(self.grm)) if len(self.grm) >= FEWEST_FOR_AXES else None

    def _strong(self, most: int) -> Floats:
        """Among the first components, those that are to be taken out, each times the root of its eigenvalue."""
        if (found := self._with_relatives) is None:
            return np.empty((len(self.grm), 0))
        chosen = np.flatnonzero((found.widespread & (found.values > _STRONG_EIGENVALUE))[:most])
        return found.vectors[:, chosen] * np.sqrt(found.values[chosen])

    @cached_property
    def _beyond_continents(self) -> Relatives:
        return find_relatives(self.grm, self._diagonal, self._strong(_CONTINENTS))
