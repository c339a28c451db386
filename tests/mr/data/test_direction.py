from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmr as bmr
from bayesmr.errors import InputError
from bayesmr.mr.data.direction import steiger
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.mr.data.single import read_mr
from benchmarks.steiger import DESIGNS, Study, meets_marks, simulate, study
from tests.sumstats.layouts import invent


def from_z(exposure, outcome, **options):
    columns = {"beta_exposure": exposure, "se_exposure": 1.0, "beta_outcome": outcome, "se_outcome": 1.0}
    return read_mr(pd.DataFrame(columns), odds_ratios="neither", **options)


def test_a_variant_whose_p_underflows_still_counts():
    found = steiger(from_z([45, 6.11], [11.52, 0.674]), n_exposure=1e5, n_outcome=1e5)
    assert found.forward and found.p < 1e-50
    assert (found.r2_exposure, found.r2_outcome) == pytest.approx((0.0202, 0.0013), abs=5e-5)


def test_more_than_all_the_variance_is_an_error():
    with pytest.raises(InputError, match="correlated, or its sample size is wrong"):
        steiger(from_z([30.2] * 3, [1, 2, 3]), n_exposure=1000, n_outcome=1000)
    with pytest.raises(InputError, match="needs the outcome's sample size"):
        steiger(from_z([8], [1]), n_exposure=1000)


@pytest.mark.parametrize("given", ["frequencies", "an effective n", "counts", "nothing", "a linear model"])
@pytest.mark.parametrize(("prevalence", "case_fraction"), [(0.005, 0.4), (0.02, 0.02), (0.3, 0.3)])
def test_a_disease_is_on_the_liability_scale(prevalence, case_fraction, given):
    rng, people = np.random.default_rng(1), 1_000_000
    frequency, r = rng.uniform(0.05, 0.95, 100), rng.normal(0, 0.025, 100)
    beta, se = Study(people, prevalence, case_fraction).estimates(r, frequency, rng)
    variance = case_fraction * (1 - case_fraction)
    columns = {
        "frequencies": {"eaf": frequency, "n_exposure": people},
        "an effective n": {"eaf": frequency, "n_exposure": round(4 * variance * people)},
        "counts": {"ncase_exposure": case_fraction * people, "ncontrol_exposure": (1 - case_fraction) * people},
        "a linear model": {"ncase_exposure": case_fraction * people, "n_exposure": people},
    }.get(given, {})
    unit = variance if given == "a linear model" else 1
    columns |= {"beta_exposure": unit * beta, "se_exposure": unit * se, "beta_outcome": r / 9, "se_outcome": 0.01}
    found = steiger(read_mr(pd.DataFrame(columns)), n_outcome=1e4, prevalence_exposure=prevalence)
    assert found.r2_exposure == pytest.approx(r @ r, rel=0.1)
    assert f"for a prevalence of {prevalence}" in str(found)


def test_an_unknown_prevalence_is_guessed_and_a_wrong_one_refused():
    data, _ = simulate(DESIGNS["outcome: 1,000 cases in 400,000"], 0, np.random.default_rng(1))
    assert "a guessed prevalence of 0.0025" in str(steiger(data))
    with pytest.raises(InputError, match="prevalence is 5"):
        steiger(data, prevalence_outcome=5)


@pytest.mark.parametrize("name", ["outcome: 1,000 cases in 400,000", "exposure: rare, case-control"])
def test_noise_is_not_reverse_causation_and_real_reversal_is_found(name):
    assert meets_marks(DESIGNS[name], study(DESIGNS[name], 8, np.random.default_rng(3)))


@pytest.mark.parametrize(("variants", "people"), [(1, 1e4), (20, 2000), (300, 1e4)])
def test_equal_shares_differ_no_more_often_than_chance(variants, people):
    rng, r = np.random.default_rng(1), np.sqrt(0.03 / variants)
    data, p = from_z(np.arange(variants) + 9.0, np.arange(variants) + 1.0), []
    for _ in range(150):
        x, y = (rng.normal(r * np.sqrt(n / (1 - r**2)), 1, variants) for n in (1e5, people))
        drawn = replace(data, table=data.table.assign(beta_exposure=x, beta_outcome=y))
        p.append(steiger(drawn, n_exposure=1e5, n_outcome=people).p)
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_alleles_units_and_order_change_nothing():
    rng = np.random.default_rng(1)
    data, _ = simulate(DESIGNS["outcome: 1,000 cases in 400,000"], 0.2, rng)
    table, sign = data.table, rng.choice([-1, 1], len(data))
    recoded = table.assign(beta_exposure=7 * sign * table.beta_exposure, se_exposure=7 * table.se_exposure)
    recoded = recoded.assign(beta_outcome=sign * table.beta_outcome, eaf=0.5 + sign * (table.eaf - 0.5))
    before, after = steiger(data), steiger(replace(data, table=recoded[::-1]))
    assert str(before) == str(after)
    pd.testing.assert_frame_equal(before.variants, after.variants[::-1])


def test_correlated_variants_explain_the_regressions_r2():
    rng = np.random.default_rng(1)
    genotypes = rng.standard_normal((500, 3)) + rng.standard_normal((500, 1))
    x = genotypes @ [0.3, 0.2, 0.1] + rng.standard_normal(500)
    r = np.corrcoef(genotypes.T, x)
    z = r[-1, :3] * np.sqrt(498 / (1 - r[-1, :3] ** 2))
    fitted = np.column_stack([genotypes, np.ones(500)])
    adjusted = 1 - np.linalg.lstsq(fitted, x)[1][0] / (496 * x.var(ddof=1))
    found = steiger(from_z(z, z / 2, ld=r[:3, :3]), n_exposure=500, n_outcome=500)
    assert found.r2_exposure == pytest.approx(adjusted, abs=0.001)


def test_harmonise_reports_the_direction_and_can_filter():
    x, y = (gwas.assign(n=100_000) for gwas in invent())
    assert "as expected" in harmonise(x, y).notes[-1]
    assert "reverse causation" in harmonise(y, x).warnings[-1]
    filtered = harmonise(x, y.assign(beta=[0.3, *y.beta[1:]]), steiger_filter=True)
    assert list(filtered.dropped.variant) == ["rs101"] and len(filtered) == len(x) - 1


def test_what_files_show_of_a_disease_stays_with_the_data_and_the_verdict(tmp_path):
    x, y = invent()
    data = harmonise(bmr.GWAS(x.assign(n_cases=20_000, n_controls=80_000), prevalence=0.01), y.assign(n=100_000))
    bmr.MRModel(data).mle().save(tmp_path / "fit.nc")
    fit = bmr.load(tmp_path / "fit.nc")
    assert (fit.data.binary["exposure"].case_fraction, fit.data.binary["exposure"].prevalence) == (0.2, 0.01)
    assert str(steiger(fit.data)) == fit.verdict["Direction"].text == data.direction
