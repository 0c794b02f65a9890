"""A fixture of each format, as its release wrote it. The files are never regenerated."""

from pathlib import Path

import pytest

from tests.adapters.broker import Broker
from tests.adapters.conftest import running_server, server  # noqa: F401
from tests.adapters.frameworks import FRAMEWORKS
from tests.fixtures.kit import failures
from tests.support import SAMPLES
from tracestore import Store, run_fixture
from tracestore.fixtures.files import read_fixture, read_text
from tracestore.replay.fixtures.format import FORMAT, is_edited
from tracestore.replay.values.codec import encode, loads

STORED = Path(__file__).with_name("fixture-1.json")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_format_opens_whole(version):
    stored = STORED.with_name(f"fixture-{version}.json")
    assert read_fixture(stored).format == version
    assert loads(encode(read_fixture(stored))) == loads(stored.read_bytes())
    assert not is_edited(read_text(stored))


def test_format_1_runs():
    recorded, reference = (run_fixture(STORED, name) for name in ("recorded", "reference"))
    verdicts = {name: arm.passed for name, arm in recorded.arms.items()}
    assert verdicts == {"baseline": True, "late": False, "duplicate": False, "never": False}
    assert reference.passed
    assert reference.warnings == []


def test_format_2_runs_on_the_agent_that_it_was_cut_from(request):
    model = request.getfixturevalue("server")

    def build_agent(rec):
        return FRAMEWORKS["langchain"](model.url, Broker().tools(), rec).agent

    stored = STORED.with_name("fixture-2.json")
    red, green = (run_fixture(stored, build_agent, enforce=enforce) for enforce in (False, True))
    assert red.arms["baseline"].passed
    assert "limit_breached" in failures(red)["late", "held"]
    assert green.passed
    assert model.requests == []


def test_its_shape_keeps_its_file_name(tmp_path):
    with Store(tmp_path / "traces.db") as store:
        store.ingest(SAMPLES / "late_answer.jsonl")
        [one] = store.extract_fixtures(tmp_path)
    assert one.path.name == "obsolete_claim_used-buy-9e047de609.json"
