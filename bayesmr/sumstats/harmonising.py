"""From GWAS files to a table of instruments: choose, look up, align, clump and screen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, counted, listing
from bayesmr.genotypes.sources import GenotypeSource
from bayesmr.sumstats import alleles
from bayesmr.sumstats.associations import z_from_log_p
from bayesmr.sumstats.candidates import NEIGHBOURHOOD, Candidates, find_candidates, has_neighbour
from bayesmr.sumstats.clumping import clump
from bayesmr.sumstats.gwas import GWAS, GWASSource, as_gwas, as_several, named_exposures
from bayesmr.sumstats.harmonised import Harmonised, labelled_ld
from bayesmr.sumstats.layout import Layout, check_complete, open_layout
from bayesmr.sumstats.matching import (
    ABSENT,
    CLASH,
    CONFLICT,
    Strand,
    check_same_genome,
    described,
    match,
    refuse_conflicts,
)
from bayesmr.sumstats.overlap import FEWEST_VARIANTS, estimate_overlap
from bayesmr.sumstats.panel import Panel, open_panel
from bayesmr.sumstats.proxies import proxy_estimates
from bayesmr.sumstats.reading import Reading, read_wanted
from bayesmr.sumstats.settings import Settings
from bayesmr.sumstats.variants import labels, placed

KEPT = "kept as instruments"
MOST_CORRELATED = 2000
_PRECISE_RHO = 0.05


@dataclass
class _Work:
    """The state that the steps pass along. A variant is lost once it has a problem."""

    settings: Settings
    panel: Panel | None
    source: Layout
    """The first exposure, whose effect alleles the table uses."""
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The candidates, and after them the sample from which rho is estimated."""
    traits: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Each trait's aligned estimates for those variants."""
    steps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    panel_build_differs: bool = False

    @property
    def live(self) -> pd.DataFrame:
        return self.variants[self.variants.candidate & (self.variants.problem == "")]

    def drop(self, which: pd.Index, reason: str | pd.Series, detail: str | pd.Series = "") -> None:
        self.variants.loc[which, "problem"] = reason
        self.variants.loc[which, "detail"] = detail

    def strand(self, layout: Layout | None = None) -> Strand:
        one_table = layout is not None and (
            layout.gwas.source is self.source.gwas.source
            or (layout.stream.path is not None and layout.stream.path == self.source.stream.path)
        )
        shared_alleles = one_table and layout is not None and _allele_column(layout) == _allele_column(self.source)
        return "same" if self.settings.same_strand or shared_alleles else "unknown"


def _allele_column(layout: Layout) -> tuple[str | None, str | None]:
    return layout.columns.get("effect_allele"), layout.stacked_trait


def harmonise_table(
    exposure: GWASSource | Sequence[GWASSource] | Mapping[str, GWASSource],
    outcome: GWASSource,
    *,
    reference: GenotypeSource | None = None,
    screen: GWASSource | Sequence[GWASSource] = (),
    estimate_rho: bool = True,
    **options: Any,
) -> Harmonised:
    """Like `harmonise`, but for one exposure or several, and giving the plain table with its full account.

    Several exposures come as a list or by name. Their candidates are pooled, and clumped by their largest |z|.
    """
    settings, exposures = Settings(**options), named_exposures(exposure)
    layouts = {name: _opened(gwas, "exposure") for name, gwas in exposures.items()}
    layouts["outcome"] = _opened(as_gwas(outcome), "outcome")
    screen_layouts = [_opened(gwas, "screen") for gwas in as_several(screen)]
    if reference is None and settings.clump_r2 is not None:
        raise InputError("Clumping on r2 needs genotypes. Give --reference, or leave out --clump-r2.")
    work = _Work(settings, None if reference is None else open_panel(reference), next(iter(layouts.values())))

    found = [find_candidates(layouts[name], settings, has_panel=work.panel is not None) for name in exposures]
    counts = _pool(work, found)
    thresholds = [candidates.p_threshold for candidates in found if candidates.p_threshold is not None]
    if work.panel is not None:
        _place_in_panel(work, work.panel)
    if len(exposures) == 1:
        work.traits[next(iter(exposures))] = work.variants[["beta", "se", "eaf", "n"]].assign(sign=1, reason="")
    readings = {
        name: _look_up(work, name, layout, found[0]) for name, layout in layouts.items() if name not in work.traits
    }
    correlation = _error_correlation(work, estimate_rho)
    _choose(work, layouts["outcome"], from_scan=bool(thresholds))
    for layout in screen_layouts:
        _screen(work, layout, found[0])
    ld = _ld_matrix(work, work.panel) if work.panel is not None and settings.correlated else None

    candidates = work.variants[work.variants.candidate]
    lost = candidates[candidates.problem != ""]
    counts += Counter(lost.problem.value_counts().to_dict())
    if work.live.empty:
        why = "; ".join(f"{reason} ({listing(rows.label, 3)})" for reason, rows in lost.groupby("problem"))
        raise InputError(" ".join([f"No instrument is left: {why}.", *work.warnings, *_loss_warnings(lost)]))
    everything = [*layouts.values(), *screen_layouts]
    paths = [layout.stream.path for layout in everything if layout.stream.path]
    return Harmonised(
        table=_table(work, correlation),
        exposures=tuple(exposures),
        dropped=lost[["label", "problem", "detail"]].set_axis(["variant", "reason", "detail"], axis=1),
        counts=dict(counts.most_common()) | {KEPT: len(work.live)},
        steps=tuple(work.steps),
        warnings=tuple(dict.fromkeys([*work.warnings, *_loss_warnings(lost)])),
        trait_names={name: layout.trait_name for name, layout in layouts.items()},
        p_threshold=max(thresholds, default=None),
        error_correlation=correlation,
        ld=ld,
        log_odds=frozenset(name for name, layout in layouts.items() if layout.log_odds),
        linear=frozenset(name for name, layout in layouts.items() if layout.format.linear),
        case_fraction=readings["outcome"].case_fraction,
        inputs=tuple(dict.fromkeys([*paths, *(work.panel.genotypes.sources if work.panel else ())])),
    )


def _opened(gwas: GWAS, side: str) -> Layout:
    layout = open_layout(gwas, side)
    check_complete(layout)
    return layout


def _record(work: _Work, reading: Reading) -> None:
    layout = reading.layout
    role = layout.first("beta", "odds_ratio", "hazard_ratio") if not layout.gwas.from_z else "z"
    effect = {"beta": "{}", "z": "{}, in standard deviations"}.get(str(role), "ln {}").format(layout.columns[str(role)])
    allele = layout.columns.get("effect_allele", "the last in the name" if layout.format.alleles_in_name else "A1")
    step = f"Read {counted(reading.total, 'row')} of {layout.name} ({layout.format.name}): "
    step += f"effect {effect}; effect allele {allele}."
    if step not in work.steps:
        work.steps.append(step)
    work.warnings += reading.warnings


def _pool(work: _Work, found: Sequence[Candidates]) -> Counter[str]:
    """Gather the exposures' candidates, each variant once and with its greatest strength."""
    pooled, counts = found[0].rows, Counter[str]()
    for candidates in found:
        _record(work, candidates.reading)
        counts += candidates.passed_over
        size, p = counted(len(candidates.rows), "variant"), candidates.p_threshold
        work.steps.append(f"Took its {size} as chosen instruments." if p is None else f"Selected {size} at p < {p:g}.")
    for candidates in found[1:]:
        names = candidates.reading.layout.name, work.source.name
        there = match(candidates.rows, pooled, names, "irrelevant").found
        again = (there.sign != 0) & (candidates.rows.problem == "")
        strength = candidates.rows.strength[again].groupby(there.row[again]).max().reindex(pooled.index)
        pooled = pooled.assign(strength=np.fmax(pooled.strength, strength))
        pooled = pd.concat([pooled, candidates.rows[~again]], ignore_index=True)
        counts["also selected for an earlier exposure"] += int(again.sum())
    sample = found[0].sample
    sample = sample[~sample.line.isin(found[0].rows.line)].iloc[: None if len(sample) >= FEWEST_VARIANTS else 0]
    parts = [pooled.assign(candidate=True, label=labels(pooled)), sample.assign(candidate=False, label="")]
    work.variants = pd.concat(parts, ignore_index=True).assign(detail="", proxy="", panel_row=-1)
    work.variants.loc[len(found[0].rows) : len(pooled) - 1, "sampled"] = False
    return counts


def _place_in_panel(work: _Work, panel: Panel) -> None:
    """Find the variants in the panel, and take from it the names, places and other alleles that they lack."""
    variants = work.variants
    rows, found = panel.locate(variants, work.source.name)
    work.panel_build_differs = found.builds_differ
    variants["panel_row"] = rows
    own = variants[rows >= 0]
    theirs = panel.variants(own.panel_row.to_numpy()).set_axis(own.index)
    nameless = ~own.variant.str.lower().str.startswith("rs") & theirs.variant.str.startswith("rs")
    variants.loc[own.index[nameless], "variant"] = (theirs.variant + "," + own.variant)[nameless].str.rstrip(",")
    variants.loc[own.index[~placed(own)], ["chromosome", "position"]] = theirs[["chromosome", "position"]]
    for allele, partner in ("effect_allele", "other_allele"), ("other_allele", "effect_allele"):
        lone = (own.other_allele == "") & (own.effect_allele == theirs[allele])
        variants.loc[own.index[lone], "other_allele"] = theirs[partner][lone]


def _look_up(work: _Work, name: str, layout: Layout, first: Candidates) -> Reading:
    """Align one trait's estimates to the variants."""
    reading = read_wanted(layout, work.variants)
    found = _matched(work, work.variants, reading, first, work.strand(layout))
    refuse_conflicts(work.live[found.reason[work.live.index] == CONFLICT], layout.name, reading.total)
    work.traits[name] = found
    if work.strand(layout) == "unknown" and (found.reason == alleles.SAME).any():
        lone = (work.live.other_allele == "").any() and (reading.rows.other_allele == "").any()
        if lone:
            work.warnings.append(
                f"Neither {work.source.name} nor {layout.name} gives the other allele, so palindromic variants can't "
                "be recognised, and the files were taken to be on one strand. Give their .bim or .frq files with "
                "--exposure-alleles and --outcome-alleles, or --same-strand if you know that they are."
            )
    return reading


def _matched(work: _Work, variants: pd.DataFrame, reading: Reading, first: Candidates, strand: Strand) -> pd.DataFrame:
    _record(work, reading)
    found = match(variants, reading.rows, (work.source.name, reading.layout.name), strand)
    examples = described(work.source.name, variants), described(reading.layout.name, reading.first_rows)
    # With a panel, a short list may have nothing but proxies in the file.
    if work.panel is None or len(variants) > 20 or (found.found.row >= 0).any():
        check_same_genome(found, min(1, reading.total / first.reading.total), examples)
    work.warnings += found.warnings
    return found.found


def _error_correlation(work: _Work, wanted: bool) -> pd.DataFrame:
    names = list(work.traits)
    correlation = pd.DataFrame(np.eye(len(names)), names, names)
    variants = work.variants
    # Rare variants' z-scores are far from normal, and understate the correlation.
    sample = variants[variants.sampled & (variants.problem == "") & ~((variants.eaf - 0.5).abs() > 0.49)]
    order = sample.sort_values(["chromosome", "position", "line"]).index
    z = pd.DataFrame({name: trait.beta / trait.se for name, trait in work.traits.items()}).loc[order]
    for first, second in combinations(names, 2) if wanted else ():
        both = z[[first, second]].dropna()
        if len(both) < FEWEST_VARIANTS or both[first].abs().median() >= 2:
            work.steps.append(
                f"Too few unselected variants to estimate the overlap of {first} and {second}: rho = 0 was assumed."
            )
            continue
        overlap = estimate_overlap(both[first].to_numpy(), both[second].to_numpy())
        correlation.loc[first, second] = correlation.loc[second, first] = overlap.rho
        step = (
            f"Estimated rho, the error correlation of {first} and {second}, as {overlap.estimate:.3f} "
            f"(SE {overlap.se:.3f}) from {overlap.variants:,} variants; used {overlap.rho:g}."
        )
        work.steps.append(step)
        if overlap.se > _PRECISE_RHO:
            work.warnings.append(f"{step} That is imprecise: give --rho if you know how far the samples overlap.")
    return correlation


def _obstacles(work: _Work) -> pd.Series:
    """Why each live variant can't be used with all the traits; ``""`` if it can."""
    obstacle = pd.Series("", work.live.index, dtype="str")
    for name, trait in work.traits.items():
        found = trait.loc[obstacle.index]
        where = f"the {name}" if name in ("exposure", "outcome") else name
        reason = (f"in {where}: " + found.reason).mask(found.reason == ABSENT, f"not in {where}")
        obstacle = obstacle.mask(found.sign == 0, reason)
    return obstacle


def _choose(work: _Work, outcome: Layout, *, from_scan: bool) -> None:
    """Leave one usable variant for each independent signal."""
    obstacle, panel, settings = _obstacles(work), work.panel, work.settings
    blocked = obstacle.index[obstacle != ""]
    if panel is None:
        # Dropping these first lets the next strongest variant stand for a signal.
        work.drop(blocked, obstacle)
        _thin_by_distance(work, from_scan=from_scan)
        return
    unknown = work.live[work.live.panel_row < 0]
    if from_scan or settings.correlated:
        work.drop(unknown.index, "not in the reference panel with these alleles")
    elif len(unknown):
        work.warnings.append(f"{panel.name} lacks {listing(unknown.label)}: kept, but not checked for LD.")
    if settings.correlated:
        work.drop(blocked, obstacle)
        _drop_unsigned(work, panel)
    if settings.clump:
        _clump_on_panel(work, panel, obstacle)
    lacking = work.live.index.intersection(blocked)
    if settings.proxy_r2 is not None:
        lacking = lacking.difference(_use_proxies(work, panel, outcome, lacking, settings.proxy_r2))
    work.drop(lacking, obstacle)


def _thin_by_distance(work: _Work, *, from_scan: bool) -> None:
    live, settings = work.live, work.settings
    if not (from_scan and settings.clump):
        if (close := has_neighbour(live)).any():
            work.warnings.append(
                f"{listing(live.label[close])} lie within {NEIGHBOURHOOD // 1000} kb of one another and were taken as "
                "independent. Give --reference to check their LD."
            )
        return
    unplaced = live[~placed(live)]
    if len(unplaced) == len(live) > 1:
        if len(work.variants) > len(work.variants[work.variants.candidate]):
            raise InputError(
                f"{work.source.name} has no positions, so its variants can't be clumped. Give --reference, or "
                "--no-clump if they are independent."
            )
        work.warnings.append(f"{work.source.name} has no positions, so its variants were taken as independent.")
        return
    work.drop(unplaced.index[: None if len(live) > 1 else 0], "no position to clump by")
    live = work.live
    leads = clump(live, 1000 * settings.clump_kb).lead
    _drop_followers(work, leads, f"within {settings.clump_kb:,g} kb of a stronger variant")
    step = f"Clumped by distance alone, within {settings.clump_kb:,g} kb: {counted(len(work.live), 'variant')} left."
    work.steps.append(step)
    work.warnings.append(f"{step} Give --reference to clump on LD, which keeps independent signals that lie closer.")


def _drop_followers(work: _Work, leads: pd.Series, reason: str) -> None:
    followers = leads[leads != leads.index]
    work.drop(followers.index, reason, "led by " + work.variants.label[followers].set_axis(followers.index))


def _clump_on_panel(work: _Work, panel: Panel, obstacle: pd.Series) -> None:
    """Clump as PLINK does. An unusable lead gives way to a close follower, which has estimates of its own."""
    settings, live = work.settings, work.live[work.live.panel_row >= 0]
    clumps = clump(live, 1000 * settings.clump_kb, panel, settings.r2)
    work.steps.append(
        f"Clumped at r2 < {settings.r2:g} within {settings.clump_kb:,g} kb on "
        f"{len(panel.genotypes.people):,} people of {panel.name}: {counted(clumps.lead.nunique(), 'clump')}."
    )
    _drop_followers(work, clumps.lead, "in LD with a stronger variant")
    if settings.proxy_r2 is None:
        return
    usable = obstacle[clumps.index] == ""
    able = clumps[usable & ~usable[clumps.lead].to_numpy() & (clumps.r2 >= settings.proxy_r2)]
    able = able.join(live[["strength", "label"]]).sort_values(["strength", "label"], ascending=[False, True])
    stand_ins = able.drop_duplicates("lead")
    work.drop(stand_ins.index, "", "")
    by_lead = stand_ins.set_index("lead")
    work.drop(
        by_lead.index, obstacle, "replaced by " + by_lead.label + by_lead.r2.map(" (r2 {:.2f})".format).astype("str")
    )
    if len(stand_ins):
        work.steps.append(f"Replaced {counted(len(stand_ins), 'lead')} by a variant of its clump in close LD.")


def _use_proxies(work: _Work, panel: Panel, outcome: Layout, lacking: pd.Index, least_r2: float) -> pd.Index:
    """Give these variants a proxy's outcome estimate where possible, and return those that got one."""
    exposed = np.all([t.sign[lacking] != 0 for name, t in work.traits.items() if name != "outcome"], axis=0)
    leads = work.variants.loc[lacking[exposed]].query("panel_row >= 0")
    if leads.empty:
        return leads.index
    found = proxy_estimates(
        leads,
        work.live.panel_row,
        outcome,
        panel,
        least_r2=least_r2,
        strand=work.strand(),
        trust_positions=not work.panel_build_differs,
    )
    if len(found):
        work.traits["outcome"].update(found.assign(sign=1, reason=found.r2.map("proxy, r2 {:.2f}".format)))
        work.variants.loc[found.index, "proxy"] = found.proxy
        work.steps.append(f"Took the outcome estimate of {counted(len(found), 'variant')} from a proxy.")
    return found.index


def _drop_unsigned(work: _Work, panel: Panel) -> None:
    if len(live := work.live):
        found = panel.signs(live, work.source.name, work.strand())
        work.drop(live.index[found.sign == 0], "in the reference panel: " + found.reason)
        work.variants["panel_sign"] = found.sign


def _ld_matrix(work: _Work, panel: Panel) -> pd.DataFrame | None:
    live = work.live
    if len(live) > MOST_CORRELATED:
        raise InputError(
            f"{len(live):,} correlated instruments are over the limit of {MOST_CORRELATED:,}. "
            "Give a smaller --clump-r2, --p-threshold or --region."
        )
    if len(live) < 2:
        return None
    rows = live.panel_row.to_numpy()
    chromosome = panel.variants(rows).chromosome.to_numpy()
    # Between chromosomes, a panel's correlations are only noise.
    matrix = panel.correlations(rows) * np.outer(live.panel_sign, live.panel_sign) * (chromosome[:, None] == chromosome)
    work.steps.append(f"Computed the instruments' signed LD matrix from {panel.name}.")
    return labelled_ld(live.assign(variant=live.label), matrix)


def _screen(work: _Work, layout: Layout, first: Candidates) -> None:
    """Drop the instruments that are associated with another trait."""
    live, p = work.live, work.settings.screen_p
    if live.empty:
        return
    found = _matched(work, live, read_wanted(layout, live), first, "irrelevant")
    z = (found.beta / found.se).abs()
    name = layout.trait_name or layout.name
    failed = live.index[z >= z_from_log_p(np.log(p))]
    work.drop(failed, f"associated with {name} at p < {p:g}", z.map("|z| = {:.1f}".format))
    work.steps.append(f"Screened against {name} at p < {p:g}: {counted(len(failed), 'variant')} dropped.")
    if z.isna().any():
        work.warnings.append(f"{layout.name} has no estimate for {listing(live.label[z.isna()])}: kept, unscreened.")


def _loss_warnings(lost: pd.DataFrame) -> list[str]:
    """Losses that the user can or should do something about."""
    lost = lost[~lost.detail.str.startswith("replaced")]
    warnings = []
    for reasons, advice in (
        (
            (alleles.NO_FREQUENCY, alleles.NEAR_HALF),
            "as palindromic with no telling frequency. If all the files are on one strand, --same-strand keeps them.",
        ),
        ((CLASH,), "because the files' allele frequencies clash: an allele may be mislabelled."),
        ((CONFLICT,), "for being listed more than once with different estimates."),
    ):
        if len(names := lost.label[lost.problem.str.endswith(reasons)].unique()):
            warnings.append(f"Dropped {counted(len(names), 'variant')} ({listing(names, 3)}) {advice}")
    return warnings


def _table(work: _Work, correlation: pd.DataFrame) -> pd.DataFrame:
    live = work.live
    table = live[["label", "chromosome", "position", "effect_allele", "other_allele", "eaf"]]
    table = table.rename(columns={"label": "variant"}).astype({"position": "Int64"})
    for name, trait in work.traits.items():
        table = table.join(trait[["beta", "se", "n"]].add_suffix(f"_{name}"))
    if len(correlation) == 2:
        table["rho"] = correlation.iloc[0, 1]
    outcome = work.traits["outcome"]
    return table.assign(eaf_outcome=outcome.eaf, alignment=outcome.reason, proxy=live.proxy).reset_index(drop=True)
