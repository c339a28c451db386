"""Estimates that a meta-analysis is given more than once, within a study or between studies."""

from collections.abc import Iterator

import pandas as pd

from bayesmr.errors import InputError
from bayesmr.mr.data.guesses import too_precise_to_coincide


def repeated_rows(table: pd.DataFrame) -> pd.Series:
    """Rows that add nothing to earlier ones. Two different estimates of one thing are an error."""
    new = pd.Series(False, table.index)
    for side in ("exposure", "outcome"):
        known = table.dropna(subset=f"beta_{side}").drop_duplicates(["study", "variant", f"beta_{side}", f"se_{side}"])
        conflicts = known[known.duplicated(["study", "variant"])]
        if len(conflicts):
            row = conflicts.iloc[0]
            raise InputError(
                f"{row['place']}: study {row['study']!r} already has another {side} estimate for {row['variant']} than "
                f"{row[f'beta_{side}']:g}. Keep one, add a variant column, or split analyses with --by."
            )
        new[known.index] = True
    return ~new


def copied_sides(table: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Each side and study whose estimates are all those of another study, and that other study.

    One exposure GWAS is often set beside several outcome cohorts. Counted once for each, it would seem more precise
    than it is, and weak instruments would pass for strong ones.
    """
    for side in ("exposure", "outcome"):
        columns = [f"beta_{side}", f"se_{side}"]
        known = table.dropna(subset=columns)
        # The fullest study comes first, so that those with only some of its variants count as its copies.
        known = known.assign(size=known.groupby("study")["variant"].transform("size"))
        known = known.sort_values(["size", "study"], ascending=[False, True])
        source = known.groupby(["variant", *columns], sort=False)["study"].transform("first")
        copies = (source != known["study"]).groupby(known["study"], sort=False).all()
        for study, rows in known[known["study"].isin(copies.index[copies])].groupby("study", sort=False):
            if too_precise_to_coincide(rows[columns]):
                yield side, study, source[rows.index[0]]
