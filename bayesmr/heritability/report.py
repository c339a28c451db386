"""The parts of a report that are about heritability. Each appears if the result has its table."""

from bayesmr.heritability import plots
from bayesmr.inference.results import Posterior, Result
from bayesmr.report.blocks import Grid, Section, grid, picture
from bayesmr.report.checks import predicts_people
from bayesmr.report.plots import plot_predictive

_ESTIMATE_TABLES = {
    "prevalence_sensitivity": ("If the prevalence were different", ""),
    "partition": ("Partition", ""),
    "prior_sensitivity": ("Under other priors", "The heritability in the answer above."),
    "fixed_effects": ("Fixed effects", ""),
}
_DATA_TABLES = {
    "ledger": ("Who and what was left out", "One row a step."),
    "ladder": ("Ever stricter SNP filters", "REML on each set of SNPs."),
    "contrasts": ("Batches as the trait", "A batch label should have no heritability."),
    "chromosome": ("With and without a chromosome", ""),
    "grm_summary": ("The GRM's entries", "Cases and controls should look alike."),
}


def heritability_sections(fit: Result) -> list[Section]:
    has, estimate, data = fit.tables.keys(), [], []
    if "likelihood" in has or (isinstance(fit, Posterior) and "h2" in fit.draws.values):
        estimate.append(
            picture(
                "Heritability",
                "The share of variance that the SNPs explain, after the covariates.",
                plots.plot_heritability,
                fit,
            )
        )
    if "prevalence_sensitivity" in has:
        estimate += [
            picture(
                "The liability model",
                "Cases lie past a threshold. Oversampling them is why the two scales differ.",
                plots.plot_liability,
                fit,
            ),
            picture("Prevalence", "The dotted line is the stated prevalence.", plots.plot_prevalence, fit),
        ]
    if "partition" in has:
        estimate.append(picture("Partition", "Fitted jointly, with 95% intervals.", plots.plot_partition, fit))
    if predicts_people(fit):
        estimate.append(
            picture(
                "Predictions",
                "Each person is predicted from all the others. Points should follow the line.",
                plot_predictive,
                fit,
            )
        )
    if "ladder" in has:
        data.append(
            picture("The ladder", "An estimate that keeps falling is partly genotyping error.", plots.plot_ladder, fit)
        )
    if "grm_histograms" in has:
        data += [
            picture(
                "Relationships",
                "A shift between groups points to ancestry or to genotyping batches.",
                plots.plot_grm,
                fit,
            ),
            picture(
                "Diagonal",
                "Values far from 1 come from rare variants, inbreeding or bad calls.",
                plots.plot_grm,
                fit,
                part="diagonal",
            ),
        ]
    sections = [
        Section("The estimate", [], estimate, _grids(fit, _ESTIMATE_TABLES)),
        Section("The data", [], data, _grids(fit, _DATA_TABLES)),
    ]
    return [section for section in sections if section.pictures or section.grids]


def _grids(fit: Result, known: dict[str, tuple[str, str]]) -> list[Grid]:
    return [grid(*words, fit.tables[name]) for name, words in known.items() if len(fit.tables.get(name, ()))]
