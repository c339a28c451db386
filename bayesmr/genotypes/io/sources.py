"""Opening genotypes, whatever holds them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmr.errors import InputError
from bayesmr.files import PathLike
from bayesmr.genotypes.io.bed import BedStore, open_bed
from bayesmr.genotypes.io.dataset import ArrayStore, Genotypes, Store, new_genotypes
from bayesmr.genotypes.io.other_formats import open_bgen, open_pgen, open_vcf
from bayesmr.genotypes.kernels.packing import pack_dosages
from bayesmr.people.ids import People, as_people

type GenotypeSource = PathLike | Genotypes | pd.DataFrame | ArrayLike
type Ids = People | pd.DataFrame | Iterable[object]
"""One IID, or one (FID, IID) pair, a person."""

_OPENERS = {(".pgen",): open_pgen, (".bgen",): open_bgen, (".vcf.gz", ".vcf", ".bcf", ".vcf.bgz"): open_vcf}


def open_genotypes(source: GenotypeSource, *, ids: Ids | None = None) -> Genotypes:
    """Open a genotype file, or an array of dosages.

    Parameters
    ----------
    source : path, array, DataFrame or Genotypes
        A PLINK prefix, or a .bed, .pgen, VCF, BCF or BGEN file. An array is people by variants, from 0 to 2, with NaN
        where missing; a DataFrame's index and columns name its people and variants.
    ids : iterable, optional
        An IID or an (FID, IID) pair for each row of an array. By default they are numbered from 0.

    Returns
    -------
    Genotypes
        ``people`` and ``variants``, with ``dosages()`` to read the calls and ``select()`` to take some of them.

    Raises
    ------
    InputError
        If a file is missing, damaged or from another set, or a dosage is outside 0 to 2.

    Examples
    --------
    >>> genotypes = bmr.open_genotypes([[0, 1, 2], [1, np.nan, 0]], ids=["ann", "bo"])
    >>> genotypes
    Genotypes(2 people x 3 variants, from the genotype array)
    >>> genotypes.dosages().tolist()
    [[0.0, 1.0, 2.0], [1.0, nan, 0.0]]
    """
    if not isinstance(source, str | os.PathLike | Genotypes):
        return _from_array(source, ids)
    if ids is not None:
        raise InputError("ids names the rows of an array; a genotype file has its own. Leave ids out.")
    if isinstance(source, Genotypes):
        return source
    name = os.fspath(source)
    if Path(f"{name}.bed").exists():
        return open_bed(name)
    if name.endswith((".bed", ".bim", ".fam")):
        return open_bed(name[:-4])
    for endings, opener in _OPENERS.items():
        for path in (name, *(name + ending for ending in endings)):
            if path.lower().endswith(endings) and Path(path).is_file():
                return opener(Path(path))
    raise InputError(
        f"Can't find genotypes at {name}. Give the prefix that a set of .bed, .bim and .fam files shares, or the path "
        "of a .pgen, .vcf, .vcf.gz, .bcf or .bgen file."
    )


def _from_array(source: Any, ids: Ids | None) -> Genotypes:
    try:
        rows = np.array(np.ma.filled(np.ma.asarray(source, dtype=np.float32), np.nan).T, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"Genotypes must be a file's path or an array of numbers: {error}.") from error
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"The genotype array has the shape {rows.shape[::-1]}; it must be people by variants.")
    outside = (rows < 0) | (rows > 2)
    if outside.any():
        variant, person = np.argwhere(outside)[0]
        raise InputError(
            f"The genotype array has {rows[variant, person]:g} at [{person}, {variant}]. Dosages run from 0 to 2; "
            "write NaN for a missing call."
        )
    labelled = isinstance(source, pd.DataFrame)
    people = as_people(ids if ids is not None else source.index if labelled else range(rows.shape[1]))
    if len(people) != rows.shape[1]:
        raise InputError(f"There are {len(people):,} ids for {rows.shape[1]:,} rows. Give one row for each person.")
    names = pd.Index(source.columns if labelled else range(len(rows))).astype("str")
    variants = pd.DataFrame({"variant": names}).assign(chromosome="0", position=0, counted_allele="A", other_allele="B")
    store: Store = ArrayStore(rows) if (rows % 1 > 0).any() else BedStore(pack_dosages(rows), len(people))
    return new_genotypes(store, people, variants)
