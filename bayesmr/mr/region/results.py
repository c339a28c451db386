"""Results of the regional model."""

import numpy as np
import pandas as pd

from bayesmr.inference.results import ESTIMATE_COLUMNS, MaximumLikelihood, Posterior
from bayesmr.inference.verdict import Finding
from bayesmr.mr.colocalisation.results import RegionalResult
from bayesmr.mr.data.region import RegionData
from bayesmr.mr.results import EffectResult


class RegionResult(RegionalResult, EffectResult[RegionData]):
    """Its ``variants`` also have pip_direct, the probability of acting on the outcome by another path."""

    kind = "region"

    def compare(self) -> pd.DataFrame:
        """This fit above the lead variant's ratio and correlated IVW, which take a neighbour's effect as causal.

        Returns
        -------
        DataFrame
            A row a method: estimate, se, lower, upper, p and note.
        """
        label = "Extended model" if self.extension else "Regional model"
        own = self.estimates.loc[["effect"], ESTIMATE_COLUMNS].set_axis([label]).assign(p=np.nan, note="")
        return pd.concat([own, self.tables["methods"]]).rename_axis("method")

    def _evidence(self) -> list[Finding]:
        """All of it needs the panel, and so is found while fitting."""
        return []


class RegionMaximumLikelihood(RegionResult, MaximumLikelihood):
    """The maximum over the effect, with the causal variants summed over."""


class RegionPosterior(RegionResult, Posterior):
    """The effect's posterior."""
