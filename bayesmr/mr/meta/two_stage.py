"""The usual meta-analysis, for comparison: IVW within each study, then DerSimonian and Laird across them."""

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.inference.optimise import Z_95
from bayesmr.mr.classical import Estimate, inverse_variance_mean, regress
from bayesmr.mr.data.meta import StudyData
from bayesmr.mr.meta.arrays import Grid


def study_estimates(data: StudyData) -> pd.DataFrame:
    """Each study's fixed-effect IVW. Where it has no exposure estimate, the other studies' pooled one stands in."""
    grid = Grid.of(data)
    x, weights = np.where(np.isnan(grid.x), grid.pooled_exposure()[0], grid.x), np.nan_to_num(grid.sy**-2.0)
    information = np.sum(weights * x**2, axis=1)
    information[information == 0] = np.nan
    estimate, se = np.nansum(weights * x * grid.y, axis=1) / information, information**-0.5
    columns = {
        "exposure_variants": np.isfinite(grid.x).sum(axis=1),
        "outcome_variants": np.isfinite(grid.y).sum(axis=1),
        "ivw": estimate,
        "ivw_se": se,
        "ivw_lower": estimate - Z_95 * se,
        "ivw_upper": estimate + Z_95 * se,
    }
    return pd.DataFrame(columns, index=pd.Index(data.studies, name="study"))


def pool(estimate: Floats, se: Floats, *, random: bool) -> Estimate:
    """Inverse-variance pooling; ``random`` adds DerSimonian and Laird's moment estimate of tau^2 to each variance."""
    _, _, spread = regress(1 / se[:, None], estimate / se)
    weights = se**-2.0
    excess = max(spread["q"] - spread["df"], 0) if random else 0
    tau = np.sqrt(excess / (weights.sum() - weights @ weights / weights.sum())) if excess else 0.0
    mean, error = inverse_variance_mean(estimate, np.hypot(se, tau))
    method = f"Two-stage, {'random effects' if random else 'fixed effect'}"
    return Estimate(method, float(mean), float(error), spread | {"tau": float(tau)})


def two_stage(data: StudyData) -> pd.DataFrame:
    """The fixed-effect and random-effects answers. Both take the exposure estimates as exact and the studies' errors
    as independent, so with weak instruments or shared pleiotropy their intervals are too narrow."""
    estimate, se = study_estimates(data)[["ivw", "ivw_se"]].dropna().to_numpy().T
    found = [pool(estimate, se, random=random) for random in (False, True)]
    rows = [[*each.row, *(each.details[name] for name in ("tau", "q", "df", "p", "i2"))] for each in found]
    columns = ["estimate", "se", "lower", "upper", "tau", "q", "df", "q_p", "i2"]
    return pd.DataFrame(rows, pd.Index([each.method for each in found], name="method"), columns)


def leave_each_out(data: StudyData) -> pd.DataFrame:
    """The random-effects answer without each study's estimate in turn."""
    studies = study_estimates(data)[["ivw", "ivw_se"]].dropna()
    rows = [pool(*np.delete(studies.to_numpy(), row, axis=0).T, random=True).row for row in range(len(studies))]
    return pd.DataFrame(rows, studies.index.rename("without"), ["estimate", "se", "lower", "upper"])
