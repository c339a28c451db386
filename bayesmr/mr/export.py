"""What the exports of the single-study and multivariable models share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesmr.inference.exported.distributions import observe_mixture
from bayesmr.inference.specification.program import Values
from bayesmr.mr.pleiotropy import OUTLIER_SDS, OUTLIER_WEIGHTS


def observe_outcome(v: Values, y: Any, sy: Any, added: Any, log_density_x: Any, parts: Sequence[Sequence[Any]]) -> None:
    """Observe the outcome estimates as a mixture of these parts, and of outliers if the model has them.

    A part is the log weight, mean and variance of zy, each with a row for each of its components. ``added`` is the
    user's term for the mean.
    """
    if "outlier_share" in v:
        log_weights = log_density_x + pt.log(v["outlier_share"]) + np.log(OUTLIER_WEIGHTS)[:, None]
        parts = [*parts, (log_weights, 0.0, OUTLIER_SDS[:, None] ** 2)]
    rows = [[pt.atleast_2d(x) for x in pt.broadcast_arrays(*map(pt.as_tensor, part))] for part in parts]
    log_weights, mean, variance = (pt.concatenate(each).T for each in zip(*rows, strict=True))
    mu, sigma = sy[:, None] * mean + added[:, None], sy[:, None] * pt.sqrt(variance)
    observe_mixture("beta_outcome", y, log_weights, mu, sigma, "variant")
