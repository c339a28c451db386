import json

import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.qc.filters import Thresholds, quality_control
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.recipe.run import run_recipe
from bayesmr.registry import load
from bayesmr.simulate.cohort import simulate_cohort
from benchmarks.recipe_checks import simulate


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
    assert fit.estimates.estimate.h2_adjusted > fit.estimates.estimate.h2_lee
    alone = AnimalModel(genotypes, cohort.phenotype, covariates=age, prevalence=0.05, pcs=3).sample().estimates
    assert "ld_slope" in alone.index and any("frequency and LD" in text for text in fit.details["departures"])
    assert (abs(fit.estimates.estimate - alone.estimate) / alone.se).max() < 0.15
    fit.save(tmp_path / "fit.nc")
    assert str(load(tmp_path / "fit.nc")) == str(fit)


def test_errors_in_poorly_called_snps_fail_the_verdict():
    cohort = simulate_cohort(600, 1100, h2=0, prevalence=0.5, dropout_snps=500, dropout_rate=0.8, random_seed=1)
    lax = Thresholds(snp_missingness=1, person_missingness=1, hardy_weinberg=0, differential_missingness=0, two_locus=0)
    fit = run_recipe(cohort.genotypes, thresholds=lax, pcs=0, mle=True)
    assert fit.verdict["Missing calls"].level == "failed"
    assert "the two-locus test was not applied" in fit.details["departures"]


def test_calls_missing_at_random_lower_h2_as_expected():
    cohort = simulate_cohort(600, 1500, h2=0.8, missing=0.013, random_seed=2)
    fit = run_recipe(cohort.genotypes, thresholds=Thresholds(person_missingness=1), pcs=0, mle=True)
    rungs = fit.tables["ladder"].loc[0.01]
    assert rungs.h2[4] < 0.6 * rungs.h2[200] and rungs.h2[4] == pytest.approx(rungs.h2_expected[4], abs=0.1)
    assert fit.verdict["Missing calls"].level == "passed"


def test_a_bad_plate_fails_the_verdict_everywhere(tmp_path):
    calls, status, plate = simulate("one bad plate", 600, 5000, np.random.default_rng(1))
    genotypes = bmr.open_genotypes(calls)
    plate = plate.mask(plate.index < 3, "tiny").set_axis(genotypes.people.index).rename("<b>plate")
    fit = run_recipe(genotypes, status, prevalence=0.05, batches=plate, pcs=0, mle=True)
    assert fit.verdict["Batches"].level == "failed" and "plate=p4" in fit.verdict["Batches"].text
    assert fit.headline.startswith("This analysis gives no usable estimate")
    assert fit.details["without_batch"]["estimate"] < fit.estimates.estimate.h2_liability
    assert fit.tables["contrasts"].filter(like="tiny", axis=0).p_value.isna().all()
    fit.save(tmp_path / "fit.nc")
    bmr.write_report(load(tmp_path / "fit.nc"), tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    wanted = ["Do not use this fit", "Principal components 1 and 2", "p &lt; 0.05 for Hardy-Weinberg", "We departed"]
    assert [text for text in wanted if text not in page] == [] and "<b>plate" not in page


def test_the_papers_choices_are_its_steps_one_by_one():
    cohort = simulate_cohort(150, 30_000, h2=0.8, prevalence=0.01, causal=20, random_seed=1)
    fit = run_recipe(cohort.genotypes, prevalence=0.01, paper=True)
    passed = quality_control(cohort.genotypes, thresholds=Thresholds(relatedness=0.05, relatives="drop-both"))
    grm = compute_grm(passed.genotypes, diagonal="yang")
    pcs = principal_components(grm, 20).scores
    model = AnimalModel(grm, cohort.phenotype, covariates=pcs, prevalence=0.01, adjust=True)
    expected = model.mle().estimates.loc["h2_liability_lee"]
    np.testing.assert_allclose(fit.estimates.loc[fit.reported], expected, atol=1e-4)
    assert f"is {expected.estimate:.3f}" in fit.headline and fit.details["departures"] == []


def test_recipe_command(faulty, run, tmp_path):
    faulty.write(tmp_path / "raw")
    common = ["recipe", "--bfile", tmp_path / "raw", "--prevalence", 0.1, "--mle", "--chr", "1-11"]
    result = run(*common, "--tables", tmp_path / "out")
    assert result.exit_code == 0 and "expected" in result.stdout
    assert len(pd.read_csv(tmp_path / "out.ladder.tsv", sep="\t")) == 8
    paper = json.loads(run(*common, "--paper", "--relatedness", 0.6, "--json").stdout)
    assert (
        paper["departures"] == ["the limit on relatedness was 0.6, not 0.05"]
        and paper["reported"] in paper["estimates"]
    )
    for option, message in ((["--chromosome", "40"], "40"), (["--csv", tmp_path / "raw.fam"], "input")):
        refused = run(*common, *option)
        assert refused.exit_code == 2 and message in refused.stderr
