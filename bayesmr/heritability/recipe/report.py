"""The report on a run of the recipe, in the order that a referee asks: who was analysed, and what was ruled out."""

from dataclasses import replace
from typing import Any, ClassVar

from bayesmr.errors import counted, listing
from bayesmr.heritability.recipe.plots import plot_components, plot_ladder
from bayesmr.heritability.recipe.results import Recipe, Shown
from bayesmr.heritability.report import HeritabilityReport
from bayesmr.report.blocks import Picture, Section, TextTable, text_table

_WORDS = ("quantity", "meaning", "among", "batch", "chromosomes")


class RecipeReport(HeritabilityReport):
    kind = "recipe"
    meanings: ClassVar = HeritabilityReport.meanings | {
        "h2": "Heritability of the trait as recorded; for a disease, on the 0/1 scale of this sample",
        "vg": "Genetic variance, on the same scale",
        "ve": "Residual variance, on the same scale",
        "h2_liability": "Heritability of liability, by PCGC regression",
        "h2_liability_lee": "Heritability of liability, by eq. 23 of Lee et al. (2011)",
        "h2_liability_conditional": "h2_liability as a share of what the covariates leave",
        "h2_adjusted": "h2 with one GRM, adjusted for the number of SNPs",
        "h2_liability_adjusted": "h2_liability with one GRM, adjusted for the number of SNPs",
        "h2_liability_lee_adjusted": "Heritability of liability by eq. 23, adjusted for the number of SNPs",
    }
    fit: Recipe

    def methods(self) -> list[str]:
        details = self.fit.details
        if "thresholds" not in details:
            return [f"Quality control followed Lee et al. 2011 and left {details['snps']:,} SNPs.", *super().methods()]
        return [*self._quality_control(), *(self._papers_model() if details["paper"] else super().methods())]

    def further_methods(self) -> list[str]:
        if "departures" not in self.fit.details:
            return []
        departures = self.fit.details["departures"]
        listed = f"We departed from Lee et al. 2011 in these ways: {'; '.join(departures)}."
        unstated = (
            "That paper doesn't give the two-locus test's threshold, whom the Hardy-Weinberg test is in, or the order "
            "of the filters, so those are ours."
        )
        return [self._checks(), f"{listed if departures else 'Every choice was that of Lee et al. 2011.'} {unstated}"]

    def notes(self) -> list[str]:
        """They are about the other quantities, and go beside those."""
        return []

    def sections(self) -> list[Section]:
        fit, ledger = self.fit, self.fit.tables["ledger"]
        kept = f"{counted(fit.n, 'person', 'people')} and {fit.details['snps']:,} SNPs were left for the analysis."
        steps = text_table(ledger[["kind", "removed", "reason"]], "What each filter removed", "In the order they ran.")
        checks = {name: _text_table(shown) for name, shown in fit.check_tables().items()}
        artefacts = [checks[name] for name in ("ladder", "contrasts", "chromosome") if name in checks]
        title, caption, others = fit.other_estimates()
        others["meaning"] = [self.meanings.get(name, "") for name in others["quantity"]]
        tables = [_text_table(Shown(title, caption, others)), *self._estimate_tables()]
        notes = [note for note in fit.further_notes if not note.startswith("Left out ")]
        return [
            Section("Quality control", [kept], [], [steps]),
            Section("Checks for artefacts", [], [self._ladder()], artefacts),
            self._ancestry(),
            Section("Other scales and assumptions", notes, self._estimate_pictures(), tables),
        ]

    def _ladder(self) -> Picture:
        caption = "Fewer SNPs tag less, so some fall is expected even if calls are missing at random."
        if "tagged" in self.fit.tables["ladder"]:
            caption = (
                "Each h2 is scaled up for what its fewer SNPs tag, so calls missing at random leave it level. Points "
                "well below the dashed line mean genotyping errors; bars are 95% limits of that gap."
            )
        return self.picture(plot_ladder, "Ever stricter SNP filters", caption)

    def _ancestry(self) -> Section:
        caption = (
            "Each point is a person. Separate clouds are ancestries or genotyping batches, and matter where cases and "
            "controls are not spread alike."
        )
        pictures = [
            self.picture(plot_components, f"Principal components {first} and {first + 1}", caption, first=first)
            for first in ((1, 3) if "components" in self.fit.tables else ())
        ]
        return Section("Ancestry and relationships", [], pictures + self._data_pictures(), self._tables("grm_summary"))

    def _estimate_tables(self) -> list[TextTable]:
        """Nobody reads the effects of twenty principal components."""
        shown = super()._estimate_tables()
        for place, table in enumerate(shown):
            shown[place] = replace(table, rows=[row for row in table.rows if not _is_component(row[0])])
        return shown

    def _quality_control(self) -> list[str]:
        details, ledger = self.fit.details, self.fit.tables["ledger"]
        limits: dict[str, Any] = details["thresholds"]
        binary = "cases" in details
        group = f" in {limits['hardy_weinberg_in']}" if binary and limits["hardy_weinberg_in"] != "all" else ""
        tests = {f"Hardy-Weinberg equilibrium{group}": limits["hardy_weinberg"]}
        if binary:
            tests["a difference in missingness between cases and controls"] = limits["differential_missingness"]
            tests["the two-locus test of genotyping error"] = limits["two_locus"]
        snps = [
            f"a minor allele frequency under {limits['maf']:g}",
            f"a missing rate over {limits['snp_missingness']:g}",
        ]
        snps += [f"p < {least:g} for {test}" for test, least in tests.items() if least]
        people = f"People were removed for a missing rate over {limits['person_missingness']:g}"
        for reason in ledger.loc[ledger["step"] == "relatives", "reason"]:
            both = "both of each pair" if limits["relatives"] == "drop-both" else "as few as possible"
            people += f", or for being {reason} ({both})"
        removed = ledger.groupby("kind")["removed"].sum()
        return [
            f"Quality control followed Lee et al. 2011. Autosomal SNPs were removed for any of: {'; '.join(snps)}.",
            f"{people}.",
            f"In all, {counted(int(removed.get('SNP', 0)), 'SNP')} and "
            f"{counted(int(removed.get('person', 0)), 'person', 'people')} were left out, and {details['snps']:,} SNPs "
            "remained.",
        ]

    def _papers_model(self) -> list[str]:
        details = self.fit.details
        covariates = f", with {listing(details['covariates'], 8)} as covariates" if details["covariates"] else ""
        sentences = [
            f"We estimated SNP heritability in {counted(self.fit.n, 'person', 'people')} with that paper's "
            f"relationship matrix (eq. 8) and linear mixed model (eq. 9){covariates}."
        ]
        if self.fit.reported.endswith("_adjusted"):
            sentences.append("Relationships were adjusted for the finite number of SNPs.")
        if details["scale"] == "liability":
            sentences.append(
                f"For {details['cases']:,} cases, {details['controls']:,} controls and a prevalence of "
                f"{details['prevalence']:.3g}, the estimate was transformed to the liability scale by eq. 23."
            )
        return sentences

    def _checks(self) -> str:
        tables = self.fit.tables
        limits = listing(tables["ladder"].index.unique("most_missing"))
        text = (
            f"To look for genotyping artefacts we refitted by REML with SNPs that had at most {limits} missing calls, "
            "and compared each estimate with that expected from losing as many SNPs at random."
        )
        if "p_value" in tables.get("contrasts", ()):
            tests = counted(int(tables["contrasts"]["p_value"].count()), "test")
            within = ", within cases and within controls" if "cases" in self.fit.details else ""
            text += f" We also fitted each batch label as the trait{within} ({tests}, with Bonferroni's correction)."
        return text


def _is_component(name: str) -> bool:
    return name.startswith("PC") and name[2:].isdigit()


def _text_table(shown: Shown) -> TextTable:
    table = text_table(shown.table, shown.title, shown.caption)
    return replace(table, numeric=[name not in _WORDS for name in table.header])
