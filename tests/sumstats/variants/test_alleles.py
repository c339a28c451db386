import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from bayesmr.sumstats.variants.alignment import CLASH, Alleles, align


def orient(*letters, frequency=np.nan, reference_frequency=np.nan, same_strand=False):
    *letters, own, theirs = np.broadcast_arrays(
        *(np.array(x, object, ndmin=1) for x in letters), frequency, reference_frequency
    )
    sides = Alleles(*letters[:2], own), Alleles(*letters[2:], theirs)
    return align(*sides, same_strand=same_strand, names=np.arange(len(own)), sources=("one", "the other"))[:2]


@pytest.mark.parametrize(
    ("alleles", "sign"),
    [
        ("A/G A/G", 1), ("G/A A/G", -1), ("T/C A/G", 1), ("C/T A/G", -1), ("A/C A/G", 0), ("A/A A/G", 0),
        ("G/ A/G", -1), ("T/ A/G", 1), ("A/ C/G", 0), ("A/ G/", -1), ("/ A/G", 0),
        ("AT/A AT/A", 1), ("A/AT AT/A", -1), ("D/I AT/A", -1), ("I/D AT/A", 1), ("T/- AT/A", 1), ("ATT/AT AT/A", 1),
        ("I2/D A/ATT", -1), ("R/D AT/A", 1), ("TA/T AT/A", 0), ("AG/A AT/A", 0), ("D/I A/G", 0), ("A/ AT/A", -1),
    ],
)  # fmt: skip
def test_letters(alleles, sign):
    assert orient(*alleles.replace(" ", "/").split("/"))[0] == [sign]


def test_palindromes_need_telling_frequencies_or_one_strand():
    frequencies = {"frequency": [0.2, 0.8, 0.56, np.nan], "reference_frequency": [0.8, 0.8, 0.57, 0.8]}
    sign, reason = orient(["G"] * 4, "C", "G", "C", **frequencies)
    assert list(sign) == [-1, 1, 0, 0]
    assert "0.5" in reason[2] and "no frequency" in reason[3]
    assert list(orient(["G"] * 4, "C", "G", "C", same_strand=True)[0]) == [1] * 4
    assert list(orient(["G"] * 4, "C", "G", "C", **frequencies, same_strand=None)[0]) == [-1, 1, 1, 1]


def test_only_opposite_frequencies_clash():
    frequencies = {"frequency": [0.9, 0.9, 0.45, np.nan, 0.1, 0.1, 0.8], "reference_frequency": [0.1] * 6 + [0.8]}
    _, reason = orient(list("AGAAAAA"), list("GAGGGGG"), "A", "G", **frequencies)
    assert list(reason == CLASH) == [True, *[False] * 6]


@pytest.mark.parametrize(("same_strand", "palindrome"), [(None, 1), (False, 0)])
def test_between_ancestries_frequencies_overrule_no_letters(same_strand, palindrome):
    frequencies = {"frequency": [0.3, 0.6, 0.1, 0.7, 0.3], "reference_frequency": [0.1, 0.8, 0.3, 0.2, 0.8]}
    sign, _ = orient("A", list("GGGGT"), "A", list("GGGGT"), **frequencies, same_strand=same_strand)
    assert list(sign) == [1, 1, 1, 1, palindrome]


allele = st.sampled_from(["A", "C", "G", "T", "AT", "TA", "ATT", "-", "D", "I", "R", "1", "<DEL>"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.tuples(allele, allele, allele, allele), st.sampled_from([0.1, 0.5, 0.75]))
def test_swapping_a_pair_reverses_the_sign_and_the_sides_commute(alleles, frequency):
    a, b, c, d = alleles
    sign = orient(a, b, c, d, frequency=frequency, reference_frequency=0.2)[0]
    assert orient(b, a, c, d, frequency=1 - frequency, reference_frequency=0.2)[0] == -sign
    assert orient(c, d, a, b, frequency=0.2, reference_frequency=frequency)[0] == sign
