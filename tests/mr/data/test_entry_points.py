"""The same awkward rows, through every reader of summary data, give the same answer."""

import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr

EFFECT = 0.5
PLAIN = [f"rs{k} A/G {0.1 + 0.03 * k:.2f} {f} A/G + {f}" for k, f in enumerate([0.2, 0.7, 0.3, 0.8] * 3, 1)]
# The name; the exposure's alleles, beta and frequency; the outcome's alleles, which way its beta points, and frequency.
AWKWARD = {
    "swapped": ("x A/G .1 .2 G/A - .8", True),
    "other strand": ("x A/G .1 .2 T/C + .2", True),
    "other strand and swapped": ("x A/G .1 .2 C/T - .8", True),
    "lower case": ("x a/g .1 .2 G/a - .8", True),
    "T saved as TRUE": ("x TRUE/C .1 .2 C/TRUE - .8", True),
    "palindromic, other strand": ("x A/T .1 .2 A/T - .8", True),
    "palindromic, swapped": ("x C/G .1 .2 G/C - .8", True),
    "palindromic, other strand and swapped": ("x C/G .1 .2 G/C + .2", True),
    "indel as D and I": ("x AT/A .1 .2 D/I - .8", True),
    "typographic numbers": ("x A/G \u22120,1 0,2 A/G + 0,2", True),
    "unlike indel": ("x AT/A .1 .2 TA/T + .2", False),
    "another allele": ("x A/G .1 .2 A/C + .2", False),
    "mislabelled": ("x A/G .1 .1 A/G - .9", False),
}


def sides(*rows):
    """The exposure's and the outcome's tables."""
    exposure, outcome = [], []
    for name, x_alleles, beta, x_eaf, y_alleles, way, y_eaf in map(str.split, [*PLAIN, *rows]):
        y = EFFECT * float(beta.replace("\u2212", "-").replace(",", ".")) * int(f"{way}1")
        exposure.append([name, *x_alleles.split("/"), x_eaf, beta, 0.01])
        outcome.append([name, *y_alleles.split("/"), y_eaf, y, 0.02])
    return [pd.DataFrame(x, columns=["variant", "ea", "oa", "eaf", "beta", "se"]) for x in (exposure, outcome)]


def merged(x, y):
    return pd.concat(
        [x.iloc[:, :1], x.iloc[:, 1:].add_suffix("_exposure"), y.iloc[:, 1:].add_suffix("_outcome")], axis=1
    )


def two_exposures(x, y, **options):
    table = merged(x, y).assign(beta_other=np.cos(np.arange(len(x)) % 13) / 10, se_other=0.01)
    return bmr.read_multivariable(table, **options)


def by_role(x, y, **options):
    return bmr.read_studies({"x": x.assign(role="exposure"), "y": y.assign(role="outcome")}, **options)


READERS = {
    "harmonise": bmr.harmonise,
    "read_mr": lambda x, y, **options: bmr.read_mr(merged(x, y), **options),
    "read_multivariable": two_exposures,
    "read_studies, one study": lambda x, y, **options: bmr.read_studies({"both": merged(x, y)}, **options),
    "read_studies, a study a side": by_role,
}
pytestmark = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


def ratios(data):
    both = data.table.groupby("variant")[["beta_exposure", "beta_outcome"]].first().dropna()
    return (both.beta_outcome / both.beta_exposure).to_dict()


def expected(*names):
    return pytest.approx(dict.fromkeys([*(row.split()[0] for row in PLAIN), *names], EFFECT))


@pytest.mark.parametrize(("row", "usable"), AWKWARD.values(), ids=AWKWARD)
def test_an_awkward_row_is_aligned_or_listed_as_dropped(read, row, usable):
    data = read(*sides(row))
    assert ratios(data) == (expected("x") if usable else expected())
    assert [name.split()[0] for name in data.dropped.variant] == ([] if usable else ["x"])


def test_all_the_awkward_rows_at_once(read):
    rows = {f"v{k}": case for k, case in enumerate(AWKWARD.values())}
    data = read(*sides(*(row.replace("x", name, 1) for name, (row, _) in rows.items())))
    assert ratios(data) == expected(*(name for name, (_, usable) in rows.items() if usable))


@pytest.mark.parametrize("frequency", [".49", "NA"])
def test_one_argument_settles_a_palindrome_that_frequencies_do_not(read, frequency):
    unsettled = f"x A/T .1 {frequency} T/A - {frequency}"
    assert ratios(read(*sides(unsettled), same_strand=True)) == expected("x")
    assert ratios(read(*sides(unsettled), same_strand=False)) == expected()
    mixed_strands = read(*sides(unsettled, "z A/G .1 .2 T/C + .2"))
    assert ratios(mixed_strands) == expected("z") and "--same-strand keeps them" in mixed_strands.warnings[0]


def test_repeated_rows_count_once_and_conflicting_ones_are_refused(read):
    x, y = sides("x A/G .1 .2 A/G + .2", "X G/A -.1 .8 G/A + .8")
    if read is not two_exposures:
        data = read(x, y)
        assert len(ratios(data)) == len(PLAIN) + 1 and len(data.dropped)
    with pytest.raises(bmr.InputError, match="different"):
        read(x, y.assign(beta=[*y.beta[:-1], 0.3]))


def test_odds_ratios_are_refused_or_logged_before_their_sign_changes(read):
    x, y = sides(AWKWARD["swapped"][0])
    y["beta"] = np.exp(y.beta)
    with pytest.raises(bmr.InputError, match="like odds ratios"):
        read(x, y)
    for data in read(x, y, odds_ratios="outcome"), read(x, y.rename(columns={"beta": "OR"})):
        assert ratios(data) == expected("x") and data.scale.outcome_scale == "log-odds"
    assert ratios(read(x, y, odds_ratios="neither"))["x"] < -9


def test_a_code_for_missing_is_refused_until_it_is_declared(read):
    x, y = sides("x A/G .1 .2 A/G + .2")
    y.loc[len(PLAIN), "beta"] = -999
    with pytest.raises(bmr.InputError, match="--missing"):
        read(x, y)
    assert ratios(read(x, y, missing=-999)) == expected()
    assert ratios(read(x, y, missing="none"))["x"] == pytest.approx(-9990)


def test_frequencies_that_are_all_opposite_are_refused(read):
    x, y = sides()
    with pytest.raises(bmr.InputError, match="opposite for 12 of 12"):
        read(x, y.assign(eaf=1 - y.eaf.astype(float)))


@pytest.mark.parametrize("variant", ["rsids", "Marker", "SNPs"])
def test_the_same_names_mean_the_same_columns(read, variant):
    names = {
        "ea": "Tested allele",
        "oa": "NonEffect Allele",
        "eaf": "effect_allele_freq",
        "se": "StdErr",
        "beta": "Effect",
    }
    x, y = (
        side.rename(columns=names | {"variant": variant}) for side in sides(AWKWARD["palindromic, other strand"][0])
    )
    assert ratios(read(x, y)) == expected("x")
