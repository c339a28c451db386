"""One self-contained HTML file for any result."""

import jinja2

from bayesmr.files import PathLike, check_output, write_text
from bayesmr.inference.results import Posterior, Result
from bayesmr.report.base import Report, main_draws, report_of
from bayesmr.report.blocks import Section, text_table
from bayesmr.report.checks import Review, review
from bayesmr.report.methods import methods_section, repeating_section
from bayesmr.report.plots import plot_energy, plot_posterior, plot_predictive, plot_trace

_VERDICTS = {
    "passed": "The fit passed every check.",
    "caution": "The fit can be used, with the cautions below.",
    "failed": "Do not use this fit: it failed its checks.",
}


def write_report(fit: Result, path: PathLike) -> None:
    """Write a report that opens offline and prints: the answer, whether to trust it, the evidence and the methods.

    Parameters
    ----------
    fit
        Any model's posterior or MLE, fresh or from `load`.
    path
        The HTML file to write.

    Raises
    ------
    InputError
        If the file can't be written or is one of the fit's inputs, or if the kind of fit is not registered.

    Examples
    --------
    >>> bmr.write_report(bmr.MRModel(bmr.simulate.ldl_and_coronary_disease()).mle(), "fit.html")
    """
    check_output(path, inputs=fit.input_paths)
    report = report_of(fit)
    found = review(report)
    sections = report.sections()
    if isinstance(fit, Posterior):
        sections.append(_posterior_section(fit, report, found))
    sections += [methods_section(report), repeating_section(report), *report.appendices()]
    estimates = fit.display_table().rename_axis("quantity")
    estimates["meaning"] = [report.meanings.get(name, "") for name in estimates.index]
    loader = jinja2.PackageLoader("bayesmr.report", ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    page = template.render(
        fit=fit, review=found, verdict=_VERDICTS[found.status], estimates=text_table(estimates), sections=sections
    )
    write_text(path, page, inputs=fit.input_paths)


def _posterior_section(fit: Posterior, report: Report, found: Review) -> Section:
    caption = "Where the prior is low and flat, the data decide."
    pictures = [report.picture(plot_posterior, "Prior and posterior", caption, name=name) for name in main_draws(fit)]
    if hasattr(fit, "posterior_predictive"):
        caption = f"{report.observations} against the model's predictions. They should follow the line."
        pictures.append(report.picture(plot_predictive, "Posterior predictive check", caption))
    if fit.draws.statistics:
        pictures.append(report.picture(plot_trace, "Trace", "The chains should look alike, and like noise."))
        pictures.append(report.picture(plot_energy, "Energy", "The two curves should have about the same width."))
    return Section("Checks of the posterior", found.paragraphs, pictures, found.tables)
