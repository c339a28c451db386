"""The same data under other estimators and other assumptions."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from bayesmr.errors import InputError
from bayesmr.mr.classical import Estimate, debiased_ivw, egger, ivw, weighted_median, weighted_mode
from bayesmr.mr.data.single import MRSource, as_mr_data
from bayesmr.mr.data.types import MRData
from bayesmr.mr.single.mle import maximum_likelihood

RHO_VALUES = (-0.4, -0.2, -0.1, 0.0, 0.1, 0.2, 0.4)


def compare_methods(data: MRSource, *, random_seed: int | None = None) -> pd.DataFrame:
    """The classical estimators side by side, with normal intervals. ``note`` says why one is absent or fragile."""
    data = as_mr_data(data)
    methods: dict[str, Callable[[MRData], Estimate]] = {
        "IVW, fixed effects": partial(ivw, model="fixed"),
        "IVW, random effects": ivw,
        "Debiased IVW": debiased_ivw,
        "MR-Egger": egger,
        "Weighted median": partial(weighted_median, random_seed=random_seed),
        "Weighted mode": partial(weighted_mode, random_seed=random_seed),
    }
    rows = []
    for name, method in methods.items():
        try:
            found = method(data)
        except InputError as reason:
            rows.append([*[np.nan] * 5, str(reason)])
        else:
            rows.append([*found.row, found.p, _egger_note(found, data) if name == "MR-Egger" else ""])
    return pd.DataFrame(rows, pd.Index(methods, name="method"), ["estimate", "se", "lower", "upper", "p", "note"])


def _egger_note(found: Estimate, data: MRData) -> str:
    note = f"Intercept {found.details['intercept']:.3g}, p = {found.details['intercept_p']:.2g}."
    if len(data) < 10:
        note += f" Normal limits; t on {len(data) - 2} df would be wider."
    if (data.arrays[0] == 0).any():
        note += " A variant with no exposure association has an arbitrary orientation."
    return note


def rho_sweep(data: MRSource, values: Iterable[float] = RHO_VALUES, *, pleiotropy: str = "balanced") -> pd.DataFrame:
    """The MLE for each correlation between the errors, as in Burgess 2013, Table 3, which gives Wald limits."""
    data = as_mr_data(data)
    rows = {}
    for rho in values:
        found = maximum_likelihood(data.with_rho(rho), overdispersion=pleiotropy != "none")
        rows[rho] = [*found.row, *Estimate("MLE", found.estimate, found.se).row[2:]]
    columns = ["estimate", "se", "lower", "upper", "wald_lower", "wald_upper"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="rho"), columns)
