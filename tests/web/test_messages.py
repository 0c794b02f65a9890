"""Prompts and payloads of any shape, made readable."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracestore.web.conversations.messages import read_messages
from tracestore.web.readable import readable

ASKS = ("assistant", "", [("quote", {"symbol": "X"})], [])
TELLS = [("c1", "12")]


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ("Hello", [("user", "Hello", [], [])]),
        (
            {
                "system": [{"type": "text", "text": "Be brief."}],
                "messages": [
                    {
                        "role": "assistant",
                        "content": [
                            {"type": "tool_use", "name": "quote", "input": {"symbol": "X"}}
                        ],
                    },
                    {
                        "role": "user",
                        "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "12"}],
                    },
                ],
            },
            [("system", "Be brief.", [], []), ASKS, ("user", "", [], TELLS)],
        ),
        (
            {
                "candidates": [
                    {
                        "content": {
                            "role": "model",
                            "parts": [{"functionCall": {"name": "quote", "args": {"symbol": "X"}}}],
                        }
                    }
                ]
            },
            [ASKS],
        ),
        (
            [
                {"message.role": "user", "message.contents.0.message_content.text": "Hi"},
                {
                    "message.role": "assistant",
                    "message.tool_calls.0.tool_call.function.name": "quote",
                    "message.tool_calls.0.tool_call.function.arguments": '{"symbol": "X"}',
                },
                {"message.role": "tool", "message.tool_call_id": "c1", "message.content": "12"},
            ],
            [("user", "Hi", [], []), ASKS, ("tool", "", [], TELLS)],
        ),
        (
            {"model": "m", "instructions": "Be brief.", "input": "Hi"},
            [("system", "Be brief.", [], []), ("user", "Hi", [], [])],
        ),
        ({"ticker": "X", "size": 3}, [("user", "ticker: X\nsize: 3", [], [])]),
    ],
)
def test_messages(stored, read):
    found = read_messages(stored, "user")
    assert [(one.role, one.text, one.calls, one.results) for one in found] == read


NAMES = "role content parts type text messages message tool_calls function name a.0 a.0.b input"
WORDS = st.sampled_from([*NAMES.split(), "tool", "user", "tool_result", "reasoning", "{}", "[1"])


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | WORDS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
        max_leaves=12,
    )
)
def test_no_shape_is_refused(value):
    assert all(type(one.text) is str for one in read_messages(value, "user"))
    assert readable(value)


def test_json_in_a_text_is_unpacked():
    value = {"rows": '[{"id": 1, "note": "a\\nb"}, {"id": 2.50}]', "tags": ["a", "b"], "none": ""}
    assert readable(value).split("\n") == [
        "rows:",
        "  - id: 1",
        "    note:",
        "      a",
        "      b",
        "  - id: 2.50",
        "tags: [a, b]",
        'none: ""',
    ]
