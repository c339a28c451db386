from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import bayesmr as bmr
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.matrix import as_grm
from bayesmr.genotypes.qc.relatives import prune_relatives
from bayesmr.genotypes.structure.population import Structure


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
    assert Structure(grm).relatives.close == 10


def test_pruning_keeps_at_least_as_many_as_plink_and_gcta(public_set):
    prefix, _, answers = public_set
    grm = compute_grm(prefix, maf=0)
    for cutoff, theirs in answers["cutoff"].items():
        kept = prune_relatives(grm, cutoff=float(cutoff)).kept
        assert np.tril(grm.subset(kept).matrix, -1).max() <= float(cutoff)
        assert kept.sum() >= max(theirs["kept"], theirs["plink19"]["kept"])
    assert prune_relatives(grm).kept.sum() > 10 * answers["cutoff"]["0.05"]["kept"]


def linked(size, pairs):
    matrix = np.eye(size)
    for first, second in pairs:
        matrix[first, second] = matrix[second, first] = 0.5
    return as_grm(matrix)


@pytest.mark.parametrize("length", [6, 100])
def test_a_chain_keeps_every_other_person(length):
    chain = linked(length, zip(range(length), range(1, length), strict=False))
    assert prune_relatives(chain).kept.sum() == length // 2
    assert prune_relatives(chain, rule="drop-both").kept.sum() == 0
    cases = np.arange(length) % 2 == 1
    assert prune_relatives(chain, cases=cases).kept.tolist() == cases.tolist()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(list(combinations(range(9), 2)))), st.lists(st.booleans(), min_size=9, max_size=9))
def test_pruning_is_optimal_in_small_families(pairs, cases):
    def score(people):
        return len(people), sum(cases[person] for person in people)

    sets = (chosen for size in range(10) for chosen in combinations(range(9), size))
    best = max(score(chosen) for chosen in sets if not pairs & set(combinations(chosen, 2)))
    kept = np.flatnonzero(prune_relatives(linked(9, pairs), cutoff=0.05, cases=cases).kept)
    assert not pairs & set(combinations(kept, 2))
    assert score(kept) == best


def test_a_cutoff_within_the_noise_is_obeyed_only_when_given(cohort):
    grm = compute_grm(cohort.genotypes)
    assert prune_relatives(grm).kept.mean() > 0.97
    insisted = prune_relatives(grm, cutoff=0.05)
    assert insisted.kept.mean() < 0.3
    assert "removes unrelated people too" in insisted.notes[0]
