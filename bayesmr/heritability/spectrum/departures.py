"""What a trait says of covariance that one GRM lacks, from the fit of that GRM alone.

Let V = a A + e I + sum_k x_k K_k. Near the single GRM's fit, each K_k is a part along A and I, which that fit absorbs,
and a remainder that is orthogonal to both in the metric of the information. The likelihood is then the single GRM's,
at the variances that it would find, times a normal one for x. That is one step of Fisher scoring, or MINQUE (Rao 1971),
which is unbiased from any starting point. It needs only products with the K_k, so none is ever formed.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmr.arrays import Floats, project_out
from bayesmr.genotypes.structure.relatives import FIRST_DEGREE, Relatives
from bayesmr.heritability.spectrum.projected import Solution, random_signs
from bayesmr.heritability.spectrum.quadrature import Range, Spectrum
from bayesmr.heritability.spectrum.solvers import Decomposition

if TYPE_CHECKING:
    from bayesmr.genotypes.grm.implicit import WeightedGRMs

SLOPES, SHARED = ("frequency_slope", "ld_slope"), "c2"
_ANCHOR_SHARES, _ANCHOR_STEP = (0.02, 0.9), 0.03
"""Starting points lie on a grid in log(1 - h2), so that many traits share each one's work. Under strong departures, a
step moves the estimate by about 0.1 standard errors."""
_FEWEST_PROBES, _PROBE_BUDGET = 16, 4e9
"""Their noise is about 0.05 of h2's standard error. Small samples get as many as people times SNPs allow."""
_ENTRIES_FOR_INFORMATION = 60_000
"""People times probes, which gives it to about 1%."""
_TRACE_TOLERANCE, _INFORMATION_TOLERANCE = 0.2, 0.02
"""Of Lanczos's last step: the first over the root of the number of people."""
_MOST_BEYOND_THE_RANGE = 1.5
_WIDEST_SLOPE = 10


@dataclass(frozen=True, eq=False)
class FurtherMatrices:
    """GRMs whose SNPs are weighted by frequency and by LD, about zero; and close pairs, at 1 for the first degree."""

    weighted: "WeightedGRMs | None"
    relatives: Relatives | None
    scale: float
    """The GRM's mean diagonal."""

    @property
    def names(self) -> tuple[str, ...]:
        return (SLOPES if self.weighted else ()) + ((SHARED,) if self.relatives else ())

    @property
    def mean_diagonals(self) -> Floats:
        weighted = list(self.weighted.diagonals.mean(axis=1) / self.scale) if self.weighted else []
        return np.array([*weighted, *([0.0] if self.relatives else [])])

    def probes(self, size: int) -> Floats:
        """Columns whose mean outer product is the identity: exactly, where a sample is small enough."""
        count = max(_FEWEST_PROBES, int(_PROBE_BUDGET / size / max(size, self.weighted.snps if self.weighted else 0)))
        return np.sqrt(size) * np.eye(size) if count >= size else random_signs(size, min(count, 128), batch=100)

    def __matmul__(self, columns: Floats) -> Floats:
        """Indexed by matrix, person and column."""
        weighted = list(self.weighted @ columns / self.scale) if self.weighted else []
        return np.array([*weighted, *([self.relatives @ columns / FIRST_DEGREE] if self.relatives else [])])

    def quadratic(self, columns: Floats) -> Floats:
        """v'K v, indexed by matrix and column."""
        weighted = list(self.weighted.quadratic(columns) / self.scale) if self.weighted else []
        related = [(columns * (self.relatives @ columns)).sum(axis=0) / FIRST_DEGREE] if self.relatives else []
        return np.array([*weighted, *related])


@dataclass(frozen=True, eq=False)
class Departures:
    """The normal likelihood of x, in units of ``variance``, and how x moves the single GRM's variances."""

    names: tuple[str, ...]
    score: Floats
    information: Floats
    on_grm: Floats
    on_residual: Floats
    variance: float
    highest: float
    """The most that the single GRM's h2 may be."""

    def data(self, spectrum: Spectrum, widths: list[float]) -> dict[str, Any]:
        """``widths`` are those of the slopes' priors."""
        scaled = self.information[: len(widths), : len(widths)] * np.outer(*[np.minimum(widths, _WIDEST_SLOPE)] * 2)
        arrays = {name: getattr(self, name) for name in ("score", "information", "on_grm", "on_residual", "highest")}
        arrays |= {"slope_information": np.maximum(np.linalg.eigvalsh(scaled), 0)} if widths else {}
        return arrays | {"log_unit": np.log(self.variance), "softness": min(spectrum.null_se, 1) / 2}

    def corrected(self, h2: float, names: tuple[str, ...]) -> tuple[float, float, float]:
        """From the single GRM's h2, its best value beside these components.

        Also the variance that they add to it, and the chi-square for their being zero.
        """
        chosen = np.isin(self.names, names)
        covariance = np.linalg.pinv(self.information[np.ix_(chosen, chosen)], rcond=1e-8, hermitian=True)
        x, on_grm, on_both = covariance @ self.score[chosen], self.on_grm[chosen], self.on_residual[chosen]
        on_both = on_both + on_grm
        best = (h2 - on_grm @ x) / max(1 - float(on_both @ x), 0.1)
        gradient = on_grm - best * on_both
        return float(best), float(gradient @ covariance @ gradient), float(x @ self.score[chosen])


@dataclass(frozen=True, eq=False)
class DepartureSolver:
    """The work that all traits with the same people and covariates share."""

    decomposition: Decomposition
    further: FurtherMatrices
    _anchors: dict[float, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    def solve(self, solution: Solution, wanted: Range) -> Departures:
        spectrum = solution.spectrum
        # A single GRM can take more than all of the variance, where relatives or SNPs in high LD have much of it.
        singular = spectrum.within((0, np.inf))[1]
        highest = min(max(wanted[1], (1 + singular) / 2), _MOST_BEYOND_THE_RANGE * wanted[1], 0.999 * singular)
        anchor = _anchor(spectrum.peak((0, highest)), highest)
        if anchor not in self._anchors:
            self._anchors[anchor] = self._moments(anchor)
        traces, information = self._anchors[anchor]

        weighted, variance = solution.on_trait(lambda d: _precision(d, anchor)), float(spectrum.variance(anchor))
        squares = spectrum.trait_weights * _precision(spectrum.trait_nodes, anchor) ** 2
        forms = [squares @ spectrum.trait_nodes, squares.sum(), *self.further.quadratic(weighted[:, None])[:, 0]]
        score = (np.array(forms) / variance - traces) / 2
        along = np.linalg.lstsq(information[:2, :2], information[:2, 2:], rcond=1e-12)[0]
        remainder = information[2:, 2:] - information[2:, :2] @ along
        # A weighted GRM's own diagonal is genetic variance, so it is counted with the GRM's.
        on_grm, on_residual = along[0] - self.further.mean_diagonals, along[1]
        score = score[2:] - score[:2] @ along
        return Departures(self.further.names, score, remainder, on_grm, on_residual, variance, highest)

    def _moments(self, anchor: float) -> tuple[Floats, Floats]:
        """tr(P K) and tr(P K P L) / 2, over the GRM, the identity and the further matrices."""
        projected, further = self.decomposition.projected, self.further
        basis, size = projected.basis, len(projected.basis)
        signs = project_out(basis, further.probes(size))
        count = signs.shape[1]
        some = slice(count if count == size else -(-_ENTRIES_FOR_INFORMATION // size) + 1)

        def root(nodes: Floats) -> Floats:
            return np.sqrt(_precision(nodes, anchor))

        on_signs = self.decomposition.functions_on(signs, root, _TRACE_TOLERANCE / np.sqrt(size))
        white, on_grm = on_signs(root), on_signs(lambda d: d * root(d))
        on_white, on_plain, on_basis = np.hsplit(
            further.quadratic(np.hstack([white, signs, basis])), [count, 2 * count]
        )
        estimated = np.array([np.vdot(white, on_grm), np.vdot(white, white), *on_white.sum(axis=1)]) / count
        # The same probes estimate the traces without P, which are known, so most of their error can be taken off.
        plain = np.array([np.vdot(signs, on_signs(lambda d: d)), np.vdot(signs, signs), *on_plain.sum(axis=1)]) / count
        known = [projected.diagonal.sum(), size - basis.shape[1], *size * further.mean_diagonals - on_basis.sum(axis=1)]
        traces = estimated - estimated[1] / plain[1] * (plain - known)

        images = project_out(basis, np.hstack(list(further @ white[:, some])))
        images = self.decomposition.functions_on(images, root, _INFORMATION_TOLERANCE)(root)
        single = on_signs(lambda d: d * root(d) ** 2)[:, some], on_signs(lambda d: root(d) ** 2)[:, some]
        rows = np.array([part.ravel() for part in (*single, *np.hsplit(images, len(further.names)))])
        return traces, rows @ rows.T / (2 * single[0].shape[1])


def _precision(nodes: Floats, h2: float) -> Floats:
    return 1 / np.maximum(1 + h2 * (nodes - 1), 1e-2)


def _anchor(h2: float, highest: float) -> float:
    limit = np.floor(10 * highest + 0.05) / 10 or highest
    steps = np.rint(np.log1p(-np.clip(h2 / limit, *_ANCHOR_SHARES)) / _ANCHOR_STEP)
    return float(-limit * np.expm1(_ANCHOR_STEP * steps))
