"""What a regional effect rests on."""

import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import counted
from bayesmr.inference.verdict import Finding
from bayesmr.mr.evidence import STRENGTH, shared_pleiotropy_findings

_LIKELY, _POSSIBLE = 0.9, 0.1


def signal_findings(signals: pd.DataFrame, effect: Floats) -> list[Finding]:
    """``signals`` are the exposure's, the strongest first."""
    (estimate, _, lower, upper), first = effect, signals.iloc[0]
    if first.probability < 0.5:
        text = (
            f"The region has no signal for the exposure to serve as an instrument (its strongest variant has z = "
            f"{first.z:.1f}). Check the region and its genome build."
        )
        return [Finding(STRENGTH, "failed", text)]
    text = f"The exposure has {counted(len(signals), 'signal')}, and the strongest has F = {first.z**2:,.0f}."
    findings = [Finding(STRENGTH, "passed" if first.probability > _LIKELY else "warning", text)]
    if len(signals) > 1:
        return findings + shared_pleiotropy_findings(estimate, lower, upper)
    text = (
        "The answer rests on one signal. A single shared variant can't separate cause from pleiotropy: it may reach "
        "the outcome through another gene or trait."
    )
    return [*findings, Finding("Single signal", "warning" if lower * upper > 0 else "note", text)]


def direct_finding(chance: float, likeliest: str) -> Finding:
    """``chance`` is that of some variant's acting on the outcome directly."""
    if chance < _POSSIBLE:
        return Finding(
            "Direct effects", "passed", f"The region shows no other path to the outcome (probability {chance:.2f})."
        )
    text = (
        f"A variant near {likeliest} {'reaches' if chance > _LIKELY else 'may reach'} the outcome by another path "
        f"(probability {chance:.2f}). The estimate allows for that; a ratio or IVW would not."
    )
    return Finding("Direct effects", "warning", text)
