"""The report on a genetic correlation."""

from typing import ClassVar

from bayesmr.errors import counted
from bayesmr.heritability.report import HeritabilityReport
from bayesmr.inference.results import Posterior


class CorrelationReport(HeritabilityReport):
    kind = "genetic_correlation"
    meanings: ClassVar = {"rg": "Genetic correlation"}

    def methods(self) -> list[str]:
        traits, people = " and ".join(self.fit.details["traits"]), counted(self.fit.n, "person", "people")
        model = "a bivariate form of the linear mixed model of Lee et al. 2011 (eq. 9)"
        return [f"We estimated the genetic correlation of {traits} in {people}, with {model}."]

    def main_quantity(self, fit: Posterior) -> str:
        return "rg"
