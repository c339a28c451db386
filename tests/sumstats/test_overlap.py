import numpy as np
import pytest

from bayesmr.sumstats.overlap import estimate_overlap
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
