"""The spectrum by stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017), taken to a checked accuracy."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bayesmr.arrays import Floats, project_out
from bayesmr.heritability.spectrum.lanczos import ArrayMap, Recurrence, advance, compress, match_moments
from bayesmr.heritability.spectrum.projected import Projected, Solution, random_signs
from bayesmr.heritability.spectrum.quadrature import Range, Spectrum, grid_mass
from bayesmr.progress import progress_bar

MOST_ERROR = 0.05
"""In standard errors of h2."""
_STEPS = (4, 6, 9, 13, 19, 28, 42, 63, 94, 141)
"""Half as many again each time, so that the changes between them fall geometrically."""
_PROBES_A_BATCH = 32
_MOST_BATCHES = 32
# Without a GRM each probe adds to every pass over the genotypes. A fixed number keeps time linear in the data.
_PROBES_WITHOUT_GRM = (16, 112)
_EARLY_STEPS = 3
"""Without a GRM, only the first batch of probes goes beyond these, unless its noise calls for more."""
_STANDARD_DEVIATIONS = 2.5
"""Of the probes' noise, in the bound on the error."""
_LATE_SHARE = 0.6
"""The most noise from the late steps, as a share of that from the early ones."""
_STILL_FALLING = 1.25
"""The ratio of the covariance's smallest eigenvalue in successive spectra that shows it has not been found."""


class LanczosSolver:
    """Needs only products with the GRM. Random probes give the determinant, and serve every trait."""

    def __init__(self, projected: Projected) -> None:
        self._projected = projected
        self._coupling = Recurrence(projected.coupling)
        self._probes: list[Recurrence] = []
        self._expected: dict[bytes, Recurrence] = {}

    def expect(self, trait: Floats) -> Recurrence:
        """Announce a trait, so that the passes over the matrix made for others serve it too."""
        key = trait.tobytes()
        if key not in self._expected:
            self._expected[key] = Recurrence(project_out(self._projected.basis, trait[:, None]))
        return self._expected[key]

    def solve(self, trait: Floats, wanted: Range) -> Solution:
        """Add steps and probes until the error in h2, over the range ``wanted``, is under `MOST_ERROR`."""
        own, dense = self.expect(trait), self._projected.grm.matrix is not None
        level = 1
        batches, early = (1, _STEPS[-1]) if dense else (len(_PROBES_WITHOUT_GRM), _EARLY_STEPS)
        with progress_bar("Passes over the relationships", unit="pass") as bar:

            def multiply(columns: Floats) -> Floats:
                bar.update()
                return self._projected.multiply(columns)

            while True:
                steps, probes = _STEPS[level], self._first_probes(batches)
                leading = [*self._expected.values(), self._coupling, probes[0]]
                advance(multiply, leading + probes[1:], min(early, steps))
                advance(multiply, leading, steps)
                spectra = [self._spectrum(own, probes, early, each) for each in _STEPS[max(level - 2, 0) : level + 1]]
                spectrum, truncation = spectra[-1], _truncation(spectra, wanted)
                shared_noise, late_noise = self._probe_noise(spectrum, probes, early, steps, wanted)
                noise = _STANDARD_DEVIATIONS * np.hypot(shared_noise, late_noise)
                error = float(np.hypot(truncation, noise))
                if truncation > MOST_ERROR / 2 and level + 1 < len(_STEPS):
                    level += 1
                elif late_noise > max(shared_noise, MOST_ERROR / 2) * _LATE_SHARE:
                    early += max(1, early // 3)
                elif dense and error > MOST_ERROR > truncation and batches < _MOST_BATCHES:
                    needed = batches * noise**2 / (MOST_ERROR**2 - truncation**2)
                    batches = int(min(np.ceil(1.1 * needed), 4 * batches, _MOST_BATCHES))
                else:
                    break
        del self._expected[trait.tobytes()]
        return Solution(
            replace(spectrum, error=error),
            on_trait=partial(_on_trait, own, steps),
            on_coupling=partial(self._coupling.apply, steps=steps),
            diagonal=partial(self._diagonal, steps=steps),
        )

    def _first_probes(self, batches: int) -> list[Recurrence]:
        basis = self._projected.basis
        for batch in range(len(self._probes), batches):
            count = _PROBES_WITHOUT_GRM[batch] if self._projected.grm.matrix is None else _PROBES_A_BATCH
            signs = project_out(basis, random_signs(len(basis), count, batch))
            self._probes.append(Recurrence(signs, keep_vectors=batch == 0))
        return self._probes[:batches]

    def _spectrum(self, own: Recurrence, probes: list[Recurrence], early: int, steps: int) -> Spectrum:
        """Steps after the ``early`` ones add nearly the same for every probe, so the first batch supplies them."""
        short = min(early, steps)
        terms = [(1, probes, short), (1, probes[:1], steps), (-1, probes[:1], short)][: 1 if short == steps else 3]
        nodes, weights = np.hstack([_pooled(some, length) * [[1], [sign]] for sign, some, length in terms])
        trait_nodes, trait_weights = own.rule(steps)
        weights = match_moments(nodes, weights, self._projected.moments)
        return Spectrum(nodes, weights, trait_nodes[0], trait_weights[0], "lanczos")

    def _probe_noise(
        self, spectrum: Spectrum, probes: list[Recurrence], early: int, steps: int, wanted: Range
    ) -> tuple[float, float]:
        """The SD over the choice of probes of h2's posterior mean, in posterior SDs, from early and from late steps.

        Adding e(h2) to the log likelihood moves that mean by cov(h2, e), to first order.
        """
        h2, profile = spectrum.grid(wanted)
        mass = grid_mass(profile)
        standard = (h2 - mass @ h2) / np.sqrt(mass @ (h2 - mass @ h2) ** 2)

        def influence(nodes: Floats) -> Floats:
            return -0.5 * np.log(np.maximum(1 + np.multiply.outer(nodes - 1, h2), 1e-6)) @ (mass * standard)

        short = min(early, steps)
        nodes, weights = _rules(probes, short)
        known = _polynomial_fit(nodes, weights, influence(nodes), len(self._projected.moments) - 1)
        shared = np.vecdot(weights, influence(nodes) - known(nodes))
        late = np.subtract(*(np.vecdot(w, influence(d)) for d, w in map(probes[0].rule, (steps, short))))
        return float(shared.std(ddof=1) / np.sqrt(len(shared))), float(late.std(ddof=1) / np.sqrt(len(late)))

    def _diagonal(self, function: ArrayMap, steps: int) -> Floats:
        """The best line through f is exact, from A's own diagonal; the probes estimate the rest."""
        projected, probes = self._projected, self._probes[0]
        nodes, weights = probes.rule(steps)
        line = _polynomial_fit(nodes, weights, function(nodes), 1)
        rest = probes.apply(lambda d: function(d) - line(d), steps) * probes.apply(np.ones_like, steps)
        at_zero, at_one = line(np.array([0.0, 1.0]))
        return at_zero * projected.unit_diagonal + (at_one - at_zero) * projected.diagonal + rest.mean(axis=1)


def _rules(probes: list[Recurrence], steps: int) -> tuple[Floats, Floats]:
    nodes, weights = zip(*(batch.rule(steps) for batch in probes), strict=True)
    return np.vstack(nodes), np.vstack(weights)


def _pooled(probes: list[Recurrence], steps: int) -> Floats:
    """The probes' mean rule: a row of nodes and a row of weights."""
    nodes, weights = _rules(probes, steps)
    return np.array(compress(nodes, weights / len(nodes), 2 * steps))


def _polynomial_fit(nodes: Floats, weights: Floats, values: Floats, degree: int) -> ArrayMap:
    root = np.sqrt(weights.ravel())
    powers = np.vander(nodes.ravel() - 1, degree + 1) * root[:, None]
    coefficients = np.linalg.lstsq(powers, values.ravel() * root, rcond=1e-6)[0]
    return lambda at: np.asarray(np.polyval(coefficients, at - 1), dtype=float)


def _on_trait(own: Recurrence, steps: int, function: ArrayMap) -> Floats:
    return own.apply(function, steps)[:, 0]


def _truncation(spectra: list[Spectrum], wanted: Range) -> float:
    """What further steps would change: the rest of a geometric series, and at least a quarter of the last change."""
    *before, last = (_shift(later, earlier, wanted) for earlier, later in pairwise(spectra))
    ratio = np.clip(last / max(before[0], 1e-12), 0.2, 0.5) if before else 0.5
    # Near a singular V the fit hangs on the smallest eigenvalues, and seems settled until they have been found.
    h2, profile = spectra[-1].grid(wanted)
    highest = h2[profile > profile.max() - 2][-1]
    earlier, latest = (1 + highest * (spectrum.nodes.min() - 1) for spectrum in spectra[-2:])
    return max(float(last * ratio / (1 - ratio)), 1.0 if earlier > _STILL_FALLING * latest else 0.0)


def _shift(spectrum: Spectrum, other: Spectrum, wanted: Range) -> float:
    """The largest difference between two spectra in h2's posterior mean and SD, in posterior SDs."""
    summaries = []
    for h2, profile in (spectrum.grid(wanted), other.grid(wanted)):
        mass = grid_mass(profile)
        summaries.append(np.array([mass @ h2, np.sqrt(mass @ (h2 - mass @ h2) ** 2)]))
    return float(np.abs(summaries[0] - summaries[1]).max() / summaries[0][1])
