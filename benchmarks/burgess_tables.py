"""Reproduce Tables 1 and 2 of Burgess, Butterworth and Thompson (2013), and a study of 20 weak instruments.

    python benchmarks/burgess_tables.py [--replicates 10000]

Prints Markdown tables and every missed pass mark, and exits with status 1 if there is one.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from bayesmr.arrays import HALF_CHI_SQUARE_95, Z_95
from bayesmr.mr.classical import ivw
from bayesmr.mr.data.types import MRData
from bayesmr.mr.individual import k_class
from bayesmr.mr.single.mle import log_likelihood, maximum_likelihood
from bayesmr.mr.whitening import independent
from bayesmr.simulate.burgess import BurgessDesign, simulate_burgess

TRUTH, PAPER_RHO, PAPER_REPLICATES = 0.2, -0.1, 10_000
METHODS = ["2SLS", "IVW", "Likelihood"]
OURS = "Likelihood, with LD and rho"
STATISTICS = ["mean", "median", "sd", "mean_se", "coverage", "power"]

# Mean F, then the statistics for each method. The paper prints the power of its rows 3 to 8 in another order, and
# here each is beside the row that it belongs to. It prints the last row's F as 6.6, but the design's expected F,
# 1 + 5000 (4/9) (0.030^2 + 0.067^2 + 0.103^2) / (3 * 2.006), is 6.9.
TABLE_1 = {
    (0, 0, 0): "47.3 .196 .192 .085 .085 94.8 65.2 .196 .192 .085 .078 92.6 70.1 .200 .197 .087 .082 94.2 69.1",
    (1, 1, 1): "126.9 .199 .197 .052 .051 95.0 98.3 .199 .197 .052 .047 92.6 98.6 .200 .199 .052 .050 94.0 98.6",
    (-1, 1, 1): "88.1 .198 .197 .061 .062 95.1 92.4 .198 .197 .061 .057 93.0 93.6 .201 .199 .062 .060 94.2 93.4",
    (1, -1, 1): "74.4 .198 .196 .068 .067 95.0 86.6 .198 .196 .068 .062 92.9 88.9 .201 .199 .068 .065 94.2 88.6",
    (1, 1, -1): "59.6 .197 .194 .075 .075 94.8 78.1 .197 .194 .075 .069 92.8 81.6 .201 .198 .076 .073 94.2 80.9",
    (-1, -1, 1): "45.8 .197 .193 .085 .086 95.3 64.3 .197 .193 .085 .079 93.3 69.7 .202 .197 .087 .084 94.6 68.7",
    (-1, 1, -1): "33.1 .196 .191 .102 .102 94.9 46.7 .196 .191 .102 .093 92.7 53.8 .203 .197 .105 .100 94.4 52.2",
    (1, -1, -1): "23.0 .190 .183 .123 .124 94.7 28.9 .190 .183 .123 .113 92.8 37.9 .201 .192 .129 .121 94.2 35.9",
    (-1, -1, -1): "6.9 .172 .148 .249 .244 93.4 2.8 .172 .148 .249 .217 92.1 10.9 .221 .180 .357 .285 94.6 5.7",
}
TABLE_2 = {
    0.0: "42.6 .195 .191 .090 .090 94.8 .195 .191 .090 .082 92.8 .200 .196 .092 .087 94.1",
    0.1: "47.8 .196 .193 .086 .085 94.5 .197 .194 .086 .073 90.3 .201 .198 .087 .077 92.0",
    0.2: "52.6 .197 .194 .080 .081 95.0 .199 .196 .080 .066 89.5 .202 .199 .081 .070 91.2",
    0.4: "63.3 .197 .193 .074 .073 94.6 .199 .196 .074 .055 85.1 .201 .198 .074 .058 87.1",
    0.6: "74.8 .198 .196 .067 .067 95.0 .201 .199 .068 .046 82.1 .202 .200 .068 .048 84.2",
}
WEAK_F = (5, 10, 20)


def maximise(arrays):
    """`maximum_likelihood` for all replicates at once: the estimate, its SE, and whether the profile covers."""
    names = [name for name, value in arrays[0]._asdict().items() if value is not None]
    values = {name: np.array([getattr(one, name) for one in arrays]) for name in names}
    values["direct_variance"] = 0.0

    def height(effect):
        return log_likelihood(np, values | {"effect": np.broadcast_to(effect, len(arrays))}).sum(axis=1)

    angles = np.linspace(-np.pi / 2, np.pi / 2, 201)
    best, step = angles[np.argmax([height(np.tan(angle)) for angle in angles], axis=0)], np.pi / 200
    while (step := step / 2) > 1e-9:
        options = best + step * np.array([[-1], [0], [1]])
        best = np.choose(np.argmax([height(np.tan(angle)) for angle in options], axis=0), options)
    estimate = np.tan(best)
    step, top = 1e-3 * (1 + estimate**2), height(estimate)
    se = step / np.sqrt(2 * top - height(estimate + step) - height(estimate - step))
    return estimate, se, *(top - height(effect) < HALF_CHI_SQUARE_95 for effect in (TRUTH, 0.0))


def likelihood(datasets):
    """Each replicate's MLE, after checking that the first few equal the package's one-at-a-time fit."""
    found = maximise([independent(data, exact=True) for data in datasets])
    for replicate, data in enumerate(datasets[:20]):
        one = maximum_likelihood(data, "compiled", overdispersion=False)
        np.testing.assert_allclose([found[0][replicate], found[1][replicate]], [one.estimate, one.se], 1e-3, 1e-6)
        assert found[2][replicate] == any(lower < TRUTH < upper for lower, upper in one.confidence_set)
    return found


def describe(estimate, se, covers=None, covers_zero=None):
    """The paper's statistics, and their Monte Carlo SEs from the bootstrap. Intervals are Wald's unless given."""
    covers = np.abs(estimate - TRUTH) < Z_95 * se if covers is None else covers
    power = np.abs(estimate) > Z_95 * se if covers_zero is None else ~covers_zero

    def statistics(rows):
        e = estimate[rows]
        return e.mean(), np.median(e), e.std(), se[rows].mean(), 100 * covers[rows].mean(), 100 * power[rows].mean()

    resamples = np.random.default_rng(0).integers(len(estimate), size=(100, len(estimate)))
    errors = np.std([statistics(rows) for rows in resamples], axis=0)
    return dict(zip(STATISTICS, statistics(slice(None)), strict=True)) | {
        f"{name}_error": error for name, error in zip(STATISTICS, errors, strict=True)
    }


def study(design, replicates, seed):
    """One row for each method."""
    cohorts = simulate_burgess(design, replicates, random_seed=seed)
    variants, correlations = len(design.variant_effects), cohorts.correlations
    stacked = np.stack([*cohorts.associations.values(), np.full((replicates, variants), PAPER_RHO)], axis=2)
    columns = pd.Index([*cohorts.associations, "rho"])

    def datasets(lds):
        return [MRData(table=pd.DataFrame(r, columns=columns), ld=ld) for r, ld in zip(stacked, lds, strict=True)]

    papers = datasets([None] * replicates)
    two_stage, liml = (k_class(cohorts.products, variants, design.people - 1, liml=choice) for choice in (False, True))
    rows = {
        "2SLS": describe(two_stage.estimate, two_stage.se),
        "IVW": describe(*np.array([ivw(data, model="fixed").row[:2] for data in papers]).T),
        "Likelihood": describe(*likelihood(papers)[:2]),
        "LIML": describe(liml.estimate, liml.se),
    }
    stacked[:, :, -1] = correlations[:, [-1], -2]
    rows[OURS] = describe(*likelihood(datasets(correlations[:, :-2, :-2])))
    observational = np.mean(cohorts.products[:, -1, -2] / cohorts.products[:, -2, -2])
    f = two_stage.f_statistic
    return pd.DataFrame(rows).T.assign(f=f.mean(), f_error=f.std() / replicates**0.5, observational=observational)


def against_paper(label, found, printed, replicates):
    """Each figure must be within four Monte Carlo SEs of the difference, plus the paper's rounding."""
    f, *rest = map(float, printed.split())
    figures = [("2SLS", "f", f)] + [
        (method, name, value)
        for method, row in zip(METHODS, np.reshape(rest, (3, -1)), strict=True)
        for name, value in zip(STATISTICS, row, strict=False)
    ]
    for method, name, value in figures:
        ours, error = found.loc[method, [name, f"{name}_error"]]
        rounding = 0.05 if name in ("f", "coverage", "power") else 0.0005
        passed = abs(ours - value) <= 4 * error * np.sqrt(1 + replicates / PAPER_REPLICATES) + rounding
        yield passed, f"{label}, {method}: {name} is {ours:.3f}, and the paper has {value}"


def covers(label, found, replicates):
    """94-96% at 10,000 replicates, and as many Monte Carlo SEs with fewer. Not asked of weak instruments."""
    coverage = found.loc[OURS, "coverage"]
    yield abs(coverage - 95) <= np.sqrt(PAPER_REPLICATES / replicates), f"{label}, {OURS}: coverage is {coverage:.1f}"


def weak_marks(label, found, replicates):
    """The bias of 2SLS is (K - 2) / (K (F - 1)) of the observational one's, to first order, and IVW's is the same."""
    relative = (found["mean"] - TRUTH) / (found.observational - TRUTH)
    noise = 4 * found.mean_error / (TRUTH - found.observational)
    expected = 18 / (20 * (found.f.iloc[0] - 1))
    for method in "2SLS", "IVW":
        passed = abs(relative[method] - expected) < 0.25 * expected + noise[method]
        yield passed, f"{label}, {method}: relative bias is {relative[method]:.3f}, and theory gives {expected:.3f}"
    for method in "LIML", OURS:
        median, error = found.loc[method, ["median", "median_error"]]
        yield abs(median - TRUTH) < 4 * error, f"{label}, {method}: the median is {median:.3f}"


def scenarios():
    """The title of each table, and its rows' labels, designs and printed figures."""
    sizes = np.array([0.08, 0.1, 0.12])
    yield (
        "Table 1",
        [
            (", ".join(f"{size:+g}" for size in sizes * signs), BurgessDesign(interactions=sizes * signs), printed)
            for signs, printed in TABLE_1.items()
        ],
    )
    yield (
        "Table 2",
        [
            (f"theta {theta}", BurgessDesign(people=4000, frequency=0.5, theta=theta), printed)
            for theta, printed in TABLE_2.items()
        ],
    )
    # A variant of variance 4/9 and effect a adds 5000 (4/9) a^2 / 2 to the expected F of 1.
    yield (
        "20 weak instruments",
        [(f"F {f}", BurgessDesign(variant_effects=[np.sqrt((f - 1) * 4.5 / 5000)] * 20), None) for f in WEAK_F],
    )


def run(label, design, printed, replicates, seed):
    """One scenario's table and its pass marks."""
    found = study(design, replicates, seed)
    marks = against_paper(label, found, printed, replicates) if printed else weak_marks(label, found, replicates)
    return found, [*marks, *(covers(label, found, replicates) if printed and found.f.iloc[0] > 10 else ())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=PAPER_REPLICATES)
    parser.add_argument("--seed", type=int, default=2013)
    arguments = parser.parse_args()
    marks, rng = [], np.random.default_rng(arguments.seed)
    for title, rows in scenarios():
        print(f"\n## {title}\n\n| Scenario | Mean F | Method | Mean | Median | SD | Mean SE | Coverage | Power |")
        print("|---" * 9 + "|")
        for label, design, printed in rows:
            found, own = run(label, design, printed, arguments.replicates, rng)
            marks += own
            for method, row in (found.drop("LIML") if printed else found).iterrows():
                start = [label, f"{row.f:.1f}"] if method == METHODS[0] else ["", ""]
                cells = [f"{row[name]:.{3 if place < 4 else 1}f}" for place, name in enumerate(STATISTICS)]
                print("| " + " | ".join([*start, method, *cells]) + " |", flush=True)
    missed = [text for passed, text in marks if not passed]
    print(f"\n{len(marks) - len(missed)} of {len(marks)} pass marks met.", *missed, sep="\n")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
