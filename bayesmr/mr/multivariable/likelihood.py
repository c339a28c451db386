"""The likelihood of several exposures: Burgess 2013, eq. 3, with a vector xi_k and Y_k centred on beta' xi_k.

Arrays end in the axes (exposure, variant). In units of each estimate's standard error, and rotated so that the
exposures' errors are independent, a variant's exposure estimates are w = u + noise, with u ~ N(0, L L') and L learned.
That covariance is what tells the model how weak each exposure's instruments are given the others.
"""

from typing import Any

from bayesmr.inference.specification.program import Values, complementary_error


def profile_log_likelihood(xp: Any, v: Values) -> Any:
    """-Q/2 with each xi_k at its best value. ``x`` and ``sx`` have a row for each exposure."""
    effect = v["effect"][..., None]
    spread = effect * v["sx"]
    between = (v["exposure_correlation"][:, :, None] * spread[..., None, :, :]).sum(axis=-2)
    variance = v["sy"] ** 2 + (spread * (between - 2 * v["rho"][:, None] * v["sy"])).sum(axis=-2)
    return -0.5 * (v["y"] - (effect * v["x"]).sum(axis=-2)) ** 2 / variance


def _times(matrix: Any, columns: Any) -> Any:
    """A matrix product as a sum, which compiles without BLAS."""
    return (matrix[..., None] * columns[..., None, :, :]).sum(axis=-2)


def covariance_root(xp: Any, v: Values) -> Any:
    """L."""
    entries = xp.concatenate([v["strength"], v["alignment"]], axis=-1)
    return (entries[..., None, None] * v["layout"]).sum(axis=-3)


def slopes(v: Values) -> Any:
    """Those of zy on u, given w."""
    return _times(v["rotation"].T, v["effect"][..., None] * v["se_ratio"]) - v["rho"][:, None]


def conditional(xp: Any, v: Values, exposures: int) -> tuple[Any, Any, Any]:
    """The log density of each variant's exposure estimates, and the mean and variance of zy given them."""
    root = covariance_root(xp, v)
    # (I + L L')^-1, by one Sherman-Morrison update for each column of L.
    precision, log_determinant = v["identity"], xp.zeros_like(root[..., 0, 0])
    for column in range(exposures):
        image = (precision * root[..., None, :, column]).sum(axis=-1)
        gain = 1 + (image * root[..., column]).sum(axis=-1)
        precision = precision - image[..., None] * image[..., None, :] / gain[..., None, None]
        log_determinant = log_determinant + xp.log(gain)
    noise = _times(precision, v["w"])
    # The chance of passing the threshold for some exposure, taking the exposures' chances as independent.
    sd = xp.sqrt(1 + (_times(v["rotation"], root) ** 2).sum(axis=-1))
    passing = complementary_error(xp, v["threshold"] / (sd * 2**0.5))
    selected = -xp.expm1(xp.log1p(-(1 - 1e-12) * passing).sum(axis=-1))
    log_density = (
        -0.5 * (v["w"] * noise).sum(axis=-2)
        - 0.5 * log_determinant[..., None]
        - xp.log(selected)[..., None] * v["chosen"]
    )

    slope = slopes(v)
    mean = (v["rho"][:, None] * v["w"] + slope * (v["w"] - noise)).sum(axis=-2)
    variance = 1 - (v["rho"] ** 2).sum() + (slope * (slope - _times(precision, slope))).sum(axis=-2)
    return log_density, mean, variance + v["tau_direct"][..., None] ** 2


def log_likelihood(xp: Any, v: Values, exposures: int) -> Any:
    log_density, mean, variance = conditional(xp, v, exposures)
    return v["constant"] + log_density - 0.5 * ((v["zy"] - mean) ** 2 / variance + xp.log(variance))


def coordinates(xp: Any, v: Values, exposures: int) -> tuple[dict[str, Any], float]:
    """The effects of related exposures are strongly correlated; the sampler moves in IVW's standard errors."""
    return {"effect": v["ivw"] + (v["ivw_root"] * v["effect"][..., None, :]).sum(axis=-1)}, 0.0
