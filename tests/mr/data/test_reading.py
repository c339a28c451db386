import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from bayesmr.mr.data.single import split_analyses
from bayesmr.mr.data.types import NUMBERS

IVW = 0.499286


def estimate(table, **options):
    return bmr.ivw(bmr.read_mr(table, **options)).estimate


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("se_outcome", 0, "row 2, column 'se_outcome': '0.0' is not a positive"),
        ("se_exposure", -0.01, "not a positive standard error"),
        ("beta_outcome", np.inf, "not finite"),
        ("se_outcome", 1e-30, "p-value"),
        ("beta_exposure", -9, "code for missing"),
        ("rho", 1.0, "not a correlation"),
        ("variant", "RS1", "with different values"),
    ],
)
def test_a_bad_value_is_named(three, column, value, message):
    three.loc[1, column] = value
    with pytest.raises(bmr.InputError, match=message):
        bmr.read_mr(three)


def test_every_dropped_row_is_accounted_for(three):
    extra = [
        three[:1],
        three[1:2].assign(beta_exposure=-0.2, beta_outcome=-0.099),
        three[:1].assign(variant="rs4", beta_outcome=np.nan),
        three[:1].assign(variant="rs5", beta_outcome=-0.5, se_outcome=0, mr_keep=False),
        three[:1].assign(variant="Total", beta_outcome=0.3),
    ]
    data = bmr.read_mr(pd.concat([three, *extra]).fillna({"mr_keep": True}))
    assert bmr.ivw(data).estimate == pytest.approx(IVW, abs=1e-6)
    assert len(data) == 3 and sorted(data.dropped.variant) == ["Total", "rs1", "rs2", "rs4", "rs5"]
    assert "Dropped 2 rows (rs1, rs2): it repeats an earlier row." in data.remarks()


@pytest.mark.parametrize("sides", [["outcome"], ["exposure"], ["outcome", "exposure"]])
def test_odds_ratios_given_as_betas_are_refused_or_logged(three, sides):
    ratios = three.assign(**{f"beta_{side}": np.exp(three[f"beta_{side}"]) for side in sides})
    with pytest.raises(bmr.InputError, match="like odds ratios"):
        bmr.read_mr(ratios)
    assert estimate(ratios, odds_ratios=sides[0] if len(sides) == 1 else "both") == pytest.approx(IVW, abs=1e-6)
    assert estimate(ratios.rename(columns={f"beta_{side}": f"OR {side}" for side in sides})) == pytest.approx(
        IVW, abs=1e-6
    )


def test_odds_ratios_are_caught_with_one_variant_or_many(three):
    many = bmr.simulate.summary_data("balanced", random_seed=1)
    for table in (three[:1], many):
        with pytest.raises(bmr.InputError, match="like odds ratios"):
            bmr.read_mr(table.assign(beta_outcome=np.exp(table.beta_outcome)))


@pytest.mark.parametrize(("exposure", "outcome"), [(5, 1), (1, 10), (5, 10)])
def test_real_betas_near_one_are_accepted(three, exposure, outcome):
    three[["beta_exposure", "se_exposure"]] *= exposure
    three[["beta_outcome", "se_outcome"]] *= outcome
    assert estimate(three) == pytest.approx(IVW * outcome / exposure, rel=1e-5)


def test_a_linear_model_of_a_disease_gives_no_odds_ratio_until_converted(three):
    three[["beta_outcome", "se_outcome"]] *= 0.02 * 0.98
    with pytest.raises(bmr.InputError, match="outcome's scale"):
        bmr.MRModel(three).mle().odds_ratio()
    with pytest.raises(bmr.InputError, match="needs case_fraction"):
        bmr.read_mr(three, outcome_scale="linear-binary")
    assert bmr.MRModel(bmr.read_mr(three, case_fraction=0.02)).mle().odds_ratio().estimate == pytest.approx(
        1.648, abs=1e-3
    )


def test_a_two_sample_mr_frame(three):
    frame = three.rename(columns=lambda name: name.replace("_", ".")).rename(columns={"variant": "SNP"})
    frame = frame.assign(exposure="BMI || id:a", outcome="CHD || id:b", mr_keep="TRUE")
    frame[["effect_allele.exposure", "other_allele.exposure"]] = "A", "G"
    frame[["effect_allele.outcome", "other_allele.outcome"]] = [["A", "G"], ["g", "a"], ["A", "G"]]
    frame["beta.outcome"] *= [1, -1, 1]
    frame["eaf.exposure"], frame["eaf.outcome"] = 0.1, [0.1, 0.9, 0.1]
    data = bmr.read_mr(frame)
    assert bmr.ivw(data).estimate == pytest.approx(IVW, abs=1e-6)
    assert (data.scale.exposure, data.scale.outcome) == ("BMI", "CHD")
    with pytest.raises(bmr.InputError, match="several exposure-outcome pairs"):
        bmr.read_mr(pd.concat([frame.assign(**{"id.outcome": name}) for name in "bc"]))


def test_a_stated_selection_must_fit_the_data(three):
    assert bmr.MRModel(bmr.read_mr(three, selection=1e-5)).instruments.selection.threshold == pytest.approx(
        4.417, abs=1e-3
    )
    assert bmr.MRModel(bmr.read_mr(three, selection="independent")).instruments.selection.threshold == 0
    with pytest.raises(bmr.InputError, match="but not rs1"):
        bmr.MRModel(bmr.read_mr(three, selection=1e-60))


def test_too_many_variants_are_refused(three):
    with pytest.raises(bmr.InputError, match="over the limit of 50,000"):
        bmr.read_mr(three.sample(50_001, replace=True, random_state=0))


@pytest.mark.parametrize("selection", [None, 5e-8])
def test_a_stray_weak_variant_leaves_the_others_corrected(selection):
    table = bmr.simulate.summary_data("winners_curse", random_seed=1)
    stray = table[:1].assign(variant="stray", beta_exposure=1.5 * table.se_exposure[0], beta_outcome=0.0)
    models = [bmr.MRModel(bmr.read_mr(each, selection=selection)) for each in (table, pd.concat([table, stray]))]
    without, added = (model.sample(integrator="importance") for model in models)
    assert added.estimates.estimate["effect"] == pytest.approx(without.estimates.estimate["effect"], abs=0.004)
    assert "5.45, but for 1 weak one" in added.notes[0]


def test_a_merged_table_on_mixed_strands_is_aligned_like_two_files(three):
    table = pd.concat([three, three[:1].assign(variant="rs4")], ignore_index=True)
    table[["effect_allele", "other_allele"]] = [["A", "G"], ["A", "T"], ["C", "G"], ["A", "G"]]
    table[["effect_allele_outcome", "other_allele_outcome"]] = [["T", "C"], ["A", "T"], ["G", "C"], ["A", "C"]]
    table = table.assign(eaf=0.2, eaf_outcome=[0.2, 0.8, 0.2, 0.2], beta_outcome=table.beta_outcome * [1, -1, 1, 1])
    data = bmr.read_mr(table)
    assert bmr.ivw(data).estimate == pytest.approx(IVW, abs=1e-6) and list(data.dropped.variant) == ["rs4"]


def test_untidy_optional_columns_do_not_block_the_fit(three):
    data = bmr.read_mr(three.assign(n_exposure=["17,723", "900", ""], eaf=["NR", "0,2", "0.3"]))
    np.testing.assert_equal(data.table[["n_exposure", "eaf"]].to_numpy().T, [[17723, 900, np.nan], [np.nan, 0.2, 0.3]])
    assert "NR counted as missing" in data.notes[0]


def test_doubtful_tables_are_flagged(three):
    assert "too narrow" in bmr.read_mr(pd.concat([three, three]).drop(columns="variant")).warnings[0]
    with pytest.raises(bmr.InputError, match="like odds ratios"):
        bmr.read_mr(three[2:].assign(beta_outcome=1.15, se_outcome=0.03), outcome_scale="log-odds")
    assert bmr.ivw(three).estimate == pytest.approx(IVW, abs=1e-6)


def test_unnamed_rows_that_repeat_to_many_digits_count_once():
    table = bmr.simulate.summary_data("few", random_seed=1).drop(columns="variant")
    data = bmr.read_mr(pd.concat([table, table[:2]]))
    assert bmr.ivw(data) == bmr.ivw(table) and len(data.dropped) == 2 and "--keep-copies" in data.notes[0]
    assert len(bmr.read_mr(pd.concat([table, table[:2]]), keep_copies=True)) == len(table) + 2


def recoded(three, names):
    """The second outcome estimate is for the other allele."""
    alleles = dict(zip(names, ["A", "G", ["A", "G", "A"], ["G", "A", "G"]], strict=True))
    return three[["variant", *NUMBERS]].assign(beta_outcome=three.beta_outcome * [1, -1, 1], study="only", **alleles)


@pytest.mark.parametrize(
    "names",
    [
        ("EA_exposure", "OA_exposure", "EA_outcome", "OA_outcome"),
        ("EA", "NEA", "Outcome EA", "Outcome NEA"),
        ("exposure_effect_allele", "exposure_other_allele", "outcome_effect_allele", "outcome_non_effect_allele"),
    ],
)
def test_each_sides_alleles_are_read_however_they_are_named(three, names):
    assert estimate(recoded(three, names)) == pytest.approx(IVW, abs=1e-6)
    assert list(bmr.read_studies(recoded(three, names)).table.beta_outcome) == list(three.beta_outcome)


@pytest.mark.parametrize(
    "names",
    [
        ("A1.x", "A2.x", "A1.y", "A2.y"),
        ("effect_allele_x", "other_allele_x", "effect_allele_y", "other_allele_y"),
        ("EA", "OA", "A1_outcome", "A2_outcome"),
        ("A1", "A2", "EA_outcome", "OA_outcome"),
    ],
)
def test_allele_columns_that_differ_are_never_ignored(three, names):
    table = recoded(three, names)
    for read in (bmr.read_mr, bmr.read_studies):
        with pytest.raises(bmr.InputError, match=r"row 2.*differs from|doesn't say which allele"):
            read(table)
    assert len(bmr.read_mr(table.drop(index=1).assign(proxy_a1="C"))) == 2


def test_without_other_alleles_a_complement_needs_frequencies(three):
    lone = three[["variant", *NUMBERS]].assign(ea="A", ea_outcome=["A", "T", "T"])
    assert list(bmr.read_mr(lone).dropped.variant) == ["rs2", "rs3"]
    told = lone.assign(eaf=0.2, eaf_outcome=[0.2, 0.2, 0.8], beta_outcome=three.beta_outcome * [1, 1, -1])
    assert estimate(told) == pytest.approx(IVW, abs=1e-6)
    studies = {"a": lone.drop(columns="ea_outcome"), "b": 1.1 * lone[NUMBERS]}
    studies["b"] = studies["b"].assign(variant=lone.variant, ea=lone.ea_outcome)
    assert list(bmr.read_studies(studies).dropped.variant) == ["rs2 in b", "rs3 in b"]


@pytest.mark.parametrize(("separator", "text"), [(",", "BMI || id:2"), (",", "APOE;APOC1"), (" ", "a|b"), (";", "a|b")])
def test_text_that_holds_another_separator_stays_text(three, tmp_path, separator, text):
    three.assign(gene=text).to_csv(tmp_path / "table.txt", sep=separator, index=False)
    assert estimate(tmp_path / "table.txt") == pytest.approx(IVW, abs=1e-6)


def test_groups_that_differ_in_letter_case_are_pointed_out_unless_they_share_a_variant(three):
    slip = dict(split_analyses(three.assign(pair=["LDL", "ldl", "LDL"]), ["pair"]))
    assert "LDL and ldl were fitted apart" in bmr.read_mr(slip["LDL"]).warnings[0]
    genotypes = pd.concat([three.assign(pair="Gg"), three.assign(pair="GG")])
    assert {name: part.warnings for name, part in split_analyses(genotypes, ["pair"])} == {"Gg": (), "GG": ()}
    with pytest.raises(bmr.InputError, match="no rows"):
        bmr.screen(genotypes[:0], "pair")


def test_a_studys_odds_ratios_settle_its_scale(three):
    ratios = three[["variant", *NUMBERS]].assign(beta_outcome=np.exp(three.beta_outcome), study="a")
    ratios = ratios.rename(columns={"beta_outcome": "or_outcome"})
    assert bmr.read_studies(ratios).scale.outcome_scale == "log-odds"
    with pytest.raises(bmr.InputError, match="log odds already"):
        bmr.read_studies(ratios, case_fraction={"a": 0.1})
    with pytest.raises(bmr.InputError, match="log odds already"):
        bmr.read_mr(ratios, case_fraction=0.1, outcome_scale="linear-binary")


def test_a_study_of_one_side_may_have_further_columns(three):
    exposure = three[["variant", "beta_exposure", "se_exposure"]].assign(freq_se=0.01)
    outcome = three[["variant", "beta_outcome", "se_outcome"]].assign(OR=1.1, or_outcome_lower=1.0)
    assert not bmr.read_studies([exposure, outcome]).warnings
    assert "No row of study 3" in bmr.read_studies([exposure, outcome, outcome.assign(se_outcome=np.nan)]).warnings[0]


def test_exports_say_which_change_each_row_is_for(three, tmp_path):
    fit = bmr.MRModel(bmr.read_mr(three, outcome_scale="log-odds", per="-30%")).mle()
    fit.to_csv(tmp_path / "fit.csv.gz")
    assert list(pd.read_csv(tmp_path / "fit.csv.gz").per) == ["per unit rise in the exposure", fit.to_dict()["per"]]
    assert "30% fall" in fit.to_dict()["per"]
    with pytest.raises(bmr.InputError, match="format that its name implies"):
        fit.to_csv(tmp_path / "fit.xlsx")


def test_columns_that_would_change_the_answer_are_not_passed_over(three):
    plain = three[["variant", *NUMBERS]]
    assert "'rho_xy' was not used" in bmr.read_mr(plain.assign(rho_xy=0.3)).warnings[0]
    assert "may be in LD" in bmr.read_mr(plain.assign(chr=1, pos=[1000, 2000, 3000])).warnings[0]
    assert not bmr.read_mr(plain.assign(chr=[1, 2, 3], pos=1000)).warnings
    with pytest.raises(bmr.InputError, match=r"'beta_cad'.* in a row with no outcome estimate"):
        bmr.read_studies([plain, plain.rename(columns=lambda name: name.replace("outcome", "cad"))])
    with pytest.raises(bmr.InputError, match="no variant column"):
        bmr.read_studies(plain.assign(beta_exposure=[0.1, -0.2, 0.3]).rename(columns={"variant": "study"}))
    mixed = bmr.read_mr(plain.assign(beta_outcome=[0.05, np.nan, 0.15], or_outcome=[np.nan, 1.1, np.nan]))
    assert list(mixed.table.beta_outcome) == pytest.approx([0.05, np.log(1.1), 0.15])


def test_a_study_with_its_alleles_the_wrong_way_round_is_refused(three):
    first = three[["variant", *NUMBERS]].assign(ea="A", oa="G", eaf=0.2)
    second = first.assign(ea="G", oa="A", beta_exposure=1.1 * first.beta_exposure, se_outcome=0.9 * first.se_outcome)
    with pytest.raises(bmr.InputError, match="study 2 and an earlier study are opposite for 3 of 3"):
        bmr.read_studies([first, second])
    elsewhere = first.assign(variant=["1:1", "1:2", "1:3"]).drop(columns=["beta_exposure", "se_exposure"])
    assert "No row of study 2" in bmr.read_studies([first, elsewhere]).warnings[0]


def test_groups_whose_joined_labels_agree_are_both_kept(three):
    table = three.assign(first=["a / b", "a / b", "a"], second=["c", "c", "b / c"])
    assert [len(part) for _, part in split_analyses(table, ["first", "second"])] == [2, 1]


def test_a_row_of_totals_leaves_the_frequencies_in_use(three):
    table = three.assign(eaf=[0.4, 0.5, 0.6])
    totals = table.sum(numeric_only=True).to_frame().T.assign(variant="Total")
    data = bmr.read_mr(pd.concat([table, totals]))
    assert list(data.table.eaf) == [0.4, 0.5, 0.6] and "was not used" not in str(data.remarks())
