"""The stringent quality control of Lee et al. (2011), in an order in which bad SNPs don't cost good people."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.errors import InputError, check_choice, counted
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.bed import BedStore, bed_paths, write_bed
from bayesmr.genotypes.dataset import Genotypes
from bayesmr.genotypes.grm import GRM
from bayesmr.genotypes.ledger import Ledger
from bayesmr.genotypes.people import PersonSource, read_person_table
from bayesmr.genotypes.relationships import grm_bytes, subset_grm
from bayesmr.genotypes.relatives import RULES, prune_relatives
from bayesmr.genotypes.sources import GenotypeSource, open_genotypes
from bayesmr.genotypes.statistics import person_missing_rates, snp_statistics
from bayesmr.genotypes.subsets import Subset, choose_subset
from bayesmr.genotypes.traits import read_trait
from bayesmr.genotypes.two_locus import two_locus_p
from bayesmr.genotypes.windows import check_maf, common_enough, without_rare
from bayesmr.memory import require_memory

# A sample that misses this much more of its calls than the median person has failed, whatever the SNPs are like.
_FAILED_SAMPLE = 0.2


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
        check_choice("hardy_weinberg_in", self.hardy_weinberg_in, ("controls", "cases", "all"))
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
            if len(step.removed) or step.name != "failed_samples":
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
        require_memory(grm_bytes(size, count, workers), f"Finding relatives among {size:,} people", way_out)
    status, sources, notes = _case_status(subset.genotypes, phenotype, trait, case)
    subset = replace(subset, genotypes=_as_hard_calls(replace(subset.genotypes, sources=sources)))
    everyone = subset.genotypes.people

    def status_of(now: Subset) -> NDArray[np.float64] | None:
        return None if status is None else status[everyone.positions(now.genotypes.people)]

    statistics = snp_statistics(subset.genotypes, status, hardy_weinberg_in=limits.hardy_weinberg_in)
    rates = person_missing_rates(subset.genotypes)
    alone = {name: int(fails.sum()) for name, (fails, _, _) in _snp_filters(statistics, limits, status).items()}
    alone |= {"maf": int((~common_enough(statistics["maf"].to_numpy(), limits.maf)).sum())}
    alone |= {"person_missingness": int((rates > limits.person_missingness).sum())}

    def without_people(drop: NDArray[np.bool_], step: str, reason: str, values: np.ndarray) -> None:
        nonlocal subset, current
        subset = subset.without_people(drop, step, reason, values)
        if drop.any():
            current = snp_statistics(subset.genotypes, status_of(subset), hardy_weinberg_in=limits.hardy_weinberg_in)

    def without_snps(step: str) -> None:
        nonlocal subset, current
        if found := _snp_filters(current, limits, status).get(step):
            drop, reason, values = found
            subset, current = subset.without_snps(drop, step, reason, values), current[~drop]

    current = statistics
    gross = max(np.median(rates) + _FAILED_SAMPLE, limits.person_missingness)
    without_people(rates > gross, "failed_samples", f"failed samples, with over {gross:.0%} of calls missing", rates)
    without_snps("snp_missingness")
    without_snps("differential_missingness")
    if current.shape != statistics.shape or len(subset.genotypes.people) < size:
        rates = person_missing_rates(subset.genotypes)
    reason = f"missing rate over {limits.person_missingness:g}"
    without_people(rates > limits.person_missingness, "person_missingness", reason, rates)
    frequency = current["maf"].to_numpy()
    subset, current = without_rare(subset, frequency, limits.maf), current[common_enough(frequency, limits.maf)]
    without_snps("hardy_weinberg")
    if (known := status_of(subset)) is not None and limits.two_locus:
        p = two_locus_p(subset.genotypes, known)
        subset = subset.without_snps(p < limits.two_locus, "two_locus", f"two-locus test, p < {limits.two_locus:g}", p)

    grm = None
    if limits.relatives != "keep-all":
        grm = subset_grm(subset, maf=limits.maf, workers=workers, scheduler=scheduler)
        pruning = prune_relatives(grm, cutoff=limits.relatedness, cases=status_of(subset), rule=limits.relatives)
        reason = f"related to another above {pruning.cutoff:.3g}"
        subset = subset.without_people(~pruning.kept, "relatives", reason, pruning.closest)
        grm, notes = replace(grm.subset(pruning.kept), left_out=subset.ledger), (*notes, *grm.notes, *pruning.notes)
    if (lost := subset.ledger.count("person_missingness")) > size / 5:
        notes += (f"{lost / size:.0%} of people failed on missing calls. For such data, raise --person-missingness.",)
    return QCResult(subset.genotypes, subset.ledger, status_of(subset), grm, statistics, alone, notes)


def _snp_filters(
    statistics: pd.DataFrame, limits: Thresholds, status: NDArray[np.float64] | None
) -> dict[str, tuple[NDArray[np.bool_], str, NDArray[np.float64]]]:
    """For each filter on these statistics: which SNPs fail, why, and their values."""
    rate, balance, difference = (
        statistics[["missing_rate", "hardy_weinberg_p", "differential_missingness_p"]].to_numpy().T
    )
    group = "" if status is None or limits.hardy_weinberg_in == "all" else f" in {limits.hardy_weinberg_in}"
    filters = {
        "snp_missingness": (rate > limits.snp_missingness, f"missing rate over {limits.snp_missingness:g}", rate),
        "hardy_weinberg": (
            balance < limits.hardy_weinberg,
            f"Hardy-Weinberg test{group}, p < {limits.hardy_weinberg:g}",
            balance,
        ),
    }
    if status is not None:
        reason = f"differential missingness between cases and controls, p < {limits.differential_missingness:g}"
        filters["differential_missingness"] = difference < limits.differential_missingness, reason, difference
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
    if phenotype is None:
        if trait is not None:
            raise InputError("--trait names a column of a phenotype file. Give that file with --pheno.")
        phenotype = genotypes.pedigree["phenotype"].set_axis(genotypes.people.index)
    table = read_person_table(phenotype, genotypes.people)
    codes = set(pd.to_numeric(pd.unique(table.levels(table.column(trait))), errors="coerce").astype(float).tolist())
    found = read_trait(table, trait, case=case, disease={code for code in codes if code == code} == {0, 1, 2})
    sources = (*genotypes.sources, *filter(None, [table.table.path]))
    if found.binary and len(np.unique(found.values[~np.isnan(found.values)])) == 2:
        return found.values, sources, (*table.notes, *found.notes)
    skipped = (
        "There are no cases and controls to compare (see --pheno and --case), so differential missingness and the "
        "two-locus test were skipped."
    )
    return None, sources, (*table.notes, skipped)
