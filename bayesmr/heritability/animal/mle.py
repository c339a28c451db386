"""REML for one GRM: the maximum of the model's own density under flat priors, with errors and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import lambertw

from bayesmr.arrays import HALF_CHI_SQUARE_95, Floats
from bayesmr.heritability.animal.likelihood import log_likelihood
from bayesmr.heritability.spectrum.quadrature import Range, Spectrum
from bayesmr.inference.backends import density_of
from bayesmr.inference.optimise import maximise, profile_interval
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program


@dataclass(frozen=True, eq=False)
class REML:
    h2: float
    variance: float
    rows: dict[str, Floats]
    """Estimate, SE and profile limits of h2, vg and ve."""
    covariance: Floats
    """Of vg and ve."""


def fit_reml(spectrum: Spectrum, wanted: Range, mean_diagonal: float, backend: str) -> REML:
    """Maximise over the part of ``wanted`` where V is positive definite."""
    bounds, start = spectrum.within(wanted), spectrum.peak(wanted)
    parameters = Parameter("h2", Prior("Flat")), Parameter("log_variance", Prior("Flat"))
    density = density_of(Program(parameters, log_likelihood, spectrum.data, options={"liability": False}), backend)
    scale = np.diag(spectrum.information(start, expected=True)) ** -0.5
    point = np.array([start, np.log(spectrum.variance(start))])
    h2 = float(maximise(density, point, scale, [bounds, (-np.inf, np.inf)], backend=backend)[0][0])
    variance = float(spectrum.variance(h2))

    # Far from where the score is zero, as at the upper bound, the average information means nothing.
    covariance = np.linalg.pinv(spectrum.information(h2, expected=h2 >= bounds[1]), rcond=1e-30, hermitian=True)
    se = float(np.sqrt(covariance[0, 0]))
    limits = profile_interval(lambda value: float(spectrum.profile(value)), h2, se, bounds)
    jacobian = variance * np.array([[1 / mean_diagonal, h2 / mean_diagonal], [-1, 1 - h2]])
    covariance = jacobian @ covariance @ jacobian.T

    along, edge = _confidence_region(spectrum, h2, limits)
    rows = {"h2": np.array([h2, se, *limits])}
    for number, (name, values) in enumerate({"vg": along * edge / mean_diagonal, "ve": (1 - along) * edge}.items()):
        rows[name] = np.array([jacobian[number, 1], np.sqrt(covariance[number, number]), values.min(), values.max()])
    return REML(h2, variance, rows, covariance)


def _confidence_region(spectrum: Spectrum, estimate: float, limits: Range) -> tuple[Floats, Floats]:
    """Values of h2, and the two total variances at each where the log likelihood is 1.92 below its maximum.

    A variance 1/x times the best costs (x - log x - 1) / 2 for each degree of freedom; Lambert's W inverts that.
    """
    h2 = np.mean(limits) + np.ptp(limits) / 2 * np.cos(np.linspace(0, np.pi, 201))
    slack = np.maximum(spectrum.profile(h2) - spectrum.profile(estimate) + HALF_CHI_SQUARE_95, 1e-6)
    ratios = -lambertw(-np.exp(-1 - 2 * slack / spectrum.weights.sum()), np.array([[0], [-1]])).real
    return np.clip(h2, *limits), spectrum.variance(h2) / ratios
