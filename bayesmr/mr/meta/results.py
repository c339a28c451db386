"""Results of a meta-analysis, and what can be asked of them afterwards."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.inference.program import Values
from bayesmr.inference.results import ESTIMATE_COLUMNS, MaximumLikelihood, Posterior, draws_dataset, summarise
from bayesmr.inference.sampling import Sampling, draw_chunks, resolve_seed
from bayesmr.mr.data.meta import StudyData
from bayesmr.mr.meta import likelihood
from bayesmr.mr.meta.arrays import MetaProgram, StudyArrays, variant_moments
from bayesmr.mr.meta.mle import maximum_likelihood, two_stage
from bayesmr.mr.results import EffectResult
from bayesmr.progress import progress_bar

if TYPE_CHECKING:
    import xarray as xr

SETTINGS = ("pleiotropy", "fixed_effect", "fixed_exposure")
_NUMBERS_FOR_MOMENTS = 2_000_000


class MetaResult(EffectResult):
    kind = "meta"

    @functools.cached_property
    def data(self) -> StudyData:
        return StudyData.from_result(self)

    def studies(self) -> pd.DataFrame:
        """Each study's shrunken effect, how many estimates it gave, and its own IVW.

        Returns
        -------
        DataFrame
            A row a study: estimate, se, lower and upper; exposure_variants and outcome_variants; and ivw with its SE
            and limits.
        """
        return self.tables["studies"].copy()

    def two_stage(self) -> pd.DataFrame:
        """The usual meta-analysis of the studies' IVW estimates, with Q and I^2.

        Returns
        -------
        DataFrame
            A row each for fixed and random effects: estimate, se, lower, upper, tau, q, df, q_p and i2.
        """
        return two_stage(self.data)

    def compare(self) -> pd.DataFrame:
        """This fit above the two-stage ones.

        Returns
        -------
        DataFrame
            A row a method: estimate, se, lower and upper.
        """
        own = self.estimates.loc[["effect"], ESTIMATE_COLUMNS].set_axis(["Hierarchical model"])
        return pd.concat([own, self.two_stage()[ESTIMATE_COLUMNS]]).rename_axis("method")

    def exposure_associations(self) -> pd.DataFrame:
        """Every variant's true exposure association in every study; ``imputed`` where the study gave no estimate.

        Returns
        -------
        DataFrame
            A row for each study and variant: beta_exposure, imputed, xi and xi_sd.
        """
        sums, count = np.zeros((2, *self._grid.x.shape)), 0
        for v in self._chunks(most=max(200, _NUMBERS_FOR_MOMENTS // self._grid.x.size)):
            mean, variance = _xi_moments(v)
            sums += [mean.sum(axis=0), (mean**2 + variance).sum(axis=0)]
            count += len(mean)
        (mean, square), observed = sums.reshape(2, -1) / count, self._grid.x.ravel()
        sd = np.sqrt(np.maximum(square - mean**2, 0))
        index = pd.MultiIndex.from_product([self.data.studies, self.data.variants], names=["study", "variant"])
        return pd.DataFrame({"beta_exposure": observed, "imputed": np.isnan(observed), "xi": mean, "xi_sd": sd}, index)

    def leave_one_out(self) -> pd.DataFrame:
        """The overall effect from refitting this model, with the same priors, without each study in turn.

        Returns
        -------
        DataFrame
            A row for each study left out: estimate, se, lower and upper.
        """
        if len(self.data.studies) < 2:
            raise InputError("Leaving one study out needs at least 2 studies.")
        settings = {name: self.details[name] for name in SETTINGS}
        rows = []
        with progress_bar("Leaving each study out", len(self.data.studies), unit="fit") as bar:
            for rest in map(self.data.without, self.data.studies):
                has_outcome = rest.table["beta_outcome"].notna().any()
                rows.append(self._refit(rest, settings) if has_outcome else [np.nan] * 4)
                bar.update()
        return pd.DataFrame(rows, pd.Index(self.data.studies, name="without"), ESTIMATE_COLUMNS)

    def leave_none_out(self) -> pd.Series:
        return self.estimates.loc["effect"].rename("All studies")

    @functools.cached_property
    def _grid(self) -> StudyArrays:
        return StudyArrays.of(self.data)

    @property
    def _parameters(self) -> Values:
        """Shaped (chain, draw, ...)."""
        raise NotImplementedError

    def _refit(self, data: StudyData, settings: dict[str, Any]) -> list[float]:
        raise NotImplementedError

    def _chunks(self, most: int | None = None) -> Iterator[Values]:
        arrays = self._grid.likelihood_arrays() | {"tau_exposure": np.array(0.0)}
        return (arrays | chunk for chunk in draw_chunks(self._parameters, self._grid.x.size, most))


class MetaMaximumLikelihood(MetaResult, MaximumLikelihood):
    def _refit(self, data: StudyData, settings: dict[str, Any]) -> list[float]:
        return maximum_likelihood(MetaProgram.of(data, **settings)).rows["effect"]

    @property
    def _parameters(self) -> Values:
        maximum = {name: np.array(value)[None, None] for name, value in self.details["maximum"].items()}
        return maximum | {"exposure_scale": np.full((1, 1), np.inf)}


class MetaPosterior(MetaResult, Posterior):
    def _refit(self, data: StudyData, settings: dict[str, Any]) -> list[float]:
        priors = {name: self.priors[name] for name in MetaProgram.of(data, **settings).program.priors}
        meta = MetaProgram.of(data, priors, **settings)
        return list(summarise(meta.draw(Sampling(self.seed, target_accept=meta.target_accept))["effect"]))

    @property
    def _parameters(self) -> Values:
        return self.draws.values

    def posterior_predictive(self, *, random_seed: int | None = None, draws: int = 500) -> "xr.DataTree":
        """`idata` with new outcome estimates, as one chain of ``draws``, wherever a study reported one.

        Parameters
        ----------
        random_seed
            Without one, the seed is 1.
        draws
            About how many of the posterior's draws to use.

        Returns
        -------
        DataTree
            With the further group ``posterior_predictive``.
        """
        rng, grid = np.random.default_rng(resolve_seed(random_seed)), self._grid
        seen, replicates = np.isfinite(grid.y), []
        for v in self._chunks(most=draws):
            mean, variance, _, found = variant_moments(v)
            mu = rng.normal(mean, np.sqrt(variance))
            direct = found.direct_variance * (found.direct_score - found.coupling * mu)
            alpha = rng.normal(direct, np.sqrt(found.direct_variance))
            # New xi for each study, so that the check tests the hierarchy too.
            xi = mu[:, None] + np.sqrt(likelihood.study_terms(np, v).variance) * rng.standard_normal(
                (len(mu), *seen.shape)
            )
            expected = likelihood.study_effects(np, v)[..., None] * xi + np.broadcast_to(alpha, mu.shape)[:, None]
            replicates.append(rng.normal(expected[:, seen], grid.sy[seen]))
        tree = self.idata.copy()
        outcomes = {"beta_outcome": np.concatenate(replicates)[None]}
        tree["posterior_predictive"] = draws_dataset(outcomes, {"beta_outcome": "estimate"}, {})
        return tree

    def _model_groups(self) -> dict[str, "xr.Dataset"]:
        import xarray as xr

        terms = np.concatenate([likelihood.log_likelihood(np, v, False) for v in self._chunks()])
        pointwise = {"estimates": terms.reshape(*self.draws["effect"].shape, -1)}
        seen = np.isfinite(self._grid.y)
        labels = {"estimate": range(seen.sum())}
        return {
            "log_likelihood": draws_dataset(pointwise, {"estimates": "variant"}, self.draws.coords),
            "observed_data": xr.Dataset({"beta_outcome": ("estimate", self._grid.y[seen])}, labels),
            "constant_data": xr.Dataset({"se_outcome": ("estimate", self._grid.sy[seen])}, labels),
        }


def _xi_moments(v: Values) -> tuple[Floats, Floats]:
    """Given the parameters, xi_km = g mu_k + g tau^2 (r - c alpha_k) + noise of variance g tau^2."""
    mean, variance, direct, found = variant_moments(v)
    _, score, coupling, tau_squared, shrinkage = likelihood.study_terms(np, v)
    left = tau_squared * shrinkage
    mean, variance, direct, direct_variance, cross = (
        np.broadcast_to(values, mean.shape)[:, None]
        for values in (mean, variance, direct, found.direct_variance, found.coupling)
    )
    through_mean = shrinkage + left * coupling * direct_variance * cross
    spread = left + through_mean**2 * variance + (left * coupling) ** 2 * direct_variance
    return shrinkage * mean + left * (score - coupling * direct), spread
