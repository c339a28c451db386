"""Public genotypes, against GCTA's answers on them."""

import functools
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.bivariate.model import BivariateModel
from bayesmr.heritability.partition.model import PartitionModel

SETS = {
    "ldak_human": ("human", "human.phen"),
    "mouse_hs1940": ("mouse_hs1940", "mouse_hs1940.phen"),
    "gcta_test": ("test", "test.derived.phen"),
}
MICE = Path("/usr/share/doc/gemma/example")


@pytest.fixture(scope="module")
def public(shared, tmp_path_factory):
    folder = shared / "heritability" / "data"
    reference = json.loads((folder.parent / "reference.json").read_text())

    @functools.cache
    def load(name):
        stem, phenotypes = SETS[name]
        prefix = folder / stem
        if name == "mouse_hs1940":
            if not MICE.is_dir():
                pytest.skip("needs Debian's gemma-doc")
            prefix = tmp_path_factory.mktemp("mice") / stem
            for suffix in (".bed", ".bim", ".fam"):
                prefix.with_suffix(suffix).write_bytes(gzip.decompress((MICE / f"{stem}{suffix}.gz").read_bytes()))
        covariates = {"covariates": folder / f"{stem}.pcs", "factors": folder / f"{stem}.sex"}
        return prefix, compute_grm(prefix, maf=0), folder / phenotypes, covariates, reference[name]

    return load


def prevalence_of(gcta):
    words = gcta["cmd"].split()
    return float(words[words.index("--prevalence") + 1]) if "--prevalence" in words else None


def assert_matches(fit, gcta, tolerance=1e-4):
    assert fit.n == gcta["n"]
    for name, (estimate, se) in fit.tables["gcta"].iterrows():
        assert estimate == pytest.approx(gcta[name]["est"], abs=tolerance * (1 if name.endswith("/Vp") else 2)), name
        assert se == pytest.approx(gcta[name]["se"], rel=0.02), name


@pytest.mark.parametrize(
    ("name", "trait", "run"),
    [
        *(("ldak_human", trait, run) for trait in ("quant", "quant2", "binary") for run in ("reml", "reml_covariates")),
        ("mouse_hs1940", "CD8", "reml"),
        ("mouse_hs1940", "MCH", "reml_covariates"),
        ("mouse_hs1940", "CD8_binary", "reml_covariates"),
    ],
)
def test_exact_reml(public, name, trait, run):
    _, grm, phenotypes, covariates, reference = public(name)
    column, gcta = reference["traits"][trait]["column"], reference["traits"][trait][run]
    options = covariates if run == "reml_covariates" else {}
    fit = AnimalModel(grm, phenotypes, trait=column, prevalence=prevalence_of(gcta), **options).mle()
    assert_matches(fit, gcta)
    assert fit.details["log_likelihood"] == pytest.approx(gcta["logL"], abs=1e-3)
    assert fit.details["likelihood_ratio"] == pytest.approx(gcta["LRT"], abs=1e-3)
    np.testing.assert_allclose(fit.fixed_effects[1:], np.array(gcta["fixed_effects_est_se"])[1:], rtol=1e-3, atol=1e-3)
    for person in gcta.get("blup", []):
        ours = fit.genetic_values.loc[person["FID"], person["IID"]]
        assert [ours.genetic_value, ours.residual] == pytest.approx([person["u"], person["e"]], abs=2e-4)
    if run == "reml":
        regression = reference["traits"][trait]["he"]["HE_CP"]["h2"] * fit.details["mean_diagonal"]
        assert fit.details["haseman_elston"] == pytest.approx(regression, rel=0.02)


@pytest.mark.parametrize(("trait", "run"), [("y", "reml"), ("top_quartile", "reml_covariates")])
def test_lanczos_on_an_indefinite_grm(public, trait, run):
    _, grm, phenotypes, covariates, reference = public("gcta_test")
    column, gcta = reference["traits"][trait]["column"], reference["traits"][trait][run]
    options = covariates if run == "reml_covariates" else {}
    fit = AnimalModel(grm, phenotypes, trait=column, prevalence=prevalence_of(gcta), **options).mle()
    assert fit.details["spectrum"] == "lanczos"
    assert_matches(fit, gcta, 0.05 * gcta["V(G)/Vp"]["se"])


@pytest.mark.parametrize(("name", "trait"), [("ldak_human", "binary"), ("mouse_hs1940", "CD8_binary")])
def test_adjustment_for_the_number_of_snps(public, name, trait):
    _, grm, phenotypes, _, reference = public(name)
    column, gcta = reference["traits"][trait]["column"], reference["traits"][trait]["reml_grm_adj0"]
    assert_matches(AnimalModel(grm, phenotypes, trait=column, prevalence=prevalence_of(gcta), adjust=True).mle(), gcta)


@pytest.mark.parametrize(
    ("name", "trait", "halves"),
    [("ldak_human", "binary", ["21", "22"]), ("mouse_hs1940", "CD8", ["1-9", "10-19"])],
)
def test_two_grms(public, name, trait, halves):
    prefix, _, phenotypes, _, reference = public(name)
    column, gcta = reference["traits"][trait]["column"], reference["traits"][trait]["reml_two_grm"]
    grms = [compute_grm(prefix, maf=0, chromosomes=half) for half in halves]
    fit = PartitionModel(grms, phenotypes, trait=column, prevalence=prevalence_of(gcta)).mle()
    assert_matches(fit, gcta, 5e-4)
    assert fit.details["log_likelihood"] == pytest.approx(gcta["logL"], abs=1e-3)


def test_bivariate(public):
    _, grm, phenotypes, _, reference = public("ldak_human")
    fit, gcta = BivariateModel(grm, phenotypes).mle(), reference["bivariate"]
    names = {"rg": "rG", "genetic_covariance": "C(G)_tr12", "residual_covariance": "C(e)_tr12"}
    names |= {f"{ours}_{k}": f"{theirs}_tr{k}" for ours, theirs in [("vg", "V(G)"), ("ve", "V(e)")] for k in (1, 2)}
    for ours, theirs in names.items():
        assert fit.estimates.estimate[ours] == pytest.approx(gcta[theirs]["est"], abs=1e-3)
        assert fit.estimates.se[ours] == pytest.approx(gcta[theirs]["se"], rel=0.02)
    # With rg = 0 the maximum is on a boundary, and GCTA stops a little short of it.
    assert gcta["LRT"] - 0.2 < fit.details["likelihood_ratio"] <= gcta["LRT"]
