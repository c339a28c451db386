"""Against PLINK, which prints six significant digits, or four in its quality reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmr as bmr
from tests.peers.recipe import INPUTS, ROWS_KEPT, SNPS_KEPT, input_hashes

COHORT, TRAITS, COVARIATES = INPUTS / "cohort", INPUTS / "traits.tsv", INPUTS / "covariates.tsv"


def test_the_answers_are_for_these_inputs(answers):
    assert input_hashes() == answers["inputs"], "Run tests/peers/recipe.py again."


@pytest.mark.parametrize("diagonal", ["standard", "yang"])
def test_grm(answers, diagonal):
    ours, theirs = bmr.compute_grm(COHORT, diagonal=diagonal).matrix, answers["grm"]
    assert_allclose(ours.diagonal(), theirs["diagonal"][diagonal], atol=1e-5)
    assert_allclose(np.triu(ours[:ROWS_KEPT], 1), np.triu(theirs["rows"], 1), atol=1e-5)


def test_principal_components(answers):
    ours, theirs = bmr.principal_components(bmr.compute_grm(COHORT), 3), answers["grm"]
    assert_allclose(ours.eigenvalues, theirs["eigenvalues"], rtol=1e-5)
    for scores, expected in zip(ours.scores.to_numpy().T, theirs["components"], strict=True):
        assert_allclose(scores * np.sign(scores @ expected), expected, atol=1e-5)


def test_quality_statistics(answers):
    thresholds, theirs = bmr.Thresholds(maf=0.1, relatives="keep-all"), answers["quality"]
    ours = bmr.quality_control(COHORT, TRAITS, trait="disease", thresholds=thresholds)
    assert ours.failing_alone == theirs["failing"]
    for name, expected in theirs["statistics"].items():
        assert_allclose(ours.statistics[name][:SNPS_KEPT], expected, rtol=1e-3, err_msg=name)


def scan(trait):
    return bmr.scan(COHORT, TRAITS, trait, covariates=COVARIATES).table


def test_linear_scan(answers):
    theirs = pd.DataFrame(answers["scan"]["height"]).set_index("variant")
    assert_allclose(scan("height").set_index("variant").loc[theirs.index, theirs.columns], theirs, rtol=1e-5)


def test_logistic_scan(answers):
    ours, plink = scan("disease")[:SNPS_KEPT], pd.DataFrame(answers["scan"]["disease"])
    assert_allclose(ours[["eaf", "n"]], plink[["eaf", "n"]], rtol=1e-5)
    assert_allclose(ours.beta, plink.beta, atol=1e-4)
    # PLINK's SEs are off where calls are missing (see README.md), so those are compared with R's glm.
    for name, expected in answers["logistic"].items():
        assert_allclose(ours[name], expected, rtol=1e-5)


@pytest.mark.parametrize("rule", [0, 1])
def test_clumps(answers, rule):
    theirs, gwas = answers["clumps"][rule], scan("height")
    options = {"p_threshold": theirs["p"], "clump_r2": theirs["r2"], "clump_kb": theirs["kb"]}
    ours = bmr.harmonise_table(gwas, gwas, reference=COHORT, **options)
    assert set(ours.table.variant) == set(theirs["leads"])
    expected = {member: f"led by {lead}" for lead, members in theirs["leads"].items() for member in members}
    assert dict(zip(ours.dropped.variant, ours.dropped.detail, strict=True)) == expected
