"""Writing that does no harm to what is already there."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.files import atomic_paths, check_output, write_text
from bayesmr.simulate import simulate_cohort, summary_data
from bayesmr.tables.writing import write_tables

TABLE = pd.DataFrame({"variant": ["rs1"], "other_allele": ["A"], "reason": ["none"]})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through_in_the_format_of_its_own_name(tmp_path, exists):
    (tmp_path / "store").mkdir()
    (tmp_path / "link.csv").symlink_to("store/real")
    if exists:
        (tmp_path / "store/real").write_text("old")
    write_tables("link.csv", TABLE, {}, inputs=[])
    assert (tmp_path / "link.csv").is_symlink() and names(tmp_path / "store") == ["real"]
    assert (tmp_path / "store/real").read_text().startswith("variant,")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_permissions_are_kept_and_the_draft_is_private(tmp_path, mode):
    target = tmp_path / ("long" * 60)
    target.touch()
    target.chmod(mode)
    with atomic_paths(target) as (draft,):
        write_text(draft, "new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600 and stat.S_IMODE(draft.parent.stat().st_mode) == 0o700
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", mode)


def test_paths_that_cannot_be_written(tmp_path):
    (tmp_path / "kept").touch(0o444)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling").symlink_to("absent/file")
    refusals = {"kept": "read-only", "loop": "links", "dangling": "absent does not exist", "x" * 300: "too long"}
    for name, message in (refusals | {"new/": "is a folder", "kept/inside": "does not exist"}).items():
        with pytest.raises(InputError, match=message):
            check_output(name)


def test_a_pipe_gets_the_table_and_no_companions(tmp_path):
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as reader:
        text = reader.submit((tmp_path / "pipe").read_text)
        write_tables("pipe", TABLE, {"dropped": TABLE}, inputs=[])
    assert text.result().endswith("rs1\tA\tnone\n") and (tmp_path / "pipe").is_fifo() and names(tmp_path) == ["pipe"]


@pytest.mark.parametrize("state", ["as written", "edited", "an input", "read-only", "foreign"])
def test_only_an_earlier_runs_own_companion_is_removed(tmp_path, state):
    write_tables("out.tsv", TABLE, {"ld": TABLE}, inputs=[])
    companion, written = tmp_path / "out.ld.tsv", (tmp_path / "out.tsv").stat().st_mtime_ns
    if state == "edited":
        companion.write_text(companion.read_text() + "rs2\tC\tnone\n")
    if state == "foreign":  # As from one archive.
        companion.write_text("1 0.5\n0.5 1\n")
        os.utime(companion, ns=(written, written))
    if state == "read-only":
        companion.chmod(0o444)
    write_tables("out.tsv", TABLE, {"ld": None}, inputs=[companion] if state == "an input" else [])
    assert companion.exists() == (state != "as written")


def test_a_killed_runs_draft_goes_and_a_running_ones_stays(tmp_path):
    script = "import os, bayesmr.files as f\nwith f.atomic_paths('out') as (d,): d.write_text('half'); os._exit(1)"
    subprocess.run([sys.executable, "-c", script])
    assert len(names(tmp_path)) == 1
    with atomic_paths("out") as (draft,):
        write_text("out", "quick")
        draft.write_text("slow")
    assert names(tmp_path) == ["out"] and (tmp_path / "out").read_text() == "slow"


def test_reruns_of_commands_leave_only_their_own_files(run, tmp_path):
    simulate_cohort(60, 200, random_seed=1).write("c")
    summary_data("few", random_seed=1).to_csv("t.csv")
    before = names(tmp_path)
    run("grm", "--bfile", "c", "--out", "g", "--pcs", 2, "--adjust")
    run("mr", "t.csv", "--mle", "--leave-one-out", "--csv", "m.csv")
    assert {"g.eigenvec", "g.grm.adjusted", "m.leave_one_out.csv", "m.methods.csv"} < set(names(tmp_path))
    run("grm", "--bfile", "c", "--out", "g")
    run("mr", "t.csv", "--mle", "--json", "--csv", "m.csv")
    assert set(names(tmp_path)) == {*before, "g.grm.bin", "g.grm.N.bin", "g.grm.id", "g.grm.left_out.tsv", "m.csv"}


@pytest.mark.parametrize(
    ("arguments", "blocked"),
    [
        ("mr t.csv --csv o.csv", "o.methods.csv"),
        ("mr t.csv --by study --save o.nc", "o.b.nc"),
        ("meta t.csv --csv o.csv", "o.studies.csv"),
        ("meta t.csv --by study --report o.html", "o.b.html"),
        ("mvmr t.csv --csv o.csv", "o.methods.csv"),
        ("screen t.csv --by study --out o.csv", "o.csv.partial"),
        ("harmonise --exposure t.csv --outcome t.csv --out o.tsv", "o.ld.tsv"),
        ("scan --bfile c --pheno t.csv --exposure 1 --outcome 2 --out o.tsv", "o.dropped.tsv"),
        ("demo .", "demo-heritability.html"),
    ],
)
def test_every_output_is_checked_before_any_work(run, tmp_path, arguments, blocked):
    summary_data("few", random_seed=1).iloc[:4].assign(study=list("aabb")).to_csv("t.csv", index=False)
    (tmp_path / blocked).mkdir()
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "") and f"{blocked}: it is a folder" in result.stderr
    assert names(tmp_path) == sorted(["t.csv", blocked])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("fault", "status"), [("full", 1), ("closed", 141)])
def test_files_are_written_when_standard_output_is_lost(tmp_path, fault, status):
    summary_data("few", random_seed=1).to_csv("t.csv")
    if fault == "full":
        writing = os.open("/dev/full", os.O_WRONLY)
    else:
        reading, writing = os.pipe()
        os.close(reading)
    with os.fdopen(writing, "w") as output:
        command = [sys.executable, "-m", "bayesmr", "mr", "t.csv", "--mle", "--csv", "o.csv"]
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert done.returncode == status and "effect" in (tmp_path / "o.csv").read_text()
    assert done.stderr.count("\n") == (fault == "full")
