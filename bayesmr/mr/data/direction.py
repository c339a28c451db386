"""Steiger's test of direction: instruments should explain more of the exposure than of the outcome."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.mr.data.types import MRData, Provenance

_SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class Direction:
    """The shares of variance that the instruments explain, and the p-value of their difference."""

    r2_exposure: float
    r2_outcome: float
    p: float
    variants: pd.DataFrame
    """The same for each variant, and whether it is ``forward``."""

    @property
    def forward(self) -> bool:
        """Whether the exposure's share is the larger, as it should be if the exposure is the cause."""
        return self.r2_exposure > self.r2_outcome

    def __str__(self) -> str:
        verdict = "as expected if the exposure is the cause" if self.forward else "which suggests reverse causation"
        verdict = verdict if self.p < _SIGNIFICANT else "which doesn't settle the direction"
        p = f"p = {self.p:.2g}" if self.p > 1e-300 else "p < 1e-300"
        return (
            f"Steiger's test: the instruments explain {100 * self.r2_exposure:.3g}% of the exposure's variance and "
            f"{100 * self.r2_outcome:.3g}% of the outcome's ({p}), {verdict}."
        )


def steiger(
    data: MRData, *, n_exposure: float | None = None, n_outcome: float | None = None, exposure_log_odds: bool = False
) -> Direction:
    """Compare the variance explained in exposure and outcome (Hemani, Tilling and Davey Smith 2017).

    A variant explains z^2 / (z^2 + n - 2), from its estimate and never from a p-value, which may have underflowed.
    For log odds with a known frequency f it explains v / (v + pi^2 / 3) of the logistic liability, where
    v = 2 f (1 - f) beta^2.

    Parameters
    ----------
    data
        From `read_mr` or `harmonise`.
    n_exposure, n_outcome
        The sample sizes. Default: the table's columns of those names.
    exposure_log_odds
        The exposure's estimates are log odds ratios.

    Returns
    -------
    Direction
        With ``r2_exposure``, ``r2_outcome``, ``forward`` and ``p``, and the same for each of its ``variants``.

    Examples
    --------
    >>> data = bmr.read_mr(bmr.simulate.ldl_and_coronary_disease())
    >>> bmr.steiger(data, n_exposure=17_723, n_outcome=47_000).forward
    True
    """
    x, sx, y, sy = data.arrays
    sides = [
        _explained(data, "exposure", x, sx, n_exposure, exposure_log_odds),
        _explained(data, "outcome", y, sy, n_outcome, data.scale.outcome_scale == "log-odds"),
    ]
    (rx, nx), (ry, ny) = sides
    totals = [float(r @ (r if data.ld is None else np.linalg.solve(data.ld, r))) for r, _ in sides]
    for side, total in zip(("exposure", "outcome"), totals, strict=True):
        if total >= 1:
            raise InputError(
                f"The variants would explain {total:.0%} of the {side}'s variance. They are correlated, or its sample "
                "size is wrong: clump them, give their LD matrix, or correct the sample size."
            )
    each = {"r2_exposure": rx**2, "r2_outcome": ry**2, "forward": rx**2 > ry**2, "p": _p_value(rx, ry, nx, ny)}
    overall = _p_value(np.sqrt(totals[0]), np.sqrt(totals[1]), nx.mean(), ny.mean())
    return Direction(totals[0], totals[1], float(overall), pd.DataFrame(each, pd.Index(data.table["variant"])))


def with_direction(data: MRData, *, exposure_log_odds: bool, steiger_filter: bool) -> MRData:
    """The data with Steiger's test, if sample sizes allow it; ``steiger_filter`` drops the variants that fail it."""
    try:
        direction = steiger(data, exposure_log_odds=exposure_log_odds)
    except InputError as error:
        if steiger_filter:
            raise InputError(f"{error} For files, use --exposure-n and --outcome-n, or GWAS(sample_size=).") from error
        sizes_known = data.table[["n_exposure", "n_outcome"]].notna().any().all()
        return replace(data, provenance=data.provenance + Provenance(warnings=(str(error),))) if sizes_known else data
    remark = Provenance(notes=(str(direction),)) if direction.forward else Provenance(warnings=(str(direction),))
    data = replace(data, direction=str(direction), provenance=data.provenance + remark)
    backward = ~direction.variants["forward"].to_numpy()
    if not steiger_filter:
        return data
    if backward.all():
        raise InputError(f"Steiger filtering leaves no instrument. {direction}")
    return data.without(backward, "explains more of the outcome than of the exposure (Steiger)")


def _explained(
    data: MRData, side: str, beta: Floats, se: Floats, stated_n: float | None, log_odds: bool
) -> tuple[Floats, Floats]:
    """Each variant's correlation with a trait, and the sample size that gives its precision."""
    columns = data.table.reindex(columns=["eaf", f"n_{side}"]).astype(float)
    frequency = columns["eaf"].where(columns["eaf"].between(0, 1, "neither")).to_numpy()
    n = columns[f"n_{side}"].fillna(columns[f"n_{side}"].dropna().median()).to_numpy()
    n = n if stated_n is None else np.full(len(data), float(stated_n))
    if log_odds:
        n = np.where(np.isnan(frequency), n, 2 + np.pi**2 / 3 / (2 * frequency * (1 - frequency) * se**2))
    if not (n > 3).all():
        raise InputError(f"Steiger's test needs the {side}'s sample size. Give n_{side}, or a column of that name.")
    z = beta / se
    return z / np.sqrt(z**2 + n - 2), n


def _p_value(rx: Floats, ry: Floats, nx: Floats | float, ny: Floats | float) -> Floats:
    """Fisher's test that two independent correlations are equal in size."""
    difference = np.arctanh(np.abs(rx)) - np.arctanh(np.abs(ry))
    return 2 * ndtr(-np.abs(difference) / np.sqrt(1 / (nx - 3) + 1 / (ny - 3)))
