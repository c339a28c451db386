import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.genotypes.qc.statistics import snp_statistics
from bayesmr.genotypes.qc.two_locus import two_locus_p
from bayesmr.people.tables import read_person_table
from bayesmr.people.traits import read_trait
from bayesmr.simulate.cohort import simulate_cohort

NO_PRUNING = Thresholds(relatives="keep-all")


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


def test_missing_and_trait_type_overrule_the_coding(bfile, cohort, run, tmp_path):
    coded = cohort.phenotype.mask(np.arange(203) < 10, 7)
    status = quality_control(cohort.genotypes, coded, missing=7, thresholds=NO_PRUNING).status
    assert 0 < np.isnan(status).sum() <= 10 and np.nanmax(status) == 1
    assert quality_control(cohort.genotypes, trait_type="quantitative", thresholds=NO_PRUNING).status is None
    coded.to_csv(tmp_path / "pheno", sep="\t")
    given = ["qc", "--bfile", bfile, "--pheno", tmp_path / "pheno", "--out", tmp_path / "o", "--relatives", "keep-all"]
    assert "no cases and controls" in run(*given).stdout
    assert "no cases and controls" not in run(*given, "--missing", 7).stdout
    assert "must hold cases and controls" in run(*given, "--trait-type", "binary").stderr


def test_bad_thresholds_and_nothing_left(cohort):
    with pytest.raises(InputError, match="hardy_weinberg is 5"):
        Thresholds(hardy_weinberg=5)
    with pytest.raises(InputError, match=r"No two people are left.*related"):
        quality_control(cohort.genotypes, thresholds=Thresholds(relatedness=0.05, relatives="drop-both"))
