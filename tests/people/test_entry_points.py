"""Every command that reads a trait makes the same thing of the same awkward values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesmr as bmr
from bayesmr.cli.main import main

COMMANDS = {
    "h2": "h2 --mle --csv out",
    "partition": "h2 --partition maf --mle --csv out",
    "screen": "h2 --all-traits --mle --csv out",
    "rg": "rg --mle --csv out",
    "recipe": "recipe --pcs 0 --relatives keep-all --mle --csv out",
    "scan": "scan --out out",
    "qc": "qc --relatives keep-all --out out",
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    simulated, prefix = (
        bmr.simulate.simulate_cohort(150, 300, h2=0.6, random_seed=2),
        tmp_path_factory.mktemp("c") / "c",
    )
    simulated.write(prefix)
    return prefix, simulated.phenotype


def codings(trait):
    """By name: awkward values, the options that explain them, and the same values written plainly."""
    status, gaps = (trait > 0).astype(int), np.arange(len(trait)) < 5
    count, wide = status + (trait > 1), (5 * trait).round().mask(gaps, -9).astype(int)
    return {
        "signs": (2 * status - 1, "--case 1", status),
        "words": (status.map({0: "well", 1: "T1D"}), "--case t1d", status),
        "reversed": (2 - status, "--case 1", status),
        "plink": ((status + 1).mask(gaps, 0), "--trait-type 1=binary", status.mask(gaps)),
        "code": (status.mask(gaps, 99), "--missing 99", status.mask(gaps)),
        "real": (wide, "--missing none", wide.astype(float)),
        "count": (count, "--trait-type quantitative", count + 0.5),
    }


@pytest.fixture
def run(cohort, tmp_path, monkeypatch):
    prefix, trait = cohort
    other = trait + np.random.default_rng(0).normal(size=len(trait))
    monkeypatch.chdir(tmp_path)

    def invoke(command, values, options=""):
        pd.DataFrame({"y": values, "other": other}).to_csv("traits.tsv", sep="\t", na_rep="NA")
        arguments = [*COMMANDS[command].split(), "--bfile", str(prefix), "--pheno", "traits.tsv", *options.split()]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return invoke


def written(command):
    if command == "qc":
        return pd.read_csv("out.bim", sep=r"\s+", header=None)
    return pd.read_csv("out", sep="\t").select_dtypes("number")


@pytest.mark.parametrize(
    ("command", "coding"),
    [
        *product(["h2", "screen", "scan", "qc"], ["signs", "words", "reversed", "plink", "code", "real", "count"]),
        *product(["partition", "rg", "recipe"], ["reversed", "code", "count"]),  # Slow fits: one for each option.
    ],
)
def test_explained_values_give_the_answer_of_plain_ones(cohort, run, command, coding):
    awkward, options, plain = codings(cohort[1])[coding]
    assert run(command, plain).exit_code == 0
    expected = written(command)
    assert run(command, awkward, options).exit_code == 0
    pd.testing.assert_frame_equal(written(command), expected, atol=1e-3)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_case_that_applies_to_no_trait_is_refused(cohort, run, command):
    result = run(command, (cohort[1] > 0).astype(int), "--case 2")
    assert result.exit_code == 2 and "marks the cases of no binary trait" in result.output


@pytest.mark.parametrize("entry", ["AnimalModel", "PartitionModel", "BivariateModel", "screen_traits", "run_recipe"])
def test_arrays_of_traits_and_covariates_take_the_same_arguments(cohort, entry):
    prefix, trait = cohort
    count, noise = codings(trait)["count"][0].to_numpy(), np.random.default_rng(1).normal(size=(2, len(trait)))
    rows = np.arange(len(trait))
    traits = np.column_stack([count, trait + noise[0]])
    source = bmr.partition_grms(prefix, "maf") if entry == "PartitionModel" else prefix
    options = {} if entry.endswith("Model") else {"mle": True}
    if entry == "run_recipe":
        options |= {"pcs": 0, "thresholds": bmr.Thresholds(relatives="keep-all")}

    def people(code, **coding):
        values = np.where(rows[:, None] < 3, code, traits)
        covariate = np.where(rows >= len(rows) - 4, code, noise[1])
        found = getattr(bmr, entry)(
            source, values, covariates=covariate, trait_type="quantitative", **options, **coding
        )
        return np.ravel((found.mle() if entry.endswith("Model") else found).n)[0]

    assert people(77, missing=77) == people(np.nan) == people(-9, missing="none") - 7
