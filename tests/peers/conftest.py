import json

import pytest

from tests.peers.recipe import HERE


@pytest.fixture(scope="session")
def answers():
    return json.loads((HERE / "answers.json").read_text())
