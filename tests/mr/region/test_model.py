import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import bayesmr as bmr
from bayesmr.mr.region.arrays import OWN_DIRECT_CHANCE
from bayesmr.simulate import gene_region
from tests.posteriors import Reference, assert_reports, at_many_points
from tests.regions import plain_region, read, small_region


def effect_of(files, **options):
    return bmr.RegionModel(read(files, **options)).sample(integrator="importance").estimates.loc["effect"]


@pytest.fixture(scope="module")
def neighbour():
    return gene_region((20, 12), caused=0, direct=9, random_seed=1)


@pytest.mark.parametrize(("direct", "rho"), [(0, 0.0), (5.5, 0.3), (9, 0.0)])
def test_the_sampled_configurations_stand_for_them_all(direct, rho):
    """Against every configuration with up to two direct variants. At 5.5 the data can't say whether there is one."""
    model = small_region((8,), caused=3, direct=direct, direct_r2=(0.2, 0.7), rho=rho, random_seed=2)
    (signal,) = model._map.traits["exposure"].signals
    listed = [
        (
            np.log(chance) + sum(np.log(OWN_DIRECT_CHANCE if k == causal else 1e-4) for k in direct),
            [causal],
            list(direct),
        )
        for causal, chance in enumerate(signal.probabilities)
        for size in range(3 * (chance > 1e-5))
        for direct in combinations(range(10), size)
    ]
    grid = np.linspace(-1.2, 1.2, 801)
    (log_likelihood,) = at_many_points(plain_region(model, listed), "outcome")({"effect": grid})
    assert_reports(
        model.sample(), "effect", Reference.of_grid(grid, log_likelihood + model.priors["effect"].log_density(grid))
    )


def test_a_neighbours_effect_is_not_taken_for_the_exposures(neighbour):
    model = bmr.RegionModel(read(neighbour))
    for fit in (model.sample(), model.mle()):
        own, ratio = fit.compare().iloc[0], fit.compare().loc["Lead variant's ratio"]
        assert own.lower < 0 < own.upper and ratio.lower * ratio.upper > 0
        assert fit.colocalisation["h3"] > 0.9 and "distinct" in fit.verdict["Colocalisation"].text
        assert fit.verdict["Direct effects"].level == "warning" and fit.variants().pip_direct.sum() > 0.99
        assert set(neighbour.causal) <= set(fit.credible_sets().loc["exposure"].index.get_level_values("variant"))


def test_one_shared_signal_gives_its_ratio_and_a_caveat():
    fit = bmr.RegionModel(read(gene_region(caused=8, random_seed=1))).sample()
    own, ratio = fit.compare().iloc[0], fit.compare().iloc[1]
    assert own.estimate == pytest.approx(ratio.estimate, abs=0.3 * ratio.se) and own.upper - own.lower < 5.5 * ratio.se
    assert "can't separate cause from pleiotropy" in fit.verdict["Single signal"].text


def test_huge_signals_and_a_small_panel_spawn_no_false_ones():
    for seed in range(4):
        files = gene_region((100, 40), caused=60, panel=150, random_seed=seed)
        fit = bmr.RegionModel(read(files)).sample(integrator="importance")
        assert len(fit.signals().loc["exposure"]) <= 2
        assert fit.estimates.estimate["effect"] == pytest.approx(files.effect, rel=0.08)


def test_order_coding_and_units_change_nothing(neighbour):
    swapped = np.arange(len(neighbour.outcome)) % 3 == 0
    recoded = []
    for table in (
        neighbour.exposure.copy(),
        neighbour.outcome.assign(beta=lambda x: 50 * x.beta, se=lambda x: 50 * x.se),
    ):
        table.loc[swapped, ["effect_allele", "other_allele"]] = ["G", "A"]
        table = table.assign(
            beta=np.where(swapped, -1, 1) * table.beta, eaf=np.where(swapped, 1 - table.eaf, table.eaf)
        )
        recoded.append(table.sample(frac=1, random_state=1))
    usual, again = effect_of(neighbour), effect_of(replace(neighbour, exposure=recoded[0], outcome=recoded[1]))
    assert list(again / 50) == pytest.approx(list(usual), abs=0.15 * usual.se)


def test_a_region_without_an_instrument_fails_its_verdict():
    fit = bmr.RegionModel(read(gene_region((0.1,), caused=0, random_seed=1))).sample(integrator="importance")
    assert fit.verdict["Instrument strength"].level == "failed"


def test_a_screen_takes_regions_with_their_ld(neighbour):
    row = bmr.screen({"gene": read(neighbour)}).loc["gene"]
    assert list(row[["estimate", "se", "lower", "upper"]]) == list(effect_of(neighbour)) and row["h3"] > 0.9


def test_a_panel_is_needed(neighbour):
    with pytest.raises(bmr.InputError, match="--reference"):
        bmr.RegionModel(bmr.read_region(neighbour.exposure, neighbour.outcome, neighbour.region))


def test_the_command_models_the_whole_region_unless_told_to_choose_instruments(neighbour, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    neighbour.write(tmp_path)
    files = ["--exposure", "exposure.tsv", "--outcome", "outcome.tsv", "--region", neighbour.region, "--json"]

    def answer(command, *options):
        return json.loads(run(command, *files, *options).stdout)

    whole = answer("mr", "--reference", "panel", "--save", "fit.nc")
    assert whole["n"] == 200 and whole["estimates"]["effect"]["lower"] < 0 < whole["estimates"]["effect"]["upper"]
    assert whole["colocalisation"] == answer("coloc", "--reference", "panel")["colocalisation"]
    assert bmr.load("fit.nc").colocalisation.to_dict() == whole["colocalisation"]
    for options in (["--reference", "panel", "--clump-r2", "0.3"], []):
        chosen = answer("mr", "--mle", *options)
        assert chosen["n"] < 50 and chosen["verdict"]["level"] == "failed"
