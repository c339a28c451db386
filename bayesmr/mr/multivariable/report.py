"""The report on a multivariable fit."""

import numpy as np

from bayesmr.errors import listing
from bayesmr.mr.multivariable.results import MultivariableResult
from bayesmr.mr.plots import plot_methods
from bayesmr.mr.report import CausalReport
from bayesmr.report.blocks import Section, text_table


class MultivariableReport(CausalReport[MultivariableResult]):
    kind = "multivariable"
    model = "MultivariableModel"

    def methods(self) -> list[str]:
        data = self.fit.data
        pairs = data.error_correlation[np.tril_indices_from(data.error_correlation, -1)]
        errors = f"Correlations between the traits' errors ranged from {pairs.min():.3g} to {pairs.max():.3g}."
        return self.one_study_methods(listing(data.exposures, 12), [errors] if pairs.any() else [])

    def sections(self) -> list[Section]:
        fit, caption = self.fit, "IVW and MR-Egger are biased where conditional F is under about 10."
        tables = [
            text_table(fit.compare(), "All methods"),
            text_table(fit.conditional_f().to_frame(), "Instrument strength", "For each exposure, given the others."),
            text_table(fit.variants(), "Associations"),
        ]
        return [Section("The exposures", [], [self.picture(plot_methods, "Methods", caption)], tables), self.ledger()]
