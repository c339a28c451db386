"""Read several studies' summary data as one ragged table, with alleles aligned across studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bayesmr.errors import InputError, listing
from bayesmr.mr.data.estimates import OddsRatios, Overrides
from bayesmr.mr.data.groups import split_table
from bayesmr.mr.data.rows import HEADER_NAMES
from bayesmr.mr.data.scale import Scale, outcome_conversion
from bayesmr.mr.data.study_pool import ONLY_VARIANT, StudyPool, study_table
from bayesmr.mr.data.study_scales import check_study_scales
from bayesmr.mr.data.types import NUMBERS, SummaryData, check_rho
from bayesmr.sumstats.estimates import FEWEST_FOR_A_LINE, Reported
from bayesmr.tables.numbers import Missing
from bayesmr.tables.reading import RowLimit, read_table
from bayesmr.tables.table import Table, TableSource

MOST_CELLS = 1_000_000
MOST_STUDIES = 1000
_ONE_META_ANALYSIS = RowLimit(2 * MOST_CELLS, "Give chosen instruments only.")
_KNOWN_NAMES = [*HEADER_NAMES, "study", "role", "beta", "se"]
# Exposure z-scores beyond this on both sides of zero are not those of one allele of one variant.
_OPPOSED_Z = 4

type StudySource = TableSource | Table | Sequence[TableSource] | Mapping[str, TableSource]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StudyData(SummaryData):
    """Several studies' associations, all for one allele of each variant. `read_studies` makes it.

    Attributes
    ----------
    table
        One row for each variant in each study. Either side of a row may be missing.
    studies, variants
        Their names.
    dropped, notes, warnings, provenance, scale, selection, direction, rho_stated
        As for `MRData`.

    Examples
    --------
    >>> data = bmr.read_studies(bmr.simulate.study_data(studies=3, random_seed=1))
    >>> data.without("study 2").studies
    ['study 1', 'study 3']
    """

    @property
    def studies(self) -> list[str]:
        return list(self.table["study"].unique())

    @property
    def variants(self) -> list[str]:
        return list(self.table["variant"].unique())

    def without(self, study: str) -> StudyData:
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
    odds_ratios: OddsRatios | None = None,
    same_strand: bool | None = None,
    missing: Missing = None,
    keep_copies: bool = False,
    pool: bool = False,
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
    outcome_scale, per, exposure_name, outcome_name, odds_ratios, same_strand, missing, pool
        As for `read_mr`.
    keep_copies
        Keep a study's exposure (or outcome) estimates that all repeat another study's. By default they count once.

    Returns
    -------
    StudyData
        Its ``dropped`` lists each estimate that was left out, and why.

    Examples
    --------
    >>> table = bmr.simulate.study_data(variants=4, studies=2, random_seed=1)
    >>> bmr.read_studies(table, rho={"study 2": 0.3}).table.groupby("study").rho.first().tolist()
    [0.0, 0.3]
    """
    overrides = Overrides(odds_ratios, same_strand, keep_copies, pool, outcome_scale)
    studies = StudyPool([study_table(table, study, overrides) for study, table in _tables(source, missing)])
    studies.align(same_strand)
    studies.merge_repeats()
    if not keep_copies:
        studies.blank_copies()
    studies.drop(~_has_exposure(studies.table), "no study has an exposure estimate for this variant")
    table = studies.table.reset_index(drop=True)
    _check_shape(table, studies.name)
    studies.warn_of_studies()

    stated = rho if rho is None or isinstance(rho, Mapping) else dict.fromkeys(table["study"], rho)
    rhos = {study: check_rho(value) for study, value in _by_study(table, "rho", stated).items()}
    table["rho"] = table["study"].map(rhos).fillna(table["rho"]).fillna(0.0).astype(float)
    shares = _by_study(table, "case_fraction", case_fraction)
    scale = _convert_outcomes(table, studies, outcome_scale, shares, checked=not same_scale)
    if not same_scale:
        studies.warnings += _check_ratios(table, studies.name, replace(overrides, outcome_scale=scale))
        check_study_scales(table, studies.name)
    return StudyData(
        table=table[["study", "variant", "effect_allele", "other_allele", *NUMBERS, "rho"]],
        provenance=studies.provenance(),
        scale=Scale.of(exposure_name, outcome_name, scale, per),
    )


def split_meta_analyses(source: TableSource, by: Sequence[str]) -> Iterator[tuple[str, Table]]:
    """A long table for each value of the ``by`` columns."""
    return split_table(read_table(source, known=_KNOWN_NAMES), by)


def _tables(source: StudySource, missing: Missing) -> Iterator[tuple[str | None, Table]]:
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
        yield study, read_table(given, known=_KNOWN_NAMES, missing=missing, limit=_ONE_META_ANALYSIS)


def _study_name(table: TableSource, number: int) -> str:
    if isinstance(table, pd.DataFrame):
        return f"study {number}"
    return Path(table).name.removesuffix(".gz").rsplit(".", 1)[0]


def _convert_outcomes(
    table: pd.DataFrame, studies: StudyPool, stated: str | None, shares: Mapping[str, float], *, checked: bool
) -> str | None:
    """Turn the linear models of the studies in ``shares`` into log odds, and give the scale that all then have."""
    logged = sorted(set(table["study"][table["odds"]]))
    common = outcome_conversion("log-odds" if shares else stated, None, log_odds=bool(logged), source=listing(logged))
    if common.scale != "log-odds":
        return common.scale
    outcomes = table.dropna(subset="beta_outcome")
    numbers = outcomes[["se_outcome", "eaf", "n_outcome"]].to_numpy(float)
    for study, rows in outcomes.groupby("study").indices.items():
        own, name = common, str(study)
        if name in shares:
            own_scale = None if stated == "log-odds" else stated
            own = outcome_conversion(own_scale, shares[name], log_odds=name in logged, source=name)
            table.loc[outcomes.index[rows], ["beta_outcome", "se_outcome"]] *= own.factor
            studies.notes += [f"{name}: {note}" for note in own.notes]
        if checked:
            se, frequency, n = numbers[rows].T
            own.check(se, frequency, n, f"{studies.name}: study {name!r}", f"--case-fraction {name}=SHARE")
    return common.scale


def _check_ratios(table: pd.DataFrame, name: str, overrides: Overrides) -> list[str]:
    """Judge each study that has enough variants to show odds ratios, and then all the studies together."""
    means = table.groupby("variant")[["beta_exposure", "se_exposure"]].transform("mean")
    table = table.assign(**means).dropna(subset="beta_outcome")
    table = table[~table["logged_outcome"]]
    parts = {f"study {study!r}": rows for study, rows in table.groupby("study") if len(rows) >= FEWEST_FOR_A_LINE}
    for whose, rows in (parts | {"all studies": table}).items():
        x, sx, y, sy, sign = rows[[*NUMBERS, "sign_outcome"]].to_numpy().T
        traits = [Reported(x, sx), Reported(sign * y, sy, sign)]
        warnings = overrides.check_ratios(traits, 1, f"{name}, the outcome of {whose}")
        if not table["logged_exposure"].any():
            warnings += overrides.check_ratios(traits, 0, f"{name}, the exposure of {whose}")
    return warnings


def _has_exposure(table: pd.DataFrame) -> pd.Series:
    return table["beta_exposure"].notna().groupby(table["variant"]).transform("any").astype(bool)


def _check_shape(table: pd.DataFrame, name: str) -> None:
    if table["beta_outcome"].isna().all():
        raise InputError(
            f"{name} has no variant with both an exposure and an outcome estimate, in one study or in two. Check that "
            "the studies name their variants alike."
        )
    z = (table["beta_exposure"] / table["se_exposure"])[table["variant"] == ONLY_VARIANT]
    if z.min() < -_OPPOSED_Z and z.max() > _OPPOSED_Z:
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
            raise InputError(f"{option} names the study {study!r}, but there are {listing(studies.values(), 10)}.")
        try:
            found[studies[str(study).casefold()]] = float(value)
        except ValueError as error:
            raise InputError(f"{option} for {study} is {value!r}; give a number.") from error
    return found
