"""Keeping ancestry and families' shared environment out of a genetic correlation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmr.arrays import Floats
from bayesmr.errors import counted
from bayesmr.genotypes.qc.relatives import unrelated_people
from bayesmr.heritability.bivariate.pair import Pair
from bayesmr.heritability.cohort.relatedness import Relatedness
from bayesmr.heritability.confounding import MATERIAL, USE_THE_DEFAULT, breeding_finding, fitted_axes_finding
from bayesmr.heritability.liability.ancestry import suspect_share
from bayesmr.inference.verdict import Finding

RELATIVES = ("prune", "ignore")


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What the default fit does to a ``plain`` pair, which has everyone and the components that were asked for."""

    plain: Pair
    relatives: str
    chosen_by_disease: bool

    @property
    def _related(self) -> Relatedness:
        return self.plain.either.sample.related

    @cached_property
    def pair(self) -> Pair:
        """``plain`` itself, if there is nothing to do."""
        pair = self.plain
        if self._related.breeding:
            return pair
        if self._axes is not None and (self._axes.shape[1] or pair.components is not None):
            pair = replace(pair, components=self._axes)
        if self.relatives == "prune" and self._related.relatives_matter:
            used = unrelated_people(self._related.structure.relatives, (self._statuses == 1).any(axis=1))
            labels = pair.either.sample.people.labels[~used]
            left_out = pair.either.left_out.add("relatives", "person", "a close relative was kept", labels)
            pair = replace(pair, either=replace(pair.either, left_out=left_out), used=used)
        return pair

    @cached_property
    def _statuses(self) -> Floats:
        """A column for each binary trait."""
        values = np.column_stack([trait.values[self.plain.either.sample.kept] for trait in self.plain.given])
        return values[:, [trait.binary for trait in self.plain.given]]

    @cached_property
    def _axes(self) -> pd.DataFrame | None:
        """None where the components that were asked for stand. Oversampled cases are an axis, but not of ancestry."""
        sample = self.plain.either.sample
        if sample.cohort.pcs is not None and not self._components_follow_status:
            return None
        basis = sample.cohort.covariates.design(sample.kept).basis
        return self._related.structure.axes(basis, apart_from=self._statuses if self._statuses.size else None)

    @cached_property
    def _components_follow_status(self) -> bool:
        if (components := self.plain.components) is None or not self.chosen_by_disease:
            return False
        return any(suspect_share(components.iloc[x.members], x.values) for x in self.plain.traits if x.binary)

    def findings(self) -> list[Finding]:
        """For a fit of `pair`."""
        if self._related.breeding:
            return [breeding_finding(self._related)]
        return [*self._ancestry_findings(), self._relatives_finding()]

    def _ancestry_findings(self) -> list[Finding]:
        if self._axes is None:
            return []
        if self._components_follow_status:
            axes = counted(self._axes.shape[1], "axis of ancestry that stands", "axes of ancestry that stand")
            text = (
                "The principal components follow case status, so fitting them would remove real genetic signal. In "
                f"their place, the covariates have the {axes} out within cases and controls."
            )
            return [Finding("Ancestry", "note", text)]
        return [fitted_axes_finding(self._related, self._axes.shape[1])]

    def _relatives_finding(self) -> Finding:
        if not self._related.relatives_matter:
            return Finding("Relatives", "passed", "There are too few close relatives to move rg.")
        pairs = counted(len(self._related.structure.relatives), "pair")
        found = f"The sample has {pairs} of close relatives or duplicates"
        if self.relatives == "ignore":
            return Finding("Relatives", "warning", f"{found}, so rg also reflects their shared environment.")
        text = f"{found}. To keep their shared environment out of rg, none remains (--relatives ignore keeps them)."
        return Finding("Relatives", "note", text)

    def findings_without(self, estimates: pd.DataFrame, adjusted: dict[str, Floats]) -> list[Finding]:
        """For REML of ``plain``, which gave these ``estimates`` where REML of `pair` gives the ``adjusted`` ones."""
        shifts = (pd.Series(adjusted, dtype=float) - estimates.estimate) / estimates.se
        name = str(shifts[["rg", "h2_1", "h2_2"]].abs().fillna(0).idxmax())
        done = {"fitting the axes of ancestry": self.pair.components is not self.plain.components}
        done["leaving out close relatives"] = not self.pair.used.all()
        change = f"{name} from {estimates.estimate[name]:.3f} to {adjusted[name]:.3f}"
        what = " and ".join(step for step, taken in done.items() if taken).capitalize()
        label = "Relatives" if done["leaving out close relatives"] else "Ancestry"
        if not abs(shifts[name]) > MATERIAL:
            return [Finding(label, "passed", f"{what} would only take {change}.")]
        return [Finding(label, "failed", f"{what} takes {change}. {USE_THE_DEFAULT}.")]
