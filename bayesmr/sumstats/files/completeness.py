"""Refusing a GWAS file that lacks what an analysis needs: everything at once, with the option that mends it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayesmr.errors import InputError, listing
from bayesmr.sumstats.columns import AMBIGUOUS_PAIRS, ESTIMATES, LIMITS, P_VALUES
from bayesmr.sumstats.files.layout import Layout
from bayesmr.sumstats.variants.alleles import ALLELE_PAIR
from bayesmr.tables.table import column_key

# Words by which an unknown column can be offered for a role. Offering it is as far as a guess goes.
_HINTS = {
    "variant": "rs|snp|marker|id|name|variant",
    "beta": "beta|effect|effects|slope|coef|estimate|logor",
    "se": "se|stderr|sd|error|sebeta",
    "n": "n|nrsamples|samples|size|neff",
    "eaf": "af|frq|freq|frequency",
}


class _Lack(NamedTuple):
    what: str
    mappings: Sequence[str] = ()
    """Alternatives, each as ROLE=COLUMN."""
    option: str = ""


def check_complete(layouts: Sequence[Layout]) -> None:
    """Refuse files that don't give variants, effect alleles, estimates and their precision."""
    if messages := [_message(layout, lacks) for layout in layouts if (lacks := list(_lacks(layout)))]:
        raise InputError("\n".join(dict.fromkeys(messages)))


def likely_column(layout: Layout, role: str) -> str | None:
    """An unused column whose name suggests this role."""
    unused = [column for column in layout.stream.header if column not in layout.used]
    return next((x for x in unused if re.search(f"(^|_)({_HINTS[role]})[0-9]?(_|$)", column_key(x))), None)


def _lacks(layout: Layout) -> Iterator[_Lack]:
    def column_for(role: str, what: str) -> _Lack:
        return _Lack(f"has no column known to hold {what}", [f"{role}={likely_column(layout, role) or 'COLUMN'}"])

    if not layout.first("variant") and not (layout.first("chromosome") and layout.first("position")):
        yield column_for("variant", "variants' names, or their chromosomes and positions")
    estimated = layout.first(*ESTIMATES, "beta_ci", "odds_ratio_ci")
    only_z = layout.first("z") and not estimated and not likely_column(layout, "beta")
    if layout.from_z or only_z:
        if not layout.from_z:
            yield _Lack("has z-scores but no effects, so they would be in standard deviations", (), "from-z")
        if not layout.first("z"):
            yield _Lack("has no column known to hold z-scores", ["z=COLUMN"])
        if not (layout.first("n", "cases") or layout.gwas.sample_size):
            yield (
                column_for("n", "sample sizes")
                if likely_column(layout, "n")
                else _Lack("gives no sample size", (), "n N")
            )
    else:
        if not estimated:
            yield column_for("beta", "effects (beta, odds_ratio or hazard_ratio)")
        if not layout.first("se", "z", *LIMITS, *P_VALUES) or (
            not estimated and not layout.first("se") and likely_column(layout, "se")
        ):
            yield column_for("se", "standard errors")
    if not (layout.first("effect_allele", "allele_pair") or layout.gwas.alleles):
        yield _effect_allele(layout)


def _effect_allele(layout: Layout) -> _Lack:
    if layout.format.name.endswith(".qassoc"):
        why = "names no alleles, and PLINK counted each minor allele, which only plink --freq on the same people lists"
        return _Lack(why, (), "alleles FILE.frq")
    doubt = "is the effect allele (programs differ, and the wrong one reverses the result: see its documentation)"
    by_key = {column_key(name): name for name in layout.stream.header}
    for pair in AMBIGUOUS_PAIRS:
        if len(found := [by_key[key] for key in pair if key in by_key]) == 2:
            return _Lack(f"doesn't say whether {found[0]} or {found[1]} {doubt}", [f"effect_allele={x}" for x in found])
    for column, cells in layout.stream.sample.items():
        if len(cells) and re.search(ALLELE_PAIR, example := str(cells.iloc[0])):
            choices = [f"effect_allele={column}:{place}" for place in (1, 2)]
            return _Lack(f"doesn't say whether the first or the second allele in {example} {doubt}", choices)
    lettered = [
        name for name, cells in layout.stream.sample.items() if cells.astype("str").str.fullmatch("(?i)[ACGT]+").any()
    ]
    choices = [f"effect_allele={name}" for name in lettered if name not in layout.used] or ["effect_allele=COLUMN"]
    return _Lack("has no column known to hold the effect allele", choices)


def _message(layout: Layout, lacks: Sequence[_Lack]) -> str:
    given = [f"{role}={column}" for role, column in layout.gwas.columns.items()]
    fixed = [lack.mappings[0] for lack in lacks if len(lack.mappings) == 1]
    options = [f"--{layout.side}-{lack.option}" for lack in lacks if lack.option]
    choices: list[list[str]] = next(([[x] for x in lack.mappings] for lack in lacks if len(lack.mappings) > 1), [[]])
    commands = []
    for choice in choices:
        mapped = [f"--{layout.side}-columns {shlex.quote(','.join(given + fixed + choice))}"] if fixed or choice else []
        commands.append(" ".join(mapped + options))
    return (
        f"{layout.name} {'; and it '.join(lack.what for lack in lacks)}. Its columns are "
        f"{listing(layout.stream.header, 25)}. In Python, say so through GWAS(...); on the command line, give "
        + " or ".join(commands)
    )
