"""Effects and standard errors from whichever columns hold them, in a GWAS file or a table."""

from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesmr.arrays import Z_95, Floats, Mask, Texts

_NUMBER = r"-?[0-9]*\.?[0-9]+(?:e-?[0-9]+)?"
# 1.01-1.10, or 1.05 (1.01 to 1.10).
_INTERVAL = rf"^(?:({_NUMBER})\s*[(\[]|[(\[])?\s*({_NUMBER})\s*(?:,|;|-|to)\s*({_NUMBER})\s*[)\]]?$"
_DOWN = ["-", "\u2212", "-1", "decrease", "decreased", "down", "negative", "neg", "lower"]


class Columns(Protocol):
    """One trait's columns, by role. One that is absent is all missing."""

    def has(self, role: str) -> bool: ...
    def numbers(self, role: str) -> Floats: ...
    def text(self, role: str) -> Texts: ...
    def refuse(self, role: str, bad: Mask, problem: str) -> None: ...


class Effects(NamedTuple):
    beta: Floats
    """With ratios as their logarithms."""
    se: Floats
    logged: Mask
    odds: Mask
    """Which were odds ratios, not hazard or risk ratios."""


def read_effects(columns: Columns, *, beta_is_ratio: Mask | bool = False) -> Effects:
    """Each row's effect from the first kind of estimate that it fills; a missing standard error, from its limits."""
    beta = _estimates(columns, "beta")
    logged = odds = beta_is_ratio & ~np.isnan(beta)
    columns.refuse("beta", logged & (beta <= 0), "is not an odds ratio, which must be positive.")
    for role in ("odds_ratio", "hazard_ratio", "odds_ratio_ci"):
        if columns.has(role):
            values = _estimates(columns, role)
            taken = np.isnan(beta) & ~np.isnan(values)
            columns.refuse(role, taken & (values < 0), "can't be a ratio. If it is a logarithm, call the column beta.")
            beta, logged = np.where(taken, values, beta), logged | taken
            odds = odds if role == "hazard_ratio" else odds | taken
    se = columns.numbers("se")
    with np.errstate(divide="ignore", invalid="ignore"):
        beta = np.where(logged, np.log(beta), beta) if logged.any() else beta
        if (np.isnan(se) & ~np.isnan(beta)).any():
            se = np.where(np.isnan(se), _se_from_limits(columns, beta, logged), se)
    return Effects(beta, se, logged, odds)


def points_down(direction: Texts) -> Mask:
    """Where a column of directions says that the effect is negative. METAL's strings of several signs say nothing."""
    return pd.Series(direction, dtype="str").str.lower().isin(_DOWN).to_numpy()


def with_direction(beta: Floats, direction: Texts) -> Floats:
    """Effects that were given without their signs, as the GWAS Catalog's are, with the signs of their directions."""
    return beta if (beta < 0).any() else np.where(points_down(direction), -beta, beta)


def _estimates(columns: Columns, role: str) -> Floats:
    if role == "odds_ratio_ci":
        return _interval(columns, role)[0]
    return _interval(columns, "beta_ci")[0] if role == "beta" and not columns.has(role) else columns.numbers(role)


def _interval(columns: Columns, role: str) -> Floats:
    """The estimate, if there is one, and the two limits that are written in one cell."""
    if not columns.has(role):
        return np.tile(columns.numbers(role), (3, 1))
    text = pd.Series(columns.text(role), dtype="str").str.lower().str.replace("[\u2010-\u2015\u2212]", "-", regex=True)
    return text.str.extract(_INTERVAL).astype(float).to_numpy().T


def _se_from_limits(columns: Columns, beta: Floats, logged: Mask) -> Floats:
    """95% limits may be a ratio's or its log's, whichever the estimate was: they are those that enclose it."""
    limits = np.array([columns.numbers("lower"), columns.numbers("upper")])
    for role in filter(columns.has, ("ci", "odds_ratio_ci", "beta_ci")):
        limits = np.where(np.isnan(limits), _interval(columns, role)[1:], limits)
    limits = np.sort(limits, axis=0)
    plain, of_ratio = (np.where((x[0] <= beta) & (beta <= x[1]), x[1] - x[0], np.nan) for x in (limits, np.log(limits)))
    return np.where(np.isnan(plain) | (logged & ~np.isnan(of_ratio)), of_ratio, plain) / (2 * Z_95)
