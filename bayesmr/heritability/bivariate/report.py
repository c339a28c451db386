"""The report on a genetic correlation."""

from typing import ClassVar

from bayesmr.errors import counted, listing
from bayesmr.heritability.report import HeritabilityReport
from bayesmr.inference.results import Posterior, Result
from bayesmr.report.blocks import Section, text_table

_ORDINALS = (1, "first"), (2, "second")
_OF_EACH_TRAIT = ("traits", "people", "case_counts", "prevalences", "prevalence_priors")


class CorrelationReport(HeritabilityReport):
    kind = "genetic_correlation"
    meanings: ClassVar = {
        "rg": "Genetic correlation",
        "re": "Residual correlation",
        **{f"h2_{number}": f"Heritability of the {which} trait as recorded" for number, which in _ORDINALS},
        **{f"h2_liability_{number}": f"Heritability of the {which} trait's liability" for number, which in _ORDINALS},
    }

    def __init__(self, fit: Result) -> None:
        super().__init__(fit)
        if "prevalences" in fit.details:
            self.estimator = "maximum likelihood"

    def methods(self) -> list[str]:
        details, people = self.fit.details, counted(self.fit.n, "person", "people")
        start = f"We estimated the genetic correlation of {' and '.join(details['traits'])} in {people}, with"
        covariates = [f"Covariates were {listing(details['covariates'], 8)}."] if details.get("covariates") else []
        if "prevalences" not in details:
            return [f"{start} a bivariate form of the linear mixed model of Lee et al. 2011 (eq. 9).", *covariates]
        each = zip(*(details[name] for name in _OF_EACH_TRAIT), strict=True)
        diseases = [
            f"{cases:,} cases and {size - cases:,} controls for {name}, at a prevalence of {prior or f'{share:.3g}'}"
            for name, size, cases, share, prior in each
            if share
        ]
        assumed = " (assumed, as none was given)" if details["prevalences_assumed"] else ""
        return [
            f"{start} a two-trait form of phenotype-correlation genotype-correlation regression (Golan et al. 2014), "
            "which allows for oversampled cases and shared controls. Its estimates of the genetic variances and "
            "covariance were taken as normal, with a jackknife covariance.",
            f"There were {', and '.join(diseases)}{assumed}; {details['in_both']:,} people had both traits recorded.",
            *covariates,
        ]

    def sections(self) -> list[Section]:
        if (table := self.fit.tables.get("other_prevalences")) is None:
            return super().sections()
        caption = "The regression's own estimate of rg, with each disease's odds multiplied."
        others = text_table(table.rename(index="{:g}".format), "If the prevalences were different", caption)
        return [Section("Prevalences", [], [], [others]), *super().sections()]

    def main_quantity(self, fit: Posterior) -> str:
        return "rg"
