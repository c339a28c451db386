"""Clumping: the strongest variant leads, and takes the unclaimed variants that it tags."""

import numpy as np
import pandas as pd

from bayesmr.sumstats.ld.panel import Panel, haplotype_r2


def clump(variants: pd.DataFrame, window: float, panel: Panel | None = None, r2: float = 0.0) -> pd.DataFrame:
    """Each variant's ``lead``, as an index label, and its ``r2`` with it.

    ``variants`` has the columns label, strength, chromosome and position or, with a panel, panel_row. A lead takes
    the variants less than ``window`` base pairs away that have at least ``r2`` with it; without a panel, all of them.
    """
    places = variants if panel is None else panel.variants(variants.panel_row.to_numpy()).set_axis(variants.index)
    ranked = variants.assign(chromosome=places.chromosome, position=places.position.fillna(0))
    ranked = ranked.sort_values(["strength", "label"], ascending=[False, True]).assign(rank=np.arange(len(ranked)))
    clumps = pd.DataFrame({"lead": variants.index, "r2": np.nan}, variants.index)
    for _, group in ranked.sort_values("position").groupby("chromosome"):
        position = group.position.to_numpy()
        bits = None if panel is None else panel.bits(group.panel_row.to_numpy())
        leads, linkage = np.full(len(group), -1), np.full(len(group), np.nan)
        for lead in np.argsort(group["rank"].to_numpy()):
            if leads[lead] >= 0:
                continue
            leads[lead] = lead
            start = np.searchsorted(position, position[lead] - window, "right")
            near = start + np.flatnonzero(leads[start : np.searchsorted(position, position[lead] + window)] < 0)
            if bits is not None and len(near):
                linkage[near] = haplotype_r2(bits[lead], bits[near])
                near = near[linkage[near] >= r2]
            leads[near] = lead
        clumps.loc[group.index, "lead"] = group.index[leads]
        clumps.loc[group.index, "r2"] = np.where(leads == np.arange(len(group)), 1.0, linkage)
    return clumps
