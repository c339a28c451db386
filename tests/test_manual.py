"""Run every bayesmr command and Python block in the manual, on simulated files with the names that it uses."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from bayesmr import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def write_tables(folder):
    pairs = pd.concat({k: simulate.summary_data("few", random_seed=k) for k in range(3)}, names=["pair"])
    lipids = simulate.multivariable_data(own=5, variants=30, random_seed=1)
    lipids.columns = lipids.columns.str.replace("x1", "ldl").str.replace("x2", "tg").str.replace("outcome", "chd")
    tables = {
        "ldl_cad": simulate.ldl_and_coronary_disease(),
        "studies": simulate.study_data(variants=5, studies=4, random_seed=1),
        "lipids": lipids,
        "pairs": pairs.reset_index(level=0),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    simulate.gene_region((20, 12), random_seed=1).write(folder)


def write_cohort(folder, cohort, rng):
    for prefix in ("cohort", "raw", "1kg_eur"):
        cohort.write(folder / prefix)
    bmr.write_grm(bmr.compute_grm(cohort.genotypes), folder / "cohort")
    status, size = cohort.phenotype, len(cohort.phenotype)
    traits = {name: cohort.genetic_value + rng.normal(0, 0.7, size) for name in ("height", "weight", "ldl")}
    tables = {
        "traits.tsv": pd.DataFrame(traits | {"cad": status, "asthma": status}),
        "status.tsv": status,
        "disease.phen": status,
        "pcs.txt": pd.DataFrame(rng.normal(size=(size, 2)), status.index, ["pc1", "pc2"]),
        "sex.txt": pd.Series(rng.choice(["F", "M"], size), status.index, name="sex"),
    }
    for name, table in (tables | {"pcs.tsv": tables["pcs.txt"]}).items():
        table.to_csv(folder / name, sep="\t")
    (folder / "instruments.txt").write_text(
        "\n".join(cohort.genotypes.variants.variant[np.argsort(-np.abs(cohort.effects))[:5]])
    )


def write_downloads(folder, variants, rng):
    xi = np.where(np.arange(len(variants)) % 100 == 0, 0.1, 0)
    x, y = rng.normal(xi, 0.01), rng.normal(0.3 * xi, 0.01)
    where = {"chromosome": variants.chromosome, "base_pair_location": variants.position, "rsid": variants.variant}
    pd.DataFrame(where | {"effect_allele": "A", "other_allele": "G", "beta": x, "standard_error": 0.01}).to_csv(
        folder / "ldl.tsv.gz", sep="\t", index=False
    )
    pan = {
        "chr": variants.chromosome,
        "pos": variants.position,
        "ref": "G",
        "alt": "A",
        "af_EUR": 0.3,
        "beta_EUR": y,
        "se_EUR": 0.01,
        "neglog10_pval_EUR": np.nan,
    }
    pd.DataFrame(pan).to_csv(folder / "cad.tsv.bgz", sep="\t", index=False, na_rep="NA", compression="gzip")
    lines = [
        f"{v.chromosome}\t{v.position}\t{v.variant}\tG\tA\t.\tPASS\t.\tES:SE\t{beta}:0.01\n"
        for v, beta in zip(variants.itertuples(), y, strict=True)
    ]
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tcad\n"
    (folder / "cad.vcf.gz").write_bytes(gzip.compress((header + "".join(lines)).encode()))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(1)
    cohort = simulate.simulate_cohort(400, 1000, causal=20, prevalence=0.05, random_seed=1)
    write_tables(folder)
    write_cohort(folder, cohort, rng)
    write_downloads(folder, cohort.genotypes.variants, rng)
    return folder


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("bayesmr |bmr[.]", str(examples(page)))], ids=lambda page: page.name
)
def test_examples_run(page, inputs, tmp_path, monkeypatch, run):
    matplotlib.use("agg")
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    scope = {"bmr": bmr}
    for language, text in examples(page):
        if language == "python":
            exec(text, scope)
        for line in re.findall(r"^bayesmr (.*)", text, re.MULTILINE):
            result = run(*shlex.split(line))
            assert result.exit_code == 0, f"{line}: {result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
