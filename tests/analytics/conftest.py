import pytest

from tests.support import SAMPLES
from tracestore.store import Store


@pytest.fixture
def store(tmp_path):
    """An empty store, which is also the one that the `cli` fixture reads."""
    with Store(tmp_path / "traces.db") as store:
        yield store


@pytest.fixture
def samples(store):
    store.ingest(sorted(SAMPLES.glob("*.jsonl")))
    return store
