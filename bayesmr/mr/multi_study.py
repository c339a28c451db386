"""Meta-analysis of Mendelian randomization studies: the hierarchical model of Burgess 2013, eq. 6."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.errors import check_choice, counted
from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program, Values, describe_priors, same_supports, with_priors
from bayesmr.inference.results import ESTIMATE_COLUMNS, estimate_table, figure, summarise
from bayesmr.inference.sampling import sample
from bayesmr.mr import hierarchy
from bayesmr.mr.multi_mle import maximum_likelihood
from bayesmr.mr.multi_results import MetaMaximumLikelihood, MetaPosterior
from bayesmr.mr.single_study import direct_prior, effect_prior
from bayesmr.mr.studies import StudyData, StudySource, read_studies
from bayesmr.mr.study_grid import Grid, Sizes, pilot
from bayesmr.mr.two_stage import study_estimates


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MultiStudyModel:
    """The overall causal effect across studies, each with its own effect and its own exposure associations.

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
    """

    data: StudyData
    settings: dict[str, Any]
    sizes: Sizes
    program: Program

    def __init__(
        self,
        data: StudyData | StudySource,
        *,
        pleiotropy: str = "balanced",
        fixed_effect: bool = False,
        fixed_exposure: bool = False,
        priors: Mapping[str, Prior | str] | None = None,
    ) -> None:
        check_choice("pleiotropy", pleiotropy, ["balanced", "none"])
        data = data if isinstance(data, StudyData) else read_studies(data)
        grid = Grid.of(data)
        sizes = Sizes.of(grid)
        # With one study there are no others for its exposure associations to differ from.
        fixed_exposure = fixed_exposure or len(data.studies) == 1
        defaults = _parameters(grid, sizes, pleiotropy, fixed_effect, fixed_exposure)
        parameters = with_priors(defaults, priors)
        guide = parameters[0].prior.arguments
        width = guide.get("sigma", guide.get("beta", guide.get("b", np.inf)))
        arrays = grid.likelihood_arrays() | pilot(grid, direct=pleiotropy != "none")
        arrays |= {"prior_mean": guide.get("mu", guide.get("alpha", 0.0)), "prior_precision": width**-2.0}
        program = Program(
            parameters,
            hierarchy.log_likelihood,
            arrays | ({"tau_exposure": np.array(0.0)} if fixed_exposure else {}),
            coords={"study": data.studies, "variant": data.variants},
            options={"maximise_means": False},
            derived=hierarchy.derived,
            dims={"study_effect": "study"},
            coordinates=hierarchy.coordinates if same_supports(parameters, defaults) else None,
        )
        settings = {"pleiotropy": pleiotropy, "fixed_effect": fixed_effect, "fixed_exposure": fixed_exposure}
        vars(self).update(data=data, settings=settings, sizes=sizes, program=program)

    @property
    def priors(self) -> dict[str, Prior]:
        return self.program.priors

    def __repr__(self) -> str:
        return f"{self._title()}\nPriors:\n{describe_priors(self.program.parameters)}"

    def to_pymc(self, **replacements: Callable[[], Any]) -> Any:
        """A plain ``pm.Model`` to extend. A function given for a parameter is called inside it, to build that value.

        ``effect`` may be replaced by a vector with an element for each study, as in a meta-regression.
        """
        return self.program.to_pymc(**replacements)

    def sample(self, *, random_seed: int | None = None, **settings: Any) -> MetaPosterior:
        """The posterior. Settings are ``draws``, ``tune``, ``chains``, ``target_accept``, ``retries`` and ``cores``."""
        # With many variants the posterior is close to a standard normal, where longer steps pay.
        settings = {"target_accept": 0.7 if len(self.data.variants) >= 50 else 0.8} | settings
        draws = sample(self.program, self._start, random_seed=random_seed, **settings)
        effect, each = summarise(draws["effect"]), draws.values.get("study_effect", draws["effect"][..., None])
        rows = self.data.scale.rows(effect)
        if "tau_effect" in draws.values:
            noise = np.random.default_rng([draws.settings["seed"], 1]).standard_normal(draws["effect"].shape)
            draws = draws.including(new_study_effect=draws["effect"] + draws["tau_effect"] * noise)
        names = ["tau_effect", "new_study_effect", "tau_exposure", "tau_direct"]
        rows |= {name: summarise(draws[name]) for name in names if name in draws.values}
        return MetaPosterior(
            draws=draws, **self._fields(rows, summarise(each).T, "credible", draws.diagnostics.problems)
        )

    def mle(self) -> MetaMaximumLikelihood:
        """Maximum likelihood with the random effects integrated out, and one ``tau_exposure`` for all variants."""
        count = self._studies_with_outcome
        if count == 1 and not self.settings["fixed_effect"]:
            alone = MultiStudyModel(self.data, **self.settings | {"fixed_effect": True}).mle()
            warning = (
                "One study's outcome estimates can't show heterogeneity, so this is the effect in that study alone."
            )
            return replace(alone, warnings=(warning, *alone.warnings))
        found = maximum_likelihood(self.program, self.sizes, count)
        rows = self.data.scale.rows(np.array(found.rows["effect"])) | found.rows
        if "tau_effect" in rows:
            (effect, se, _, upper), tau = rows["effect"], rows["tau_effect"][0]
            half_width = (upper - effect) / se * np.hypot(se, tau)
            rows["new_study_effect"] = [effect, np.hypot(se, tau), effect - half_width, effect + half_width]
        each = np.broadcast_to(found.values.get("study_effect", found.values["effect"]), found.study_se.shape)
        shrunken = np.array([each, found.study_se, each - 1.96 * found.study_se, each + 1.96 * found.study_se]).T
        fields = self._fields(rows, shrunken, "confidence", [])
        fields["details"]["maximum"] = {name: value.tolist() for name, value in found.values.items()}
        return MetaMaximumLikelihood(**fields)

    @property
    def _studies_with_outcome(self) -> int:
        return int(np.count_nonzero(self.program.data["l_yy"].any(axis=1)))

    def _start(self, rng: np.random.Generator, chain: int) -> Values:
        start = {"effect": rng.normal(0, 2)}
        if not self.program.coordinates:
            own, weight = self.program.data["own_effect"], self.program.data["own_precision"]
            start["effect"] = rng.normal(own @ weight / weight.sum(), weight.sum() ** -0.5)
        scales = {
            "tau_effect": self.sizes.effect / 3,
            "tau_exposure": self.sizes.exposure / 8,
            "tau_direct": self.sizes.direct,
            "exposure_scale": self.sizes.exposure,
        }
        offsets = {
            p.name: rng.normal(0, 0.7, len(self.program.coords[p.dim])) for p in self.program.parameters if p.dim
        }
        return start | offsets | {name: size * rng.lognormal(0, 0.5) for name, size in scales.items()}

    def _fields(self, rows: dict[str, Any], shrunken: np.ndarray, interval: str, warnings: list[str]) -> dict[str, Any]:
        studies = study_estimates(self.data)
        own = pd.DataFrame(np.broadcast_to(shrunken, (len(studies), 4)), studies.index, ESTIMATE_COLUMNS)
        notes, headline = [], self.data.scale.sentence(rows["effect"], interval)
        if "new_study_effect" in rows:
            lower, upper = map(figure, self.data.scale.convert_row(rows["new_study_effect"])[2:])
            headline += f" In a new study it would lie between {lower} and {upper} (95% prediction interval)."
            if self._studies_with_outcome < 3 and interval == "credible":
                notes.append(
                    "So few studies can't show how much effects vary: the interval allows for it by the prior."
                )
        if len(self.data.variants) < 3 and "tau_direct" in rows and interval == "credible":
            notes.append("So few variants can't reveal pleiotropy: the interval allows for it by the prior.")
        fields = self.data.result_fields(notes, warnings, **self.settings)
        fields["tables"]["studies"] = pd.concat([own.where(studies["outcome_variants"] > 0, axis=0), studies], axis=1)
        return fields | {
            "title": self._title(),
            "headline": headline,
            "n": len(self.data.variants),
            "estimates": estimate_table(rows),
        }

    def _title(self) -> str:
        size = f"{counted(len(self.data.variants), 'variant')} in {counted(len(self.data.studies), 'study', 'studies')}"
        effects = "fixed effect" if self.settings["fixed_effect"] else "random effects"
        return f"Mendelian randomization meta-analysis: {size}, {effects}, pleiotropy {self.settings['pleiotropy']}"


def _parameters(grid: Grid, sizes: Sizes, pleiotropy: str, fixed_effect: bool, fixed_exposure: bool) -> list[Parameter]:
    """Weakly informative priors, scaled by the data's magnitudes so that units don't matter."""
    standard = Prior("Normal", 0, 1)
    unit = max(np.nanmedian(grid.sy) / np.nanmedian(grid.sx), sizes.effect)
    parameters = [Parameter("effect", effect_prior(np.array([unit])), "the overall causal effect, mu_beta")]
    if not fixed_effect:
        parameters += [
            Parameter("tau_effect", Prior("HalfStudentT", 3, 0.7 * sizes.effect), "SD of the studies' causal effects"),
            Parameter("study_offset", standard, "each study's departure, in those SDs", "study"),
        ]
    if not fixed_exposure:
        parameters += [
            Parameter("tau_exposure", Prior("HalfStudentT", 4, sizes.exposure / 5), "typical SD of xi between studies"),
            Parameter("exposure_offset", standard, "each variant's SD is exp(0.6 x this) times that", "variant"),
        ]
    if pleiotropy != "none":
        parameters += [
            Parameter("tau_direct", direct_prior(grid.x.shape[1], sizes.direct), "SD of direct effects on Y")
        ]
    return [
        *parameters,
        Parameter("exposure_scale", Prior("LogNormal", np.log(sizes.exposure), 1), "SD of the mean xi"),
    ]
