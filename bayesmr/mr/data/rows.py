"""Checks on the columns of a table of associations, shared by every MR reader."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted, listing
from bayesmr.mr.data.types import NUMBERS, check_rho, ledger
from bayesmr.tables.table import Table, column_key

_ALLELE_WORDS = {
    "effect_allele": ["effect_allele", "ea", "tested_allele", "coded_allele"],
    "other_allele": ["other_allele", "non_effect_allele", "nea", "oa", "noncoded_allele", "non_coded_allele"],
    "eaf": ["eaf"],
}


def of_trait(column: str, trait: str) -> list[str]:
    """The names of a trait's own ``effect_allele``, ``other_allele`` or ``eaf`` column."""
    return [name for word in _ALLELE_WORDS[column] for name in (f"{word}_{trait}", f"{trait}_{word}")]


# Our name first; then TwoSampleMR's, MendelianRandomization's and others that leave no doubt.
ALIASES = {
    "variant": [
        "variant",
        "snp",
        "rsid",
        "snps",
        "variant_id",
        "markername",
        "marker_name",
        "snp_id",
        "snpid",
        "rs_id",
    ],
    **{column: [words[0], *of_trait(column, "exposure"), *words[1:]] for column, words in _ALLELE_WORDS.items()},
    "beta_exposure": ["beta_exposure", "exposure_beta", "bx"],
    "se_exposure": ["se_exposure", "exposure_se", "bxse"],
    "beta_outcome": ["beta_outcome", "outcome_beta", "by"],
    "se_outcome": ["se_outcome", "outcome_se", "byse"],
    "n_exposure": ["n_exposure", "samplesize_exposure"],
    "n_outcome": ["n_outcome", "samplesize_outcome"],
}
KNOWN_NAMES = [*NUMBERS, *(name for names in ALIASES.values() for name in names if name not in NUMBERS)]
SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average", "overall"}
_LARGEST_Z = 1e6


@dataclass
class Rows:
    """A table while it is being checked: which rows are still in, and why the others left."""

    table: Table
    names: NDArray[np.object_]
    keep: NDArray[np.bool_]
    reasons: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table) -> "Rows":
        """Name the rows, and drop those that the table itself marks as not for use."""
        column = table.find(*ALIASES["variant"])
        names = table.text(column) if column else np.full(len(table), "", dtype=object)
        unnamed = np.flatnonzero(names == "")
        names = names.copy()
        names[unnamed] = [f"{'line' if table.path else 'row'} {line}" for line in table.cells.index[unnamed]]
        rows = cls(table, names, np.ones(len(table), dtype=bool), warnings=list(table.warnings))
        rows.drop(np.array([name.casefold() in SUMMARY_ROWS for name in names], dtype=bool), "it sums up the table")
        for flag, unwanted in [("mr_keep", False), ("remove", True)]:
            if column := table.find(flag):
                text = pd.Series(table.text(column), dtype="str").str.lower()
                true, false = (
                    text.isin(["true", "t", "1", "1.0", "yes"]),
                    text.isin(["false", "f", "0", "0.0", "no", ""]),
                )
                table.refuse(column, ~(true | false).to_numpy(), "should be TRUE or FALSE.")
                rows.drop(true.to_numpy() == unwanted, f"{column} is {'true' if unwanted else 'not true'}")
        return rows

    def drop(self, which: NDArray[np.bool_], reason: str | NDArray[Any]) -> None:
        leaving = which & self.keep
        self.reasons += zip(self.names[leaving], np.broadcast_to(reason, len(which))[leaving].tolist(), strict=True)
        self.keep &= ~which

    def refuse(self, column: str, bad: NDArray[np.bool_], problem: str) -> None:
        self.table.refuse(column, bad & self.keep, problem)

    def text(self, *names: str) -> NDArray[np.object_]:
        """An optional column of text."""
        column = self.table.find(*names)
        return self.table.text(column) if column else np.full(len(self.table), "", dtype=object)

    def alleles(self, *names: str) -> NDArray[np.object_]:
        """From the first of these columns that each row fills, as stacked studies may each have their own."""
        text = np.full(len(self.table), "", dtype=object)
        for column in filter(None, map(self.table.find, names)):
            text = np.where(text == "", self.table.text(column), text)
        # R and spreadsheets turn a column of T alleles into TRUE.
        return np.array([allele.upper().replace("TRUE", "T") for allele in text], dtype=object)

    def numbers(self, *names: str) -> Floats:
        """An optional column of numbers."""
        column = self.table.find(*names)
        return self.table.numbers(column) if column else np.full(len(self.table), np.nan)

    def association(self, beta_names: Sequence[str], se_names: Sequence[str]) -> tuple[Floats, Floats]:
        """Estimates and their standard errors; both are NaN where either is missing."""
        beta_column, se_column = self.table.require(*beta_names), self.table.require(*se_names)
        beta, se = self.table.numbers(beta_column), self.table.numbers(se_column)
        self.refuse(beta_column, np.isinf(beta), "is not finite. Correct it or remove the row.")
        unusable = ~np.isnan(beta) & ((se <= 1e-100) | (se > 1e100))
        self.refuse(
            se_column, unusable, "is not a positive standard error. Correct it (was it rounded?) or remove the row."
        )
        self.refuse(
            se_column, np.abs(beta) / _LARGEST_Z > se, f"is under a millionth of {beta_column}. Is it a p-value?"
        )
        missing = np.isnan(beta) | np.isnan(se) | ~self.keep
        # Only negative codes are customary among estimates.
        self.table.refuse_codes(beta_column, np.where(missing | (beta >= 9), np.nan, beta), apart=20)
        return np.where(missing, np.nan, beta), np.where(missing, np.nan, se)

    def side(self, side: str, odds_ratios: str | None = None) -> tuple[Floats, Floats, bool]:
        """The exposure's or outcome's estimates and standard errors, and whether the estimates were logged."""
        names = [*ALIASES[f"beta_{side}"], f"or_{side}"]
        beta, se = self.association(names, ALIASES[f"se_{side}"])
        logged = odds_ratios in (side, "both") or not self.table.find(*names[:-1])
        if not logged and (ratios := self.table.find(names[-1])):
            self.refuse(
                ratios,
                np.isnan(beta) & ~np.isnan(self.extra(ratios)) & ~np.isnan(self.numbers(*ALIASES[f"se_{side}"])),
                f"has no {names[0]}, which other rows have. Put its log there.",
            )
        if logged:
            self.refuse(self.table.require(*names), beta <= 0, "is not an odds ratio, which must be positive.")
            self.notes.append(
                f"The {side}'s odds ratios were logged; their standard errors are taken to be of the log."
            )
        return np.log(beta) if logged else beta, se, logged

    def extra(self, *names: str) -> Floats:
        """A frequency or sample size, which the fit can do without: a cell that isn't a number counts as missing."""
        try:
            return self.numbers(*names)
        except InputError:
            text = pd.Series(self.text(*names), dtype="str")
            grouped = text.str.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
            values = pd.to_numeric(text.str.replace(",", ".").mask(grouped, text.str.replace(",", "")), errors="coerce")
            if unread := list(dict.fromkeys(text[values.isna() & (text != "")])):
                self.notes.append(f"In the column {self.table.find(*names)}, {listing(unread, 3)} counted as missing.")
            return values.to_numpy(dtype=float, na_value=np.nan)

    def rho(self, stated: float | None) -> Floats:
        """Each row's error correlation: the one stated, else the table's ``rho`` column, else 0."""
        if stated is not None:
            return np.full(len(self.table), check_rho(stated))
        rho = self.numbers("rho")
        if column := self.table.find("rho"):
            self.refuse(column, np.abs(rho) >= 1, "is not a correlation. Give a value between -1 and 1.")
        elif unread := [name for name in self.table.cells.columns if "rho" in column_key(name).split("_")]:
            self.warnings.append(
                f"The column {unread[0]!r} was not used. If it is the errors' correlation, name it rho."
            )
        return np.nan_to_num(rho, posinf=0, neginf=0)

    def drop_duplicates(self, keys: Sequence[Any], values: Floats, remedy: str) -> None:
        """Count a repeated row once. Rows with one key and different ``values`` are an error."""
        first: dict[Any, int] = {}
        repeated = np.zeros(len(keys), dtype=bool)
        for row in np.flatnonzero(self.keep).tolist():
            earlier = first.setdefault(keys[row], row)
            repeated[row] = earlier != row
            if repeated[row] and not np.allclose(values[row], values[earlier], rtol=1e-6, atol=0, equal_nan=True):
                lines = self.table.cells.index
                raise InputError(
                    f"{self.table.where(lines[row])}: variant {self.names[row]!r} is also at {lines[earlier]}, with "
                    f"different values ({listing(values[earlier])} against {listing(values[row])}). {remedy}"
                )
        self.drop(repeated, "it repeats an earlier row")

    def require_some(self) -> None:
        if not self.keep.any():
            reasons = listing(dict.fromkeys(reason for _, reason in self.reasons)) or "it is empty"
            raise InputError(f"{self.table.name} has no usable row out of {len(self.keep):,}: {reasons}.")

    def record(self) -> dict[str, Any]:
        """The fields that every `SummaryData` takes from its table."""
        path = self.table.path
        return {
            "dropped": ledger(self.reasons),
            "notes": tuple(self.notes),
            "warnings": tuple(self.warnings),
            "input_hashes": {path.name: self.table.digest} if path else {},
            "input_paths": (path,) if path else (),
        }


def named_traits(table: Table, kind: str = "beta") -> list[str]:
    """The traits that have a column such as ``beta_<trait>``."""
    keys = map(column_key, table.cells.columns)
    return [key.removeprefix(f"{kind}_") for key in keys if key.startswith(f"{kind}_")]


def check_size(table: Table, most: int) -> None:
    if len(table) > most:
        raise InputError(
            f"{table.name} has {counted(len(table), 'row')} for one analysis, over the limit of {most:,}. Give chosen "
            "instruments; for whole GWAS files use --exposure and --outcome, and for many analyses --by."
        )
