"""The maximum of the regional likelihood, and the classical estimators that stand beside it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmr.arrays import HALF_CHI_SQUARE_95
from bayesmr.inference.optimise import curvature
from bayesmr.inference.results import ESTIMATE_COLUMNS
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program
from bayesmr.mr.classical import Estimate, ivw
from bayesmr.mr.data.ld import with_ld
from bayesmr.mr.data.region import RegionData
from bayesmr.mr.data.types import MRData
from bayesmr.mr.profile import Maximum, Profile
from bayesmr.sumstats.estimates import GENOME_WIDE_Z
from bayesmr.sumstats.harmonise.state import REGION_R2


def maximum_likelihood(program: Program, backend: str, unit: float, rough_se: float) -> Maximum:
    """The configurations stay summed over, with their priors, as random effects would be."""
    profile = Profile(replace(program, parameters=(Parameter("effect", Prior("Flat")),)), backend, unit)
    information = curvature(profile.density, np.array([profile.estimate]), np.array([rough_se]))[0, 0]
    se = float(information**-0.5) if information > 0 else np.inf
    return Maximum(profile.estimate, se, profile.within(HALF_CHI_SQUARE_95))


def usual_estimates(data: RegionData) -> pd.DataFrame:
    """The strongest variant's ratio, and IVW over the significant variants, clumped, with their LD."""
    assert data.ld is not None
    x, sx, y, sy = data.arrays
    strength = np.abs(x / sx)
    lead, waiting, kept = int(np.argmax(strength)), strength > GENOME_WIDE_Z, []
    while waiting.any():
        kept.append(int(np.argmax(strength * waiting)))
        waiting &= data.ld.rows(kept[-1:])[0] ** 2 < REGION_R2
    ratio = Estimate("Lead variant's ratio", y[lead] / x[lead], sy[lead] / abs(x[lead]))
    found = [(ratio, f"At {data.table['variant'].iloc[lead]}.")]
    if len(kept) > 1:
        clumped = with_ld(MRData(table=data.table.iloc[kept].reset_index(drop=True)), data.ld.rows(kept)[:, kept])
        note = f"{len(clumped)} variants with p < 5e-8, clumped at r2 < {REGION_R2}."
        found.append((replace(ivw(clumped), method="Correlated IVW"), note))
    rows = [[each.method, *each.row, each.p, note] for each, note in found]
    return pd.DataFrame(rows, columns=["method", *ESTIMATE_COLUMNS, "p", "note"]).set_index("method")
