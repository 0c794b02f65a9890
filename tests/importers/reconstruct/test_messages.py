"""One conversation, as each instrumentation and provider spells it, comes to the same messages."""

import json

import pytest

from tests.importers.reconstruct.spans import Rebuilt, Spans, export, order, risk
from tracestore.importers.reconstruct.messages import messages_in

ARGS, TEXT = {"symbol": "X"}, '{"symbol": "X"}'
USER = {"role": "user", "content": "X?"}
RIGHT = [
    USER,
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "name": "quote", "arguments": ARGS}],
    },
    {"role": "tool", "tool_call_id": "c", "content": "10"},
]


def said(role, key, **block):
    return {"role": role, key: [block]}


SPELLINGS = {
    "OpenAI chat": {
        "messages": [
            USER,
            said("assistant", "tool_calls", id="c", function={"name": "quote", "arguments": TEXT}),
            RIGHT[2],
        ],
        "tools": [{"function": {"name": "quote"}}],
    },
    "OpenAI Responses": [
        USER,
        {"type": "reasoning", "content": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "quote", "arguments": TEXT},
        {"type": "function_call_output", "call_id": "c", "output": "10"},
    ],
    "Anthropic": [
        said("user", "content", type="text", text="X?"),
        said("assistant", "content", type="tool_use", id="c", name="quote", input=ARGS),
        said("user", "content", type="tool_result", tool_use_id="c", content="10"),
    ],
    "Gemini": {
        "contents": [
            said("user", "parts", text="X?"),
            said("model", "parts", function_call={"id": "c", "name": "quote", "args": ARGS}),
            said("user", "parts", function_response={"id": "c", "name": "quote", "response": "10"}),
        ]
    },
    "Bedrock": [
        said("user", "content", text="X?"),
        said("assistant", "content", toolUse={"toolUseId": "c", "name": "quote", "input": ARGS}),
        said("user", "content", toolResult={"toolUseId": "c", "content": "10"}),
    ],
    "Vercel": [
        USER,
        said(
            "assistant", "content", type="tool-call", toolCallId="c", toolName="quote", input=ARGS
        ),
        said(
            "tool",
            "content",
            type="tool-result",
            toolCallId="c",
            output={"type": "text", "value": "10"},
        ),
    ],
    "OpenInference's attributes": [
        {"message.role": "user", "message.content": "X?"},
        {
            "message.role": "assistant",
            "message.tool_calls.0.tool_call.id": "c",
            "message.tool_calls.0.tool_call.function.name": "quote",
            "message.tool_calls.0.tool_call.function.arguments": TEXT,
        },
        {"message.role": "tool", "message.tool_call_id": "c", "message.content": "10"},
    ],
    "OpenLLMetry's attributes": [
        USER,
        {"role": "assistant", "tool_calls.0.id": "c", "tool_calls.0.name": "quote"}
        | {"tool_calls.0.arguments": TEXT},
        RIGHT[2],
    ],
    "log events": [USER, RIGHT[1], {"role": "tool", "id": "c", "content": "10"}],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_prompt_is_read_in_any_spelling(name):
    assert messages_in(SPELLINGS[name]) == RIGHT


def test_a_prompt_that_was_cut_short_is_missing():
    spans = Spans().turn(0, [risk()], [order("O1", 5)])
    for attribute in (one for span in spans.spans for one in span["attributes"]):
        if attribute["key"] == "gen_ai.input.messages":
            attribute["value"]["stringValue"] = attribute["value"]["stringValue"][:100]
    found = spans.rebuilt((8, "F1", "other", 10))
    assert found.errors == [("d1.order1", "obsolete_claim_used")]
    assert "missing_prompt" in found.unchecked


def test_messages_that_the_provider_holds_are_followed_into_an_earlier_run():
    spans, seen, earlier = Spans().turn(0, [risk()]).turn(50, [order("O1", 5)]), 0, None
    for span in spans.spans:
        values = {one["key"]: one["value"] for one in span["attributes"]}
        if prompt := values.get("gen_ai.input.messages"):
            reply, messages = values["gen_ai.output.messages"], json.loads(prompt["stringValue"])
            held = {"id": span["spanId"], "previous_response_id": earlier}
            reply["stringValue"] = json.dumps(held | {"output": json.loads(reply["stringValue"])})
            prompt["stringValue"] = json.dumps(messages[seen:])
            seen, earlier = len(messages) + 1, span["spanId"]
    found = Rebuilt(spans.data(), export((30, "F1", "other", 10)))
    assert found.errors == [("d2.order1", "obsolete_claim_used")]
    assert "missing_prompt" not in found.unchecked
