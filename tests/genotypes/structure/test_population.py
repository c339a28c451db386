import numpy as np
import pytest

import bayesmr as bmr
from bayesmr.genotypes.structure.population import Structure

ROUTES = pytest.mark.parametrize("relationships", [bmr.compute_grm, bmr.implicit_grm])


def frequencies(rng, groups, fst, snps=4000):
    shared = rng.uniform(0.1, 0.9, snps)
    return rng.beta(shared * (1 - fst) / fst, (1 - shared) * (1 - fst) / fst, (groups, snps))


def children(rng, father, mothers):
    return rng.binomial(1, np.broadcast_to(father / 2, mothers.shape)) + rng.binomial(1, mothers / 2)


def sibships(rng, frequency, families, size):
    parents = rng.binomial(2, frequency, (2, families, len(frequency))).repeat(size, axis=1)
    return children(rng, *parents)


@ROUTES
def test_ancestries_are_axes_and_siblings_are_relatives(relationships):
    rng = np.random.default_rng(1)
    first, second, third = frequencies(rng, 3, 0.05)
    others = [rng.binomial(2, each, (count, len(each))) for each, count in ((first, 200), (second, 160), (third, 20))]
    dosages = np.vstack([sibships(rng, first, 30, 2), *others]).astype(float)
    dosages[rng.random(dosages.shape) < 0.01] = np.nan
    found, groups = Structure(relationships(dosages)), np.eye(3)[np.repeat([0, 1, 2], [260, 160, 20])]
    assert not found.breeding and found.axes().shape[1] == 2
    fitted = np.linalg.lstsq(groups, found.axes().to_numpy(), rcond=None)[1]
    assert fitted.max() < 0.1
    assert found.axes(np.linalg.qr(groups)[0]).shape[1] <= 1
    relatives = found.relatives
    assert sorted(zip(relatives.second, relatives.first, strict=True)) == [(i, i + 1) for i in range(0, 60, 2)]
    assert relatives.relationship == pytest.approx(0.48, abs=0.07)


def test_unrelated_people_have_neither():
    for seed in range(10):
        found = Structure(bmr.compute_grm(bmr.simulate.simulate_cohort(400, 1000, random_seed=seed).genotypes))
        assert (found.breeding, found.axes().shape[1], len(found.relatives)) == (False, 0, 0)


def test_small_families_are_no_axes_and_no_design():
    rng = np.random.default_rng(2)
    found = Structure(bmr.compute_grm(sibships(rng, rng.uniform(0.1, 0.9, 4000), 100, 4)))
    assert (found.breeding, found.axes().shape[1], found.relatives.close) == (False, 0, 600)


@ROUTES
def test_half_sib_herds_are_a_design(relationships):
    rng = np.random.default_rng(3)
    frequency = rng.uniform(0.1, 0.9, 4000)
    sires, dams = rng.binomial(2, frequency, (20, 4000)), rng.binomial(2, frequency, (400, 4000))
    assert Structure(relationships(children(rng, sires.repeat(20, axis=0), dams))).breeding


def test_genotypes_tell_an_inversion_from_ancestry():
    rng = np.random.default_rng(4)
    dosages = rng.binomial(2, rng.uniform(0.1, 0.9, 3000), (400, 3000))
    dosages[:, 1000:1060] = dosages[:, [0]]
    grm = bmr.compute_grm(dosages)
    assert Structure(grm).axes().shape[1] == 1
    assert Structure(grm, calls=lambda: bmr.implicit_grm(dosages)).axes().shape[1] == 0


def test_an_axis_that_only_parts_two_groups_vanishes_within_them():
    rng = np.random.default_rng(5)
    dosages = np.vstack([rng.binomial(2, each, (200, len(each))) for each in frequencies(rng, 2, 0.01)])
    found, group = Structure(bmr.compute_grm(dosages)), np.repeat([0.0, 1.0], 200)
    assert found.axes(apart_from=group).shape[1] == 0
    loosely = np.where(rng.random(400) < 0.25, 1 - group, group)
    assert abs(np.corrcoef(found.axes(apart_from=loosely).PC1, group)[0, 1]) > 0.95
