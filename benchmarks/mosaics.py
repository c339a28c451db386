"""Cohorts with real LD: mosaics, in 2 cM pieces, of the 379 Europeans in Debian's bolt-lmm-example (chr 17-22)."""

import subprocess
import tarfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from bayesmr.genotypes.io.bed import BedStore, open_bed
from bayesmr.genotypes.io.dataset import new_genotypes, slices
from bayesmr.genotypes.kernels.packing import pack_codes
from bayesmr.people.ids import as_people

ARCHITECTURES = {
    "uniform": (-1.0, "any"),
    "selected": (-0.25, "any"),
    "neutral": (0.0, "any"),
    "low_ld": (-1.0, "low"),
    "high_ld": (-1.0, "high"),
    "realistic": (-0.25, "inverse"),
}
"""Alpha, for an allele's effect of variance [2p(1 - p)]^alpha; and where the causal SNPs lie, by LD score."""
CAUSAL, PIECE_MORGANS = 1000, 0.02


class Panel:
    """Dosages are SNPs by people. ``donors`` are pieces by people: who in the panel each piece comes from."""

    def __init__(self, folder):
        listed = subprocess.check_output(["dpkg", "-L", "bolt-lmm-example"], text=True).split()
        with tarfile.open(next(path for path in listed if path.endswith("examples.tar.xz"))) as archive:
            archive.extractall(folder, [f"EUR_subset.{end}" for end in ("bed", "bim", "fam")], filter="data")
        source = open_bed(str(Path(folder) / "EUR_subset"))
        dosages, names = source.dosages().T, pd.Series(source.people.iid)
        usable = (abs(dosages.mean(axis=1) / 2 - 0.5) < 0.485) & (dosages.std(axis=1) > 0.1)
        self.dosages, self.variants = dosages[usable].astype(np.uint8), source.variants[usable].reset_index(drop=True)
        self.finnish = (names.between("HG00171", "HG00384") & ~names.between("HG00231", "HG00265")).to_numpy()
        chromosome = self.variants["chromosome"].astype(int).to_numpy()
        place = chromosome * 1000 + self.variants["centimorgans"].astype(float).to_numpy() // PIECE_MORGANS
        self.pieces = [slice(*ends) for ends in pairwise([0, *np.flatnonzero(np.diff(place)) + 1, len(place)])]
        self.starts_chromosome = np.diff(chromosome[[piece.start for piece in self.pieces]], prepend=0) != 0
        self.heterozygosity = self.dosages.mean(axis=1) * (1 - self.dosages.mean(axis=1) / 2)
        self.ld = np.concatenate([(np.atleast_2d(np.corrcoef(self.dosages[x])) ** 2).sum(axis=1) for x in self.pieces])

    def donors(self, rng, people, among=slice(None)):
        return rng.choice(np.arange(len(self.finnish))[among], (len(self.pieces), people))

    def mosaics(self, donors):
        return np.vstack([self.dosages[piece][:, row] for piece, row in zip(self.pieces, donors, strict=True)])

    def siblings(self, rng, families):
        """Two neighbouring columns a family. Parents are mosaics, phased at random, and cross over between pieces."""
        children = np.zeros((len(self.ld), 2 * families), dtype=np.uint8)
        for _ in ("father", "mother"):
            strand = np.zeros(2 * families, dtype=np.uint8)
            for piece, row, new in zip(self.pieces, self.donors(rng, families), self.starts_chromosome, strict=True):
                strand ^= rng.random(2 * families) < (0.5 if new else PIECE_MORGANS)
                parents = self.dosages[piece][:, row]
                phase = rng.integers(2, size=parents.shape, dtype=np.uint8)
                children[piece] += (parents.repeat(2, axis=1) + (phase.repeat(2, axis=1) ^ strand)) // 2
        return children

    def effects(self, rng, architecture):
        """The causal SNPs, and their effects up to a factor."""
        (alpha, where), low = ARCHITECTURES[architecture], self.ld <= np.median(self.ld)
        chance = {"any": np.ones(len(low)), "low": low, "high": ~low, "inverse": 1 / self.ld}[where]
        causal = rng.choice(len(low), CAUSAL, replace=False, p=chance / chance.sum())
        return causal, rng.normal(size=CAUSAL) * self.heterozygosity[causal] ** (alpha / 2)

    def genetic_values(self, rng, dosages, architecture="uniform"):
        """With mean 0 and variance 1 in this sample."""
        causal, effects = self.effects(rng, architecture)
        values = effects @ dosages[causal]
        return (values - values.mean()) / values.std()

    def cases_and_controls(self, rng, people, architecture, h2, threshold):
        """Dosages and status, for equal numbers of each, drawn from a population."""
        effects, (causal, sizes) = np.zeros(len(self.ld)), self.effects(rng, architecture)
        effects[causal] = sizes
        table = np.array([effects[piece] @ self.dosages[piece] for piece in self.pieces])
        table = (table - table.mean(axis=1, keepdims=True)) * np.sqrt(h2 / table.var(axis=1).sum())
        groups = [np.empty((len(table), 0), dtype=int)] * 2
        while min(group.shape[1] for group in groups) < people // 2:
            donors = self.donors(rng, 10_000)
            liability = np.take_along_axis(table, donors, 1).sum(axis=0) + rng.normal(0, np.sqrt(1 - h2), 10_000)
            found = donors[:, liability <= threshold], donors[:, liability > threshold]
            groups = [np.hstack(both)[:, : people // 2] for both in zip(groups, found, strict=True)]
        return self.mosaics(np.hstack(groups)), np.repeat([0, 1], people // 2)

    def genotypes(self, dosages):
        codes = np.array([3, 2, 0], dtype=np.uint8)
        packed = np.vstack([pack_codes(codes[dosages[rows]]) for rows in slices(len(dosages), 1024)])
        return new_genotypes(BedStore(packed, dosages.shape[1]), as_people(range(dosages.shape[1])), self.variants)
