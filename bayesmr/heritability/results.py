"""What the heritability models return."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmr.files import PathLike, write_text
from bayesmr.heritability.hsq import hsq_text
from bayesmr.heritability.printing import recipe_tables
from bayesmr.inference.results import MaximumLikelihood, Posterior, Result

_SHOWN_IN_JSON = ["trait", "scale", "cases", "controls", "prevalence", "likelihood_ratio", "p_value", "spectrum"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Heritability(Result):
    """The tables that a posterior and a REML fit of the animal model share. docs/heritability.md lists them all."""

    kind = "heritability"

    @property
    def fixed_effects(self) -> pd.DataFrame:
        """The intercept and each covariate's effect, by name: estimate and se."""
        return self.tables["fixed_effects"].copy()

    @property
    def genetic_values(self) -> pd.DataFrame:
        """A row for each person: their genetic value (BLUP) and its SE, and residuals."""
        return self.tables["people"].copy()

    @property
    def dropped(self) -> pd.DataFrame:
        """Who and which SNPs were left out, and why."""
        return self.tables["dropped"].copy()

    def __repr__(self) -> str:
        checks = recipe_tables(self.tables) if self.details.get("recipe") else []
        return "\n\n".join([super().__repr__(), *(f"{caption}\n{table.to_string()}" for caption, table in checks)])

    def _repr_html_(self) -> str:
        checks = recipe_tables(self.tables) if self.details.get("recipe") else []
        return super()._repr_html_() + "".join(f"<p><b>{caption}</b></p>{x.to_html()}" for caption, x in checks)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {name: self.details[name] for name in _SHOWN_IN_JSON if name in self.details}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HeritabilityPosterior(Heritability, Posterior):
    """The posterior of the animal model, with one GRM or several."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HeritabilityMLE(Heritability, MaximumLikelihood):
    """The REML fit of the animal model, with one GRM or several."""

    def to_hsq(self, path: PathLike) -> None:
        """Write GCTA's .hsq file, with its definitions: V(G)/Vp is vg / (vg + ve), and V(G)/Vp_L is eq. 23."""
        write_text(path, hsq_text(self.tables["gcta"], self.details, self.n), inputs=self.input_paths)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Correlation(Result):
    """The genetic correlation of two traits."""

    kind = "genetic_correlation"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CorrelationPosterior(Correlation, Posterior):
    """The posterior of the bivariate model."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CorrelationMLE(Correlation, MaximumLikelihood):
    """The REML fit of the bivariate model."""
