"""The draws of a robust fit saved in format 1, as those of today's parameters that give the same likelihood."""

import numpy as np

from bayesmr.arrays import Floats

_NO_OUTLIERS = 1e-200  # Not 0, as they keep the densities from underflowing.


def migrated(draws: dict[str, Floats]) -> dict[str, Floats]:
    if "invalid_odds" not in draws:
        return draws
    share, ratio = draws["invalid_share"], np.hypot(1, np.exp(draws["invalid_log_spread"]))
    lean = draws["imbalance"] * np.hypot(draws["tau_direct"], 4.5 * share)
    return draws | {
        "invalid_fraction": share * (1 + ratio) / ratio,
        "invalid_shift": draws["invalid_shift"] / np.sqrt(ratio),
        "imbalance": lean / draws["tau_direct"],
        "mild_lean": np.zeros_like(share),
        "shared_lean": np.zeros_like(share),
        "outlier_share": np.full_like(share, _NO_OUTLIERS),
    }
