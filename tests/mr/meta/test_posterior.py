"""The meta-analysis posterior, against eq. 6 written as one dense normal for each variant."""

import numpy as np
import pytest
from scipy import stats

import bayesmr as bmr
from bayesmr.simulate import study_data
from tests.posteriors import Reference, assert_matches, assert_reports, integrate, law, normal_log_density

STUDIES, VARIANTS = 3, 4
DESIGNS = {
    "weak instruments": {"strength": 1.5, "tau_exposure": 0.2, "rho": 0.3},
    "shared pleiotropy": {"strength": 4, "tau_direct": 1.5, "tau_effect": 0},
}


def plain_posterior(table, priors):
    def by_variant(kind):
        """A variant's estimates for the exposure in each study, and then for the outcome."""
        sides = [table.pivot(index="variant", columns="study", values=f"{kind}_{x}") for x in ("exposure", "outcome")]
        return np.hstack(sides)

    estimates, se, rho = by_variant("beta"), by_variant("se"), table.rho[0]
    errors = se[:, :, None] * se[:, None] * np.kron([[1, rho], [rho, 1]], np.eye(STUDIES))
    same_study = np.kron(np.ones((2, 2)), np.eye(STUDIES))
    both_outcomes = np.kron([[0, 0], [0, 1]], np.ones((STUDIES, STUDIES)))

    def log_likelihood(effect, tau_effect, study_offset, exposure_scale, tau_exposure, exposure_offset, tau_direct):
        slopes = effect[:, None] + tau_effect[:, None] * study_offset
        loading = np.hstack([np.ones_like(slopes), slopes])[:, None]
        tau = tau_exposure[:, None] * np.exp(0.6 * exposure_offset)
        xi = exposure_scale[:, None, None, None] ** 2 + tau[..., None, None] ** 2 * same_study
        direct = tau_direct[:, None, None, None] ** 2 * both_outcomes
        covariance = loading[..., None] * xi * loading[..., None, :] + direct + errors
        return normal_log_density(estimates, covariance).sum(axis=1)

    laws = {name: law(prior) for name, prior in priors.items()}
    return integrate(log_likelihood, laws, {"study_offset": STUDIES, "exposure_offset": VARIANTS}, points=80_000)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_posterior_is_the_plain_models(design):
    table = study_data(variants=VARIANTS, studies=STUDIES, random_seed=1, **DESIGNS[design])
    model = bmr.MultiStudyModel(table)
    fit, (values, weights) = model.sample(draws=2000), plain_posterior(table, model.priors)
    noise = stats.norm.rvs(size=len(weights), random_state=1)
    values["new_study_effect"] = values["effect"] + values["tau_effect"] * noise
    for name in ("effect", "tau_effect", "new_study_effect", "tau_exposure", "tau_direct"):
        assert_reports(fit, name, Reference.of_weighted(values[name], weights))
    for study, offset in enumerate(values["study_offset"].T):
        own = Reference.of_weighted(values["effect"] + values["tau_effect"] * offset, weights)
        assert_matches(fit.draws["study_effect"][..., study], own)
