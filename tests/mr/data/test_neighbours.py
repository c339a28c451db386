import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesmr as bmr
from bayesmr.cli.main import main
from bayesmr.errors import InputError
from bayesmr.simulate.cohort import simulate_cohort

# Twelve variants far apart, and at the first one's locus a weaker neighbour and another 400 kb away.
PLACES = [(1 + n // 2, 5_000_000 + 2_000_000 * (n % 2)) for n in range(12)] + [(1, 5_020_000), (1, 5_400_000)]
NEIGHBOURS = ["rs12", "rs13"]


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(PLACES, columns=["chr", "pos"]).assign(effect_allele="A", other_allele="G")
    x = np.linspace(0.2, 0.07, len(frame)) * rng.choice([-1, 1], len(frame))
    frame = frame.assign(beta_exposure=x, se_exposure=0.01, beta_outcome=rng.normal(0.3 * x, 0.01), se_outcome=0.01)
    return frame.assign(variant="rs" + frame.index.astype("str"))


def gwas(table, side):
    own = table.rename(columns={f"beta_{side}": "beta", f"se_{side}": "se"})
    return own[["variant", "chr", "pos", "effect_allele", "other_allele", "beta", "se"]]


def sides(table):
    return gwas(table, "exposure"), gwas(table, "outcome")


def run(command):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 0, result.output
    return result.stdout


SPELLINGS = {
    "columns": lambda t: t,
    "two spellings": lambda t: t.assign(chr=t.chr.astype("str").mask(t.index > 11, "chr1")),
    "TwoSampleMR": lambda t: t.rename(columns={"chr": "chr.exposure", "pos": "pos.exposure", "variant": "SNP"}),
    "the outcome's": lambda t: t.rename(columns={"chr": "chr.outcome", "pos": "pos.outcome"}),
    "names": lambda t: t.assign(variant_id=[f"chr{c}_{p}_G_A_b38" for c, p in PLACES]).drop(columns=["chr", "pos"]),
    "one cell": lambda t: t.assign(pos=[f"{c}:{p}" for c, p in PLACES]).drop(columns="chr"),
    "shuffled": lambda t: t.sample(frac=1, random_state=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_crowded_locus_keeps_its_strongest_variant(table, spelling):
    given = SPELLINGS[spelling](table)
    data = bmr.read_mr(given)
    assert sorted(data.dropped.variant) == NEIGHBOURS and len(data) == 12 and "--independent" in data.warnings[0]
    for options in {"independent": True}, {"ld": np.eye(14)}:
        assert len(bmr.read_mr(given, **options)) == 14


def test_a_region_counts_as_one_signal(table):
    region = table.assign(chr=1, pos=10**6 + 90_000 * table.index)
    for given in region, region.drop(columns="chr"):
        assert list(bmr.read_mr(given).table.variant) == ["rs0"]


def test_what_shows_no_neighbours_is_left_alone(table):
    bare = table.drop(columns=["chr", "pos"])
    labelled = bare.assign(variant=[f"x_{n}" for n in range(1, 15)])
    for given in bare, labelled, table.assign(pos=0), table.drop(index=12), table.assign(chr=table.index + 1):
        assert bmr.read_mr(given).dropped.empty


def test_a_published_list_is_left_alone(shared):
    data = bmr.read_mr(shared / "mr/data/bmi_chd_harmonised.tsv")
    assert not data.dropped.reason.str.contains("LD").any()


def test_several_exposures_keep_the_strongest_for_any(table):
    table = table.assign(beta_other=np.where(table.index == 12, 0.5, 0.02 * (table.index % 3 - 1)), se_other=0.01)
    assert sorted(bmr.read_multivariable(table).dropped.variant) == ["rs0", "rs13"]
    assert len(bmr.read_multivariable(table, independent=True)) == 14
    files = {"a": gwas(table, "exposure"), "b": gwas(table, "other")}, gwas(table, "outcome")
    with pytest.raises(InputError, match="--independent"):
        bmr.read_multivariable(bmr.harmonise_table(*files, clump=False))
    assert len(bmr.read_multivariable(bmr.harmonise_table(*files, clump=False, independent=True))) == 14


def test_lists_are_thinned_and_no_clump_is_refused(table):
    assert sorted(bmr.harmonise(*sides(table)).dropped.variant) == NEIGHBOURS
    with pytest.raises(InputError, match=r"rs0, rs12.*--independent"):
        bmr.harmonise(*sides(table), clump=False)
    for options in {"independent": True}, {"independent": True, "clump": False}, {"ld": np.eye(14)}:
        assert len(bmr.harmonise(*sides(table), **options)) == 14
    assert len(bmr.harmonise(*sides(table.assign(chr=1, pos=table.index + 1)), independent=True)) == 14


def test_what_a_panel_showed_travels_with_the_written_table(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_cohort(400, 880, random_seed=1).write("panel")
    chosen = pd.read_csv("panel.bim", sep=r"\s+", header=None).loc[[0, 1, 12, 25, *range(100, 600, 50)]]
    table = table.assign(chr=chosen[0].to_numpy(), variant=chosen[1].to_numpy(), pos=chosen[3].to_numpy())
    table.loc[13, ["variant", "chr", "pos"]] = "not_in_panel", table.chr[12], table.pos[12] + 7
    for name, frame in zip("xy", sides(table), strict=True):
        frame.to_csv(f"{name}.tsv", sep="\t", index=False)
    command = "harmonise --exposure x.tsv --outcome y.tsv --reference panel --out h.tsv"
    run(f"{command} --clump-r2 0.01")
    clumped = bmr.read_mr("h.tsv")
    assert clumped.dropped.empty and len(clumped) >= 10 and "not_in_panel" not in set(clumped.table.variant)
    assert len(bmr.read_mr(pd.read_csv("h.tsv", sep="\t").drop(columns="clump_r2"))) < len(clumped)
    run(f"{command} --no-clump")
    np.testing.assert_array_equal(bmr.read_mr("h.tsv").ld, bmr.read_mr("h.tsv", ld="h.ld.tsv").ld)
    assert bmr.read_mr("h.tsv").ld[0, 1] > 0.5 and bmr.read_mr("h.tsv", independent=True).ld is None
    (tmp_path / "h.ld.tsv").unlink()
    assert len(bmr.read_mr("h.tsv")) == table.chr[:13].nunique()


def test_commands_thin_each_group(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat([table.assign(pair="a"), table[1:].assign(pair="b")]).to_csv("t.tsv", sep="\t", index=False)
    for option, sizes in ("", [12, 13]), ("--independent", [14, 13]):
        printed = run(f"mr t.tsv --by pair --mle --json {option}")
        run(f"screen t.tsv --by pair --mle --out out.csv {option}")
        assert [json.loads(line)["n"] for line in printed.splitlines()] == list(pd.read_csv("out.csv").n) == sizes


def test_a_screen_of_data_keeps_each_ones_ld_and_rho(table, tmp_path):
    ld = (-0.5) ** np.abs(np.subtract.outer(range(14), range(14)))
    pairs = {"ld": bmr.read_mr(table, ld=ld), "rho": bmr.read_mr(table, rho=0.4), "plain": bmr.read_mr(table)}
    alone = [bmr.MRModel(data).mle().estimates.iloc[0, 0] for data in pairs.values()]
    results = bmr.screen(pairs, mle=True, checkpoint=tmp_path / "log")
    assert list(results.index) == list(pairs) and len(set(alone)) == 3
    np.testing.assert_allclose(results.estimate, alone)
    changed = bmr.screen([bmr.read_mr(table, ld=np.eye(14)), pairs["rho"]], mle=True, checkpoint=tmp_path / "log")
    assert list(changed.estimate == results.estimate[:2].to_numpy()) == [False, True]
    for source, options in (pairs, {"rho": 0.1}), (pairs, {"by": "pair"}), ([table], {}), ([], {}), (pairs["ld"], {}):
        with pytest.raises(InputError):
            bmr.screen(source, **options)
