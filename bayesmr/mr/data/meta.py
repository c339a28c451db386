"""Read several studies' summary data as one ragged table, with alleles aligned across studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, counted, listing
from bayesmr.mr.data.groups import split_table
from bayesmr.mr.data.rows import KNOWN_NAMES, SUMMARY_ROWS, check_size
from bayesmr.mr.data.scale import Scale, conversion_notes, resolve_outcome_scale
from bayesmr.mr.data.study_alleles import alignment, alignment_warnings, recoded
from bayesmr.mr.data.study_repeats import copied_sides, repeated_rows
from bayesmr.mr.data.study_rows import ONLY_VARIANT, study_rows
from bayesmr.mr.data.study_scales import check_study_scales
from bayesmr.mr.data.types import NUMBERS, SummaryData, check_rho, ledger
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import Table, TableSource

MOST_CELLS = 1_000_000
MOST_STUDIES = 1000
_KNOWN_NAMES = [*KNOWN_NAMES, "study", "role", "beta", "se"]

type StudySource = TableSource | Table | Sequence[TableSource] | Mapping[str, TableSource]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StudyData(SummaryData):
    """One row for each variant in each study. Either side of a row may be missing."""

    @property
    def studies(self) -> list[str]:
        return list(self.table["study"].unique())

    @property
    def variants(self) -> list[str]:
        return list(self.table["variant"].unique())

    def without(self, study: str) -> "StudyData":
        """The other studies, less any variant that is then left with no exposure estimate."""
        table = self.table[self.table["study"] != study]
        return replace(self, table=table[_has_exposure(table)].reset_index(drop=True))


def read_studies(
    source: StudySource,
    *,
    rho: float | Mapping[str, float] | None = None,
    case_fraction: Mapping[str, float] | None = None,
    same_scale: bool = False,
    outcome_scale: str | None = None,
    per: float | str = 1.0,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
) -> StudyData:
    """Read summary data from several studies.

    Parameters
    ----------
    source
        One long table with a ``study`` column; or one table a study, as a list of files or a dict by study name. A
        table has `read_mr`'s paired columns, or ``role`` (exposure or outcome), ``beta`` and ``se``.
    rho
        The correlation of a study's two estimates' errors: one number, or one by study. Default: the ``rho`` column.
    case_fraction
        By study, the share of cases where the outcome was a linear model of a 0/1 trait, to convert it to log odds.
    same_scale
        Skip the check that refuses a study whose estimates look to be on another scale than the rest.
    outcome_scale, per, exposure_name, outcome_name
        As for `read_mr`.
    """
    parts = [study_rows(table, study) for study, table in _tables(source)]
    name = listing(rows.table.name for rows, _ in parts)
    table = pd.concat([frame for _, frame in parts], ignore_index=True)
    table = table[~table["study"].str.casefold().isin({"", *SUMMARY_ROWS})]
    # Letter case alone doesn't make another variant or study.
    for column in ("variant", "study"):
        table[column] = table.groupby(table[column].str.casefold(), sort=False)[column].transform("first")
    reasons = [reason for rows, _ in parts for reason in rows.reasons]
    notes = list(dict.fromkeys(note for rows, _ in parts for note in rows.notes))

    def drop(which: pd.Series | np.ndarray, why: object) -> pd.DataFrame:
        labels = table["variant"] + " in " + table["study"]
        reasons.extend(zip(labels[which], np.broadcast_to(np.asarray(why), len(table))[which].tolist(), strict=True))
        return table[~which]

    given, logged = table["study"].unique(), set(table["study"][table["logged"]])
    table = table[table["usable"]].drop(columns=["logged", "usable"]).reset_index(drop=True)
    signs, why = alignment(table)
    warnings = [warning for rows, _ in parts for warning in rows.warnings] + alignment_warnings(table)
    if (table["effect_allele"] == "").all() and table["study"].nunique() > 1:
        notes.append("No alleles are given, so each variant is taken to count the same one in every study.")
    table = recoded(table, signs)
    table = drop(signs == 0, why)
    if (signs < 0).any():
        notes.append(f"{counted(int((signs < 0).sum()), 'row')} counted the other allele and changed sign.")
    table = drop(repeated_rows(table), "it repeats an earlier row")
    table = table.groupby(["study", "variant"], sort=False, as_index=False).first()
    for side, study, original in list(copied_sides(table)):
        copied = (table["study"] == study) & table[f"beta_{side}"].notna()
        reason = f"its {side} estimate is a copy of that in {original}, so that side went"
        reasons += [(f"{variant} in {study}", reason) for variant in table["variant"][copied]]
        table.loc[copied, [f"beta_{side}", f"se_{side}"]] = np.nan
    table = table.dropna(subset=["beta_exposure", "beta_outcome"], how="all")
    table = drop(~_has_exposure(table), "no study has an exposure estimate for this variant").reset_index(drop=True)
    _check_shape(table, name)
    if len(lost := given[~pd.Index(given).isin(table["study"])]):
        warnings.append(f"No row of {listing(lost)} could be used. The notes say why.")

    stated = rho if rho is None or isinstance(rho, Mapping) else dict.fromkeys(table["study"], rho)
    rhos = {study: check_rho(value) for study, value in _by_study(table, "rho", stated).items()}
    table["rho"] = table["study"].map(rhos).fillna(table["rho"]).fillna(0.0).astype(float)
    for study, share in _by_study(table, "case_fraction", case_fraction).items():
        if study in logged:
            raise InputError(f"{study} gives odds ratios, which become log odds already. Leave out its case_fraction.")
        outcome_scale, factor = resolve_outcome_scale(None if outcome_scale == "log-odds" else outcome_scale, share)
        table.loc[table["study"] == study, ["beta_outcome", "se_outcome"]] *= factor
        notes += conversion_notes(factor, f"{study}'s outcome")
    outcome_scale = outcome_scale or ("log-odds" if logged else None)
    if not same_scale:
        check_study_scales(table, name, outcome_scale)
    paths = {rows.table.path: rows.table.digest for rows, _ in parts if rows.table.path}
    return StudyData(
        table=table[["study", "variant", "effect_allele", "other_allele", *NUMBERS, "rho"]],
        dropped=ledger(reasons),
        scale=Scale(
            exposure_name or "the exposure",
            outcome_name or "the outcome",
            resolve_outcome_scale(outcome_scale, None)[0],
            per,
        ),
        notes=tuple(notes),
        warnings=(*warnings, *_doubts(table, outcome_scale)),
        input_hashes={path.name: digest for path, digest in paths.items()},
        input_paths=tuple(paths),
    )


def split_meta_analyses(source: TableSource, by: Sequence[str]) -> Iterator[tuple[str, Table]]:
    """A long table for each value of the ``by`` columns."""
    return split_table(read_table(source, known=_KNOWN_NAMES), by)


def _tables(source: StudySource) -> Iterator[tuple[str | None, Table]]:
    """Each table, with the study that it is about unless it has a study column."""
    if isinstance(source, Mapping):
        named: list[tuple[str | None, TableSource | Table]] = [(str(study), table) for study, table in source.items()]
    elif isinstance(source, list | tuple):
        named = [(_study_name(table, number), table) for number, table in enumerate(source, 1)]
        if len({study for study, _ in named}) < len(named):
            raise InputError("Two of the files have the same name, which would name their study. Rename one.")
    else:
        named = [(None, source)]
    if not named:
        raise InputError("No study was given. Give a table, or a list of them.")
    for study, given in named:
        table = given if isinstance(given, Table) else read_table(given, known=_KNOWN_NAMES)
        check_size(table, 2 * MOST_CELLS)
        yield study, table


def _study_name(table: TableSource, number: int) -> str:
    if isinstance(table, pd.DataFrame):
        return f"study {number}"
    return Path(table).name.removesuffix(".gz").rsplit(".", 1)[0]


def _doubts(table: pd.DataFrame, outcome_scale: str | None) -> list[str]:
    """What may be wrong with the table, but can't be proved from it."""
    doubts, outcomes = [], table["beta_outcome"].dropna()
    by_study = table.sort_values("variant").groupby("study")[["variant", *NUMBERS]]
    contents = by_study.apply(lambda rows: (tuple(rows["variant"]), rows[NUMBERS].to_numpy().tobytes()))
    if len(twins := contents.index[contents.duplicated(keep=False)]):
        doubts.append(
            f"{listing(twins)} have identical estimates, as rounded ones can by chance. If they are one study, the "
            "interval is too narrow."
        )
    if outcome_scale != "continuous" and len(outcomes) > 2 and (outcomes > 0).all() and 0.8 < outcomes.median() < 3:
        doubts.append(
            "Every outcome estimate is positive, and they gather near 1 or above. If they are odds ratios, the "
            "answer is wrong: name the column or_outcome to have them logged."
        )
    return doubts


def _has_exposure(table: pd.DataFrame) -> pd.Series:
    return table["beta_exposure"].notna().groupby(table["variant"]).transform("any").astype(bool)


def _check_shape(table: pd.DataFrame, name: str) -> None:
    if table["beta_outcome"].isna().all():
        raise InputError(
            f"{name} has no variant with both an exposure and an outcome estimate, in one study or in two. Check that "
            "the studies name their variants alike."
        )
    z = (table["beta_exposure"] / table["se_exposure"])[table["variant"] == ONLY_VARIANT]
    if z.min() < -4 and z.max() > 4:
        raise InputError(
            f"{name} has no variant column, so all studies count as having one variant, but its exposure estimates "
            "have opposite signs. Name the variants, and give their alleles."
        )
    studies, variants = table["study"].nunique(), table["variant"].nunique()
    if studies > MOST_STUDIES or studies * variants > MOST_CELLS:
        raise InputError(
            f"{name} has {variants:,} variants and {studies:,} studies; the limits are {MOST_STUDIES:,} studies and "
            f"{MOST_CELLS:,} variants times studies. Give chosen instruments only."
        )


def _by_study(table: pd.DataFrame, option: str, values: Mapping[str, float] | None) -> dict[str, float]:
    studies = {study.casefold(): study for study in table["study"].unique()}
    found = {}
    for study, value in (values or {}).items():
        if str(study).casefold() not in studies:
            raise InputError(
                f"{option} names the study {study!r}, but the studies are {listing(studies.values(), 10)}."
            )
        try:
            found[studies[str(study).casefold()]] = float(value)
        except ValueError as error:
            raise InputError(f"{option} for {study} is {value!r}; give a number.") from error
    return found
