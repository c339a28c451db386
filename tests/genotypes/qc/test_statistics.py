from math import comb, factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from bayesmr.genotypes.qc.statistics import differential_missingness_p, hardy_weinberg_p, snp_statistics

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
