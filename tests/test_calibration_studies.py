"""The calibration studies in benchmarks/ still run. They need hundreds of replicates to judge a posterior."""

import pytest

from benchmarks import h2_calibration, mr_calibration


@pytest.mark.parametrize("study", mr_calibration.STUDIES)
def test_an_mr_study_gives_ranks(study):
    assert mr_calibration.ranks(study, 2, seed=7).stack().between(0, 1).all()


def test_the_heritability_study_gives_a_table():
    table = h2_calibration.calibrate(h2_calibration.animal, h2_calibration.Population(150), 2)
    assert list(table.index) == ["h2", "vg", "ve"] and table.uniform_p.between(0, 1).all()
