import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.people.covariates import read_covariates, read_values
from bayesmr.people.ids import as_people
from bayesmr.people.tables import Coding
from bayesmr.people.traits import read_trait, read_traits

PEOPLE = as_people(list("abcd"))
NAN = np.nan


@pytest.fixture(params=["file", "frame", "array"])
def source(request, tmp_path):
    def make(*columns):
        frame = pd.DataFrame(dict(zip("xyz", columns, strict=False)), PEOPLE.index)
        frame.to_csv(tmp_path / "table.csv")
        return {"file": tmp_path / "table.csv", "frame": frame, "array": frame.to_numpy()}[request.param]

    return make


@pytest.mark.parametrize(
    ("values", "missing", "expected"),
    [
        ((3, -9, 5, 4), None, (3, NAN, 5, 4)),
        ((3, -9, 5, 4), "none", (3, -9, 5, 4)),
        ((-12, -9, -7, 4), -9, (-12, NAN, -7, 4)),
        ((-12, -9, -7, 4), ["none"], (-12, -9, -7, 4)),
        ((3, -9, 999, 4), 999, (3, -9, NAN, 4)),
        ((3, -9, 999, 4), ["-9", "999"], (3, NAN, NAN, 4)),
        ((3, 5, 999, 4), "none", (3, 5, 999, 4)),
    ],
)
def test_exactly_the_codes_named_are_missing(source, values, missing, expected):
    trait = read_trait(read_values(source(values), PEOPLE, Coding(missing=missing)))
    numeric, categorical = (
        read_covariates(PEOPLE, missing=missing, **{x: source(values)}) for x in ("covariates", "factors")
    )
    np.testing.assert_array_equal(trait.values, expected)
    np.testing.assert_array_equal(*numeric.columns.values(), expected)
    np.testing.assert_array_equal(*categorical.missing().values(), np.isnan(expected))
    for notes in (trait.notes, numeric.notes, categorical.notes):
        assert any("-9 means missing (1 person)" in note for note in notes) == (missing is None)


@pytest.mark.parametrize(
    ("values", "trait_type", "expected"),
    [
        ((0, 1, 2, 1), "quantitative", (0, 1, 2, 1)),
        ((1, 2, 2, 1), "quantitative", (1, 2, 2, 1)),
        ((0, 1, 2, 1), "binary", (NAN, 0, 1, 0)),
    ],
)
def test_the_type_can_be_stated(source, values, trait_type, expected):
    trait = read_trait(read_values(source(values), PEOPLE, Coding(trait_type=trait_type)))
    assert trait.binary == (trait_type == "binary")
    np.testing.assert_array_equal(trait.values, expected)


def test_types_by_trait(source):
    table = read_values(source((0, 1, 2, 1), (0, 1, 2, 1)), PEOPLE, Coding(2, trait_type={"1": "quantitative"}))
    assert [trait.binary for trait in read_traits(table, [1, 2])] == [False, True]


@pytest.mark.parametrize(
    ("values", "coding", "disease", "message"),
    [
        ((1, 2, 3, 4), {"trait_type": "binary"}, False, "must hold cases"),
        ((0, 1, 1, 0), {"trait_type": "quantitative"}, True, "has a prevalence"),
        ((0, 1, 1, 0), {"trait_type": "count"}, False, "quantitative, binary"),
        ((0, 1, 2, 1), {"missing": "none"}, True, "--case 2"),
        ((0, 1, 2, 1), {"case": 0}, False, "which of them is the case"),
        ((0, 1, 1, 0), {"case": 2}, False, "--case 2 marks the cases of no binary trait"),
        ((1, 2, 3, 4), {"case": 2}, False, "--case 2 marks the cases of no binary trait"),
    ],
)
def test_contradictions_are_refused(source, values, coding, disease, message):
    with pytest.raises(InputError, match=message):
        read_trait(read_values(source(values), PEOPLE, Coding(**coding)), disease=disease)


def test_case_applies_to_each_trait_with_two_groups_that_holds_it(source):
    table = read_values(source((1, 2, 3, 1), (1, -1, -1, 1), (1, 2, 2, 1)), PEOPLE, Coding(case=1))
    measurement, disease, reversed_coding = read_traits(table, [1, 2, 3])
    assert measurement.values.tolist() == [1, 2, 3, 1] and not measurement.binary
    assert disease.values.tolist() == reversed_coding.values.tolist() == [1, 0, 0, 1]
    assert not disease.notes and "usually marks a control" in reversed_coding.notes[0]
    table = read_values(source(("T1D", "well", "well", "T1D"), (1, 2, 2, 1)), PEOPLE, Coding(case="t1d"))
    assert [trait.values.tolist() for trait in read_traits(table, [1, 2])] == [[1, 0, 0, 1], [0, 1, 1, 0]]
