"""The stringent quality control of Lee et al. (2011), in an order in which bad SNPs don't cost good people."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import InputError, check_choice, counted
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.grm.chunks import check_maf, common_enough, rarity
from bayesmr.genotypes.grm.compute import grm_bytes, subset_grm
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.io.bed import BedStore, bed_paths, write_bed
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.io.subsets import Subset, choose_subset
from bayesmr.genotypes.qc.relatives import RULES, prune_relatives
from bayesmr.genotypes.qc.statistics import GROUPS, missing_per_person, snp_statistics
from bayesmr.genotypes.qc.two_locus import two_locus_p
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.people.tables import Coding, PersonSource, read_person_table
from bayesmr.people.traits import has_two_groups, read_trait

# A sample that misses this much more of its calls than the median person has failed, whatever the SNPs are like.
_FAILED_SAMPLE = 0.2
_WORRYING_LOSS = 0.2


@dataclass(frozen=True)
class Thresholds:
    """What is removed. The defaults are the paper's; a p-value of 0, or a missing rate of 1, turns a filter off."""

    maf: float = 0.01
    snp_missingness: float = 0.05
    person_missingness: float = 0.01
    hardy_weinberg: float = 0.05
    differential_missingness: float = 0.05
    two_locus: float = 0.001
    """The paper states no threshold for this test."""
    hardy_weinberg_in: str = "controls"
    """"controls" (as in PLINK), "cases" or "all"."""
    relatedness: float | None = None
    """The cut-off of `prune_relatives`."""
    relatives: str = "keep-most"
    """A rule of `prune_relatives`, or "keep-all", which needs no GRM."""

    def __post_init__(self) -> None:
        check_maf(self.maf)
        check_choice("hardy_weinberg_in", self.hardy_weinberg_in, GROUPS)
        check_choice("relatives", self.relatives, (*RULES, "keep-all"))
        for field in fields(self):
            if field.type is float and not 0 <= (value := getattr(self, field.name)) <= 1:
                raise InputError(f"The threshold {field.name} is {value}; it must be between 0 and 1.")


@dataclass(frozen=True, eq=False)
class QCResult:
    """The genotypes that passed, and the account of those that didn't."""

    genotypes: Genotypes
    ledger: Ledger
    status: NDArray[np.float64] | None
    """For the people kept: 1 for cases, 0 for controls, NaN for neither. None without cases and controls."""
    grm: GRM | None
    """Of the people and SNPs kept, if relatives were pruned. Its allele frequencies are from before the pruning."""
    statistics: pd.DataFrame
    """`snp_statistics` of the chosen people and SNPs, before any filter."""
    failing_alone: dict[str, int]
    """How many fail each filter in those unfiltered data, which is what PLINK's reports count."""
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"{'Removed':>9} {'Fail alone':>11}  Filter"]
        for step in self.ledger.steps:
            if len(step.removed) or step.name not in ("autosomes", "failed_samples"):
                alone = f"{self.failing_alone[step.name]:,}" if step.name in self.failing_alone else ""
                kind = "SNPs" if step.kind == "SNP" else "people"
                lines.append(f"{len(step.removed):>9,} {alone:>11}  {kind}: {step.reason}")
        groups = ""
        if self.status is not None:
            groups = (
                f" ({counted(int(sum(self.status == 1)), 'case')}, {counted(int(sum(self.status == 0)), 'control')})"
            )
        lines.append(
            f"Kept {len(self.genotypes.people):,} people{groups} and {counted(len(self.genotypes.variants), 'SNP')}"
        )
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def write(self, prefix: PathLike) -> tuple[Path, ...]:
        """Write PREFIX.bed, .bim and .fam, and the ledger as PREFIX.qc.tsv, all or none. Returns their paths."""
        paths = qc_paths(prefix)
        with atomic_paths(*paths, inputs=self.genotypes.sources) as drafts:
            write_bed(drafts[:3], self.genotypes)
            self.ledger.write(drafts[3])
        return paths


def qc_paths(prefix: PathLike) -> tuple[Path, ...]:
    """The files that `QCResult.write` writes."""
    return (*bed_paths(prefix), Path(f"{prefix}.qc.tsv"))


def quality_control(
    source: GenotypeSource,
    phenotype: PersonSource | None = None,
    *,
    thresholds: Thresholds | None = None,
    trait: str | int | None = None,
    case: str | float | None = None,
    ids: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    **choices: Any,
) -> QCResult:
    """Filter SNPs and people.

    Cases and controls come from ``phenotype`` (see `read_trait` for ``trait`` and ``case``), or else from the .fam
    file; without them, the two tests that compare them are skipped. ``choices`` are `compute_grm`'s: keep, remove,
    extract, exclude, chromosomes and autosomes.
    """
    limits = thresholds or Thresholds()
    subset = choose_subset(open_genotypes(source, ids=ids), **choices)
    size, count = len(subset.genotypes.people), len(subset.genotypes.variants)
    if limits.relatives != "keep-all":
        way_out = "Use fewer people, or --relatives keep-all."
        needed = grm_bytes(size, count, workers) + 6 * size**2  # The GRM, and its copy for those who are kept.
        require_memory(needed, f"Finding relatives among {size:,} people", way_out)
    status, sources, notes = _case_status(subset.genotypes, phenotype, trait, case)
    if not isinstance(subset.genotypes.store, BedStore):
        notes += ("Dosages over 0.1 from a whole number count as missing calls, as in PLINK; the rest are rounded.",)
    genotypes = _as_hard_calls(replace(subset.genotypes, sources=sources))
    start = _Stage.of(replace(subset, genotypes=genotypes), status, limits, workers)
    missing = missing_per_person(genotypes, workers=workers)
    rates = missing / count
    alone = {step: int(fails.sum()) for step, (fails, _, _) in start.snp_filters().items()}
    alone["person_missingness"] = int((rates > limits.person_missingness).sum())

    gross = max(np.median(rates) + _FAILED_SAMPLE, limits.person_missingness)
    stage = start.without_people(
        "failed_samples", rates > gross, f"failed, with a missing rate over {gross:.2g}", rates
    )
    stage = stage.without_snps("snp_missingness").without_snps("differential_missingness")
    dropped = np.isin(genotypes.stored_variants, stage.subset.genotypes.stored_variants, invert=True)
    missing -= missing_per_person(genotypes.select(variants=dropped), workers=workers)
    rates = missing[rates <= gross] / (~dropped).sum()
    reason = f"missing rate over {limits.person_missingness:g}"
    stage = stage.without_people("person_missingness", rates > limits.person_missingness, reason, rates)
    stage = stage.without_snps("maf").without_snps("hardy_weinberg")
    subset, status, grm = stage.subset, stage.status, None
    if (lost := subset.ledger.count("person_missingness")) > _WORRYING_LOSS * size:
        notes += (f"{lost / size:.0%} of people failed on missing calls. For such data, raise --person-missingness.",)
    if status is not None and limits.two_locus:
        p = two_locus_p(subset.genotypes, status, workers=workers)
        subset = subset.without_snps(p < limits.two_locus, "two_locus", f"two-locus test, p < {limits.two_locus:g}", p)

    if limits.relatives != "keep-all":
        grm = subset_grm(subset, maf=limits.maf, workers=workers, scheduler=scheduler)
        pruning = prune_relatives(grm, cutoff=limits.relatedness, cases=status, rule=limits.relatives)
        reason = f"related to another above {pruning.cutoff:.3g}"
        subset = subset.without_people(~pruning.kept, "relatives", reason, pruning.closest)
        status = None if status is None else status[pruning.kept]
        grm, notes = replace(grm.subset(pruning.kept), left_out=subset.ledger), (*notes, *grm.notes, *pruning.notes)
    return QCResult(subset.genotypes, subset.ledger, status, grm, start.statistics, alone, notes)


@dataclass(frozen=True, eq=False)
class _Stage:
    """What is left at some point, with its SNPs' statistics in the people who are left."""

    subset: Subset
    status: NDArray[np.float64] | None
    limits: Thresholds
    workers: int | None
    statistics: pd.DataFrame

    @classmethod
    def of(
        cls, subset: Subset, status: NDArray[np.float64] | None, limits: Thresholds, workers: int | None
    ) -> "_Stage":
        statistics = snp_statistics(
            subset.genotypes, status, hardy_weinberg_in=limits.hardy_weinberg_in, workers=workers
        )
        return cls(subset, status, limits, workers, statistics)

    def without_people(self, step: str, drop: NDArray[np.bool_], reason: str, values: np.ndarray) -> "_Stage":
        subset = self.subset.without_people(drop, step, reason, values)
        if not drop.any():
            return replace(self, subset=subset)
        return _Stage.of(subset, None if self.status is None else self.status[~drop], self.limits, self.workers)

    def without_snps(self, step: str) -> "_Stage":
        filters = self.snp_filters()
        if step not in filters:
            return self
        drop, reason, values = filters[step]
        subset = self.subset.without_snps(drop, step, reason, values)
        return replace(self, subset=subset, statistics=self.statistics[~drop])

    def snp_filters(self) -> dict[str, tuple[NDArray[np.bool_], str, NDArray[np.float64]]]:
        """For each filter that applies: which SNPs fail, why, and their values."""
        limits = self.limits
        maf, rate = self.statistics["maf"].to_numpy(), self.statistics["missing_rate"].to_numpy()
        filters = {
            "maf": (~common_enough(maf, limits.maf), rarity(limits.maf), maf),
            "snp_missingness": (rate > limits.snp_missingness, f"missing rate over {limits.snp_missingness:g}", rate),
        }
        group = "" if self.status is None or limits.hardy_weinberg_in == "all" else f" in {limits.hardy_weinberg_in}"
        tests = {"hardy_weinberg": f"Hardy-Weinberg test{group}"}
        if self.status is not None:
            tests["differential_missingness"] = "differential missingness between cases and controls"
        for step, test in tests.items():
            p, least = self.statistics[f"{step}_p"].to_numpy(), getattr(limits, step)
            filters[step] = p < least, f"{test}, p < {least:g}", p
        return filters


def _as_hard_calls(genotypes: Genotypes) -> Genotypes:
    """Formats other than .bed are parsed once, into memory."""
    if isinstance(genotypes.store, BedStore):
        return genotypes
    size, count = len(genotypes.people), len(genotypes.variants)
    require_memory(size * count / 4, f"Holding {genotypes.name}", "Convert it to a .bed file, which is streamed.")
    store = BedStore(genotypes.packed(), size)
    return replace(genotypes, store=store, stored_people=np.arange(size), stored_variants=np.arange(count))


def _case_status(
    genotypes: Genotypes, phenotype: PersonSource | None, trait: str | int | None, case: str | float | None
) -> tuple[NDArray[np.float64] | None, tuple[Path, ...], tuple[str, ...]]:
    """Status if there are cases and controls, every file read so far, and notes."""
    if phenotype is not None:
        table = read_person_table(phenotype, genotypes.people, Coding(case))
    elif trait is not None:
        raise InputError("--trait names a column of a phenotype file. Give that file with --pheno.")
    else:
        table = read_person_table(
            genotypes.pedigree["phenotype"].set_axis(genotypes.people.index), genotypes.people, Coding(case)
        )
        table = replace(table, table=replace(table.table, name=f"The list of people for {genotypes.name}"))
    found = read_trait(table, trait, disease=has_two_groups(table, table.column(trait)))
    sources = (*genotypes.sources, *filter(None, [table.table.path]))
    if found.binary and len(np.unique(found.values[~np.isnan(found.values)])) == 2:
        return found.values, sources, (*table.notes, *found.notes)
    skipped = (
        "There are no cases and controls to compare (see --pheno and --case), so differential missingness and the "
        "two-locus test were skipped."
    )
    return None, sources, (*table.notes, skipped)
