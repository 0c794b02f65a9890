"""When the queue is full in an outage, ticks are dropped, and fills and commits are not."""

import pytest

from tests.recorder.tools import BUY, X, locked, records, state
from tests.support import desk
from tracestore import Recorder
from tracestore.recorder import backlog


def flood(rec, start=0):
    for tick in range(start, start + 200):
        rec.set("/market/X", tick)


@pytest.mark.parametrize("limit", ["records", "bytes"])
def test_a_fill_in_a_flood_of_ticks_is_booked_once_across_a_restart(path, monkeypatch, limit):
    if limit == "bytes":
        monkeypatch.setattr(backlog, "MAX_QUEUED_BYTES", 5000)
    options = {"max_queued": 20} if limit == "records" else {}
    with Recorder(path, "desk-1", volatile=["/market"], **options) as rec:
        rec.state(desk())
        assert rec.flush(60)
        with locked(path):
            flood(rec)
            commit = rec.decision().commit_sync("buy", effects=BUY, timeout=0)
            flood(rec, 200)
            assert rec.fill(commit, fill_id="F1")
            flood(rec, 400)
        assert rec.flush(60)
        # What a kill would leave now: the last ticks are gone, and the books are whole.
        assert state(path) == desk(15, market={"X": 399})
        assert [step.id for step in records(path, "decision")] == [commit.id]
    assert sum(record.lost_before for record in records(path)) > 500
    with Recorder(path, "desk-1") as rec:
        assert rec.fill(commit.id, fill_id="F1") is None
        assert rec.current == desk(15, market={"X": 599})


def test_one_agents_flood_takes_no_room_from_another(path):
    loud, rec = Recorder(path, "loud", max_queued=20), Recorder(path, "desk-1", max_queued=20)
    with loud, rec, locked(path):
        flood(loud)
        rec.set(X, 1)
    assert state(path) == {"portfolio": {"X": 1}}
