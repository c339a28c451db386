"""Fixed effects, genetic values and leave-one-out residuals, recovered after the variances are fitted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.heritability.spectrum.projected import Projected, Solution
from bayesmr.people.covariates import Design

_GROUPS_OF_DRAWS = 12
"""Effects change smoothly with h2, so they are solved once for each group of similar draws."""


def effect_tables(
    trait: Floats, design: Design, projected: Projected, solution: Solution, h2: Floats, variance: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fixed effects and a row for each person, averaged over draws (or one value) of h2 and the total variance.

    Given those, each effect is normal. Its variance here adds that of its mean over the draws.
    """
    groups = np.array_split(np.argsort(h2), min(_GROUPS_OF_DRAWS, len(h2)))
    parts = [_given(trait, design, projected, solution, h2[group].mean(), variance[group].mean()) for group in groups]
    fixed, genetic, held_out = (_mixture(moments) for moments in zip(*parts, strict=True))
    people = {
        "phenotype": trait,
        "genetic_value": genetic[0],
        "genetic_value_se": genetic[1],
        "residual": trait - design.matrix @ fixed[0] - genetic[0],
        "loo_prediction": held_out[0],
        "loo_z": (trait - held_out[0]) / held_out[1],
    }
    return design.table(*fixed), pd.DataFrame(people)


def _mixture(moments: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    means, variances = np.array(moments).swapaxes(0, 1)
    return means.mean(axis=0), np.sqrt(np.maximum(variances, 0).mean(axis=0) + means.var(axis=0))


def _given(
    trait: Floats, design: Design, projected: Projected, solution: Solution, h2: float, variance: float
) -> tuple[tuple[Floats, Floats], ...]:
    """Means and variances from the mixed-model equations, in the terms of `Projected`.

    With G the GRM and P = (h A + (1 - h) I)^-1, the genetic values are h G P y, of variance s (h G - h^2 G P G), and
    Q'X b is Q'y - h C'P y, of variance s (h M + (1 - h) I - h^2 C'P C). Leaving person i out predicts
    y_i - (P y)_i / P_ii, with variance s / P_ii.
    """

    def inverse(nodes: Floats) -> Floats:
        return 1 / np.maximum(1 + h2 * (nodes - 1), 1e-7)

    basis, coupling = projected.basis, projected.coupling
    weighted, on_coupling = solution.on_trait(inverse), solution.on_coupling(inverse)
    explained, overlap = h2 * coupling.T @ weighted, coupling.T @ on_coupling

    spread = h2 * projected.corner + (1 - h2) * np.eye(len(overlap)) - h2**2 * overlap
    to_effects = design.to_effects
    fixed = to_effects @ (basis.T @ trait - explained), variance * np.vecdot(to_effects @ spread, to_effects)

    # h A P is I - (1 - h) P, which spares every product but the three with P.
    precision, unit = solution.diagonal(inverse), projected.unit_diagonal
    genetic = trait - basis @ (basis.T @ trait - explained) - (1 - h2) * weighted
    known = h2 * projected.diagonal - (1 - h2) * unit + (1 - h2) ** 2 * precision
    known += h2 * np.vecdot(basis, 2 * (coupling - (1 - h2) * on_coupling) + h2 * basis @ overlap)
    uncertainty = variance * (h2 * projected.grm.diagonal - known)

    # Someone alone in a covariate's level can't be predicted from the others.
    precision = np.where((unit > 1e-9) & (precision > 0), precision, np.nan)
    return fixed, (genetic, uncertainty), (trait - weighted / precision, variance / precision)
