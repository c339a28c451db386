import gzip
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bayesmr.genotypes.grm import compute
from bayesmr.simulate.cohort import simulate_cohort


@pytest.fixture(scope="session")
def cohort():
    return simulate_cohort(203, 600, prevalence=0.1, missing=0.004, random_seed=1)


@pytest.fixture(scope="session")
def bfile(cohort, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("cohort") / "cohort"
    cohort.write(prefix)
    return prefix


@pytest.fixture(params=["floats", "bytes"])
def route(request, monkeypatch):
    """Small inputs take the floating-point route; this runs a test on the one that large inputs take too."""
    if request.param == "bytes":
        monkeypatch.setattr(compute, "_SMALL_CALLS", 1)
    monkeypatch.setattr(compute, "_BLOCK_PEOPLE", 288)


@pytest.fixture(scope="session")
def naive_grm():
    """Eq. 8 in double precision, as (matrix, counts)."""

    def naive(dosages, maf=0.01, diagonal="standard"):
        x = np.asarray(dosages, dtype=float)
        x = x[:, np.isfinite(x).any(axis=0)]
        p = np.nanmean(x, axis=0) / 2
        common = np.minimum(p, 1 - p) > max(maf - 1e-12, 0)
        x, p = x[:, common], p[common]
        z = np.nan_to_num((x - 2 * p) / np.sqrt(2 * p * (1 - p)))
        called = np.isfinite(x).astype(float)
        sums, counts = z @ z.T, called @ called.T
        if diagonal == "yang":
            np.fill_diagonal(sums, np.nansum(1 + (x * x - (1 + 2 * p) * x + 2 * p * p) / (2 * p * (1 - p)), axis=1))
        return sums / np.maximum(counts, 1), counts

    return naive


@pytest.fixture(scope="session")
def write_plink():
    """Write dosages (people by SNPs) as a PLINK set, without the package's own writer."""

    def write(prefix, dosages, chromosomes=None, sex="1", phenotype=None):
        people, snps = dosages.shape
        codes = np.select([dosages.T == 2, dosages.T == 1, dosages.T == 0], [0, 2, 3], 1)
        codes = np.pad(codes, ((0, 0), (0, -people % 4))).reshape(snps, -1, 4)
        Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + (codes @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
        chromosomes = [1] * snps if chromosomes is None else chromosomes
        phenotype = [-9] * people if phenotype is None else phenotype
        Path(f"{prefix}.bim").write_text("".join(f"{c} rs{k} 0 {k + 1} A G\n" for k, c in enumerate(chromosomes)))
        Path(f"{prefix}.fam").write_text("".join(f"f{i} i{i} 0 0 {sex} {y}\n" for i, y in enumerate(phenotype)))
        return prefix

    return write


@pytest.fixture(scope="session")
def peer():
    def run(program, *arguments):
        if not shutil.which(program):
            pytest.skip(f"needs {program} on the PATH")
        options = ["--threads", "1", "--memory", "700"]
        subprocess.run([program, *map(str, arguments), *options], check=True, capture_output=True)

    return run


@pytest.fixture(scope="session", params=["gcta_test", "ldak_human", "mouse_hs1940"])
def public_set(request, shared, tmp_path_factory):
    """A public data set's prefix, its phenotype file and binary trait, and peers' answers on it."""
    data = shared / "heritability" / "data"
    answers = json.loads((shared / "heritability" / "reference.json").read_text())[request.param]
    if request.param == "gcta_test":
        return data / "test", (data / "test.derived.phen", 2), answers
    if request.param == "ldak_human":
        return data / "human", (data / "binary.pheno", 1), answers
    examples, folder = Path("/usr/share/doc/gemma/example"), tmp_path_factory.mktemp("mice")
    if not examples.is_dir():
        pytest.skip("needs Debian's gemma-doc")
    for ending in ("bed", "bim", "fam"):
        (folder / f"mice.{ending}").write_bytes(gzip.decompress((examples / f"mouse_hs1940.{ending}.gz").read_bytes()))
    return folder / "mice", (data / "mouse_hs1940.phen", 4), answers
