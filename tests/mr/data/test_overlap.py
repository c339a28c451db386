import numpy as np
import pytest

import bayesmr as bmr
from bayesmr.simulate import Scenario, summary_data


def one_sample(rho, effect=1.0, seed=1):
    """About 300 variants, chosen in the people in whom both traits were measured."""
    scenario = Scenario(20_000, lambda rng, count: rng.laplace(0, 1.2, count), rho=rho, threshold=5.4513)
    return summary_data(scenario, effect=effect, random_seed=seed)


@pytest.mark.parametrize(("rho", "effect"), [(0.98, 1.0), (0.6, 0.7), (-0.7, -0.8)])
def test_overlap_that_the_data_show_is_learned(rho, effect):
    model = bmr.MRModel(one_sample(rho, effect))
    assert model.data.rho == pytest.approx(rho, abs=0.2 * (1.1 - abs(rho)) + 0.02)
    fit = model.sample(integrator="importance")
    assert fit.estimates.lower["effect"] < effect < fit.estimates.upper["effect"]
    assert any("rho was estimated" in note for note in fit.notes) and f"rho {model.data.rho[0]:.3g}" in fit.title


def test_a_few_outliers_do_not_hide_it():
    table = one_sample(0.9)
    table.loc[:5, "beta_outcome"] *= 5
    assert bmr.MRModel(table).data.rho == pytest.approx(0.9, abs=0.04)


def test_a_stated_rho_stands_even_at_zero():
    table = one_sample(0.98)
    for model in (bmr.MRModel(table, rho=0), bmr.MRModel(bmr.read_mr(table, rho=0))):
        assert not model.data.rho.any() and model.mle().verdict["Heterogeneity"].level == "warning"


def test_separate_samples_are_left_alone():
    assert not any(bmr.MRModel(one_sample(0, 0.5, seed)).data.rho.any() for seed in range(20))


def test_overstated_errors_with_no_effect_are_not_taken_for_overlap():
    table = one_sample(0, 0.0)
    model = bmr.MRModel(table.assign(se_outcome=2 * table.se_outcome))
    assert not model.data.rho.any() and "errors overstated" in model.data.warnings[0]


def test_a_trait_on_itself_has_an_effect_of_one():
    table = one_sample(0)
    same = table.assign(beta_outcome=table.beta_exposure, se_outcome=table.se_exposure)
    effect = bmr.MRModel(same).sample(integrator="importance").estimates.loc["effect"]
    assert np.abs(effect[["lower", "upper"]] - 1).max() < 0.01 and effect.lower < 1 < effect.upper
