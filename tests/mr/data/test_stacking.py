"""Several traits in one table are never pooled, by any reader."""

import numpy as np
import pandas as pd
import pytest

import bayesmr as bmr
from tests.sumstats.layouts import invent

X, Y = invent(24)
HALF = np.arange(24) < 12
# The second trait has the opposite effect.
OPPOSED = Y.assign(beta=np.where(HALF, Y.beta, -Y.beta))
NAMES = np.where(HALF, "milk", "wine")


def table(x, y):
    estimates = {"beta_exposure": x.beta, "se_exposure": x.se, "beta_outcome": y.beta, "se_outcome": y.se}
    return x.drop(columns=["beta", "se"]).assign(**estimates)


def two_exposures(x, y, **options):
    return bmr.read_multivariable(table(x, y).assign(beta_b=np.cos(np.arange(24)) / 9, se_b=0.01), **options)


READERS = {
    "harmonise": bmr.harmonise,
    "read_mr": lambda x, y, **options: bmr.read_mr(table(x, y), **options),
    "read_multivariable": two_exposures,
    "read_studies": lambda x, y, **options: bmr.read_studies(table(x, y).assign(study="one"), **options),
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@each_reader
@pytest.mark.parametrize("column", ["Exposure", "Trait", "protein_name", "Phenotype", "gene", "drink"])
def test_stacked_traits_are_refused_whatever_their_column_is_called(read, column):
    with pytest.raises(bmr.InputError, match=f"(?s){column}.*milk, wine"):
        read(X.assign(**{column: NAMES}), OPPOSED)
    assert len(read(X.assign(**{column: NAMES}), OPPOSED, pool=True).table) == 24


@each_reader
@pytest.mark.parametrize("column", ["Exposure", "drink"])
def test_a_name_on_its_first_row_only_does_not_hide_them(read, column):
    with pytest.raises(bmr.InputError, match=column):
        read(X.assign(**{column: np.where(np.arange(24) % 12, "", NAMES)}), OPPOSED)


@each_reader
def test_columns_that_describe_the_variants_are_no_obstacle(read):
    described = X.assign(gene=[f"G{k // 2}" for k in range(24)], nearest_gene=NAMES, source=NAMES, trait="milk")
    assert len(read(described, Y).table) == 24


def test_one_of_the_traits_can_be_chosen():
    stacked = X.assign(drink=NAMES)
    assert list(bmr.harmonise(bmr.GWAS(stacked, "wine"), OPPOSED).table.variant.sort_values()) == list(X.variant[~HALF])
    effects = bmr.screen(table(stacked, OPPOSED), by="drink", mle=True).estimate
    assert effects.to_dict() == pytest.approx({"milk": 0.5, "wine": -0.5}, abs=0.1)


def test_a_chosen_trait_that_is_named_once_is_refused():
    named_once = X.assign(Phenotype=np.where(np.arange(24) % 12, "", NAMES))
    with pytest.raises(bmr.InputError, match="names no trait"):
        bmr.harmonise(bmr.GWAS(named_once, "milk"), Y)


def test_an_outcome_file_of_several_diseases():
    stacked = pd.concat([Y.assign(what="gout"), Y.assign(beta=Y.beta / 3, what="asthma")])
    with pytest.raises(bmr.InputError, match="asthma, gout"):
        bmr.harmonise(X, stacked)


def test_studies_may_differ_by_ancestry_but_not_by_outcome():
    studies = pd.concat([table(X, Y).assign(study="a"), table(X.assign(se=0.006), OPPOSED).assign(study="b")])
    assert bmr.read_studies(studies.assign(ancestry=studies.study.map({"a": "EUR", "b": "EAS"}))).studies == ["a", "b"]
    with pytest.raises(bmr.InputError, match="gout, asthma"):
        bmr.read_studies(studies.assign(outcome=studies.study.map({"a": "gout", "b": "asthma"})))
