"""Finding variants among another source's rows, and turning those rows to the variants' effect alleles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bayesmr.arrays import Mask
from bayesmr.errors import InputError, listing
from bayesmr.sumstats.variants import alleles
from bayesmr.sumstats.variants.alignment import BY_FREQUENCY, Alleles, align, shown_on_one_strand
from bayesmr.sumstats.variants.names import as_strings, name_parts, pairs_by_name, pairs_by_place, placed, plain_names

ABSENT = "absent"
CONFLICT = "listed more than once, with different estimates"
_MENDABLE_ROWS = 1000
# Between two genome builds, chance matches fewer positions than this, or than this part of what the sizes allow.
_CHANCE_SHARE, _CHANCE_PART = 0.05, 0.1
# Chance matches have other alleles more often than this, which shows from this many matches up.
_UNLIKE_SHARE, _FEWEST_MATCHES = 0.25, 8
_UNLIKE = (alleles.DIFFERENT, alleles.UNLIKE_INDEL)
_AS_SPELLED = (alleles.SAME, alleles.SWAPPED, alleles.BY_STRAND, BY_FREQUENCY)

# How to align palindromes: by frequency, by their letters, or anyhow because only the size of an effect is wanted.
# Where one side is on the forward strand, letters serve if the other variants show that both are.
type Strand = Literal["unknown", "same", "forward", "irrelevant"]


class UnmatchedError(InputError):
    """Two sources share no variants, beyond chance."""


@dataclass(frozen=True, eq=False)
class Match:
    """For each variant, the row that reports it."""

    found: pd.DataFrame
    """With the variants' index: row (-1 if none), sign (0 if unusable), reason, and aligned beta, se, eaf and n."""
    builds_differ: bool
    """Variants of the same name lie at different positions, so positions were not used."""
    by_position_alone: bool
    """No name links the two sources, so nothing shows directly that their genome builds agree."""
    warnings: tuple[str, ...]


def match(variants: pd.DataFrame, rows: pd.DataFrame, sources: tuple[str, str], strand: Strand) -> Match:
    """Match on name or position, and on the pair of alleles. ``sources`` names the two sides in messages."""
    named = pairs_by_name(variants, rows)
    by_name = named[~_named_by_place(variants)[named.left]]
    builds_differ = _builds_differ(variants.iloc[by_name.left], rows.iloc[by_name.right])
    by_place = pairs_by_place(variants, rows).iloc[: 0 if builds_differ else None]
    pairs = pd.concat([by_name.assign(named=True), named.assign(named=False), by_place.assign(named=False)])
    pairs = pairs.drop_duplicates(["left", "right"], ignore_index=True)
    mine, theirs = variants.iloc[pairs.left].reset_index(), rows.iloc[pairs.right].reset_index()
    own, reference = Alleles.of(theirs), Alleles.of(mine)
    if strand == "irrelevant":
        sign, reason, _ = alleles.read_letters(own.effect, own.other, reference.effect, reference.other)
        warnings: list[str] = []
    else:
        names, identified = plain_names(mine).to_numpy(), pairs.named.to_numpy()
        same_strand = None if strand == "forward" and shown_on_one_strand(own, reference) else strand == "same"
        sign, reason, warnings = align(own, reference, same_strand, names, (sources[1], sources[0]), identified)
    disowned = (theirs.problem != "").to_numpy() & ~np.isin(reason, _UNLIKE)
    reason[disowned], sign[disowned] = theirs.problem.to_numpy()[disowned], 0
    if builds_differ:
        warnings.append(f"{sources[0]} and {sources[1]} are on different genome builds, so only names were matched.")

    # Of several rows, one with the same alleles beats one that fits only on the other strand, and so on.
    rank = np.select([np.isin(reason, _UNLIKE), sign == 0, ~np.isin(reason, _AS_SPELLED)], [6, 4, 2], 0)
    options = pairs[["left"]].assign(rank=rank + ~pairs.named, row=pairs.right, sign=sign, reason=reason)
    aligned = {"beta": theirs.beta * sign, "se": theirs.se, "eaf": theirs.eaf.where(sign > 0, 1 - theirs.eaf)}
    options = options.assign(**aligned, n=theirs.n, alleles=theirs.effect_allele + "/" + theirs.other_allele)
    best = options[options["rank"] == options.groupby("left")["rank"].transform("min")]
    best = best.sort_values(["reason", "eaf"]).drop_duplicates(["left", "beta", "se"])
    conflict = best.left.duplicated(keep=False) & (best.sign != 0)
    best = best.assign(sign=best.sign.mask(conflict, 0), reason=best.reason.mask(conflict, CONFLICT))
    found = best.drop_duplicates("left").set_index("left").drop(columns="rank").reindex(range(len(variants)))
    found = found.fillna({"row": -1, "sign": 0}).astype({"row": int, "sign": int, "reason": "str"})
    found.loc[found.sign == 0, ["beta", "se", "eaf", "n"]] = np.nan
    found = found.fillna({"reason": ABSENT}).set_axis(variants.index)
    return Match(found, builds_differ, by_name.empty, tuple(warnings))


def _named_by_place(variants: pd.DataFrame) -> Mask:
    return name_parts(as_strings(variants.variant))["position"].to_numpy(zero_copy_only=False) != ""


def _builds_differ(mine: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    both = placed(mine) & placed(theirs)
    moved = np.abs(mine.position.to_numpy() - theirs.position.to_numpy())[both] > 0
    return bool(both.any() and moved.mean() > 0.5)


def in_same_places(variants: pd.DataFrame, rows: pd.DataFrame) -> bool:
    """Whether these rows show that their source puts the variants where they are expected."""
    named = pairs_by_name(variants, rows)
    if len(named):
        return not _builds_differ(variants.iloc[named.left], rows.iloc[named.right])
    if all(side.variant.str.lower().str.startswith("rs").any() for side in (variants, rows)):
        return False
    return 2 * pairs_by_place(variants, rows).left.nunique() > len(variants)


def check_same_genome(found: Match, expected_share: float, sources: Sequence[tuple[str, pd.DataFrame]]) -> None:
    """Refuse a match that found nothing, or only what chance would find between two genome builds.

    ``expected_share`` is the most that the sizes of the two sources allow to be found, and ``sources`` holds each
    one's name and some of its variants.
    """
    there = found.found[found.found.row >= 0]
    share, unlike = len(there) / len(found.found), there.reason.isin(_UNLIKE).mean()
    by_chance = share < min(_CHANCE_SHARE, _CHANCE_PART * expected_share)
    by_chance |= len(there) >= _FEWEST_MATCHES and unlike > _UNLIKE_SHARE
    if len(there) and not (found.by_position_alone and by_chance):
        return
    examples = [_described(*source) for source in sources]
    if there.empty:
        raise UnmatchedError(
            f"No variant of {examples[0]} is in {examples[1]}. They need the same names, or positions on the same "
            "genome build; a reference panel that has both can link rsIDs to positions."
        )
    raise UnmatchedError(
        f"{examples[0]} and {examples[1]} seem to be on different genome builds: {len(there):,} of "
        f"{len(found.found):,} positions match, {unlike:.0%} of those with other alleles. Lift one over, or add rsIDs "
        "to both."
    )


def _described(name: str, variants: pd.DataFrame) -> str:
    """A source and its style of naming: ``a.tsv (rs1 at 1:100, ...)``."""
    first = variants.head(2)
    names, places = plain_names(first), plain_names(first.assign(variant=""))
    shown = names.mask(placed(first) & ~_named_by_place(first.assign(variant=names)), names + " at " + places)
    return f"{name} ({', '.join(shown)}, ...)"


def refuse_conflicts(variants: pd.DataFrame, source: str, total: int) -> None:
    """In a table short enough to mend, conflicting rows are an error. In a download they only lose their variant."""
    if len(variants) and total <= _MENDABLE_ROWS:
        names = listing(plain_names(variants).unique())
        raise InputError(f"{source} lists {names} more than once, with different estimates. Keep one row for each.")
