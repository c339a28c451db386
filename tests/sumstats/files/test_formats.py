import gzip

import numpy as np
import pandas as pd
import pytest

from bayesmr.errors import InputError
from bayesmr.mr.classical import ivw
from bayesmr.mr.data.from_gwas import harmonise
from bayesmr.sumstats.files.gwas import GWAS
from bayesmr.sumstats.harmonise.run import harmonise_table
from tests.sumstats.layouts import LAYOUTS, LOG_ODDS, invent, recode, render, text

X, Y = invent()
SWAPPED = recode(Y, swap=np.arange(len(Y)) % 3 == 0)


def assert_same(found, expected=Y):
    assert not found.warnings or "derived" in found.warnings[0]
    np.testing.assert_allclose(found.table[["beta_outcome", "se_outcome"]], expected[["beta", "se"]], rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_one_answer(layout, tmp_path, request):
    path = tmp_path / "gwas.gz"
    path.write_bytes(gzip.compress(text(SWAPPED, layout).encode()))
    found = harmonise_table(X, path)
    assert_same(found)
    assert ("outcome" in found.log_odds) == (layout in LOG_ODDS)
    assert found.table.n_outcome.dropna().eq(100_000).all()
    np.testing.assert_allclose(found.table.eaf_outcome.fillna(Y.eaf), Y.eaf)

    request.getfixturevalue("streamed")
    table = harmonise_table(path, X, p_threshold=1, clump=False).table
    np.testing.assert_allclose(table.beta_exposure / table.beta_outcome, Y.beta / X.beta, rtol=1e-6)


def test_parquet_and_spreadsheets_and_regional_csv(tmp_path):
    frame = render(SWAPPED, "ssf")
    frame.astype({"effect_allele": "category"}).to_parquet(tmp_path / "y.parquet", row_group_size=5)
    frame.to_excel(tmp_path / "y.xlsx", index=False, startrow=2)
    (tmp_path / "y.csv").write_text("Table S2. Associations\n\n" + frame.to_csv(sep=";", decimal=",", index=False))
    grouped = frame.assign(base_pair_location=frame.base_pair_location.map("{:,}".format))
    grouped.drop(columns=["rsid", "variant_id"]).to_csv(tmp_path / "grouped.csv", index=False)
    for name in "y.parquet", "y.xlsx", "y.csv", "grouped.csv":
        assert_same(harmonise_table(X, tmp_path / name))


@pytest.mark.parametrize(
    "header", ["SNP CHR BP A1 A2 FRQ BETA SE", "rsid chr pos Allele1 Allele2 af beta se", "SNP CHR BP alt ref af b se"]
)
def test_an_ambiguous_effect_allele_is_asked_for(header):
    names = header.split()
    frame = Y.set_axis(names, axis=1)
    with pytest.raises(InputError, match=f"{names[3]} or {names[4]} is the effect allele.*--outcome-columns"):
        harmonise_table(X, frame)
    assert_same(harmonise_table(X, GWAS(frame, columns={"effect_allele": names[3], "eaf": names[5]})))
    assert_same(harmonise_table(X, GWAS(frame, columns={"effect_allele": names[4]})), Y.assign(beta=-Y.beta))


def test_munged_files_are_not_mistaken_for_their_source():
    frame = render(Y, "daner")
    with pytest.raises(InputError, match="effect allele"):
        harmonise_table(X, frame[["SNP", "CHR", "BP", *frame.columns[3:]]])


def test_reading_the_wrong_allele_is_caught_by_frequencies():
    with pytest.raises(InputError, match="opposite for 24 of 24"):
        harmonise_table(X, Y.assign(effect_allele=Y.other_allele, other_allele=Y.effect_allele))


@pytest.mark.parametrize("with_p", [True, False])
def test_odds_ratios_named_beta_are_refused_or_logged(with_p):
    frame = render(SWAPPED, "ssf").assign(beta=np.exp(SWAPPED.beta)).drop(columns=[] if with_p else "p_value")
    with pytest.raises(InputError, match="odds ratios"):
        harmonise_table(X, frame)
    assert_same(harmonise_table(X, GWAS(frame, columns={"odds_ratio": "beta"})))
    data = harmonise(X, frame, odds_ratios="outcome")
    assert data.scale.outcome_scale == "log-odds"
    np.testing.assert_allclose(data.table.beta_outcome, Y.beta)


def test_large_effects_near_one_are_not_odds_ratios_if_p_agrees():
    large = X.assign(beta=1 + X.beta, se=0.15)
    assert len(harmonise_table(render(large, "ssf"), Y).table) == len(X)


def test_standard_errors_of_odds_ratios_are_refused_and_can_be_derived():
    wide = Y.assign(beta=8 * Y.beta, se=8 * Y.se)
    frame = render(wide, "daner").assign(SE=lambda frame: frame.SE * frame.OR)
    with pytest.raises(InputError, match="not of their logarithms"):
        harmonise_table(X, frame)
    assert_same(harmonise_table(X, GWAS(frame, columns={"se": ""})), wide)


def test_p_values_too_small_for_a_double():
    frame = X.head(3).drop(columns="se").assign(beta=0.45, p=["1.7e-442", "0", "1e-9"], position=[1, 1, 1])
    found = harmonise_table(GWAS(frame, columns={"beta": "beta"}), Y.drop(columns="position"))
    np.testing.assert_allclose(found.table.beta_exposure / found.table.se_exposure, [45, 6.109], rtol=1e-3)
    assert list(found.dropped.variant) == ["rs102"]
    # Where there is a standard error, neither p = 0 nor its being served as 1 matters.
    for p in 0, 1:
        assert len(harmonise_table(X.assign(p=p), Y, p_threshold=5e-8).table) == len(X)


def test_linear_models_of_a_binary_trait():
    linear = Y.assign(beta=Y.beta * 0.02 * 0.98, se=Y.se * 0.02 * 0.98)
    expected, bolt = ivw(harmonise(X, Y)).estimate, render(linear, "bolt")
    neale = render(linear, "neale").assign(expected_case_minor_AC=lambda frame: 2 * frame.minor_AF * 2000)
    for data in harmonise(X, neale), harmonise(X, bolt, case_fraction=0.02):
        assert data.scale.outcome_scale == "log-odds"
        assert ivw(data).estimate == pytest.approx(expected)
    assert harmonise(X, bolt).scale.outcome_scale is None
    with pytest.raises(InputError, match="linear model"):
        harmonise(X, bolt, outcome_scale="log-odds")
    with pytest.raises(InputError, match="already"):
        harmonise(X, render(Y, "daner"), case_fraction=0.02)


def test_z_scores_are_converted_only_on_request():
    z = Y.beta / Y.se
    frame = render(Y, "metal").drop(columns=["Effect", "StdErr"]).assign(Weight=50_000, Zscore=z)
    with pytest.raises(InputError, match="--outcome-from-z"):
        harmonise_table(X, frame)
    table = harmonise_table(X, GWAS(frame, from_z=True)).table
    np.testing.assert_allclose(table.beta_outcome, z / np.sqrt(2 * Y.eaf * (1 - Y.eaf) * 50_000), rtol=1e-3)


def test_one_of_several_traits_must_be_chosen(tmp_path):
    ancestries = render(Y, "pan-ukb").assign(beta_AFR=0.1, se_AFR=0.1, low_confidence_AFR="true")
    stacked = pd.concat([render(Y, "twosamplemr"), render(X, "twosamplemr").assign(**{"id.outcome": "ieu-b"})])
    vcf = render(Y, "vcf").assign(other=render(X, "vcf")["ieu-a-2"])
    vcf.to_csv(tmp_path / "y.vcf", sep="\t", index=False)
    for source, trait in (ancestries, "EUR"), (stacked, "1"), (tmp_path / "y.vcf", "ieu-a-2"):
        with pytest.raises(InputError, match="several traits"):
            harmonise_table(X, source)
        with pytest.raises(InputError, match="trait 'nope'"):
            harmonise_table(X, GWAS(source, "nope"))
        assert_same(harmonise_table(X, GWAS(source, trait)))


@pytest.mark.parametrize(
    ("layout", "column", "value"),
    [
        ("plink2 linear", "ERRCODE", "UNFINISHED"),
        ("regenie", "EXTRA", "TEST_FAIL"),
        ("neale", "low_confidence_variant", "true"),
        ("pan-ukb", "low_confidence_EUR", "true"),
        ("catalog new", "hm_code", 14),
        ("fastgwa", "CONVERGE", 0),
        ("twosamplemr", "mr_keep.outcome", "FALSE"),
    ],
)
def test_rows_that_their_maker_disowns_are_dropped(layout, column, value):
    frame = render(Y, layout)
    frame.loc[2, column] = value
    assert list(harmonise_table(X, frame).dropped.variant) == ["rs103"]
    assert len(harmonise_table(frame, X).table) == len(X) - 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beta": "tall"}, "row 1, column 'beta': 'tall' is not a number"),
        ({"eaf": 35.0}, "column 'eaf': '35' is not a frequency"),
    ],
)
def test_bad_values_are_named(change, message):
    with pytest.raises(InputError, match=message):
        harmonise_table(X, Y.assign(**change))


@pytest.mark.parametrize(
    "header",
    [
        "SNP=variant A1=effect_allele A2=other_allele Z=z N=n",
        "SNP=variant SNPChr=chromosome SNPPos=position AssessedAllele=effect_allele OtherAllele=other_allele Zscore=z "
        "Gene=gene NrSamples=n",
    ],
    ids=["ldsc", "eQTLGen"],
)
def test_layouts_of_z_scores(header):
    x = X.assign(z=X.beta / X.se, n=30_000, gene="ENSG1")
    frame = pd.DataFrame({name: x[key] for name, key in (pair.split("=") for pair in header.split())})
    found = harmonise_table(frame, SWAPPED).table.sort_values("variant")
    np.testing.assert_allclose(found.beta_exposure, x.z / np.sqrt(2 * x.eaf * (1 - x.eaf) * (x.n + x.z**2)))


def test_a_raw_effect_stays_with_the_raw_alleles_beside_harmonised_ones():
    harmonised = SWAPPED[["effect_allele", "other_allele"]].assign(effect_allele_frequency=SWAPPED.eaf, beta=np.nan)
    raw = Y.drop(columns="eaf").join(harmonised.assign(rsid=Y.variant).add_prefix("hm_"))
    assert_same(harmonise_table(X, raw))


def test_a_third_allele_is_not_taken_for_the_other_strand():
    x = X.assign(effect_allele="G", other_allele="A")
    y = render(Y.assign(effect_allele=["C"] + ["G"] * 23, other_allele="A"), "mvp")
    assert list(harmonise_table(x, y).dropped.variant) == [X.variant[0]]


def test_palindromes_in_a_forward_strand_layout_follow_the_other_variants():
    letters = {"effect_allele": X.effect_allele.mask(X.index == 0, "A")}
    letters["other_allele"] = X.other_allele.mask(X.index == 0, "T")
    x, y = render(X.assign(**letters), "gtex"), Y.assign(**letters)
    assert harmonise_table(x, y).dropped.empty
    for doubtful in recode(y, flip=y.index % 4 == 1), y[:4]:
        assert harmonise_table(x, doubtful).dropped.reason.str.contains("palindromic").sum() == 1


def test_a_refusal_names_all_that_is_missing_with_options_that_work(tmp_path, run):
    X.to_csv(tmp_path / "x.csv", index=False)
    odd = {"variant": "lead_marker_code", "effect_allele": "A1", "other_allele": "A2", "beta": "joint_coef"}
    frame = Y.drop(columns=["chromosome", "position"]).rename(columns=odd | {"se": "joint_error"})
    frame.to_csv(tmp_path / "y.csv", index=False)
    with pytest.raises(InputError) as refusal:
        harmonise(X, tmp_path / "y.csv")
    advice = str(refusal.value).partition("on the command line, give ")[2].split(" or ")[0]
    files = ["--exposure", tmp_path / "x.csv", "--outcome", tmp_path / "y.csv"]
    assert run("harmonise", *files, *advice.split(), "--out", tmp_path / "out.tsv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.tsv", sep="\t").beta_outcome, Y.beta, rtol=1e-5)
