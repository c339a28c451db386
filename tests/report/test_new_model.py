"""A model needs only its own folder and one registration."""

import base64
import dataclasses
import importlib
import re
import sys

import numpy as np
import pytest

import bayesmr as bmr
from bayesmr import registry

FILES = {
    "__init__": "",
    "likelihood": """
def log_likelihood(xp, v):
    return v["counts"] * xp.log(v["rate"][..., None]) - v["rate"][..., None]
""",
    "results": """
import numpy as np
import xarray as xr

from bayesmr.inference.results import Posterior, draws_dataset
from poisson_rate.likelihood import log_likelihood


class RatePosterior(Posterior):
    kind = "rate"

    def posterior_predictive(self):
        tree, rate = self.idata.copy(), self.draws["rate"][..., None]
        tree["posterior_predictive"] = self._by_day(np.random.default_rng(1).poisson(rate.repeat(self.n, axis=2)))
        return tree

    def _by_day(self, values):
        return draws_dataset({"calls": values}, {"calls": "day"}, {})

    def _model_groups(self):
        counts = np.array(self.details["counts"])
        terms = log_likelihood(np, {"counts": counts, "rate": self.draws["rate"]})
        return {"log_likelihood": self._by_day(terms), "observed_data": xr.Dataset({"calls": ("day", counts)})}
""",
    "model": """
import numpy as np

from bayesmr.inference.model import Model
from bayesmr.inference.specification.priors import Prior
from bayesmr.inference.specification.program import Parameter, Program
from bayesmr.inference.results import estimate_table, summarise
from bayesmr.inference.sampling import sample
from poisson_rate.likelihood import log_likelihood
from poisson_rate.results import RatePosterior


class RateModel(Model[RatePosterior]):
    def __init__(self, counts):
        self.counts = counts
        parameters = (Parameter("rate", Prior("Gamma", 2, 0.1)),)
        self.program = Program(parameters, log_likelihood, {"counts": np.array(counts, dtype=float)})
        super().__init__("Calls a day", parameters)

    def _sample(self, sampling):
        draws = sample(self.program, lambda rng, chain: {"rate": rng.uniform(1, 9)}, sampling)
        return RatePosterior(
            title=self.title,
            headline="The telephone rings often.",
            n=len(self.counts),
            estimates=estimate_table({"rate": summarise(draws["rate"])}),
            details={"counts": self.counts},
            draws=draws,
        )
""",
    "report": """
from bayesmr.report.base import Report
from bayesmr.inference.verdict import Finding
from bayesmr.report.blocks import Section


class RateReport(Report):
    kind = "rate"
    meanings = {"rate": "Calls expected in a day"}
    references = {"Poisson 1837": "Poisson SD (1837). Recherches sur la probabilite des jugements."}

    def methods(self):
        return ["Counts followed Poisson 1837."]

    def sections(self):
        return [Section("The calls", [f"The busiest day had {max(self.fit.details['counts'])}."])]

    def checks(self):
        return [Finding("Weekends", "warning", "They were left out.")]

    def code(self):
        return "RateModel(counts).sample()"
""",
}
COUNTS = [3, 7, 5, 4, 9, 6, 2, 5]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package") / "poisson_rate"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        yield importlib.import_module("poisson_rate.model").RateModel(COUNTS)
    for name in [name for name in sys.modules if name.startswith("poisson_rate")]:
        del sys.modules[name]


def test_a_new_model_is_fitted_saved_loaded_and_reported(model, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.FOLDERS, "rate", "poisson_rate")
    fit = model.sample()
    assert fit.draws["rate"].mean() == pytest.approx((2 + sum(COUNTS)) / (0.1 + len(COUNTS)), abs=0.1)
    fit.save(tmp_path / "fit.nc")
    loaded = bmr.load(tmp_path / "fit.nc")
    assert type(loaded) is type(fit) and repr(loaded) == repr(fit)

    bmr.write_report(loaded, tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text().partition("</style>")[2]
    page = re.sub(r'base64,([^"]+)', lambda found: base64.b64decode(found[1]).decode(), page)
    words = re.sub("<[^>]*>", " ", page)
    own = ["Calls expected", "Poisson SD", "busiest day had 9", "Weekends", "RateModel(counts)"]
    generic = ["Single days", "Posterior predictive check", "Power-scaling", "No-U-Turn"]
    assert [text for text in own + generic if text not in words] == []
    foreign = r"(?i)herita|mendel|\bMR\b|variant|exposure|outcome|pleiotropy|genetic|\bSNP|people|\bLee\b|burgess"
    assert re.findall(foreign, words) == []


def test_an_unregistered_kind_is_refused(model, tmp_path):
    fit = model.sample()
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(bmr.InputError, match="no kind of fit called 'rate'"):
        bmr.load(tmp_path / "fit.nc")
    with pytest.raises(bmr.InputError, match="no kind of fit called 'rate'"):
        bmr.write_report(fit, tmp_path / "fit.html")
    assert not (tmp_path / "fit.html").exists()


def test_a_new_model_is_frozen_and_its_failed_checks_are_warnings(model):
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.counts = np.zeros(3)
    fit = model.sample(draws=10, tune=10, retries=0)
    assert fit.warnings and list(fit.warnings) == fit.diagnostics.problems
    assert fit.verdict.computation == "failed"


@pytest.mark.parametrize("name", [name for name in bmr.__all__ if name.endswith("Model")])
@pytest.mark.parametrize("integrator", ["nuts", "importance"])
def test_sample_refuses_an_unknown_argument(name, integrator):
    with pytest.raises(TypeError, match="unexpected keyword argument 'nonsense'"):
        getattr(bmr, name).sample(None, integrator=integrator, nonsense=1)
