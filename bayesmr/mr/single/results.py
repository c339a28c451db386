"""Results of single-study MR, and what can be asked of them afterwards."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmr.inference.results import ESTIMATE_COLUMNS, MaximumLikelihood, Posterior, Result, draws_dataset
from bayesmr.inference.sampling import resolve_seed
from bayesmr.mr import classical
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.types import NUMBERS, MRData
from bayesmr.mr.single import latent, sensitivity
from bayesmr.mr.single.arrays import Instruments, prepare
from bayesmr.mr.whitening import independent

if TYPE_CHECKING:
    import xarray as xr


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


class MRResult(EffectResult):
    kind = "mr"

    @functools.cached_property
    def data(self) -> MRData:
        return MRData.from_result(self)

    def variants(self) -> pd.DataFrame:
        """Each variant's associations, Wald ratio and F statistic."""
        table = self.data.table.set_index("variant")
        ratios = classical.wald_ratios(self.data).rename(columns={name: f"ratio_{name}" for name in ESTIMATE_COLUMNS})
        alleles = [column for column in ("effect_allele", "other_allele") if (table[column] != "").any()]
        return pd.concat([table[[*alleles, *NUMBERS]], ratios.rename(columns={"ratio_estimate": "ratio"})], axis=1)

    def compare(self) -> pd.DataFrame:
        """This fit above the classical estimators."""
        label = f"{'Posterior' if self.method == 'posterior' else 'MLE'}, pleiotropy {self.details['pleiotropy']}"
        own = self.estimates.loc[["effect"], ESTIMATE_COLUMNS].set_axis([label]).assign(p=np.nan, note="")
        others = sensitivity.compare_methods(self.data, random_seed=getattr(self, "seed", None))
        return pd.concat([own, others]).rename_axis("method")

    def checks(self) -> dict[str, float]:
        """Instrument strength, and the heterogeneity of the ratios about IVW."""
        spread = classical.ivw(self.data).details if self.data.arrays[0].any() else classical.heterogeneity(0, 0)
        return {"mean_f": classical.mean_f(self.data), **spread}

    def leave_one_out(self) -> pd.DataFrame:
        """Random-effects IVW without each variant in turn."""
        return classical.leave_one_out(self.data)

    def rho_sweep(self, values: Any = sensitivity.RHO_VALUES) -> pd.DataFrame:
        """The MLE for other degrees of sample overlap."""
        return sensitivity.rho_sweep(self.data, values, pleiotropy=self.details["pleiotropy"])


class MRMaximumLikelihood(MRResult, MaximumLikelihood):
    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"heterogeneity": self.details["heterogeneity"]}


class MRPosterior(MRResult, Posterior):
    """With LD, per-variant quantities are those of each variant's part that its neighbours don't share."""

    def variants(self) -> pd.DataFrame:
        """Each variant's associations and ratio, its true effect xi, its direct effect and P(invalid)."""
        return super().variants().assign(**latent.variant_means(*self._model))

    def posterior_predictive(self, *, random_seed: int | None = None) -> "xr.DataTree":
        """`idata` with new outcome estimates for the observed exposure estimates, ready for ArviZ's checks."""
        rng = np.random.default_rng(resolve_seed(random_seed))
        tree = self.idata.copy()
        tree["posterior_predictive"] = self._by_variant(latent.predict(*self._model, rng, new_exposure=False)[1])
        return tree

    @functools.cached_property
    def _model(self) -> tuple[Instruments, dict[str, Any], str]:
        return prepare(self.data), self.draws.values, self.details["pleiotropy"]

    def _by_variant(self, values: np.ndarray) -> "xr.Dataset":
        return draws_dataset(
            {"beta_outcome": values}, {"beta_outcome": "variant"}, {"variant": self.data.table["variant"]}
        )

    def _model_groups(self) -> dict[str, "xr.Dataset"]:
        import xarray as xr

        x, sx, y, sy, *_ = independent(self.data)
        names = {"variant": list(self.data.table["variant"])}
        known = {"beta_exposure": x, "se_exposure": sx, "se_outcome": sy}
        return {
            "log_likelihood": self._by_variant(latent.pointwise_log_likelihood(*self._model)),
            "observed_data": xr.Dataset({"beta_outcome": ("variant", y)}, names),
            "constant_data": xr.Dataset({name: ("variant", values) for name, values in known.items()}, names),
        }
