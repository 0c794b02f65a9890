"""Anthropic transcripts: the Messages API's content blocks."""

from collections import defaultdict

from tracestore.importers.transcripts.messages import (
    ASSISTANT,
    NO_END,
    Data,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    as_object,
    as_text,
    blocks_of,
    call_of,
    exit_status,
    objects,
    role_of,
    stream_events,
    text_of,
    type_of,
)
from tracestore.importers.transcripts.reader import Transcript
from tracestore.replay.values.codec import Json, decoded

_DELTAS = ("text", "thinking", "partial_json", "content")
_CUT_SHORT = (
    "max_tokens",
    "model_context_window_exceeded",
    "refusal",
    "schema_enforcement_failed",
    "server_timeout",
)
_PAUSES = ("pause_turn", "compaction", "tool_use")
"""The reasons to stop after which the same turn goes on."""


class Anthropic(Transcript):
    description = "Anthropic messages"

    @staticmethod
    def marks(item: Data) -> bool:
        kinds = map(type_of, objects(item.get("content")))
        return (
            any(kind.endswith(("tool_use", "tool_result")) for kind in kinds)
            or ("stop_reason" in item and "input_tokens" in as_object(item.get("usage")))
            or type_of(item) == "message_start"
        )

    def message(self, item: Data) -> Message:
        role, content = role_of(item), item.get("content")
        calls, results, rest = [], [], []
        for block in blocks_of(content):
            kind = type_of(block)
            if kind.endswith("tool_use") and role == ASSISTANT:
                calls.append(_call(block))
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
        message.reply, stop = item.get("id"), item.get("stop_reason")
        message.unfinished = stop in _PAUSES
        if stop in _CUT_SHORT:
            message.cut = stop
            if left_out := item.get("incomplete_content"):
                message.notes["incomplete_content"] = left_out
            elif calls and type_of(blocks_of(content)[-1]) == "tool_use":
                calls[-1] = calls[-1]._replace(unrun=True)
        return message

    def reply(self, response: Json) -> Reply:
        events = stream_events(response)
        fields, cut, error = (as_object(response), None, None) if not events else _assembled(events)
        if fields.get("stop_reason") in _CUT_SHORT:
            cut = fields["stop_reason"]
        said = fields.get("content") or fields.get("incomplete_content")
        return Reply(fields, [{"role": ASSISTANT, **fields}] if said else [], cut, error)


def _call(block: Data) -> ToolCall:
    named = block.get("id"), block.get("name"), block.get("input")
    return call_of(*named, hosted=type_of(block) != "tool_use")._replace(
        namespace=as_text(block.get("toolset_name")),
        server=as_text(block.get("server_name")),
        unrun=block.get("incomplete") is True,
    )


def _result(block: Data) -> ToolResult:
    """A server's tool says that it failed by its content's type, as in `..._result_error`."""
    content, stated = block.get("content"), block.get("status")
    result = ToolResult(as_text(block.get("tool_use_id")), content)
    if as_object(content).get("error_code") == "execution_time_exceeded":
        return result._replace(status="timeout")
    if block.get("is_error") is True or stated == "failed" or type_of(content).endswith("_error"):
        return result._replace(status="error")
    if stated == "running":
        return result._replace(status="partial", running=True)
    ran_code = type_of(content).endswith("code_execution_result")
    code = as_object(content).get("return_code") if ran_code else None
    return result._replace(status=exit_status(code))


def _assembled(events: list[Data]) -> tuple[Data, Json, Json]:
    """The message that a stream adds up to, why it is cut off, and the error that broke it."""
    fields: Data = {}
    error, ended = None, False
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
        elif kind == "content_block_stop" and index in blocks and event.get("incomplete"):
            blocks[index]["incomplete"] = True
        elif kind == "error":
            error = event.get("error") or event
        ended |= kind == "message_stop" or bool(delta.get("stop_reason"))
    for (index, name), texts in parts.items():
        block, text = blocks[index], "".join(texts)
        if name != "partial_json":
            block[name] = as_text(block.get(name)) + text
        elif text:
            block["input"] = decoded(text)
    cut = NO_END if (fields or blocks) and not (ended or error) else None
    return {**fields, "content": [*objects(fields.get("content")), *blocks.values()]}, cut, error
