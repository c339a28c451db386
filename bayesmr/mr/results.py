"""What the results of the MR models share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.inference.results import ESTIMATE_COLUMNS, Result, draws_dataset
from bayesmr.inference.verdict import Finding
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.types import SummaryData
from bayesmr.mr.evidence import heterogeneity_findings

if TYPE_CHECKING:
    import xarray as xr


class CausalResult[D: SummaryData](Result):
    """The result of any MR model."""

    _data_class: ClassVar[type[SummaryData]]

    @cached_property
    def data(self) -> D:
        """The data that were fitted."""
        return cast(D, self._data_class.from_result(self))

    @property
    def scale(self) -> Scale:
        """The traits' names, and the units in which effects are reported."""
        return self.data.scale

    def compare(self) -> pd.DataFrame:
        """This fit above the classical estimators, indexed by ``method``, and by ``exposure`` if there are several."""
        raise NotImplementedError

    def _evidence(self) -> list[Finding]:
        allowed = self.details["pleiotropy"] != "none" or bool(self.extension)
        priors = [Finding("Priors", "warning", text) for text in self.details.get("left_to_priors", [])]
        findings = [self._strength(), *heterogeneity_findings(self._scatter(), allowed=allowed), *priors]
        if steiger := self.data.direction:
            findings.append(Finding("Direction", "warning" if steiger in self.data.warnings else "note", steiger))
        return findings

    def _strength(self) -> Finding:
        raise NotImplementedError

    def _scatter(self) -> dict[str, float]:
        """The variants' Q, from `bayesmr.mr.evidence.scatter_about_best_line`."""
        raise NotImplementedError


class EffectResult[D: SummaryData](CausalResult[D]):
    """A result with one causal effect."""

    def effect_per(self, per: float | str) -> pd.Series:
        """The effect of a stated change in the exposure.

        Parameters
        ----------
        per
            A number of the exposure's units, or a percentage such as ``"-30%"`` if it is a natural log.

        Returns
        -------
        Series
            Its estimate, se, lower and upper.
        """
        return self._converted(replace(self.scale, per=per, outcome_scale=None))

    def odds_ratio(self, per: float | str | None = None) -> pd.Series:
        """The odds ratio for a stated change in the exposure.

        Parameters
        ----------
        per
            A number of the exposure's units, or a percentage such as ``"-30%"`` if it is a natural log. By default,
            the data's.

        Returns
        -------
        Series
            Its estimate, se, lower and upper.

        Raises
        ------
        InputError
            Unless the data were read with ``outcome_scale="log-odds"`` or a ``case_fraction``.
        """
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


class OmittableResult[D: SummaryData](EffectResult[D]):
    """One that can be worked out again without each of its variants or studies."""

    def leave_one_out(self) -> pd.DataFrame:
        """The effect without each variant or study in turn."""
        raise NotImplementedError

    def leave_none_out(self) -> pd.Series:
        """The row to compare those of `leave_one_out` with."""
        raise NotImplementedError


def observed_groups(dim: str, labels: Sequence[object], outcome: Floats, **known: Floats) -> dict[str, "xr.Dataset"]:
    """The groups of ``idata`` that hold the outcome estimates, and what the model takes as known about each."""
    import xarray as xr

    data = xr.Dataset({name: (dim, x) for name, x in (known | {"beta_outcome": outcome}).items()}, {dim: labels})
    return {"observed_data": data[["beta_outcome"]], "constant_data": data[list(known)]}


def outcome_draws(values: Floats, data: SummaryData) -> "xr.Dataset":
    """Values shaped (chain, draw, variant), as a group of ``idata`` about the outcome estimates."""
    return draws_dataset({"beta_outcome": values}, {"beta_outcome": "variant"}, {"variant": data.table["variant"]})
