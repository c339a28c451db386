"""From two GWAS files to `MRData`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmr.errors import InputError, check_choice
from bayesmr.files import hashes_by_name
from bayesmr.genotypes.io.sources import GenotypeSource
from bayesmr.mr.data.direction import steiger
from bayesmr.mr.data.ld import ALL_POSITIVE, LDSource
from bayesmr.mr.data.single import ODDS_RATIO_SIDES, read_mr
from bayesmr.mr.data.types import MRData, check_rho, ledger
from bayesmr.sumstats.files.gwas import GWASSource, as_gwas
from bayesmr.sumstats.harmonise.result import Harmonised
from bayesmr.sumstats.harmonise.run import harmonise_table


def harmonise(
    exposure: GWASSource,
    outcome: GWASSource,
    *,
    reference: GenotypeSource | None = None,
    screen: GWASSource | Sequence[GWASSource] = (),
    steiger_filter: bool = False,
    rho: float | None = None,
    ld: LDSource | None = None,
    selection: float | str | None = None,
    outcome_scale: str | None = None,
    case_fraction: float | None = None,
    odds_ratios: str | None = None,
    per: float | str = 1.0,
    exposure_name: str | None = None,
    outcome_name: str | None = None,
    **settings: Any,
) -> MRData:
    """Choose instruments from an exposure's GWAS, and align an outcome's GWAS to them.

    The result's ``dropped`` says why each candidate was lost, and its ``notes`` what was done.

    Parameters
    ----------
    exposure, outcome
        Whole GWAS files or short lists: paths, DataFrames, or `GWAS` objects that say more about them.
    reference
        Genotypes of the same ancestry, such as a PLINK prefix, for clumping, proxies and LD.
    screen
        Other traits. Instruments associated with any of them are dropped.
    steiger_filter
        Drop instruments that explain more of the outcome than of the exposure.
    rho, ld, selection, outcome_scale, case_fraction, odds_ratios, per, exposure_name, outcome_name
        As for `read_mr`. By default rho is estimated from the two files, ``selection`` is the threshold that was
        applied, and the scale is the one that the outcome file shows, if any.
    **settings
        ``p_threshold``, ``clump``, ``clump_r2``, ``clump_kb``, ``region``, ``proxy_r2``, ``screen_p`` and
        ``same_strand``: see `bayesmr.sumstats.harmonise.settings.Settings`.
    """
    if isinstance(exposure, list | tuple | dict):
        raise InputError("harmonise takes one exposure. For several, use harmonise_table and a multivariable model.")
    check_choice("odds_ratios", odds_ratios, [None, *ODDS_RATIO_SIDES])
    if rho is not None:
        check_rho(rho)
    if ld is not None and reference is None:
        settings.setdefault("clump", False)
    sides = {"exposure": as_gwas(exposure), "outcome": as_gwas(outcome)}
    if odds_ratios is not None:
        sides = {side: replace(gwas, odds_ratios=odds_ratios in (side, "both")) for side, gwas in sides.items()}
    found = harmonise_table(
        sides["exposure"], sides["outcome"], reference=reference, screen=screen, estimate_rho=rho is None, **settings
    )
    outcome_scale, case_fraction = found_outcome_scale(found, outcome_scale, case_fraction)
    data = read_mr(
        found.table.drop(columns=["eaf_outcome", "position"]),  # Both have been judged already.
        rho=rho,
        ld=found.ld if ld is None else ld,
        selection=found.p_threshold if selection is None else selection,
        outcome_scale=outcome_scale,
        case_fraction=case_fraction,
        odds_ratios="neither",
        per=per,
        exposure_name=exposure_name or found.trait_names["exposure"],
        outcome_name=outcome_name or found.trait_names["outcome"],
    )
    data = replace(
        data,
        dropped=pd.concat([found.dropped[["variant", "reason"]], data.dropped], ignore_index=True),
        notes=(*found.steps, *data.notes),
        warnings=(*found.warnings, *(x for x in data.warnings if ld is not None or x != ALL_POSITIVE)),
        input_hashes=hashes_by_name(found.inputs) | data.input_hashes,
        input_paths=found.inputs + data.input_paths,
    )
    return _with_direction(data, "exposure" in found.log_odds, steiger_filter)


def found_outcome_scale(
    found: Harmonised, stated: str | None, case_fraction: float | None
) -> tuple[str | None, float | None]:
    """The user's word, checked against and completed by what the outcome file shows."""
    word = (stated or "").lower()
    if "outcome" in found.log_odds:
        if case_fraction is not None or word.startswith(("linear", "continuous")):
            raise InputError("The outcome file holds log odds ratios already. Leave out its scale and case fraction.")
        return stated or "log-odds", None
    if found.case_fraction is not None and not word.startswith("continuous"):
        return None, case_fraction or found.case_fraction
    if "outcome" in found.linear and word.startswith("log"):
        raise InputError(
            "The outcome file comes from a linear model, so its effects are not log odds. Give the share of cases "
            "(--case-fraction) in place of the scale, and they are converted."
        )
    return stated, case_fraction


def _with_direction(data: MRData, exposure_log_odds: bool, steiger_filter: bool) -> MRData:
    try:
        direction = steiger(data, exposure_log_odds=exposure_log_odds)
    except InputError as error:
        if steiger_filter:
            raise InputError(f"{error} For files, use --exposure-n and --outcome-n, or GWAS(sample_size=).") from error
        sizes_known = data.table.reindex(columns=["n_exposure", "n_outcome"]).notna().any().all()
        return replace(data, warnings=(*data.warnings, str(error))) if sizes_known else data
    if direction.forward:
        data = replace(data, notes=(*data.notes, str(direction)))
    else:
        data = replace(data, warnings=(*data.warnings, str(direction)))
    forward = direction.variants["forward"].to_numpy()
    if not steiger_filter or forward.all():
        return data
    if not forward.any():
        raise InputError(f"Steiger filtering leaves no instrument. {direction}")
    reason = "explains more of the outcome than of the exposure (Steiger)"
    lost = ledger([(name, reason) for name in data.table["variant"][~forward]])
    return replace(data.subset(forward), dropped=pd.concat([data.dropped, lost], ignore_index=True))
