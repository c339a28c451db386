"""Telling when one table stacks several traits, genes or proteins, which must not be pooled."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bayesmr.arrays import Floats, Texts
from bayesmr.sumstats.columns import column_names
from bayesmr.tables.table import column_key

_TRAIT = re.compile(f"(?:(?:id|name)_)?(?:{'|'.join(column_names('trait'))})(?:_(?:id|name|code|label))?")
_GENE = re.compile(r"(?:target_|hgnc_|ensembl_)?(?:gene|symbol|ensg|ensembl)(?:_(?:id|name|symbol))?")
# Columns that describe a variant, however they group the rows.
_OF_VARIANTS = re.compile(
    r"chr|snp|rsid|variant|marker|locus|loci|near|band|region|conseq|annot|allele|proxy|^alignment$"
)
# Numbers, alleles, flags and directions.
_NO_LABEL = re.compile(r"(?i)[-+<.,0-9][-+.,0-9e]*|[acgtdi/]+|true|false|yes|no|[fyn]|[-+?0]+|(?:in|de)crease|up|down")
# A column of genes names the traits, not the variants' loci, if each gene has this many variants on average.
_VARIANTS_A_GENE = 3
# Any other column does if its groups' causal effects differ, beyond the scatter within them, at this p-value.
_DIFFERENT_EFFECTS_P = 1e-4
# Or if this share of the variants comes again under another label, with another estimate.
_RECURRING_SHARE = 0.2


def trait_columns(header: Iterable[str], *, apart_from: str = "") -> list[str]:
    """The columns whose names say that they name each row's trait, but for those of the side ``apart_from``."""
    keys = {column: column_key(column) for column in header}
    return [column for column, key in keys.items() if _TRAIT.fullmatch(key) and apart_from not in key.split("_")]


def label_columns(cells: pd.DataFrame) -> list[str]:
    """The other columns of words, which may name each row's trait whatever they are called."""
    named, labels = trait_columns(cells.columns), []
    for column, values in cells.items():
        if column not in named and values.dtype.kind not in "fiub" and not _OF_VARIANTS.search(column_key(column)):
            words = [str(word) for word in values.dropna().unique() if word not in ("", "NA")]
            if 0 < 2 * len(words) <= len(cells) and not all(map(_NO_LABEL.fullmatch, words)):
                labels.append(str(column))
    return labels


def recur_under_labels(labels: Texts, variants: Texts, sizes: Floats) -> bool:
    """Whether variants come again under other labels, with other ``sizes`` of effect."""
    rows = pd.DataFrame({"label": labels, "variant": variants, "size": sizes}).dropna()
    rows = rows.drop_duplicates(["variant", "label"]).drop_duplicates(["variant", "size"])
    return bool(rows["variant"].duplicated(keep=False).sum() > _RECURRING_SHARE * len(rows))


def lists_genes(column: str, labels: Texts) -> bool:
    """Whether instruments are listed under their genes, as those of several proteins or transcripts are."""
    return bool(_GENE.fullmatch(column_key(column))) and 1 < len(set(labels) - {""}) <= len(labels) / _VARIANTS_A_GENE


def effects_differ(labels: Texts, x: Floats, y: Floats, sy: Floats) -> bool:
    """Whether the labels' IVW estimates differ, by an F test. A blank stands for the label above it."""
    codes, groups = pd.factorize(pd.Series(labels).replace("", None).ffill(), use_na_sentinel=False)
    between_df, within_df = len(groups) - 1, len(labels) - len(groups)
    if between_df < 1 or within_df < len(groups):
        return False
    xx, xy = np.bincount(codes, (x / sy) ** 2) + 1e-300, np.bincount(codes, x * y / sy**2)
    within, between = np.sum((y / sy) ** 2) - np.sum(xy**2 / xx), np.sum(xy**2 / xx) - xy.sum() ** 2 / xx.sum()
    return bool(fdtrc(between_df, within_df, between / between_df / max(1, within / within_df)) < _DIFFERENT_EFFECTS_P)
