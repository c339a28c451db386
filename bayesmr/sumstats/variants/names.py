"""Variants' names and places, and finding one table's variants in another."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesmr.arrays import Floats, Indices, Mask, Texts
from bayesmr.errors import InputError
from bayesmr.genotypes.io.chromosomes import plain_chromosomes

LOCUS = 1_000_000
"""How far a signal's LD is taken to reach, in base pairs."""
LAST_POSITION = 2**40
_PLACED_NAME = r"(?i)^(?:chr)?(?P<chromosome>[0-9]{1,2}|XY?|Y|MT?)[:_-](?P<position>[0-9]+)(?:$|[:_-])"
_MOST_PAIRS = 3_000_000
_REMAINDERS = 2**22 - 3
_CHROMOSOME_CODES = {"0": "", "NA": "", "23": "X", "24": "Y", "26": "MT", "M": "MT", "XY": "X"}

type Columns = pd.DataFrame | Mapping[str, np.ndarray]


def placed(variants: pd.DataFrame) -> Mask:
    """Which variants have a chromosome and a position."""
    return ((variants.chromosome != "") & variants.position.notna()).to_numpy()


def places_in_line(variants: Columns) -> Floats:
    """Positions as if the chromosomes lay end to end, far apart; NaN where unknown."""
    codes, names = pd.factorize(variants["chromosome"])
    offsets = np.where(np.asarray(names) == "", np.nan, 2.0 * LAST_POSITION * np.arange(len(names)))
    return np.append(offsets, np.nan)[codes] + np.asarray(variants["position"], dtype=float)


@dataclass(frozen=True)
class Region:
    """A stretch of one chromosome, with both ends included."""

    chromosome: str
    start: int
    end: int

    def holds(self, variants: pd.DataFrame) -> Mask:
        """Which of these variants lie in it."""
        return ((variants.chromosome == self.chromosome) & variants.position.between(self.start, self.end)).to_numpy()


def merged(spans: Iterable[Region], margin: int) -> list[Region]:
    """The spans with a margin on each side, and joined where they then touch."""
    joined: list[Region] = []
    for span in sorted(spans, key=lambda span: (span.chromosome, span.start)):
        start, end = max(0, span.start - margin), span.end + margin
        if joined and joined[-1].chromosome == span.chromosome and start <= joined[-1].end:
            last = joined.pop()
            start, end = last.start, max(end, last.end)
        joined.append(Region(span.chromosome, start, end))
    return joined


def spans_around(variants: pd.DataFrame, margin: int) -> list[Region]:
    """The stretches that lie within a margin of any of these variants."""
    known = variants[placed(variants)]
    limits = known.position.groupby([known.chromosome, known.position // margin]).agg(["min", "max"])
    return merged([Region(name, int(start), int(end)) for (name, _), start, end in limits.itertuples()], margin)


def parse_region(text: str) -> Region:
    """Read ``1:55,000,000-56,000,000``."""
    found = re.fullmatch(r"(\w+):(\d+)-(\d+)", re.sub(r"[,\s]", "", text))
    if not found or int(found[2]) > int(found[3]):
        raise InputError(f"The region is {text!r}. Write it as CHROMOSOME:START-END, such as 1:55000000-56000000.")
    return Region(chromosome_name(found[1]), int(found[2]), int(found[3]))


def chromosome_name(text: str) -> str:
    """One spelling for ``chr01``, ``1`` and ``1.0``, and for ``23`` and ``X``; ``""`` if unknown."""
    return str(chromosome_names(pa.array([text]))[0])


def chromosome_names(texts: pa.Array) -> Texts:
    """`chromosome_name` for a column."""
    coded = texts.dictionary_encode()
    plain = plain_chromosomes([text.strip().removesuffix(".0") for text in coded.dictionary.to_pylist()])
    return np.array([_CHROMOSOME_CODES.get(name, name) for name in plain], dtype=object)[coded.indices.to_numpy()]


def name_parts(names: pa.Array) -> dict[str, pa.Array]:
    """The chromosome and position in names like ``1:100:A:G``; ``""`` where there is none."""
    parts = pc.extract_regex(names, _PLACED_NAME)
    return {field.name: pc.struct_field(parts, field.name).fill_null("") for field in parts.type}


def name_keys(names: pa.Array) -> tuple[pa.Array, Indices]:
    """The lower-case names to match on, and each one's row. A cell may list several, as ``rs1,rs2``."""
    names = pc.ascii_lower(pc.ascii_trim_whitespace(names))
    characters = np.frombuffer(names.buffers()[2] or b"", np.uint8)
    if not ((characters == ord(",")) | (characters == ord(";"))).any():
        return names, np.arange(len(names))
    lists = pc.split_pattern(pc.replace_substring(names, ";", ","), ",")
    return lists.flatten(), lists.value_parent_indices().to_numpy()


def as_strings(column: pd.Series) -> pa.Array:
    """A frame's text column in Arrow."""
    strings = pa.array(column, from_pandas=True).cast(pa.string())
    return strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings


@dataclass(frozen=True)
class Wanted:
    """A quick test of which rows share a name or a place with any of some variants."""

    names: pa.Array
    positions: Mapping[str, Floats]
    """By chromosome."""
    remainders: Mask
    """Marks the positions modulo its length, which rules out nearly all other rows with one look-up."""

    @classmethod
    def of(cls, variants: pd.DataFrame) -> Wanted:
        """For a frame with the columns variant, chromosome and position."""
        names, known = name_keys(as_strings(variants.variant))[0].unique(), variants[placed(variants)]
        remainders = np.zeros(_REMAINDERS, dtype=bool)
        remainders[known.position.to_numpy(dtype=np.int64) % _REMAINDERS] = True
        positions = {name: group.to_numpy() for name, group in known.position.groupby(known.chromosome)}
        return cls(names.filter(pc.not_equal(names, "")), positions, remainders)

    def among(self, names: pa.Array | None, positions: Floats, chromosomes: Callable[[Mask], Texts]) -> Mask:
        """Which rows to keep. ``chromosomes`` gives those of the rows in a mask."""
        keep = self.remainders[np.nan_to_num(positions).astype(np.int64) % _REMAINDERS]
        near, (which, distinct) = np.flatnonzero(keep), pd.factorize(chromosomes(keep))
        for code, chromosome in enumerate(distinct):
            rows = near[which == code]
            keep[rows] = np.isin(positions[rows], self.positions.get(chromosome, []))
        if names is not None:
            keys, rows = name_keys(names)
            keep[rows[pc.is_in(keys, self.names).to_numpy(zero_copy_only=False)]] = True
        return keep


def pairs_by_name(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Row numbers, ``left`` and ``right``, of the variants that share a name."""

    def keyed(frame: pd.DataFrame, side: str) -> pd.DataFrame:
        keys, rows = name_keys(as_strings(frame.variant))
        named = pd.DataFrame({"key": keys.to_pandas(), side: rows})
        return named[~named.key.isin(["", "."])]

    return _pairs(keyed(left, "left"), keyed(right, "right"), ["key"]).drop_duplicates()


def pairs_by_place(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Row numbers, ``left`` and ``right``, of the variants that share a chromosome and position."""

    def keyed(frame: pd.DataFrame, side: str) -> pd.DataFrame:
        return frame[["chromosome", "position"]].assign(**{side: np.arange(len(frame))})[placed(frame)]

    return _pairs(keyed(left, "left"), keyed(right, "right"), ["chromosome", "position"])


def _pairs(left: pd.DataFrame, right: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    if len(left) * len(right) > _MOST_PAIRS:
        pairs = (left.value_counts(keys, sort=False) * right.value_counts(keys, sort=False)).dropna()
        if pairs.sum() > _MOST_PAIRS:
            raise InputError(
                f"Too many rows share a name or position, such as {':'.join(map(str, pairs.idxmax()))}. If a file "
                "holds several traits, map their column as trait and choose one; otherwise check which columns hold "
                "the variant and position."
            )
    return left.merge(right, on=keys)[["left", "right"]]


def plain_names(variants: pd.DataFrame) -> pd.Series:
    """Each row's name, or else its place."""
    names = variants.variant
    if (nameless := names == "").any():
        place = variants.chromosome + ":" + variants.position.astype("Int64").astype("str").fillna("")
        names = names.mask(nameless, place)
    return names


def labels(variants: pd.DataFrame) -> pd.Series:
    """`plain_names`, with the alleles added where usable rows share a name."""
    names, usable = plain_names(variants), variants.problem == ""
    twice = usable & names.str.lower().where(usable).duplicated(keep=False)
    return names.mask(twice, names + ":" + variants.other_allele + ":" + variants.effect_allele)
