"""Multivariable MR: each exposure's effect with the others held fixed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import check_choice, counted, figure, listing
from bayesmr.inference.backends import COMPILED, fitted
from bayesmr.inference.model import Model
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import Draws, Sampling, sample
from bayesmr.inference.specification.priors import Prior, PriorLike
from bayesmr.inference.specification.program import Parameter, Program, Values, same_supports, with_priors
from bayesmr.inference.verdict import Finding
from bayesmr.mr.data.multivariable import MultivariableData, read_multivariable
from bayesmr.mr.default_priors import direct_prior, effect_prior
from bayesmr.mr.multivariable import likelihood
from bayesmr.mr.multivariable.arrays import likelihood_arrays, selection_of
from bayesmr.mr.multivariable.mle import conditional_f, maximum_likelihood
from bayesmr.mr.multivariable.results import MultivariableMaximumLikelihood, MultivariablePosterior
from bayesmr.tables.table import TableSource

if TYPE_CHECKING:
    from bayesmr.inference.exported.building import Export


class MultivariableModel(Model[MultivariablePosterior]):
    """The direct causal effects of several exposures, right also where their instruments are conditionally weak.

    This is eq. 3 of Burgess et al. (2013) with a vector xi_k of variant k's true effects on the exposures::

        (X_k, Y_k) ~ N((xi_k, effect' xi_k + alpha_k), their errors' covariance),    alpha_k ~ N(0, (tau_direct sy_k)^2)

    The posterior learns the covariance of xi, and conditions on the threshold that chose the variants.

    Parameters
    ----------
    data
        From `read_multivariable`; anything else is passed to it.
    pleiotropy
        ``"balanced"`` gives each variant a direct effect alpha_k; ``"none"`` does not.
    priors
        Replacements by name, such as ``{"effect": "Normal(0, 0.5)"}``. Print the model to see the defaults.

    References
    ----------
    Burgess S, Butterworth A, Thompson SG (2013). Mendelian randomization analysis with multiple genetic variants
    using summarized data. Genet Epidemiol 37:658-665.

    Examples
    --------
    >>> table = bmr.simulate.multivariable_data(variants=30, own=4, random_seed=1)
    >>> list(bmr.MultivariableModel(table).sample(random_seed=1).summary().index)
    ['effect_x1', 'effect_x2', 'tau_direct']
    """

    _target_accept = 0.9

    def __init__(
        self,
        data: MultivariableData | TableSource,
        *,
        pleiotropy: str = "balanced",
        priors: Mapping[str, PriorLike] | None = None,
    ) -> None:
        check_choice("pleiotropy", pleiotropy, ["balanced", "none"])
        data = data if isinstance(data, MultivariableData) else read_multivariable(data)
        count, arrays = len(data.exposures), likelihood_arrays(data, pleiotropy)
        prior = effect_prior(1 / arrays["se_ratio"].min(axis=0))
        defaults = [
            Parameter("effect", prior, "each direct causal effect", "exposure"),
            Parameter("strength", Prior("HalfNormal", 1.5), "SD of xi along each principal axis, as a share", "axis"),
            Parameter("alignment", Prior("Normal", 0, 1), "how far its true axes lean from those", "axis_pair"),
        ]
        if pleiotropy != "none":
            defaults.append(Parameter("tau_direct", direct_prior(len(data)), "SD of direct effects, in outcome SEs"))
        parameters = with_priors(defaults, priors)
        self.program = Program(
            parameters,
            likelihood.log_likelihood,
            arrays,
            coords={"exposure": data.exposures, "axis": range(count), "axis_pair": range(count * (count - 1) // 2)},
            options={"exposures": count},
            coordinates=likelihood.coordinates if same_supports(parameters, defaults) else None,
        )
        size = f"{count} exposures, {counted(len(data), 'variant')}"
        title = f"Multivariable Mendelian randomization: {size}, pleiotropy {pleiotropy}"
        self.data = data
        self.pleiotropy = pleiotropy
        super().__init__(title, parameters)

    def _sample(self, sampling: Sampling) -> MultivariablePosterior:
        return self._posterior(sample(self.program, self._start, sampling))

    def _observe(self, export: "Export") -> None:
        from bayesmr.mr.multivariable.export import observe

        observe(export, self.data)

    def _posterior(self, draws: Draws) -> MultivariablePosterior:
        selection = selection_of(self.data)
        effects = summarise(draws["effect"]).T
        fields = self._fields(effects, "credible", selection.notes, [], threshold=selection.threshold)
        if "tau_direct" in draws.values:
            fields["estimates"].loc["tau_direct"] = summarise(draws["tau_direct"])
        return MultivariablePosterior(draws=draws, **fields)

    def mle(self, *, backend: str = COMPILED) -> MultivariableMaximumLikelihood:
        """The maximum of the likelihood with profile intervals, widened for heterogeneity unless pleiotropy is none.

        Parameters
        ----------
        backend
            ``"compiled"``, or ``"pymc"`` for ``pm.find_MAP``, as in `sample`.

        Returns
        -------
        MaximumLikelihood
            With the row ``effect_<name>`` for each exposure.

        Examples
        --------
        >>> table = bmr.simulate.multivariable_data(variants=30, own=4, random_seed=1)
        >>> list(bmr.MultivariableModel(table).mle().summary().index)
        ['effect_x1', 'effect_x2']
        """
        return fitted(self._mle, backend)

    def _mle(self, backend: str) -> MultivariableMaximumLikelihood:
        rows, spread = maximum_likelihood(self.data, backend, overdispersion=self.pleiotropy != "none")
        unbounded = "A confidence interval is unbounded: the instruments are too weak."
        findings = [] if np.isfinite(rows).all() else [Finding("Confidence set", "warning", unbounded)]
        fields = self._fields(rows, "confidence", [], findings, heterogeneity=spread)
        return MultivariableMaximumLikelihood(**fields)

    def _start(self, rng: np.random.Generator, chain: int) -> Values:
        count = len(self.data.exposures)
        effect = rng.normal(0, 2, count) if self.program.coordinates else self.program.data["ivw"]
        strength = rng.uniform(0.5, 1.1, count)
        return {"effect": effect, "strength": strength, "alignment": 0.0, "tau_direct": rng.lognormal(-0.5)}

    def _fields(
        self, effects: Floats, interval: str, notes: list[str], findings: list[Finding], **details: Any
    ) -> dict[str, Any]:
        rows, sentences = dict[str, Floats](), []
        for name, row in zip(self.data.exposures, effects, strict=True):
            scale = replace(self.data.scale, exposure=name)
            rows |= {f"{quantity}_{name}": values for quantity, values in scale.rows(row).items()}
            sentences.append("{} {} ({} to {})".format(name, *map(figure, scale.convert_row(row)[[0, 2, 3]])))
        subject = "odds ratio for" if self.data.scale.quantity else "change in"
        strengths = conditional_f(self.data)
        each = listing((f"{name} {value:.1f}" for name, value in strengths.items()), 12)
        notes = [f"Conditional F: {each}.", *notes]
        headline = (
            f"The {subject} {self.data.scale.outcome} per unit rise in each exposure, the others held fixed, with its "
            f"95% {interval} interval: {'; '.join(sentences)}."
        )
        fields = self.data.result_fields(notes, findings, pleiotropy=self.pleiotropy, **details)
        return dict(fields, title=self.title, headline=headline, n=len(self.data), estimates=estimate_table(rows))
