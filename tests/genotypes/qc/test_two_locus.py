import numpy as np
from scipy.stats import chi2

from bayesmr.genotypes.qc.two_locus import two_locus_p


def regress(y, *columns):
    slopes, squares = np.linalg.lstsq(np.column_stack(columns), y)[:2]
    return slopes, squares[0]


def test_two_locus_against_regressions(cohort, monkeypatch):
    monkeypatch.setattr("bayesmr.genotypes.io.dataset._CHUNK_CELLS", 1000)
    genotypes, status = cohort.genotypes.select(variants=slice(60)), cohort.phenotype.to_numpy().copy()
    status[:9] = np.nan
    dosages, chromosome, expected = genotypes.dosages().astype(float), genotypes.variants["chromosome"], np.ones(60)
    for snp in range(60):
        sides = [other for other in (snp - 1, snp + 1) if chromosome.get(other) == chromosome[snp]]
        data = np.column_stack([status, dosages[:, [snp, *sides]]])
        data = data[np.isfinite(data).all(axis=1)]
        y, x, *neighbours = (data - data.mean(axis=0)).T
        for partner in [*neighbours, regress(x, *neighbours)[0] @ neighbours]:
            ((slope,), alone), (slopes, together) = regress(y, x), regress(y, x, partner)
            if alone <= regress(y, partner)[1] and slopes[1] * slope * (x @ partner) < 0:
                expected[snp] = min(expected[snp], chi2.sf(len(y) * np.log(alone / together), 1) / 2)
    assert (expected < 1).sum() > 10
    np.testing.assert_allclose(two_locus_p(genotypes, status), expected, atol=1e-6)
    shuffled = np.random.default_rng(0).permutation(60)
    np.testing.assert_allclose(two_locus_p(genotypes.select(variants=shuffled), status), expected[shuffled], atol=1e-6)
