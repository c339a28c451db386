from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from bayesmr.errors import InputError
from bayesmr.heritability.animal.model import AnimalModel
from bayesmr.heritability.cohort.grm_summary import summarise_grm


def h2(*arguments, **options):
    return AnimalModel(*arguments, **options).mle().estimates.estimate.h2


def test_everyone_is_analysed_or_accounted_for(small):
    trait, covariates = small.trait.iloc[5:].copy(), small.covariates.copy()
    trait.iloc[:3], covariates.iloc[[6, 20], 0], covariates.iloc[21, 1] = np.nan, np.nan, None
    fit = AnimalModel(small.grm, trait, covariates=covariates, remove=small.grm.people[298:]).mle()
    people = fit.dropped.query("kind == 'person'")
    assert people.reason.value_counts().to_dict() == {
        "no value of height": 8,
        "in the list to remove": 2,
        "no value of age": 1,
        "no value of site": 1,
    }
    assert sorted([*people.id, *map(" ".join, fit.genetic_values.index)]) == sorted(small.grm.people.labels)
    kept = small.trait.index.isin(fit.genetic_values.index)
    alone = h2(small.matrix[kept][:, kept], small.trait[kept].to_numpy(), covariates=small.design[kept, 1:])
    assert fit.n == 288 and fit.estimates.estimate.h2 == pytest.approx(alone, abs=1e-6)


def test_redundant_covariates_are_named_and_change_nothing(small):
    padded = small.covariates.assign(constant=7.0, months=12 * small.covariates.age + 3, country="uk")
    fit = AnimalModel(small.grm, small.trait, covariates=padded).mle()
    assert any("'constant', 'months', 'country'" in warning for warning in fit.warnings)
    assert fit.estimates.estimate.h2 == pytest.approx(h2(small.grm, small.trait, covariates=small.covariates))


def test_levels_that_look_alike_are_merged_or_pointed_out(small):
    site = small.covariates.site.map({"a": "St Ives", "b": "Malm\u00f6", "c": "York"})
    retyped = site.copy()
    retyped.iloc[:50] = site.iloc[:50].str.normalize("NFD").str.replace(" ", "\u00a0")
    assert h2(small.grm, small.trait, factors=retyped) == h2(small.grm, small.trait, factors=site)
    retyped.iloc[0] = "york."
    assert "'York', 'york.'" in AnimalModel(small.grm, small.trait, factors=retyped).mle().warnings[0]


def test_files_frames_and_arrays_agree(small, save):
    files = {"covariates": save("age.txt", small.covariates.age), "factors": save("site.txt", small.covariates.site)}
    expected = h2(small.matrix, small.trait.to_numpy(), covariates=small.design[:, 1:])
    assert h2(small.prefix, save("y.phen", small.trait), **files) == pytest.approx(expected)
    assert h2(small.grm, small.trait.droplevel("FID"), covariates=small.covariates) == pytest.approx(expected)


def test_unusable_input_is_named(small):
    cases = [
        ({"covariates": small.covariates.astype(str).replace({str(small.covariates.age.iloc[4]): "4o"})}, "'4o'"),
        ({"factors": small.covariates.age}, r"'age' has 300 levels.*--qcovar"),
        ({"covariates": small.trait}, "explain all of height"),
        ({"covariates": np.ones(7)}, "300 genotyped people"),
        ({"covariates": np.eye(300)}, "Use fewer covariates"),
        ({"keep": small.grm.people[:4]}, "Only 4 people"),
        ({"prevalence": 0.1}, "must hold cases and controls"),
    ]
    for options, message in cases:
        with pytest.raises(InputError, match=message):
            AnimalModel(small.grm, small.trait, **options)
    with pytest.raises(InputError, match="same value"):
        AnimalModel(small.grm, small.trait * 0 + 5)


def test_a_code_for_missing_among_measurements_is_pointed_out(small):
    trait = small.trait.copy()
    trait.iloc[:20] = -77
    assert any("= -77" in warning for warning in AnimalModel(small.grm, trait).mle().warnings)


def test_an_outlying_diagonal_in_a_ready_made_grm_is_noted_without_an_id(small):
    matrix = small.matrix.copy()
    matrix[7, 7] = 19
    text = " ".join(AnimalModel(matrix, small.trait.to_numpy()).mle().notes)
    assert "1 person has a diagonal far above" in text and "up to 19." in text and "7 7" not in text


def test_close_relatives_are_counted(families, small):
    assert AnimalModel(families.grm, families.trait).mle().details["close_pairs"] == 120 * 10
    assert AnimalModel(small.grm, small.trait).mle().details["close_pairs"] == 0


def test_grm_summary_matches_direct_calculation(small):
    cases = np.arange(300) % 3 == 0
    summary = summarise_grm(small.grm.matrix, {"cases": cases, "controls": ~cases})
    expected = {
        ("diagonal", "controls"): small.matrix.diagonal()[~cases],
        ("off-diagonal", "cases"): small.matrix[cases][:, cases][np.tril_indices(100, -1)],
        ("off-diagonal", "cases and controls"): small.matrix[cases][:, ~cases].ravel(),
    }
    moments = summary["grm_summary"].set_index(["part", "group"])
    for key, values in expected.items():
        np.testing.assert_allclose(moments.loc[key], [len(values), values.mean(), values.std()], rtol=1e-4)
    pd.testing.assert_series_equal(
        summary["grm_histograms"].groupby(["part", "group"]).share.sum(),
        pd.Series(1.0, moments.index, name="share").sort_index(),
    )


def test_an_array_beside_a_frame_in_another_order_is_pointed_out(small):
    age = np.random.default_rng(1).normal(size=len(small.trait))
    for trait, expected in ((small.trait, False), (small.trait[::-1], True)):
        warnings = AnimalModel(small.grm, trait, covariates=age).mle().warnings
        assert any("another order" in warning for warning in warnings) == expected


def test_masked_values_are_missing(small):
    masked = np.ma.masked_array(small.trait.to_numpy(), np.arange(len(small.trait)) < 7)
    assert AnimalModel(small.grm, masked).mle().n == len(masked) - 7


def test_every_model_warns_of_relatives(families):
    traits = np.column_stack([families.trait, np.random.default_rng(1).normal(size=len(families.trait))])
    assert any("close relatives" in warning for warning in bmr.BivariateModel(families.grm, traits).mle().warnings)


def test_components_weigh_grms_from_files_by_their_snps(tmp_path):
    cohort = bmr.simulate.simulate_cohort(200, 1000, random_seed=1)
    grms = bmr.partition_grms(cohort.genotypes, np.arange(1000) < 50)
    for name, grm in grms.items():
        bmr.write_grm(grm, tmp_path / name)
    read = {name: bmr.read_grm(tmp_path / name) for name in grms}
    first, second = (bmr.PartitionModel(each, cohort.phenotype, pcs=5).mle().estimates for each in (grms, read))
    assert second.estimate.h2 == pytest.approx(first.estimate.h2, abs=1e-3)


def test_the_unconstrained_estimate_may_pass_one(small):
    values, vectors = np.linalg.eigh(small.matrix)
    model = AnimalModel(small.grm, vectors @ (values.clip(0) * np.random.default_rng(1).normal(size=len(values))))
    free = model.mle(constrained=False).estimates.estimate.h2
    assert free > 1 and model.mle().details["h2_unconstrained"] == pytest.approx(free, abs=1e-3)


def test_two_values_are_on_the_observed_scale_unless_called_quantitative(small):
    litters = 1 + (small.trait > small.trait.median())
    assert AnimalModel(small.grm, litters).details["scale"] == "observed"
    assert AnimalModel(small.grm, litters, trait_type="quantitative").details["scale"] == "quantitative"


def test_a_grm_that_was_adjusted_beforehand_is_recorded_as_such(small):
    assert "adjusted" not in AnimalModel(small.grm, small.trait).details
    assert AnimalModel(replace(small.grm, adjusted=True), small.trait).details["adjusted"]
