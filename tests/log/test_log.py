"""What a log promises, on both databases."""

import pickle
import tracemalloc
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.log.tools import filled, is_postgres, owner, row, state, story
from tracestore.log import queries
from tracestore.log.errors import Conflict
from tracestore.log.log import Appended, Head, Log
from tracestore.replay.errors import TracestoreError


@pytest.fixture
def log(target):
    with Log(target) as log:
        yield log


def ids(entries):
    return [entry.id for entry in entries]


def test_an_empty_log(log):
    assert log.head() == Head(0, "0" * 64)
    assert (log.hash_at(0), log.hash_at(1)) == ("0" * 64, None)
    assert log.append([]) == Appended(0, 0)
    assert log.agents() == list(log.scan()) == list(log.ordered("a")) == []
    assert log.version_range("a") is log.version_at("a", 0) is log.find("a", "x") is None


def test_rows_come_back_as_given_at_positions_from_one(log):
    rows = story()
    assert log.append(rows[:3]) == Appended(3, 0)
    assert log.append(rows) == Appended(4, 3)
    assert list(log.scan()) == [(seq, *each) for seq, each in enumerate(rows, 1)]
    assert log.head() == Head(7, log.hash_at(7))
    assert len({sealed[8] for sealed in log.sealed(7)}) == 7, "each row has its own salt"


def test_a_repeat_that_is_equal_as_data_adds_nothing(log):
    first, again = row("x", meta={"a": 10, "b": 1}), row("x", meta={"b": 1, "a": 10.0})
    assert log.append([first, again]) == Appended(1, 1)
    assert log.append([again, row("x", agent="b")]) == Appended(1, 1)
    assert log.find("a", "x").body == first.body


@pytest.mark.parametrize("stored", [True, False], ids=["in the log", "in the batch"])
def test_a_conflict_names_the_field_and_appends_nothing(log, stored):
    held = [row("x", build="1"), state(4)]
    if stored:
        log.append(held)
    batch = [row("new")] if stored else [row("new"), *held]
    offers = {
        '`build` was "1" and is now "2"': row("x", build="2"),
        "`version` 4": state(4, id="z"),
    }
    for message, offer in offers.items():
        with pytest.raises(Conflict, match=message) as caught:
            log.append([*batch, offer])
        assert pickle.loads(pickle.dumps(caught.value)).index == len(batch)
    assert log.head().seq == (2 if stored else 0)


def test_on_difference_keeps_the_first_and_tells(log):
    log.append([row("x", build="1"), state(1)])
    told = []
    offered = [row("x", build="2"), row("y"), state(1)]
    assert log.append(offered, told.append) == Appended(1, 2)
    assert [(clash.row, "`build`" in clash.change) for clash in told] == [(offered[0], True)]
    with pytest.raises(Conflict):
        log.append([state(1, id="other")], lambda *args: None)


def test_stored_prefers_the_id_to_the_version(log):
    odd, top = 'q"\\\n\N{ROCKET}', 2**63 - 1
    log.append([state(1), state(top), row(odd, agent=odd), row("12", agent="7")])
    asked = [row("no"), state(top, id="s1"), state(top, id="z"), state(1, agent="b")]
    found = log.stored([*asked, row(odd, agent=odd), row("12", agent="7")])
    assert {place: entry.seq for place, entry in found.items()} == {1: 1, 2: 2, 4: 3, 5: 4}


def test_the_database_refuses_changes(target):
    log = filled(target)
    before = list(log.sealed(99))
    copy = (
        "INTO records SELECT {}, agent, {}, kind, ts, {}, recorded_at, salt, hash, '' FROM records"
    )
    statements = ["UPDATE records SET body = '{}'", "DELETE FROM records"]
    if is_postgres(target):
        upsert = copy.format("seq", "id", "NULL") + " ON CONFLICT (seq) DO UPDATE SET body = ''"
        statements += ["TRUNCATE records", f"INSERT {upsert}"]
    else:
        keys = [("seq", "'new'", "NULL"), ("8", "id", "NULL"), ("8", "'new'", "state_version")]
        statements += [f"REPLACE {copy.format(*each)} WHERE seq = 2" for each in keys]
    with owner(target) as sql, log:
        for statement in statements:
            with pytest.raises(Exception, match="append-only"):
                sql(statement)
        assert list(log.sealed(99)) == before


def test_names_sort_by_code_point_and_prefixes_are_literal(log):
    names = ["B", "a", "a%", "a_", "ab", "a\U0010ffff\U0010ffff", "é", "\uffff", "\N{ROCKET}"]
    log.append([row(name, agent=agent) for name in names[::-1] for agent in names])
    assert log.agents() == log.ids_with_prefix("a", "") == names
    assert log.ids_with_prefix("a", "a") == names[1:6]
    assert log.ids_with_prefix("a", "a%") == ["a%"]
    assert log.ids_with_prefix("a", "b") == []


def test_the_longest_names_fit_the_indexes(log):
    agent, id = ("".join(chr(0x10000 + n * 2557) for n in range(size)) for size in (200, 400))
    log.append([state(1, agent=agent, id=id)])
    assert log.find(agent, id).seq == 1


def test_a_missing_agent_is_told_from_one_that_came_later(log):
    log.append([row("x", "desk-1"), row("x", "desk-2")])
    log.require_agent("desk-2")
    with pytest.raises(TracestoreError, match=r"no agent 'desk2'.*desk-2"):
        log.require_agent("desk2", 0)
    with pytest.raises(TracestoreError, match=r"up to position 1\. Its first is at 2"):
        log.require_agent("desk-2", 1)


def test_what_no_record_can_hold_finds_nothing(log):
    log.append([state(1)])
    for name in ("a\0", "\ud83d"):
        assert log.find("a", name) is log.find(name, "s1") is log.version_at(name, 0) is None
        assert list(log.scan(name)) == log.ids_with_prefix("a", name) == []
    assert ids(log.states_down("a", 10**30, limit=5, upto=10**30)) == ["s1"]
    assert log.states_down("a", -(10**30), limit=5) == []
    assert log.hash_at(10**30) is None


def test_reads_agree_with_a_list(log, monkeypatch):
    monkeypatch.setattr(queries, "SHORT_RANGE", 8)
    examples, small = count(), st.integers(0, 5)
    versions = st.none() | st.integers(0, 600)

    @settings(max_examples=25)
    @given(st.lists(st.tuples(st.sampled_from("xy"), small, versions), max_size=25), small, small)
    def check(specs, skipped, hidden):
        start, example = log.head().seq, next(examples)
        agent, entries = f"x{example}", []
        for number, (name, t, version) in enumerate(specs):
            name += str(example)
            new = row(f"r{number}", name, t) if version is None else state(version, name, t)
            if not log.stored([new]):
                log.append([new])
                entries.append(log.find(name, new.id))
                log.version_at(agent, new.ts)
        after, upto = start + skipped, max(start + len(entries) - hidden, start)
        known = [entry for entry in entries if entry.seq <= upto]
        own = [entry for entry in known if entry.agent == agent]
        assert list(log.scan(after=after, upto=upto)) == known[skipped:]
        assert list(log.scan(agent, after=after, upto=upto)) == [e for e in own if e.seq > after]
        assert list(log.ordered(agent, upto=upto)) == sorted(own, key=lambda e: e.ts)
        assert log.touched(after, upto) == {entry.agent for entry in known[skipped:]}
        assert log.has_agent(agent, upto) == (agent in log.agents(upto)) == bool(own)
        assert [e for e in entries if log.find(e.agent, e.id, upto=upto)] == known
        times = [entry.ts for entry in entries if entry.agent == agent]
        assert log.last_time(agent) == max(times, default=None)
        states = sorted((e for e in own if e.kind == "state"), key=lambda e: -e.state_version)
        numbers = [entry.state_version for entry in states]
        assert log.version_range(agent, upto=upto) == (
            (numbers[-1], numbers[0]) if states else None
        )
        between = [entry for entry in states if 3 < entry.state_version <= 400]
        assert log.states_down(agent, 400, limit=2, above=3, upto=upto) == between[:2]
        for ts in (row("-", t=t).ts for t in range(-1, 6)):
            expected = max((e.state_version for e in states if e.ts <= ts), default=None)
            assert log.version_at(agent, ts, upto=upto) == expected

    check()


def test_a_long_read_sees_one_log_and_allows_other_calls(log):
    rows = [row(f"r{n}", t=-n) for n in range(2 * queries.PAGE_ROWS + 1)]
    log.append(rows)
    scan, own, ordered = log.scan(), log.scan("a"), log.ordered("a")
    first = next(scan)
    log.append([row("later")])
    log.close()
    assert ids([first, *scan]) == ids(own) == ids(ordered)[::-1] == ids(rows)


def test_large_bodies_are_read_one_at_a_time(log):
    size = 2**20
    log.append([row(f"r{n}", build="x" * size) for n in range(12)])
    tracemalloc.start()
    sizes = [
        len(each[6]) for read in (log.scan(), log.ordered("a"), log.sealed(12)) for each in read
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(sizes) == 36 and min(sizes) > size
    assert peak < 5 * size


def test_a_pickled_log_reopens_from_anywhere(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = filled(target if is_postgres(target) else "store.db")
    monkeypatch.chdir("/")
    with pickle.loads(pickle.dumps(log)) as copy, log:
        assert (copy.head(), copy.identity) == (log.head(), log.identity)


def test_a_memory_store_lasts_as_long_as_its_object():
    log = filled(":memory:")
    assert log.head().seq == 7
    assert Log(":memory:").head().seq == 0
    with log.lock_agent("a"), pytest.raises(TracestoreError, match="'a'"):
        log.lock_agent("a")
    log.lock_agent("a").release()
    with pytest.raises(TracestoreError, match="another process"):
        pickle.dumps(log)
