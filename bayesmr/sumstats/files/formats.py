"""The layouts of GWAS files, which formats.toml lists.

A `Format` whose whole signature is in the header gives roles to names that `bayesmr.sumstats.columns` can't.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# MungeSumstats starts its output so, keeps the source's other columns, and makes A2 the effect allele.
MUNGED_START = ("snp", "chr", "bp", "a1", "a2")


@dataclass(frozen=True)
class Flag:
    """A column by which the file's maker disowns a row."""

    column: str
    values: str
    """A regular expression for the lower-case values that reject a row or, with ``keep``, those that don't."""
    reason: str
    keep: bool = False


@dataclass(frozen=True)
class Format:
    """One program's or consortium's layout."""

    name: str
    signature: str
    """Regular expressions, each of which must match a column."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions, which replace the common names for these roles."""
    flags: tuple[Flag, ...] = ()
    additive_test: str = ""
    """The lower-case values of the column TEST that mark a variant's additive effect, not a covariate's."""
    log_odds_if: str = ""
    """A column that only a logistic model writes."""
    linear: bool = False
    """The model is linear even for a 0/1 trait."""
    effect_place: int = 1
    """Whether the effect allele is the first or the second of an allele_pair, such as a variant's name."""
    forward_strand: bool = False
    """Its alleles are on the reference genome's forward strand."""
    from_z: bool = False
    """It has only z-scores, which become effects in standard deviations."""
    ratios_if_controls: bool = False
    """Its column of effects holds odds ratios in the rows that count controls."""
    only: str = ""
    """Every other column must match one of these, as the signature alone is too common."""
    recoded: str = ""
    """The prefix of columns that were put on other alleles than the file's plain columns."""


FORMATS = tuple(
    Format(**entry | {"flags": tuple(Flag(**flag) for flag in entry.get("flags", ()))})
    for entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["format"]
)
