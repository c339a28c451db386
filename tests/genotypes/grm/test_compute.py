import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from bayesmr.errors import InputError
from bayesmr.genotypes.grm import compute
from bayesmr.genotypes.grm.adjustment import adjust_grm
from bayesmr.genotypes.grm.blocks import PairBlock, block_sums
from bayesmr.genotypes.grm.chunks import read_chunks
from bayesmr.genotypes.grm.compute import compute_grm
from bayesmr.genotypes.grm.files import read_grm
from bayesmr.genotypes.grm.implicit import implicit_grm
from bayesmr.genotypes.grm.partitions import merge_grms, nested_grms, partition_grms
from bayesmr.genotypes.grm.pca import principal_components
from bayesmr.genotypes.io.sources import open_genotypes
from bayesmr.genotypes.kernels.byte_weights import quantise_weights
from bayesmr.simulate.cohort import simulate_cohort


def random_dosages(seed, people, snps, missing=0.0, rarest=0.02):
    rng = np.random.default_rng(seed)
    dosages = rng.binomial(2, rng.uniform(rarest, 1 - rarest, snps), (people, snps)).astype(float)
    dosages[rng.random(dosages.shape) < missing] = np.nan
    return dosages


def assert_matches(grm, expected, tolerance=1e-5):
    matrix, counts = expected
    np.testing.assert_allclose(grm.matrix, matrix, atol=tolerance, rtol=1e-6)
    np.testing.assert_array_equal(grm.pair_counts, counts[np.tril_indices(len(counts))])


@pytest.mark.parametrize("diagonal", ["standard", "yang"])
@pytest.mark.parametrize("missing", [0, 0.03, 0.3])
def test_equals_equation_8(route, naive_grm, diagonal, missing):
    dosages = random_dosages(1, 601, 2500, missing, rarest=0)
    assert_matches(compute_grm(dosages, diagonal=diagonal), naive_grm(dosages, diagonal=diagonal))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 999), st.integers(2, 220), st.integers(1, 300), st.sampled_from([0, 0.01, 0.15, 0.7]), st.booleans()
)
def test_any_shape_and_subset(naive_grm, seed, people, snps, missing, in_bytes):
    dosages = random_dosages(seed, people, snps, missing)
    dosages[:2, 0] = 0, 1
    keep = np.random.default_rng(seed).random(people) < 0.7
    keep[:2] = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compute, "_SMALL_CALLS", 1 if in_bytes else 1e9)
        grm = compute_grm(dosages, maf=0, keep=np.flatnonzero(keep))
    assert_matches(grm, naive_grm(dosages[keep], maf=0))
    assert grm.snps + grm.left_out.count("maf") == snps
    assert len(grm) + grm.left_out.count("keep") == people


@pytest.mark.parametrize("kind", ["copies", "inbred twins", "rare"])
def test_bytes_neither_overflow_nor_lose_precision(route, naive_grm, kind):
    dosages = random_dosages(2, 120, 12000, 0.002)
    if kind == "copies":
        dosages = np.tile(dosages[:, :60], 200)
    elif kind == "inbred twins":
        dosages = np.repeat(np.array([[2.0], [0.0], [0.0]]), 40, axis=0) * np.ones(12000)
    else:
        dosages[:, :6000] = 0
        dosages[:2, :6000] = np.random.default_rng(2).integers(3, size=6000)
    assert_matches(compute_grm(dosages, maf=0), naive_grm(dosages, maf=0))


def test_groups_hold_each_snp_once_near_its_weight():
    p = np.random.default_rng(3).uniform(0.001, 0.5, 20000)
    weights = 1 / (2 * p * (1 - p))
    quantised = quantise_weights(weights)
    used = quantised.multiples > 0
    assert sorted(quantised.snps[used]) == list(range(len(p)))
    np.testing.assert_allclose(quantised.rounded[used], weights[quantised.snps[used]], rtol=3e-4)
    assert quantised.multiples.max() <= 127
    assert np.diff(quantised.steps).max() <= 64


def test_chunks_of_calls_and_of_dosages_add_up(route, naive_grm, monkeypatch):
    monkeypatch.setattr(compute, "_CHUNK_SNPS", 150)
    monkeypatch.setattr("bayesmr.genotypes.io.dataset._CHUNK_CELLS", 100 * 50)
    dosages = random_dosages(4, 100, 700, 0.01)
    dosages[:, :200] = np.nan_to_num(dosages[:, :200])
    assert_matches(compute_grm(dosages), naive_grm(dosages))
    dosages[:, 400:450] *= 0.9
    assert_matches(compute_grm(dosages), naive_grm(dosages))


def test_workers_do_not_change_the_result(route):
    dosages = random_dosages(5, 700, 500, 0.01)
    np.testing.assert_array_equal(compute_grm(dosages, workers=1).matrix, compute_grm(dosages, workers=3).matrix)


def test_other_processors_and_an_unwritable_cache(bfile, cohort, naive_grm, tmp_path):
    code = (
        "import sys, numpy, numba.core.caching as caching\n"
        "caching.CacheImpl._locator_classes = []\n"
        "from bayesmr.genotypes.grm.implicit import implicit_grm\n"
        "from bayesmr.genotypes.kernels.simd import has_avx2\n"
        "assert not has_avx2()\n"
        "numpy.save(sys.argv[2], implicit_grm(sys.argv[1]) @ numpy.eye(203))\n"
        "assert not {'pymc', 'pytensor', 'xarray', 'arviz', 'scipy.stats'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, bfile, tmp_path / "out.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), naive_grm(cohort.genotypes.dosages())[0], atol=2e-3)


def test_a_worker_without_avx2_can_take_a_block_planned_for_bytes(bfile, tmp_path):
    genotypes = open_genotypes(bfile)
    chunk = next(read_chunks(genotypes, 1000)).without_rare(0.01)
    weights = quantise_weights(1 / (2 * chunk.frequency * (1 - chunk.frequency)))
    block = PairBlock(chunk, weights, np.arange(100), np.arange(100, 200), "standard")
    code = (
        "import pickle, sys, numpy\n"
        "from bayesmr.genotypes.grm.blocks import block_sums\n"
        "numpy.save(sys.argv[1], block_sums(pickle.load(sys.stdin.buffer))[0])"
    )
    command, settings = [sys.executable, "-c", code, tmp_path / "out.npy"], os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run(command, input=pickle.dumps(block), env=settings, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), block_sums(block)[0], atol=2e-3)


def test_monomorphic_and_uncalled_snps_are_not_counted(route):
    dosages = random_dosages(6, 50, 100, rarest=0.2)
    padded = np.column_stack([dosages, np.zeros((50, 30)), np.full((50, 5), np.nan), np.full((50, 5), 2)])
    grm = compute_grm(padded, maf=0)
    np.testing.assert_allclose(grm.matrix, compute_grm(dosages, maf=0).matrix, atol=1e-6)
    assert grm.left_out.lines() == ["40 SNPs: no variation"]


def test_rare_alleles_are_left_out_or_their_carrier_named():
    dosages = np.column_stack([random_dosages(7, 200, 300, rarest=0.1), np.zeros((200, 30))])
    dosages[3, 300:] = 1
    assert compute_grm(dosages).matrix[3, 3] < 1.3
    assert not compute_grm(dosages).notes
    assert "p3 p3 (1" in compute_grm(dosages, maf=0, ids=[f"p{n}" for n in range(200)]).notes[0]


@pytest.mark.parametrize(
    ("names", "options", "kept"),
    [
        (range(1, 27), {}, 26),
        (range(1, 30), {}, 29),
        (range(1, 24), {}, 22),
        (range(1, 24), {"autosomes": 23}, 23),
        (range(1, 21), {"autosomes": 19}, 19),
        ([*range(1, 23), 23, 25, 26], {}, 22),
        ([*range(1, 24), "X"], {}, 23),
        (["chr1", "Chr02", "chrX", "chrM", "y", "0"], {}, 2),
        (["2L", "2R", "scaffold_7", "Z", "W"], {}, 3),
        (["0"], {}, 1),
        (["chr1", "chr2", "chr3", "chr4", "chrX"], {"chromosomes": "1-2,x"}, 3),
    ],
)
def test_chromosomes_of_any_species(write_plink, tmp_path, names, options, kept):
    prefix = write_plink(tmp_path / "s", random_dosages(8, 40, 5 * len(names), rarest=0.3), np.repeat(names, 5), "NA")
    grm = compute_grm(prefix, **options)
    assert grm.snps == 5 * kept
    assert len(grm.left_out.table()) == 5 * (len(names) - kept)


def test_plinks_numbers_for_human_sex_chromosomes_are_recognised(write_plink, tmp_path):
    dosages, chromosomes = random_dosages(9, 40, 130, rarest=0.3), np.repeat(range(1, 27), 5)
    dosages[:, chromosomes == 24] = 2 * (dosages[:, chromosomes == 24] > 1)
    grm = compute_grm(write_plink(tmp_path / "s", dosages, chromosomes))
    assert grm.snps == 110
    assert "--autosomes" in str(grm.left_out)


def test_lists_of_people_and_snps(bfile, cohort, naive_grm, tmp_path):
    (tmp_path / "keep").write_text("".join(f"F{n} I{n}\n" for n in range(100)))
    (tmp_path / "snps").write_text("".join(f"rs{n}\n" for n in range(1, 301)))
    grm = compute_grm(bfile, keep=tmp_path / "keep", remove=["I0", "I150"], extract=tmp_path / "snps", exclude=["rs1"])
    assert_matches(grm, naive_grm(cohort.genotypes.dosages()[1:100, 1:300]))
    assert [grm.left_out.count(step) for step in ("keep", "remove", "extract", "exclude")] == [103, 1, 300, 1]
    (tmp_path / "empty").touch()
    assert not compute_grm(bfile, remove=tmp_path / "empty", exclude=tmp_path / "empty").left_out.lines()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 0.6}, "between 0 and 0.5"),
        ({"diagonal": "gcta"}, "standard, yang"),
        ({"chromosomes": "30"}, "no chromosome '30'"),
        ({"extract": ["1:55"]}, "None of the listed SNPs"),
        ({"keep": ["I1"]}, "No two people are left"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_bad_options(bfile, options, message):
    with pytest.raises(InputError, match=message):
        compute_grm(bfile, **options)


def test_against_plink(bfile, peer, run, tmp_path):
    peer("plink1.9", "--bfile", bfile, "--maf", 0.01, "--make-grm-bin", "ibc3", "--out", tmp_path / "theirs")
    assert run("grm", "--bfile", bfile, "--out", tmp_path / "ours", "--diagonal", "yang", "--pcs", 2).exit_code == 0
    ours, theirs = read_grm(tmp_path / "ours"), read_grm(tmp_path / "theirs")
    np.testing.assert_allclose(ours.matrix, theirs.matrix, atol=1e-5)
    np.testing.assert_array_equal(ours.pair_counts, theirs.pair_counts)
    assert ours.people == theirs.people
    assert list(pd.read_csv(tmp_path / "ours.eigenvec", sep="\t").columns) == ["FID", "IID", "PC1", "PC2"]
    for name in ("ours", "theirs"):
        peer("plink1.9", "--grm-bin", tmp_path / name, "--rel-cutoff", 0.25, "--out", tmp_path / f"{name}-cut")
    assert (tmp_path / "ours-cut.grm.id").read_text() == (tmp_path / "theirs-cut.grm.id").read_text()


def test_against_gcta(public_set):
    prefix, _, answers = public_set
    grm = compute_grm(prefix, maf=0)
    ours = {
        "gcta_default": grm,
        "gcta_maf01": compute_grm(prefix),
        "gcta_adj0": adjust_grm(grm).grm,
        "plink19_ibc3_paper_diagonal": compute_grm(prefix, maf=0, diagonal="yang"),
    }
    for name, found in ours.items():
        for pair, value in answers["grm"][name]["entries_0based"].items():
            assert found.matrix[tuple(map(int, pair.split(",")))] == pytest.approx(value, abs=1e-5)
    if "pca" in answers:
        np.testing.assert_allclose(principal_components(grm, 10).eigenvalues, answers["pca"]["eigenvalues"], rtol=2e-5)


@pytest.mark.parametrize("people", [100, 600])
def test_principal_components(people):
    grm = compute_grm(random_dosages(10, people, 400))
    values, vectors = np.linalg.eigh(grm.matrix.astype(float))
    found = principal_components(grm, 5)
    np.testing.assert_allclose(found.eigenvalues, values[:-6:-1], rtol=1e-5)
    np.testing.assert_allclose(abs((found.scores.to_numpy() * vectors[:, :-6:-1]).sum(axis=0)), 1, atol=1e-4)


def test_adjustment_follows_its_formula_and_needs_ld(cohort, naive_grm):
    matrix, counts = naive_grm(cohort.genotypes.dosages())
    off, own = matrix[np.tril_indices(len(matrix), -1)].var(ddof=1), matrix.diagonal()
    expected = matrix * (1 - (1e-4 + 1 / counts) / off)
    np.fill_diagonal(expected, 1 + (own - 1) * (1 - (1e-4 + 1 / counts.diagonal()) / own.var(ddof=1)))
    adjusted = adjust_grm(compute_grm(cohort.genotypes), 1e-4)
    assert_matches(adjusted.grm, (expected, counts))
    assert adjusted.factor == pytest.approx(1 - (1e-4 + 1 / counts.mean()) / off, abs=1e-3)
    with pytest.raises(InputError, match="already adjusted"):
        adjust_grm(replace(adjusted.grm, notes=()).subset(np.arange(100)))
    with pytest.raises(InputError, match=r"beta = -?0\.0"):
        adjust_grm(compute_grm(random_dosages(11, 200, 300)))


def test_nested_grms_equal_separate_ones(cohort, naive_grm):
    dosages = cohort.genotypes.dosages()
    missing = np.isnan(dosages).sum(axis=0)
    nested = list(nested_grms(cohort.genotypes, most_missing=(200, 20, 1, 0, -1), maf=(0.01, 0.2)))
    assert len(nested) == 10
    for each in nested:
        if each.most_missing < 0:
            assert each.grm is None
            continue
        assert_matches(each.grm, naive_grm(dosages[:, missing <= each.most_missing], maf=each.maf))
        assert each.grm.snps + len(each.grm.left_out.table()) == 600


@pytest.mark.parametrize(("by", "groups"), [("chromosome", 22), ("maf", 6), (np.arange(600) % 3, 3)])
def test_partitions_merge_into_the_whole(cohort, naive_grm, by, groups):
    parts = list(partition_grms(cohort.genotypes, by).values())
    assert len(parts) == groups
    assert_matches(merge_grms(parts), naive_grm(cohort.genotypes.dosages()))


def test_a_chromosome_can_be_taken_out_again(cohort, naive_grm):
    genotypes = cohort.genotypes
    rest = merge_grms([compute_grm(genotypes)], without=[partition_grms(genotypes)["chr6"]])
    assert_matches(rest, naive_grm(genotypes.dosages((genotypes.variants["chromosome"] != "6").to_numpy())))


@pytest.mark.parametrize("diagonal", ["standard", "yang"])
@pytest.mark.parametrize("kind", ["file", "dosages"])
def test_products_without_a_grm(tmp_path, diagonal, kind):
    cohort = simulate_cohort(1001, 2300, random_seed=2)
    cohort.write(tmp_path / "c")
    source = tmp_path / "c" if kind == "file" else cohort.genotypes.dosages() * 0.9
    grm, implicit = (make(source, diagonal=diagonal, maf=0.1) for make in (compute_grm, implicit_grm))
    vectors = np.random.default_rng(0).standard_normal((1001, 3))
    some = np.arange(1000, 0, -3)
    np.testing.assert_allclose(implicit.diagonal, grm.matrix.diagonal(), atol=1e-5)
    np.testing.assert_allclose(implicit @ vectors, grm.matrix @ vectors, atol=1e-4)
    np.testing.assert_allclose(
        implicit.subset(some) @ vectors[some, 0], grm.subset(some).matrix @ vectors[some, 0], atol=1e-4
    )
    assert implicit.snps == grm.snps


def test_products_allow_for_missing_calls():
    dosages = random_dosages(12, 60, 5000, missing=np.linspace(0, 0.2, 60)[:, None])
    np.testing.assert_allclose(implicit_grm(dosages) @ np.eye(60), compute_grm(dosages).matrix, atol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's address-space limit")
def test_a_grm_too_large_for_ulimit_is_refused_before_it_starts(write_plink, tmp_path):
    prefix = write_plink(tmp_path / "big", np.random.default_rng(0).integers(3, size=(30000, 2)))
    code = "from resource import *; setrlimit(RLIMIT_AS, (2**32, 2**32)); from bayesmr.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "grm", "--bfile", prefix, "--out", prefix], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "30,000 people needs 5.4 GB" in result.stderr
    assert "--bfile" in result.stderr


@pytest.mark.parametrize("fractional", [False, True])
def test_weighted_products_loadings_and_pairs_follow_the_formula(fractional):
    rng = np.random.default_rng(8)
    dosages = rng.binomial(2, rng.uniform(0.2, 0.8, 2500), (50, 2500)) * (0.9 if fractional else 1.0)
    frequency, weights, columns = dosages.mean(axis=0) / 2, rng.normal(size=(2, 2500)), rng.normal(size=(40, 3))
    z = ((dosages - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency) * 2500))[10:]
    grm, expected = implicit_grm(dosages).subset(np.arange(10, 50)), (z * weights[:, None]) @ z.T
    assert grm.weighted(weights) @ columns == pytest.approx(expected @ columns, abs=1e-5)
    assert grm.weighted(weights).diagonals == pytest.approx(expected.diagonal(axis1=1, axis2=2), abs=1e-5)
    assert grm.loadings(columns) == pytest.approx(z.T @ columns, abs=1e-5)
    assert grm.pairs(np.array([5, 9]), np.array([2, 5])) == pytest.approx((z @ z.T)[[5, 9], [2, 5]], abs=1e-5)
    assert grm.dosages(np.array([2400, 3]), np.array([1, 0])) == pytest.approx(dosages[[11, 10]][:, [2400, 3]].T)
