"""What the recipe returns: a heritability fit with one headline, and the checks for artefacts."""

import html
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from bayesmr.heritability.recipe.batches import batch_findings
from bayesmr.heritability.recipe.ladder import ladder_findings
from bayesmr.heritability.results import Heritability, HeritabilityMaximumLikelihood, HeritabilityPosterior
from bayesmr.inference.verdict import Finding

_HEADINGS = {
    "snps_from": "chromosomes",
    "among": "among",
    "batch": "batch",
    "maf": "MAF",
    "most_missing": "missing",
    "snps": "SNPs",
    "people": "people",
    "in_batch": "in batch",
    "h2": "h2 (SE)",
}
_STYLES = {"maf": "{:g}", "p_value": "{:.2g}", "likelihood_ratio": "{:.1f}"}
_RUNGS = "MAF is the least minor allele frequency, and missing is the most missing calls that a SNP may have."


class Shown(NamedTuple):
    """A table as text, narrow enough for a page."""

    title: str
    caption: str
    table: pd.DataFrame


class Recipe(Heritability):
    """A result of `run_recipe`.

    Attributes
    ----------
    tables
        Also ``ladder``, ``components`` and, where they were asked for, ``contrasts`` and ``chromosome``.
    details
        Also ``thresholds``, ``paper``, the ``departures`` from it, and ``reported``: the headline's row of estimates.
    """

    kind = "recipe"

    @property
    def reported(self) -> str:
        """The row of ``estimates`` that the headline gives."""
        return self.details.get("reported", self._quantity)

    @property
    def _quantity(self) -> str:
        return "h2_liability" if self.details["scale"] == "liability" else "h2"

    def _evidence(self) -> list[Finding]:
        contrasts, without = self.tables.get("contrasts", pd.DataFrame()), self.details.get("without_batch", {})
        checks = [*batch_findings(contrasts, without, self._quantity), *ladder_findings(self.tables["ladder"])]
        return [*super()._evidence(), *checks]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"reported": self.reported, "departures": self.details.get("departures")}

    def display_table(self) -> pd.DataFrame:
        """Only the headline's row: `other_estimates` has the rest."""
        return super().display_table().loc[[self.reported]]

    def other_estimates(self) -> Shown:
        table = super().display_table().drop(self.reported).rename_axis("quantity").reset_index()
        return Shown("Other quantities", "These are for comparison with other studies. Quote the headline.", table)

    def check_tables(self) -> dict[str, Shown]:
        """Those that this run has, by their names in ``tables``."""
        builders: dict[str, Callable[[pd.DataFrame], Shown]] = {
            "contrasts": _contrasts,
            "ladder": self._ladder,
            "chromosome": self._chromosome,
        }
        return {name: build(self.tables[name]) for name, build in builders.items() if name in self.tables}

    def _ladder(self, table: pd.DataFrame) -> Shown:
        further, meaning = self._further_columns()
        if "h2_expected" in table:
            further = {"h2_expected": "expected"} | further
            meaning = f"Expected is the h2 left if the SNPs removed were like the others; h2 should match it. {meaning}"
        return Shown("The ladder of SNP filters", f"REML with one GRM. {_RUNGS} {meaning}", _as_text(table, further))

    def _chromosome(self, table: pd.DataFrame) -> Shown:
        further, meaning = self._further_columns()
        caption = f"Whether one region holds most of the heritability. {_RUNGS} {meaning}"
        return Shown("With and without one chromosome", caption, _as_text(table, further))

    def _further_columns(self) -> tuple[dict[str, str], str]:
        binary = self.details["scale"] == "liability"
        if self.details.get("paper"):
            columns = {"likelihood_ratio": "LR", "h2_adjusted": "adjusted", "h2_liability_lee_adjusted": "transformed"}
            meaning = "LR is the likelihood ratio against h2 = 0, and adjusted allows for the number of SNPs."
            return columns, meaning + " Transformed is that on the liability scale, by eq. 23." * binary
        return {"h2_liability": "liability"}, "h2 is on the 0/1 scale, and liability is by PCGC regression." * binary

    def __repr__(self) -> str:
        parts = [super().__repr__()]
        for title, caption, table in (self.other_estimates(), *self.check_tables().values()):
            parts.append(f"{textwrap.fill(f'{title}. {caption}', 110)}\n{table.to_string(index=False)}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + "".join(
            f"<p><b>{title}.</b> {html.escape(caption)}</p>{table.to_html(index=False, classes='tex2jax_ignore')}"
            for title, caption, table in (self.other_estimates(), *self.check_tables().values())
        )


class RecipePosterior(Recipe, HeritabilityPosterior):
    """The recipe's default result."""


class RecipeMaximumLikelihood(Recipe, HeritabilityMaximumLikelihood):
    """The recipe's result by REML."""


def _contrasts(table: pd.DataFrame) -> Shown:
    caption = (
        "Being in each batch is fitted as if it were the trait. A batch has no heritability unless its genotyping or "
        "ancestry differs; p tests that, before allowing for the number of rows. A dash is a test that could "
        "not be made."
    )
    return Shown("Batches as the trait", caption, _as_text(table, {"p_value": "p"}))


def _as_text(table: pd.DataFrame, further: dict[str, str]) -> pd.DataFrame:
    """The columns that every table has, and these. A standard error follows its estimate, and a dash is no fit."""
    flat, columns = table.reset_index(), {}
    for name, heading in (_HEADINGS | further).items():
        if name not in flat:
            continue
        style = _STYLES.get(name, {"f": "{:.2f}", "i": "{:,}"}.get(flat[name].dtype.kind, "{}"))
        text = flat[name].map(style.format)
        if f"{name}_se" in flat:
            text += flat[f"{name}_se"].map(" ({:.2f})".format)
        columns[heading] = text.mask(flat[name].isna(), "-")
    return pd.DataFrame(columns)
