import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bayesmr.cli.main import main
from bayesmr.mr.data.single import read_mr
from bayesmr.mr.single.model import MRModel
from benchmarks import harmonise_cohorts
from tests.sumstats.layouts import invent, recode, text

X, Y = invent()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(arguments, status=0):
        result = CliRunner().invoke(main, shlex.split(arguments))
        assert result.exit_code == status, result.output or result.exception
        return result.output

    return invoke


def test_harmonise_writes_the_table_and_its_ledger(run, tmp_path):
    X.rename(columns={"effect_allele": "A1", "other_allele": "A2"}).to_csv("x.csv", index=False)
    (tmp_path / "y.txt").write_text(text(recode(Y, swap=True)[1:], "saige"))
    files = "harmonise --exposure x.csv --outcome y.txt"
    assert "--exposure-columns effect_allele=" in run(f"{files} --out h.tsv", 2)
    files += " --exposure-columns effect_allele=A1,eaf=eaf"
    assert "Next: bayesmr mr h.tsv --outcome-scale log-odds" in run(f"{files} --out h.tsv")
    np.testing.assert_allclose(read_mr("h.tsv").table.beta_outcome, Y.beta[1:])
    assert pd.read_csv("h.dropped.tsv", sep="\t").iloc[0, :2].tolist() == ["rs101", "not in the outcome"]
    assert "input" in run(f"{files} --out y.txt", 2)


def test_several_exposures_from_one_table(run):
    columns = {"beta_ldl": X.beta, "se_ldl": X.se, "beta_tg": Y.beta, "se_tg": Y.se, "beta_chd": -Y.beta, "se_chd": 0.1}
    X.drop(columns=["beta", "se"]).assign(**columns).to_csv("all.csv", index=False)
    run("harmonise --exposure all.csv::ldl --exposure all.csv::tg --outcome all.csv::chd --out h.csv")
    written = pd.read_csv("h.csv")[["beta_ldl", "beta_tg", "beta_outcome"]]
    np.testing.assert_allclose(written, np.transpose([X.beta, Y.beta, -Y.beta]))


def test_a_cohort_is_scanned_and_prepared_for_mr(run, cohort, tmp_path):
    x = cohort[1].phenotype
    pd.DataFrame({"x": x, "y": 0.5 * x + np.random.default_rng(1).standard_normal(len(x))}).to_csv("pheno.csv")
    common = f"scan --bfile {cohort[0]}/c --pheno pheno.csv"
    for trait in "xy":
        run(f"{common} --trait {trait} --out {trait}.tsv")
    run(
        f"harmonise --exposure x.tsv --outcome y.tsv --reference {cohort[0]}/c --clump-r2 0.5 --same-strand --out h.tsv"
    )
    printed = run(f"{common} --exposure x --outcome y --extract h.tsv --out mr.tsv")
    assert "LIML: 0." in printed and "--ld mr.ld.tsv" in printed
    by_files, direct = (read_mr(f"{name}.tsv", ld=f"{name}.ld.tsv") for name in ("h", "mr"))
    np.testing.assert_allclose(by_files.arrays, direct.arrays)
    np.testing.assert_allclose(by_files.ld, direct.ld, atol=0.12)


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_overlapping_cohorts_from_genotypes_to_the_default_estimate(tmp_path):
    rho = harmonise_cohorts.write_gwas(tmp_path, 8000, 3300, 1, np.random.default_rng(1))
    data = harmonise_cohorts.harmonised(tmp_path, 0)
    effect = MRModel(data).sample(random_seed=1).summary().loc["effect"]
    assert data.rho[0] == pytest.approx(rho, abs=0.15)
    assert effect.lower < harmonise_cohorts.TRUTH < effect.upper and effect.se < 0.1
