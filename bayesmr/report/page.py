"""One self-contained HTML file for any result."""

from typing import Any

import jinja2

from bayesmr.files import PathLike, check_output, write_text
from bayesmr.heritability.report import heritability_sections
from bayesmr.inference.results import Posterior, Result
from bayesmr.mr import report as mr_sections
from bayesmr.report.blocks import Section, grid, picture
from bayesmr.report.checks import Review, main_draws, review
from bayesmr.report.methods import methods_section, repeating_section
from bayesmr.report.plots import plot_energy, plot_posterior, plot_predictive, plot_trace

_MR_SECTIONS: dict[str, Any] = {
    "mr": mr_sections.single_study_sections,
    "meta": mr_sections.meta_sections,
    "multivariable": mr_sections.multivariable_sections,
}
_VERDICTS = {
    "passed": "The fit passed every check.",
    "caution": "The fit can be used, with the cautions below.",
    "failed": "Do not use this fit: it failed its checks.",
}
_MEANINGS = {
    "effect": "Causal effect per unit of exposure",
    "odds_ratio": "The same, as in the sentence above",
    "effect_per_change": "The same, as in the sentence above",
    "invalid_share": "Share of variants that are invalid",
    "tau_effect": "SD of the studies' effects",
    "new_study_effect": "The effect in a new study",
    "tau_exposure": "SD of a variant's exposure association",
    "h2": "Heritability of the trait as recorded",
    "vg": "Genetic variance",
    "ve": "Residual variance",
    "h2_liability": "Heritability of liability (recommended)",
    "h2_liability_lee": "The same by Lee 2011, eq. 23",
    "rg": "Genetic correlation",
}
_TABLE_WORDS = {
    "sampler": ("Convergence", "R-hat should be under 1.01, and effective sample sizes over 400."),
    "sensitivity": ("Power-scaling the priors", "Over 0.05 means that the priors matter to the answer."),
    "influence": (
        "Leave-one-out (LOO)",
        "Shift: the answer's move without the variant, in posterior SDs; rough where Pareto k is over 0.7.",
    ),
}


def write_report(fit: Result, path: PathLike) -> None:
    """Write a report that opens offline and prints: the answer, whether to trust it, the evidence and the methods."""
    check_output(path, inputs=fit.input_paths)
    found = review(fit)
    sections = _MR_SECTIONS.get(fit.kind, heritability_sections)(fit)
    sections += [_sampling_section(fit, found)] if isinstance(fit, Posterior) else []
    sections += [methods_section(fit), repeating_section(fit)]
    sections += [mr_sections.strobe_section(fit)] if fit.kind in _MR_SECTIONS else []  # type: ignore[arg-type]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesmr.report", "."), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        fit=fit,
        review=found,
        verdict=_VERDICTS[found.status],
        estimates=grid("", "", _explained(fit)),
        sections=sections,
    )
    write_text(path, page, inputs=fit.input_paths)


def _explained(fit: Result) -> Any:
    table = fit.display_table().rename_axis("quantity")
    meanings = _MEANINGS | {"tau_direct": "SD of direct effects on the outcome" + ", in its SEs" * (fit.kind != "meta")}
    return table.assign(meaning=[meanings.get(name, "") for name in table.index])


def _sampling_section(fit: Posterior, found: Review) -> Section:
    pictures = [
        picture(
            "Prior and posterior", "Where the prior is low and flat, the data decide.", plot_posterior, fit, name=name
        )
        for name in main_draws(fit)
    ]
    if hasattr(fit, "posterior_predictive"):
        pictures.append(
            picture(
                "Posterior predictive check",
                "Outcome estimates against the model's predictions. They should follow the line.",
                plot_predictive,
                fit,
            )
        )
    if fit.draws.statistics:
        pictures += [
            picture("Trace", "The chains should look alike, and like noise.", plot_trace, fit),
            picture("Energy", "The two curves should have about the same width.", plot_energy, fit),
        ]
    tables = [
        grid(*_TABLE_WORDS[name], table[:10] if name == "influence" else table) for name, table in found.tables.items()
    ]
    loo = found.tables.get("influence")
    paragraphs = (
        []
        if loo is None
        else [f"The expected log predictive density by LOO, over all variants, is {loo['elpd_loo'].sum():,.1f}."]
    )
    return Section("Checks of the posterior", paragraphs, pictures, tables)
