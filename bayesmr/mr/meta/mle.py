"""The MLE of the multi-study model, with the random effects integrated out and each mu_k at its best value."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from bayesmr.arrays import Floats
from bayesmr.inference.compiled.density import Density
from bayesmr.inference.laplace import Marginal
from bayesmr.inference.optimise import Z_95, curvature, maximise, profile_interval
from bayesmr.inference.priors import Prior
from bayesmr.mr.meta.program import MultiProgram


@dataclass(frozen=True)
class MultiMaximum:
    rows: dict[str, list[float]]
    values: dict[str, Floats]
    """Every parameter at the maximum, the studies' offsets included."""
    study_se: Floats


def maximum_likelihood(core: MultiProgram) -> MultiMaximum:
    """Maximise the posterior's likelihood, with one tau for all variants.

    Every tau enters as its square or times a symmetric offset, so it needs no bound at zero.
    """
    posterior, sizes, studies_with_outcome = core.program, core.sizes, core.studies_with_outcome
    own, weight = posterior.data["own_effect"], posterior.data["own_precision"]
    level = own @ weight / weight.sum()
    spread = np.sqrt((own - level) ** 2 @ weight / weight.sum() + 1 / weight.max())
    unused = ["exposure_scale"] + ["tau_effect", "study_offset"] * (studies_with_outcome == 1)
    fixed = [p for p in posterior.parameters if not p.dim and p.name not in unused]
    offsets = [p for p in posterior.parameters if p.dim == "study" and p.name not in unused]
    guesses = {"effect": level, "tau_effect": spread, "tau_exposure": sizes.exposure / 5, "tau_direct": sizes.direct}
    start = np.array([guesses[p.name] for p in fixed])
    rough_se = np.sqrt(spread**2 * bool(offsets) / studies_with_outcome + 1 / weight.sum())
    scale = np.array([rough_se if p.name == "effect" else guesses[p.name] / 3 for p in fixed])
    program = replace(
        posterior,
        parameters=(*(replace(p, prior=Prior("Flat")) for p in fixed), *offsets),
        data={**posterior.data, "exposure_scale": np.array(sizes.exposure)},
        options={"maximise_means": True},
        coordinates=None,
    )
    marginal = Marginal(Density(program), len(own) * bool(offsets), scale)
    best, _ = maximise(marginal, start, scale, tolerance=1e-4 if offsets else 1e-8)
    best[1:] = np.where(np.abs(best) > 1e-3 * scale, np.abs(best), 0)[1:]
    information = curvature(marginal, best, 30 * scale) * np.outer(scale, scale)
    # A tau that the data can't see leaves a flat direction, which carries no uncertainty to the effect.
    se = scale * np.sqrt(np.abs(np.diag(np.linalg.pinv(information, rcond=1e-7, hermitian=True))))
    # With few studies tau is itself uncertain, which a t interval allows for.
    quantile = stdtrit(studies_with_outcome - 1, 0.975) if offsets else Z_95
    rows = {"effect": [best[0], se[0], best[0] - quantile * se[0], best[0] + quantile * se[0]]}
    rows |= {p.name: [best[i], np.nan, np.nan, np.nan] for i, p in enumerate(fixed) if i}
    marginal(best)
    values = program.expand(np.concatenate([best, marginal.mode]))
    if not offsets:
        return MultiMaximum(rows, values, np.full(len(own), se[0]))

    shrunk = np.linalg.inv(marginal.information)
    study_se = np.sqrt(best[1] ** 2 * np.diag(shrunk) + (shrunk.sum(axis=1) * se[0]) ** 2)
    others = np.delete(np.arange(len(best)), 1)

    def profile(tau: float) -> float:
        def conditional(rest: Floats) -> tuple[float, Floats]:
            value, gradient = marginal(np.insert(rest, 1, tau))
            return value, gradient[others]

        return maximise(conditional, best[others] + 0.1 * scale[others], scale[others], tolerance=1e-2)[1]

    rows["tau_effect"] = [best[1], se[1], *profile_interval(profile, best[1], scale[1], (0, np.inf), tolerance=1e-3)]
    return MultiMaximum(rows, values, study_se)
