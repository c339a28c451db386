"""What the results of the MR models share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.inference.results import ESTIMATE_COLUMNS, Result
from bayesmr.mr.data.scale import Scale


class EffectResult(Result):
    """A result with one causal effect."""

    @property
    def scale(self) -> Scale:
        return Scale(**self.details["data"]["scale"])

    def effect_per(self, per: float | str) -> pd.Series:
        """The effect of a stated change in the exposure: a number of units, or ``"-30%"`` if it is a natural log."""
        return self._converted(replace(self.scale, per=per, outcome_scale=None))

    def odds_ratio(self, per: float | str | None = None) -> pd.Series:
        """The odds ratio for a stated change in the exposure, as for `effect_per`."""
        return self._converted(self.scale.of_odds_ratio(per))

    def export_table(self) -> pd.DataFrame:
        """With the column ``per``, if the rows are for different changes in the exposure."""
        table, scale = self.summary(), self.scale
        if scale.change != 1:
            table["per"] = np.where(table.index == scale.quantity, scale.per_phrase, "")
            table.loc["effect", "per"] = replace(scale, per=1).per_phrase
        return table

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({} if self.scale.change == 1 else {"per": self.scale.per_phrase})

    def _converted(self, scale: Scale) -> pd.Series:
        row = scale.convert_row(self.estimates.loc["effect", ESTIMATE_COLUMNS].to_numpy(dtype=float))
        return pd.Series(row, ESTIMATE_COLUMNS, name=scale.per_phrase)
