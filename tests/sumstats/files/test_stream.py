import gzip
import struct
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from bayesmr.errors import InputError
from bayesmr.sumstats.files import reading, sampling, stream
from bayesmr.sumstats.files.completeness import check_complete
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.files.layout import open_layout
from bayesmr.sumstats.harmonise.run import harmonise_table
from tests.sumstats.layouts import LAYOUTS, invent, render, text

X, Y = invent(66)
CONTENT = text(Y, "ssf").encode()


def bgzip_blocks(content):
    """A block for each line, and then the empty block that ends the file."""
    for line in [*content.splitlines(keepends=True), b""]:
        packed = zlib.compress(line, wbits=-15)
        header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(packed) + 25)
        yield header + packed + struct.pack("<II", zlib.crc32(line), len(line))


def read(path, least_z=0.0):
    layout = open_layout(GWAS(path), "exposure")
    check_complete([layout])
    return reading.read_strongest(layout, least_z)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(
    "content",
    [
        b"".join(bgzip_blocks(CONTENT)),
        gzip.compress(CONTENT.rstrip()),
        b"\xef\xbb\xbf" + CONTENT.replace(b"\n", b"\r\n"),
        b"# Made in March\n\n" + CONTENT + b"\n\n",
        (text(Y[:30], "ssf") + text(Y[30:], "ssf")).encode(),
        render(Y, "ssf").to_csv(sep=";", decimal=",", index=False).encode(),
        render(Y, "ssf").to_csv(sep=" ", index_label=False, quoting=2).encode(),
        text(Y, "plink linear").replace("\n", "\r\n").encode(),
    ],
    ids=["bgzip", "no final newline", "windows", "titled", "concatenated", "semicolons", "write.table", "padded"],
)
def test_large_files_as_they_come(content, tmp_path):
    (tmp_path / "y").write_bytes(content)
    found = read(tmp_path / "y")
    assert found.total == len(Y)
    np.testing.assert_allclose(found.rows.beta, Y.beta)


@pytest.mark.parametrize("large", [False, True])
def test_a_truncated_download_is_an_error(large, tmp_path, request):
    if large:
        request.getfixturevalue("streamed")
    zipped, path = gzip.compress(CONTENT), tmp_path / "y"
    render(Y, "ssf").to_parquet(path)
    cuts = [zipped[:size] for size in (12, len(zipped) // 2, len(zipped) - 3)] + [path.read_bytes()[:-100]]
    cuts += [b"".join(list(bgzip_blocks(CONTENT))[:40]), CONTENT[:-60], zipped[:500] + b"\0" * 99 + zipped[599:]]
    for cut in cuts + [CONTENT[:-2]] * large:
        path.write_bytes(cut)
        with pytest.raises(InputError):
            harmonise_table(X, path)


@pytest.mark.usefixtures("streamed")
def test_faults_deep_in_a_file_are_placed(tmp_path):
    lines = CONTENT.splitlines(keepends=True)
    for bad in lines[50].replace(b"\t0.008\t", b"\tsmall\t"), lines[50].replace(b"\t0.008\t", b"\t"):
        (tmp_path / "y").write_bytes(b"".join([*lines[:50], bad, *lines[51:]]))
        with pytest.raises(InputError, match="line 51"):
            read(tmp_path / "y")


def test_the_sample_is_bounded_and_ignores_order_and_blocks(tmp_path, monkeypatch, streamed):
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 10)
    (tmp_path / "y").write_text(text(Y.sample(frac=1, random_state=1), "ssf"))
    shuffled, whole = read(tmp_path / "y", 5), read(Y, 5)
    assert set(shuffled.rows.variant) == set(whole.rows.variant)
    assert shuffled.rows.sampled.sum() == 10
    assert shuffled.total == len(Y)


def test_too_many_candidates_are_refused(monkeypatch):
    monkeypatch.setattr(reading, "MOST_CANDIDATES", 20)
    with pytest.raises(InputError, match="Over 20 variants"):
        read(Y)


def test_a_column_that_names_no_variants_is_refused_before_it_fills_the_memory():
    with pytest.raises(InputError, match="Too many rows share a name or position, such as imputed"):
        harmonise_table(pd.concat([X] * 50).assign(variant="imputed"), Y)


TEXTS = {layout: text(Y[:6], layout).replace("##contig=<ID=1>\n", "").encode() for layout in LAYOUTS}
pieces = st.sampled_from(
    [b"\t", b" ", b"\n", b"\r", b'"', b",", b":", b"-", b"NA", b"inf", b"1e999", b"\xff", b"\0", b""]
)


@settings(derandomize=True, max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(TEXTS)), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), pieces)), st.booleans())
def test_any_damage_gives_a_table_or_a_clear_error(tmp_path, monkeypatch, layout, edits, large):
    monkeypatch.setattr(stream, "SMALL_BYTES", 0 if large else 2**20)
    content = TEXTS[layout]
    for share, length, piece in edits[:3]:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    (tmp_path / "y").write_bytes(content)
    with suppress(InputError):
        found = harmonise_table(tmp_path / "y", X) if len(edits) % 2 else harmonise_table(X, tmp_path / "y")
        assert np.isfinite(found.table.filter(regex="^(beta|se)_")).all(axis=None)
        assert pd.Index(found.table.variant).is_unique


@pytest.mark.parametrize("label", ["rsid", "chromosome"])
def test_a_row_of_totals_is_dropped_by_name(label, tmp_path):
    table = render(Y, "ssf")
    sums = table[["beta", "standard_error", "effect_allele_frequency"]].astype(float).sum().to_frame().T
    pd.concat([table, sums.assign(**{label: "Total"})]).to_csv(tmp_path / "y", sep="\t", index=False)
    rows = read(tmp_path / "y").rows
    assert list(rows.problem) == [""] * len(Y) + ["it sums up the table"]
    np.testing.assert_allclose(rows.eaf[:-1], Y.eaf, atol=1e-3)
