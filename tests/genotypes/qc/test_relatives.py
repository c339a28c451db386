import numpy as np
import pytest

import bayesmr as bmr
from bayesmr.genotypes.qc.relatives import close_pairs, prune_relatives


@pytest.mark.parametrize("fst", [0.002, 0.05, 0.15])
def test_half_siblings_are_found_whatever_the_ancestry(fst):
    rng = np.random.default_rng(1)
    shared = rng.uniform(0.1, 0.9, 6000)
    first, second = rng.beta(shared * (1 - fst) / fst, (1 - shared) * (1 - fst) / fst, (2, len(shared)))
    dosages = np.vstack([rng.binomial(2, each, (150, len(each))) for each in (first, second)])
    for pair in range(10):
        dosages[2 * pair : 2 * pair + 2] = rng.binomial(1, [[rng.binomial(2, first) / 2, first]] * 2).sum(axis=1)
    grm = bmr.compute_grm(dosages)
    kept = prune_relatives(grm).kept
    assert kept[:20].reshape(10, 2).sum(axis=1).tolist() == [1] * 10 and kept[20:].all()
    assert close_pairs(grm) == 10
