"""Multivariable MR: each exposure's effect with the others held fixed."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import check_choice, counted, listing
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program, Values, describe_priors, same_supports, with_priors
from bayesmr.inference.results import (
    ESTIMATE_COLUMNS,
    MaximumLikelihood,
    Posterior,
    Result,
    draws_dataset,
    estimate_table,
    figure,
    summarise,
)
from bayesmr.inference.sampling import draw_batches, resolve_seed, sample
from bayesmr.mr import joint
from bayesmr.mr.classical import regress
from bayesmr.mr.default_priors import direct_prior, effect_prior
from bayesmr.mr.exposures import MultivariableData, read_multivariable
from bayesmr.mr.multivariable_classical import conditional_f, maximum_likelihood, multivariable_methods
from bayesmr.mr.selection import Selection
from bayesmr.tables import TableSource

if TYPE_CHECKING:
    import xarray as xr


class MultivariableResult(Result):
    kind = "multivariable"

    @functools.cached_property
    def data(self) -> MultivariableData:
        return MultivariableData.from_result(self)

    def conditional_f(self) -> pd.Series:
        """Each exposure's instrument strength given the others."""
        return conditional_f(self.data)

    def compare(self) -> pd.DataFrame:
        """This fit above multivariable IVW and MR-Egger."""
        own = self.estimates.loc[[f"effect_{name}" for name in self.data.exposures], ESTIMATE_COLUMNS]
        label = "Posterior" if self.method == "posterior" else "MLE"
        index = pd.MultiIndex.from_product([[label], self.data.exposures], names=["method", "exposure"])
        return pd.concat([own.set_axis(index), multivariable_methods(self.data)])


class MultivariableMaximumLikelihood(MultivariableResult, MaximumLikelihood):
    pass


class MultivariablePosterior(MultivariableResult, Posterior):
    def posterior_predictive(self, *, random_seed: int | None = None) -> "xr.DataTree":
        """`idata` with new outcome estimates for the observed exposure estimates."""
        rng, sy = np.random.default_rng(resolve_seed(random_seed)), self.data.estimates[1][-1]

        def replicate(xp: Any, v: Values, exposures: int) -> Floats:
            _, mean, variance = joint.conditional(xp, v, exposures)
            return sy * rng.normal(mean, np.sqrt(variance))

        tree = self.idata.copy()
        tree["posterior_predictive"] = self._by_variant(replicate)
        return tree

    def _by_variant(self, function: Callable[..., Floats]) -> "xr.Dataset":
        program = MultivariableModel(self.data, pleiotropy=self.details["pleiotropy"]).program
        batches = draw_batches(self.draws.values, program.data["w"].size * len(self.data.exposures))
        values = np.concatenate([program.call(function, batch) for batch in batches])
        shaped = {"beta_outcome": values.reshape(*self.draws["effect"].shape[:2], -1)}
        return draws_dataset(shaped, {"beta_outcome": "variant"}, {"variant": self.data.table["variant"]})

    def _model_groups(self) -> dict[str, "xr.Dataset"]:
        table = self.data.table.set_index("variant")
        known = {
            "observed_data": table[["beta_outcome"]].to_xarray(),
            "constant_data": table[["se_outcome"]].to_xarray(),
        }
        return known | {"log_likelihood": self._by_variant(joint.log_likelihood)}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MultivariableModel:
    """The direct causal effects of several exposures, right also where their instruments are conditionally weak.

    ``data`` is from `read_multivariable`; anything else is passed to it. ``pleiotropy`` is ``"balanced"`` or
    ``"none"``, and ``priors`` replaces the defaults by name.
    """

    data: MultivariableData
    pleiotropy: str
    program: Program

    def __init__(
        self,
        data: MultivariableData | TableSource,
        *,
        pleiotropy: str = "balanced",
        priors: Mapping[str, Prior | str] | None = None,
    ) -> None:
        check_choice("pleiotropy", pleiotropy, ["balanced", "none"])
        data = data if isinstance(data, MultivariableData) else read_multivariable(data)
        count, arrays = len(data.exposures), _arrays(data)
        defaults = [
            Parameter(
                "effect", effect_prior(1 / arrays["se_ratio"].min(axis=0)), "each direct causal effect", "exposure"
            ),
            Parameter("strength", Prior("HalfNormal", 1.5), "SD of xi along each principal axis, as a share", "axis"),
            Parameter("alignment", Prior("Normal", 0, 1), "how far its true axes lean from those", "axis_pair"),
        ]
        if pleiotropy == "none":
            arrays["tau_direct"] = np.array(0.0)
        else:
            defaults.append(Parameter("tau_direct", direct_prior(len(data)), "SD of direct effects, in outcome SEs"))
        parameters = with_priors(defaults, priors)
        program = Program(
            parameters,
            joint.log_likelihood,
            arrays,
            coords={"exposure": data.exposures, "axis": range(count), "axis_pair": range(count * (count - 1) // 2)},
            options={"exposures": count},
            coordinates=joint.coordinates if same_supports(parameters, defaults) else None,
        )
        vars(self).update(data=data, pleiotropy=pleiotropy, program=program)

    @property
    def priors(self) -> dict[str, Prior]:
        return self.program.priors

    def __repr__(self) -> str:
        return f"{self._title()}\nPriors:\n{describe_priors(self.program.parameters)}"

    def to_pymc(self, **replacements: Callable[[], Any]) -> Any:
        """A plain ``pm.Model`` to extend, as for `MRModel`."""
        return self.program.to_pymc(**replacements)

    def sample(self, *, random_seed: int | None = None, **settings: Any) -> MultivariablePosterior:
        """The posterior. Settings are ``draws``, ``tune``, ``chains``, ``target_accept``, ``retries`` and ``cores``."""
        settings.setdefault("target_accept", 0.9)
        draws = sample(self.program, self._start, random_seed=random_seed, **settings)
        fields = self._fields(summarise(draws["effect"]).T, "credible", draws.diagnostics.problems)
        selection = _selection(self.data)
        fields["notes"] += tuple(selection.notes)
        fields["details"]["threshold"] = selection.threshold
        if "tau_direct" in draws.values:
            fields["estimates"].loc["tau_direct"] = summarise(draws["tau_direct"])
        return MultivariablePosterior(draws=draws, **fields)

    def mle(self) -> MultivariableMaximumLikelihood:
        """The maximum of the likelihood with profile intervals, widened for heterogeneity unless pleiotropy is none."""
        rows, spread = maximum_likelihood(self.data, overdispersion=self.pleiotropy != "none")
        warnings = (
            [] if np.isfinite(rows).all() else ["A confidence interval is unbounded: the instruments are too weak."]
        )
        fields = self._fields(rows, "confidence", warnings)
        fields["details"]["heterogeneity"] = spread
        fields["notes"] += (f"Heterogeneity: Q = {figure(spread['q'])} on {spread['df']} df, p = {spread['p']:.2g}.",)
        return MultivariableMaximumLikelihood(**fields)

    def _start(self, rng: np.random.Generator, chain: int) -> Values:
        count = len(self.data.exposures)
        effect = rng.normal(0, 2, count) if self.program.coordinates else self.program.data["ivw"]
        return {
            "effect": effect,
            "strength": rng.uniform(0.5, 1.1, count),
            "alignment": 0.0,
            "tau_direct": rng.lognormal(-0.5),
        }

    def _fields(self, effects: Floats, interval: str, warnings: list[str]) -> dict[str, Any]:
        rows, sentences = dict[str, Floats](), []
        for name, row in zip(self.data.exposures, effects, strict=True):
            scale = replace(self.data.scale, exposure=name)
            rows |= {f"{quantity}_{name}": values for quantity, values in scale.rows(row).items()}
            sentences.append("{} {} ({} to {})".format(name, *map(figure, scale.convert_row(row)[[0, 2, 3]])))
        subject = "odds ratio for" if self.data.scale.quantity else "change in"
        strengths = conditional_f(self.data)
        notes = [f"Conditional F: {listing((f'{name} {value:.1f}' for name, value in strengths.items()), 12)}."]
        if len(weak := strengths[(strengths - 1) * np.sqrt(len(self.data)) < 6]):
            warnings = [*warnings, f"The variants can hardly tell {listing(weak.index)} from the other exposures."]
        return self.data.result_fields(notes, warnings, pleiotropy=self.pleiotropy) | {
            "title": self._title(),
            "headline": f"The {subject} {self.data.scale.outcome} per unit rise in each exposure, the others held "
            f"fixed, with its 95% {interval} interval: {'; '.join(sentences)}.",
            "n": len(self.data),
            "estimates": estimate_table(rows),
        }

    def _title(self) -> str:
        size = f"{len(self.data.exposures)} exposures, {counted(len(self.data), 'variant')}"
        return f"Multivariable Mendelian randomization: {size}, pleiotropy {self.pleiotropy}"


def _selection(data: MultivariableData) -> Selection:
    beta, se = data.estimates
    return Selection.of(data.selection, np.abs(beta / se)[:-1].max(axis=0), data.table["variant"])


def _arrays(data: MultivariableData) -> dict[str, Any]:
    """The data for `joint`, rotated to the principal axes of the exposure estimates."""
    (beta, se), count = data.estimates, len(data.exposures)
    z, root = beta / se, np.linalg.cholesky(data.error_correlation[:count, :count])
    white = np.linalg.solve(root, z[:-1])
    variances, axes = np.linalg.eigh(white @ white.T / len(data))
    sizes, rotation = np.sqrt(np.maximum(variances[::-1], 1)), root @ axes[:, ::-1]
    cells = [*zip(*np.diag_indices(count), strict=True), *zip(*np.tril_indices(count, -1), strict=True)]
    layout = np.zeros((len(cells), count, count))
    for entry, (row, column) in enumerate(cells):
        layout[entry, row, column] = sizes[row]
    selection, design = _selection(data), (beta[:-1] / se[-1]).T
    ivw, errors, spread = regress(design, z[-1])
    correlation = np.linalg.inv((design * errors).T @ (design * errors))
    return {
        "w": np.linalg.solve(rotation, z[:-1]),
        "zy": z[-1],
        "rho": np.linalg.solve(rotation, data.error_correlation[:count, count]),
        "se_ratio": se[:-1] / se[-1],
        "rotation": rotation,
        "layout": layout,
        "identity": np.eye(count),
        "threshold": selection.threshold,
        "chosen": selection.chosen.astype(float),
        "constant": -np.log(np.sqrt(2 * np.pi) * se).sum(axis=0) - np.log(np.diag(root)).sum(),
        "ivw": ivw,
        "ivw_root": errors[:, None] * np.linalg.cholesky(correlation) * spread["dispersion"] ** 0.5,
    }
