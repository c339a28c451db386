"""Applying the rule on neighbouring variants to a table's rows, and to what was harmonised from GWAS files."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmr.arrays import Floats
from bayesmr.errors import InputError
from bayesmr.mr.data.rows import VARIANT_NAMES, Rows
from bayesmr.sumstats.columns import column_names
from bayesmr.sumstats.harmonise.result import Harmonised
from bayesmr.sumstats.ld.neighbours import CLUMP_KB, CLUMP_R2, INDEPENDENT, crowded, describe, thin
from bayesmr.sumstats.variants.names import chromosome_names, name_parts

_PLACE_NAMES = ("chr_pos", "chrpos", "chr_bp", "chrpos_id", "chrposid", "chr_position", "locus", "location", "id")
# Without a colon, a name such as x_1 or 2-15 is a label and not a place.
_LEAST_POSITION_IN_A_LABEL = 1000


def drop_neighbours(rows: Rows, traits: Sequence[str], strength: Floats) -> None:
    """Thin the rows whose positions suggest LD."""
    if (variants := _places(rows, traits)) is None:
        return
    variants = variants.assign(label=rows.names, strength=strength, **{CLUMP_R2: rows.optional(CLUMP_R2)})[rows.keep]
    remedy = "give --ld" if len(traits) == 2 else "clump them on a panel with bayesmr harmonise --reference"
    leads, reason, warnings = thin(variants, remedy)
    rows.drop(np.isin(np.arange(len(rows.keep)), leads.index), reason)
    rows.warnings += warnings


def refuse_neighbours(found: Harmonised, remedy: str) -> None:
    """Harmonising leaves neighbours only when it is told to keep them, so thinning them would overrule the user."""
    if (suspect := crowded(found.table)).any():
        raise InputError(
            f"{describe(found.table.variant[suspect])}, and taking them as independent would make the interval too "
            f"narrow. Leave out --no-clump and --clump-kb, or {remedy}. {INDEPENDENT}"
        )


def _places(rows: Rows, traits: Sequence[str]) -> pd.DataFrame | None:
    """From whichever columns, or names like ``1:100:A:G``, place the most rows. Two may be on different builds."""
    find, options = rows.table.find, []
    chromosomes = [find(*column_names("chromosome", trait)) for trait in (None, *traits)]
    for trait, own in zip((None, *traits), chromosomes, strict=True):
        if column := find(*column_names("position", trait)):
            position = rows.table.parsed(column, whole=True).values
            options.append(_in_columns(rows, own or next(filter(None, chromosomes), None), position))
    for column in filter(None, map(find, dict.fromkeys([*VARIANT_NAMES, *_PLACE_NAMES, *column_names("position")]))):
        options.append(_in_names(rows.table.text(column)))
    found = [option for option in options if option is not None]
    return max(found, key=lambda option: option.position[rows.keep].count()) if found else None


def _in_columns(rows: Rows, chromosome: str | None, position: Floats) -> pd.DataFrame | None:
    known = position[rows.keep & (position > 0)]
    if chromosome:
        names = chromosome_names(pa.array(rows.table.text(chromosome), pa.string()))
    elif len(known) and np.ptp(known) < 1000 * CLUMP_KB:  # A table of one region has no need to name its chromosome.
        names = np.full(len(position), "the region's", dtype=object)
    else:
        return None
    return pd.DataFrame({"chromosome": names, "position": np.where((position > 0) & (names != ""), position, np.nan)})


def _in_names(names: np.ndarray) -> pd.DataFrame | None:
    parts = name_parts(pa.array(names, pa.string()))
    digits = parts["position"].to_pylist()
    if not any(digits):
        return None
    position = np.array([float(text or "nan") for text in digits])
    plausible = (position >= _LEAST_POSITION_IN_A_LABEL) | ((position > 0) & np.array([":" in x for x in names]))
    return pd.DataFrame(
        {"chromosome": chromosome_names(parts["chromosome"]), "position": np.where(plausible, position, np.nan)}
    )
