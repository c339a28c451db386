import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.genotypes.association.scan import scan
from bayesmr.mr.individual import read_cohort


@pytest.fixture(scope="module")
def traits(cohort):
    rng, size = np.random.default_rng(1), len(cohort.phenotype)
    columns = {
        "height": rng.normal(170, 5, size),
        "litters": rng.integers(3, size=size),
        "smoker": rng.choice(["ill", "well"], size),
        "disease": np.where(cohort.phenotype == 1, "ill", "well"),
    }
    return pd.DataFrame(columns, cohort.phenotype.index)


def test_trait_type_settles_a_column_of_0_1_and_2(cohort, traits):
    with pytest.raises(InputError, match="--trait-type"):
        scan(cohort.genotypes, traits, "litters")
    count, disease = (scan(cohort.genotypes, traits, "litters", trait_type=kind) for kind in ("quantitative", "binary"))
    assert set(count.table.fit) == {"linear"} and count.table.n.max() == len(traits)
    assert "n_cases" in disease.table and disease.table.n.max() == (traits.litters > 0).sum()


def test_missing_names_a_code_in_the_trait_and_the_covariates(cohort, traits):
    height, age = traits.height.copy(), pd.Series(np.linspace(20, 70, len(traits)), traits.index)
    height.iloc[:3], age.iloc[3:5] = -999, -999
    with pytest.raises(InputError, match="--missing"):
        scan(cohort.genotypes, height, covariates=age)
    found = scan(cohort.genotypes, height, covariates=age, missing=-999)
    expected = scan(cohort.genotypes, height.mask(height == -999), covariates=age.mask(age == -999))
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert found.left_out.count("incomplete") == 5
    assert scan(cohort.genotypes, height, covariates=age, missing="none").table.n.max() == len(traits)


def test_everyone_and_every_snp_is_scanned_or_in_the_ledger(cohort, traits):
    found = scan(cohort.genotypes, traits.iloc[2:], "height", remove=["I0", "I9"], exclude=["rs4"])
    left_out = found.left_out.table().set_index("id").step.to_dict()
    assert left_out == {"rs4": "exclude", "F0 I0": "remove", "F9 I9": "remove", "F1 I1": "incomplete"}
    assert (len(found.table), found.table.n.max()) == (599, 200)
    assert "Left out 1 person: no value for height or for a covariate." in found.notes


@pytest.mark.parametrize(
    ("exposure", "outcome", "binary"),
    [("height", "disease", [False, True]), ("disease", "height", [True, False]), ("smoker", "disease", [True, True])],
)
def test_case_applies_to_each_binary_trait(cohort, traits, exposure, outcome, binary):
    found = read_cohort(cohort.genotypes, traits, exposure, outcome, case="ill").sample.traits
    assert [trait.binary for trait in found] == binary
    for trait in (trait for trait in found if trait.binary):
        np.testing.assert_array_equal(trait.values, traits[trait.name] == "ill")


def test_the_command_takes_the_overrides(bfile, traits, run, tmp_path):
    traits.assign(litters=np.r_[99, traits.litters[1:]]).to_csv(tmp_path / "pheno", sep="\t")
    (tmp_path / "snps").write_text("rs1\nrs21\nrs41\n")
    given = ["scan", "--bfile", bfile, "--pheno", tmp_path / "pheno", "--extract", tmp_path / "snps", "--missing", 99]
    one = run(*given, "--trait", "litters", "--trait-type", "quantitative", "--out", tmp_path / "one.tsv")
    assert "Linear regression of litters on 3 variants in 202 people" in one.stdout
    pair = ["--exposure", "litters", "--outcome", "disease", "--case", "ill", "--out", tmp_path / "two.tsv"]
    assert run(*given, *pair).exit_code == 2
    two = run(*given, *pair, "--trait-type", "litters=quantitative")
    assert two.exit_code == 0 and "--outcome-scale log-odds" in two.stdout
