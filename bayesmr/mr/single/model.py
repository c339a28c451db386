"""Mendelian randomization from one study's summary data (Burgess 2013, eq. 3)."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, check_choice, counted, figure
from bayesmr.inference.backends import COMPILED, fitted
from bayesmr.inference.importance import importance_sample
from bayesmr.inference.model import Model
from bayesmr.inference.results import draws_dataset, estimate_table, summarise
from bayesmr.inference.sampling import Draws, Sampling, resolve_seed, sample
from bayesmr.inference.specification.priors import Prior, PriorLike
from bayesmr.inference.specification.program import Parameter, Program, same_supports, with_priors
from bayesmr.inference.verdict import Finding
from bayesmr.mr.data.single import MRSource, as_mr_data
from bayesmr.mr.default_priors import FEWEST_TO_SHOW_PLEIOTROPY, TOO_FEW_VARIANTS, direct_prior, effect_prior
from bayesmr.mr.single import likelihood
from bayesmr.mr.single.arrays import chain_start, prepare, rough_posterior
from bayesmr.mr.single.mle import maximum_likelihood
from bayesmr.mr.single.results import MRMaximumLikelihood, MRPosterior, predict

if TYPE_CHECKING:
    import xarray as xr

    from bayesmr.inference.exported.building import Export

PLEIOTROPY = ["robust", "balanced", "none"]
_MLE_NOTE = "The MLE doesn't correct for winner's curse or directional pleiotropy; the default posterior does."
_NO_VARIANT_POSTERIORS = "Each variant's true effects, and any probability of its being invalid, are left out."
_ROBUST = (
    Parameter("imbalance", Prior("Normal", 0, 0.12), "how far direct effects lean one way"),
    Parameter("invalid_odds", Prior("Beta", 0.5, 1), "odds of being invalid; under 1, so most are valid"),
    Parameter("invalid_shift", Prior("StudentT", 4, 0, 4), "a typical invalid variant's offset, in residual SDs"),
    Parameter("invalid_log_spread", Prior("StudentT", 6, 1.1, 0.25), "log of their extra scatter, in residual SDs"),
)
_STRENGTH = Parameter("strength_logit", Prior("Normal", 0, 1.75), "how variants divide among strengths", "strength")


class MRModel(Model[MRPosterior]):
    """The causal effect of an exposure on an outcome, from variants' associations with both.

    Variant k has a true effect xi_k on the exposure and a direct effect alpha_k on the outcome. Its estimates have
    standard errors sx_k and sy_k, and errors with correlation rho::

        (X_k, Y_k) ~ N2((xi_k, effect xi_k + alpha_k), [[sx_k^2, rho sx_k sy_k], [rho sx_k sy_k, sy_k^2]])

    With no alpha_k this is eq. 3 of Burgess et al. (2013). The posterior learns the distribution of xi, as a mixture
    of zero-mean normals, and conditions on the threshold that chose the variants.

    Parameters
    ----------
    data
        From `read_mr` or `harmonise`; a path or DataFrame is passed to `read_mr`.
    pleiotropy
        ``"robust"`` allows every variant a small direct effect and a minority any. ``"balanced"`` allows direct
        effects with mean zero: alpha_k ~ N(0, (tau_direct sy_k)^2). ``"none"`` allows none. The default is robust; it
        is balanced for `mle`, and for one or two variants, where no minority can be invalid.
    priors
        Replacements by name, such as ``{"effect": "Normal(0, 0.5)"}``. Print the model to see the defaults.
    rho
        Replaces the data's correlation between the errors of the two estimates.

    References
    ----------
    Burgess S, Butterworth A, Thompson SG (2013). Mendelian randomization analysis with multiple genetic variants
    using summarized data. Genet Epidemiol 37:658-665.

    Examples
    --------
    >>> model = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease(), priors={"effect": "Normal(0, 5)"})
    >>> fit = model.sample(random_seed=1)
    >>> bool(2 < fit.summary().loc["effect", "estimate"] < 4)
    True
    """

    _integrators = ("nuts", "importance")
    _target_accept = 0.9

    def __init__(
        self,
        data: MRSource,
        *,
        pleiotropy: str | None = None,
        priors: Mapping[str, PriorLike] | None = None,
        rho: float | None = None,
    ) -> None:
        data = as_mr_data(data)
        data = data if rho is None else data.with_rho(rho)
        kind = pleiotropy or ("robust" if len(data) >= FEWEST_TO_SHOW_PLEIOTROPY else "balanced")
        check_choice("pleiotropy", kind, PLEIOTROPY)
        instruments = prepare(data)
        effect = Parameter("effect", effect_prior(instruments.sy / instruments.sx), "the causal effect, in your units")
        direct = Parameter("tau_direct", direct_prior(len(data)), "SD of direct effects, in outcome SEs")
        own = {"none": (), "balanced": (direct,), "robust": (direct, *_ROBUST)}[kind]
        parameters = with_priors([effect, *own, _STRENGTH], priors)
        straighten = kind == "robust" and same_supports(parameters, [effect, *own, _STRENGTH])
        # A prior on the effect that is tighter than the data leaves nothing to straighten there.
        rms_exposure = instruments.arrays["rms_exposure"]
        loose_prior = parameters[0].prior.width * rms_exposure > 0.5
        self.program = Program(
            parameters,
            likelihood.log_likelihood,
            instruments.arrays | {"effect_per_bias": 1 / rms_exposure if loose_prior else 0.0},
            coords={"strength": range(len(instruments.arrays["strength_offset"]))},
            options={"pleiotropy": kind},
            derived=likelihood.derived,
            coordinates=likelihood.coordinates if straighten else None,
        )
        self.data = data
        self.pleiotropy = kind
        self.instruments = instruments
        self._robust_by_choice = pleiotropy == "robust"
        super().__init__(self._title(kind), parameters)

    def _sample(self, sampling: Sampling) -> MRPosterior:
        draws = None
        if sampling.integrator == "importance":
            guess = rough_posterior(self.program)
            draws = importance_sample(self.program, *guess, random_seed=sampling.random_seed)
        start = functools.partial(chain_start, self.program)
        return self._posterior(draws or sample(self.program, start, sampling))

    def mle(self, *, backend: str = COMPILED) -> MRMaximumLikelihood:
        """The maximum of eq. 3, with its standard error, profile-likelihood interval and heterogeneity test.

        Parameters
        ----------
        backend
            ``"compiled"``, or ``"pymc"`` for ``pm.find_MAP``, as in `sample`.

        Returns
        -------
        MaximumLikelihood
            Unless pleiotropy is none, its SE and interval are widened by sqrt(max(1, Q / (K - 1))).

        Raises
        ------
        InputError
            If the robust model was asked for, or no variant is associated with the exposure.

        Examples
        --------
        >>> fit = bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle()
        >>> print(fit.summary().loc["effect", "estimate"].round(1))
        3.1
        """
        return fitted(self._mle, backend)

    def _mle(self, backend: str) -> MRMaximumLikelihood:
        if self._robust_by_choice:
            raise InputError("The robust model has no MLE. Use its posterior, or pleiotropy 'balanced' or 'none'.")
        kind = "none" if self.pleiotropy == "none" else "balanced"
        found = maximum_likelihood(self.data, backend, overdispersion=kind == "balanced")
        spread, notes, findings = found.heterogeneity, [], []
        if kind == "balanced" and spread["dispersion"] > 1:
            notes.append(f"The standard error is widened {spread['dispersion'] ** 0.5:.2f} times for heterogeneity.")
        if len(found.confidence_set) > 1 or not np.isfinite(found.row).all():
            pieces = " and ".join(f"{figure(lower)} to {figure(upper)}" for lower, upper in found.confidence_set)
            shape = "not one interval" if np.isfinite(found.row).all() else "unbounded"
            text = f"The 95% confidence set is {shape}: {pieces}. The standard error is no guide here."
            findings.append(Finding("Confidence set", "warning", text))
        notes.append(_MLE_NOTE)
        fields = self.data.result_fields(notes, findings, pleiotropy=kind, heterogeneity=spread)
        return MRMaximumLikelihood(title=self._title(kind), **self._answer(found.row, "confidence"), **fields)

    def prior_predictive(self, draws: int = 500, *, random_seed: int | None = None) -> "xr.DataTree":
        """Parameters drawn from the priors, and the estimates that they would give with these standard errors.

        Parameters
        ----------
        draws
            How many.
        random_seed
            Without one, the seed is 1.

        Returns
        -------
        DataTree
            With the groups ``prior`` and ``prior_predictive``.
        """
        import xarray as xr

        rng = np.random.default_rng(resolve_seed(random_seed))
        prior = self.program.prior_draws(rng, draws)
        x, y = predict(self.instruments, prior, self.pleiotropy, rng, new_exposure=True)
        dims = {"strength_logit": "strength", "beta_exposure": "variant", "beta_outcome": "variant"}
        label = functools.partial(draws_dataset, dims=dims, coords={"variant": self.data.table["variant"]})
        predicted = label({"beta_exposure": x, "beta_outcome": y})
        return xr.DataTree.from_dict({"prior": label(prior), "prior_predictive": predicted})

    def _observe(self, export: "Export") -> None:
        from bayesmr.mr.single.export import observe

        observe(export, self.data, self.instruments, self.pleiotropy)

    def _posterior(self, draws: Draws) -> MRPosterior:
        others = {name: summarise(draws[name]) for name in ("tau_direct", "invalid_share") if name in draws.values}
        answer = self._answer(summarise(draws["effect"]), "credible", **others)
        selection = self.instruments.selection
        too_few = len(self.data) < FEWEST_TO_SHOW_PLEIOTROPY and self.pleiotropy != "none"
        left_to_priors = [TOO_FEW_VARIANTS] if too_few else []
        details = {"pleiotropy": self.pleiotropy, "threshold": selection.threshold, "left_to_priors": left_to_priors}
        left_out = [_NO_VARIANT_POSTERIORS] if draws.extension else []
        fields = self.data.result_fields([*left_out, *selection.notes, *left_to_priors], [], **details)
        return MRPosterior(title=self.title, draws=draws, **answer, **fields)

    def _answer(self, effect: Floats, interval: str, **others: Floats) -> dict[str, Any]:
        estimates = estimate_table(self.data.scale.rows(effect) | others)
        return {"headline": self.data.scale.sentence(effect, interval), "n": len(self.data), "estimates": estimates}

    def _title(self, pleiotropy: str) -> str:
        variants = counted(len(self.data), "variant" if self.data.ld is None else "correlated variant")
        overlap = f", rho {np.mean(self.data.rho):.3g}" if self.data.rho.any() else ""
        return f"Mendelian randomization: {variants}, pleiotropy {pleiotropy}{overlap}"
