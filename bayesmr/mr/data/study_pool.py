"""All the studies' rows together: aligned across studies, and each estimate counted once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.errors import counted, listing
from bayesmr.ledger import Ledger
from bayesmr.mr.data.repeats import KEEP_COPIES, REPEATED, copied_sides, repeated_rows
from bayesmr.mr.data.rows import SIDES, SUMMARY_ROWS, Rows
from bayesmr.mr.data.types import NUMBERS, Provenance
from bayesmr.sumstats.variants.alignment import Alleles, align, loss_warnings


class StudyPool:
    """Made from the results of `study_table`. Its methods change ``table``, and record what they did."""

    def __init__(self, parts: Sequence[tuple[Rows, pd.DataFrame]]) -> None:
        self._parts = [rows for rows, _ in parts]
        self.name = listing(rows.table.name for rows in self._parts)
        self.table = pd.concat([frame.assign(part=part) for part, (_, frame) in enumerate(parts)], ignore_index=True)
        # Letter case alone doesn't make another variant or study.
        for column in ("variant", "study"):
            names = self.table[column].astype("str")
            self.table[column] = names.groupby(names.str.casefold(), sort=False).transform("first")
        self._ledger = Ledger()
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def record(self, which: ArrayLike, reasons: ArrayLike) -> None:
        rows = self.table[np.asarray(which)]
        self._ledger = self._ledger.add_rows(rows["variant"] + " in " + rows["study"], reasons)

    def drop(self, which: ArrayLike, reasons: ArrayLike) -> None:
        self.record(which, reasons)
        self.table = self.table[~np.asarray(which)]

    def align(self, same_strand: bool | None) -> None:
        """Put every row on the effect allele of its variant's first row that names one."""
        table, lettered = self.table, self.table["effect_allele"] != ""
        first = table[lettered].drop_duplicates("variant").reset_index().set_index("variant").reindex(table["variant"])
        first = first.fillna({"effect_allele": "", "other_allele": ""})
        own, reference, names = Alleles.of(table), Alleles.of(first), table["variant"].to_numpy()
        signs, reasons = np.ones(len(table)), np.full(len(table), "", dtype=object)
        for study, index in (
            table[lettered & (table.index != first["index"].to_numpy())].groupby("study").groups.items()
        ):
            rows = index.to_numpy()
            signs[rows], reasons[rows], warnings = align(
                own.rows(rows),
                reference.rows(rows),
                same_strand=same_strand,
                names=names[rows],
                sources=(str(study), "an earlier study"),
            )
            self.warnings += warnings
        self.warnings += loss_warnings(names, reasons)
        if len(unaligned := table["study"][~lettered & (reference.effect != "")].unique()):
            self.warnings.append(f"{listing(unaligned)} gave no alleles, and so could not be aligned with the rest.")
        if not lettered.any() and table["study"].nunique() > 1:
            self.notes.append("No alleles are given, so each variant is taken to count the same one in every study.")
        if (signs < 0).any():
            self.notes.append(f"{counted(int((signs < 0).sum()), 'row')} counted the other allele and changed sign.")
        signed = [f"{kind}_{side}" for kind in ("beta", "sign") for side in SIDES]
        self.table = table.assign(
            effect_allele=reference.effect, other_allele=reference.other, **table[signed].mul(signs, axis=0)
        )
        self.drop(signs == 0, reasons[signs == 0])

    def merge_repeats(self) -> None:
        """Leave one row for each variant in each study, with the two sides of those that came on separate rows."""
        table, keys = self.table, ["study", "variant"]
        beta, se = (table[[f"{kind}_{side}" for side in SIDES]].to_numpy().T for kind in ("beta", "se"))
        parts, rows = table["part"].to_numpy(), table["row"].to_numpy()
        cells = table.groupby(keys).ngroup().to_numpy()
        self.drop(repeated_rows(cells, beta, se, lambda row: self._parts[parts[row]].where(rows[row])), REPEATED)
        for side in SIDES:
            self.table[f"sign_{side}"] = self.table[f"sign_{side}"].where(self.table[f"beta_{side}"].notna())
        groups = self.table.groupby(keys, sort=False, as_index=False)
        self.table = groups.first().assign(**groups[["logged_exposure", "logged_outcome"]].any())

    def blank_copies(self) -> None:
        """Take out each side of a study that only repeats another study's."""
        for side, study, original in list(copied_sides(self.table)):
            copied = (self.table["study"] == study) & self.table[f"beta_{side}"].notna()
            self.record(copied, f"its {side} estimate is a copy of that in {original}, so that side went")
            self.table.loc[copied, [f"beta_{side}", f"se_{side}"]] = np.nan
            self.notes.append(f"Estimates that are all copies of another study's count once. {KEEP_COPIES}")
        self.table = self.table.dropna(subset=["beta_exposure", "beta_outcome"], how="all")

    def warn_of_studies(self) -> None:
        """Of those that were lost whole, and those that may be one study twice."""
        kept = set(self.table["study"].str.casefold())
        given = dict.fromkeys(study for rows in self._parts if rows.studies is not None for study in rows.studies)
        if lost := [study for study in given if study.casefold() not in {*kept, *SUMMARY_ROWS, ""}]:
            self.warnings.append(f"No row of {listing(lost)} could be used. The notes say why.")
        by_study = self.table.sort_values("variant").groupby("study")[["variant", *NUMBERS]]
        contents = by_study.apply(lambda rows: (tuple(rows["variant"]), rows[NUMBERS].to_numpy().tobytes()))
        if len(twins := contents.index[contents.duplicated(keep=False)]):
            self.warnings.append(
                f"{listing(twins)} have identical estimates, as rounded ones can by chance. If they are one study, the "
                "interval is too narrow."
            )

    def provenance(self) -> Provenance:
        read = sum((rows.provenance() for rows in self._parts), Provenance())
        return read + Provenance(self._ledger, tuple(self.notes), tuple(self.warnings))
