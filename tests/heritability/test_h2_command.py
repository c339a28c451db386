import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.animal.screens import screen_traits


@pytest.fixture
def status(small):
    return (small.trait > small.trait.quantile(0.6)).astype(int)


def test_json_is_the_librarys_answer_from_a_grm_or_genotypes(small, run, save):
    expected = AnimalModel(small.grm, small.trait, covariates=small.covariates).sample(random_seed=3)
    files = ["--pheno", save("y", small.trait), "--qcovar", save("age", small.covariates.age)]
    files += ["--covar", save("site", small.covariates.site)]
    for source in (["--grm", small.prefix], ["--bfile", small.bfile]):
        (record,) = run("h2", *source, *files, "--seed", 3, "--json").records
        assert (record["group"], record["method"], record["n"]) == (None, "posterior", 300)
        for name, row in expected.estimates.iterrows():
            assert record["estimates"][name] == pytest.approx(row.to_dict(), abs=0.25 * row.se)


def test_every_coding_of_a_disease_gives_one_answer(small, run, save, status):
    def fit(values, *options):
        return run("h2", "--grm", small.prefix, "--pheno", save("y", values), "--mle", "--json", *options)

    status = status.iloc[10:]
    (expected,) = fit(status, "--prevalence", 0.01).records
    assert expected["n"] == 290 and {"h2_liability", "h2_liability_lee"} < set(expected["estimates"])
    missing = pd.Series(0, small.trait.index[:10])
    for values, options in [
        (status + 1, []),
        (pd.concat([missing, status + 1]), []),
        (pd.concat([missing.map({0: "."}), status]), []),
        (2 * status - 1, ["--case", 1]),
        (status.map({0: "control", 1: "case"}), []),
    ]:
        assert fit(values, "--prevalence", 0.01, *options).records[0]["estimates"] == expected["estimates"]
    for values, message in [(2 * status - 1, "--case"), (pd.concat([status, 1 - status.iloc[:1]]), "twice")]:
        refused = fit(values, "--prevalence", 0.01)
        assert refused.exit_code == 2 and message in refused.stderr and not refused.stdout
    (unscaled,) = fit(status).records
    assert unscaled["scale"] == "observed" and "h2_liability" not in unscaled["estimates"]
    assert any("observed 0/1 scale" in note for note in unscaled["notes"])


def test_output_files(small, run, save, status, tmp_path):
    common = ["h2", "--grm", small.prefix, "--pheno", save("y", status.iloc[2:]), "--mle", "--prevalence", 0.1]
    names = {option: tmp_path / f"{option}.csv" for option in ("hsq", "genetic-values", "fixed-effects", "dropped")}
    (record,) = run(*common, "--json", *(x for key, path in names.items() for x in (f"--{key}", path))).records
    hsq = {line.split("\t")[0]: line.split("\t")[1:] for line in names["hsq"].read_text().splitlines()}
    vg, ve = (record["estimates"][name]["estimate"] for name in ("vg", "ve"))
    assert float(hsq["V(G)/Vp"][0]) == pytest.approx(vg / (vg + ve), abs=1e-6)
    assert hsq["n"] == ["298"] and {"V(G)/Vp_L", "logL0", "LRT", "Pval"} < set(hsq)
    assert [len(pd.read_csv(path)) for path in list(names.values())[1:]] == [298, 1, 2]
    for target in (tmp_path / "y", f"{small.prefix}.grm.id"):
        refused = run(*common, "--hsq", target)
        assert refused.exit_code == 2 and "it is an input" in refused.stderr and not refused.stdout


def test_many_traits_share_a_decomposition_and_none_aborts_the_rest(small, run, save, status, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    traits = pd.DataFrame({"height": small.trait, "flat": 3.0, "some": small.trait.iloc[50:], "disease": status})
    traits = traits.reindex(small.trait.index).assign(
        noise=rng.standard_normal(300), genetic=small.matrix @ rng.standard_normal(300)
    )
    eigh, sizes = np.linalg.eigh, []
    monkeypatch.setattr(
        np.linalg, "eigh", lambda matrix, **options: sizes.append(len(matrix)) or eigh(matrix, **options)
    )
    table = screen_traits(small.grm, traits, prevalence={"disease": 0.1}, mle=True)
    assert [size for size in sizes if size > 100] == [300, 300, 250, 250]  # For ancestry, and for the fit.
    assert list(table.index) == list(traits) and "same value" in table.error["flat"]
    assert table.h2["some"] == pytest.approx(AnimalModel(small.grm, traits, trait="some").mle().estimates.estimate.h2)
    assert table.h2_liability.notna().tolist() == list(table.index == "disease")
    np.testing.assert_allclose(table.q_value.dropna(), stats.false_discovery_control(table.p_value.dropna()))
    approximate = screen_traits(small.grm, traits, traits=["height", "noise"], mle=True, spectrum="lanczos")
    assert (abs(approximate.h2 - table.h2) / table.h2_se).max() < 0.05

    common = ["h2", "--grm", small.prefix, "--pheno", save("y", traits, header=True), "--all-traits", "--mle"]
    result = run(*common, "--prevalence", "disease=0.1", "--json", "--csv", tmp_path / "all.csv")
    assert {record["group"] for record in result.records} == set(traits) and result.exit_code == 2
    np.testing.assert_allclose(pd.read_csv(tmp_path / "all.csv").q_value, table.q_value, rtol=1e-6)
    assert "Failed (flat)" in run(*common).stdout


def test_a_second_run_imports_nothing_slow(small, run, save):
    arguments = ["h2", "--grm", str(small.prefix), "--pheno", str(save("y", small.trait))]
    run(*arguments)
    script = (
        f"import sys; from bayesmr.cli.main import main; main({arguments!r}, standalone_mode=False); "
        "assert not {'pytensor', 'numba', 'scipy.stats', 'xarray', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
