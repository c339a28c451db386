"""The one record of which variants and people were left out, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.errors import counted
from bayesmr.files import PathLike
from bayesmr.tables.writing import write_table

type Kind = Literal["SNP", "person", "row"]
"""A row is one of summary data: a variant, or a variant in one study."""


@dataclass(frozen=True, eq=False)
class Step:
    """One filter, and what it removed."""

    name: str
    kind: Kind
    reason: str
    removed: pd.Index
    values: np.ndarray
    """The statistic that decided each removal; NaN where there is none."""

    def __str__(self) -> str:
        return f"{counted(len(self.removed), self.kind, 'people' if self.kind == 'person' else None)}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Ledger:
    """Filters in the order they ran. A SNP or person is listed once, under the first that removed it."""

    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def add(self, name: str, kind: Kind, reason: str, removed: Iterable[str], values: ArrayLike = np.nan) -> Ledger:
        """The ledger with one more step."""
        names = pd.Index(removed, dtype="str")
        step = Step(name, kind, reason, names, np.broadcast_to(np.asarray(values, dtype=float), len(names)))
        return Ledger((*self.steps, step))

    def add_rows(self, names: ArrayLike, reasons: ArrayLike) -> Ledger:
        """The ledger with these rows of summary data too, as a step for each reason."""
        names = np.asarray(names, dtype=object)
        reasons = np.broadcast_to(np.asarray(reasons, dtype=object), len(names))
        ledger = self
        for reason in dict.fromkeys(reasons):
            ledger = ledger.add(reason, "row", reason, names[reasons == reason])
        return ledger

    def __add__(self, later: Ledger) -> Ledger:
        return Ledger(self.steps + later.steps)

    def lines(self) -> list[str]:
        """One line for each step that removed anything: ``30 SNPs: minor allele frequency under 0.01``."""
        return [str(step) for step in self.steps if len(step.removed)]

    def count(self, name: str) -> int:
        """How many the steps of this name removed."""
        return sum(len(step.removed) for step in self.steps if step.name == name)

    def summary(self) -> pd.DataFrame:
        """One row a step: step, kind, removed, reason."""
        rows = [(step.name, step.kind, len(step.removed), step.reason) for step in self.steps]
        return pd.DataFrame(rows, columns=["step", "kind", "removed", "reason"])

    def table(self) -> pd.DataFrame:
        """One row for each SNP or person: step, kind, id, value, reason."""
        parts = [
            pd.DataFrame({"step": s.name, "kind": s.kind, "id": s.removed, "value": s.values, "reason": s.reason})
            for s in self.steps
        ]
        empty = pd.DataFrame(columns=["step", "kind", "id", "value", "reason"])
        return pd.concat(parts, ignore_index=True) if parts else empty

    def write(self, path: PathLike) -> None:
        """Write `table` as tab-separated text."""
        write_table(self.table(), path)
