import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bayesmr.cli.main import main
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.files import write_grm
from bayesmr.genotypes.grm.matrix import as_grm
from bayesmr.simulate.cohort import simulate_cohort


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """300 unrelated people, a trait with h2 0.5 and two covariates: in memory and in files."""
    cohort = simulate_cohort(300, 660, h2=0.5, random_seed=11)
    grm, rng, folder = compute_grm(cohort.genotypes), np.random.default_rng(12), tmp_path_factory.mktemp("small")
    covariates = pd.DataFrame({"age": rng.normal(50, 8, 300), "site": rng.choice(list("abc"), 300)}, grm.people.index)
    trait = cohort.phenotype + 0.05 * covariates.age + 0.7 * (covariates.site == "b")
    design = np.column_stack([np.ones(300), covariates.age, covariates.site == "b", covariates.site == "c"])
    cohort.write(folder / "cohort")
    write_grm(grm, folder / "grm")
    return SimpleNamespace(
        grm=grm,
        matrix=grm.matrix.astype(float),
        genotypes=cohort.genotypes,
        trait=trait.rename("height"),
        covariates=covariates,
        design=design,
        prefix=folder / "grm",
        bfile=folder / "cohort",
    )


@pytest.fixture(scope="session")
def families():
    """120 sibships of five, and a trait with h2 0.6."""
    rng = np.random.default_rng(5)
    frequency = rng.uniform(0.1, 0.5, 1500)
    parents = rng.random((120, 1, 2, 2, 1500)) < frequency
    passed = np.where(rng.random((120, 5, 2, 1500)) < 0.5, parents[:, :, :, 0], parents[:, :, :, 1])
    standard = (passed.sum(axis=2).reshape(600, 1500) - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
    trait = standard @ rng.normal(0, np.sqrt(0.6 / 1500), 1500) + rng.normal(0, np.sqrt(0.4), 600)
    return SimpleNamespace(grm=as_grm(standard @ standard.T / 1500), trait=trait)


@pytest.fixture(scope="session")
def dense_reml():
    """The restricted log likelihood as textbooks write it, without constants: GCTA's logL."""

    def log_likelihood(covariance, design, trait):
        inverse = np.linalg.inv(covariance)
        precision = design.T @ inverse @ design
        projection = inverse - inverse @ design @ np.linalg.solve(precision, design.T @ inverse)
        return -0.5 * (np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(precision)[1] + trait @ projection @ trait)

    return log_likelihood


@pytest.fixture
def save(tmp_path):
    """Write columns of values after the IDs, as GCTA's users do."""

    def write(name, values, header=False):
        pd.DataFrame(values).to_csv(tmp_path / name, sep=" ", header=header, na_rep="NA")
        return tmp_path / name

    return write


@pytest.fixture
def run():
    def invoke(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        if "--json" in arguments:
            result.records = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return invoke
