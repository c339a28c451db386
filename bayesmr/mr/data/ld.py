"""Correlated variants: read a signed LD matrix, check it, align it to the data and prune what it makes redundant."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmr.arrays import Floats
from bayesmr.errors import InputError, listing
from bayesmr.mr.data.rows import ALIASES, Rows
from bayesmr.mr.data.types import MRData, ledger
from bayesmr.sumstats.harmonise.settings import MOST_CORRELATED_VARIANTS
from bayesmr.sumstats.variants.alleles import orient
from bayesmr.tables.reading import read_table
from bayesmr.tables.table import Table, TableSource

# Beyond this, a small error in the matrix would be magnified into the answer.
MOST_VARIANCE_INFLATION = 20.0
ALL_POSITIVE = "No entry of the LD matrix is negative. If it holds r^2 or |r|, the answer is wrong: give the signed r."
_NAME_WITH_ALLELES = re.compile(r"(.+)_([ACGTDI]+)_([ACGTDI]+)", re.IGNORECASE)

type LDSource = TableSource | Floats


@dataclass(frozen=True)
class _Matrix:
    r: Floats
    name: str
    variants: list[str] | None = None
    alleles: NDArray[np.object_] | None = None
    """Two rows: the counted allele and the other."""
    path: Path | None = None
    digest: str = ""


def attach_ld(data: MRData, source: LDSource, kept_rows: NDArray[np.bool_]) -> MRData:
    """Add LD to data that were the ``kept_rows`` of their table, which is the order of a matrix with no names."""
    matrix, names = _read(source, list(data.table["variant"])), data.table["variant"].to_numpy(dtype=object)
    positions, signs, reasons = _match(matrix, data, kept_rows)
    usable = signs != 0
    if not usable.any():
        raise InputError(
            f"{matrix.name} has none of the table's variants with matching alleles: it has "
            f"{listing(matrix.variants or [], 3)}; the table has {listing(names, 3)}. Use the same names in both."
        )
    if usable.sum() > MOST_CORRELATED_VARIANTS:
        raise InputError(f"An LD matrix can hold at most {MOST_CORRELATED_VARIANTS:,} variants. Clump them first.")
    raw = matrix.r[np.ix_(positions[usable], positions[usable])]
    r = _checked(raw, names[usable], matrix.name) * np.outer(signs[usable], signs[usable])
    x, sx, _, _ = data.arrays
    independent = _prune(r, np.abs(x / sx)[usable])
    reasons[np.flatnonzero(usable)[~independent]] = "stronger variants in LD with it predict it almost perfectly"
    warnings, keep = [], reasons == ""
    if not usable.all():
        warnings.append(f"{listing(names[~usable])} could not be matched to the LD matrix and so were left out.")
    off_diagonal = raw[~np.eye(len(raw), dtype=bool)]
    if (off_diagonal >= 0).all() and off_diagonal.any():
        warnings.append(ALL_POSITIVE)
    if matrix.variants and _unnamed(data):
        warnings.append("The table has no variant column, so the LD matrix was matched by its order, not its names.")
    if matrix.alleles is None or (data.table["effect_allele"] == "").any():
        warnings.append(
            "Alleles are not given in both the table and the LD matrix, so the matrix's signs can't be checked. They "
            "must be for the table's effect alleles; add effect_allele and other_allele columns to have them aligned."
        )
    lost = ledger(list(zip(names[~keep], reasons[~keep], strict=True)))
    return replace(
        data.subset(keep),
        ld=r[np.ix_(independent, independent)],
        dropped=pd.concat([data.dropped, lost], ignore_index=True),
        warnings=(*data.warnings, *warnings),
        input_hashes=data.input_hashes | ({matrix.path.name: matrix.digest} if matrix.path else {}),
        input_paths=data.input_paths + ((matrix.path,) if matrix.path else ()),
    )


def _read(source: LDSource, wanted: list[str]) -> _Matrix:
    if isinstance(source, np.ndarray | list):
        return _square(_Matrix(np.array(source, dtype=float, ndmin=2), "The LD matrix"))
    if isinstance(source, pd.DataFrame) and source.index.dtype.kind not in "iu":
        source = source.rename_axis("variant")
    table = read_table(source, known=[*ALIASES["variant"], *wanted], header_required=False)
    name = table.name if table.path else "The LD matrix"
    header, cells = list(table.cells.columns), table.cells
    if table.path and header[0] == "1" and not _all_numbers(cells.iloc[0]):
        # The header is there, but names none of our variants as they stand.
        header, cells = list(cells.iloc[0]), cells.iloc[1:]
    elif all(column.isdigit() for column in header) and not set(wanted) <= set(header):
        r = np.column_stack([table.numbers(column) for column in header])
        return _square(_Matrix(r, name, path=table.path, digest=table.digest))
    table = replace(table, cells=cells.set_axis([column or "variant" for column in header], axis=1))
    table = table.rows(Rows.of(table).keep)
    rows = Rows.of(table)
    alleles = np.array([rows.alleles(*ALIASES["effect_allele"]), rows.alleles(*ALIASES["other_allele"])])
    variants, columns = _labels(table)
    if len(set(map(str.casefold, variants))) < len(variants):
        raise InputError(
            f"{name} names a variant twice. Give a square matrix (from PLINK, --r square), not a list of pairs."
        )
    r = np.column_stack([table.numbers(column) for column in columns] or [np.empty((len(table), 0))])
    known = set(map(str.casefold, wanted))
    for row, variant in enumerate(variants[: len(r)]):
        if variant.casefold() not in known and (parts := _NAME_WITH_ALLELES.fullmatch(variant)):
            variants = [*variants[:row], parts[1], *variants[row + 1 :]]
            alleles[:, row] = parts[2].upper(), parts[3].upper()
    return _square(_Matrix(r, name, variants, alleles if (alleles[0] != "").all() else None, table.path, table.digest))


def _labels(table: Table) -> tuple[list[str], list[str]]:
    """The variant of each row, and the columns of correlations in the same order."""
    described = {table.find(*ALIASES[column]) for column in ("effect_allele", "other_allele")}
    columns = [column for column in table.cells.columns if column not in described]
    label = table.find(*ALIASES["variant"]) or (columns[0] if len(columns) == len(table) + 1 else None)
    if label is None:
        return columns, columns
    columns.remove(label)
    variants = list(table.text(label))
    if not any(variants) or variants == [str(row + 1) for row in range(len(table))]:
        return columns, columns
    if not any(map(table.find, variants)):
        return variants, columns
    unmatched = np.array([table.find(variant) is None for variant in variants])
    table.refuse(label, unmatched, "names a row but no column. Give the rows and the columns the same names.")
    return variants, [table.require(variant) for variant in variants]


def _all_numbers(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch("(?i)[-+\u2212]?[0-9.,]+(e[-+]?[0-9]+)?|nan?").all())


def _square(matrix: _Matrix) -> _Matrix:
    if matrix.r.ndim != 2 or matrix.r.shape[0] != matrix.r.shape[1] or not matrix.r.size:
        raise InputError(
            f"{matrix.name} has {len(matrix.r)} rows and {matrix.r.shape[-1]} columns of correlations. Give a square "
            "matrix, with the variants' names in the header and the first column."
        )
    return matrix


def _match(matrix: _Matrix, data: MRData, kept_rows: NDArray[np.bool_]) -> tuple[np.ndarray, Floats, np.ndarray]:
    """Each variant's row in the matrix, the sign that aligns it (0 if nothing does) and the reason for a 0."""
    signs, reasons = np.ones(len(data)), np.full(len(data), "", dtype=object)
    if matrix.variants is None or _unnamed(data):
        if len(matrix.r) != len(kept_rows):
            raise InputError(
                f"{matrix.name} has {len(matrix.r)} rows and the table has {len(kept_rows)}, and without variant names "
                "in both they can't be matched. Add the names."
            )
        positions = np.flatnonzero(kept_rows)
    else:
        row_of = {variant.casefold(): row for row, variant in enumerate(matrix.variants)}
        positions = np.array([row_of.get(variant.casefold(), -1) for variant in data.table["variant"]])
    if matrix.alleles is not None:
        effect, other = (data.table[column].to_numpy(dtype=object) for column in ("effect_allele", "other_allele"))
        counted, uncounted = matrix.alleles[:, positions]
        found, why = orient(counted, uncounted, effect, other, same_strand=True)
        signs = np.where(effect == "", 1.0, found)
        reasons = np.where(signs == 0, "in the LD matrix, " + why.astype(object), reasons)
    signs[positions < 0], reasons[positions < 0] = 0, "it is not in the LD matrix"
    return positions, signs, reasons


def _unnamed(data: MRData) -> bool:
    return bool(data.table["variant"].str.fullmatch(r"(line|row) \d+").all())


def _checked(r: Floats, names: np.ndarray, name: str) -> Floats:
    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise InputError(f"{name}: the entry for {names[row]} and {names[column]} is {r[row, column]:g}{problem}")

    refuse(np.isnan(r), ". Give every correlation, in both triangles, or remove the variant.")
    refuse(np.abs(r) > 1.001, ", which is not a correlation. Give r, between -1 and 1.")
    refuse(np.diag(np.abs(np.diag(r) - 1) > 0.01), ", where it should be 1. Give correlations, not covariances.")
    refuse(np.abs(r - r.T) > 0.011, ", unlike its mirror image. Give a symmetric matrix, with both triangles filled.")
    r = (r + r.T) / 2
    np.fill_diagonal(r, 1)
    smallest = np.linalg.eigvalsh(r)[0]
    # Rounding a singular matrix to two decimals can take it this far below zero.
    if smallest < -0.006 * np.sqrt(len(r)):
        raise InputError(
            f"{name} is not positive definite (smallest eigenvalue {smallest:.3f}), so no sample can have these "
            "correlations. Compute them all in the same people, with their signs."
        )
    return r


def _prune(r: Floats, strength: Floats) -> NDArray[np.bool_]:
    """Admit variants from the strongest down while none is over 95% predictable from the others."""
    kept: list[int] = []
    inverse_root, inflation = np.zeros_like(r), np.zeros(len(r))
    for variant in np.argsort(-strength, kind="stable"):
        count = len(kept)
        whitened = inverse_root[:count, :count] @ r[kept, variant]
        residual = 1 - whitened @ whitened
        if residual * MOST_VARIANCE_INFLATION < 1:
            continue
        row = np.append(-whitened @ inverse_root[:count, :count], 1) / np.sqrt(residual)
        if (inflation[: count + 1] + row**2).max() <= MOST_VARIANCE_INFLATION:
            inverse_root[count, : count + 1] = row
            inflation[: count + 1] += row**2
            kept.append(variant)
    return np.isin(np.arange(len(r)), kept)
