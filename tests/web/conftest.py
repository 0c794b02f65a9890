"""A store, and its pages."""

import pytest

from tests.web.talks import browsing
from tracestore.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "traces.db") as store:
        yield store


@pytest.fixture
def get(store, tmp_path):
    with browsing(tmp_path / "traces.db") as get:
        yield get
