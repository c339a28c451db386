import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.mr.data.direction import steiger
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.mr.data.single import read_mr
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


def test_log_odds_use_the_genotypes_variance():
    frame = pd.DataFrame({"beta_exposure": [0.1], "se_exposure": 0.01, "beta_outcome": 0.1, "se_outcome": 0.03})
    found = steiger(read_mr(frame.assign(eaf=0.3), outcome_scale="log-odds"), n_exposure=1e4)
    assert found.r2_outcome == pytest.approx(0.00128, abs=1e-5)


def test_correlated_variants_explain_the_regressions_r2():
    rng = np.random.default_rng(1)
    genotypes = rng.standard_normal((500, 3)) + rng.standard_normal((500, 1))
    x = genotypes @ [0.3, 0.2, 0.1] + rng.standard_normal(500)
    r = np.corrcoef(genotypes.T, x)
    z = r[-1, :3] * np.sqrt(498 / (1 - r[-1, :3] ** 2))
    fitted = np.column_stack([genotypes, np.ones(500)])
    expected = 1 - np.linalg.lstsq(fitted, x)[1][0] / (500 * x.var())
    assert steiger(from_z(z, z / 2, ld=r[:3, :3]), n_exposure=500, n_outcome=500).r2_exposure == pytest.approx(expected)


def test_harmonise_reports_the_direction_and_can_filter():
    x, y = (gwas.assign(n=100_000) for gwas in invent())
    assert "as expected" in harmonise(x, y).notes[-1]
    assert "reverse causation" in harmonise(y, x).warnings[-1]
    filtered = harmonise(x, y.assign(beta=[0.3, *y.beta[1:]]), steiger_filter=True)
    assert list(filtered.dropped.variant) == ["rs101"] and len(filtered) == len(x) - 1
