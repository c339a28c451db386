import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import bayesmr as bmr
from bayesmr.mr.classical import mean_f

SETS = [
    "ldl_cad_5", "lipids_chd_28_ldl", "lipids_chd_28_hdl", "lipids_chd_28_tg", "calcium_glucose", "bmi_chd", "bmi_sbp",
    "bmi_bmi_genomewide", "bmi_bmi", "cad_cad",
]  # fmt: skip


def reference(shared, name, **options):
    """A published data set, and what R's MendelianRandomization makes of it."""
    answers = json.loads((shared / "mr/reference.json").read_text())["sets"][name]
    table = pd.read_csv(shared / "mr" / answers["file"], sep="\t")
    table = table if answers["rows"] == "all" else table.query(answers["rows"])
    ours = ["beta_exposure", "se_exposure", "beta_outcome", "se_outcome"]
    return bmr.read_mr(table.rename(columns=dict(zip(answers["columns"], ours, strict=True))), **options), answers


def check_mle(data, answers):
    for label, answer in answers.items():
        fit = bmr.MRModel(data, pleiotropy="none", rho=float(label.removeprefix("psi="))).mle()
        exact = answer["exact_profile"]
        expected = [exact["estimate"], exact["se_fixed"], *exact["profile_ci95"]]
        assert list(fit.estimates.loc["effect"]) == pytest.approx(expected, abs=1e-4)
        assert fit.details["heterogeneity"]["q"] == pytest.approx(exact["Q"], abs=1e-4)


@pytest.mark.parametrize("name", SETS)
def test_closed_forms_and_the_mle_equal_the_reference(shared, name):
    data, answers = reference(shared, name)
    found = {"ivw_fixed": bmr.ivw(data, model="fixed"), "ivw_random": bmr.ivw(data), "divw": bmr.debiased_ivw(data)}
    for method, ours in found.items():
        assert [ours.estimate, ours.se] == pytest.approx(
            [answers[method]["Estimate"], answers[method]["StdError"]], abs=1e-6
        )
    assert [found["ivw_fixed"].details[key] for key in "qp"] == pytest.approx(
        answers["ivw_fixed"]["Heter.Stat"], abs=1e-6
    )
    assert mean_f(data) == pytest.approx(answers["mean_F"])
    # R zeroes the outcome estimate of a variant whose exposure estimate is exactly 0; given that, we agree.
    zeroed = bmr.read_mr(data.table.assign(beta_outcome=data.table.beta_outcome * (data.table.beta_exposure != 0)))
    egger, keys = bmr.egger(zeroed), ["Estimate", "StdError.Est", "Intercept", "StdError.Int", "I.sq"]
    ours = [egger.estimate, egger.se, *(egger.details[key] for key in ("intercept", "intercept_se", "i2_gx"))]
    assert ours == pytest.approx([answers["egger"][key] for key in keys], abs=1e-6)
    check_mle(data, answers["maxlik"])


@pytest.mark.parametrize("name", SETS)
def test_median_and_mode_equal_the_reference(shared, name):
    data, answers = reference(shared, name)
    median, theirs = bmr.weighted_median(data), answers["median_weighted"]
    assert median.estimate == pytest.approx(theirs["Estimate"], abs=1e-6)
    assert median.se == pytest.approx(theirs["StdError"], rel=0.08)
    theirs, ratios = answers["mbe_weighted"], bmr.wald_ratios(data).estimate
    # R looks for the mode on 512 points that span every ratio, so it is only as good as their spacing.
    spacing = 1.6 * (ratios.max() - ratios.min()) / 511
    if "Estimate" in theirs:
        mode = bmr.weighted_mode(data)
        assert mode.estimate == pytest.approx(theirs["Estimate"], abs=spacing)
        # R's bootstrap draws reach much further for a weak variant, and their spacing then swamps its SE.
        x, sx, _, sy = data.arrays
        if (np.hypot(sy, ratios * sx) / np.abs(x)).max() / 511 < mode.se / 2:
            assert mode.se == pytest.approx(theirs["StdError"], rel=0.12)


def test_correlated_variants_equal_the_reference(shared):
    data, answers = reference(shared, "calcium_glucose", ld=shared / "mr/data/calcium_glucose_ld.tsv")
    assert bmr.ivw(data).row[:2] == pytest.approx(
        [answers["ivw_random_correlated"][key] for key in ("Estimate", "StdError")]
    )
    assert bmr.egger(data).row[:2] == pytest.approx(
        [answers["egger_correlated"][key] for key in ("Estimate", "StdError.Est")]
    )
    check_mle(data, answers["maxlik_correlated"])


@pytest.mark.parametrize("rho", [-0.3, 0.4])
def test_the_mle_with_ld_and_overlap_maximises_the_dense_likelihood(rho):
    ld = (-0.6) ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    table = bmr.simulate.summary_data("few_balanced", ld=ld, random_seed=1)
    x, sx, y, sy = table[["beta_exposure", "se_exposure", "beta_outcome", "se_outcome"]].to_numpy().T

    def q(effect):
        cross = effect * rho * np.outer(sx, sy)
        covariance = ld * (np.outer(sy, sy) + effect**2 * np.outer(sx, sx) - cross - cross.T)
        return (y - effect * x) @ np.linalg.solve(covariance, y - effect * x)

    data = bmr.read_mr(table, ld=pd.DataFrame(ld, table.variant, table.variant), rho=rho)
    found, best = bmr.MRModel(data, pleiotropy="none").mle().summary().loc["effect"], optimize.minimize_scalar(q)
    assert found.estimate == pytest.approx(best.x, abs=1e-6)
    assert [q(found.lower) - best.fun, q(found.upper) - best.fun] == pytest.approx([3.8415, 3.8415], abs=1e-3)


def test_table_3_of_the_paper():
    data = bmr.read_mr(bmr.simulate.ldl_and_coronary_disease(), outcome_scale="log-odds", per="-30%")
    assert data.scale.convert_row(bmr.ivw(data).row)[[0, 2, 3]].round(2).tolist() == [0.33, 0.25, 0.45]
    sweep = bmr.rho_sweep(data, pleiotropy="none")[["estimate", "wald_upper", "wald_lower"]]
    paper = [
        (0.33, 0.23, 0.48),
        (0.33, 0.24, 0.47),
        (0.33, 0.24, 0.46),
        (0.33, 0.24, 0.46),
        (0.33, 0.25, 0.45),
        (0.33, 0.25, 0.45),
        (0.34, 0.26, 0.44),
    ]
    # The last estimate is 0.3349, which the paper prints as 0.34.
    assert data.scale.convert(sweep.to_numpy()) == pytest.approx(np.array(paper), abs=0.0052)


def test_random_effects_never_shrink_the_standard_error(three):
    assert bmr.ivw(bmr.read_mr(three)).row[:2] == pytest.approx([0.499286, 0.053452], abs=1e-6)


def test_bootstraps_repeat_whatever_the_order_and_coding(three):
    other = three[::-1].assign(beta_exposure=-three.beta_exposure, beta_outcome=-three.beta_outcome)
    for method in (bmr.weighted_median, bmr.weighted_mode):
        assert method(bmr.read_mr(three)) == method(bmr.read_mr(other)) != method(bmr.read_mr(three), random_seed=2)


def test_egger_names_its_distribution_and_keeps_a_null_variant(three):
    found = bmr.egger(bmr.read_mr(three))
    assert (found.estimate, found.se, found.p) == pytest.approx((0.495, 0.1414, 0.00046), rel=0.02)
    three.loc[3] = ["rs4", 0, 0.01, 0.05, 0.02]
    row = bmr.compare_methods(bmr.read_mr(three)).loc["MR-Egger"]
    assert row.estimate == pytest.approx(0.348, abs=1e-3)
    assert "t on 2 df" in row.note and "arbitrary" in row.note


def test_a_weak_variant_has_an_unbounded_confidence_set(three):
    data = bmr.read_mr(three[:1].assign(beta_exposure=0.02, se_exposure=0.015, beta_outcome=0.05, se_outcome=0.01))
    assert bmr.wald_ratios(data).iloc[0].tolist() == pytest.approx([2.5, 0.5, -np.inf, np.inf, 1.778], abs=1e-3)
    fit = bmr.MRModel(data).mle()
    assert fit.to_dict()["estimates"]["effect"]["upper"] is None
    assert "F = 1.8" in fit.warnings[0] and "-inf to -5.19 and 0.87" in fit.warnings[1]


def test_with_one_variant_the_profile_interval_is_fiellers(three):
    data = bmr.read_mr(three[:1], rho=0.3)
    columns = ["estimate", "lower", "upper"]
    assert list(bmr.MRModel(data).mle().estimates.loc["effect", columns]) == pytest.approx(
        list(bmr.wald_ratios(data)[columns].iloc[0])
    )


def test_the_default_mle_is_not_inflated_by_balanced_pleiotropy_and_robust_has_none():
    scenario = bmr.simulate.Scenario(
        2000, lambda rng, n: rng.normal(0, 3, n), lambda rng, xi: rng.normal(0, 3, len(xi))
    )
    table = bmr.simulate.summary_data(scenario, effect=1, random_seed=1)
    default, plain = bmr.MRModel(table).mle(), bmr.MRModel(table, pleiotropy="none").mle()
    debiased = bmr.debiased_ivw(table)
    assert default.estimates.lower["effect"] < 1 < default.estimates.upper["effect"] < plain.estimates.lower["effect"]
    assert list(default.estimates.loc["effect"]) == pytest.approx(debiased.row, rel=0.05)
    assert default.details["tau_direct"] == pytest.approx(3, rel=0.1)
    assert "too narrow" in plain.warnings[0]
    with pytest.raises(bmr.InputError, match="no MLE"):
        bmr.MRModel(table, pleiotropy="robust").mle()
