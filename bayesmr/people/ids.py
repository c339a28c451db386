"""People's IDs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Indices, Mask, Texts
from bayesmr.errors import InputError, listing

type Indexer = Mask | Indices | slice


@dataclass(frozen=True, eq=False)
class People:
    """Family and individual IDs, as text. The pair identifies a person."""

    fid: Texts
    iid: Texts

    def __len__(self) -> int:
        return len(self.iid)

    def __getitem__(self, chosen: Indexer) -> People:
        return People(self.fid[chosen], self.iid[chosen])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, People) and np.array_equal(self.labels, other.labels)

    def __repr__(self) -> str:
        return f"People({len(self):,}: {listing(self.labels[:3])}, ...)"

    @property
    def labels(self) -> Texts:
        """``"FID IID"`` for each person."""
        return self.fid + " " + self.iid

    @property
    def index(self) -> pd.MultiIndex:
        """An index with the levels FID and IID, for tables of results."""
        return pd.MultiIndex.from_arrays([self.fid, self.iid], names=["FID", "IID"])

    def positions(self, others: People) -> Indices:
        """Where each of ``others`` stands here; -1 for those who are absent."""
        return pd.Index(self.labels).get_indexer(others.labels)


def as_people(ids: Any, source: str = "ids") -> People:
    """People from IIDs (FID is then IID), from (FID, IID) pairs or from a frame of either; refuses repeats."""
    if isinstance(ids, People):
        return ids
    frame = ids if isinstance(ids, pd.DataFrame) else pd.DataFrame(list(ids))
    if frame.shape[1] not in (1, 2):
        raise InputError(f"{source} must hold one IID, or one (FID, IID) pair, for each of at least one person.")
    people = People(id_text(frame.iloc[:, 0]), id_text(frame.iloc[:, -1]))
    repeated = pd.Index(people.labels).duplicated()
    if repeated.any():
        raise InputError(f"{source} lists {listing(people.labels[repeated])} more than once. Give each person one ID.")
    return people


def id_text(column: pd.Series) -> Texts:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("str").fillna("").str.strip().to_numpy(dtype=object)
