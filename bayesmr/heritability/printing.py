"""The recipe's tables as the paper prints them: an estimate with its standard error in brackets."""

from collections.abc import Iterator, Mapping

import pandas as pd

_CAPTIONS = {
    "ladder": "REML for SNPs with at least this MAF and at most this many missing calls",
    "chromosome": "With and without one chromosome",
    "contrasts": "Batch labels as the trait",
    "grm_summary": "The GRM's entries",
}
_HEADINGS = {
    "snps": "SNPs",
    "people": "people",
    "in_batch": "in batch",
    "h2": "h2 (SE)",
    "likelihood_ratio": "LR",
    "p_value": "p",
    "h2_adjusted": "adjusted",
    "h2_liability_lee_adjusted": "by eq. 23",
    "h2_liability": "h2_liability",
}


def recipe_tables(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table's caption, and its main columns as text."""
    for name, caption in _CAPTIONS.items():
        if name == "grm_summary":
            yield caption, tables[name].set_index(["part", "group"]).map(_number, style="{:.5f}")
        elif name in tables:
            table = tables[name]
            yield caption, pd.DataFrame({text: _cells(table, key) for key, text in _HEADINGS.items() if key in table})


def _cells(table: pd.DataFrame, column: str) -> pd.Series:
    text = table[column].map(_number, style="{:.2g}" if column == "p_value" else "{:.2f}")
    if f"{column}_se" not in table:
        return text
    return (text + " (" + table[f"{column}_se"].map(_number, style="{:.2f}") + ")").mask(text == "", "")


def _number(value: float, style: str) -> str:
    return "" if pd.isna(value) else (style if isinstance(value, float) else "{:,}").format(value)
