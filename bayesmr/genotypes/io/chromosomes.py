"""Chromosome names in any species, and which of them are autosomes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesmr.arrays import Mask, Texts
from bayesmr.errors import InputError, listing
from bayesmr.genotypes.io.dataset import Genotypes

_NOT_AUTOSOMES = {"X", "Y", "XY", "PAR1", "PAR2", "Z", "W", "M", "MT", "MITO", "PT", "PLTD", "UN"}
_HUMAN_AUTOSOMES = 22
_PLINK_X, _PLINK_Y, _PLINK_MT = 23, 24, 26
_MOST_Y_HETEROZYGOSITY = 0.25
"""As a share of chromosome 22's. A Y has only the heterozygotes that errors make, and an autosome about as many."""
_SNPS_INSPECTED, _PEOPLE_INSPECTED = 200, 2000


def plain_chromosomes(names: Iterable[object]) -> Texts:
    """Names without their spelling: ``chr01`` gives ``1``, and ``chrx`` gives ``X``."""
    which, distinct = pd.factorize(pd.Series(names, dtype="str"))
    plain = distinct.str.upper().str.replace(r"^CHR(?:OMOSOME|OM)?_?", "", regex=True)
    return plain.str.replace(r"^0+(\d)", r"\1", regex=True).to_numpy(dtype=object)[which]


def on_chromosomes(genotypes: Genotypes, wanted: Iterable[object] | str | int) -> Mask:
    """Which variants are on these chromosomes: a list, or text such as ``1-5,7,X``. Each item must match some."""
    names = pd.Series(plain_chromosomes(genotypes.variants["chromosome"]), dtype="str")
    present = list(names.unique())
    chosen = []
    for item in map(str.strip, str(wanted).split(",") if isinstance(wanted, str | int) else map(str, wanted)):
        low, _, high = item.partition("-")
        if low.isdecimal() and high.isdecimal():
            found = [name for name in present if name.isdecimal() and int(low) <= int(name) <= int(high)]
        else:
            found = [name for name in plain_chromosomes([item]) if name in present]
        if not found:
            raise InputError(f"{genotypes.name} has no chromosome {item!r}. Choose from {listing(present, 30)}.")
        chosen += found
    return names.isin(chosen).to_numpy()


def on_autosomes(genotypes: Genotypes, autosomes: int | None = None) -> tuple[Mask, str]:
    """Which variants are on autosomes, and a reason to give for leaving out the rest.

    Sex chromosomes, organelles and unplaced variants (chromosome 0, unless all are) are not. Numbers above
    ``autosomes`` are not; by default that is 22 if the higher ones look like PLINK's codes for human X, Y, XY and MT.
    """
    names = pd.Series(plain_chromosomes(genotypes.variants["chromosome"]), dtype="str")
    present = list(names.unique())
    numbers = {int(name) for name in present if name.isdecimal()}
    guessed = autosomes is None and not {"X", "Z"} & set(present) and _human_codes(genotypes, names, numbers)
    last = _HUMAN_AUTOSOMES if guessed else np.inf if autosomes is None else autosomes
    others = [name for name in present if name in _NOT_AUTOSOMES or (name.isdecimal() and not 0 < int(name) <= last)]
    if present == ["0"]:
        others = []
    reason = f"not on an autosome (chromosome {listing(others, 8)})" if others else "not on an autosome"
    if guessed:
        reason += "; 23 to 26 are read as human X, Y, XY and MT, unless --autosomes says how many the species has"
    return ~names.isin(others).to_numpy(), reason


def _human_codes(genotypes: Genotypes, names: pd.Series, numbers: set[int]) -> bool:
    """A species with 24 to 26 autosomes has every number up to its last, and heterozygotes on 24, unlike a human Y."""
    top = max(numbers, default=0)
    if not _HUMAN_AUTOSOMES < top <= _PLINK_MT:
        return False
    if top == _PLINK_X or not numbers >= set(range(_HUMAN_AUTOSOMES, top + 1)):
        return True
    on_y, on_last = (_heterozygosity(genotypes, names == str(number)) for number in (_PLINK_Y, _HUMAN_AUTOSOMES))
    return on_y < _MOST_Y_HETEROZYGOSITY * on_last


def _heterozygosity(genotypes: Genotypes, chosen: pd.Series) -> float:
    variants = np.flatnonzero(chosen)
    dosages = genotypes.dosages(variants[:: -(-len(variants) // _SNPS_INSPECTED)], slice(_PEOPLE_INSPECTED))
    return float(np.mean(abs(dosages - 1) < 0.5))
