import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.files import sha256
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.sumstats.files import sampling, stream
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.harmonise.run import harmonise_table

pysam = pytest.importorskip("pysam")

EVERYTHING = {"region": "7:20000000-23000000", "p_threshold": 1, "clump": False}
ROWS = 1500


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(stream, "SMALL_BYTES", 0)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**17)
    monkeypatch.setattr(sampling, "_ROWS_A_STRETCH", 800)
    monkeypatch.setattr(sampling, "_SIZE_BESIDE_REGION", 1600)


@pytest.fixture(scope="module")
def traits():
    """Two sorted scans whose errors have a correlation of 0.4. The region starts and ends on a variant."""
    rng = np.random.default_rng(1)
    chromosome = np.repeat([1, 2, 7, 10, 12, 20, 21, 22, 23], ROWS)
    variants = pd.DataFrame({"chromosome": chromosome, "position": np.tile(25_000 * np.arange(1, ROWS + 1), 9)})
    variants = variants.assign(rsid="rs" + variants.index.astype("str"), ea="A", oa="G", eaf=0.3, se=0.01)
    errors = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], len(variants))
    return [variants.assign(beta=(0.01 * z).round(6)) for z in errors.T]


def bgzip(frame, path, *, index=True, **options):
    plain = path.with_suffix("")
    frame.to_csv(plain, sep="\t", index=False)
    pysam.tabix_compress(str(plain), str(path), force=True)
    if index:
        pysam.tabix_index(str(path), seq_col=0, start_col=1, end_col=1, line_skip=1, force=True, **options)
    return path


def vcf(frame, path):
    fixed = {"#CHROM": frame.chromosome, "POS": frame.position, "ID": frame.rsid, "REF": "G", "ALT": "A", "QUAL": "."}
    values = frame.beta.astype("str") + ":0.01:0.3"
    rows = pd.DataFrame(fixed | {"FILTER": "PASS", "INFO": ".", "FORMAT": "ES:SE:AF", "trait": values})
    path = path.with_name(f"{path.name}.vcf")
    path.write_text("##fileformat=VCFv4.2\n" + rows.to_csv(sep="\t", index=False))
    return pysam.tabix_index(str(path), preset="vcf")


def parquet(frame, path, **options):
    path = path.with_suffix(".parquet")
    frame.to_parquet(path, row_group_size=700, **options)
    return path


def with_prefix(frame):
    return frame.assign(chromosome="chr" + frame.chromosome.astype("str").replace("23", "X"))


WRITERS = {
    "tbi": bgzip,
    "csi": lambda frame, path: bgzip(with_prefix(frame), path, csi=True),
    "from zero": lambda frame, path: bgzip(frame, path, zerobased=True),
    "vcf": vcf,
    "parquet": parquet,
    "parquet of words": lambda frame, path: parquet(with_prefix(frame).astype({"chromosome": "category"}), path),
    "parquet without statistics": lambda frame, path: parquet(frame, path, write_statistics=False),
}


def rows_read(found):
    return [int(step.split()[1].replace(",", "")) for step in found.steps if step.startswith("Read")]


@pytest.mark.parametrize("kind", WRITERS)
def test_an_index_gives_the_table_of_a_whole_read(traits, tmp_path, kind):
    files = [WRITERS[kind](frame, tmp_path / f"{n}.gz") for n, frame in enumerate(traits)]
    found, whole = harmonise_table(*files, **EVERYTHING), harmonise_table(*traits, **EVERYTHING)
    pd.testing.assert_frame_equal(found.table, whole.table)
    assert len(found.table) == 121 and found.table.rho[0] == pytest.approx(0.4, abs=0.07)
    assert max(rows_read(found)) < 0.6 * len(traits[0]) and sum(found.counts.values()) == rows_read(found)[0]
    alone = harmonise_table(*files, **EVERYTHING | {"region": "chrX:1-100000"}, estimate_rho=False)
    assert len(alone.table) == rows_read(alone)[0] == 4 and rows_read(alone)[1] <= 2 * ROWS


CHANGES = {
    "rows added within": lambda new: new[new.index % 50 > 0],
    "rows added at the end": lambda new: new[new.chromosome < 7],
    "one row added": lambda new: new.drop(2 * ROWS + 850),
    "positions moved": lambda new: new.assign(position=new.position + 1_000_000),
    "chromosomes renamed": with_prefix,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_index_is_passed_over(traits, tmp_path, change, capfd):
    bgzip(CHANGES[change](traits[0]), tmp_path / "old.gz")
    new = bgzip(traits[0], tmp_path / "new.gz", index=False)
    shutil.copy(tmp_path / "old.gz.tbi", tmp_path / "new.gz.tbi")
    found = harmonise_table(new, new, **EVERYTHING, estimate_rho=False)
    assert len(found.table) == 121 and "new.gz.tbi is out of date" in found.steps[0]
    assert not capfd.readouterr().err


def test_an_index_that_is_none_or_beside_plain_gzip_is_passed_over(traits, tmp_path):
    path = bgzip(traits[0], tmp_path / "x.gz")
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())))
    assert len(harmonise_table(path, traits[1], **EVERYTHING).table) == 121
    bgzip(traits[0], path).with_suffix(".gz.tbi").write_text("Not found")
    assert len(harmonise_table(path, traits[1], **EVERYTHING).table) == 121


@pytest.mark.parametrize("shift", [990_000, 9_000_000])
def test_an_outcome_on_another_build_is_matched_by_name(traits, tmp_path, shift):
    outcome = bgzip(traits[1].assign(position=traits[1].position + shift), tmp_path / "y.gz")
    found = harmonise_table(traits[0], outcome, **EVERYTHING)
    pd.testing.assert_frame_equal(found.table, harmonise_table(*traits, **EVERYTHING).table)


def test_parquet_rows_without_a_position_are_found_by_name(traits, tmp_path):
    lost = traits[1].index == 2 * ROWS + 850
    outcome = traits[1].assign(position=traits[1].position.mask(lost)).sort_values(["chromosome", "position"])
    assert len(harmonise_table(traits[0], parquet(outcome, tmp_path / "y"), **EVERYTHING).table) == 121


def test_a_bad_cell_is_reported_with_its_true_line(traits, tmp_path):
    row = 2 * ROWS + 850
    spoilt = bgzip(
        traits[0].assign(beta=traits[0].beta.astype("str").mask(traits[0].index == row, "x")), tmp_path / "x.gz"
    )
    with pytest.raises(InputError, match=f"line {row + 2}"):
        harmonise_table(spoilt, traits[1], **EVERYTHING)
    with pytest.raises(InputError, match="has no rows in 5:1-2"):
        harmonise_table(bgzip(traits[0], tmp_path / "x.gz"), traits[1], region="5:1-2")


def test_one_gene_is_taken_from_a_file_of_many(traits, tmp_path):
    genes = traits[0].assign(molecular_trait_id="G" + traits[0].chromosome.astype("str"))
    found = harmonise_table(GWAS(bgzip(genes, tmp_path / "x.gz"), "G7"), traits[1], **EVERYTHING)
    assert len(found.table) == 121 and rows_read(found)[0] < 2 * ROWS


def test_a_part_is_not_hashed_as_if_it_were_the_file(traits, tmp_path):
    def hashes(exposure):
        files = bgzip(exposure, tmp_path / "x.gz"), bgzip(traits[1], tmp_path / "y.gz", index=False)
        return harmonise(*files, region=EVERYTHING["region"], p_threshold=1, rho=0).provenance.input_hashes

    first = hashes(traits[0])
    assert list(first) == ["x.gz (only the cells used)", "y.gz"] and first["y.gz"] == sha256(tmp_path / "y.gz")
    for row, same in (2 * ROWS + 850, False), (5 * ROWS, True):
        assert (hashes(traits[0].assign(beta=traits[0].beta.mask(traits[0].index == row, 0.002))) == first) == same


@pytest.mark.parametrize("columns", [[], ["chromosome", "position"]])
def test_rho_is_never_estimated_from_one_region(traits, columns):
    x, y = (frame[:ROWS].assign(position=frame.position[:ROWS] // 10).drop(columns=columns) for frame in traits)
    found = harmonise_table(x, y, p_threshold=1, clump=False)
    assert not found.table.rho.any() and "across the genome" in " ".join(found.steps)


def test_an_outcome_may_hold_only_the_region(traits):
    x, y = (frame.drop(columns="rsid") for frame in traits)
    found = harmonise_table(x, y[2 * ROWS + 800 : 2 * ROWS + 810], **EVERYTHING)
    assert len(found.table) == 10 and not found.table.rho.any()
