"""The stringent quality control of Lee et al. (2011), in an order in which bad SNPs don't cost good people."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats, Mask
from bayesmr.errors import InputError, check_choice, counted
from bayesmr.files import PathLike, atomic_paths
from bayesmr.genotypes.grm.compute import GRMOptions, subset_grm, working_memory
from bayesmr.genotypes.grm.matrix import GRM
from bayesmr.genotypes.io import subsets
from bayesmr.genotypes.io.bed import CONVERT_TO_BED, BedStore, bed_paths, write_bed
from bayesmr.genotypes.io.dataset import Genotypes
from bayesmr.genotypes.io.sources import GenotypeSource, Ids
from bayesmr.genotypes.io.subsets import DEFAULT_MAF, ChromosomeList, SnpList, Subset, SubsetOptions
from bayesmr.genotypes.qc.relatives import RULES, WORRYING_LOSS, prune_relatives
from bayesmr.genotypes.qc.statistics import missing_per_person, snp_statistics
from bayesmr.genotypes.qc.two_locus import two_locus_p
from bayesmr.ledger import Ledger
from bayesmr.memory import require_memory
from bayesmr.parallel import Scheduler
from bayesmr.people.tables import Coding, PersonList, PersonSource, TraitType, listed_phenotypes, read_person_table
from bayesmr.people.traits import has_two_groups, read_trait
from bayesmr.tables.numbers import Missing

_FAILED_SAMPLE = 0.2
"""A sample that misses this much more of its calls than the median person has failed, whatever the SNPs are like."""


@dataclass(frozen=True)
class Thresholds:
    """What `quality_control` removes. A p-value of 0, or a missing rate of 1, turns a filter off.

    The defaults are those of Lee et al. (2011), who state none for the two-locus test.

    Parameters
    ----------
    maf : float
        A SNP's least minor allele frequency.
    snp_missingness : float
        The largest share of people in whom a SNP may be missing.
    person_missingness : float
        The largest share of calls that a person may be missing, among the SNPs that pass on missingness.
    hardy_weinberg : float
        The least p-value of the exact test of Hardy-Weinberg equilibrium.
    differential_missingness : float
        The least p-value of Fisher's exact test of a SNP's missing calls, in cases against controls.
    two_locus : float
        The least p-value of the test for an association that the SNP's neighbours in LD don't share.
    hardy_weinberg_in : {"controls", "cases", "all"}
        Whom that test is run in; everyone, if there are no cases and controls.
    relatedness : float, optional
        The largest relationship between two people kept. By default 0.05, net of ancestry, and raised where unrelated
        pairs would pass it by chance.
    relatives : {"keep-most", "drop-both", "keep-all"}
        Keep as many people as possible, and then as many cases; drop both of each pair, as the paper does; or skip the
        step, and the GRM that it needs.

    Examples
    --------
    >>> genotypes = bmr.simulate.simulate_cohort(200, 300, random_seed=1).genotypes
    >>> lenient = bmr.Thresholds(hardy_weinberg=1e-6, relatives="keep-all")
    >>> bmr.quality_control(genotypes, thresholds=lenient).ledger.count("hardy_weinberg")
    0
    """

    maf: float = DEFAULT_MAF
    snp_missingness: float = 0.05
    person_missingness: float = 0.01
    hardy_weinberg: float = 0.05
    differential_missingness: float = 0.05
    two_locus: float = 0.001
    hardy_weinberg_in: str = "controls"
    relatedness: float | None = None
    relatives: str = "keep-most"

    def __post_init__(self) -> None:
        subsets.check_maf(self.maf)
        check_choice("hardy_weinberg_in", self.hardy_weinberg_in, ("controls", "cases", "all"))
        check_choice("relatives", self.relatives, (*RULES, "keep-all"))
        for name in (each.name for each in fields(self) if each.type is float):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"The threshold {name} is {getattr(self, name)}; it must be between 0 and 1.")


@dataclass(frozen=True, eq=False)
class QCResult:
    """The genotypes that passed, and the account of those that didn't. Printing it gives a table of the filters.

    Attributes
    ----------
    genotypes : Genotypes
        The people and SNPs kept.
    ledger : Ledger
        ``ledger.table()`` lists each SNP and person removed, with the step and its statistic.
    status : ndarray or None
        For the people kept: 1 for cases, 0 for controls, NaN for neither. None without cases and controls.
    grm : GRM or None
        Of the people and SNPs kept, if relatives were pruned. Its allele frequencies are from before the pruning.
    statistics : DataFrame
        Each chosen SNP's maf, missing, missing_rate and two exact p-values, before any filter.
    failing_alone : dict
        How many fail each filter in those unfiltered data, which is what PLINK's reports count.
    notes : tuple of str
        What a user should know.
    """

    genotypes: Genotypes
    ledger: Ledger
    status: Floats | None
    grm: GRM | None
    statistics: pd.DataFrame
    failing_alone: dict[str, int]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"{'Removed':>9} {'Fail alone':>11}  Filter"]
        for step, kind, removed, reason in self.ledger.summary().itertuples(index=False):
            if removed or step not in ("autosomes", "failed_samples"):
                alone = f"{self.failing_alone[step]:,}" if step in self.failing_alone else ""
                lines.append(f"{removed:>9,} {alone:>11}  {'SNPs' if kind == 'SNP' else 'people'}: {reason}")
        people = f"{len(self.genotypes.people):,} people"
        if self.status is not None:
            people += f" ({counted(sum(self.status == 1), 'case')}, {counted(sum(self.status == 0), 'control')})"
        lines.append(f"Kept {people} and {counted(len(self.genotypes.variants), 'SNP')}")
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
    missing: Missing = None,
    trait_type: TraitType = None,
    ids: Ids | None = None,
    keep: PersonList | None = None,
    remove: PersonList | None = None,
    extract: SnpList | None = None,
    exclude: SnpList | None = None,
    chromosomes: ChromosomeList | None = None,
    autosomes: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> QCResult:
    """Filter SNPs and people as stringently as Lee et al. (2011), so that calling errors don't pass for heritability.

    The steps are failed samples, SNP missingness, differential missingness, person missingness, allele frequency,
    Hardy-Weinberg equilibrium, the two-locus test and relatives.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        Anything that `open_genotypes` takes.
    phenotype : path, DataFrame or Series, optional
        Cases and controls, by ID; by default the .fam file's. Without any, the two tests that compare them are skipped.
    thresholds : Thresholds, optional
        By default, the paper's.
    trait : str or int, optional
        The column of ``phenotype``, by name or by number from 1 after the IDs; by default the first.
    case : str or number, optional
        The value that marks a case, unless that is 1 among 0s, 2 among 1s, or a word such as "case".
    missing : number, list of numbers or "none", optional
        The codes for a missing value. By default -9 is one, and other likely codes are refused.
    trait_type : {"quantitative", "binary"}, optional
        What the trait is, where its values leave that open.
    ids : iterable, optional
        An IID or an (FID, IID) pair for each row of an array.
    keep, remove, extract, exclude, chromosomes, autosomes : optional
        Which people and SNPs to use, as for `compute_grm`.
    workers, scheduler : optional
        Where the work runs, as for `compute_grm`.

    Returns
    -------
    QCResult
        The ``genotypes`` that passed, and the ``ledger`` of the rest. ``write(prefix)`` saves both.

    Raises
    ------
    InputError
        If no SNP or under two people are left.

    Examples
    --------
    >>> cohort = bmr.simulate.simulate_cohort(400, 300, prevalence=0.1, dropout_snps=5, random_seed=1)
    >>> passed = bmr.quality_control(cohort.genotypes, cohort.phenotype)
    >>> faulty = cohort.genotypes.variants.variant[cohort.dropout_snps]
    >>> bool(faulty.isin(passed.ledger.table().id).all())
    True
    """
    limits = thresholds or Thresholds()
    subset = SubsetOptions(keep, remove, extract, exclude, chromosomes, autosomes).apply(source, ids)
    size = len(subset.genotypes.people)
    if limits.relatives != "keep-all":
        way_out = "Use fewer people, or --relatives keep-all."
        needed = working_memory(subset.genotypes, workers, grms=2)  # The GRM, and its copy for those who are kept.
        require_memory(needed, f"Finding relatives among {size:,} people", way_out)
    status, sources, notes = _case_status(subset.genotypes, phenotype, trait, Coding(case, missing, trait_type))
    genotypes = replace(subset.genotypes, sources=(*subset.genotypes.sources, *sources))
    if not isinstance(genotypes.store, BedStore):
        notes += ("Dosages over 0.1 from a whole number count as missing calls, as in PLINK; the rest are rounded.",)
        genotypes = _as_hard_calls(genotypes)

    left = _Survivors(replace(subset, genotypes=genotypes), status, limits, workers)
    unfiltered = left.statistics
    alone = {step: int(fails.sum()) for step, (fails, _, _) in left.snp_filters().items()}
    alone["person_missingness"] = left.filter_missingness()
    left.drop_snps("maf")
    left.drop_snps("hardy_weinberg")
    subset, status = left.subset, left.status
    if (lost := subset.ledger.count("person_missingness")) > WORRYING_LOSS * size:
        notes += (f"{lost / size:.0%} of people failed on missing calls. For such data, raise --person-missingness.",)
    if status is not None and limits.two_locus:
        p = two_locus_p(subset.genotypes, status, workers=workers)
        subset = subset.without_snps(p < limits.two_locus, "two_locus", f"two-locus test, p < {limits.two_locus:g}", p)

    grm = None
    if limits.relatives != "keep-all":
        grm = subset_grm(subset, GRMOptions(limits.maf, "standard", workers, scheduler))
        pruning = prune_relatives(grm, cutoff=limits.relatedness, cases=status, rule=limits.relatives)
        reason = f"related to another above {pruning.cutoff:.3g}"
        subset = subset.without_people(~pruning.kept, "relatives", reason, pruning.closest)
        status = None if status is None else status[pruning.kept]
        grm = replace(grm.subset(pruning.kept), left_out=subset.ledger)
        notes += grm.notes + pruning.notes
    return QCResult(subset.genotypes, subset.ledger, status, grm, unfiltered, alone, notes)


@dataclass(eq=False)
class _Survivors:
    """What is left so far, with its SNPs' statistics in the people who are left."""

    subset: Subset
    status: Floats | None
    limits: Thresholds
    workers: int | None
    statistics: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        self._measure()

    def _measure(self) -> None:
        genotypes = self.subset.genotypes
        self.statistics = snp_statistics(genotypes, self.status, self.limits.hardy_weinberg_in, self.workers)

    def filter_missingness(self) -> int:
        """Drop failed samples, then SNPs, then other people. Returns how many people fail on all the SNPs."""
        genotypes, most = self.subset.genotypes, self.limits.person_missingness
        missing = missing_per_person(genotypes, workers=self.workers)
        before = missing / len(genotypes.variants)
        gross = max(np.median(before) + _FAILED_SAMPLE, most)
        self._drop_people(before, gross, "failed_samples", f"failed, with a missing rate over {gross:.2g}")
        self.drop_snps("snp_missingness")
        self.drop_snps("differential_missingness")
        dropped = np.isin(genotypes.stored_variants, self.subset.genotypes.stored_variants, invert=True)
        missing -= missing_per_person(genotypes.select(variants=dropped), workers=self.workers)
        after = missing[before <= gross] / (~dropped).sum()
        self._drop_people(after, most, "person_missingness", f"missing rate over {most:g}")
        return int((before > most).sum())

    def _drop_people(self, rates: Floats, most: float, step: str, reason: str) -> None:
        self.subset = self.subset.without_people(rates > most, step, reason, rates)
        if (rates > most).any():
            self.status = None if self.status is None else self.status[rates <= most]
            self._measure()

    def drop_snps(self, step: str) -> None:
        if step in (filters := self.snp_filters()):
            drop, reason, values = filters[step]
            self.subset = self.subset.without_snps(drop, step, reason, values)
            self.statistics = self.statistics[~drop]

    def snp_filters(self) -> dict[str, tuple[Mask, str, Floats]]:
        """For each filter that applies: which SNPs fail, why, and their values."""
        limits = self.limits
        maf, rate = self.statistics["maf"].to_numpy(), self.statistics["missing_rate"].to_numpy()
        filters = {
            "maf": (~subsets.common_enough(maf, limits.maf), subsets.rarity(limits.maf), maf),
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
    size, count = len(genotypes.people), len(genotypes.variants)
    require_memory(size * count / 4, f"Holding {genotypes.name}", CONVERT_TO_BED)
    store = BedStore(genotypes.packed(), size)
    return replace(genotypes, store=store, stored_people=np.arange(size), stored_variants=np.arange(count))


def _case_status(
    genotypes: Genotypes, phenotype: PersonSource | None, trait: str | int | None, coding: Coding
) -> tuple[Floats | None, tuple[Path, ...], tuple[str, ...]]:
    """Status if there are cases and controls, the file that it came from, and notes."""
    if phenotype is None and trait is not None:
        raise InputError("--trait names a column of a phenotype file. Give that file with --pheno.")
    if phenotype is None:
        table = listed_phenotypes(genotypes.pedigree["phenotype"], genotypes.people, genotypes.name, coding)
    else:
        table = read_person_table(phenotype, genotypes.people, coding)
    found = read_trait(table, trait, disease=has_two_groups(table, table.column(trait)))
    if found.binary and len(np.unique(found.values[~np.isnan(found.values)])) == 2:
        return found.values, table.sources, (*table.notes, *found.notes)
    skipped = (
        "There are no cases and controls to compare (see --pheno and --case), so differential missingness and the "
        "two-locus test were skipped."
    )
    return None, table.sources, (*table.notes, skipped)
