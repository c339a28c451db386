"""Clumps, proxies and LD from a reference panel, and PLINK's own output."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from bayesmr.errors import InputError
from bayesmr.genotypes.association.scan import scan
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.harmonise.run import harmonise_table
from tests.sumstats.layouts import recode


@pytest.fixture(scope="module")
def gwas(cohort):
    table = scan(cohort[0] / "c", cohort[0] / "c.phen").table
    return table.assign(p=2 * ndtr(-(table.beta / table.se).abs()))


@pytest.mark.parametrize(("p", "r2", "kb"), [(5e-8, 0.001, 10_000), (0.05, 0.01, 500), (0.5, 0.2, 250), (1, 0.5, 1000)])
def test_clumps_equal_plinks(cohort, gwas, plink, tmp_path, p, r2, kb):
    gwas[["variant", "p"]].to_csv(tmp_path / "p.txt", sep="\t", index=False, header=["SNP", "P"])
    options = f"--clump-p1 {p} --clump-p2 {p} --clump-r2 {r2} --clump-kb {kb}"
    plink("plink1.9", tmp_path, f"--bfile {cohort[0]}/c --clump p.txt {options}")
    clumps = pd.read_csv(tmp_path / "plink.clumped", sep=r"\s+")
    expected = {name[:-3]: row.SNP for row in clumps.itertuples() for name in row.SP2.split(",") if name != "NONE"}
    found = harmonise_table(gwas, gwas, reference=cohort[0] / "c", p_threshold=p, clump_r2=r2, clump_kb=kb)
    assert set(found.table.variant) == set(clumps.SNP)
    assert dict(zip(found.dropped.variant, found.dropped.detail.str.removeprefix("led by "), strict=True)) == expected


def test_a_regions_ld_is_signed_for_the_effect_alleles(cohort, gwas):
    swap = np.arange(len(gwas)) % 2 == 0
    end = gwas.position[9]
    data = harmonise(
        recode(gwas, swap),
        gwas,
        reference=cohort[0] / "c",
        region=f"chr1:1-{end}",
        p_threshold=1,
        same_strand=True,
        rho=0,
    )
    rows = pd.Index(gwas.variant).get_indexer(data.table.variant)
    dosages = pd.DataFrame(cohort[1].genotypes.dosages(rows) * np.where(swap[rows], -1, 1))
    assert 2 < len(rows) < 10 and rows.max() < 10 and data.ld.min() < -0.1
    np.testing.assert_allclose(data.ld, dosages.corr(), atol=0.02)


@pytest.fixture(scope="module")
def twins():
    """A panel of pairs in close negative LD, and both traits' exact associations if the first of each is causal."""
    rng = np.random.default_rng(2)
    causal = rng.random((2, 4000, 6)) < 0.3
    tags = np.where(rng.random(causal.shape) < 0.02, causal, ~causal)
    dosages = np.stack([causal.sum(axis=0), tags.sum(axis=0)], axis=2).reshape(4000, 12)
    variants = pd.DataFrame(
        {"variant": [f"rs{n}" for n in range(12)], "chromosome": (1 + np.arange(12) // 2).astype(str)}
    )
    variants = variants.assign(position=1000 + np.arange(12), counted_allele="A", other_allele="G")
    panel = open_genotypes(dosages)
    panel.variants[variants.columns] = variants
    slopes = [np.polyfit(dosages[:, n], dosages[:, n // 2 * 2], 1)[0] for n in range(12)]
    exposure = variants.rename(columns={"counted_allele": "effect_allele"}).assign(beta=0.1 * np.array(slopes), se=0.01)
    return panel, exposure, recode(exposure.assign(beta=0.5 * exposure.beta, eaf=np.nan), swap=True)


def test_a_proxy_stands_in_for_a_variant_that_the_outcome_lacks(twins):
    panel, exposure, outcome = twins
    listed = recode(exposure[::2].assign(eaf=np.nan), swap=[True, False] * 3)
    found = harmonise_table(listed, outcome.drop([0, 2, 4, 5]), reference=panel)
    assert list(found.table.proxy) == ["rs1", "rs3", "", "", ""] and list(found.dropped.variant) == ["rs4"]
    np.testing.assert_allclose(found.table.beta_outcome / found.table.beta_exposure, 0.5, rtol=0.1)
    assert len(harmonise_table(listed, outcome.drop([0, 2]), reference=panel, proxy_r2=None).table) == 4


def test_a_clumps_own_follower_is_preferred_to_a_proxy(twins):
    panel, exposure, outcome = twins
    found = harmonise_table(exposure, outcome.drop(0), reference=panel)
    assert list(found.table.variant) == ["rs1", "rs2", "rs4", "rs6", "rs8", "rs10"]
    assert found.dropped.detail.iloc[0].startswith("replaced by rs1")
    np.testing.assert_allclose(found.table.beta_outcome / found.table.beta_exposure, 0.5)


def test_the_panel_links_names_to_positions(twins):
    panel, exposure, outcome = twins
    for x, y in ("position", "variant"), ("variant", "position"):
        assert len(harmonise_table(exposure.drop(columns=x), outcome.drop(columns=y), reference=panel).table) == 6
    with pytest.raises(InputError, match="No variant"):
        harmonise_table(
            exposure.drop(columns="position").assign(variant="x" + exposure.variant), outcome, reference=panel
        )


@pytest.fixture(scope="module")
def plink_output(cohort, plink, tmp_path_factory):
    folder, people = tmp_path_factory.mktemp("plink"), cohort[1].phenotype.rename("q").reset_index()
    people.assign(d=1 + (people.q > 0)).to_csv(folder / "pheno", sep="\t", index=False)
    people.assign(q=np.arange(len(people)) % 7).rename(columns={"q": "age"}).to_csv(
        folder / "covar", sep="\t", index=False
    )
    common = f"--bfile {cohort[0]}/c --chr 1 --pheno pheno"
    plink("plink1.9", folder, f"{common} --allow-no-sex --all-pheno --assoc --freq --ci 0.95 --out a")
    for trait, model in ("q", "linear"), ("d", "logistic"):
        plink("plink1.9", folder, f"{common} --allow-no-sex --pheno-name {trait} --{model} --covar covar --out r")
    plink("plink2", folder, f"{common} --glm log10 --covar covar --out two")
    return folder


@pytest.mark.parametrize(
    "name",
    ["a.q.qassoc", "a.d.assoc", "r.assoc.linear", "r.assoc.logistic", "two.q.glm.linear", "two.d.glm.logistic.hybrid"],
)
def test_plinks_real_output(cohort, plink_output, name):
    binary = ".d." in name or "logistic" in name
    covariates = None if name.startswith("a.") else plink_output / "covar"
    ours = scan(cohort[0] / "c", plink_output / "pheno", "d" if binary else "q", covariates=covariates, chromosomes=1)
    alleles = {"a.q.qassoc": plink_output / "a.frq", "r.assoc.linear": cohort[0] / "c.bim"}.get(name)
    found = harmonise_table(
        GWAS(plink_output / name, alleles=alleles), ours.table, p_threshold=1, clump=False, same_strand=True
    )
    table = found.table
    assert len(table) >= 39 and found.log_odds == ({"exposure", "outcome"} if binary else set())
    np.testing.assert_allclose(
        table.beta_exposure, table.beta_outcome, atol=1e-3, rtol=0.05 if name == "a.d.assoc" else 1e-3
    )
    np.testing.assert_allclose(table.se_exposure, table.se_outcome, rtol=0.1)
    assert alleles is None or (table.other_allele != "").all()


def test_qassoc_needs_the_counted_allele(cohort, gwas, plink_output):
    for alleles in None, cohort[0] / "c.bim":
        with pytest.raises(InputError, match="--freq"):
            harmonise_table(gwas, GWAS(plink_output / "a.q.qassoc", alleles=alleles))
