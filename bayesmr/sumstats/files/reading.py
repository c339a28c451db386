"""One pass over a GWAS file, keeping the few rows that an analysis needs and counting the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Indices, Mask
from bayesmr.errors import InputError, listing
from bayesmr.sumstats.effects import with_direction
from bayesmr.sumstats.estimates import Verdict
from bayesmr.sumstats.files.associations import NO_ESTIMATE, Block, label_key
from bayesmr.sumstats.files.checks import check_scale
from bayesmr.sumstats.files.formats import Flag
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.files.layout import Layout, open_layout
from bayesmr.sumstats.files.stream import Cells, joined
from bayesmr.sumstats.stacking import recur_under_labels
from bayesmr.sumstats.variants.alleles import read_letters
from bayesmr.sumstats.variants.names import Region, Wanted, pairs_by_name, plain_names

MOST_CANDIDATES = 1_000_000
SAMPLE_SIZE = 100_000
WEAK = "not past the p-value threshold"
_ROWS_CHECKED = 2000
_ENSEMBL_VERSION = r"^(ENS[A-Z]+[0-9]+)\.[0-9]+$"


@dataclass(frozen=True, eq=False)
class Reading:
    """What was kept of a file."""

    layout: Layout
    rows: pd.DataFrame
    """Associations, in the file's order."""
    passed_over: Counter[str]
    """How many other rows there were, by the reason for leaving them."""
    first_rows: pd.DataFrame
    log_odds: bool
    case_fraction: float | None
    """For a linear model of a 0/1 trait."""
    counted_case_fraction: float | None
    """For any binary trait whose file counts its cases."""
    ratios: Verdict
    """Whether the file alone shows that its betas are not odds ratios."""
    warnings: list[str]

    @property
    def total(self) -> int:
        """The number of rows in the file."""
        return len(self.rows) + self.passed_over.total()


def read_strongest(layout: Layout, least_z: float, region: Region | None = None) -> Reading:
    """Keep the rows with |z| of at least ``least_z`` in the region, and a sample of all rows.

    The sample, marked in the column ``sampled``, is the rows whose estimates have the lowest hashes: so it depends on
    neither their order nor their alleles, and a short file is kept whole. ``inside`` marks the region's rows.
    """
    limit = np.inf

    def reasons(cells: Cells) -> tuple[Indices, Floats]:
        """For each row, its place in ``why`` (0 for a strong one) and its hash."""
        beta, se = Block(cells, layout).estimates()
        reason = np.where(np.isnan(beta), 1, np.where(np.abs(beta) < least_z * se, 2, 0))
        reason[~_inside(cells, layout, region)] = 3
        mixed = pd.util.hash_array((np.abs(beta) / se).astype(np.float32).view(np.uint32).astype(np.uint64))
        return reason, np.where(np.isnan(beta), 1.0, mixed / 2.0**64)

    def split(cells: Cells) -> tuple[Cells, Cells, Floats, Indices]:
        reason, hashes = reasons(cells)
        low = hashes <= limit
        return cells.rows(reason == 0), cells.rows(low), hashes[low], np.bincount(reason, minlength=4)

    why = ("", NO_ESTIMATE, WEAK, "outside the region")
    sweep = _Pass(layout)
    strong, samples, hashes, counts = [], [], np.empty(0), np.zeros(4, dtype=int)
    for block_strong, block_sample, block_hashes, block_counts in sweep.over(split):
        strong.append(block_strong)
        samples.append(block_sample)
        hashes, counts = np.concatenate([hashes, block_hashes]), counts + block_counts
        if counts[0] > MOST_CANDIDATES:
            raise InputError(
                f"Over {MOST_CANDIDATES:,} variants in {layout.name} pass the p-value threshold, which is the limit. "
                "Give a smaller threshold or a region."
            )
        if len(hashes) > 2 * SAMPLE_SIZE:
            samples, hashes = _lowest(samples, hashes)
            limit = hashes.max()
    sample = _lowest(samples, hashes)[0][0]
    others = sample.rows(reasons(sample)[0] > 0)
    kept = joined([*strong, others])
    counts -= np.bincount(reasons(kept)[0], minlength=4)
    reading = sweep.reading(kept, Counter(dict(zip(why, counts.tolist(), strict=True))))
    marks = {"sampled": np.isin(kept.lines, sample.lines), "inside": _inside(kept, layout, region)}
    return replace(reading, rows=reading.rows.assign(**marks).sort_values("line", ignore_index=True))


def _lowest(samples: list[Cells], hashes: Floats) -> tuple[list[Cells], Floats]:
    keep = np.zeros(len(hashes), dtype=bool)
    keep[np.argsort(hashes, kind="stable")[:SAMPLE_SIZE]] = True
    return [joined(samples).rows(keep)], hashes[keep]


def _inside(cells: Cells, layout: Layout, region: Region | None) -> Mask:
    if region is None:
        return np.ones(len(cells), dtype=bool)
    position = Block(cells, layout).positions()
    inside = (position >= region.start) & (position <= region.end)
    inside[inside] = Block(cells.rows(inside), layout).chromosomes() == region.chromosome
    return inside


def read_wanted(layout: Layout, variants: pd.DataFrame) -> Reading:
    """Keep the rows that share a name or a position with any of ``variants``."""
    wanted = Wanted.of(variants)

    def split(cells: Cells) -> tuple[Cells, int]:
        names, positions = Block(cells, layout).names(), Block(cells, layout).positions()
        keep = wanted.among(names, positions, lambda rows: Block(cells.rows(rows), layout).chromosomes())
        return cells.rows(keep), int((~keep).sum())

    sweep = _Pass(layout)
    blocks, unwanted = zip(*sweep.over(split), strict=True)
    return sweep.reading(joined(blocks), Counter({"not wanted": sum(unwanted)}))


class _Pass:
    """What every pass does: skip other terms' and traits' rows, and check the file as soon as it has been seen."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.skipped: Counter[str] = Counter()
        self.first: Cells | None = None
        self.first_rows = pd.DataFrame()
        self.ratios = Verdict.BETAS
        self.warnings: list[str] = []

    def over[T](self, work: Callable[[Cells], T]) -> Iterator[T]:
        def job(cells: Cells) -> tuple[Cells, Counter[str], T]:
            cells, skipped = self._own_rows(cells)
            return cells, skipped, work(cells)

        for cells, skipped, result in self.layout.stream.map(self.layout.used, job):
            self.skipped += skipped
            if self.first is None and len(cells):
                self.first = cells.rows(np.arange(len(cells)) % -(-len(cells) // _ROWS_CHECKED) == 0)
                self.first_rows = Block(self.first, self.layout).associations()
                self.ratios, self.warnings = check_scale(self.first_rows, self.layout)
            yield result
        if self.first is None:
            skipped_rows = "".join(f" {count:,} are {reason}." for reason, count in self.skipped.items())
            trait = f" for the trait {self.layout.stacked_trait!r}" if self.layout.stacked_trait else ""
            raise InputError(f"{self.layout.name} has no rows of results{trait}.{skipped_rows} Check the file.")

    def _own_rows(self, cells: Cells) -> tuple[Cells, Counter[str]]:
        skipped: Counter[str] = Counter()
        if additive := self.layout.format.additive_test:
            flag = Flag("test", additive, "a covariate's or non-additive term", keep=True)
            other = Block(cells, self.layout).rejected(self.layout.columns["test"], flag)
            cells, skipped[flag.reason] = cells.rows(~other), int(other.sum())
        if (wanted := self.layout.stacked_trait) is not None:
            own = np.zeros(len(cells), dtype=bool)
            for column in self.layout.traits + self.layout.labels:
                coded = pd.Categorical(cells.text(column))
                found = [name for name in coded.categories if wanted in (name, re.sub(_ENSEMBL_VERSION, r"\1", name))]
                if found and column in self.layout.traits[:1] + self.layout.labels:
                    cells.refuse(column, coded == "", "names no trait. Fill it in, as merged cells don't export.")
                own |= coded.isin(found)
            cells, skipped["another trait's"] = cells.rows(own), int((~own).sum())
        return cells, skipped

    def reading(self, kept: Cells, passed_over: Counter[str]) -> Reading:
        assert self.first is not None
        same = np.array_equal(kept.lines, self.first.lines)
        rows = self.first_rows if same else Block(kept, self.layout).associations()
        self._refuse_stacked(rows)
        if "direction" in self.layout.columns and not (self.first_rows.beta < 0).any():
            rows = rows.assign(beta=with_direction(rows.beta.to_numpy(), rows.direction.to_numpy(object)))
        if self.layout.gwas.alleles is not None:
            rows = _with_alleles(rows, self.layout)
        first = Block(self.first, self.layout)
        scale = first.holds_log_odds(), first.case_fraction(), first.counted_case_fraction()
        passed_over += self.skipped
        return Reading(self.layout, rows, passed_over, self.first_rows, *scale, self.ratios, self.warnings)

    def _refuse_stacked(self, rows: pd.DataFrame) -> None:
        for column in self.layout.traits:
            names = {*rows[label_key(column)].unique(), *self.first_rows[label_key(column)].unique()} - {""}
            if len(names) > 1:
                raise stacked_error(self.layout, column, names)
        for column in self.layout.labels:
            labels = rows[label_key(column)]
            if labels.nunique() > 1:
                variants = plain_names(rows) + rows.effect_allele + rows.other_allele
                if recur_under_labels(labels.to_numpy(), variants.to_numpy(), rows.beta.abs().to_numpy()):
                    raise stacked_error(self.layout, column, labels)


def stacked_error(layout: Layout, column: str, names: Iterable[str]) -> InputError:
    """For a file whose column names several traits."""
    traits = sorted(set(names) - {""})
    return InputError(
        f"{layout.name} stacks several traits in column {column!r}: {listing(traits)}. Choose one, as in "
        f"FILE::{traits[0]} or GWAS(file, {traits[0]!r}). If they are all one trait, say --pool."
    )


def _with_alleles(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Fill in alleles and frequencies from the cohort's .frq or .bim file."""
    assert layout.gwas.alleles is not None
    source = open_layout(GWAS(layout.gwas.alleles), "alleles")
    if not source.first("effect_allele") or (source.format.name.endswith(".bim") and not layout.first("effect_allele")):
        raise InputError(
            f"{source.name} doesn't say which allele PLINK counted in {layout.name}, which is the minor one. "
            "Run plink --freq on the same people, and give its .frq file."
        )
    known = read_wanted(source, rows).rows
    pairs = pairs_by_name(rows, known).drop_duplicates("left", keep=False)
    own, theirs = rows.iloc[pairs.left], known.iloc[pairs.right].set_axis(rows.index[pairs.left])
    effect = own.effect_allele.mask(own.effect_allele == "", theirs.effect_allele)
    sign, *_ = read_letters(effect, own.other_allele, theirs.effect_allele, theirs.other_allele)
    other = theirs.other_allele.where(sign > 0, theirs.effect_allele)
    frequency = own.eaf.fillna(theirs.eaf.where(sign > 0, 1 - theirs.eaf))
    found = pd.DataFrame({"effect_allele": effect, "other_allele": other, "eaf": frequency})
    rows = rows.copy()
    rows.update(found[(sign != 0) & ((effect == theirs.effect_allele) | (effect == theirs.other_allele))])
    return rows
