import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.genotypes.grm import files
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.files import read_grm, write_grm
from bayesmr.genotypes.grm.matrix import as_grm
from bayesmr.genotypes.grm.partitions import merge_grms


@pytest.fixture
def saved(cohort, tmp_path):
    write_grm(compute_grm(cohort.genotypes), tmp_path / "g")
    return tmp_path / "g"


def test_grm_files_follow_gctas_layout(cohort, saved):
    grm, lower = compute_grm(cohort.genotypes), np.tril_indices(203)
    np.testing.assert_array_equal(np.fromfile(f"{saved}.grm.bin", "<f4"), grm.matrix[lower])
    assert Path(f"{saved}.grm.id").read_text().startswith("F0\tI0\nF1\tI1\n")
    again = read_grm(f"{saved}.grm.bin")
    np.testing.assert_array_equal(again.matrix, grm.matrix)
    counts = np.zeros((203, 203))
    counts[lower] = counts.T[lower] = grm.pair_counts
    for chosen in (np.array([9, 2, 200]), np.array([2, 9, 200])):
        part = again.subset(chosen)
        np.testing.assert_array_equal(part.matrix, grm.matrix[np.ix_(chosen, chosen)])
        np.testing.assert_array_equal(part.pair_counts, counts[np.ix_(chosen, chosen)][np.tril_indices(3)])
    with pytest.raises(InputError, match="input"):
        write_grm(again.subset(chosen), saved)


def test_text_grm(tmp_path):
    (tmp_path / "t.grm.id").write_text("#IID\n01\n1\n")
    (tmp_path / "t.grm.gz").write_bytes(gzip.compress(b"1\t1\t9e+00\t1.5\n2\t1\t8\t-0.25\n2\t2\t7\t1\n"))
    grm = read_grm(tmp_path / "t")
    assert grm.matrix.tolist() == [[1.5, -0.25], [-0.25, 1]]
    assert grm.pair_counts.tolist() == [9, 8, 7]
    assert list(grm.people.iid) == ["01", "1"]
    (tmp_path / "t.grm.gz").write_bytes(gzip.compress(b"1\t1\t9\t1.5\n2\t1\t8\t-0.25\n"))
    with pytest.raises(InputError, match="2 lines"):
        read_grm(tmp_path / "t")


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("id", lambda content: content.split(b"\n", 1)[1], "a GRM of 203 people.*202 people"),
        ("bin", lambda content: content[4000:], "join the parts"),
        ("N.bin", lambda content: content[:-4], "cut short"),
        ("bin", lambda content: content[:4] + np.float32("nan").tobytes() + content[8:], "F1 I1 and F0 I0"),
        ("id", lambda content: b"".join(b"%d 1\n" % n for n in range(488377)), "488,377 people.*GB.*--bfile"),
    ],
)
def test_mismatched_grm_files(saved, ending, change, message):
    path = Path(f"{saved}.grm.{ending}")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read_grm(saved)


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_old_files(saved, cohort, monkeypatch, failure, raised):
    before = {path: path.read_bytes() for path in saved.parent.iterdir()}
    write = files.write_grm_files

    def write_then_fail(*arguments):
        write(*arguments)
        raise failure

    monkeypatch.setattr(files, "write_grm_files", write_then_fail)
    with pytest.raises(raised):
        write_grm(compute_grm(cohort.genotypes, maf=0.3), saved)
    assert {path: path.read_bytes() for path in saved.parent.iterdir()} == before


def test_a_grm_from_an_array_is_checked():
    assert list(as_grm(pd.DataFrame(np.eye(2), ["a", "b"])).people.iid) == ["a", "b"]
    for matrix, message in ((np.tri(3), "symmetric"), (np.ones((2, 3)), "square"), ([[np.nan]], "missing")):
        with pytest.raises(InputError, match=message):
            as_grm(matrix)


@pytest.mark.parametrize(
    ("program", "options"),
    [("plink1.9", options) for options in ("", "square gz", "triangle bin", "square0 bin4")]
    + [("plink2", options) for options in ("square", "square0 zs", "bin", "triangle bin4")],
)
def test_plinks_rel_files(peer, bfile, tmp_path, program, options):
    common = [program, "--bfile", bfile, "--maf", "0.01", "--out"]
    peer(*common, tmp_path / "r", "--make-rel", *options.split())
    peer(*common, tmp_path / "g", "--make-grm-bin")
    expected, (path,) = read_grm(tmp_path / "g"), set(tmp_path.glob("r.rel*")) - {tmp_path / "r.rel.id"}
    for name in (tmp_path / "r", path):
        assert read_grm(name).people == expected.people
        np.testing.assert_allclose(read_grm(name).matrix, expected.matrix, atol=1e-5)
    ids = (tmp_path / "r.rel.id").read_text().splitlines(keepends=True)
    (tmp_path / "r.rel.id").write_text("".join(ids[:-1]))
    with pytest.raises(InputError, match="Copy both again"):
        read_grm(path)


def test_an_adjusted_grm_stays_adjusted_through_its_files(cohort, tmp_path):
    plain = compute_grm(cohort.genotypes)
    write_grm(adjust_grm(plain).grm, tmp_path / "g")
    again, mark = read_grm(tmp_path / "g"), (tmp_path / "g.grm.adjusted").read_text()
    for grm in (again, again.subset(np.arange(50)), merge_grms([again, plain])):
        with pytest.raises(InputError, match="already adjusted"):
            adjust_grm(grm)
    write_grm(plain, tmp_path / "g")
    assert not (tmp_path / "g.grm.adjusted").exists()
    (tmp_path / "g.grm.adjusted").write_text(mark)  # As when GCTA writes over the other three.
    assert not read_grm(tmp_path / "g").adjusted
