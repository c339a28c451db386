"""Each variant's own quantities, recovered after sampling, and new data drawn from the model."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from bayesmr.arrays import Floats
from bayesmr.inference.program import Values
from bayesmr.inference.sampling import draw_batches
from bayesmr.mr.single import likelihood
from bayesmr.mr.single.arrays import Instruments


def batches(instruments: Instruments, parameters: Values, most: int | None = None) -> Iterator[Values]:
    cells = instruments.arrays["log_density_x"].size
    return (instruments.arrays | batch for batch in draw_batches(parameters, cells, most))


def pointwise_log_likelihood(instruments: Instruments, parameters: Values, pleiotropy: str) -> Floats:
    terms = np.concatenate([likelihood.log_likelihood(np, v, pleiotropy) for v in batches(instruments, parameters)])
    return instruments.in_table_order(terms).reshape(*parameters["effect"].shape, -1)


def variant_means(instruments: Instruments, parameters: Values, pleiotropy: str) -> dict[str, Floats]:
    """Posterior means and SDs of xi and the direct effect, and the probability of being invalid."""
    sums, count = np.zeros((5, len(instruments.order))), 0
    for v in batches(instruments, parameters, most=1000):
        parts, _ = likelihood.joint(np, v, pleiotropy)
        total = sum(parts[1:], parts[0]).sum(axis=-2, keepdims=True)
        shrinkage = v["shrinkage"][:, None]
        for invalid, (part, group) in enumerate(zip(parts, likelihood.groups(np, v, pleiotropy), strict=True)):
            mean, variance, slope = likelihood.conditional(v, group)
            pull = (v["zy"] - mean) / variance
            bias, scatter = group.bias[:, None, None] * v["se_ratio"], group.direct_variance[:, None, None]
            # Both are normal given zx, so zy updates each through its covariance with zy.
            u, u_covariance = shrinkage * (v["zx"] + slope * pull), shrinkage * slope
            direct, direct_covariance = bias * u + scatter * pull, bias * u_covariance + scatter
            u_square = u**2 + shrinkage - u_covariance**2 / variance
            direct_square = direct**2 + bias**2 * shrinkage + scatter - direct_covariance**2 / variance
            for row, moment in enumerate([u, u_square, direct, direct_square, invalid]):
                sums[row] += (part / total * moment).sum(axis=(0, 1))
        count += len(v["effect"])
    u, u_square, direct, direct_square, invalid_share = sums / count
    columns = {"xi": instruments.sign * instruments.sx * u, "xi_sd": instruments.sx * np.sqrt(np.abs(u_square - u**2))}
    if pleiotropy != "none":
        columns["direct_effect"] = instruments.sign * instruments.sy * direct
        columns["direct_effect_sd"] = instruments.sy * np.sqrt(np.abs(direct_square - direct**2))
    if pleiotropy == "robust":
        columns["p_invalid"] = invalid_share
    return {name: instruments.in_table_order(values) for name, values in columns.items()}


def predict(
    instruments: Instruments, parameters: Values, pleiotropy: str, rng: np.random.Generator, *, new_exposure: bool
) -> tuple[Floats, Floats]:
    """X and Y for each draw and variant. X is drawn afresh, selection included, or else kept as observed."""
    xs, ys = [], []
    thresholds = instruments.selection.threshold * instruments.selection.chosen[instruments.order]
    for v in batches(instruments, parameters):
        shape = (len(v["effect"]), len(instruments.order))
        log_weights = likelihood.log_scale_weights(np, v)[..., None] + (0 if new_exposure else v["log_density_x"])
        scale = np.argmax(log_weights + rng.gumbel(size=(shape[0], len(v["shrinkage"]), shape[1])), axis=1)
        zx = np.broadcast_to(v["zx"], shape)
        if new_exposure:
            sd = (1 - v["shrinkage"][scale]) ** -0.5
            zx = sd * ndtri(rng.random(shape) * ndtr(-thresholds / sd)) * rng.choice([-1, 1], shape)
        groups = likelihood.groups(np, v, pleiotropy)
        outcomes = []
        for group in groups:
            mean, variance, _ = likelihood.conditional({**v, "zx": zx[:, None]}, group)
            outcomes.append(
                rng.normal(*(np.take_along_axis(a, scale[:, None], 1)[:, 0] for a in (mean, variance**0.5)))
            )
        xs.append(zx)
        ys.append(np.where(rng.random(shape) < groups[0].share[:, None], outcomes[0], outcomes[-1]))
    x, y = (
        instruments.in_table_order(instruments.sign * se * np.concatenate(z)).reshape(*parameters["effect"].shape, -1)
        for z, se in [(xs, instruments.sx), (ys, instruments.sy)]
    )
    return x, y
