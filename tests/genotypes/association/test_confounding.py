import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmr as bmr

PEOPLE, SNPS = 600, 2000
FIRST = np.arange(PEOPLE) < PEOPLE // 2


def unrelated(rng, people=PEOPLE, fst=0.0):
    frequency = rng.uniform(0.2, 0.5, SNPS)
    drift = rng.normal(0, np.sqrt(fst * frequency * (1 - frequency)))
    chances = frequency + np.outer(np.where(np.arange(people) < people // 2, 1, -1), drift)
    return rng.random((people, 2, SNPS)) < chances[:, None]


def families(rng, size):
    parents = unrelated(rng, 2 * PEOPLE // size).reshape(-1, 1, 2, 2, SNPS)
    passed = np.where(rng.random((len(parents), size, 2, SNPS)) < 0.5, parents[:, :, :, 0], parents[:, :, :, 1])
    return passed.sum(axis=2).reshape(PEOPLE, SNPS), rng.normal(size=len(parents)).repeat(size)


@pytest.fixture(scope="module")
def two_ancestries():
    rng = np.random.default_rng(1)
    return unrelated(rng, fst=0.01).sum(axis=1), 0.6 * FIRST + rng.normal(size=PEOPLE)


def test_lambda_is_the_median_chi_square_and_polygenic_traits_pass():
    cohort = bmr.simulate.simulate_cohort(1000, SNPS, h2=0.9, random_seed=1)
    found = bmr.scan(cohort.genotypes, cohort.phenotype)
    assert found.genomic_inflation == pytest.approx(stats.chi2.isf(found.table.p.median(), 1) / 0.454936, rel=1e-3)
    assert found.genomic_inflation > 1.5 and f"(lambda) is {found.genomic_inflation:.3f}" in found.notes[-1]
    assert "No close relatives or uncorrected ancestry were found." in found.notes


def test_oversampled_cases_are_no_axis_of_ancestry():
    cohort = bmr.simulate.simulate_cohort(1200, SNPS, h2=0.8, prevalence=0.001, random_seed=1)
    leading = bmr.principal_components(bmr.compute_grm(cohort.genotypes), 1).scores.PC1
    assert abs(leading.corr(cohort.phenotype)) > 0.5
    assert len(bmr.scan(cohort.genotypes, cohort.phenotype, extract=["rs1"]).table) == 1


def test_ancestry_is_refused_and_each_remedy_works(two_ancestries):
    dosages, trait = two_ancestries
    with pytest.raises(bmr.InputError, match=r"1 axis of ancestry.*--structure adjust") as refusal:
        bmr.scan(dosages, trait, extract=["0"])
    stated = 1 + int(str(refusal.value).partition(" by ")[2].partition("%")[0]) / 100
    assert bmr.scan(dosages, trait, structure="ignore").genomic_inflation == pytest.approx(stated, rel=0.15)
    for remedy in {"structure": "adjust"}, {"factors": np.where(FIRST, "north", "south")}:
        assert bmr.scan(dosages, trait, **remedy).genomic_inflation == pytest.approx(1, abs=0.12)


def test_the_refusal_depends_on_no_unit_order_or_allele(two_ancestries):
    (dosages, trait), order = two_ancestries, np.random.default_rng(2).permutation(PEOPLE)
    messages = []
    for genotypes, values in (dosages, trait), (2 - dosages[order], 1e6 - 40 * trait[order]):
        with pytest.raises(bmr.InputError) as refusal:
            bmr.scan(genotypes, values)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("structure", ["refuse", "adjust"])
def test_cases_of_another_ancestry_cannot_be_adjusted_for(two_ancestries, structure):
    with pytest.raises(bmr.InputError, match="Cases and controls differ in ancestry"):
        bmr.scan(two_ancestries[0], 1 * FIRST, structure=structure)


def test_instruments_are_checked_against_the_whole_file(two_ancestries):
    dosages, trait = two_ancestries
    traits = pd.DataFrame({"x": dosages[:, 0] + np.random.default_rng(3).normal(size=PEOPLE), "y": trait}).to_numpy()
    with pytest.raises(bmr.InputError, match="axis of ancestry"):
        bmr.read_cohort(dosages, traits, 1, 2, extract=["0"])
    adjusted = bmr.read_cohort(dosages, traits, 1, 2, extract=["0"], structure="adjust")
    assert "Fitted 1 axis" in str(adjusted.summarise().remarks())


def test_siblings_are_refused_or_one_of_each_is_kept():
    dosages, shared = families(rng := np.random.default_rng(4), 2)
    trait = shared + rng.normal(size=PEOPLE)
    with pytest.raises(bmr.InputError, match="300 pairs of close relatives"):
        bmr.scan(dosages, trait)
    found = bmr.scan(dosages, trait, structure="adjust")
    left_out = found.left_out.table().id.str.split().str[1].astype(int)
    assert sorted(left_out // 2) == list(range(300)) and found.table.n.max() == 300
    assert found.genomic_inflation == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("structure", ["refuse", "adjust"])
def test_a_breeding_population_is_sent_to_a_mixed_model(structure):
    dosages, shared = families(rng := np.random.default_rng(5), 20)
    with pytest.raises(bmr.InputError, match="gemma -lmm"):
        bmr.scan(dosages, shared + rng.normal(size=PEOPLE), structure=structure)


def test_a_file_too_small_to_check_says_so(two_ancestries):
    dosages, trait = two_ancestries
    assert "were not looked for: that takes" in bmr.scan(dosages[:, :50], trait).notes[0]
    with pytest.raises(bmr.InputError, match="Leave out --structure"):
        bmr.scan(dosages[:, :50], trait, structure="adjust")
