"""Which column of one file holds what: its header matched against the known formats and the user's word."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from bayesmr.errors import InputError, listing
from bayesmr.sumstats.columns import AMBIGUOUS_PAIRS, ESTIMATES, NAMES, P_VALUES, of_trait, traits_with
from bayesmr.sumstats.files.formats import FORMATS, MUNGED_START, Flag, Format
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.files.stream import Stream, open_stream
from bayesmr.sumstats.stacking import label_columns, trait_columns
from bayesmr.sumstats.variants.alleles import ALLELE_PAIR
from bayesmr.sumstats.variants.names import as_strings, name_parts
from bayesmr.tables.table import column_key

_NAMES = " ".join([*NAMES.values(), *(format.signature for format in FORMATS), "se_exposure se_outcome bx"])
_KNOWN = [name for name in _NAMES.split() if name.isidentifier()]
# The roles that change with the allele counted.
_SIGNED = ("effect_allele", "other_allele", "eaf", *ESTIMATES, "lower", "upper")
_OTHER_SIDE = {"exposure": "outcome", "outcome": "exposure"}

# A frequency in the cases alone, of the other allele, or for the GWAS Catalog's recoded alleles.
_OTHERS = re.compile("case|^non_|^hm_")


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
    traits: list[str]
    """The columns that name each row's trait."""
    labels: list[str]
    """Other columns of words, which may do so too."""
    effect_place: int
    """Whether the effect allele is the first or the second of an allele_pair."""

    @property
    def from_z(self) -> bool:
        return self.gwas.from_z or (self.format.from_z and not self.first(*ESTIMATES))

    @property
    def has_frequencies(self) -> bool:
        return bool(self.first("eaf", "maf", "allele_count"))

    @property
    def logistic(self) -> bool:
        """Whether the header shows a logistic model."""
        return bool(self.format.log_odds_if and _has(_keys(self.stream.header), self.format.log_odds_if))

    @property
    def linear(self) -> bool:
        """Whether the model is known to be linear, even for a 0/1 trait."""
        return self.format.linear or self._described.get("Test") == "linear"

    @cached_property
    def stated_counts(self) -> tuple[float, float]:
        """The numbers of cases and of people, or NaN, from a daner file's column names or above a VCF's header."""
        counts = {kind: float(n) for kind, n in re.findall(r"frq_([au])_(\d+)", " ".join(_keys(self.stream.header)))}
        counts |= {
            key: float(value)
            for key, value in self._described.items()
            if re.fullmatch(r"[0-9.]+", value) and key.startswith("Total")
        }
        cases, controls = counts.get("a", counts.get("TotalCases", 0)), counts.get("u", counts.get("TotalControls", 0))
        return cases or math.nan, counts.get("TotalSamples", cases + controls if controls else math.nan)

    @cached_property
    def _described(self) -> dict[str, str]:
        """What a VCF says of the chosen trait."""
        for name, rest in re.findall(r"(?m)^##(?:SAMPLE|trait)=<ID=([^,>]+)(.*)", self.stream.preamble):
            if column_key(name) == self.trait:
                return dict(re.findall(r'(\w+)="?([^",>]*)', rest))
        return {}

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
        return {*self.columns.values(), *self.flags, *self.traits, *self.labels}

    def placed_by_names(self) -> Layout | None:
        """The layout with positions taken from names like ``1:100:A:G``, if those differ from its column's."""
        if not {"variant", "position"} <= self.columns.keys() or self.columns["variant"] not in self.stream.sample:
            return None
        names, positions = (self.stream.sample[self.columns[role]].astype("str") for role in ("variant", "position"))
        named = name_parts(as_strings(names))["position"].to_numpy(zero_copy_only=False)
        if ((named != "") & (named != positions.to_numpy())).mean() <= 0.5:
            return None
        return replace(self, columns={role: name for role, name in self.columns.items() if role != "position"})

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
    format = FORMATS[-1] if munged and "mtag_beta" not in keys else next(f for f in FORMATS if _fits(f, keys))
    roles = NAMES | _own_roles(format, gwas, stream) | ({"test": "test"} if format.additive_test else {})
    trait, stacked_trait = _choose_trait(gwas, stream, roles, side)
    columns = {role: found[0] for role, names in roles.items() if (found := _matching(stream.header, names, trait))}
    columns, effect_place = _with_users_columns(columns, gwas, stream)
    columns.pop("trait", None)
    if gwas.odds_ratios and "beta" in columns:
        columns["odds_ratio"] = columns.pop("beta")
    if "eaf" not in columns and "eaf" not in gwas.columns and (found := _frequency_of(columns, stream.header)):
        columns["eaf"] = found[0]
    for name in columns.values():
        if stream.header.count(name) > 1:
            raise InputError(f"{stream.name} has more than one column named {name!r}. Keep one of them.")
    traits, labels = _stacking_columns(gwas, stream, format, trait, set(columns.values()))
    if stacked_trait and not traits + labels:
        raise InputError(f"{stream.name} has no trait {stacked_trait!r}. {_offer(_traits(stream.header, roles))}")
    flags = {name: flag for flag in format.flags for name in _matching(stream.header, flag.column, trait)}
    place = effect_place or format.effect_place
    return Layout(gwas, side, stream, format, columns, flags, trait, stacked_trait, traits, labels, place)


def _fits(format: Format, keys: Sequence[str]) -> bool:
    allowed = not format.only or set(keys) <= {*format.only.split(), ""}
    return allowed and all(_has(keys, pattern) for pattern in format.signature.split())


def _own_roles(format: Format, gwas: GWAS, stream: Stream) -> dict[str, str]:
    """The format's roles. Where it holds two codings of each variant, an effect is kept with its own alleles."""
    if not format.recoded:
        return dict(format.roles)
    named = {
        column_key(name).startswith(format.recoded) for role, name in gwas.columns.items() if name and role in _SIGNED
    }
    if gwas.from_z:
        named.add(column_key(gwas.columns.get("z", "")).startswith(format.recoded))
    if len(named) > 1:
        raise InputError(
            f"In {stream.name}, the {format.recoded} columns and the others may count different alleles. Take the "
            "effect, its alleles and their frequency all from one kind."
        )
    filled = [column for role in ESTIMATES for column in _matching(stream.header, format.roles[role], None)]
    has_recoded = stream.sample[filled].astype("str").apply(lambda cells: cells.str.contains("[0-9]")).any(axis=None)
    recoded = named.pop() if named else has_recoded
    return {role: names for role, names in format.roles.items() if recoded or role not in _SIGNED}


def _frequency_of(columns: Mapping[str, str], header: Sequence[str]) -> list[str]:
    """Columns that are named as the frequency of the effect allele's column: A1FREQ, POOLED_ALT_AF, Freq1."""
    allele = column_key(columns.get("effect_allele", ""))
    names = f"{allele}|{allele[-1]}" if re.fullmatch("(a|allele)[0-9]", allele) else allele
    frequency = "af|frq|freq|frequency"
    pattern = f"(.*_)?(({frequency})_?({names})(_.*)?|({names})_?({frequency}))"
    return [
        name for name in header if allele and re.fullmatch(pattern, key := column_key(name)) and not _OTHERS.search(key)
    ]


def _stacking_columns(
    gwas: GWAS, stream: Stream, format: Format, trait: str | None, taken: set[str]
) -> tuple[list[str], list[str]]:
    if "trait" in gwas.columns:
        return [name for name in stream.header if name and column_key(name) == column_key(gwas.columns["trait"])], []
    if "trait" in format.roles:
        return _matching(stream.header, format.roles["trait"], None), []
    traits = [
        name for name in trait_columns(stream.header, apart_from=_OTHER_SIDE.get(str(trait), "")) if name not in taken
    ]
    labels = [] if stream.packed else label_columns(stream.sample)
    return traits, [name for name in labels if name not in taken]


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
    with_errors = traits_with(header, [*roles["se"].split(), *roles["upper"].split()])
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


def _with_users_columns(columns: dict[str, str], gwas: GWAS, stream: Stream) -> tuple[dict[str, str], int | None]:
    """The columns once the user's word is taken, and the effect allele's place if that names a pair of alleles."""
    chosen: dict[str, str] = {}
    place = None
    for role, name in gwas.columns.items():
        if role == "effect_allele" and name not in stream.header and (found := re.fullmatch("(.+):([12])", name)):
            role, name, place = "allele_pair", found[1], int(found[2])
            chosen |= {"effect_allele": "", "other_allele": ""}
        if role not in NAMES:
            raise InputError(f"{role!r} is not a column's role; choose from {listing(NAMES, len(NAMES))}.")
        alike = [column for column in stream.header if column_key(column) == column_key(name)]
        if name and not alike:
            raise InputError(f"{stream.name} has no column {name!r}; its columns are {listing(stream.header, 25)}.")
        chosen[role] = name if name in stream.header or not name else alike[0]
    overruled = set()
    for rivals in ESTIMATES, P_VALUES:
        if any(chosen.get(role) for role in rivals):
            overruled |= set(rivals)
    effect = chosen.get("effect_allele")
    if effect and len(cells := stream.sample.get(effect, ())) and re.search(ALLELE_PAIR, str(cells.iloc[0])):
        # It holds both alleles. Unless its name says which is which, the user is asked.
        del chosen["effect_allele"]
        effect, overruled = None, overruled | {"effect_allele"}
    if effect and effect != columns.get("effect_allele"):
        partners = [key for pair in AMBIGUOUS_PAIRS if column_key(effect) in pair for key in pair]
        partner = [name for name in stream.header if name != effect and column_key(name) in partners]
        if effect == columns.get("other_allele"):
            partner = [columns["effect_allele"]] if "effect_allele" in columns else partner
            overruled |= {"eaf", "other_allele"}  # The format's frequency is that of the format's effect allele.
        if len(partner) == 1:
            chosen.setdefault("other_allele", partner[0])
    claimed = {name for role, name in chosen.items() if role != "allele_pair"} - {
        columns.get("ref"),
        columns.get("alt"),
    }
    kept = {role: name for role, name in columns.items() if role not in overruled and name not in claimed}
    return {role: name for role, name in (kept | chosen).items() if name}, place
