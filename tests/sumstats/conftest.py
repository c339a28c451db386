import shutil
import subprocess

import pytest

from bayesmr.simulate.cohort import simulate_cohort
from bayesmr.sumstats.files import stream


@pytest.fixture
def streamed(monkeypatch):
    """Make small files take the path of large ones, in several blocks."""
    monkeypatch.setattr(stream, "SMALL_BYTES", 0)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1500)


@pytest.fixture(scope="session")
def plink():
    """Run ``plink1.9`` or ``plink2`` in a folder."""

    def run(program, folder, arguments):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        command = [program, *arguments.split(), "--threads", "1", "--memory", "1000"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    return run


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder with c.bed and c.phen (SNPs in blocks of LD, 2% of calls missing), and the truth behind them."""
    folder = tmp_path_factory.mktemp("cohort")
    simulated = simulate_cohort(1500, 880, causal=30, h2=0.7, missing=0.02, random_seed=3)
    simulated.write(folder / "c")
    return folder, simulated
