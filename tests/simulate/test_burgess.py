import numpy as np
import pytest

from bayesmr.errors import InputError
from bayesmr.mr.classical import ivw
from bayesmr.mr.data.single import read_mr
from bayesmr.simulate.burgess import BurgessDesign, simulate_burgess
from benchmarks.burgess_tables import run, scenarios

TABLES = dict(scenarios())


@pytest.mark.parametrize(("table", "row"), [("Table 1", 3), ("Table 2", 4), ("20 weak instruments", 0)])
def test_a_row_of_each_table(table, row):
    _, marks = run(*TABLES[table][row], replicates=200, seed=1)
    assert [text for passed, text in marks if not passed] == []


def test_a_seed_repeats_and_a_replicate_can_be_analysed():
    design = BurgessDesign(people=100_000, effect=-0.5, theta=0.6, frequency=0.5)
    first, again = (simulate_burgess(design, 2, random_seed=7) for _ in range(2))
    np.testing.assert_array_equal(first.products, again.products)
    assert first.correlations[0, 0, 1] == pytest.approx(2 / np.pi * np.arcsin(0.6), abs=0.01)
    assert ivw(read_mr(first.table(1))).estimate == pytest.approx(-0.5, abs=0.06)


@pytest.mark.parametrize("change", [{"people": 4}, {"interactions": [0.1]}, {"theta": 1}, {"frequency": 0}])
def test_impossible_designs_are_refused(change):
    with pytest.raises(InputError):
        BurgessDesign(**change)
