import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.genotypes.association.scan import scan
from bayesmr.mr.individual import read_cohort


@pytest.fixture(scope="module")
def people(cohort, tmp_path_factory):
    """A folder with traits (one of them a rare disease) and covariates, some of each missing."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("people")
    x = cohort[1].phenotype
    age = pd.Series(rng.normal(50, 8, len(x)), x.index)
    y = 0.3 * x + 0.02 * age + rng.standard_normal(len(x))
    carriers = cohort[1].genotypes.dosages(slice(1))[:, 0] != 0
    traits = pd.DataFrame({"x": x, "y": y, "d": 1 + (y > 1.5), "rare": 1 + ((y > 2.5) & ~carriers)})
    traits.mask(rng.random(traits.shape) < 0.03).convert_dtypes().to_csv(folder / "pheno", sep="\t", na_rep="NA")
    covariates = pd.DataFrame({"age": age.mask(rng.random(len(x)) < 0.02), "pc": rng.standard_normal(len(x))})
    covariates.to_csv(folder / "covar", sep="\t", na_rep="NA")
    return folder


@pytest.mark.parametrize("trait", ["y", "d", "rare"])
def test_the_scan_matches_plink2(cohort, people, plink, trait):
    plink(
        "plink2",
        people,
        f"--bfile {cohort[0]}/c --chr 1-4 --pheno pheno --pheno-name {trait} --covar covar "
        "--glm hide-covar omit-ref cols=+beta,+a1freq",
    )
    theirs = pd.read_csv(next(people.glob(f"plink2.{trait}.glm.*")), sep="\t")
    ours = scan(cohort[0] / "c", people / "pheno", trait, covariates=people / "covar", chromosomes="1-4").table
    assert list(ours.effect_allele) == list(theirs.A1) and list(ours.n) == list(theirs.OBS_CT)
    tolerance = 1e-5 if trait == "y" else 2e-3
    np.testing.assert_allclose(
        ours[["beta", "se", "p", "eaf"]], theirs[["BETA", "SE", "P", "A1_FREQ"]], rtol=tolerance, atol=tolerance / 10
    )
    assert (ours.fit[0] == "Firth") == (trait == "rare")


@pytest.mark.parametrize("binary", [False, True])
def test_variants_with_nothing_to_estimate_say_so(binary):
    rng = np.random.default_rng(2)
    dosages = rng.binomial(2, 0.3, (200, 4)).astype(float)
    dosages[:, 1], dosages[:, 2] = 1, np.nan
    trait = rng.standard_normal(200)
    found = scan(dosages, 1.0 * (trait > 0) if binary else trait, covariates=dosages[:, 3])
    assert list(found.table.beta.notna()) == [True, False, False, False]
    assert "No estimate for 3 variants" in found.notes[-1]


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(3)
    genotypes, age, confounder = rng.binomial(2, 0.3, (800, 6)), rng.normal(50, 5, 800), rng.standard_normal(800)
    x = genotypes.sum(axis=1) * 0.2 + 0.1 * age + confounder + rng.standard_normal(800)
    return genotypes, pd.DataFrame({"x": x, "y": 0.2 * x - confounder + rng.standard_normal(800)}), age


def test_2sls_and_liml_match_linearmodels(study):
    iv = pytest.importorskip("linearmodels.iv")
    genotypes, traits, age = study
    ours = read_cohort(np.column_stack([genotypes, 2 - genotypes[:, 0]]), traits, "x", "y", covariates=age)
    for found, model in (ours.two_stage_least_squares(), iv.IV2SLS), (ours.liml(), iv.IVLIML):
        theirs = model(traits.y, np.column_stack([np.ones(800), age]), traits.x, genotypes)
        theirs = theirs.fit(cov_type="unadjusted", debiased=True)
        assert [found.estimate, found.se] == pytest.approx([theirs.params["x"], theirs.std_errors["x"]], rel=1e-8)
        assert found.details["kappa"] == pytest.approx(theirs.kappa)


def test_rho_is_the_correlation_of_the_two_estimates_errors():
    """With half the people in common, over many variants that affect neither trait."""
    rng = np.random.default_rng(4)
    traits = pd.DataFrame(rng.multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 900), columns=["x", "y"])
    traits.loc[:299, "x"] = traits.loc[600:, "y"] = np.nan
    data = read_cohort(rng.binomial(2, 0.3, (900, 800)), traits, "x", "y").summarise()
    x, sx, y, sy = data.arrays
    assert data.ld is None
    assert data.rho[0] == pytest.approx(np.corrcoef(x / sx, y / sy)[0, 1], abs=0.09)
    assert data.rho[0] == pytest.approx(-0.4, abs=0.06)


def test_a_cohort_brings_its_own_ld_and_scale(cohort, people):
    names = list(cohort[1].genotypes.variants.variant[:5])
    data = read_cohort(cohort[0] / "c", people / "pheno", "x", "d", extract=names).summarise()
    assert data.scale.outcome_scale == "log-odds"
    np.testing.assert_allclose(data.ld, pd.DataFrame(cohort[1].genotypes.dosages(slice(5))).corr(), atol=0.03)


def test_unusable_cohorts_are_refused(study):
    genotypes, traits, _ = study
    with pytest.raises(InputError, match="both x"):
        read_cohort(genotypes, traits, "x", 1)
    with pytest.raises(InputError, match="variants that vary"):
        read_cohort(0 * genotypes, traits, "x", "y").liml()
    with pytest.raises(InputError, match="linear function"):
        read_cohort(genotypes, traits.assign(y=2 * traits.x), "x", "y").liml()
