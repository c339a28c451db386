"""Meta-analysis of Mendelian randomization studies: the hierarchical model of Burgess 2013, eq. 6."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayesmr.arrays import normal_rows
from bayesmr.errors import check_choice, counted, figure
from bayesmr.inference.backends import COMPILED, fitted
from bayesmr.inference.model import Model
from bayesmr.inference.results import ESTIMATE_COLUMNS, estimate_table, summarise
from bayesmr.inference.sampling import Draws, Sampling
from bayesmr.inference.specification.priors import PriorLike
from bayesmr.inference.verdict import Finding
from bayesmr.mr.data.meta import StudyData, StudySource, read_studies
from bayesmr.mr.default_priors import FEWEST_TO_SHOW_PLEIOTROPY, TOO_FEW_VARIANTS
from bayesmr.mr.meta.arrays import MetaProgram
from bayesmr.mr.meta.evidence import BETWEEN_STUDIES
from bayesmr.mr.meta.mle import maximum_likelihood, study_estimates
from bayesmr.mr.meta.results import SETTINGS, MetaMaximumLikelihood, MetaPosterior

if TYPE_CHECKING:
    from bayesmr.inference.exported.building import Export

_FEWEST_TO_SHOW_HETEROGENEITY = 3
_EFFECT_BY_STUDY = (
    "You gave each study an expected effect, in fit.draws as expected_effect. Here effect is their plain mean, "
    "tau_effect is the SD about them, and there is no prediction for a new study."
)


class MultiStudyModel(Model[MetaPosterior]):
    """The overall causal effect across studies, each with its own effect and its own exposure associations.

    In study m, variant k has a true effect xi_km on the exposure. Its estimates have known standard errors::

        (X_km, Y_km) ~ N2((xi_km, beta_m xi_km + alpha_k), their errors' covariance)
        xi_km ~ N(mu_k, tau_k^2),    beta_m ~ N(effect, tau_effect^2),    alpha_k ~ N(0, tau_direct^2)

    With no direct effect alpha_k this is eq. 6 of Burgess et al. (2013).

    In `to_pymc`, ``effect`` may be replaced by a vector with an element for each study, as in a meta-regression.

    Parameters
    ----------
    data
        From `read_studies`; anything else is passed to it.
    pleiotropy
        ``"balanced"`` gives each variant a direct effect that repeats in every study. ``"none"`` is eq. 6 exactly.
    fixed_effect
        All studies share one causal effect.
    fixed_exposure
        A variant's association with the exposure is the same in all studies.
    priors
        Replacements by name, such as ``{"tau_effect": "HalfNormal(0.2)"}``. Print the model to see the defaults.

    References
    ----------
    Burgess S, Butterworth A, Thompson SG (2013). Mendelian randomization analysis with multiple genetic variants
    using summarized data. Genet Epidemiol 37:658-665.

    Examples
    --------
    >>> table = bmr.simulate.study_data(variants=5, studies=4, random_seed=1)
    >>> fit = bmr.MultiStudyModel(table).sample(random_seed=1)
    >>> list(fit.summary().index)
    ['effect', 'tau_effect', 'new_study_effect', 'tau_exposure', 'tau_direct']
    """

    _vector_replacements: ClassVar = {"effect": "study"}

    def __init__(
        self,
        data: StudyData | StudySource,
        *,
        pleiotropy: str = "balanced",
        fixed_effect: bool = False,
        fixed_exposure: bool = False,
        priors: Mapping[str, PriorLike] | None = None,
    ) -> None:
        check_choice("pleiotropy", pleiotropy, ["balanced", "none"])
        data = data if isinstance(data, StudyData) else read_studies(data)
        settings: dict[str, Any] = dict(zip(SETTINGS, (pleiotropy, fixed_effect, fixed_exposure), strict=True))
        meta = MetaProgram.of(data, priors, **settings)
        size = f"{counted(len(data.variants), 'variant')} in {counted(len(data.studies), 'study', 'studies')}"
        effects = "fixed effect" if fixed_effect else "random effects"
        title = f"Mendelian randomization meta-analysis: {size}, {effects}, pleiotropy {pleiotropy}"
        self.data = data
        self.settings = settings
        self.program = meta.program
        self._meta = meta
        self._target_accept = meta.target_accept
        super().__init__(title, meta.program.parameters)

    def _sample(self, sampling: Sampling) -> MetaPosterior:
        return self._posterior(self._meta.draw(sampling))

    def _observe(self, export: "Export") -> None:
        from bayesmr.mr.meta.export import observe

        observe(export, self.data)

    def _posterior(self, draws: Draws) -> MetaPosterior:
        each, by_study = draws.values.get("study_effect", np.atleast_3d(draws["effect"])), "effect" in draws.dims
        draws = _averaged(draws) if by_study else draws
        rows = self.data.scale.rows(summarise(draws["effect"]))
        if "tau_effect" in draws.values and not by_study:
            noise = np.random.default_rng([draws.settings["seed"], 1]).standard_normal(draws["effect"].shape)
            draws = draws.including(new_study_effect=draws["effect"] + draws["tau_effect"] * noise)
        names = ["tau_effect", "new_study_effect", "tau_exposure", "tau_direct"]
        rows |= {name: summarise(draws[name]) for name in names if name in draws.values}
        notes = []
        if "tau_effect" in rows and self._meta.studies_with_outcome < _FEWEST_TO_SHOW_HETEROGENEITY:
            notes.append("So few studies can't show how much effects vary: the interval allows for it by the prior.")
        if "tau_direct" in rows and len(self.data.variants) < FEWEST_TO_SHOW_PLEIOTROPY:
            notes.append(TOO_FEW_VARIANTS)
        fields = self._fields(rows, summarise(each).T, "credible", notes, [])
        if by_study:
            fields["headline"] = f"The effect differs between studies, and this is their mean. {fields['headline']}"
            fields["notes"] = (_EFFECT_BY_STUDY, *fields["notes"])
        return MetaPosterior(draws=draws, **fields)

    def mle(self, *, backend: str = COMPILED) -> MetaMaximumLikelihood:
        """Maximum likelihood with the random effects integrated out, and one ``tau_exposure`` for all variants.

        Parameters
        ----------
        backend
            ``"compiled"``, or ``"pymc"`` for ``pm.find_MAP``, as in `sample`.

        Returns
        -------
        MaximumLikelihood
            The effect's interval is Wald's, from t if effects are random; that of ``tau_effect`` is the profile's.

        Examples
        --------
        >>> table = bmr.simulate.study_data(variants=5, studies=4, random_seed=1)
        >>> len(bmr.MultiStudyModel(table).mle().studies())
        4
        """
        return fitted(self._mle, backend)

    def _mle(self, backend: str) -> MetaMaximumLikelihood:
        found, findings = maximum_likelihood(self._meta, backend), []
        if "tau_effect" not in found.rows and not self.settings["fixed_effect"]:
            text = "One study's outcome estimates can't show heterogeneity, so this is its own effect alone."
            findings.append(Finding(BETWEEN_STUDIES, "warning", text))
        rows = self.data.scale.rows(np.array(found.rows["effect"])) | found.rows
        if "tau_effect" in rows:
            (effect, se, _, upper), tau = rows["effect"], rows["tau_effect"][0]
            half_width = (upper - effect) / se * np.hypot(se, tau)
            rows["new_study_effect"] = [effect, np.hypot(se, tau), effect - half_width, effect + half_width]
        each = np.broadcast_to(found.values.get("study_effect", found.values["effect"]), found.study_se.shape)
        fields = self._fields(rows, normal_rows(each, found.study_se), "confidence", [], findings)
        fields["details"]["maximum"] = {name: value.tolist() for name, value in found.values.items()}
        return MetaMaximumLikelihood(**fields)

    def _fields(
        self, rows: dict[str, Any], shrunken: np.ndarray, interval: str, notes: list[str], findings: list[Finding]
    ) -> dict[str, Any]:
        studies = study_estimates(self.data)
        own = pd.DataFrame(np.broadcast_to(shrunken, (len(studies), 4)), studies.index, ESTIMATE_COLUMNS)
        headline = self.data.scale.sentence(rows["effect"], interval)
        if "new_study_effect" in rows:
            lower, upper = map(figure, self.data.scale.convert_row(rows["new_study_effect"])[2:])
            headline += f" In a new study it would lie between {lower} and {upper} (95% prediction interval)."
        fields = self.data.result_fields(notes, findings, left_to_priors=notes, **self.settings)
        fields["tables"]["studies"] = pd.concat([own.where(studies["outcome_variants"] > 0, axis=0), studies], axis=1)
        variants = len(self.data.variants)
        return dict(fields, title=self.title, headline=headline, n=variants, estimates=estimate_table(rows))


def _averaged(draws: Draws) -> Draws:
    """With an effect for each study as ``expected_effect``, and their mean as ``effect``."""
    dims = {name: dim for name, dim in draws.dims.items() if name != "effect"} | {"expected_effect": "study"}
    priors = {"expected_effect" if name == "effect" else name: prior for name, prior in draws.priors.items()}
    moved = replace(draws, dims=dims, priors=priors)
    return moved.including(expected_effect=draws["effect"], effect=draws["effect"].mean(axis=2))
