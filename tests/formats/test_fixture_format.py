"""A fixture as the first release wrote it. The file is never regenerated."""

from pathlib import Path

from tests.support import SAMPLES
from tracestore import Store, run_fixture
from tracestore.fixtures.files import read_fixture, read_text
from tracestore.replay.fixtures.format import is_edited
from tracestore.replay.values.codec import encode, loads

STORED = Path(__file__).with_name("fixture-1.json")


def test_format_1_opens_whole():
    assert loads(encode(read_fixture(STORED))) == loads(STORED.read_bytes())
    assert not is_edited(read_text(STORED))


def test_format_1_runs():
    recorded, reference = (run_fixture(STORED, name) for name in ("recorded", "reference"))
    verdicts = {name: arm.passed for name, arm in recorded.arms.items()}
    assert verdicts == {"baseline": True, "late": False, "duplicate": False, "never": False}
    assert reference.passed
    assert reference.warnings == []


def test_its_shape_keeps_its_file_name(tmp_path):
    with Store(tmp_path / "traces.db") as store:
        store.ingest(SAMPLES / "late_answer.jsonl")
        [one] = store.extract_fixtures(tmp_path)
    assert one.path.name == "obsolete_claim_used-buy-9e047de609.json"
