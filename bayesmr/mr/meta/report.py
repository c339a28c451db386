"""The report on a meta-analysis."""

from functools import partial
from typing import ClassVar

from bayesmr.arrays import Floats
from bayesmr.errors import counted
from bayesmr.inference.results import Posterior
from bayesmr.mr.meta.mle import leave_each_out
from bayesmr.mr.meta.plots import plot_studies, plot_study_data
from bayesmr.mr.meta.results import SETTINGS, MetaPosterior, MetaResult
from bayesmr.mr.plots import draw_omissions, effect_label
from bayesmr.mr.report import PLEIOTROPY_SENTENCES, CausalReport, q_test
from bayesmr.report.blocks import Section, picture, text_table
from bayesmr.report.plots import plot_posterior


class MetaReport(CausalReport[MetaResult]):
    kind = "meta"
    model = "MultiStudyModel"
    settings = SETTINGS
    strobe_answers: ClassVar = {"10c": "See The studies."}
    meanings: ClassVar = CausalReport.meanings | {
        "tau_effect": "SD of the studies' effects",
        "new_study_effect": "The effect in a new study",
        "tau_exposure": "SD of a variant's exposure association",
        "tau_direct": "SD of direct effects on the outcome",
    }

    def methods(self) -> list[str]:
        details, count = self.fit.details, len(self.fit.data.studies)
        size = f"{counted(self.fit.n, 'genetic variant')} from {counted(count, 'study', 'studies')}"
        random = "a normally distributed causal effect in each study"
        shared = details["fixed_exposure"] or count == 1
        return [
            f"We combined summary data on {size} in the hierarchical model of Burgess et al. 2013 (eq. 6), with "
            f"{'one causal effect' if details['fixed_effect'] else random}.",
            f"Associations with the exposure {'were the same in all' if shared else 'varied between'} studies.",
            PLEIOTROPY_SENTENCES[details["pleiotropy"]],
        ]

    def predictive_scores(self) -> Floats | None:
        if isinstance(self.fit, MetaPosterior) and not self.fit.extension:
            return self.fit.predictive_scores()
        return super().predictive_scores()

    def sections(self) -> list[Section]:
        fit, pooled = self.fit, self.fit.two_stage().iloc[1]
        paragraphs = [f"Among the studies' own IVW estimates, {q_test(*pooled[['q', 'df', 'q_p', 'i2']])}"]
        caption = "The model draws each study towards the overall effect, the more so the less it knows."
        pictures = [self.picture(plot_studies, "Studies", caption)]
        caption = "Missing exposure associations are imputed from the other studies."
        pictures.append(self.picture(plot_study_data, "Who has what", caption))
        if isinstance(fit, Posterior) and "tau_effect" in fit.priors:
            caption = "The SD of the studies' true effects."
            pictures.append(self.picture(plot_posterior, "Heterogeneity", caption, name="tau_effect"))
        if pooled["df"] > 1:
            omitted = leave_each_out(fit.data)
            shifts = (omitted["estimate"] - pooled["estimate"]).abs() / pooled["se"]
            paragraphs.append(
                f"The most influential study is {shifts.idxmax()}: without it the two-stage estimate moves by "
                f"{shifts.max():.1f} standard errors."
            )
            plot = partial(draw_omissions, omitted, pooled.rename("All studies"), effect_label(fit))
            refit = "" if fit.extension else "; fit.leave_one_out() refits the full model"
            caption = f"By the two-stage method{refit}."
            pictures.append(picture(plot, "Leave one study out", caption))
        caption = "The shrunken effect, the number of estimates given, and the study's own IVW."
        tables = [text_table(fit.studies(), "Studies", caption)]
        caption = "The two-stage method takes instruments as strong and valid, so its intervals can be too narrow."
        tables.append(text_table(fit.compare(), "Beside the usual meta-analysis", caption))
        return [Section("The studies", paragraphs, pictures, tables), self.ledger()]
