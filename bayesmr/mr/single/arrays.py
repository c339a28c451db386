"""What the single-study model works out from the data alone: its arrays, and where its samplers start."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from bayesmr.arrays import Floats
from bayesmr.inference.specification.program import Program, Values
from bayesmr.mr.classical import weighted_quantile
from bayesmr.mr.data.types import MRData
from bayesmr.mr.selection import Selection
from bayesmr.mr.whitening import independent

# A scale that is this rare among reported variants, against the commonest, is left out of the grid.
_RAREST_SCALE = 1e-3
# For the sampler alone: the precision that an invalid variant lends to their shift, and the count at which more
# variants stop adding to it.
_INFORMATION_A_VARIANT = 0.6
_MOST_INFORMATIVE_VARIANTS = 100


@dataclass(frozen=True)
class Instruments:
    """The variants in an order and coding of their own, so that neither can change a seeded result."""

    arrays: dict[str, Any]
    order: np.ndarray
    """Which row of the table each stands for."""
    sign: Floats
    sx: Floats
    sy: Floats
    selection: Selection
    """In the table's order."""
    variances: Floats
    """The grid of variances of zx."""

    def in_table_order(self, values: Floats) -> Floats:
        return values[..., np.argsort(self.order)]


def prepare(data: MRData) -> Instruments:
    x, sx, y, sy, rho, _ = independent(data)
    sign = np.where(x != 0, np.sign(x), np.where(y < 0, -1.0, 1.0))
    order = np.lexsort((rho, sy, sx, sign * y / sy, sign * x / sx))
    x, sx, y, sy, rho, sign = (values[order] for values in (x, sx, y, sy, rho, sign))
    zx, zy = sign * x / sx, sign * y / sy
    selection = Selection.of(data.selection, np.abs(data.arrays[0] / data.arrays[1]), data.table["variant"])
    if data.ld is not None:
        # Taking LD out can leave a variant weaker than the threshold that it passed.
        selection = selection.allowed_by(zx[np.argsort(order)])

    # V = 1 + (scale of u)^2. The steps are finer among weak variants, where shrinkage changes fastest.
    strong_steps = np.ceil(np.log(max(zx.max() ** 2, 32) / 16) / np.log(4))
    variances = np.append([1.0, 2.0, 4.0, 8.0], 32 * 4.0 ** np.arange(strong_steps))
    log_selected = _log_selected(variances, selection.threshold)
    # Scales that seldom pass the threshold are expected less often among reported variants, but the data can insist.
    expected = np.exp(0.5 * (log_selected - log_selected.max()))
    kept = expected > _RAREST_SCALE
    variances, expected = variances[kept], expected[kept]
    log_density_x = exposure_log_density(zx, variances, selection.threshold, selection.chosen[order])
    arrays = {
        "zx": zx,
        "zy": zy,
        "rho": rho,
        "se_ratio": sx / sy,
        "shrinkage": 1 - 1 / variances,
        "log_density_x": log_density_x - np.log(sx * sy),
        "strength_offset": np.log(expected[:-1] / np.cumsum(expected[::-1])[-2::-1]),
        "breaks_at": np.eye(len(variances), len(variances) - 1),
        "breaks_before": np.tri(len(variances), len(variances) - 1, -1),
        # The outcome SEs by which a slope of 1 moves a typical variant.
        "rms_exposure": np.sqrt(np.mean(np.maximum(zx**2, 1) * (sx / sy) ** 2)),
        "shift_information": _INFORMATION_A_VARIANT * min(len(zx), _MOST_INFORMATIVE_VARIANTS),
    }
    return Instruments(arrays, order, sign, sx, sy, selection, variances)


def exposure_log_density(zx: Any, variances: Floats, threshold: float, chosen: Any) -> Any:
    """The log density of each zx at each scale, given its selection, with the constant -log(2 pi) / 2 of zy."""
    normaliser = _log_selected(variances, threshold)[:, None] * chosen + np.log(2 * np.pi * np.sqrt(variances))[:, None]
    return -0.5 * zx**2 / variances[:, None] - normaliser


def _log_selected(variances: Floats, threshold: float) -> Floats:
    return np.log(2) + log_ndtr(-threshold / np.sqrt(variances))


def chain_start(program: Program, rng: np.random.Generator, chain: int) -> Values:
    """Chains start among different variants' ratios, so that a second mode shows up as disagreement.

    The numbers here and in `rough_posterior` are loose guesses, which affect speed but not the posterior.
    """
    level, shift = [(0.5, 0), (0.25, 4), (0.75, -4), (0.5, 0)][chain % 4]
    slope, se, scatter = _line(program.data, level)
    logit, logit_sd = _strengths(program.data)
    return {
        "effect": rng.normal(slope, se),
        "tau_direct": scatter * rng.lognormal(-0.5, 0.5),
        "imbalance": 0.0,
        "invalid_odds": rng.uniform(0.05, 0.5),
        "invalid_shift": rng.normal(shift),
        "invalid_log_spread": 1.0,
        "strength_logit": rng.normal(logit, logit_sd),
    }


def rough_posterior(program: Program) -> tuple[Floats, Floats, np.ndarray]:
    """A wide guess at each unconstrained coordinate's mean and SD, and which of them are tangled together."""
    slope, se, scatter = _line(program.data, 0.5)
    logit, logit_sd = _strengths(program.data)
    guesses = {
        "effect": (slope, 2 * se * scatter),
        "tau_direct": (0.6 * scatter, 0.6 * scatter),
        "imbalance": (0.0, 0.11),
        "invalid_odds": (0.2, 0.45),
        "invalid_shift": (0.0, 3 * np.sqrt(1 + program.data["shift_information"] / 8)),
        "invalid_log_spread": (1.1, 0.27),
        "strength_logit": (logit, logit_sd),
    }
    location = program.flatten({name: centre for name, (centre, _) in guesses.items()})
    scale = program.flatten({name: centre + step for name, (centre, step) in guesses.items()}) - location
    awkward = [parameter.name not in ("imbalance", "strength_logit") for parameter in program.parameters]
    return location, np.where(scale > 0, scale, 1), np.repeat(awkward, program.sizes)


def _line(v: Values, level: float) -> tuple[float, float, float]:
    """A weighted quantile of the ratios, the SE of a slope, and the residuals' robust SD."""
    x = np.maximum(v["zx"], 1) * v["se_ratio"]
    slope = weighted_quantile((v["zy"] / x)[None], x**2, level)[0]
    noise = np.hypot(1, slope * v["se_ratio"])
    scatter = max(1.0, 1.48 * float(np.median(np.abs(v["zy"] - slope * x) / noise)))
    return slope, float(1 / np.linalg.norm(x / noise)), scatter


def _strengths(v: Values) -> tuple[Floats, Floats]:
    """The stick-breaking logits and their SDs, from a few EM steps on the exposure estimates alone."""
    density = np.exp(v["log_density_x"] - v["log_density_x"].max(axis=0))
    counts = np.ones(len(density))
    for _ in range(12):
        counts = counts * (density @ (1 / (counts @ density))) + 0.4
    taken, left = counts[:-1], np.cumsum(counts[::-1])[-2::-1]
    logits = np.log(taken / left) - v["strength_offset"]
    return np.clip(logits, -8, 1.5), np.minimum(1.5 * np.sqrt(1 / taken + 1 / left), 1.4)
