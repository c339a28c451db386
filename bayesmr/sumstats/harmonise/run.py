"""From GWAS files to a table of instruments: choose, look up, align, clump and screen."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import InputError, counted, listing
from bayesmr.genotypes.io.sources import GenotypeSource
from bayesmr.sumstats.files.gwas import GWAS, GWASSource, as_gwas, as_several, named_exposures
from bayesmr.sumstats.files.layout import Layout, check_complete, open_layout
from bayesmr.sumstats.harmonise.candidates import find_candidates, mostly_associated
from bayesmr.sumstats.harmonise.choosing import choose, ld_matrix
from bayesmr.sumstats.harmonise.gathering import look_up, place_in_panel, pool, screen_against
from bayesmr.sumstats.harmonise.overlap import FEWEST_VARIANTS, PRECISE_SE, estimate_overlap
from bayesmr.sumstats.harmonise.result import Harmonised
from bayesmr.sumstats.harmonise.settings import Settings
from bayesmr.sumstats.harmonise.state import Work
from bayesmr.sumstats.ld.panel import open_panel
from bayesmr.sumstats.variants import alleles
from bayesmr.sumstats.variants.matching import CLASH, CONFLICT

KEPT = "kept as instruments"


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
    work = Work(settings, None if reference is None else open_panel(reference), next(iter(layouts.values())))

    found = [find_candidates(layouts[name], settings, has_panel=work.panel is not None) for name in exposures]
    counts = pool(work, found)
    thresholds = [candidates.p_threshold for candidates in found if candidates.p_threshold is not None]
    if work.panel is not None:
        place_in_panel(work, work.panel)
    if len(exposures) == 1:
        work.traits[next(iter(exposures))] = work.variants[["beta", "se", "eaf", "n"]].assign(sign=1, reason="")
    readings = {name: candidates.reading for name, candidates in zip(exposures, found, strict=True)}
    readings |= {name: look_up(work, name, layout) for name, layout in layouts.items() if name not in work.traits}
    correlation = _error_correlation(work, estimate_rho)
    choose(work, layouts["outcome"], from_scan=bool(thresholds))
    for layout in screen_layouts:
        screen_against(work, layout)
    ld = ld_matrix(work, work.panel) if work.panel is not None and settings.correlated else None

    candidates = work.variants[work.variants.candidate]
    lost = candidates[candidates.problem != ""]
    counts += Counter(lost.problem.value_counts().to_dict())
    if work.live.empty:
        why = "; ".join(f"{reason} ({listing(rows.label, 3)})" for reason, rows in lost.groupby("problem"))
        raise InputError(" ".join([f"No instrument is left: {why}.", *work.warnings, *_loss_warnings(lost)]))
    everything = [*layouts.values(), *screen_layouts]
    paths = [layout.stream.path for layout in everything if layout.stream.path]
    paths += [Path(layout.gwas.alleles).resolve() for layout in everything if layout.gwas.alleles]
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
        log_odds=frozenset(name for name, reading in readings.items() if reading.log_odds),
        linear=frozenset(name for name, layout in layouts.items() if layout.format.linear),
        case_fraction=readings["outcome"].case_fraction,
        inputs=tuple(dict.fromkeys([*paths, *(work.panel.genotypes.sources if work.panel else ())])),
    )


def _opened(gwas: GWAS, side: str) -> Layout:
    layout = open_layout(gwas, side)
    check_complete(layout)
    return layout


def _error_correlation(work: Work, wanted: bool) -> pd.DataFrame:
    names, unknown = list(work.traits), []
    correlation = pd.DataFrame(np.eye(len(names)), names, names)
    variants = work.variants
    # Rare variants' z-scores are far from normal, and understate the correlation.
    sample = variants[variants.sampled & (variants.problem == "") & ~((variants.eaf - 0.5).abs() > 0.49)]
    order = sample.sort_values(["chromosome", "position", "line"]).index
    z = pd.DataFrame({name: trait.beta / trait.se for name, trait in work.traits.items()}).loc[order]
    for first, second in combinations(names, 2) if wanted else ():
        both = z[[first, second]].dropna()
        if len(both) < FEWEST_VARIANTS or mostly_associated(both[first]):
            unknown.append(f"{first} and {second}")
            continue
        overlap = estimate_overlap(both[first].to_numpy(), both[second].to_numpy())
        correlation.loc[first, second] = correlation.loc[second, first] = overlap.rho
        step = (
            f"Estimated rho, the error correlation of {first} and {second}, as {overlap.estimate:.3f} "
            f"(SE {overlap.se:.3f}) from {overlap.variants:,} variants; used {overlap.rho:g}."
        )
        work.steps.append(step)
        if overlap.se > PRECISE_SE:
            work.warnings.append(f"{step} That is imprecise: give --rho if you know how far the samples overlap.")
    if unknown:
        work.steps.append(f"Too few unselected variants to estimate sample overlap: rho = 0 for {listing(unknown, 6)}.")
    return correlation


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


def _table(work: Work, correlation: pd.DataFrame) -> pd.DataFrame:
    live = work.live
    table = live[["label", "chromosome", "position", "effect_allele", "other_allele", "eaf"]]
    table = table.rename(columns={"label": "variant"}).astype({"position": "Int64"})
    for name, trait in work.traits.items():
        table = table.join(trait[["beta", "se", "n"]].add_suffix(f"_{name}"))
    if len(correlation) == 2:
        table["rho"] = correlation.iloc[0, 1]
    outcome = work.traits["outcome"]
    return table.assign(eaf_outcome=outcome.eaf, alignment=outcome.reason, proxy=live.proxy).reset_index(drop=True)
