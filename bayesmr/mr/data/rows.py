"""A table of associations while it is being checked: which rows are still in, and why the others left."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bayesmr.arrays import Floats, Mask, Texts
from bayesmr.errors import InputError, listing
from bayesmr.ledger import Ledger
from bayesmr.mr.data.types import NUMBERS, Provenance
from bayesmr.sumstats.columns import ESTIMATES, LIMITS, column_names
from bayesmr.sumstats.estimates import share_of_cases
from bayesmr.sumstats.variants.alignment import Alleles
from bayesmr.sumstats.variants.alleles import allele_text, read_alleles
from bayesmr.tables.reading import RowLimit
from bayesmr.tables.table import SUMS_UP, Table, column_key, is_summary

SIDES = ("exposure", "outcome")
# A harmonised table needs no matching to other files, so the user's own labels come before rsIDs.
VARIANT_NAMES = ("variant", "snp", *column_names("variant"))
HEADER_NAMES = (
    *NUMBERS,
    *VARIANT_NAMES,
    *(name for side in SIDES for role in ("se", "odds_ratio") for name in column_names(role, side)),
)
ONE_ANALYSIS = RowLimit(
    50_000, "Give chosen instruments; for whole GWAS files use --exposure and --outcome, and for many analyses --by."
)
_TRUTH = {"true": True, "t": True, "1": True, "1.0": True, "yes": True}
_TRUTH |= dict.fromkeys(["false", "f", "0", "0.0", "no", ""], False)


@dataclass
class Rows:
    """Its methods take columns by their possible names, and an absent column is all missing."""

    table: Table
    names: Texts
    """Each row's variant, or else its line."""
    keep: Mask
    studies: Texts | None = None
    ledger: Ledger = field(default_factory=Ledger)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, studies: Texts | None = None) -> Rows:
        """Name the rows, and drop those that the table itself marks as not for use."""
        rows = cls(table, np.empty(0, object), np.ones(len(table), dtype=bool), studies, warnings=list(table.warnings))
        rows.names = rows.text(*VARIANT_NAMES)
        unnamed = rows.names == ""
        rows.names[unnamed] = [f"{'line' if table.path else 'row'} {line}" for line in table.cells.index[unnamed]]
        for names in [rows.names] if studies is None else [rows.names, studies]:
            rows.drop(is_summary(names), SUMS_UP)
        for flag, unwanted in [("mr_keep", False), ("remove", True)]:
            if column := table.find(flag):
                truth = np.array([_TRUTH.get(text.lower()) for text in table.text(column)])
                table.refuse(column, ~np.isin(truth, [True, False]), "should be TRUE or FALSE.")
                rows.drop(truth == unwanted, f"{column} is {'true' if unwanted else 'not true'}")
        return rows

    @property
    def named(self) -> bool:
        return self.table.find(*VARIANT_NAMES) is not None

    def where(self, row: int) -> str:
        """``file.tsv, line 7 (rs1)``, for messages."""
        return f"{self.table.where(self.table.cells.index[row])} ({self.names[row]})"

    def record(self, which: Mask, reason: ArrayLike) -> None:
        """Enter in the ledger those of these rows that are still in."""
        if (which := which & self.keep).any():
            labels = self.names if self.studies is None else self.names + " in " + self.studies
            self.ledger = self.ledger.add_rows(labels[which], np.broadcast_to(reason, len(which))[which])

    def drop(self, which: Mask, reason: ArrayLike) -> None:
        self.record(which, reason)
        self.keep &= ~which

    def refuse(self, column: str, bad: Mask, problem: str) -> None:
        self.table.refuse(column, bad & self.keep, problem)

    def text(self, *names: str) -> Texts:
        column = self.table.find(*names)
        return self.table.text(column) if column else np.full(len(self.table), "", dtype=object)

    def numbers(self, *names: str) -> Floats:
        column = self.table.find(*names)
        return self.table.numbers(column) if column else np.full(len(self.table), np.nan)

    def optional(self, *names: str, whole: bool = False) -> Floats:
        """Numbers that the fit can do without: a cell that isn't one counts as missing."""
        if not (column := self.table.find(*names)):
            return np.full(len(self.table), np.nan)
        values, unread, _ = self.table.parsed(column, whole=whole)
        if unread.any():
            examples = listing(dict.fromkeys(self.table.text(column)[unread]), 3)
            self.notes.append(f"In the column {column}, {examples} counted as missing.")
        return values

    def letters(self, names: Sequence[str]) -> Texts:
        """Alleles from the first of these columns that each row fills, as stacked studies may each have their own."""
        text = np.full(len(self.table), "", dtype=object)
        for column in filter(None, map(self.table.find, names)):
            text = np.where(text == "", allele_text(self.table.text(column)), text)
        return text

    def alleles(self, trait: str | None = None) -> Alleles:
        """A trait's own alleles and frequencies, or those that the table gives for all its traits."""
        frequency = np.where(self.keep, self.optional(*column_names("eaf", trait)), np.nan)
        if (np.abs(frequency - 0.5) > 0.5).any():
            column = self.table.find(*column_names("eaf", trait))
            self.warnings.append(f"The column {column} was not used, as its values are not all between 0 and 1.")
            frequency[:] = np.nan
        cells = TraitCells(self, trait, np.ones_like(self.keep))
        effect, other = read_alleles(cells.text)
        return Alleles(effect, other, frequency)

    def sample_sizes(self, trait: str | None) -> Floats:
        n, cases, controls = self._counts(trait)
        return np.where(np.isnan(n), cases + controls, n)

    def case_fraction(self, trait: str) -> float | None:
        return share_of_cases(*self._counts(trait))

    def _counts(self, trait: str | None) -> list[Floats]:
        return [self.optional(*column_names(role, trait), whole=True) for role in ("n", "cases", "controls")]

    def rho(self) -> Floats:
        """Each row's correlation between its two estimates' errors; NaN where the table gives none."""
        rho = self.numbers("rho")
        if column := self.table.find("rho"):
            self.refuse(column, np.abs(rho) >= 1, "is not a correlation. Give a value between -1 and 1.")
        elif unread := [name for name in self.table.cells.columns if "rho" in column_key(name).split("_")]:
            self.warnings.append(f"The column {unread[0]!r} was not used. If it is rho, give it that name.")
        return rho

    def require_some(self) -> None:
        if not self.keep.any():
            reasons = listing(step.reason for step in self.ledger.steps) or "it is empty"
            raise InputError(f"{self.table.name} has no usable row out of {len(self.keep):,}: {reasons}.")

    def provenance(self) -> Provenance:
        return Provenance.of(self.table, self.ledger, self.notes, self.warnings)


@dataclass(frozen=True)
class TraitCells:
    """One trait's columns by role, or the table's plain ones, in the rows that are ``among`` those wanted."""

    rows: Rows
    trait: str | None
    among: Mask

    def column(self, *roles: str) -> str | None:
        return self.rows.table.find(*(name for role in roles for name in column_names(role, self.trait)))

    def has(self, role: str) -> bool:
        return self.column(role) is not None

    def numbers(self, role: str) -> Floats:
        if not (column := self.column(role)):
            return np.full(len(self.among), np.nan)
        values, unread, problem = self.rows.table.parsed(column)
        # Beside a beta and its standard error, other columns are not needed.
        if role in ("beta", "se") or not (self.has("beta") and self.has("se")):
            self.refuse(role, unread, problem)
        return np.where(self.among, values, np.nan)

    def text(self, role: str) -> Texts:
        if role.endswith("_allele") or role in ("ref", "alt"):
            return self.rows.letters(column_names(role, self.trait))
        return np.where(self.among, self.rows.text(*column_names(role, self.trait)), "")

    def refuse(self, role: str, bad: Mask, problem: str) -> None:
        if bad.any():
            self.rows.refuse(str(self.column(role, *LIMITS, *ESTIMATES)), bad & self.among, problem)
