import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import bayesmr as bmr
from bayesmr.files import atomic_paths, write_text
from bayesmr.tables import reading
from bayesmr.tables.reading import read_table
from bayesmr.tables.writing import write_table

CLEAN = "variant\tbeta\tse\nrs1\t-0.051\t0.02\nrs2\t0.099\t0.02\nrs3\t1.5e-1\t0.03\n"
KNOWN = ["variant", "beta", "se"]
SAVED_AS = {
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace("\t", " ").replace(".", ","),
    "aligned with spaces": "  " + CLEAN.replace("\t", "    "),
    "tabs and spaces": CLEAN.replace("\t0.0", " 0.0").replace("\tse", " se").replace("2 0.099 ", "2\t0.099 "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Table 1, instruments\nExported today\nby a lab\nin a town\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nrs2", "\n\t\t\n\nrs2") + "\t\t\n",
    "header case": CLEAN.replace("variant\tbeta\tse", "Variant \tBETA\tSE"),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split("\t")) for line in CLEAN.splitlines()),
    "row names from R": CLEAN.replace("\nrs", "\n@\trs").replace("@", "{}").format(1, 2, 3),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "trailing separator": CLEAN.replace("\n", "\t\n"),
    "spaces in the header only": CLEAN.replace("variant\tbeta\tse", "variant beta se"),
    "comments": "# started\n" + CLEAN + "# Completed successfully at noon\n",
    "a column twice": "".join(f"{line}\t{line.split()[2]}\n" for line in CLEAN.splitlines()),
    "no-break spaces": CLEAN.replace("rs2", "rs2\u00a0").replace("beta", "\u00a0beta"),
    "joined files": CLEAN.replace("rs3", "variant\tbeta\tse\nrs3"),
}


def check(path):
    table = read_table(path, known=KNOWN)
    assert list(table.text(table.require("variant"))) == ["rs1", "rs2", "rs3"]
    assert list(table.numbers(table.require("beta"))) == [-0.051, 0.099, 0.15]
    assert list(table.numbers(table.require("se"))) == [0.02, 0.02, 0.03]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "t.txt").write_bytes(SAVED_AS[form].encode())
    check(tmp_path / "t.txt")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_excels_encodings(tmp_path, encoding):
    noted = CLEAN.replace("\n", "\tMalm\u00f6\r\n")
    (tmp_path / "t.txt").write_bytes(noted.encode(encoding))
    check(tmp_path / "t.txt")
    assert read_table(tmp_path / "t.txt", known=KNOWN).cells.iloc[0, 3] == "Malm\u00f6"


def test_dots_between_thousands(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("variant;beta;se\na;892;0,5\nb;1.116;0,25\nc;940;1\nd;1.002;2\n")
    assert list(read_table(path, known=KNOWN).numbers("beta")) == [892, 1116, 940, 1002]
    path.write_text("variant;beta;se\na;892;5\nb;1.116;2\nc;940;1\nd;1.002;2\n")
    with pytest.raises(bmr.InputError, match="thousands separator"):
        read_table(path, known=KNOWN).numbers("beta")
    path.write_text("variant;beta;se\na;2;5\nb;1.116;2\nc;3;1\nd;1.002;2\n")
    assert list(read_table(path, known=KNOWN).numbers("beta")) == [2, 1.116, 3, 1.002]


def test_a_table_past_its_row_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    path = tmp_path / "t.tsv.gz"
    path.write_bytes(
        gzip.compress(b"beta_exposure\tse_exposure\tbeta_outcome\tse_outcome\n" + b"1\t1\t1\t1\n" * 400_000)
    )
    monkeypatch.setattr(reading.header, "find_header", None)
    with pytest.raises(bmr.InputError, match="over the limit of 50,000"):
        bmr.read_mr(path)


def test_gzip_and_spreadsheets(tmp_path):
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    check(tmp_path / "t.tsv.gz")
    pd.read_csv(tmp_path / "t.tsv.gz", sep="\t").to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1, index=False)
    check(tmp_path / "t.xlsx")
    (tmp_path / "t.xlsx.gz").write_bytes(gzip.compress((tmp_path / "t.xlsx").read_bytes()))
    check(tmp_path / "t.xlsx.gz")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"variant\tbeta\tse\n", "no data rows"),
        (gzip.compress(CLEAN.encode())[:-12], "Can't read"),
        (gzip.compress(CLEAN.encode() * 9)[:20] + bytes(range(90)), "Can't read"),
        (CLEAN.replace("0.099", "about 0.1").encode(), r"line 3, column 'beta': 'about 0.1' is not a number"),
        (CLEAN.replace("0.099", "1,099").encode(), "thousands separator"),
        (CLEAN.replace("\t0.03", "").encode(), "line 4 has 2 fields"),
        (CLEAN.replace("se\n", "Beta \n").replace("beta", "BETA").encode(), "2 columns named"),
        (b"a,b\n1,2\n", "no header that names"),
    ],
)
def test_a_bad_file_gets_a_message_naming_the_cause(tmp_path, content, message):
    (tmp_path / "t.txt").write_bytes(content)
    with pytest.raises(bmr.InputError, match=message):
        check(tmp_path / "t.txt")


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MOST_BYTES", 2**20)
    (tmp_path / "t.gz").write_bytes(gzip.compress(CLEAN.encode() * 50_000))
    with pytest.raises(bmr.InputError, match="1 MB limit"):
        read_table(tmp_path / "t.gz", known=KNOWN)


HEADER = "study variant effect_allele other_allele beta_exposure se_exposure beta_outcome se_outcome rho beta_b se_b"
CELL = st.sampled_from(
    ["", "NA", "0", "1", "-1", "0.1", "0.02", "1,5", "1e400", "1e-400", "inf", "A", "T", "G", "rs1", '"', "\t"]
)
ROW = st.tuples(
    *[st.sampled_from(["a", "b", "rs1"])] * 2,
    *[st.sampled_from("ACGT")] * 2,
    *[st.sampled_from(["0.1", "0.02", "0.3"])] * 7,
)


@st.composite
def damaged_tables(draw):
    rows = [list(row) for row in draw(st.lists(ROW, min_size=1, max_size=5))]
    for _ in range(draw(st.integers(0, 3))):
        rows[draw(st.integers(0, len(rows) - 1))][draw(st.integers(0, 10))] = draw(CELL | st.text(max_size=3))
    return "\n".join(map("\t".join, [HEADER.split(), *rows])).encode(errors="replace")


@pytest.mark.parametrize("reader", ["read_mr", "read_studies", "read_multivariable", "ld"])
@settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(content=damaged_tables() | st.binary(max_size=60) | st.text("01.-\t\n,PCSK9", max_size=40).map(str.encode))
def test_any_file_gives_usable_data_or_an_input_error(tmp_path, reader, content):
    (tmp_path / "t.tsv").write_bytes(content)
    try:
        if reader == "ld":
            data = bmr.read_mr(bmr.simulate.ldl_and_coronary_disease()[:2], ld=tmp_path / "t.tsv")
        else:
            data = getattr(bmr, reader)(tmp_path / "t.tsv")
    except bmr.InputError as error:
        assert "t.tsv" in str(error)
    else:
        errors = data.table.filter(regex="^se_").to_numpy()
        assert len(data) and (np.isnan(errors) | (errors > 0)).all()
        assert not np.isinf(data.table.filter(regex="^beta_").to_numpy()).any()


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_table(pd.DataFrame({"=name": ["=1+1", "@x", "-cmd", "rs1"], "value": [-1.5, 2, 3, 4]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "'=name,value",
        "'=1+1,-1.5",
        "'@x,2.0",
        "'-cmd,3.0",
        "rs1,4.0",
    ]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left on device"), bmr.InputError)],
)
def test_a_failed_write_leaves_the_old_files_and_nothing_else(tmp_path, failure, raised):
    (tmp_path / "a").write_text("old")
    with pytest.raises(raised), atomic_paths(tmp_path / "a", tmp_path / "b") as drafts:
        drafts[0].write_text("half")
        raise failure
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert (tmp_path / "a").read_text() == "old"


def test_an_input_is_never_overwritten_even_through_a_link(tmp_path):
    (tmp_path / "in").write_text("data")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(bmr.InputError, match="an input"):
        write_text(tmp_path / "in", "result", inputs=[tmp_path / "link"])
    assert (tmp_path / "in").read_text() == "data"


def test_an_empty_column_keeps_its_number_without_a_header(tmp_path):
    (tmp_path / "t.csv").write_text("a,,1,\nb,,2,\n")
    table = read_table(tmp_path / "t.csv", known=KNOWN, header_required=False)
    assert list(table.cells.columns) == ["1", "2", "3"] and list(table.numbers("3")) == [1, 2]
