"""A model call stores only its new messages, and every reader gets the whole prompt back."""

import json
import random

import pytest

from tests.conversations import TOOLS, call, changing_prompts, record, said
from tests.support import desk, read_lines, write_lines
from tracestore import Recorder, Store, TracestoreError
from tracestore.recorder import conversations
from tracestore.recorder.store_sink import StoreSink
from tracestore.replay.values.codec import dumps, loads


def requests(path):
    with Store(path) as store:
        return [one for one in store.records() if one.kind == "request"]


def shown(path, ids):
    with Store(path) as store:
        return [store.show("desk-1", id).record.input for id in ids]


def exact(value):
    """Text that tells 1 from 1.0 and from true, whatever the order of an input's members."""
    return dumps(dict(sorted(value.items())) if type(value) is dict else value)


def queried(store):
    rows = store.query("SELECT whole_input(seq) AS input FROM calls ORDER BY seq")
    return [exact(loads(row["input"])) for row in rows]


def growing(calls, size=1):
    return [
        {"messages": [said(n, size) for n in range(length)], "tools": TOOLS}
        for length in range(1, calls + 1)
    ]


@pytest.mark.parametrize("seed", range(2))
def test_prompts_come_back_exactly_however_the_history_changes(path, seed):
    prompts = list(changing_prompts(random.Random(seed), 60))
    ids = record(path, prompts)
    assert sum(one.shares is not None for one in requests(path)) > 45
    assert list(map(dumps, shown(path, ids))) == list(map(dumps, prompts))
    with Store(path) as store:
        assert queried(store) == list(map(exact, prompts))


def test_each_message_is_stored_once_and_a_turn_costs_the_same_throughout(path, tmp_path):
    record(path, growing(300, size=30))
    with Store(path) as store:
        store.export(tmp_path / "all.jsonl")
        assert store.query("SELECT count(*) AS n FROM messages") == [{"n": 301}]
    text = (tmp_path / "all.jsonl").read_text("utf-8")
    assert text.count("message <7> ") == 30 and text.count("get_quote") == 1
    sizes = [len(line) for line in text.splitlines() if '"shares"' in line]
    assert len(sizes) == 299 and sizes[-1] < 1.2 * sizes[10]


def test_a_sliding_window_is_stored_whole_now_and_then(path):
    prompts = [[said("system"), *map(said, range(n, n + 10))] for n in range(250)]
    ids = record(path, prompts)
    stored = requests(path)
    assert [n for n, one in enumerate(stored) if one.shares is None] == [0, 100, 200]
    assert {len(one.input) for one in stored if one.shares} == {1}
    assert shown(path, ids[98:102]) == prompts[98:102]


def test_nothing_is_shared_between_conversations_or_without_one(path):
    first, second = growing(2)
    with Recorder(path, agent="desk-1") as rec:
        ids = [call(rec, first, name) for name in ("a", "b", None, "")]
        for name in ("b", "a", None, ""):
            call(rec, second, name)
        with pytest.raises(TracestoreError, match="takes a name as text"):
            call(rec, first, 7)
    stored = requests(path)
    assert [one.shares and one.shares.request_id for one in stored[4:]] == [*ids[1::-1], None, None]
    assert [one.format for one in stored] == [1, 1, 1, 1, 2, 2, 1, 1]


def test_any_one_name_continues_a_conversation(path):
    with Recorder(path, agent="desk-1") as rec:
        names = [["run 1"], ["run 1", "call 1"], ["run 2", "call 1"], ["run 3"]]
        ids = [call(rec, *pair) for pair in zip(growing(4), names, strict=True)]
    earlier = [one.shares and one.shares.request_id for one in requests(path)]
    assert earlier == [None, *ids[:2], None]


@pytest.mark.parametrize("input", [None, "Buy?", {"messages": "Buy?"}, {}, [], ["half \ud83d"]])
def test_odd_inputs_are_kept(path, input):
    prompts = [input, input, {"messages": [input], "\ud83d": TOOLS}, {"messages": [input, 1]}]
    assert shown(path, record(path, prompts)) == prompts


def test_the_hook_sees_the_whole_prompt_and_only_its_result_is_stored(path, tmp_path):
    lengths = []

    def redact(data):
        if data["kind"] == "request":
            lengths.append(len(data["input"]))
            if len(data["input"]) == 3:
                raise ValueError
        return json.loads(json.dumps(data).replace("sk-1", "[key]").replace("sk-2", "[key]"))

    prompts = [["sk-1"], ["sk-2", "b"], ["sk-1", "b", "c"], ["sk-1", "b", "c", "d"]]
    ids = record(path, prompts, redact=redact)
    assert lengths == [1, 2, 3, 4]
    assert [one.input for one in requests(path)] == [["[key]"], ["b"], ["c", "d"]]
    assert shown(path, ids[3:]) == [["[key]", "b", "c", "d"]]


def test_no_prompt_builds_on_one_that_was_dropped(path, monkeypatch):
    prompts = growing(5)
    with Recorder(path, agent="desk-1") as rec:
        call(rec, prompts[0])
        with monkeypatch.context() as full:
            full.setattr(StoreSink, "put", lambda self, parcel: False)
            call(rec, prompts[1])
        ids = [call(rec, prompts[2])]
        discards = iter([(1, 0)])
        monkeypatch.setattr(StoreSink, "discarded", lambda self: next(discards, (0, 0)))
        ids += [call(rec, prompt) for prompt in prompts[3:]]
    assert [one.shares is not None for one in requests(path)] == [False, True, False, True]
    assert shown(path, ids) == prompts[2:]


def test_the_quietest_conversation_is_forgotten_first(path, monkeypatch):
    monkeypatch.setattr(conversations, "_ROOM", 25_000)
    with Recorder(path, agent="desk-1") as rec:
        for name in "abacab":
            call(rec, [name * 10_000], name)
    assert [one.shares is not None for one in requests(path)] == [0, 0, 1, 0, 1, 0]


def test_a_missing_record_leaves_marks_until_it_arrives(path, tmp_path):
    prompts = growing(4)
    ids = record(path, prompts)
    with Store(path) as store:
        store.export(tmp_path / "all.jsonl")
    kept = [one for one in read_lines(tmp_path / "all.jsonl") if one["id"] != ids[1]]
    gap = {"$missing": ids[1]}
    with Store(tmp_path / "copy.db") as copy:
        copy.ingest(write_lines(tmp_path / "most.jsonl", kept))
        marked = {"messages": [gap, gap, said(2), said(3)], "tools": gap}
        assert copy.show("desk-1", ids[3]).record.input == marked
        assert queried(copy)[-1] == exact(marked)
        counts = copy.query("SELECT missing FROM prompts ORDER BY seq")
        assert [row["missing"] for row in counts] == [0, 3, 3]
        copy.ingest(tmp_path / "all.jsonl")
        assert copy.show("desk-1", ids[3]).record.input == prompts[3]
        assert sorted(queried(copy)) == sorted(map(exact, prompts))


def test_only_an_equal_whole_prompt_is_the_same_question(rec, logged):
    with rec.decision() as d:
        prompts = [["go"], ["go", "on"], ["go", "on", "on"]]
        options = {"tool": "gpt", "type": "model", "depends_on": [], "conversation": "chat"}
        answers = [d.ask_sync(len, prompt, **options) for prompt in prompts]
        again = d.refresh_sync(answers[-1])
        d.commit_sync("hold", effects={})
    assert again.output == 3
    assert logged("request")[-1].input == [] and logged("request")[-1].shares.length == 3
    cited = {use.response_id for use in logged("decision")[-1].uses if use.role == "current"}
    assert cited == {answers[0].id, answers[1].id, again.id}


def test_a_fixture_and_the_report_hold_the_whole_prompt(path, tmp_path):
    *before, last = growing(3)
    with Recorder(path, agent="desk-1") as rec:
        rec.state(desk())
        for prompt in before:
            call(rec, prompt)
        with rec.decision() as d:
            asked = d.request("gpt", last, type="model", conversation="chat")
            asked.deliver("Buy.")
            rec.state(desk(position=17))
            d.commit_sync("buy", effects={"/portfolio/X": 5})
    with Store(path) as store:
        [fixture] = store.extract_fixtures(tmp_path / "fixtures")
        page = store.report("desk-1", tmp_path / "report.html").read_text("utf-8")
    [request] = [one for one in loads(fixture.path.read_bytes())["records"] if "input" in one]
    assert request["input"] == last and "shares" not in request
    assert page.count("get_quote") >= 3 and "2 messages from" in page
