"""The one vocabulary of column names, for GWAS files and harmonised tables alike.

A column's *role* is what it holds. The names in columns.toml mean the same wherever they are found. ``A1``,
``Allele1`` and ``ALT`` don't, so only a known layout (files/formats.toml) or the user gives them a role.
"""

import tomllib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from bayesmr.tables.table import column_key

NAMES: dict[str, str] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
ESTIMATES = ("beta", "odds_ratio", "hazard_ratio")
LIMITS = ("upper", "ci", "odds_ratio_ci", "beta_ci")
P_VALUES = ("minus_log10_p", "log10_p", "p")
# Pairs of allele columns whose names don't say which is the effect allele.
AMBIGUOUS_PAIRS = (("a1", "a2"), ("allele1", "allele2"), ("allele1", "allele0"), ("a1", "a0"), ("alt", "ref"))
# The R package MendelianRandomization's.
_SHORT_NAMES = {"beta_exposure": "bx", "se_exposure": "bxse", "beta_outcome": "by", "se_outcome": "byse"}


def of_trait(names: Sequence[str], trait: str) -> list[str]:
    """Each name as one trait's own: ``beta_ldl``, ``ldl_beta`` and ``or_ldl_lower``."""
    own = [spelling for name in names for spelling in (f"{name}_{trait}", f"{trait}_{name}")]
    own += [f"or_{trait}{name[2:]}" for name in names if name.startswith("or_")]
    return own + [_SHORT_NAMES[name] for name in own if name in _SHORT_NAMES]


@lru_cache(maxsize=1024)
def column_names(role: str, trait: str | None = None) -> tuple[str, ...]:
    """The names of a role's column, or of a trait's own column for it."""
    names = NAMES[role].split()
    return tuple(of_trait(names, trait) if trait else names)


def traits_with(header: Iterable[str], names: Iterable[str]) -> list[str]:
    """The traits that have a column of their own under any of ``names``."""
    affixes, traits = sorted(names, key=len, reverse=True), []
    spelled_out = {short: name for name, short in _SHORT_NAMES.items()}
    for key in (spelled_out.get(key, key) for key in map(column_key, header)):
        found = [key.removeprefix(f"{name}_") for name in affixes] + [key.removesuffix(f"_{name}") for name in affixes]
        traits += [trait for trait in found if trait != key and key not in affixes][:1]
    return list(dict.fromkeys(traits))
