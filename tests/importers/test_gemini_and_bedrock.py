"""Gemini's and Bedrock's transcripts, as requests, as pairs and as streams."""

import pytest

from tests.importers.test_transcripts import Imported, sse

X = {"symbol": "X"}
GEMINI = [
    {"role": "user", "parts": [{"text": "What is X at?"}]},
    {"role": "model", "parts": [{"functionCall": {"name": "quote", "args": X}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "quote", "response": {"p": 10}}}]},
    {"role": "model", "parts": [{"text": "X is at 10."}]},
]
USE = {"toolUseId": "tooluse_kZJMlvQmRJ6eAyJE5GIl7Q", "name": "quote"}
GAVE = {"toolUseId": USE["toolUseId"], "content": [{"json": {"p": 10}}]}
BEDROCK = [
    {"role": "user", "content": [{"text": "What is X at?"}]},
    {"role": "assistant", "content": [{"toolUse": {**USE, "input": X}}]},
    {"role": "user", "content": [{"toolResult": GAVE}]},
    {"role": "assistant", "content": [{"text": "X is at 10."}]},
]


def candidate(content, finish="STOP"):
    return {"candidates": [{"content": content, "finishReason": finish}]}


def gemini_pair(turn, response=None):
    return {"request": {"contents": GEMINI[:turn]}, "response": response or candidate(GEMINI[turn])}


def bedrock_pair(turn, response=None):
    whole = {"output": {"message": BEDROCK[turn]}, "stopReason": "end_turn"}
    return {"request": {"messages": BEDROCK[:turn]}, "response": response or whole}


def phases(found):
    return [one.get("phase", "committed") for one in found.decisions]


@pytest.mark.parametrize(
    ("format", "whole", "pair", "output"),
    [
        ("gemini", {"contents": GEMINI}, gemini_pair, {"p": 10}),
        ("bedrock", {"messages": BEDROCK}, bedrock_pair, GAVE["content"]),
    ],
)
def test_a_request_and_its_pairs_give_the_same_records(format, whole, pair, output):
    found = Imported(whole, format=format)
    assert found.answers() == [("quote", X, [output])]
    assert phases(found) == ["opened", "committed"]
    assert found.decisions[-1]["rationale"] == "X is at 10."
    for chosen in (format, "auto"):
        assert Imported(pair(1), pair(3), format=chosen).ids == found.ids


def test_gemini_s_python_sdk_spells_its_fields_in_snake_case_and_keeps_nulls():
    call = {"function_call": {"id": None, "name": "quote", "args": X}, "text": None}
    gave = {"function_response": {"name": "quote", "response": {"p": 10}}, "function_call": None}
    dumped = [GEMINI[0], {"role": "model", "parts": [call]}, {"role": "user", "parts": [gave]}]
    assert Imported(dumped, format="auto").answers() == [("quote", X, [{"p": 10}])]


def test_gemini_s_parallel_calls_with_no_ids_are_answered_by_name():
    calls = [{"functionCall": {"name": name, "args": {}}} for name in ("quote", "risk")]
    gave = [
        {"functionResponse": {"name": one, "response": {"is": one}}} for one in ("risk", "quote")
    ]
    found = Imported(
        [GEMINI[0], {"role": "model", "parts": calls}, {"parts": gave}], format="gemini"
    )
    assert found.answers() == [("quote", {}, [{"is": "quote"}]), ("risk", {}, [{"is": "risk"}])]


def test_a_gemini_stream_adds_up_and_one_that_stops_short_is_abandoned():
    first = candidate({"role": "model", "parts": [{"text": "X is "}]}, None)
    last = {"role": "model", "parts": [{"text": "at 10."}]}
    for response, phase in [
        (sse(first, candidate(last)), "committed"),
        ([first, candidate(last, "MAX_TOKENS")], "abandoned"),
        ([first, candidate(last, None)], "abandoned"),
    ]:
        found = Imported(gemini_pair(1, response), format="gemini")
        assert (phases(found), found.decisions[0]["rationale"]) == ([phase], "X is at 10.")


BEDROCK_STREAM = [
    {"messageStart": {"role": "assistant"}},
    {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": USE}}},
    *(
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": part}}}}
        for part in ('{"symbol"', ': "X"}')
    ),
]


def test_a_bedrock_stream_adds_up():
    events = [*BEDROCK_STREAM, {"messageStop": {"stopReason": "tool_use"}}]
    found = Imported(bedrock_pair(1, {"stream": events}), bedrock_pair(3), format="auto")
    assert found.ids == Imported(BEDROCK, format="bedrock").ids


def test_a_bedrock_stream_that_breaks_makes_no_call_and_keeps_its_error():
    error = {"throttlingException": {"message": "Too many requests"}}
    found = Imported(bedrock_pair(1, [*BEDROCK_STREAM, error]), format="bedrock")
    assert (found.requests, phases(found)) == ([], ["abandoned"])
    assert found.decisions[0]["meta"]["error"] == error


def test_bedrock_s_invocation_log_is_read_as_pairs():
    entries = [
        {
            "schemaType": "ModelInvocationLog",
            "input": {"inputBodyJson": pair["request"]},
            "output": {"outputBodyJson": pair["response"]},
        }
        for pair in map(bedrock_pair, (1, 3))
    ]
    assert Imported(*entries, format="auto").answers() == [("quote", X, [GAVE["content"]])]
