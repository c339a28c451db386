import pytest
from scipy import stats

from benchmarks.mr_calibration import ranks


@pytest.mark.parametrize("study", ["Single study, importance", "Multi-study"])
def test_true_values_rank_uniformly_among_the_draws(study):
    for values in ranks(study, 30, seed=7).to_numpy().T:
        assert stats.kstest(values, "uniform").pvalue > 0.001
