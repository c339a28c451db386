"""The parts of a report that are about Mendelian randomization."""

import pandas as pd

from bayesmr.errors import counted, listing
from bayesmr.formatting import figure
from bayesmr.inference.results import Posterior
from bayesmr.mr.classical import Estimate
from bayesmr.mr.meta import plots as meta_plots
from bayesmr.mr.meta.mle import leave_each_out
from bayesmr.mr.meta.results import MetaResult
from bayesmr.mr.multivariable.results import MultivariableResult
from bayesmr.mr.single import plots as mr_plots
from bayesmr.mr.single.results import MRResult
from bayesmr.report.blocks import Section, grid, picture
from bayesmr.report.plots import plot_posterior

type AnyMR = MRResult | MetaResult | MultivariableResult


def single_study_sections(fit: MRResult) -> list[Section]:
    checks, variants, robust = fit.checks(), fit.variants(), fit.details["pleiotropy"] == "robust"
    strength = f"The mean F statistic is {figure(checks['mean_f'])}."
    spread = (
        f" About IVW, Q is {figure(checks['q'])} on {checks['df']} df (p = {checks['p']:.2g}), and I\u00b2 is "
        f"{checks['i2']:.0%}."
    )
    paragraphs = [strength + spread * bool(checks["df"])]
    evidence = [
        picture(
            "Scatter",
            "Each variant is counted for its exposure-raising allele. The line's slope is the causal effect.",
            mr_plots.plot_scatter,
            fit,
        ),
        picture(
            "Each variant alone",
            "Wald ratios with Fieller's 95% limits, which run off the plot for weak variants.",
            mr_plots.plot_forest,
            fit,
        ),
    ]
    robustness = [
        picture(
            "Other methods",
            "Agreement between methods with different assumptions is reassuring.",
            mr_plots.plot_methods,
            fit,
        ),
        picture(
            "Sample overlap",
            "Overlap correlates the two estimates' errors. A flat line means that it doesn't matter.",
            mr_plots.plot_rho_sweep,
            fit,
        ),
    ]
    if fit.n > 2:
        evidence.append(
            picture("Funnel", "A lopsided funnel suggests directional pleiotropy.", mr_plots.plot_funnel, fit)
        )
        robustness.append(
            picture(
                "Leave one out", "Random-effects IVW without each variant in turn.", mr_plots.plot_leave_one_out, fit
            )
        )
    if robust:
        likely = variants["p_invalid"][variants["p_invalid"] > 0.5].sort_values(ascending=False)
        paragraphs.append(
            f"More likely invalid than not: {listing(likely.index, 10)}. The estimate already discounts them."
            if len(likely)
            else "No variant is more likely invalid than not."
        )
        evidence.append(
            picture(
                "Likely invalid variants",
                "A variant is invalid if it reaches the outcome by another path.",
                mr_plots.plot_invalid,
                fit,
            )
        )
    shown = variants.filter(regex="^(.*allele|beta_.*|se_.*|ratio|f_statistic|p_invalid)$")
    return [
        Section("The variants", paragraphs, evidence, [grid("Associations", "", shown)]),
        Section(
            "Other assumptions", [], robustness, [grid("All methods", "Effects per unit of exposure.", fit.compare())]
        ),
        _ledger(fit),
    ]


def meta_sections(fit: MetaResult) -> list[Section]:
    pooled, studies = fit.two_stage(), fit.studies()
    spread = pooled.iloc[1]
    paragraphs = [
        f"Among the studies' own IVW estimates, Q is {figure(spread['q'])} on {spread['df']:.0f} df (p = "
        f"{spread['q_p']:.2g}), and I\u00b2 is {spread['i2']:.0%}."
    ]
    pictures = [
        picture(
            "Studies",
            "The model draws each study towards the overall effect, the more so the less it knows.",
            meta_plots.plot_studies,
            fit,
        ),
        picture(
            "Who has what",
            "Missing exposure associations are imputed from the other studies.",
            meta_plots.plot_study_data,
            fit,
        ),
    ]
    if isinstance(fit, Posterior) and "tau_effect" in fit.priors:
        pictures.append(
            picture("Heterogeneity", "The SD of the studies' true effects.", plot_posterior, fit, name="tau_effect")
        )
    if spread["df"] > 1:
        omitted, whole = leave_each_out(fit.data), Estimate("", spread["estimate"], spread["se"])
        shifts = (omitted["estimate"] - whole.estimate).abs() / whole.se
        paragraphs.append(
            f"The most influential study is {shifts.idxmax()}: without it the two-stage estimate moves by "
            f"{shifts.max():.1f} standard errors."
        )
        caption = "By the two-stage method; fit.leave_one_out() refits the full model."
        pictures.append(
            picture(
                "Leave one study out",
                caption,
                mr_plots.draw_omissions,
                omitted,
                whole,
                "All studies",
                mr_plots.effect_label(fit),
            )
        )
    tables = [
        grid("Studies", "The shrunken effect, the number of estimates given, and the study's own IVW.", studies),
        grid(
            "Beside the usual meta-analysis",
            "The two-stage method takes instruments as strong and valid, so its intervals can be too narrow.",
            fit.compare(),
        ),
    ]
    return [Section("The studies", paragraphs, pictures, tables), _ledger(fit)]


def multivariable_sections(fit: MultivariableResult) -> list[Section]:
    methods = picture(
        "Methods", "IVW and MR-Egger are biased where conditional F is under about 10.", mr_plots.plot_methods, fit
    )
    tables = [
        grid("All methods", "", fit.compare()),
        grid("Instrument strength", "For each exposure, given the others.", fit.conditional_f().to_frame()),
        grid("Associations", "", fit.data.table),
    ]
    return [Section("The exposures", [], [methods], tables), _ledger(fit)]


def _ledger(fit: AnyMR) -> Section:
    dropped = fit.data.dropped
    summary = (
        f"{counted(len(fit.data), 'row')} went into the analysis, and {len(dropped) or 'none'} "
        f"{'was' if len(dropped) < 2 else 'were'} left out."
    )
    reasons = dropped.groupby("reason", sort=False).size().to_frame("rows")
    tables = [grid("Reasons", "", reasons), grid("Rows left out", "", dropped)] if len(dropped) else []
    return Section("Harmonising ledger", [summary, *fit.data.notes], [], tables)


def strobe_section(fit: AnyMR) -> Section:
    """Item numbers are those of the 20-item STROBE-MR checklist."""
    single, meta = isinstance(fit, MRResult), isinstance(fit, MetaResult)
    scale, direction = fit.data.scale, [note for note in (*fit.notes, *fit.warnings) if "Steiger" in note]
    items = [
        ("4a, 4b, 4d", "Setting, participants and how the traits were defined", ""),
        ("4c, 6b, 6d, 10a", "Choice and alignment of variants; counts and losses", "See Harmonising ledger."),
        ("4e", "Ethics and consent", ""),
        (
            "5",
            "Assumptions",
            "The variants affect the exposure, share no cause with the outcome, and reach it only through the "
            "exposure, apart from the pleiotropy that Methods describes.",
        ),
        (
            "6a",
            "Scale and units",
            f"Outcome: {scale.outcome_scale}. Effects are {scale.per_phrase}." if scale.outcome_scale else "",
        ),
        ("6c, 9a", "Estimator, software and settings", "See Methods and Repeating this analysis."),
        ("6c", "Covariates, and whether both samples used the same", ""),
        ("6e", "Multiple testing", ""),
        (
            "7, 12",
            "Checks of the assumptions",
            "F, Q, I\u00b2 and the MR-Egger intercept are given above." if single else "See the checks at the top.",
        ),
        (
            "8, 13a-b",
            "Sensitivity analyses",
            "Other estimators, leave-one-out and rho are given above."
            if single
            else "Other estimators are given above.",
        ),
        ("9b", "Pre-registration", ""),
        ("10c", "Heterogeneity between studies", "See The studies." if meta else ""),
        ("10d", "How alike the samples are, and how many people are in both", ""),
        ("11a, 19", "Each variant's associations", "In the saved fit, as fit.data.table."),
        ("11b, 11d", "The estimate and its plots", fit.headline),
        ("13c", "Direction of effect", " ".join(direction)),
        ("13d", "Comparison with other kinds of evidence", ""),
        ("14-17", "Key results, limitations, interpretation and generalisability", ""),
        ("18, 20", "Funding and conflicts of interest", ""),
    ]
    table = pd.DataFrame(
        [(number, topic, answer or "Author: " + "_" * 16) for number, topic, answer in items],
        columns=["item", "topic", "answer"],
    )
    return Section(
        "STROBE-MR",
        ["What the analysis can supply is filled in. The blanks are for what only you know."],
        [],
        [grid("", "", table)],
    )
