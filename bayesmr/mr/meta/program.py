"""The multi-study model as a `Program`: its priors, and where its chains start."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesmr.inference.priors import Prior
from bayesmr.inference.program import Parameter, Program, Values, same_supports, with_priors
from bayesmr.inference.sampling import Draws, Sampling, sample
from bayesmr.mr.data.meta import StudyData
from bayesmr.mr.default_priors import direct_prior, effect_prior
from bayesmr.mr.meta import likelihood
from bayesmr.mr.meta.arrays import Grid, Sizes, pilot


@dataclass(frozen=True)
class MultiProgram:
    program: Program
    sizes: Sizes

    @classmethod
    def of(
        cls,
        data: StudyData,
        priors: Mapping[str, Prior | str] | None = None,
        *,
        pleiotropy: str,
        fixed_effect: bool,
        fixed_exposure: bool,
    ) -> "MultiProgram":
        grid = Grid.of(data)
        sizes = Sizes.of(grid)
        # With one study there are no others for its exposure associations to differ from.
        fixed_exposure = fixed_exposure or len(data.studies) == 1
        defaults = _parameters(grid, sizes, pleiotropy, fixed_effect, fixed_exposure)
        parameters = with_priors(defaults, priors)
        guide = parameters[0].prior.arguments
        width = parameters[0].prior.width if np.isinf(parameters[0].prior.support[0]) else np.inf
        arrays = grid.likelihood_arrays() | pilot(grid, direct=pleiotropy != "none")
        arrays |= {"prior_mean": guide.get("mu", guide.get("alpha", 0.0)), "prior_precision": width**-2.0}
        program = Program(
            parameters,
            likelihood.log_likelihood,
            arrays | ({"tau_exposure": np.array(0.0)} if fixed_exposure else {}),
            coords={"study": data.studies, "variant": data.variants},
            options={"maximise_means": False},
            derived=likelihood.derived,
            dims={"study_effect": "study"},
            coordinates=likelihood.coordinates if same_supports(parameters, defaults) else None,
        )
        return cls(program, sizes)

    @property
    def studies_with_outcome(self) -> int:
        return int(np.count_nonzero(self.program.data["l_yy"].any(axis=1)))

    @property
    def target_accept(self) -> float:
        # With many variants the posterior is close to a standard normal, where longer steps pay.
        return 0.7 if len(self.program.coords["variant"]) >= 50 else 0.8

    def draw(self, sampling: Sampling) -> Draws:
        return sample(self.program, self._start, sampling)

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


def _parameters(grid: Grid, sizes: Sizes, pleiotropy: str, fixed_effect: bool, fixed_exposure: bool) -> list[Parameter]:
    """Weakly informative priors, scaled by the data's magnitudes so that units don't matter."""
    standard = Prior("Normal", 0, 1)
    unit = max(np.nanmedian(grid.sy) / np.nanmedian(grid.sx), sizes.effect)
    parameters = [Parameter("effect", effect_prior(np.array([unit])), "the overall causal effect, mu_beta")]
    if not fixed_effect:
        parameters += [
            Parameter("tau_effect", Prior("HalfStudentT", 3, 1.4 * sizes.effect), "SD of the studies' causal effects"),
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
