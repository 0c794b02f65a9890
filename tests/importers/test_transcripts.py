import json
from collections import Counter
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracestore.importers.ingest import ingest
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads
from tracestore.store import Store

RANDOM_ID = "call_Zq81mXv0PaLw7Tn3RbYe5KcD"


def user(text="What is X at?", **more):
    return {"role": "user", "content": text, **more}


def says(text="X is at 10.", **more):
    return {"role": "assistant", "content": text, **more}


def calls(*ids, tool="quote", arguments='{"symbol": "X"}', **more):
    function = {"name": tool, "arguments": arguments}
    return says(None, tool_calls=[{"id": id, "function": function} for id in ids], **more)


def result(id, content="10", **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def pair(history, reply, **fields):
    return {
        "request": {"messages": history},
        "response": {"choices": [{"message": reply}], **fields},
    }


def pairs(messages):
    turns = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    return [pair(messages[:n], messages[n]) for n in turns]


def sse(*events):
    return "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)


def stream(documents):
    return BytesIO("\n".join(map(json.dumps, documents)).encode())


class Imported:
    def __init__(self, *documents, format="openai", file=None, **options):
        with Log(":memory:") as log:
            self.result = ingest(log, file or stream(documents), format=format, **options)
            self.records = [loads(entry.body) for entry in log.scan()]
            again = ingest(log, file or stream(documents), format=format, **options)
        assert again.appended == 0
        self.ids = [record["id"] for record in self.records]
        self.requests, self.responses, self.decisions = (
            [record for record in self.records if record["kind"] == kind]
            for kind in ("request", "response", "decision")
        )
        self.threads = {record["thread"] for record in self.requests + self.decisions}

    def answers(self):
        """Each request's tool and input, with the outputs that it got."""
        return [
            (
                request["tool"],
                request.get("input"),
                [one.get("output") for one in self.responses if one["request_id"] == request["id"]],
            )
            for request in self.requests
        ]

    def findings(self):
        with Store(":memory:") as store:
            store.append(self.records)
            return [finding.code for finding in store.audit().findings]


CHAT = [user(), calls("a", "b"), result("b", "B"), result("a", "A"), says()]
X = {"symbol": "X"}


def test_tau_bench(public_data):
    folder = public_data / "openai-tau-bench"
    file, expected = (
        folder / "gpt-4o-airline.trial0.json",
        loads((folder / "expected.json").read_text()),
    )
    found = Imported(file=file, messages="/traj")
    tasks = {
        one["thread"]: str(one["meta"]["source"]["task_id"])
        for one in found.decisions
        if "source" in one.get("meta", {})
    }
    assert len(found.threads) == len(tasks) == 50
    task_of = {request["id"]: tasks[request["thread"]] for request in found.requests}
    results = [task_of[one["request_id"]] for one in found.responses]
    errors = [task_of[one["request_id"]] for one in found.responses if "status" in one]
    for key, seen in (("calls", task_of.values()), ("results", results), ("error_results", errors)):
        assert Counter(seen) == Counter({task: counts[key] for task, counts in expected.items()})
    outputs = [
        (message["name"], [message["content"]])
        for task in loads(file.read_text("utf-8"))
        for message in task["traj"]
        if message["role"] == "tool"
    ]
    assert [(tool, got) for tool, _, got in found.answers()] == outputs
    assert found.findings() == []


def test_recorded_anthropic_traffic(public_data):
    folder = public_data / "anthropic-pydantic-ai"
    for name, counts in loads((folder / "expected.json").read_text()).items():
        found = Imported(file=folder / name, format="anthropic")
        lengths = Counter(len(outputs) for _, _, outputs in found.answers())
        assert lengths == Counter({1: counts["results"], 0: counts["unanswered"]})
        assert (len(found.requests), len(found.responses)) == (counts["calls"], counts["results"])
        assert (len(found.threads), found.result.already_present) == (1, 0)
        assert found.findings() == []
        last = json.loads((folder / name).read_text("utf-8").splitlines()[-1])
        as_list = [*last["request"]["messages"], says(last["response"]["content"])]
        assert Imported(as_list, format="anthropic").ids == found.ids


def test_every_shape_gives_the_same_records():
    expected = Imported(CHAT)
    assert expected.answers() == [("quote", X, ["A"]), ("quote", X, ["B"])]
    assert [one.get("phase") for one in expected.decisions] == ["opened", None]
    assert expected.decisions[0]["meta"] == {"messages": [user()]}
    assert expected.decisions[1]["rationale"] == "X is at 10."
    wrapped = [{"type": "summary"}, *({"type": "line", "message": one} for one in CHAT)]
    for shape in (CHAT, [[CHAT]], [{"messages": CHAT}], pairs(CHAT), [pairs(CHAT)], wrapped):
        assert Imported(*shape).records == expected.records
    assert Imported({"a": {"b": CHAT}}, messages="/a/b").records == expected.records


@st.composite
def conversations(draw):
    """Conversations from so few words that they open alike, repeat turns and reuse ids."""
    messages = [user()]
    for ids in draw(st.lists(st.lists(st.sampled_from("ab"), max_size=2), min_size=1, max_size=5)):
        if ids:
            messages += [calls(*ids), *(result(id) for id in draw(st.permutations(ids)))]
        else:
            messages += [says(), user()]
    return messages


@given(conversations(), st.integers(1, 15))
def test_a_grown_transcript_adds_only_its_new_turns(messages, cut):
    part, whole = Imported(messages[:cut]), Imported(messages)
    assert part.records == whole.records[: len(part.records)]
    assert len(whole.requests) == sum(len(one.get("tool_calls", [])) for one in messages)
    assert all(len(outputs) == 1 for _, _, outputs in whole.answers())
    times = [record["at"] for record in whole.records]
    assert len(set(times)) == len(times)
    assert all(record["at_inferred"] for record in whole.records)


@settings(max_examples=20)
@given(st.lists(conversations(), min_size=2, max_size=4))
def test_conversations_that_open_alike_keep_their_records_and_raise_no_finding(several):
    together = Imported(*several)
    alone = {one["id"]: one for messages in several for one in Imported(messages).records}
    assert {record["id"]: record for record in together.records} == alone
    assert together.findings() == []


def test_what_tells_conversations_apart():
    def threads(*documents):
        return len(Imported(*documents).threads)

    hold = [user(), says("Hold.")]
    assert threads(*([{"role": "system", "content": day}, *hold] for day in "12")) == 2
    assert threads(*({"session_id": n, "messages": hold} for n in (1, 2))) == 2
    assert threads(*([says("Hello!"), user(name), says()] for name in "XY")) == 2
    assert threads(*({"session_id": n, **one} for one in hold for n in (1, 2))) == 2


def test_a_history_that_the_client_rewrites_is_not_counted_twice():
    def system(text):
        return {"role": "system", "content": text}

    respelt = calls(RANDOM_ID, arguments='{ "symbol":"X" }') | {"content": ""}
    found = Imported(
        pair([system("9:00"), user()], says("Which X?")),
        pair([system("9:01"), user(), says("Which X? "), user("That")], calls(RANDOM_ID)),
        pair([system("9:02"), user("(earlier turns trimmed)"), respelt, result(RANDOM_ID)], says()),
    )
    assert found.answers() == [("quote", X, ["10"])]
    assert (len(found.decisions), len(found.threads), found.result.differing) == (3, 1, 0)


def test_results_that_are_missing_late_twice_or_stray():
    def findings(*messages):
        return Imported([user(), *messages]).findings()

    assert findings(calls("a")) == []
    assert findings(calls("a"), user(), calls("a"), result("a")) == ["unanswered_request"]
    assert findings(calls("a"), user(), says(), result("a")) == ["late_response"]
    assert findings(result("never"), says()) == ["dangling_reference"]
    twice = Imported([user(), calls("a"), result("a"), result("a")])
    assert twice.answers() == [("quote", X, ["10", "10"])]


def test_calls_without_ids_and_with_broken_arguments():
    legacy = says(None, function_call={"name": "old", "arguments": '{"cut'})
    both = says(None, tool_calls=[{"function": {"name": name, "arguments": X}} for name in "pq"])
    answers = [result(None, name.upper(), name=name) for name in "qp"]
    found = Imported([user(), legacy, {"role": "function", "content": "O"}, both, *answers])
    assert found.answers() == [("old", '{"cut', ["O"]), ("p", X, ["P"]), ("q", X, ["Q"])]


def test_stated_times_are_used():
    messages = [
        user(),
        calls("a", timestamp=1777887000),
        result("a", timestamp="2026-05-04 09:30:02"),
    ]
    with pytest.raises(TracestoreError, match=r"message 3: `timestamp` has no time zone"):
        Imported({"messages": messages})
    messages[2]["timestamp"] += "Z"
    found = Imported([*messages, says()])
    assert [(one["at"][17:], "at_inferred" in one) for one in found.records] == [
        ("00Z", False),
        ("00Z", False),
        ("02Z", False),
        ("02.000001Z", True),
    ]


def test_a_responses_time_places_its_turn_but_gives_no_latency():
    logged = pairs(CHAT)
    for one in logged:
        one["response"]["created"] = 1777887000
    for found in (Imported(*logged), Imported(logged[1])):
        assert all(record["at"].startswith("2026-05-04") for record in found.records)
        assert all(response["at_inferred"] for response in found.responses)
        assert (found.ids, found.findings()) == (Imported(CHAT).ids, [])


def test_responses_items():
    search = {"type": "web_search_call", "id": "ws", "status": "failed", "action": {"query": "X"}}
    output = [
        {"type": "reasoning", "id": "rs", "summary": []},
        search,
        says([{"type": "output_text", "text": "Checking."}], type="message"),
        {"type": "function_call", "call_id": "a", "name": "quote", "arguments": json.dumps(X)},
        {"type": "custom_tool_call", "call_id": "b", "name": "sql", "input": "1"},
    ]
    results = [
        {"type": "custom_tool_call_output", "call_id": "b", "output": "B"},
        {"type": "function_call_output", "call_id": "a", "output": "A"},
    ]
    found = Imported([user(), *output, *results, says()])
    assert found.answers() == [
        ("web_search", {"query": "X"}, [None]),
        ("quote", X, ["A"]),
        ("sql", "1", ["B"]),
    ]
    assert (found.responses[0]["status"], found.findings()) == ("error", [])
    first = {"request": {"input": user()["content"]}, "response": {"id": "r1", "output": output}}
    done = sse({"type": "response.completed", "response": {"id": "r2", "output": [says()]}})
    for request in (
        {"previous_response_id": "r1", "input": results},
        {"input": [user(), *output[1:], *results]},
    ):
        assert Imported(first, {"request": request, "response": done}).ids == found.ids


def test_a_streamed_chat_completion():
    def chunk(index, **call):
        return {"model": "m", "choices": [{"delta": {"tool_calls": [{"index": index, **call}]}}]}

    raw = sse(
        chunk(0, id="a", function={"name": "quote", "arguments": '{"sym'}),
        chunk(1, id="b", function={"name": "quote", "arguments": json.dumps(X)}),
        chunk(0, function={"arguments": 'bol": "X"}'}),
    )
    first = {"request": {"messages": [user()]}, "response": raw + "data: [DONE]\n\n"}
    found = Imported(first, pairs(CHAT)[1])
    assert found.ids == Imported(CHAT).ids
    assert found.decisions[0]["meta"]["model"] == "m"


def test_a_streamed_anthropic_message():
    use = {"type": "tool_use", "id": "t", "name": "quote", "input": {}}
    raw = sse(
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": "Looking."}},
        {"type": "content_block_start", "index": 1, "content_block": use},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": '{"symbol"'}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": ': "X"}'}},
    )
    failure = {"type": "tool_result", "tool_use_id": "t", "content": "down", "is_error": True}
    said = says([{"type": "text", "text": "Looking."}, {**use, "input": X, "cache_control": {}}])
    found = Imported(
        {"request": {"messages": [user()]}, "response": raw},
        {"request": {"messages": [user(), said, user([failure])]}, "response": {"type": "error"}},
        format="anthropic",
    )
    assert found.answers() == [("quote", X, ["down"])]
    assert found.responses[0]["status"] == "error"
    assert found.result.passed_over == {"responses with no reply, such as errors": 1}


def test_tools_that_anthropic_runs():
    def use(id, kind="server_tool_use"):
        return {"type": kind, "id": id, "name": id, "input": {}}

    def gave(id, kind="web_search_tool_result"):
        return {"type": kind, "tool_use_id": id, "content": id.upper()}

    messages = [
        user(),
        says([use("search"), gave("search"), {"type": "text", "text": "Found."}]),
        user(),
        says([use("code"), use("quote", "tool_use")]),
        user([gave("quote", "tool_result")]),
        says([gave("code", "code_execution_tool_result"), {"type": "text", "text": "Done."}]),
    ]
    found = Imported(messages, format="anthropic")
    assert found.answers() == [(id, {}, [id.upper()]) for id in ("search", "code", "quote")]
    assert [one.get("phase") for one in found.decisions].count(None) == 2
    assert found.findings() == []


def test_a_known_id_with_other_content_is_reported_and_is_no_conflict(cli):
    cli("ingest", "-", "--format", "openai", "--agent", "bot", stdin=json.dumps(CHAT))
    richer = json.dumps({"messages": CHAT, "reward": 1})
    done = cli("ingest", "-", "--format", "openai", "--agent", "bot", stdin=richer)
    assert "0 records; 6 already present" in done.stdout
    assert "of agent 'bot': `meta/source` was absent" in done.stderr


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"traj": CHAT}, 'Pass `messages="/traj"`'),
        ({"text": "Hi"}, "holds no list of messages"),
        ({"type": "event"}, "holds no list of messages"),
        ({"messages": [user(), {"content": "Hi"}]}, "message 2: `role` is missing"),
        ({"messages": [calls("a", tool=None)]}, "no `name`"),
        ([user()] * 30 + [says([{"type": "tool_use", "name": "t"}])], '`format="anthropic"`'),
    ],
)
def test_what_is_no_transcript_is_refused(document, said):
    with pytest.raises(TracestoreError, match=said):
        Imported(document)


def test_a_frameworks_own_roles_lose_no_call():
    found = Imported(
        [
            user(),
            calls("a", role="Trader"),
            result("a", role="ipython"),
            user(role="Critic"),
            says(),
        ]
    )
    assert found.answers() == [("quote", X, ["10"])]
    assert found.result.passed_over == {"messages of unknown role (kept in `meta`)": 1}
