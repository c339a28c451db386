"""Validated summary data for MR, and the record of where they came from."""

import functools
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, counted, listing
from bayesmr.inference.results import Result
from bayesmr.mr.data.scale import Scale

NUMBERS = ["beta_exposure", "se_exposure", "beta_outcome", "se_outcome"]
_NO_DROPS = pd.DataFrame(columns=["variant", "reason"], dtype="str")


def ledger(rows: list[tuple[str, str]] | None = None) -> pd.DataFrame:
    """A table of dropped variants from (variant, reason) pairs."""
    return pd.DataFrame(rows, columns=["variant", "reason"], dtype="str") if rows else _NO_DROPS.copy(deep=False)


def check_rho(rho: float) -> float:
    if np.ndim(rho):
        raise InputError("rho is one number. To give one for each variant, put them in a column named rho.")
    if not -1 < rho < 1:
        raise InputError(f"rho is {rho}; give the correlation of the two estimates' errors, between -1 and 1.")
    return float(rho)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SummaryData:
    """What every kind of MR input holds. Make one with a ``read_`` function, which does the checking."""

    table: pd.DataFrame
    dropped: pd.DataFrame = field(default_factory=ledger)
    """Each variant that was left out, and why."""
    scale: Scale = field(default_factory=Scale)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    input_hashes: dict[str, str] = field(default_factory=dict)
    input_paths: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    @functools.cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Read-only X, its standard errors, Y and its standard errors."""
        x, sx, y, sy = (self.table[column].to_numpy(dtype=float) for column in NUMBERS)
        return x, sx, y, sy

    @functools.cached_property
    def rho(self) -> Floats:
        return self.table["rho"].to_numpy(dtype=float)

    def with_rho(self, rho: float) -> Self:
        """The same data with this correlation between the errors of the exposure and outcome estimates."""
        return replace(self, table=self.table.assign(rho=check_rho(rho)))

    def remarks(self) -> list[str]:
        """The notes, after a count of the dropped rows for each reason."""
        reasons = self.dropped.groupby("reason", sort=False)["variant"] if len(self.dropped) else []
        return [f"Dropped {counted(len(v), 'row')} ({listing(v, 3)}): {why}." for why, v in reasons] + list(self.notes)

    def result_fields(self, notes: list[str], warnings: list[str], **details: Any) -> dict[str, Any]:
        """The fields of a result that keeps these data, with the model's own remarks and details added."""
        record = {"scale": asdict(self.scale), "notes": list(self.notes), "warnings": list(self.warnings)}
        return {
            "tables": {"data": self.table, "dropped": self.dropped},
            "details": {"data": record} | details,
            "notes": (*self.remarks(), *notes),
            "warnings": (*warnings, *self.warnings),
            "input_hashes": self.input_hashes,
            "input_paths": self.input_paths,
        }

    @classmethod
    def from_result(cls, result: Result, **own: Any) -> Self:
        """The inverse of `result_fields`."""
        record = result.details["data"]
        return cls(
            table=result.tables["data"],
            dropped=result.tables["dropped"],
            scale=Scale(**record["scale"]),
            notes=tuple(record["notes"]),
            warnings=tuple(record["warnings"]),
            input_hashes=result.input_hashes,
            input_paths=result.input_paths,
            **own,
        )

    def __repr__(self) -> str:
        lines = [*self.remarks(), *(f"Warning: {warning}" for warning in self.warnings)]
        return "\n".join([f"{type(self).__name__}: {counted(len(self), 'row')}", repr(self.table), *lines])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MRData(SummaryData):
    """Each variant's associations with one exposure and one outcome, for the same allele."""

    ld: Floats | None = None
    """Signed correlations between the variants' effect alleles, in the table's order."""
    selection: float | str | None = None
    """The p-value threshold that chose the variants in the exposure sample, ``"independent"``, or None if unknown."""

    def subset(self, keep: np.ndarray) -> "MRData":
        """Only the variants where a mask holds."""
        ld = None if self.ld is None else self.ld[np.ix_(keep, keep)]
        return replace(self, table=self.table[keep].reset_index(drop=True), ld=ld)

    def result_fields(self, notes: list[str], warnings: list[str], **details: Any) -> dict[str, Any]:
        fields = super().result_fields(notes, warnings, selection=self.selection, **details)
        if self.ld is not None:
            fields["tables"]["ld"] = pd.DataFrame({"r": self.ld.ravel()})
        return fields

    @classmethod
    def from_result(cls, result: Result, **own: Any) -> Self:
        ld = result.tables["ld"]["r"].to_numpy().reshape(result.n, result.n) if "ld" in result.tables else None
        return super().from_result(result, ld=ld, selection=result.details["selection"])
