"""Whatever is typed for an option, or is wrong with a binary file, the outcome is a sound value or an InputError."""

import math
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import bayesmr as bmr
from bayesmr.heritability.liability.threshold import read_prevalence
from bayesmr.mr.data.scale import Scale
from bayesmr.mr.data.single import read_selection
from bayesmr.screening import resume
from bayesmr.sumstats.variants.names import parse_region

examples = settings(max_examples=150, deadline=None, derandomize=True)
NUMBER = st.sampled_from(
    ["0", "1", "-1", "0.5", "900", "1e400", "1e-400", "9" * 400, "nan", "1j", "'a'", "None", "mu=0"]
)
CALL = st.builds(
    lambda family, numbers: f"{family}({', '.join(numbers)})",
    st.sampled_from(["Normal", "beta", "LogNormal", "Uniform", "HalfNormal", "Flat", "pm.Normal", "x"]),
    st.lists(NUMBER, max_size=3),
)
TYPED = NUMBER | CALL | st.text(max_size=8) | st.text("0159.,:-%e chrX", max_size=12)
SOUND = {
    "prior": lambda text: all(map(math.isfinite, bmr.Prior.parse(text).values)),
    "prevalence": lambda text: 0 < read_prevalence(text)[0] < 1,
    "region": lambda text: 0 <= parse_region(text).start <= parse_region(text).end,
    "selection": lambda text: read_selection(text) == "independent" or 0 < read_selection(text) <= 1,
    "per": lambda text: 0 < abs(Scale(per=text).change) < math.inf,
}


@pytest.mark.parametrize("option", SOUND)
@examples
@given(text=TYPED)
@example(text=f"Normal(0, {'9' * 400})")
@example(text="LogNormal(900, 1)")
@example(text="LogNormal(-900, 1)")
@example(text="Normal(family=1)")
@example(text="Beta(1e-9, 1)")
def test_any_text_for_an_option(option, text):
    with suppress(bmr.InputError):
        assert SOUND[option](text)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    cohort = bmr.simulate.simulate_cohort(9, 30, random_seed=1)
    cohort.write(folder / "c")
    bmr.write_grm(bmr.compute_grm(cohort.genotypes), folder / "c")
    return folder


@examples
@given(
    end=st.sampled_from(["bed", "bim", "fam", "grm.bin", "grm.N.bin", "grm.id"]),
    place=st.floats(0, 0.999),
    patch=st.none() | st.binary(min_size=1, max_size=3),
)
def test_a_cut_or_damaged_file_set(files, end, place, patch):
    """A cut can pass unnoticed only where it leaves the matrix as it was."""
    read = bmr.read_grm if "grm" in end else bmr.compute_grm
    copy = shutil.copytree(files, files.with_name("damaged"), dirs_exist_ok=True)
    whole = (files / f"c.{end}").read_bytes()
    at = int(place * len(whole))
    (copy / f"c.{end}").write_bytes(whole[:at] + (patch + whole[at + len(patch) :] if patch else b""))
    with suppress(bmr.InputError):
        matrix = read(copy / "c").matrix
        assert np.isfinite(matrix).all() if patch else np.array_equal(matrix, read(files / "c").matrix)


@examples
@given(share=st.floats(0, 1), rows=st.lists(st.dictionaries(st.text(), st.text() | st.floats(allow_nan=False))))
def test_a_checkpoint_cut_anywhere_resumes_to_the_same_rows(tmp_path_factory, share, rows):
    path = tmp_path_factory.getbasetemp() / "checkpoint"

    def finish():
        keys = [str(position) for position in range(len(rows))]
        return dict(resume(path, keys, lambda positions: [(each, rows[each]) for each in positions], inputs=[]))

    path.write_text("")
    finish()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert finish() == finish() == dict(enumerate(rows))
