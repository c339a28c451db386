import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from bayesmr.errors import InputError
from bayesmr.people.ids import as_people
from bayesmr.people.tables import Coding, list_exclusions, read_person_table
from bayesmr.people.traits import read_trait

PEOPLE = as_people([("f", "a"), ("f", "b"), ("g", "c"), ("h", "d")])


@pytest.fixture
def table(tmp_path):
    def read(text, people=PEOPLE, **coding):
        (tmp_path / "table.txt").write_text(text)
        return read_person_table(tmp_path / "table.txt", people, Coding(**coding))

    return read


def column(*values):
    return "".join(f"{label} {value}\n" for label, value in zip(PEOPLE.labels, values, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "g c 3\nf a 1.5\nz z 9\nh d NA\n",
        "#FID\tIID\theight\ng\tc\t3\nf\ta\t1.5\nh\td\t\n",
        "c 3\na 1.5\nd -9\nb .\n",
        "height,IID\n3,c\n1.5,a\n",
        "animal weight\nc 3\na 1.5\n",
        "herd animal weight\ng c 3\nf a 1.5\n",
        "0 c 3\n0 a 1.5\n0 b nan\n",
        "c c 3\na a 1.5\nb b -9.0\n",
        '"","FID","IID","y"\n"1","g","c",3\n"2","f","a",1.5\n',
        "# Made in March, by hand\n# ID and trait\ng c 3\nf a 1.5\n",
        "# ID list\ng\tc\t3\n# a note\nf\ta\t1.5\n",
        "# FID\tIID\ty\ng\tc\t3\nf\ta\t1.5\n",
        "# Made in March\n#\n# A b\nc,3\na,1.5\n",
        "FID;IID;y\ng;c;3\nf;a;1,5\nf;a;1,5\n",
    ],
)
def test_layouts(table, text):
    np.testing.assert_array_equal(read_trait(table(text)).values, [1.5, np.nan, 3, np.nan])


@pytest.mark.parametrize(
    "source",
    [
        pd.Series([3, 1.5], ["c", "a"]),
        pd.Series([3, 1.5], pd.MultiIndex.from_tuples([("g", "c"), ("f", "a")])),
        pd.DataFrame({"y": [3, 1.5]}, ["c", "a"]),
        pd.DataFrame({"FID": ["g", "f"], "IID": ["c", "a"], "y": [3, 1.5]}, [7, 9]),
        pd.DataFrame([["g", "c", 3], ["f", "a", 1.5]]),
    ],
)
def test_pandas(source):
    np.testing.assert_array_equal(read_trait(read_person_table(source, PEOPLE)).values, [1.5, np.nan, 3, np.nan])


def test_numeric_ids_are_not_mistaken_for_values(table):
    people = as_people([("0", "1"), ("0", "2"), ("0", "3")])
    for text in ("1 2\n2 1\n3 2\n", "0 1 2\n0 2 1\n0 3 2\n", "1 1 2\n2 2 1\n3 3 2\n", "1 2 5\n2 1 6\n3 2 7\n"):
        assert read_trait(table(text, people)).values.tolist() == [1, 0, 1]
    frame = pd.DataFrame({"status": [2, 1, 2], "age": [50, 60, 70]}, [1, 2, 3])
    assert read_trait(read_person_table(frame, people)).values.tolist() == [1, 0, 1]


def test_iid_need_not_be_unique_if_fid_is_given(table):
    people = as_people([("x", "pop"), ("y", "pop"), ("z", "pop")])
    assert read_trait(table("z pop 5\ny pop 4\nx pop 3\n", people)).values.tolist() == [3, 4, 5]
    with pytest.raises(InputError, match="Add an FID column"):
        table("IID y\npop 4\n", people)


def test_columns_by_name_or_number(table):
    found = table("FID IID Height BMI\nf a 1 2\n")
    assert [found.column(trait) for trait in (None, "bmi", 2, "1")] == ["Height", "BMI", "BMI", "Height"]
    with pytest.raises(InputError, match="Height, BMI"):
        found.column("weight")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f a 1\nf b 2\nf a 3\n", "line 3.*'3' is for a person who is listed twice"),
        ("q r 1\ns t 2\n", r"\(q r, s t\).*f a, f b"),
        (column(1.5, "tall", 3, 4), "line 2.*'tall'"),
        (column(1.5, "inf", 3, 4), "not finite"),
        (column(-12, -9, -7, 4), "--missing none"),
        (column(0, 1, 2, 1), "0, 1 and 2.*--trait-type"),
        ("f a\nf b\n", "no values"),
    ],
)
def test_refusals(table, text, message):
    with pytest.raises(InputError, match=message):
        read_trait(table(text))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ((1, 0, "NA", 1), {}),
        ((2, 1, -9, 2), {}),
        ((2, 1, 0, 2), {"disease": True}),
        (("Case", "control", "NA", "case"), {}),
        (("TRUE", "FALSE", "NA", "TRUE"), {}),
        ((1, -1, "NA", 1), {"case": 1}),
        ((1, 2, "NA", 1), {"case": "1"}),
        (("T1D", "healthy", "NA", "T1D"), {"case": "T1D"}),
    ],
)
def test_case_control_codings(table, values, options):
    trait = read_trait(table(column(*values), case=options.get("case")), disease="disease" in options)
    assert trait.binary
    np.testing.assert_array_equal(trait.values, [1, 0, np.nan, 1])


@pytest.mark.parametrize(
    ("values", "message"),
    [((1, -1, 1, 1), "--case"), ((1, 2, 3, 4), "must hold cases"), (("x", "y", "x", "y"), "--case")],
)
def test_a_disease_must_be_binary_and_say_who_is_a_case(table, values, message):
    with pytest.raises(InputError, match=message):
        read_trait(table(column(*values)), disease=True)


def test_lists():
    for source in (["a", "c"], [("f", "a"), ("g", "c")], PEOPLE[::2], pd.Series(["a", "c"]), PEOPLE.index[::2]):
        assert list_exclusions(PEOPLE, None, source)[0][2].tolist() == [True, False, True, False]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.lists(st.sampled_from(["f", "a", "b", "IID", "FID", "1", "2", "-9", "NA", "", '"', "1,5"]), max_size=4),
        max_size=5,
    ),
    st.sampled_from(" \t,;"),
)
def test_any_text_gives_a_trait_or_a_clear_error(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("\n".join(map(separator.join, rows)))
    with contextlib.suppress(InputError):
        assert len(read_trait(read_person_table(path, PEOPLE)).values) == 4


@pytest.mark.parametrize("index", [range(6), [1, 2, 3, 5], [5, 0, 2, 1, 4, 3]])
def test_row_numbers_are_not_taken_for_ids(index):
    values, people = pd.Series(np.arange(len(index)) + 0.5, index), as_people(range(1, 7))
    for source in (values, values.to_frame("y"), pd.DataFrame({"y": values, "z": values})):
        with pytest.raises(InputError, match="may be row numbers"):
            read_person_table(source, people)
    assert read_person_table(values.rename_axis("IID"), people).found.sum() == len(set(index) - {0})
    by_row = read_trait(read_person_table(values, as_people(range(6)))).values
    np.testing.assert_array_equal(by_row, values.reindex(range(6)))


def test_ids_that_lost_their_leading_zeros_are_found_unless_that_is_ambiguous(table):
    people = as_people(["007", "042", "100"])
    for text in ("42 42 2.5\n100 100 3.5\n7 7 1.5\n", "IID y\n42 2.5\n100 3.5\n7 1.5\n"):
        found = table(text, people)
        assert read_trait(found).values.tolist() == [1.5, 2.5, 3.5] and "leading zeros" in found.notes[-1]
    assert table("IID y\n001 1.5\n007 3.5\n", as_people(["001", "7"])).found.tolist() == [True, False]
    assert table("IID y\n7 1.5\n100 3.5\n", as_people(["007", "07", "100"])).found.tolist() == [False, False, True]


@pytest.mark.parametrize("values", [(21.5, -999, 30, 25), (0, 1, 9, 1), (170, 181.5, 9999.0, 9999.0)])
def test_codes_for_missing_are_not_analysed(table, values):
    with pytest.raises(InputError, match=r"line [23].*looks like a code for missing"):
        read_trait(table(column(*values)))
    assert read_trait(table(column(45, 99, 70, 81))).values[1] == 99


def test_stray_twos_do_not_turn_controls_into_missing():
    people = as_people(range(41))
    values = pd.Series([0, 1] * 20 + [2])
    with pytest.raises(InputError, match="0 for 20 people, 1, and 2 for only 1"):
        read_trait(read_person_table(values, people), disease=True)
    assert np.nansum(read_trait(read_person_table(values, people, Coding(case=2))).values) == 1


def test_a_fam_file_gives_its_phenotype(tmp_path):
    (tmp_path / "cohort.fam").write_text(column("0 0 1 2", "0 0 2 1", "0 0 2 -9", "0 0 1 2"))
    np.testing.assert_array_equal(
        read_trait(read_person_table(tmp_path / "cohort.fam", PEOPLE)).values, [1, 0, np.nan, 1]
    )


def test_plinks_vcf_names_are_matched(table):
    assert table("g c 3\nf a 1.5\n", as_people(["f_a", "f_b", "g_c"])).rows.tolist() == [1, -1, 0]


def test_lists_say_how_they_matched_and_may_be_empty(tmp_path):
    ((_, reason, out),) = list_exclusions(PEOPLE, None, [("x", "a"), ("y", "c")])
    assert "matched on IID alone" in reason and out.sum() == 2
    (tmp_path / "nobody.txt").touch()
    assert not list_exclusions(PEOPLE, None, tmp_path / "nobody.txt")


@pytest.mark.parametrize("text", ["FID IID\n", "#FID\tIID\n", "IID\n", "# Nobody failed\n", "\n"])
def test_a_list_with_no_rows_removes_nobody_but_cannot_be_kept(text, tmp_path):
    (tmp_path / "list").write_text(text)
    assert list_exclusions(PEOPLE, None, tmp_path / "list") == []
    with pytest.raises(InputError, match="saved whole"):
        list_exclusions(PEOPLE, tmp_path / "list", None)
