"""Anthropic transcripts: the Messages API's content blocks."""

from collections import defaultdict

from tracestore.importers.messages import (
    ASSISTANT,
    Data,
    Message,
    ToolResult,
    as_object,
    as_text,
    blocks_of,
    call_of,
    decoded,
    objects,
    role_of,
    stream_events,
    text_of,
    type_of,
)
from tracestore.importers.transcripts import Transcript
from tracestore.replay.values.codec import Json

_DELTAS = ("text", "thinking", "partial_json")


class Anthropic(Transcript):
    description = "Anthropic messages"
    rival = "openai"

    @staticmethod
    def marks(item: Data) -> bool:
        kinds = map(type_of, objects(item.get("content")))
        return any(kind.endswith(("tool_use", "tool_result")) for kind in kinds) or (
            "stop_reason" in item and "usage" in item and "input_tokens" in as_object(item["usage"])
        )

    def message(self, item: Data) -> Message:
        role, content = role_of(item), item.get("content")
        calls, results, rest = [], [], []
        for block in blocks_of(content):
            kind = type_of(block)
            if kind.endswith("tool_use") and role == ASSISTANT:
                named = block.get("id"), block.get("name"), block.get("input")
                calls.append(call_of(*named, hosted=kind != "tool_use"))
            elif kind.endswith("tool_result"):
                results.append(_result(block))
            else:
                rest.append(block)
        if role != ASSISTANT:
            return Message("user" if results else role, rest if results else content, [], results)
        thoughts = [block.get("thinking") for block in rest if type_of(block) == "thinking"]
        other = [b for b in rest if text_of(b) is None and not type_of(b).endswith("thinking")]
        reasoning = "\n\n".join(map(as_text, thoughts))
        message = self.turn(list(map(text_of, rest)), calls, results, reasoning, other)
        message.notes |= {name: item[name] for name in ("id", "model", "usage") if name in item}
        return message

    def reply(self, response: Json) -> tuple[Data, list[Data]]:
        events = stream_events(response)
        fields = as_object(response) if events is None else _assembled(events)
        return fields, [{"role": ASSISTANT, **fields}] if fields.get("content") else []


def _result(block: Data) -> ToolResult:
    """A server's tool says that it failed by its content's type, as in `..._result_error`."""
    content = block.get("content")
    failed = block.get("is_error") is True or type_of(content).endswith("_error")
    return ToolResult(as_text(block.get("tool_use_id")), content, failed)


def _assembled(events: list[Data]) -> Data:
    """The message that a stream adds up to."""
    fields: Data = {}
    blocks: dict[str, Data] = {}
    parts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for event in events:
        kind, index = type_of(event), as_text(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "message_start":
            fields = dict(as_object(event.get("message")))
        elif kind == "message_delta":
            usage = as_object(fields.get("usage")) | as_object(event.get("usage"))
            fields |= {**delta, "usage": usage}
        elif kind == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif kind == "content_block_delta" and index in blocks:
            for name in delta.keys() & _DELTAS:
                parts[index, name].append(as_text(delta[name]))
    for (index, name), texts in parts.items():
        block, text = blocks[index], "".join(texts)
        if name != "partial_json":
            block[name] = as_text(block.get(name)) + text
        elif text:
            block["input"] = decoded(text)
    return {**fields, "content": [*objects(fields.get("content")), *blocks.values()]}
