from itertools import combinations
from math import comb, factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.matrix import as_grm
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.genotypes.qc.relatives import prune_relatives
from bayesmr.genotypes.qc.statistics import differential_missingness_p, hardy_weinberg_p, snp_statistics
from bayesmr.genotypes.qc.two_locus import two_locus_p
from bayesmr.people.tables import read_person_table
from bayesmr.people.traits import read_trait
from bayesmr.simulate.cohort import simulate_cohort

NO_PRUNING = Thresholds(relatives="keep-all")
COUNT = st.integers(0, 60)


def tail(weights, observed):
    return sum(weight for weight in weights if weight <= observed) / sum(weights)


@settings(deadline=None, derandomize=True)
@given(COUNT, COUNT, COUNT)
def test_hardy_weinberg_by_enumeration(first, heterozygotes, second):
    people, rarer = first + heterozygotes + second, heterozygotes + 2 * min(first, second)
    ways = {
        h: 2**h
        * factorial(people)
        // (factorial(h) * factorial((rarer - h) // 2) * factorial(people - (rarer + h) // 2))
        for h in range(rarer % 2, rarer + 1, 2)
    }
    found = hardy_weinberg_p(np.array([[first, 7, heterozygotes, second]]))[0]
    assert found == pytest.approx(tail(ways.values(), ways[heterozygotes]), rel=1e-9, abs=0)


@settings(deadline=None, derandomize=True)
@given(COUNT, COUNT, COUNT, COUNT)
def test_fisher_by_enumeration(a, b, c, d):
    ways = [comb(a + c, k) * comb(b + d, a + b - k) for k in range(a + b + 1)]
    found = differential_missingness_p(np.array([[c, a, 0, 0]]), np.array([[0, b, d, 0]]))[0]
    assert found == pytest.approx(tail(ways, ways[a]), rel=1e-9, abs=0)


def test_an_extreme_table_does_not_overflow():
    assert hardy_weinberg_p(np.array([[250000, 0, 0, 250000], [0, 0, 500000, 0]])).tolist() == [0, 0]


def regress(y, *columns):
    slopes, squares = np.linalg.lstsq(np.column_stack(columns), y)[:2]
    return slopes, squares[0]


def test_two_locus_against_regressions(cohort, monkeypatch):
    monkeypatch.setattr("bayesmr.genotypes.io.dataset._CHUNK_CELLS", 1000)
    genotypes, status = cohort.genotypes.select(variants=slice(60)), cohort.phenotype.to_numpy().copy()
    status[:9] = np.nan
    dosages, chromosome, expected = genotypes.dosages().astype(float), genotypes.variants["chromosome"], np.ones(60)
    for snp in range(60):
        sides = [other for other in (snp - 1, snp + 1) if chromosome.get(other) == chromosome[snp]]
        data = np.column_stack([status, dosages[:, [snp, *sides]]])
        data = data[np.isfinite(data).all(axis=1)]
        y, x, *neighbours = (data - data.mean(axis=0)).T
        for partner in [*neighbours, regress(x, *neighbours)[0] @ neighbours]:
            ((slope,), alone), (slopes, together) = regress(y, x), regress(y, x, partner)
            if alone <= regress(y, partner)[1] and slopes[1] * slope * (x @ partner) < 0:
                expected[snp] = min(expected[snp], chi2.sf(len(y) * np.log(alone / together), 1) / 2)
    assert (expected < 1).sum() > 10
    np.testing.assert_allclose(two_locus_p(genotypes, status), expected, atol=1e-6)
    shuffled = np.random.default_rng(0).permutation(60)
    np.testing.assert_allclose(two_locus_p(genotypes.select(variants=shuffled), status), expected[shuffled], atol=1e-6)


def test_statistics_against_plink(bfile, cohort, peer, tmp_path):
    peer("plink1.9", "--bfile", bfile, "--freq", "--missing", "--hardy", "--test-missing", "--out", tmp_path / "p")
    ours = snp_statistics(cohort.genotypes, cohort.phenotype.to_numpy())
    report = {
        end: pd.read_csv(tmp_path / f"p.{end}", sep=r"\s+", index_col="SNP")
        for end in ("frq", "lmiss", "hwe", "missing")
    }
    np.testing.assert_allclose(ours["maf"], report["frq"]["MAF"], rtol=1e-3)
    np.testing.assert_array_equal(ours["missing"], report["lmiss"]["N_MISS"])
    np.testing.assert_allclose(ours["hardy_weinberg_p"], report["hwe"].query("TEST == 'UNAFF'")["P"], rtol=1e-3)
    np.testing.assert_allclose(
        ours["differential_missingness_p"][report["missing"].index], report["missing"]["P"], rtol=1e-3
    )


def test_counts_equal_plinks_on_public_data(public_set):
    prefix, (phenotype, trait), answers = public_set
    theirs = answers["plink_qc"]
    result = quality_control(prefix, phenotype, trait=trait, thresholds=NO_PRUNING)
    assert result.failing_alone == {
        "maf": theirs["maf_lt_0_01"],
        "snp_missingness": theirs["snp_missing_gt_0_05"],
        "person_missingness": theirs["indiv_missing_gt_0_01"],
        "hardy_weinberg": theirs["hwe_p_lt_0_05"]["UNAFF"],
        "differential_missingness": theirs["test_missing_p_lt_0_05"],
    }
    assert (result.statistics["maf"] < 0.05).sum() == theirs["maf_lt_0_05"]
    for limit, count in theirs["snps_with_more_missing_than"].items():
        assert (result.statistics["missing"] > int(limit)).sum() == count
    genotypes = open_genotypes(prefix)
    status = read_trait(read_person_table(phenotype, genotypes.people), trait).values
    for group, name in (("all", "ALL"), ("cases", "AFF")):
        p = snp_statistics(genotypes, status, hardy_weinberg_in=group)["hardy_weinberg_p"]
        assert (p < 0.05).sum() == theirs["hwe_p_lt_0_05"][name]


def test_pruning_keeps_at_least_as_many_as_plink_and_gcta(public_set):
    prefix, _, answers = public_set
    grm = compute_grm(prefix, maf=0)
    for cutoff, theirs in answers["cutoff"].items():
        kept = prune_relatives(grm, cutoff=float(cutoff)).kept
        assert np.tril(grm.subset(kept).matrix, -1).max() <= float(cutoff)
        assert kept.sum() >= max(theirs["kept"], theirs["plink19"]["kept"])
    assert prune_relatives(grm).kept.sum() > 10 * answers["cutoff"]["0.05"]["kept"]


def test_dropout_costs_snps_and_no_people():
    cohort = simulate_cohort(200, 300, h2=0, prevalence=0.5, dropout_snps=30, random_seed=3)
    result = quality_control(cohort.genotypes)
    assert len(result.genotypes.people) == 200
    assert result.failing_alone["person_missingness"] > 90
    assert result.failing_alone["differential_missingness"] >= 28
    assert "raised from 0.05" in result.notes[0]


def test_failed_samples_cost_no_snps(cohort):
    dosages = np.nan_to_num(cohort.genotypes.dosages())
    dosages[:20, :500] = np.nan
    result = quality_control(dosages, thresholds=NO_PRUNING)
    assert (result.ledger.count("failed_samples"), result.ledger.count("snp_missingness")) == (20, 0)
    assert "skipped" in result.notes[0]


def test_the_two_locus_test_finds_miscalls_and_spares_causal_snps():
    cohort = simulate_cohort(4000, 2000, h2=0, prevalence=0.5, miscalled_snps=40, miscall_rate=0.1, random_seed=4)
    flagged = two_locus_p(cohort.genotypes, cohort.phenotype.to_numpy()) < 0.001
    assert flagged[cohort.miscalled_snps].mean() > 0.85
    clean = simulate_cohort(4000, 2000, prevalence=0.01, causal=50, random_seed=4)
    for genotypes in (clean.genotypes, clean.genotypes.select(variants=clean.effects == 0)):
        assert (two_locus_p(genotypes, clean.phenotype.to_numpy()) < 0.001).sum() <= 4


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


def test_the_command_writes_what_passed_and_accounts_for_the_rest(cohort, write_plink, run, tmp_path):
    dosages, status = cohort.genotypes.dosages().copy(), cohort.phenotype.to_numpy().astype(int) + 1
    dosages[1], status[:3] = dosages[0], (1, 2, 0)
    dosages[:2] = np.nan_to_num(dosages[:2])
    dosages[:, 5], dosages[:, 6], dosages[:50, 7], dosages[9, 100:130] = 0, 1, np.nan, np.nan
    prefix = write_plink(tmp_path / "in", dosages, [1] * 599 + ["X"], phenotype=status)
    assert run("qc", "--bfile", prefix, "--out", tmp_path / "out").exit_code == 0
    ledger, passed = pd.read_csv(tmp_path / "out.qc.tsv", sep="\t", index_col="id"), open_genotypes(tmp_path / "out")
    expected = {
        "rs5": "maf",
        "rs6": "hardy_weinberg",
        "rs7": "snp_missingness",
        "rs599": "autosomes",
        "f9 i9": "person_missingness",
        "f0 i0": "relatives",
    }
    assert ledger["step"][list(expected)].to_dict() == expected
    original = open_genotypes(prefix)
    assert sorted([*ledger.index, *passed.people.labels, *passed.variants["variant"]]) == sorted(
        [*original.people.labels, *original.variants["variant"]]
    )
    snps, people = (
        original.variants["variant"].isin(passed.variants["variant"]).to_numpy(),
        original.people.positions(passed.people),
    )
    np.testing.assert_array_equal(passed.dosages(), original.dosages(snps, people))
    assert passed.pedigree["phenotype"].astype(int).tolist() == status[people].tolist()
    refused = run("qc", "--bfile", prefix, "--out", prefix)
    assert refused.exit_code == 2
    assert "Won't write over" in refused.stderr


def test_any_two_groups_are_compared_once_the_case_is_named(cohort):
    coded = 2 * cohort.phenotype - 1
    with pytest.raises(InputError, match="--case"):
        quality_control(cohort.genotypes, coded)
    assert quality_control(cohort.genotypes, coded, case=1, thresholds=NO_PRUNING).status.mean() == pytest.approx(
        0.5, abs=0.02
    )


def test_bad_thresholds_and_nothing_left(cohort):
    with pytest.raises(InputError, match="hardy_weinberg is 5"):
        Thresholds(hardy_weinberg=5)
    with pytest.raises(InputError, match=r"No two people are left.*related"):
        quality_control(cohort.genotypes, thresholds=Thresholds(relatedness=0.05, relatives="drop-both"))
