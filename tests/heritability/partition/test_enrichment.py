import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from bayesmr.genotypes.io.annotations import read_annotation
from bayesmr.heritability.components.likelihood import expanded_log_likelihood


@pytest.fixture(scope="module")
def enriched(tmp_path_factory):
    """A tenth of the SNPs, which are listed as coding, hold half of the heritability."""
    folder, rng = tmp_path_factory.mktemp("enriched"), np.random.default_rng(1)
    cohort = bmr.simulate.simulate_cohort(800, 600, random_seed=1)
    cohort.write(folder / "cohort")
    z, coding = cohort.genotypes.dosages(), np.arange(600) < 60
    parts = [(z - z.mean(axis=0))[:, some] @ rng.normal(size=some.sum()) for some in (coding, ~coding)]
    trait = sum(part / part.std() for part in parts) + rng.normal(size=800)
    pd.Series(trait, cohort.genotypes.people.index).to_csv(folder / "trait", sep=" ", header=False)
    (folder / "coding").write_text("".join(f"rs{number + 1} coding/UTR\n" for number in range(60)))
    return folder


def test_an_annotation_gives_each_parts_enrichment(enriched, run):
    given = "--bfile", enriched / "cohort", "--partition", enriched / "coding", "--pheno", enriched / "trait", "--json"
    posterior, reml = (run("h2", *given, *method).records[0]["estimates"] for method in ([], ["--mle"]))
    for found in posterior, reml:
        coding, other = found["enrichment[coding/UTR]"], found["enrichment[other]"]
        assert 1 < coding["lower"] < 5 < coding["upper"] and other["lower"] < 5 / 9 < other["upper"] < 1
    share = reml["h2[coding/UTR]"]["estimate"] / reml["h2"]["estimate"]
    assert reml["enrichment[coding/UTR]"]["estimate"] == pytest.approx(10 * share)
    assert reml["enrichment[coding/UTR]"]["se"] == pytest.approx(posterior["enrichment[coding/UTR]"]["se"], rel=0.2)


def test_the_grms_that_grm_writes_give_the_fit_from_genotypes(enriched, run, tmp_path):
    assert run("grm", "--bfile", enriched / "cohort", "--partition", "ldms", "--out", tmp_path / "g").exit_code == 0
    options = "--pheno", enriched / "trait", "--mle", "--json"
    written = run("h2", "--mgrm", tmp_path / "g.mgrm", *options).records[0]["estimates"]
    direct = run("h2", "--bfile", enriched / "cohort", "--partition", "ldms", *options).records[0]["estimates"]
    assert "enrichment[ld4-maf0.1-0.5]" in direct and len(direct) == 3 + 2 * 8
    assert [row["estimate"] for row in written.values()] == pytest.approx([row["estimate"] for row in direct.values()])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nc\nunknown\n", ["listed", "other", "listed"]),
        ("SNP,class\nc,exon\na,intron\nb,NA\nc,exon\n", ["intron", "other", "exon"]),
        ("CHR BP SNP CM base exon intron\n1 1 a 0 1 0 1\n1 2 b 0 1 0 0\n1 3 c 0 1 1 0\n", ["intron", "other", "exon"]),
        ("SNP exon intron\na 1 1\n", "line 2, column 'intron'.*second group"),
        ("a exon\na intron\n", "line 2.*another group too"),
        ("x exon\n", "None of the listed SNPs"),
        ("SNP class score\na exon 0.5\n", "Keep one column of labels"),
    ],
)
def test_annotation_files(text, expected, tmp_path):
    genotypes, path = bmr.open_genotypes(pd.DataFrame([[0, 1, 2], [1, 0, 1]], columns=list("abc"))), tmp_path / "a.txt"
    path.write_text(text)
    if isinstance(expected, str):
        with pytest.raises(bmr.InputError, match=expected):
            read_annotation(path, genotypes)
    else:
        assert read_annotation(path, genotypes).tolist() == expected


def test_a_partition_gives_siblings_a_component_too(dense_reml):
    rng = np.random.default_rng(2)
    parents = rng.random((400, 1, 2, 2, 1200)) < rng.uniform(0.1, 0.5, 1200)
    dosages = np.where(rng.random((400, 2, 2, 1200)) < 0.5, parents[:, :, :, 0], parents[:, :, :, 1]).sum(axis=2)
    dosages = dosages.reshape(800, -1)
    genetic = dosages @ rng.normal(size=1200)
    trait = genetic / genetic.std() + rng.normal(size=400).repeat(2) + rng.normal(size=800)
    model = bmr.PartitionModel(bmr.partition_grms(dosages, np.arange(1200) % 2), trait)
    arrays, grms = model._arrays, model.trait.sample.grms.values()
    halves = [grm.matrix / grm.scale for grm in grms]
    pairs = model.relatives
    assert (pairs.first.tolist(), pairs.second.tolist()) == (list(range(1, 800, 2)), list(range(0, 800, 2)))
    close = np.kron(np.diag(2 * pairs.relationship), [[0, 1], [1, 0]])
    points = np.array([[0.15, 0.15, 0.3, 0.7], [0.2, 0.12, 0.36, 0.66]])
    covariances = np.tensordot(points, [*halves, close, np.eye(800)], 1)
    exact = [dense_reml(each, np.ones((800, 1)), trait / arrays.spread) for each in covariances]
    expanded = expanded_log_likelihood(np, arrays.mixed_model.expand(points[0]).data, points)
    assert "c2" in model.priors and np.diff(expanded) == pytest.approx(np.diff(exact), abs=0.01)
    assert model.mle().verdict["Relatives"].level == "failed"
