import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import bayesmr as bmr


@pytest.fixture
def pair():
    return pd.DataFrame(
        {
            "variant": ["rs1", "rs2"],
            "effect_allele": ["A", "C"],
            "other_allele": ["G", "T"],
            "beta_exposure": [0.1, -0.1],
            "se_exposure": 0.01,
            "beta_outcome": [0.05, -0.03],
            "se_outcome": 0.02,
        }
    )


FORMS = {
    "allele columns": "variant,effect_allele,other_allele,rs1,rs2\nrs1,A,G,1,0.6\nrs2,T,C,0.6,1\n",
    "alleles in names": "\trs1_A_G\trs2_T_C\nrs1_A_G\t1\t0.6\nrs2_T_C\t0.6\t1\n",
    "from R": '"rs1_A_G" "rs2_T_C"\n"rs1_A_G" 1 0.6\n"rs2_T_C" 0.6 1\n',
    "other strand": "variant,effect_allele,other_allele,rs1,rs2\nrs1,T,C,1,0.6\nrs2,A,G,0.6,1\n",
    "other order, extra variant": "SNP;RS2;rs9;rs1\nrs1;-0,6;0,1;1\nrs9;0;1;0,1\nrs2;1;0;-0,6\n",
    "extra column": "variant,gene,rs1,rs2\nrs1,PCSK9,1,-0.6\nrs2,PCSK9,-0.6,1\n",
    "no row names": "rs2,rs1\n1,-0.6\n-0.6,1\n",
    "no names": "1 -0.6\n-0.6 1\n",
    "title": "LD in a panel\n\nvariant\trs1\trs2\nrs1\t1\t-0.6\nrs2\t-0.6\t1\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_matrix_is_aligned_by_name_and_allele(tmp_path, pair, form):
    (tmp_path / "ld.txt").write_text(FORMS[form])
    found = bmr.ivw(bmr.read_mr(pair, ld=tmp_path / "ld.txt"), model="fixed")
    assert (found.estimate, found.se) == pytest.approx((0.4, 0.1789), abs=1e-4)


def test_a_data_frame_or_an_array_works(pair):
    r = np.array([[1, -0.6], [-0.6, 1]])
    names = ["rs2", "rs1"]
    for ld in (r, pd.DataFrame(r), pd.DataFrame(r, names, names)):
        assert bmr.read_mr(pair, ld=ld).ld == pytest.approx(r)


def test_squared_or_unlabelled_correlations_get_a_warning(pair):
    warnings = " ".join(bmr.read_mr(pair, ld=np.array([[1, 0.36], [0.36, 1]])).warnings)
    assert "r^2" in warnings and "signs can't be checked" in warnings


@pytest.mark.parametrize("r", [0.99, 0.9999, 1.0])
def test_near_duplicates_cannot_drive_the_answer(three, r):
    three["beta_exposure"], three["beta_outcome"] = [0.1, 0.11, 0.3], [0.05, 0.04, 0.15]
    data = bmr.read_mr(three, ld=np.array([[1, r, 0], [r, 1, 0], [0, 0, 1]]))
    assert list(data.dropped.variant) == ["rs1"]
    assert bmr.ivw(data).estimate == pytest.approx(0.5, abs=0.03)
    assert bmr.MRModel(data).mle().estimates.estimate["effect"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("r", "message"),
    [
        ([[1, 0.9, 0.9], [0.9, 1, 0.2], [0.9, 0.2, 1]], r"not positive definite \(smallest eigenvalue -0.177"),
        ([[1, 0, 0], [0.5, 1, 0], [0, 0, 1]], "symmetric"),
        ([[1, 1.5, 0], [1.5, 1, 0], [0, 0, 1]], "rs1 and rs2 is 1.5"),
        (0.5 * np.eye(3), "should be 1"),
        (np.full((3, 3), np.nan), "every correlation"),
        (np.eye(2), "can't be matched"),
        (np.ones((3, 2)), "square"),
    ],
)
def test_an_impossible_matrix_is_refused(three, r, message):
    with pytest.raises(bmr.InputError, match=message):
        bmr.read_mr(three, ld=np.array(r))


def test_a_variant_missing_from_the_matrix_is_a_counted_drop(three):
    data = bmr.read_mr(three, ld=pd.DataFrame(np.eye(2), ["rs3", "rs1"], ["rs3", "rs1"]))
    assert data.dropped.to_numpy().tolist() == [["rs2", "it is not in the LD matrix"]]


@pytest.mark.parametrize("method", [bmr.weighted_median, bmr.weighted_mode, bmr.debiased_ivw])
def test_methods_that_would_ignore_ld_refuse(three, method):
    with pytest.raises(bmr.InputError, match="assumes independent"):
        method(bmr.read_mr(three, ld=np.eye(3)))


@pytest.fixture
def region():
    ld = 0.7 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    scenario = bmr.simulate.Scenario(8, lambda rng, count: rng.normal(0, 5, count))
    return bmr.simulate.summary_data(scenario, ld=ld, random_seed=3), ld


@pytest.mark.parametrize(("rho", "tolerance"), [(0, 1e-7), (0.3, 1e-6)])
def test_the_mle_maximises_the_dense_likelihood(region, rho, tolerance):
    table, ld = region
    x, sx, y, sy = table.drop(columns="variant").to_numpy().T

    def q(b):
        covariance = ld * (np.outer(sy, sy) + b**2 * np.outer(sx, sx) - b * rho * (np.outer(sx, sy) + np.outer(sy, sx)))
        return (y - b * x) @ np.linalg.solve(covariance, y - b * x)

    found = bmr.MRModel(bmr.read_mr(table, ld=ld, rho=rho), pleiotropy="none").mle().estimates.estimate["effect"]
    assert found == pytest.approx(optimize.minimize_scalar(q, (0, 1), tol=1e-12).x, abs=tolerance)


def test_leaving_one_out_equals_refitting(region):
    data = bmr.read_mr(region[0], ld=region[1])
    for each in (data, bmr.read_mr(region[0])):
        refits = [bmr.ivw(each.without(np.arange(8) == k, "left out")).row for k in range(8)]
        assert bmr.leave_one_out(each).to_numpy() == pytest.approx(np.array(refits))


def test_the_posterior_ignores_order_and_coding_and_allows_for_ld(region):
    table, ld = region
    order, signs = np.random.default_rng(0).permutation(8), np.array([1, -1] * 4)
    recoded = table.assign(beta_exposure=signs * table.beta_exposure, beta_outcome=signs * table.beta_outcome)
    other = bmr.read_mr(recoded.iloc[order], ld=(ld * np.outer(signs, signs))[np.ix_(order, order)])
    first, second = (
        bmr.MRModel(data).sample(integrator="importance").estimates.loc["effect"]
        for data in (bmr.read_mr(table, ld=ld), other)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), abs=0.2 * first.se)
    assert first.se > bmr.ivw(other, model="fixed").se > bmr.ivw(bmr.read_mr(table), model="fixed").se
