import contextlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from bayesmr.errors import InputError
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.files import read_grm, write_grm
from bayesmr.genotypes.io import bed
from bayesmr.genotypes.io.sources import open_genotypes

VCF_HEADER = (
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c\n'
)


@pytest.fixture
def copy(bfile, tmp_path):
    for ending in ("bed", "bim", "fam"):
        shutil.copy(f"{bfile}.{ending}", tmp_path / f"copy.{ending}")
    return tmp_path / "copy"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 140), st.integers(1, 9), st.booleans(), st.data())
def test_any_people_and_variants_in_any_order(write_plink, tmp_path_factory, people, snps, seeking, data):
    dosages = np.random.default_rng(people).choice([0, 1, 2, np.nan], (people, snps))
    genotypes = open_genotypes(write_plink(tmp_path_factory.getbasetemp() / "any", dosages))
    rows, columns = (np.array(data.draw(st.lists(st.integers(0, size - 1), min_size=1))) for size in (people, snps))
    rows = np.arange(rows.min(), rows.max() + 1) if data.draw(st.booleans()) else rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bed, "_WORTH_A_SEEK", 0 if seeking else 10**6)
        chosen, expected = genotypes.select(people=rows, variants=columns), dosages[np.ix_(rows, columns)]
        np.testing.assert_array_equal(chosen.dosages(), expected)
        np.testing.assert_array_equal(chosen.packed(), open_genotypes(expected).packed())


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.sampled_from(["bed", "bim", "fam", "grm.id", "grm.bin", "grm.N.bin"]),
    st.integers(0, 70),
    st.integers(0, 9),
    st.binary(max_size=6) | st.text(" \t\n\r#.-e019X", max_size=6).map(str.encode),
)
def test_damaged_files_give_a_result_or_a_clear_error(write_plink, tmp_path_factory, ending, place, cut, inserted):
    prefix = write_plink(tmp_path_factory.getbasetemp() / "damaged", np.random.default_rng(0).integers(3, size=(5, 6)))
    write_grm(compute_grm(prefix), prefix)
    path = Path(f"{prefix}.{ending}")
    content = path.read_bytes()
    path.write_bytes(content[: place % len(content)] + inserted + content[place % len(content) + cut :])
    with contextlib.suppress(InputError):
        assert np.isfinite((read_grm if "grm" in ending else compute_grm)(prefix).matrix).all()


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("bed", lambda content: content[:-1], "cut short"),
        ("bed", lambda content: b"\x6c\x1b\x00" + content[3:], "variant-major"),
        ("bim", lambda content: content.split(b"\n", 1)[1], "599 variants"),
        ("bim", lambda content: content[:-6], "line 600"),
        ("bim", lambda content: content.replace(b"\t10000\t", b"\tten\t"), "line 2, column 'position': 'ten'"),
        ("fam", lambda content: content.split(b"\n", 4)[4], "199 people"),
        ("fam", lambda content: content.split(b"\n", 1)[1], "holds calls for more"),
        ("fam", lambda content: content.replace(b"F1\tI1\t", b"F0\tI0\t"), "F0 I0 more than once"),
        ("fam", lambda content: b"", "lists nothing"),
    ],
)
def test_mismatched_plink_files(copy, run, ending, change, message):
    path = copy.with_suffix(f".{ending}")
    path.write_bytes(change(path.read_bytes()))
    result = run("grm", "--bfile", copy, "--out", copy)
    assert result.exit_code == 2
    assert message in result.stderr
    assert len(list(copy.parent.iterdir())) == 3


def test_windows_line_ends_and_further_columns(copy, cohort):
    fam = copy.with_suffix(".fam")
    fam.write_bytes(b"\xef\xbb\xbf" + fam.read_bytes().replace(b"\n", b"  7 NA\r\n") + b"\r\n")
    assert open_genotypes(fam).people == cohort.genotypes.people


@pytest.mark.parametrize(
    ("library", "export", "ending"),
    [
        ("pgenlib", ["--make-pgen"], "pgen"),
        ("pgenlib", ["--make-pgen", "vzs"], "pgen"),
        ("cyvcf2", ["--export", "vcf", "bgz", "id-paste=iid"], "vcf.gz"),
        ("cyvcf2", ["--export", "bcf", "id-paste=iid"], "bcf"),
        ("bgen", ["--export", "bgen-1.2", "ref-first"], "bgen"),
    ],
)
def test_other_formats_as_plink_writes_them(bfile, cohort, peer, tmp_path, library, export, ending):
    pytest.importorskip(library)
    peer("plink2", "--bfile", bfile, *export, "--out", tmp_path / "x")
    path = tmp_path / f"x.{ending}"
    genotypes, some = open_genotypes(path), np.array([500, 3, 3, 77])
    np.testing.assert_array_equal(genotypes.people.iid, cohort.genotypes.people.iid)
    pd.testing.assert_frame_equal(genotypes.variants, cohort.genotypes.variants, check_dtype=False)
    np.testing.assert_array_equal(genotypes.dosages(some, some[1:]), cohort.genotypes.dosages(some, some[1:]))
    np.testing.assert_allclose(compute_grm(genotypes).matrix, compute_grm(bfile).matrix, atol=1e-6)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="whole"):
        compute_grm(path)


@pytest.mark.parametrize("export", [None, "pgen", "bgen"])
def test_dosages(peer, tmp_path, export):
    pytest.importorskip({None: "cyvcf2", "pgen": "pgenlib", "bgen": "bgen"}[export])
    path = tmp_path / "x.vcf"
    records = "1 5 r1 A G . . . GT:DS 0/0:0.25 0/1:1.25 ./.:.\n1 6 r2 A G . . . GT:DS 1/1:1.75 0/0:0 0/1:0.5\n"
    path.write_text((VCF_HEADER + records).replace(" ", "\t"))
    if export:
        options = ["--make-pgen"] if export == "pgen" else ["--export", "bgen-1.2", "ref-first"]
        peer("plink2", "--vcf", path, "dosage=DS", *options, "--out", tmp_path / "x")
        path = path.with_suffix(f".{export}")
    np.testing.assert_allclose(open_genotypes(path).dosages().T, [[0.25, 1.25, np.nan], [1.75, 0, 0.5]], atol=1e-4)


@pytest.mark.parametrize("as_pgen", [False, True])
def test_several_alleles_haploid_and_half_calls(peer, tmp_path, as_pgen):
    pytest.importorskip("pgenlib" if as_pgen else "cyvcf2")
    path = tmp_path / "x.vcf"
    path.write_text(
        (VCF_HEADER + "1 5 . A G,T . . . GT 1/2 0|2 0/0\n1 6 r2 A G . . . GT 1 0/. 0/1\n").replace(" ", "\t")
    )
    if as_pgen:
        peer("plink2", "--vcf", path, "--vcf-half-call", "m", "--make-pgen", "--out", tmp_path / "x")
    genotypes = open_genotypes(path.with_suffix(".pgen") if as_pgen else path)
    np.testing.assert_array_equal(genotypes.dosages().T, [[2, 1, 0], [2, np.nan, 1]])
    assert list(genotypes.variants.iloc[0]) == ["1:5", "1", 5, "G,T", "A"]


@pytest.mark.parametrize(
    ("array", "ids", "message"),
    [([[0, 1], [-9, 2]], None, r"-9 at \[1, 0\]"), ([0, 1, 2], None, "shape"), ([[0], [1]], ["a"], "1 ids for 2 rows")],
)
def test_bad_arrays(array, ids, message):
    with pytest.raises(InputError, match=message):
        open_genotypes(array, ids=ids)


@pytest.mark.parametrize(
    ("written", "read"), [("1e+05", 100_000), ("NA", 0), ("12.5", None), ("inf", None), ("x", None)]
)
def test_positions_are_whole_numbers(write_plink, tmp_path, written, read):
    prefix = write_plink(tmp_path / "s", np.array([[0], [1], [2], [1]]))
    (tmp_path / "s.bim").write_text(f"1 rs1 0 {written} A G\n")
    if read is None:
        with pytest.raises(InputError, match="line 1, column 'position'"):
            open_genotypes(prefix)
    else:
        assert list(open_genotypes(prefix).variants.position) == [read]


def write_vcf(path, records):
    further = '##contig=<ID=X>\n##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n#CHROM'
    path.write_text((VCF_HEADER.replace("#CHROM", further) + records).replace(" ", "\t"))
    return path


@pytest.mark.parametrize("export", [None, "pgen", "bgen", "bgen sample-v2"])
def test_haploids_count_double_in_every_format(peer, tmp_path, export):
    for library in ("cyvcf2", "pgenlib", "bgen"):
        pytest.importorskip(library)
    records = "X 5000000 r1 A G . . . GT:DS 1:0.875 .:0.25 0/1:1.25\nX 5000001 r2 A G . . . GT 1 0 0/1\n"
    path = write_vcf(tmp_path / "x.vcf", records)
    if export:
        (tmp_path / "sex").write_text("#IID SEX\na 1\nb 1\nc 2\n")
        ending, *more = export.split()
        options = ["--make-pgen"] if ending == "pgen" else ["--export", "bgen-1.2", "ref-first", *more]
        peer("plink2", "--vcf", path, "dosage=DS", "--update-sex", tmp_path / "sex", *options, "--out", tmp_path / "x")
        path = path.with_suffix(f".{ending}")
    genotypes = open_genotypes(path)
    assert list(genotypes.people.iid) == ["a", "b", "c"]
    np.testing.assert_allclose(genotypes.dosages().T, [[1.75, 0.5, 1.25], [2, 0, 1]], atol=1e-4)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("G . . . GP 0.1,0.7,0.2 0,0,0 .", [1.1, np.nan, np.nan]),
        ("G . . . GP 0.25,0.75 1,0 0,1,0", [1.5, 0, 1]),
        ("G . . . GP 0.25,0.75 1,0 0,1", [1.5, 0, 2]),
        ("G . . . GP 10,0.9691,10 0,99,99 99,99,0", [1, 0, 2]),
        ("G,T . . . GP 0.5,0,0,0.25,0.25,0 0,0,0,0,0,1 0.5,0.25,0.25", [0.75, 2, 1]),
        ("G . . . GT:GP ./.:0,0.5,0.5 ./.:1,0,0 ./.:.", [1.5, 0, np.nan]),
        ("G . . . DS:GP 0.5:0.5,0.5 1:0,1 1:0,1,0", [1, 2, 1]),
        ("G . . . GT:DS 1:2 0:0.25 0/1:1", [2, 0.25, 1]),
        ("G . . . GT:DS .:0.75 0/0:0 0/1:1", [0.75, 0, 1]),
        ("G . . . GP 0,0,100 1,0,0 1,0,0", None),
        ("G . . . GP 1 1,0,0 1,0,0", None),
    ],
)
def test_genotype_probabilities_and_ploidy_in_a_vcf(tmp_path, record, expected):
    pytest.importorskip("cyvcf2")
    genotypes = open_genotypes(write_vcf(tmp_path / "x.vcf", f"1 5 r1 A {record}\n"))
    if expected is None:
        with pytest.raises(InputError, match=r"1:5 has .*\(GP\)"):
            genotypes.dosages()
    else:
        np.testing.assert_allclose(genotypes.dosages()[:, 0], expected, atol=1e-4)
