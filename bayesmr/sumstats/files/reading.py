"""One pass over a GWAS file, keeping the few rows that an analysis needs and counting the rest."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Indices, Mask
from bayesmr.errors import InputError, listing
from bayesmr.sumstats.estimates import Verdict
from bayesmr.sumstats.files import associations
from bayesmr.sumstats.files.checks import check_scale
from bayesmr.sumstats.files.formats import Flag
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.files.layout import Layout, open_layout
from bayesmr.sumstats.files.stream import Cells, joined
from bayesmr.sumstats.variants.alleles import read_letters
from bayesmr.sumstats.variants.names import Region, Wanted, pairs_by_name

MOST_CANDIDATES = 1_000_000
SAMPLE_SIZE = 100_000
WEAK = "not past the p-value threshold"
_ROWS_CHECKED = 2000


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
        beta, se = associations.estimates(cells, layout)
        reason = np.where(np.isnan(beta), 1, np.where(np.abs(beta) < least_z * se, 2, 0))
        reason[~_inside(cells, layout, region)] = 3
        mixed = pd.util.hash_array((np.abs(beta) / se).astype(np.float32).view(np.uint32).astype(np.uint64))
        return reason, np.where(np.isnan(beta), 1.0, mixed / 2.0**64)

    def split(cells: Cells) -> tuple[Cells, Cells, Floats, Indices]:
        reason, hashes = reasons(cells)
        low = hashes <= limit
        return cells.rows(reason == 0), cells.rows(low), hashes[low], np.bincount(reason, minlength=4)

    why = ("", associations.NO_ESTIMATE, WEAK, "outside the region")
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
    position = associations.positions(cells, layout)
    inside = (position >= region.start) & (position <= region.end)
    inside[inside] = associations.chromosomes(cells.rows(inside), layout) == region.chromosome
    return inside


def read_wanted(layout: Layout, variants: pd.DataFrame) -> Reading:
    """Keep the rows that share a name or a position with any of ``variants``."""
    wanted = Wanted.of(variants)

    def split(cells: Cells) -> tuple[Cells, int]:
        names, positions = associations.names(cells, layout), associations.positions(cells, layout)
        keep = wanted.among(names, positions, lambda rows: associations.chromosomes(cells.rows(rows), layout))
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
                self.first_rows = associations.associations(self.first, self.layout)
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
            other = associations.rejected(cells, self.layout.columns["test"], flag)
            cells, skipped[flag.reason] = cells.rows(~other), int(other.sum())
        if self.layout.stacked_trait is not None:
            other = cells.text(self.layout.columns["trait"]) != self.layout.stacked_trait
            cells, skipped["another trait's"] = cells.rows(~other), int(other.sum())
        return cells, skipped

    def reading(self, kept: Cells, passed_over: Counter[str]) -> Reading:
        assert self.first is not None
        same = np.array_equal(kept.lines, self.first.lines)
        rows = self.first_rows if same else associations.associations(kept, self.layout)
        traits = sorted({*rows.trait.unique(), *self.first_rows.trait.unique()} - {""})
        if len(traits) > 1:
            raise InputError(
                f"{self.layout.name} stacks several traits in column {self.layout.columns['trait']!r}: "
                f"{listing(traits)}. Choose one, as in FILE::{traits[0]} or GWAS(file, {traits[0]!r}), or map trait to "
                "nothing (trait=) if they are all one trait."
            )
        if self.layout.gwas.alleles is not None:
            rows = _with_alleles(rows, self.layout)
        log_odds = associations.holds_log_odds(self.first, self.layout)
        cases = associations.case_fraction(self.first, self.layout)
        passed_over += self.skipped
        return Reading(self.layout, rows, passed_over, self.first_rows, log_odds, cases, self.ratios, self.warnings)


def _with_alleles(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Fill in alleles and frequencies from the cohort's .frq or .bim file."""
    assert layout.gwas.alleles is not None
    source = open_layout(GWAS(layout.gwas.alleles), "alleles")
    if not source.first("effect_allele") and not (layout.first("effect_allele") and source.first("alt")):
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
