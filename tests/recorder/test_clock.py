"""Recorded times never go back. Validity is judged by the real clock, by gate and audit alike."""

import time
from datetime import UTC, datetime, timedelta
from itertools import cycle

import pytest

from tests.recorder.tools import BUY, audited, codes, records
from tests.support import Trace, desk
from tracestore import Claim, CommitRefused, Recorder, Store

HOUR = 3600


class SystemClock:
    """The machine's clock, which a test may set."""

    def __init__(self, monkeypatch):
        self.offset, real = 0, time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: real() + self.offset * 10**9)

    def now(self):
        return datetime.now(UTC) + timedelta(seconds=self.offset)

    def quote(self):
        until = self.now() + timedelta(seconds=300)
        return Claim(id="price", type="observation", value=101, valid_until=until)


@pytest.fixture
def system(monkeypatch):
    return SystemClock(monkeypatch)


@pytest.fixture(params=["step back", "step back and restart", "import from next year"])
def behind(request, path, system):
    """A recorder whose agent has records that are later than the system's clock."""
    rec = Recorder(path, "desk-1")
    rec.state(desk())
    if request.param != "step back":
        rec.close()
    if "import" in request.param:
        next_year = system.now() + timedelta(days=365)
        with Store(path) as store:
            store.append([Trace().run("imported").data[0] | {"at": next_year}])
    else:
        system.offset -= HOUR
    with rec if request.param == "step back" else Recorder(path, "desk-1") as rec:
        yield rec


def test_a_fresh_claim_is_usable_and_the_audit_agrees(behind, path, system):
    with behind.decision(expires_in=600) as d:
        assert d.admit(d.ask_sync(system.quote, timeout=60))
        assert d.ask_sync(dict, timeout=60).status == "complete"
        commit = d.commit_sync("buy", effects=BUY, enforce=True, timeout=60)
    behind.fill(commit)
    behind.close()
    assert commit.findings == [] and audited(path) == []
    written = records(path)
    assert [one.at for one in written] == sorted(one.at for one in written)
    for one in written[-8:]:
        assert abs(one.clock_at - system.now()) < timedelta(minutes=5) < one.at - one.clock_at
    with Store(path) as store:
        assert store.verify(deep=True).ok


@pytest.mark.parametrize(
    ("lapse", "expected"), [(400, ["obsolete_claim_used"]), (700, ["deadline_missed"])]
)
def test_what_has_expired_by_the_real_clock_is_refused(behind, path, system, lapse, expected):
    with behind.decision(expires_in=600) as d:
        if lapse < 600:
            d.ask_sync(system.quote)
        system.offset += lapse
        with pytest.raises(CommitRefused) as refusal:
            d.commit_sync("buy", effects=BUY, enforce=True)
        commit = d.commit_sync("buy", effects=BUY, timeout=60)
    behind.close()
    found = [one for one in audited(path, "error") if one.record_id == commit.id]
    assert codes(refusal.value.findings) == codes(found) == expected


def test_a_step_back_gives_a_claim_no_longer_life(rec, path, system):
    with rec.decision() as d:
        d.ask_sync(system.quote)
        system.offset += 400
        rec.set("/market/X", 102)
        system.offset -= HOUR
        commit = d.commit_sync("buy", effects=BUY, timeout=60)
    assert codes(commit.findings) == codes(audited(path, "error")) == ["obsolete_claim_used"]


def test_a_deadline_is_by_the_real_clock(behind, path, system):
    with behind.decision() as d:
        call = d.request("quote", timeout=60)
        system.offset += 100
        assert call.wait_sync().status == "timeout"


def test_a_step_back_makes_no_wait_longer(rec, system):
    with rec.decision() as d:
        call = d.request("quote", timeout=0.01)
        system.offset -= 100 * HOUR
        assert call.wait_sync().status == "timeout"


def test_a_redaction_hook_cannot_change_the_real_time(path, system):
    with Recorder(path, "desk-1", redact=lambda record: record | {"clock_at": "*"}) as rec:
        system.offset -= HOUR
        rec.state(desk())
    assert records(path, "state")[0].clock_at < records(path, "run")[0].at


def test_a_sound_clock_adds_nothing_to_a_record(path, monkeypatch):
    """Nor does a thread that is put aside between its looks at the two clocks."""
    pauses, real = cycle([(0.07, 0), (0, 0), (0, 0.07), (0, 0)]), time.time_ns

    def slow_reading():
        before, after = next(pauses)
        time.sleep(before)
        now = real()
        time.sleep(after)
        return now

    monkeypatch.setattr(time, "time_ns", slow_reading)
    with Recorder(path, "desk-1") as rec:
        rec.state(desk())
        rec.decision().ask_sync(dict)
    assert {one.clock_at for one in records(path)} == {None}


def test_the_two_times_meet_again(rec, logged, system):
    system.offset -= HOUR
    rec.set("/n", 1)
    system.offset += 2 * HOUR
    rec.set("/n", 2)
    assert [one.clock_at is None for one in logged("state")] == [True, False, True]
