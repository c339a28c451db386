import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesmr as bmr
from bayesmr.mr.evidence import heterogeneity_findings, scatter_about_best_line, scatter_of_one_exposure
from bayesmr.mr.meta.arrays import StudyArrays
from bayesmr.mr.meta.evidence import Pooled


@pytest.mark.parametrize("traits", [2, 3, 4])
def test_q_is_the_least_over_all_effects_in_any_units_and_coding(traits):
    rng = np.random.default_rng(traits)
    xi, se = rng.normal(0, 4, (traits - 1, 40)), rng.uniform(0.5, 2, (traits, 40))
    beta, correlation = rng.normal(np.vstack([xi, xi.sum(axis=0)]), 1.3 * se), 0.7 * np.eye(traits) + 0.3

    def q(effects):
        weights = np.append(-effects, 1)[:, None]
        return np.sum((weights * beta).sum(axis=0) ** 2 / (weights * se * (correlation @ (weights * se))).sum(axis=0))

    least = optimize.minimize(q, np.ones(traits - 1)).fun
    units, signs = 1e3 ** np.arange(traits)[:, None], rng.choice([-1, 1], 40)
    found = scatter_about_best_line(beta * units * signs, se * units, correlation)
    assert (found["q"], found["df"]) == (pytest.approx(least, rel=1e-6), 41 - traits)


def test_weak_valid_instruments_do_not_pass_for_pleiotropy():
    rng, ones = np.random.default_rng(1), np.ones(100)
    p = []
    for xi in rng.normal(0, 2, (200, 100)):
        p.append(scatter_of_one_exposure(rng.normal(xi), ones, rng.normal(2 * xi), ones, 0 * ones)["p"])
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_variants_on_an_exact_line_are_too_alike():
    x, ones = np.arange(5.0, 35), np.ones(30)
    (finding,) = heterogeneity_findings(scatter_of_one_exposure(x, ones, x, ones, 0 * ones), allowed=True)
    assert finding.level == "warning" and "overlap" in finding.text


def studies(rng, effects, direct=0.0):
    xi = np.linspace(0.1, 0.3, 20)
    errors = {"se_exposure": 0.01, "se_outcome": 0.01, "variant": [f"rs{k}" for k in range(20)]}
    estimates = [(rng.normal(xi, 0.01), rng.normal(effect * xi + direct, 0.01)) for effect in effects]
    frames = [pd.DataFrame({"beta_exposure": x, "beta_outcome": y} | errors) for x, y in estimates]
    return pd.concat([frame.assign(study=f"study {m}") for m, frame in enumerate(frames)], ignore_index=True)


def test_studies_that_differ_do_not_pass_for_variants_that_do():
    rng, p = np.random.default_rng(1), []
    for _ in range(40):
        table = studies(rng, rng.normal(0.3, 0.2, 6)).sample(frac=0.8, random_state=rng)
        p.append(scatter_of_one_exposure(*Pooled.of(StudyArrays.of(bmr.read_studies(table)), 0))["p"])
    assert np.sum(np.array(p) < 0.01) <= 2


def test_a_meta_analysis_says_what_it_rests_on():
    rng = np.random.default_rng(2)
    clean = bmr.MultiStudyModel(studies(rng, [0.3] * 5), fixed_effect=True).mle()
    assert clean.verdict.level == "passed"
    effect = clean.estimates.loc["effect"]
    assert f"{effect.lower / effect.estimate:.0%}" in clean.verdict["Shared pleiotropy"].text
    leaning = studies(rng, [0.3] * 5, direct=0.1 * (np.arange(20) % 3 == 0))
    verdict = bmr.MultiStudyModel(leaning, fixed_effect=True).mle().verdict
    assert verdict["Heterogeneity"].level == verdict["Pleiotropy model"].level == "warning"
    verdict = bmr.MultiStudyModel(studies(rng, [0.1, 0.3, 0.5]), fixed_effect=True).mle().verdict
    assert verdict["Differences between studies"].level == "warning"
