import numpy as np
import pytest
from scipy.signal import lfilter

from bayesmr.sumstats.harmonise.overlap import estimate_overlap
from benchmarks.harmonise_overlap import z_scores


@pytest.mark.parametrize("architecture", ["No signal", "Sparse, causal", "Polygenic, causal"])
@pytest.mark.parametrize("rho", [0, 0.3, -0.6])
def test_overlap_is_told_from_a_shared_signal(architecture, rho):
    found = estimate_overlap(*z_scores(architecture, rho, 50_000, np.random.default_rng(4)))
    assert found.se < 0.012
    assert found.estimate == pytest.approx(rho, abs=3.5 * found.se)


def test_variants_in_ld_do_not_shrink_the_standard_error():
    x, y = z_scores("No signal", 0.3, 2000, np.random.default_rng(1))
    assert estimate_overlap(x.repeat(10), y.repeat(10)).se == pytest.approx(estimate_overlap(x, y).se, rel=0.3)


def test_one_region_in_ld_shows_no_overlap():
    rng = np.random.default_rng(5)
    signal = 12 * 0.99 ** np.abs(np.arange(2000) - 1000)
    errors = lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=(20, 2, 3000)))[..., 1000:]
    assert not any(estimate_overlap(signal + x, 0.2 * signal + y).rho for x, y in errors)
