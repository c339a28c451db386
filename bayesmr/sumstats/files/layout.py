"""Which column of one file holds what: its header matched against the known formats and the user's word."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bayesmr.errors import InputError, listing
from bayesmr.sumstats.columns import AMBIGUOUS_PAIRS, ESTIMATES, NAMES, of_trait, traits_with
from bayesmr.sumstats.files.formats import FORMATS, MUNGED_START, Flag, Format
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.files.stream import Stream, open_stream
from bayesmr.tables.table import column_key

_P_ROLES = ("minus_log10_p", "log10_p", "p")
_NAMES = " ".join([*NAMES.values(), *(format.signature for format in FORMATS), "se_exposure se_outcome bx"])
_KNOWN = [name for name in _NAMES.split() if name.isidentifier()]


@dataclass(frozen=True, eq=False)
class Layout:
    """An opened file and how to read it."""

    gwas: GWAS
    side: str
    """Its part in the analysis, as options and column suffixes spell it: exposure, outcome or screen."""
    stream: Stream
    format: Format
    columns: Mapping[str, str]
    """The column for each role that the file has."""
    flags: Mapping[str, Flag]
    """By column."""
    trait: str | None
    """The suffix of the chosen trait's columns."""
    stacked_trait: str | None
    """The value that marks the chosen trait's rows."""
    logistic: bool
    """The header shows a logistic model."""

    @property
    def name(self) -> str:
        """For messages. It leaves out the folder, since notes are saved with a fit and shared."""
        return Path(self.stream.name).name

    @property
    def trait_name(self) -> str | None:
        """What the user called the trait."""
        return self.gwas.name or self.gwas.trait

    @property
    def used(self) -> set[str]:
        """The columns to read."""
        return {*self.columns.values(), *self.flags}

    def mapping(self, role: str, column: str) -> str:
        """How to give a column a role, for messages."""
        return f"--{self.side}-columns {role}={column} (in Python, GWAS(file, columns={{{role!r}: {column!r}}}))"

    def first(self, *roles: str) -> str | None:
        """The first of these roles that the file has."""
        return next((role for role in roles if role in self.columns), None)


def open_layout(gwas: GWAS, side: str) -> Layout:
    """Open a file and recognise it."""
    stream = open_stream(gwas.source, [*_KNOWN, *filter(None, gwas.columns.values())])
    keys = _keys(stream.header)
    munged = tuple(keys[: len(MUNGED_START)]) == MUNGED_START
    format = FORMATS[-1] if munged else next(f for f in FORMATS if all(_has(keys, p) for p in f.signature.split()))
    roles = NAMES | dict(format.roles) | ({"test": "test"} if format.additive_test else {})
    trait, stacked_trait = _choose_trait(gwas, stream, roles, side)
    columns = {role: found[0] for role, names in roles.items() if (found := _matching(stream.header, names, trait))}
    if trait in ("exposure", "outcome"):
        columns.pop("trait", None)
        if found := _matching(stream.header, f"id_{trait}", None):
            columns["trait"] = found[0]
    columns = _with_users_columns(columns, gwas, stream)
    if gwas.odds_ratios and "beta" in columns:
        columns["odds_ratio"] = columns.pop("beta")
    if stacked_trait and "trait" not in columns:
        raise InputError(f"{stream.name} has no trait {stacked_trait!r}. {_offer(_traits(stream.header, roles))}")
    for name in columns.values():
        if stream.header.count(name) > 1:
            raise InputError(f"{stream.name} has more than one column named {name!r}. Keep one of them.")
    flags = {name: flag for flag in format.flags for name in _matching(stream.header, flag.column, trait)}
    logistic = bool(format.log_odds_if and _has(keys, format.log_odds_if))
    return Layout(gwas, side, stream, format, columns, flags, trait, stacked_trait, logistic)


def _has(keys: Sequence[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, key) for key in keys)


@lru_cache(maxsize=8)
def _keys(header: tuple[str, ...]) -> list[str]:
    return [column_key(column) for column in header]


def _matching(header: tuple[str, ...], names: str, trait: str | None) -> list[str]:
    """The columns that have one of these names, best first: those of the trait, then the plain ones."""
    patterns = [*(of_trait(names.split(), trait) if trait else []), *names.split()]
    keys = _keys(header)
    return [column for name in patterns for column, key in zip(header, keys, strict=True) if re.fullmatch(name, key)]


def _traits(header: Sequence[str], roles: Mapping[str, str]) -> list[str]:
    """The traits that have both an estimate and a standard error of their own, as in ``beta_ldl`` and ``se_ldl``."""
    with_errors = traits_with(header, roles["se"].split())
    estimated = traits_with(header, [name for role in ESTIMATES for name in roles[role].split()])
    return [trait for trait in estimated if trait in with_errors]


def _choose_trait(gwas: GWAS, stream: Stream, roles: Mapping[str, str], side: str) -> tuple[str | None, str | None]:
    """The trait's column suffix, and its value in a column that tells stacked traits apart."""
    traits = _traits(stream.header, roles)
    if gwas.trait is not None and column_key(gwas.trait) in traits:
        return column_key(gwas.trait), None
    plain = any(gwas.columns.get(role) or _matching(stream.header, roles[role], None) for role in ESTIMATES)
    if plain or not traits:
        return None, gwas.trait
    if side in traits or len(traits) == 1:
        return side if side in traits else traits[0], gwas.trait
    problem = "holds several traits or ancestries" if gwas.trait is None else f"has no trait {gwas.trait!r}"
    raise InputError(f"{stream.name} {problem}. {_offer(traits)}")


def _offer(traits: Sequence[str]) -> str:
    if not traits:
        return "It holds only one; leave the trait's name out."
    return f"Choose one of {listing(traits, 12)}, as in FILE::{traits[0]} or GWAS(file, {traits[0]!r})."


def _with_users_columns(columns: dict[str, str], gwas: GWAS, stream: Stream) -> dict[str, str]:
    chosen = {}
    for role, name in gwas.columns.items():
        if role not in NAMES:
            raise InputError(f"{role!r} is not a column's role; choose from {listing(NAMES, len(NAMES))}.")
        alike = [column for column in stream.header if column_key(column) == column_key(name)]
        if name and not alike:
            raise InputError(f"{stream.name} has no column {name!r}; its columns are {listing(stream.header, 25)}.")
        chosen[role] = name if name in stream.header or not name else alike[0]
    overruled = set()
    for rivals in ESTIMATES, _P_ROLES:
        if any(chosen.get(role) for role in rivals):
            overruled |= set(rivals)
    effect = chosen.get("effect_allele")
    if effect and effect != columns.get("effect_allele"):
        partners = [key for pair in AMBIGUOUS_PAIRS if column_key(effect) in pair for key in pair]
        partner = [name for name in stream.header if name != effect and column_key(name) in partners]
        if effect == columns.get("other_allele"):
            partner = [columns["effect_allele"]] if "effect_allele" in columns else partner
            overruled |= {"eaf", "other_allele"}  # The format's frequency is that of the format's effect allele.
        if len(partner) == 1:
            chosen.setdefault("other_allele", partner[0])
    kept = {role: name for role, name in columns.items() if role not in overruled and name not in chosen.values()}
    return {role: name for role, name in (kept | chosen).items() if name}


def check_complete(layout: Layout) -> None:
    """Refuse a file that doesn't give variants, effect alleles, estimates and their precision."""
    header, side = layout.stream.header, layout.side

    def refuse(problem: str, role: str) -> InputError:
        return InputError(
            f"{layout.name} {problem} Say which with {layout.mapping(role, 'COLUMN')}. "
            f"Its columns are {listing(header, 25)}."
        )

    if not layout.first("variant") and not (layout.first("chromosome") and layout.first("position")):
        raise refuse("has no column known to hold variants' names, or their chromosomes and positions.", "variant")
    if layout.gwas.from_z:
        if not (layout.first("z") and layout.first("eaf", "maf") and (layout.first("n") or layout.gwas.sample_size)):
            raise refuse("needs columns for z, eaf and n before z-scores can be turned into effects.", "eaf")
    elif not layout.first(*ESTIMATES):
        if layout.first("z"):
            raise InputError(
                f"{layout.name} has z-scores but no effect sizes. Use a file with effects, or convert them to standard "
                f"deviations of the trait with --{side}-from-z or GWAS(file, from_z=True)."
            )
        raise refuse("has no column known to hold effects (beta, odds_ratio or hazard_ratio).", "beta")
    elif not layout.first("se", "z", "upper", *_P_ROLES):
        raise refuse("has no column known to hold standard errors, z-scores or p-values.", "se")
    if layout.first("effect_allele") or layout.format.alleles_in_name or layout.gwas.alleles:
        return
    if layout.format.name.endswith(".qassoc"):
        raise InputError(
            f"{layout.name} names no alleles, and PLINK counted each variant's minor allele, which the .bim file need "
            f"not list first. Run plink --freq on the same people, and give its .frq file with --{side}-alleles or "
            "GWAS(file, alleles=...)."
        )
    by_key = {column_key(name): name for name in header}
    for pair in AMBIGUOUS_PAIRS:
        if len(found := [by_key[key] for key in pair if key in by_key]) == 2:
            raise refuse(
                f"doesn't say whether {found[0]} or {found[1]} is the effect allele. Programs differ, and the wrong "
                "one reverses the result: see the file's documentation. Map eaf too, if it has that allele's "
                "frequency.",
                "effect_allele",
            )
    raise refuse("has no column known to hold the effect allele.", "effect_allele")
