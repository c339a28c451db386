import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.harmonise.run import harmonise_table
from tests.sumstats.layouts import invent, recode

X, Y = invent()


def small(*rows):
    """A table from rows such as ``rs1 A/G .1 .8``: the name, the alleles, beta and the frequency."""
    cells = [[*row.replace("/", " ").split(), "NA"][:5] for row in rows]
    return pd.DataFrame(cells, columns=["variant", "effect_allele", "other_allele", "beta", "eaf"]).assign(se=0.01)


def outcomes(exposure, outcome, **options):
    return harmonise_table(exposure, outcome, **options).table.set_index("variant").beta_outcome.to_dict()


def reasons(found):
    return found.dropped.set_index("variant").reason.to_dict()


@pytest.mark.parametrize("seed", range(4))
def test_recoding_and_reordering_change_nothing(seed):
    rng = np.random.default_rng(seed)
    palindromic = np.arange(len(X)) % 4 == 0
    x, y = (
        g.assign(
            effect_allele=g.effect_allele.mask(palindromic, "A"), other_allele=g.other_allele.mask(palindromic, "T")
        )
        for g in (X, Y)
    )
    x, y = (recode(g, *(rng.random((2, len(g))) < 0.5)).sample(frac=1, random_state=rng) for g in (x, y))
    table = harmonise_table(x, y).table.set_index("variant").loc[X.variant]
    np.testing.assert_allclose(table.beta_outcome / table.beta_exposure, Y.beta / X.beta)


def test_published_data_recoded(shared):
    folder = shared / "mr" / "data"
    data = harmonise(folder / "bmi_chd_exposure.tsv", folder / "bmi_chd_outcome_recoded.tsv")
    expected = pd.read_csv(folder / "bmi_chd_harmonised.tsv", sep="\t", index_col="SNP").loc[data.table.variant]
    assert len(data) == 79 and not data.warnings
    np.testing.assert_allclose(
        np.transpose(data.arrays), expected[["beta.exposure", "se.exposure", "beta.outcome", "se.outcome"]]
    )


def test_the_papers_rule_picks_its_five_variants(shared):
    ldl, hdl, tg, chd = (GWAS(shared / "mr/data/lipids_chd_28.tsv", name) for name in ("ldl", "hdl", "tg", "chd"))
    data = harmonise(ldl, chd, p_threshold=1e-5, screen=[hdl, tg])
    assert list(data.table.variant) == list(pd.read_csv(shared / "mr/data/ldl_cad_5.tsv", sep="\t").variant)
    assert data.selection == 1e-5


def test_screening_drops_by_size_of_effect_and_reports_the_unscreened():
    other = GWAS(recode(X.assign(beta=[0.0129, 0.0128, *[0] * 22]), swap=True)[:-1], name="HDL")
    found = harmonise_table(X, Y, screen=other)
    assert reasons(found) == {"rs101": "associated with HDL at p < 0.01"}
    assert "rs124: kept, unscreened" in found.warnings[0]


def test_ambiguous_palindromes_are_dropped_with_a_way_out():
    x = small("rs1 G/C .1 .56", "rs2 A/T .1", "rs3 A/G .1 .3")
    y = small("rs1 G/C .05 .57", "rs2 A/T .04", "rs3 A/G .03 .3")
    found = harmonise_table(x, y)
    assert all("palindromic" in reason for reason in reasons(found).values()) and len(found.table) == 1
    assert "--same-strand" in found.warnings[0]
    assert outcomes(x, y, same_strand=True) == {"rs1": 0.05, "rs2": 0.04, "rs3": 0.03}
    assert (
        "said to be on one strand"
        in harmonise_table(x, y.replace({"G": "C", "C": "G", "A": "T", "T": "A"}), same_strand=True).warnings[0]
    )


def test_a_minor_allele_frequency_never_sets_the_strand():
    x, y = small("rs0 A/T .1 .8"), small("rs0 A/T .05 .2")
    found = harmonise_table(x, y)
    assert found.table.beta_outcome[0] == -0.05 and "minor allele frequencies" in found.warnings[0]
    named = y.rename(columns={"eaf": "MAF"})
    with pytest.raises(InputError, match="palindromic"):
        harmonise_table(x, named)
    assert outcomes(x, named.assign(minor_allele="T")) == outcomes(x, named, same_strand=True) == {"rs0": 0.05}
    mislabelled = pd.concat([y, Y.assign(eaf=np.minimum(Y.eaf, 1 - Y.eaf))])
    found = harmonise_table(pd.concat([x, X]), mislabelled)
    assert list(found.dropped.variant) == ["rs0"] and "minor allele frequencies" in found.warnings[0]


def test_a_frequency_clash_is_dropped_and_warned_of():
    found = harmonise_table(X.assign(eaf=[0.1, *X.eaf[1:]]), Y.assign(eaf=[0.9, *Y.eaf[1:]]))
    assert list(found.dropped.variant) == ["rs101"] and "mislabelled" in found.warnings[0]
    with pytest.raises(InputError, match="mislabelled"):
        harmonise_table(small("rs1 A/G .1 .1"), small("rs1 A/G .05 .9"))


def test_indels():
    found = harmonise_table(small("rs1 AT/A .1 .2", "rs2 AT/A .1"), small("rs1 D/I .05 .8", "rs2 TA/T .05"))
    assert list(found.table.beta_outcome) == [-0.05] and "indel" in reasons(found)["rs2"]
    # At one position these are an insertion and a deletion, which only frequencies tell apart.
    x = small("1:100 AT/A .1 .1", "2:100 AT/A .1 .1", "3:100 AT/A .1 .1")
    y = small("1:100 A/AT .07 .3", "1:100 AT/A .05 .1", "2:100 A/AT .04 .9", "3:100 A/AT .04 .3")
    assert outcomes(x, y) == {"1:100": 0.05, "2:100": -0.04}


def test_multi_allelic_sites_match_on_the_pair():
    y = small("rs1 C/A .07", "rs1 G/A .05", "rs1 T/A .03", "rs2 C/A .07")
    found = harmonise_table(small("rs1 A/G .1", "rs2 G/A .1"), y)
    assert list(found.table.beta_outcome) == [-0.05] and reasons(found) == {"rs2": "in the outcome: alleles differ"}


@pytest.mark.parametrize("side", [0, 1])
def test_duplicates_count_once_unless_they_conflict(side):
    sides = [X, Y]
    sides[side] = pd.concat([sides[side], recode(sides[side][:2], swap=[True, False])])
    assert outcomes(*sides) == outcomes(X, Y)
    sides[side] = pd.concat([sides[side], sides[side][:1].assign(beta=0.09)])
    with pytest.raises(InputError, match="rs101 more than once"):
        harmonise_table(*sides)


def test_names_in_any_style():
    x = small("1:100:A:G G/A .1", "RS7 G/A .1", "chrX_5_A_G G/A .1")
    y = small("chr1_100_A_G G/A .05", "rs7 G/A .04", "23:5 G/A .03")
    assert outcomes(x, y) == {"1:100:A:G": 0.05, "RS7": 0.04, "chrX_5_A_G": 0.03}
    with pytest.raises(InputError, match=r"\(rs1, .*\(1:100, "):
        harmonise_table(small("rs1 A/G .1"), small("1:100 A/G .05"))


def test_genome_builds():
    moved = Y.assign(position=Y.position + 22)
    moved.loc[0, ["variant", "position"]] = "rs999", X.position[0]
    found = harmonise_table(X, moved)
    assert reasons(found) == {"rs101": "not in the outcome"} and "genome builds" in found.warnings[0]
    dense = pd.concat([X, X.assign(position=X.position + 1), X.assign(position=X.position + 2)]).drop(columns="variant")
    chance = dense.assign(position=dense.position + 1, effect_allele="A", other_allele="C")
    with pytest.raises(InputError, match="genome builds"):
        harmonise_table(dense, chance)


@pytest.fixture(scope="module")
def scans():
    """Whole-genome files with rho = 0.3, in which each of X's variants has a weaker neighbour."""
    rng = np.random.default_rng(5)
    nulls = invent(3000, seed=2)[0].assign(variant=lambda g: g.variant + "00", position=lambda g: 50_000_000 + g.index)
    errors = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], len(nulls)) * 0.005
    return [
        pd.concat(
            [g, g.assign(variant=g.variant + "b", position=g.position + 900, beta=0.9 * g.beta), nulls.assign(beta=e)],
            ignore_index=True,
        )
        for g, e in zip((X, Y), errors.T, strict=True)
    ]


def test_a_scan_is_thresholded_clumped_and_accounted_for(scans):
    x, y = scans[0].copy(), scans[1].drop(0)
    x.loc[100:104, "se"] = np.nan
    found = harmonise_table(x, pd.concat([y, y.loc[[1]].assign(beta=0.5)]))
    assert set(found.table.variant) == {"rs101b", "rs102b", *X.variant[2:]}
    assert sum(found.counts.values()) == len(x) and found.counts["no usable estimate or standard error"] == 5
    assert len(found.dropped) + len(found.table) == 48
    assert "distance alone" in found.warnings[0] and "more than once" in found.warnings[1]


def test_the_threshold_and_overlap_reach_the_model(scans):
    data = harmonise(*scans)
    assert data.selection == 5e-8 and data.rho == pytest.approx(0.3, abs=0.06)
    stated = harmonise(*scans, rho=0.1, selection="independent")
    assert stated.selection == "independent" and stated.rho[0] == 0.1
    assert harmonise(X, Y).selection is None


def test_what_cannot_be_clumped_is_refused(scans):
    with pytest.raises(InputError, match="--reference"):
        harmonise_table(*(scan.drop(columns="position") for scan in scans))
    with pytest.raises(InputError, match="has p < 1e-99"):
        harmonise_table(*scans, p_threshold=1e-99)


def test_a_slice_of_a_scan_is_not_a_list_of_instruments(scans):
    assert set(harmonise_table(scans[0][:48], scans[1]).table.variant) == set(X.variant)


def test_several_exposures_pool_their_instruments(scans):
    first = scans[0].assign(beta=scans[0].beta.mask(scans[0].index.isin([0, 24]), 0.001))
    second = recode(scans[1].assign(beta=scans[1].beta.mask(scans[1].index == 0, 0.2)), swap=True, flip=True)
    outcome = scans[1].assign(beta=np.random.default_rng(1).normal(0, 0.005, len(first)))
    found = harmonise_table({"LDL": first, "HDL": second}, outcome)
    table = found.table.set_index("variant").loc[X.variant]
    assert len(found.table) == len(X) and sum(found.counts.values()) == 2 * len(first)
    np.testing.assert_allclose(table.beta_hdl / table.beta_ldl, [200, *(Y.beta / X.beta)[1:]])
    np.testing.assert_allclose(table.beta_outcome / table.beta_ldl, (outcome.beta / first.beta)[:24])
    np.testing.assert_allclose(found.error_correlation.loc["ldl"], [1, 0.3, 0], atol=0.06)


def test_top_hits_without_positions_are_clumped_by_the_outcomes():
    locus, offset = np.divmod(np.arange(200), 20)
    hits = pd.DataFrame(
        {"rsid": [f"rs{i}" for i in range(200)], "ea": "A", "oa": "G", "beta": 0.1 - offset / 1e3, "se": 0.01}
    )
    outcome = hits.assign(beta=0.3 * hits.beta, chromosome=locus + 1, position=10**6 + 100 * offset)
    assert sorted(harmonise(hits, outcome).table.variant) == sorted(hits.rsid[offset == 0])
