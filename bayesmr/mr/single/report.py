"""The report on a single-study fit."""

from typing import ClassVar

from bayesmr.errors import figure, listing
from bayesmr.mr.plots import plot_leave_one_out, plot_methods
from bayesmr.mr.report import CausalReport, q_test
from bayesmr.mr.single import plots
from bayesmr.mr.single.results import MRResult
from bayesmr.report.blocks import Section, text_table


class MRReport(CausalReport[MRResult]):
    kind = "mr"
    model = "MRModel"
    strobe_answers: ClassVar = {
        "7, 12": "F, Q, I\u00b2 and the MR-Egger intercept are given above.",
        "8, 13a-b": "Other estimators, leave-one-out and rho are given above.",
    }

    def methods(self) -> list[str]:
        data = self.fit.data
        errors = [f"The correlation between the two estimates' errors was set to {data.rho.mean():.3g}."]
        if data.ld is not None:
            errors.append("Linkage disequilibrium was allowed for with a signed correlation matrix.")
        return self.one_study_methods(data.scale.exposure, errors)

    def sections(self) -> list[Section]:
        return [self._variants(), self._other_assumptions(), self.ledger()]

    def _variants(self) -> Section:
        checks, variants = self.fit.checks(), self.fit.variants()
        paragraphs = [f"The mean F statistic is {figure(checks['mean_f'])}."]
        if checks["df"]:
            paragraphs[0] += f" About IVW, {q_test(checks['q'], checks['df'], checks['p'], checks['i2'])}"
        caption = "Each variant is counted for its exposure-raising allele. The line's slope is the causal effect."
        pictures = [self.picture(plots.plot_scatter, "Scatter", caption)]
        caption = "Wald ratios with Fieller's 95% limits, which run off the plot for weak variants."
        pictures.append(self.picture(plots.plot_forest, "Each variant alone", caption))
        if self.fit.n > 2:
            caption = "A lopsided funnel suggests directional pleiotropy."
            pictures.append(self.picture(plots.plot_funnel, "Funnel", caption))
        if "p_invalid" in variants:
            likely = variants["p_invalid"][variants["p_invalid"] > 0.5].sort_values(ascending=False)
            named = f"More likely invalid than not: {listing(likely.index, 10)}. The estimate already discounts them."
            paragraphs.append(named if len(likely) else "No variant is more likely invalid than not.")
            caption = "A variant is invalid if it reaches the outcome by another path."
            pictures.append(self.picture(plots.plot_invalid, "Likely invalid variants", caption))
        shown = variants.filter(regex="^(.*allele|beta_.*|se_.*|ratio|f_statistic|p_invalid)$")
        return Section("The variants", paragraphs, pictures, [text_table(shown, "Associations")])

    def _other_assumptions(self) -> Section:
        caption = "Agreement between methods with different assumptions is reassuring."
        pictures = [self.picture(plot_methods, "Other methods", caption)]
        caption = "Overlap correlates the two estimates' errors. A flat line means that it doesn't matter."
        if self.fit.extension:
            caption += " This is the MLE of the unextended model."
        pictures.append(self.picture(plots.plot_rho_sweep, "Sample overlap", caption))
        if self.fit.n > 2:
            caption = "Random-effects IVW without each variant in turn."
            pictures.append(self.picture(plot_leave_one_out, "Leave one out", caption))
        table = text_table(self.fit.compare(), "All methods", "Effects per unit of exposure.")
        return Section("Other assumptions", [], pictures, [table])
