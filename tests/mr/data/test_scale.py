"""Estimates reach the model on the right scale, or not at all."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import bayesmr as bmr
from tests.mr.data.test_stacking import READERS, each_reader, table
from tests.sumstats.layouts import invent, recode

X, Y = invent(24)
PEOPLE, SHARE = 300_000, 0.03
VARIANCE = SHARE * (1 - SHARE)
LOG_ODDS = Y.assign(se=1 / np.sqrt(2 * Y.eaf * (1 - Y.eaf) * PEOPLE * VARIANCE))
LINEAR = LOG_ODDS.assign(beta=LOG_ODDS.beta * VARIANCE, se=LOG_ODDS.se * VARIANCE)
LOWER, RATIO, UPPER = (np.exp(Y.beta + z * Y.se) for z in (-1.959964, 0, 1.959964))


def assert_outcome(data, expected):
    found = data.table.sort_values("variant")[["beta_outcome", "se_outcome"]]
    np.testing.assert_allclose(found, expected[["beta", "se"]], rtol=1e-4)
    assert data.scale.outcome_scale == "log-odds"


@each_reader
def test_a_linear_model_is_not_taken_for_log_odds(read):
    x, share = X.assign(n_outcome=PEOPLE), {"one": SHARE} if read is READERS["read_studies"] else SHARE
    x = X if read is bmr.harmonise else x
    with pytest.raises(bmr.InputError, match=r"linear model.*--case-fraction"):
        read(x, LINEAR.assign(n=PEOPLE), outcome_scale="log-odds")
    assert_outcome(read(x, LINEAR.assign(n=PEOPLE), case_fraction=share), LOG_ODDS)
    assert_outcome(read(x, LOG_ODDS.assign(n=PEOPLE), outcome_scale="log-odds"), LOG_ODDS)
    with pytest.raises(bmr.InputError, match="not a linear model"):
        read(x, LOG_ODDS.assign(n=PEOPLE), case_fraction=share)


@each_reader
def test_standard_errors_too_small_for_any_sample(read):
    with pytest.raises(bmr.InputError, match="linear model"):
        read(X, LINEAR.assign(beta=LINEAR.beta / 3, se=LINEAR.se / 3), outcome_scale="log-odds")


@each_reader
@pytest.mark.parametrize(
    "columns",
    [
        {"or": RATIO, "lower": LOWER, "upper": UPPER},
        {"or": RATIO, "ci": LOWER.map("{:.9f}".format) + " to " + UPPER.map("{:.9f}".format)},
        {"beta": Y.beta[::2], "se": Y.se[::2], "or": RATIO[1::2], "l95": LOWER[1::2], "u95": UPPER[1::2]},
    ],
    ids=["limits", "limits in one cell", "mixed with betas"],
)
def test_odds_ratios_with_limits(read, columns):
    blank = Y.assign(beta=np.nan, se=np.nan)
    if read is bmr.harmonise:
        data = read(X, blank.assign(**columns))
    else:
        given = blank.assign(**{name: columns[name] for name in ("beta", "se") if name in columns})
        data = read(X.assign(**{f"{name}_outcome": x for name, x in columns.items() if name not in given}), given)
    assert_outcome(data, Y)
    assert data.dropped.empty


def test_an_estimate_that_cannot_be_used_is_listed():
    studies = pd.concat([table(X, Y).assign(study="a"), table(X.assign(se=0.006), Y).assign(study="b")])
    studies = studies.assign(or_outcome=np.where(studies.study == "b", 1.1, np.nan))
    studies.loc[studies.study == "b", ["beta_outcome", "se_outcome"]] = np.nan
    dropped = bmr.read_studies(studies).dropped
    assert dropped.reason.str.contains("outcome estimate or standard error is missing").sum() == 24


def test_odds_ratios_called_effects_with_only_p_values():
    p = 2 * ndtr(-np.abs(Y.beta / Y.se))
    with pytest.raises(bmr.InputError, match="odds ratios"):
        bmr.harmonise(X, Y.drop(columns="se").assign(beta=RATIO, p=p))


def test_a_proteins_betas_near_one_are_betas():
    protein = X[:3].assign(beta=[0.93, 1.08, 1.21], se=[0.02, 0.025, 0.03], p=0.0)
    outcome = Y[:3].assign(beta=0.2 * protein.beta)
    assert bmr.harmonise(protein, outcome).table.beta_exposure.sort_values().tolist() == [0.93, 1.08, 1.21]


def z_scores(gwas):
    return gwas.drop(columns=["beta", "se", "eaf"]).assign(z=gwas.beta / gwas.se, n=PEOPLE)


def test_z_scores_borrow_the_other_files_frequencies():
    own = bmr.harmonise(bmr.GWAS(z_scores(X).assign(eaf=X.eaf), from_z=True), Y).table
    borrowed = bmr.harmonise(bmr.GWAS(z_scores(X), from_z=True), recode(Y, swap=True)).table
    np.testing.assert_allclose(borrowed[["beta_exposure", "se_exposure"]], own[["beta_exposure", "se_exposure"]])


def test_z_scores_of_a_disease_become_log_odds():
    outcome = bmr.GWAS(z_scores(LOG_ODDS), from_z=True)
    assert_outcome(bmr.harmonise(X, outcome, case_fraction=SHARE), LOG_ODDS)
    with pytest.raises(bmr.InputError, match="z-scores, so they are not log odds"):
        bmr.harmonise(X, outcome, outcome_scale="log-odds")


def test_the_users_sample_size_wins_over_a_column():
    found = bmr.harmonise_table(X, bmr.GWAS(Y.assign(N=7), sample_size=30_000))
    assert (found.table.n_outcome == 30_000).all()
