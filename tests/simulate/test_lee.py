"""Small seeded versions of the studies in benchmarks/."""

import numpy as np
import pytest

from bayesmr.errors import InputError
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.simulate.lee import simulate_lee_study
from benchmarks import lee_table1


def test_lee_table_1():
    assert lee_table1.table(25, 10_000, [0.5, 0.01]).z.abs().max() < lee_table1.MOST_Z


def test_the_shortcut_for_batches_is_the_animal_model():
    study = simulate_lee_study(0.9, 0.05, people=700, random_seed=1)
    assert 700 <= len(study.status) < 740 and abs(study.status.mean() - 0.5) < 0.1
    fit = AnimalModel(study.grm(), study.status, prevalence=0.05).mle(constrained=False)
    assert lee_table1.estimate(study, 0.05) == pytest.approx(fit.estimates.estimate.h2_liability_lee, rel=1e-4)
    np.testing.assert_array_equal(simulate_lee_study(0.9, 0.05, people=700, random_seed=1).batch, study.batch)
    with pytest.raises(InputError, match="prevalence"):
        simulate_lee_study(0.5, 0)
