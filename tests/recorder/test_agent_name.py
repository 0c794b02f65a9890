"""PostgreSQL drops a recorder's hold on its name with the session. Two must never both trade."""

from urllib.parse import quote

import pytest

from tests.recorder.tools import BUY, X, audited, eventually, records, state
from tests.support import Trace, desk
from tracestore import CommitRefused, Recorder, Store, TracestoreError
from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log
from tracestore.recorder import writer


def buy(rec, timeout=60):
    with rec.decision() as d:
        return d.commit_sync("buy", effects=BUY, enforce=True, timeout=timeout)


def another_process(url):
    """Recorders share a session only if their URLs are the same."""
    return f"{url}?application_name=rival"


def end_sessions(server, url):
    database = url.rpartition("/")[2]
    server.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        f"WHERE datname = '{database}'"
    )


@pytest.fixture
def inattentive(monkeypatch):
    """A recorder looks at its name only when it writes, so that a rival is sure to be quicker."""
    monkeypatch.setattr(writer, "NAME_CHECK_S", 3600)


@pytest.mark.parametrize("rival_stays", [True, False])
@pytest.mark.parametrize("cause", ["restart", "idle_session_timeout"])
def test_the_recorder_that_lost_its_name_is_told_and_refused(
    postgres_server, postgres_url, inattentive, caplog, cause, rival_stays
):
    impatient = "?options=" + quote("-cidle_session_timeout=400")
    first = Recorder(postgres_url + (impatient if cause != "restart" else ""), "desk-1")
    first.state(desk())
    assert first.flush(60)
    if cause == "restart":
        postgres_server.stop()
        postgres_server.start()
    else:
        with Log(postgres_url) as log:
            eventually(lambda: is_free(log))
    with first, Recorder(another_process(postgres_url), "desk-1") as second:
        second.fill(buy(second), fill_id="F1")
        assert second.flush(60)
        if not rival_stays:
            second.close()
        # The first still believes that it holds 10, and that 5 more would fit under 18.
        for _ in range(2):
            with pytest.raises(CommitRefused, match="Another recorder took over agent 'desk-1'"):
                buy(first)
        with pytest.raises(TracestoreError, match="Another recorder took over"):
            first.fill(effects=BUY, fill_id="F2")
        first.set(X, 10)
        assert not first.flush(60)
    assert "Another recorder took over" in caplog.text
    assert state(postgres_url) == desk(15) and audited(postgres_url) == []
    assert [step.phase for step in records(postgres_url, "decision")] == ["opened", "committed"]


def is_free(log):
    try:
        log.lock_agent("desk-1").release()
    except TracestoreError:
        return False
    return True


def test_a_fill_that_was_waiting_when_the_name_was_lost_is_named(
    postgres_server, postgres_url, inattentive, caplog
):
    with Recorder(postgres_url, "desk-1") as first:
        first.state(desk())
        assert first.flush(60)
        end_sessions(postgres_server, postgres_url)
        Recorder(another_process(postgres_url), "desk-1").close()
        assert first.fill(effects=BUY, fill_id="F7")
        assert not first.flush(60)
    assert "with fill_id 'F7' and effects {\"/portfolio/X\":5}" in caplog.text
    assert state(postgres_url) == desk()


def test_an_idle_recorder_takes_its_name_back(postgres_server, postgres_url, monkeypatch):
    monkeypatch.setattr(writer, "NAME_CHECK_S", 0.01)
    with Recorder(postgres_url, "desk-1") as rec, Recorder(postgres_url, "desk-2") as other:
        rec.state(desk())
        assert rec.flush(60)
        end_sessions(postgres_server, postgres_url)
        with Log(postgres_url) as log:
            eventually(lambda: not is_free(log))
        other.state(desk())
        assert buy(rec).durable and buy(other).durable


def test_an_import_in_the_gap_is_no_rival(postgres_server, postgres_url, inattentive):
    with Recorder(postgres_url, "desk-1") as rec:
        rec.state(desk())
        assert rec.flush(60)
        end_sessions(postgres_server, postgres_url)
        with Store(postgres_url) as store:
            store.append(Trace().validate().data)
        assert buy(rec).durable


def test_its_own_unacknowledged_write_is_no_rival(
    postgres_server, postgres_url, inattentive, monkeypatch
):
    append = Log.append

    def cut_off(log, rows, **options):
        done = append(log, rows, **options)
        if not any(row.kind == "outcome" for row in rows):
            return done
        monkeypatch.setattr(Log, "append", append)
        end_sessions(postgres_server, postgres_url)
        raise StoreUnavailable("The connection broke before the server answered.")

    with Recorder(postgres_url, "desk-1") as rec:
        rec.state(desk(5))
        assert rec.flush(60)
        monkeypatch.setattr(Log, "append", cut_off)
        rec.fill(effects=BUY, fill_id="F1")
        assert rec.flush(60) and Log.append is append
        assert buy(rec).durable
    assert state(postgres_url) == desk(10) and len(records(postgres_url, "outcome")) == 1


def test_a_name_held_by_a_silent_session_is_waited_for(
    postgres_server, postgres_url, inattentive, monkeypatch
):
    """That is how its own old session looks, until the server finds it dead."""
    with Recorder(postgres_url, "desk-1") as rec:
        rec.state(desk())
        assert rec.flush(60)
        end_sessions(postgres_server, postgres_url)
        with Log(postgres_url) as log, log.lock_agent("desk-1"):
            monkeypatch.setattr(writer, "NAME_CHECK_S", 0.01)
            with pytest.raises(CommitRefused, match="durable"):
                buy(rec, timeout=0.3)
        assert buy(rec).durable
