"""What the bivariate model returns."""

from dataclasses import dataclass

from bayesmr.inference.results import MaximumLikelihood, Posterior, Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Correlation(Result):
    """The genetic correlation of two traits."""

    kind = "genetic_correlation"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CorrelationPosterior(Correlation, Posterior):
    """The posterior of the bivariate model."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CorrelationMaximumLikelihood(Correlation, MaximumLikelihood):
    """The REML fit of the bivariate model."""
