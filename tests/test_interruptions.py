"""Real processes that are stopped half way, or given too much under a memory cap."""

import gzip
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

from bayesmr.simulate import simulate_cohort, summary_data

BAYESMR = [sys.executable, "-m", "bayesmr"]


def stopped(arguments, folder, ready, how):
    """Signal the command as soon as ``ready()``, and give what it then wrote to standard error."""

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*BAYESMR, *arguments], cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as process:
        while not ready():
            assert process.poll() is None, "the command ended before it could be stopped"
            time.sleep(0.001)
        process.send_signal(how)
        said = process.stderr.read()
    assert process.returncode != 0
    return said


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_a_stopped_screen_writes_no_table_and_resumes_to_the_same_one(run, tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    tables = {pair: summary_data("clean", random_seed=pair) for pair in range(150)}
    pd.concat(tables, names=["pair"]).reset_index(level=0).to_csv("pairs.csv", index=False)
    screen = ["screen", "pairs.csv", "--by", "pair", "--mle", "--workers", "1", "--out"]
    run(*screen, "whole.csv")
    said = stopped([*screen, "out.csv"], tmp_path, (tmp_path / "out.csv.partial").exists, how)
    assert "Traceback" not in said and not (tmp_path / "out.csv").exists()
    run(*screen, "out.csv")
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_ctrl_c_while_a_grm_is_written_leaves_the_old_one(tmp_path):
    simulate_cohort(6000, 100, random_seed=1).write(tmp_path / "cohort")
    (tmp_path / "out.grm.bin").write_text("old")
    before = set(tmp_path.iterdir())
    arguments = ["grm", "--bfile", "cohort", "--out", "out"]
    said = stopped(arguments, tmp_path, lambda: set(tmp_path.iterdir()) != before, signal.SIGINT)
    assert "Traceback" not in said
    assert set(tmp_path.iterdir()) == before and (tmp_path / "out.grm.bin").read_text() == "old"


def too_many_bytes(path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        for _ in range(300):
            file.write(b"0.1,0.01,0.2,0.01\n" * 60_000)


def too_many_variants(path):
    summary_data("few", random_seed=1).iloc[np.zeros(50_001, int)].to_csv(path)


def too_many_studies(path):
    row = summary_data("few", random_seed=1).iloc[np.zeros(1001, int)]
    row.assign(study=range(1001), beta_exposure=np.arange(1001), beta_outcome=np.arange(1001)).to_csv(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
@pytest.mark.parametrize(
    ("write", "command", "limit"),
    [
        (too_many_bytes, "mr", "256 MB"),
        (too_many_variants, "mr", "50,000"),
        (too_many_studies, "meta", "1,000 studies"),
    ],
)
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_work(tmp_path, write, command, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    write(tmp_path / "big.csv.gz")
    done = subprocess.run([*BAYESMR, command, "big.csv.gz"], cwd=tmp_path, preexec_fn=cap, capture_output=True)
    assert done.returncode == 2 and limit in done.stderr.decode()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
@pytest.mark.parametrize(("kilobytes", "status"), [(400_000, 2), (1_000_000, 0)])
def test_a_small_fit_under_a_low_ulimit_works_or_is_refused(tmp_path, kilobytes, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1024 * kilobytes, 1024 * kilobytes))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    summary_data("few", random_seed=1).to_csv(tmp_path / "t.csv")
    done = subprocess.run([*BAYESMR, "mr", "t.csv", "--mle"], cwd=tmp_path, preexec_fn=cap, capture_output=True)
    assert done.returncode == status and (b"ulimit -v" in done.stderr) == bool(status)


@pytest.mark.parametrize("moment", ["importing", "starting workers"])
def test_ctrl_c_to_every_process_prints_one_word(tmp_path, moment):
    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def has_reached(process):
        candidates = [process] if moment == "importing" else process.children()
        return any("numpy" in part.path for each in candidates for part in each.memory_maps())

    tables = {pair: summary_data("few", random_seed=pair) for pair in range(100)}
    pd.concat(tables, names=["pair"]).reset_index(level=0).to_csv(tmp_path / "pairs.csv", index=False)
    command = [*BAYESMR, "screen", "pairs.csv", "--by", "pair", "--mle", "--workers", "2", "--out", "out.csv"]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
        while not has_reached(process):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read().split(), process.wait()) == (["Stopped."], 130)
