"""PLINK 2, VCF and BGEN files, through their makers' libraries. All three count the alternative allele.

Where a variant has several, they are pooled against the reference allele. As in PLINK, a haploid counts as a
homozygote.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats32, Indices, Mask
from bayesmr.errors import InputError
from bayesmr.genotypes.io.bed import FAM_COLUMNS
from bayesmr.genotypes.io.dataset import VARIANT_COLUMNS, Genotypes, new_genotypes, take_people
from bayesmr.genotypes.io.lists import read_columns
from bayesmr.people.ids import as_people
from bayesmr.people.layouts import oxford_ids, oxford_types

type _VariantRow = tuple[str | None, str, int, list[str]]
"""Name, chromosome, position, and alleles with the reference first."""

_PSAM_NAMES = {"PAT": "father", "MAT": "mother", "SEX": "sex"}
_ROUNDING = 0.01
"""How far outside 0 to 2 a dosage may lie, having been summed from rounded probabilities."""
_NO_SECOND_ALLELE = -2
"""htslib's mark in a haploid call."""
_NO_INTEGER = -(2**31) + 1
"""htslib marks absent integers with this or less, and absent floats with NaN."""
_LARGEST_TOTAL = 1.3
"""Of probabilities, which may have been rounded to whole Phred scores."""
_WITH_HAPLOIDS = {"X", "Y", "Z", "W", "M", "MT", "23", "24", "26"}


def _library(name: str, extra: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"Reading {path} needs {name}. Install it: pip install 'bayesmr[{extra}]'") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # These libraries raise anything, down to a bare Exception.
        reason = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else str(error)
        raise InputError(f"Can't read {path}: {reason.strip().rstrip('.')}. Check that the file is whole.") from error


def _variant_table(path: Path, rows: list[_VariantRow]) -> pd.DataFrame:
    """A nameless variant is named by its place."""
    if not rows:
        raise InputError(f"{path} has no variants. Check that it was saved whole.")
    named = []
    for name, chromosome, position, (reference, *others) in rows:
        variant = f"{chromosome}:{position}" if name in (None, "", ".") else name
        named.append((variant, chromosome, position, ",".join(others) or ".", reference))
    return pd.DataFrame(named, columns=VARIANT_COLUMNS)


@dataclass(frozen=True, eq=False)
class _PgenStore:
    path: Path
    reader: Any

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        rows = np.empty((len(variants), self.reader.get_raw_sample_ct()), dtype=np.float32)
        with _reading(self.path):
            self.reader.read_dosages_list(variants.astype(np.uint32), rows, allele_idx=0)
        return take_people(np.where(rows < 0, np.nan, 2 - rows), people)


def _pvar_row(sites: Any, site: int) -> _VariantRow:
    alleles = [sites.get_allele_code(site, allele).decode() for allele in range(sites.get_allele_ct(site))]
    name, chromosome = sites.get_variant_id(site).decode(), sites.get_variant_chrom(site).decode()
    return name, chromosome, sites.get_variant_pos(site), alleles


def open_pgen(path: Path) -> Genotypes:
    """Open a .pgen file with its .pvar (or .pvar.zst) and .psam."""
    pgenlib = _library("pgenlib", "pgen", path)
    psam, pvar = path.with_suffix(".psam"), path.with_suffix(".pvar")
    pvar = compressed if (compressed := path.with_suffix(".pvar.zst")).exists() and not pvar.exists() else pvar
    table = read_columns(psam, FAM_COLUMNS)
    samples = table.cells.reset_index(drop=True).rename(columns=_PSAM_NAMES)
    people = as_people(samples[samples.columns.intersection(["FID", "IID"])], str(psam))
    traits = samples.columns.difference([*FAM_COLUMNS[:5], "SID"], sort=False)
    pedigree = samples.reindex(columns=FAM_COLUMNS[2:5], fill_value="0")
    numeric = len(traits) and not np.isnan(table.parsed(traits[0]).values).all()
    pedigree["phenotype"] = samples[traits[0]] if numeric else "-9"
    with _reading(pvar):
        sites = pgenlib.PvarReader(bytes(pvar))
        rows = [_pvar_row(sites, site) for site in range(sites.get_variant_ct())]
    offsets = np.cumsum([0, *(len(row[3]) for row in rows)], dtype=np.uintp)
    layout = {"allele_idx_offsets": offsets} if offsets[-1] > 2 * len(rows) else {}
    with _reading(path):
        store = _PgenStore(path, pgenlib.PgenReader(bytes(path), len(people), len(rows), **layout))
    return new_genotypes(store, people, _variant_table(pvar, rows), sources=(path, pvar, psam), pedigree=pedigree)


@dataclass(eq=False)
class _VcfStore:
    """A VCF can only be read forwards, so this keeps its place, and starts again to go back."""

    path: Path
    open_file: Any
    people: int
    records: Iterator[Any] = field(default_factory=lambda: iter(()))
    next_variant: float = np.inf

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        wanted, places = np.unique(variants, return_inverse=True)
        rows = np.empty((len(wanted), self.people), dtype=np.float32)
        with _reading(self.path):
            if wanted[0] < self.next_variant:
                self.records = iter(self.open_file(str(self.path)))
                self.next_variant = 0
            for row, variant in zip(rows, wanted.tolist(), strict=True):
                record = next(islice(self.records, int(variant - self.next_variant), None))
                self.next_variant = variant + 1
                row[:] = _vcf_dosages(record)
        return take_people(rows, people)[places]


def _vcf_dosages(record: Any) -> Floats32:
    """DS where there is one, otherwise GT, and in a record without calls, GP. A haploid counts double."""
    dosages, haploid = np.full(1, np.nan, dtype=np.float32), np.zeros(1, dtype=bool)
    if "GT" in record.FORMAT:
        dosages, haploid = _called_dosages(record)
    if "GP" in record.FORMAT and np.isnan(dosages).all():
        dosages, haploid = _expected_dosages(record)
    if "DS" in record.FORMAT:
        imputed = record.format("DS").astype(np.float32).reshape(-1, max(1, len(record.ALT))).sum(axis=1)
        if ((imputed < -_ROUNDING) | (imputed > 2 + _ROUNDING)).any():
            raise _fault(record, "has a dosage (DS) outside 0 to 2")
        if not (haploid & (imputed > 1 + _ROUNDING)).any():  # Some programs have doubled them already.
            imputed = np.where(haploid, 2 * imputed, imputed)
        dosages = np.where(np.isnan(imputed), dosages, imputed.clip(0, 2))
    return dosages


def _called_dosages(record: Any) -> tuple[Floats32, Mask]:
    """GT as dosages, where half a call is missing; and who is haploid."""
    alleles = record.genotype.array()[:, :-1]
    if alleles.shape[1] > 2:
        raise _fault(record, "is polyploid, which is not supported")
    first = alleles[:, 0]
    single = (alleles[:, -1] == _NO_SECOND_ALLELE) | (alleles.shape[1] == 1)
    second = np.where(single, first, alleles[:, -1])
    dosages = np.where((first < 0) | (second < 0), np.nan, (first > 0).astype(np.float32) + (second > 0))
    # A lone "." is also written for a diploid's missing call.
    has_haploids = (single & (first >= 0)).any() or record.CHROM.upper().removeprefix("CHR") in _WITH_HAPLOIDS
    return dosages, single & has_haploids


def _expected_dosages(record: Any) -> tuple[Floats32, Mask]:
    """From GP, as probabilities or, as before VCF 4.3, on the Phred scale; and who is haploid."""
    given = record.format("GP").astype(float)
    present = given > _NO_INTEGER
    second, first = np.tril_indices(1 + max(1, len(record.ALT)))  # VCF's order of genotypes: 0/0, 0/1, 1/1, 0/2, ...
    haploid, diploid = (present.sum(axis=1) == count for count in (second[-1] + 1, len(second)))
    if (present.any(axis=1) & ~(haploid | diploid)).any() or (given[present] < 0).any():
        raise _fault(record, "has probabilities (GP) that are negative, or not one for each genotype")
    chances = np.where(present, given, 0)
    if phred := chances.max() > 1 + _ROUNDING:
        chances = np.where(present & chances.any(axis=1, keepdims=True), 10 ** (-chances / 10), 0)
    totals = chances.sum(axis=1)
    if (totals > _LARGEST_TOTAL).any():
        raise _fault(record, f"has {'Phred-scaled ' if phred else ''}probabilities (GP) that sum to more than 1")
    copies = np.count_nonzero([first, second], axis=0)[: chances.shape[1]]
    sums = np.where(haploid, 2 * chances[:, 1:].sum(axis=1), chances[:, : len(copies)] @ copies)
    return (sums / np.where(totals > 0, totals, np.nan)).astype(np.float32), haploid


def _fault(record: Any, problem: str) -> ValueError:
    return ValueError(f"the variant at {record.CHROM}:{record.POS} {problem}")


def open_vcf(path: Path) -> Genotypes:
    """Open a VCF or BCF file. Each sample's name serves as both FID and IID."""
    cyvcf2 = _library("cyvcf2", "vcf", path)
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    with _reading(path):
        samples = cyvcf2.VCF(str(path.resolve())).samples
        records = cyvcf2.VCF(str(path.resolve()), samples=[])
        rows = [(record.ID, record.CHROM, record.POS, [record.REF, *record.ALT]) for record in records]
    if not samples:
        raise InputError(f"{path} has no samples. Give a VCF with genotypes, not one of sites or summary statistics.")
    store = _VcfStore(path.resolve(), cyvcf2.VCF, len(samples))
    return new_genotypes(store, as_people(samples, str(path)), _variant_table(path, rows), sources=(path,))


@dataclass(frozen=True, eq=False)
class _BgenStore:
    path: Path
    reader: Any

    def dosages(self, variants: Indices, people: Indices) -> Floats32:
        with _reading(self.path):
            rows = np.array([_bgen_dosages(self.reader[variant]) for variant in variants.tolist()], dtype=np.float32)
        return take_people(rows, people)


def _bgen_dosages(variant: Any) -> Floats32:
    """A haploid counts double."""
    dosages = variant.alt_dosage
    return np.where(variant.ploidy == 1, 2 * dosages, dosages)


def _sample_ids(path: Path) -> pd.DataFrame:
    """From a .sample file of either version, whose header is followed by a row of types."""
    cells = read_columns(path, ["first"], ["first", "second"]).cells
    names = list(cells.iloc[0])
    if len(cells) < 2 or not (types := oxford_types(names, list(cells.iloc[1]))):
        raise InputError(
            f"{path} has no row of types (0 0 0 D ...) under its header. Write it again as a .sample file."
        )
    return cells.iloc[2:, : len(oxford_ids(names, types))]


def open_bgen(path: Path) -> Genotypes:
    """Open a BGEN file of two-allele variants, counting the second. IDs come from its .sample file, if there is one."""
    bgen = _library("bgen", "bgen", path)
    with _reading(path):
        rows = [(site.rsid, site.chrom, site.pos, site.alleles) for site in bgen.BgenReader(str(path))]
        reader = bgen.BgenReader(str(path))  # One that has been iterated over can't be indexed.
        ids = reader.samples
    if several := [name for name, _, _, alleles in rows if len(alleles) != 2]:
        raise InputError(f"{path} has variants with more than two alleles, such as {several[0]}. Split or remove them.")
    sources: tuple[Path, ...] = (path,)
    if (sample := path.with_suffix(".sample")).exists():
        listed = _sample_ids(sample)
        if len(listed) != len(ids):
            raise InputError(f"{sample} lists {len(listed):,} people, but {path} has {len(ids):,}. Use its own file.")
        ids = listed
        sources += (sample,)
    people = as_people(ids, str(sources[-1]))
    return new_genotypes(_BgenStore(path, reader), people, _variant_table(path, rows), sources=sources)
