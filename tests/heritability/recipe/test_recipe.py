import numpy as np
import pandas as pd
import pytest

from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.recipe.run import run_recipe
from bayesmr.registry import load
from bayesmr.simulate.cohort import simulate_cohort


@pytest.fixture(scope="module")
def faulty():
    """Status has nothing to do with genotype, but heterozygotes drop out in the cases."""
    return simulate_cohort(300, 1100, h2=0, prevalence=0.5, missing=0.004, dropout_snps=100, random_seed=3)


def test_a_batch_effect_is_removed_and_its_people_are_kept(faulty):
    raw = AnimalModel(faulty.genotypes, faulty.phenotype).mle().estimates
    fit = run_recipe(faulty.genotypes, faulty.phenotype, prevalence=0.5, pcs=0, mle=True)
    assert raw.lower.h2 > 0.05 and fit.estimates.lower.h2 == 0 and fit.n >= 290
    dropped = fit.dropped.kind.value_counts()
    assert dropped["SNP"] + fit.details["snps"] == 1100 and dropped.get("person", 0) + fit.n == 300


def test_each_table_is_what_separate_commands_give(tmp_path):
    cohort = simulate_cohort(300, 1100, h2=0.5, prevalence=0.05, missing=0.012, random_seed=5)
    limits, rng = Thresholds(person_missingness=0.05), np.random.default_rng(0)
    age = pd.Series(rng.normal(size=300), cohort.phenotype.index, name="age").iloc[4:]
    plate = pd.Series(rng.choice(["a", "b"], 300), cohort.phenotype.index, name="plate")
    options = {"prevalence": 0.05, "covariates": age, "batches": plate, "chromosome": 6, "pcs": 3}
    fit = run_recipe(cohort.genotypes, thresholds=limits, **options)

    passed = quality_control(cohort.genotypes.select(people=slice(4, None)), thresholds=limits)
    genotypes, pcs = passed.genotypes, principal_components(passed.grm, 3).scores
    strict = np.isnan(genotypes.dosages()).sum(axis=0) <= 4
    sixth = (genotypes.variants.chromosome == "6").to_numpy()
    for row, grm in [
        (fit.tables["ladder"].loc[0.05, 4], compute_grm(genotypes, maf=0.05, extract=strict)),
        (fit.tables["chromosome"].loc["all but 6", 0.01, 4], compute_grm(genotypes, extract=strict & ~sixth)),
        (fit.tables["chromosome"].loc["only 6", 0.01, 200], compute_grm(genotypes, extract=sixth)),
    ]:
        for suffix in ("", "_adjusted"):
            model = AnimalModel(grm, cohort.phenotype, covariates=[age, pcs], prevalence=0.05, adjust=bool(suffix))
            expected = model.mle().estimates.estimate[["h2", "h2_liability", "h2_liability_lee"]]
            np.testing.assert_allclose(row[expected.index + suffix].astype(float), expected, atol=1e-3)
        assert row.snps == grm.snps
    controls = (plate == "b")[cohort.phenotype == 0].astype(int)
    expected = AnimalModel(passed.grm, controls, covariates=pcs).mle()
    contrast = fit.tables["contrasts"].loc["controls", "plate=b"]
    assert [contrast.people, contrast.h2] == pytest.approx([expected.n, expected.estimates.estimate.h2], abs=1e-4)
    assert fit.estimates.estimate.h2_adjusted > fit.estimates.estimate.h2
    fit.save(tmp_path / "fit.nc")
    assert str(load(tmp_path / "fit.nc")) == str(fit)


def test_artefacts_that_survive_qc_are_flagged():
    cohort = simulate_cohort(600, 1100, h2=0, prevalence=0.5, dropout_snps=500, dropout_rate=0.8, random_seed=1)
    lax = Thresholds(snp_missingness=1, person_missingness=1, hardy_weinberg=0, differential_missingness=0, two_locus=0)
    fit = run_recipe(cohort.genotypes, thresholds=lax, pcs=0, mle=True)
    assert any("falls from" in warning for warning in fit.warnings)
    noise = np.random.default_rng(0).integers(2, size=600)
    fit = run_recipe(cohort.genotypes, noise, batches=cohort.phenotype.rename("array"), thresholds=lax, pcs=0, mle=True)
    assert any("Among controls, the batch array=" in warning for warning in fit.warnings)


def test_recipe_command(faulty, run, tmp_path):
    faulty.write(tmp_path / "raw")
    common = ["recipe", "--bfile", tmp_path / "raw", "--prevalence", 0.1, "--mle", "--chr", "1-11"]
    result = run(*common, "--tables", tmp_path / "out")
    assert result.exit_code == 0 and "most_missing" in result.stdout
    assert len(pd.read_csv(tmp_path / "out.ladder.tsv", sep="\t")) == 8
    for option, message in ((["--chromosome", "40"], "40"), (["--csv", tmp_path / "raw.fam"], "input")):
        refused = run(*common, *option)
        assert refused.exit_code == 2 and message in refused.stderr
