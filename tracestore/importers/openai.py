"""OpenAI transcripts: Chat Completions messages and Responses items."""

from collections import defaultdict

from tracestore.importers.messages import (
    ASIDE,
    ASSISTANT,
    Data,
    Message,
    ToolCall,
    ToolResult,
    as_object,
    as_text,
    blocks_of,
    call_of,
    decoded,
    first_of,
    objects,
    role_of,
    stream_events,
    text_of,
    type_of,
)
from tracestore.importers.transcripts import Transcript
from tracestore.replay.values.codec import Json

_INPUTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "args")
_OUTPUTS = ("output", "outputs", "results", "result", "tools", "error")
_STILL_RUNNING = ("in_progress", "searching", "interpreting", "generating", "calling")


class OpenAI(Transcript):
    description = "OpenAI messages"
    rival = "anthropic"

    @staticmethod
    def marks(item: Data) -> bool:
        return bool(
            item.get("role") in ("tool", "function", "developer")
            and not any(type_of(block) == "tool_result" for block in objects(item.get("content")))
        ) or bool(
            first_of(item, "tool_calls", "function_call", "choices")
            or item.get("object") == "response"
            or type_of(item).endswith(("_call", "_call_output"))
        )

    def message(self, item: Data) -> Message:
        kind = type_of(item)
        if "role" not in item and kind:
            return _item(item, kind)
        role = role_of(item)
        if role == "tool" or item.get("tool_call_id"):
            call_id = first_of(item, "tool_call_id", "call_id")
            tool = as_text(first_of(item, "name", "tool_name"))
            return Message("tool", results=[_result(call_id, item.get("content"), item, tool)])
        if role != ASSISTANT and not item.get("tool_calls"):
            return Message(role, item.get("content"))
        blocks = [*blocks_of(item.get("content")), *blocks_of(item.get("refusal"))]
        texts = [text_of(as_object(block).get("refusal", block)) for block in blocks]
        other = [block for block, text in zip(blocks, texts, strict=True) if text is None]
        reasoning = first_of(item, "reasoning_content", "reasoning")
        calls = blocks_of(decoded(item.get("tool_calls")) or item.get("function_call") or None)
        return self.turn(texts, list(map(_chat_call, calls)), [], reasoning, other)

    def reply(self, response: Json) -> tuple[Data, list[Data]]:
        if (events := stream_events(response)) is not None:
            response = _assembled(events)
        elif type(response) is str:
            return {}, []
        fields = as_object(response)
        if choices := objects(fields.get("choices")):
            self.passed_over["choices after a response's first"] += len(choices) - 1
            items = [{"role": ASSISTANT, **as_object(choices[0].get("message"))}]
            return {**fields, "finish_reason": choices[0].get("finish_reason")}, items
        return fields, objects(fields.get("output"))


def _chat_call(call: Json) -> ToolCall:
    call = as_object(call)
    inner = as_object(first_of(call, "function", "custom")) or call
    return call_of(call.get("id"), inner.get("name"), _input(inner))


def _input(call: Data) -> Json:
    """Only `arguments` is JSON in a string: a custom tool's input and code are free text."""
    return decoded(call["arguments"]) if "arguments" in call else first_of(call, *_INPUTS)


def _result(call_id: Json, output: Json, item: Data, tool: str = "") -> ToolResult:
    """The API has no mark for a failure, so frameworks add a field or start with "Error:"."""
    stated = bool(item.get("error") or item.get("is_error")) or (
        item.get("status") in ("error", "failed")
    )
    opening = text_of(next(iter(blocks_of(output)), None)) or ""
    guessed = not stated and opening.startswith("Error:")
    return ToolResult(as_text(call_id), output, stated or guessed, tool, guessed)


def _item(item: Data, kind: str) -> Message:
    """A Responses item that is no message."""
    call_id = first_of(item, "call_id", "id")
    if kind.endswith("_output"):
        return Message("tool", results=[_result(call_id, first_of(item, *_OUTPUTS), item)])
    if not kind.endswith("_call"):
        kept = {name: value for name, value in item.items() if name != "encrypted_content"}
        return Message(ASIDE, kept)
    tool = item.get("name") or (None if kind == "function_call" else kind.removesuffix("_call"))
    hosted = "call_id" not in item and kind != "function_call"
    message = Message(ASSISTANT, calls=[call_of(call_id, tool, _input(item))])
    if hosted and item.get("status") not in _STILL_RUNNING:
        message.results.append(_result(call_id, first_of(item, *_OUTPUTS), item))
    return message


def _assembled(events: list[Data]) -> Data:
    """The response that a stream of either API adds up to."""
    if any("choices" in event for event in events):
        return _from_chunks(events)
    if not any(type_of(event).startswith("response.") for event in events):
        return {"output": events}
    whole = [event["response"] for event in events if type(event.get("response")) is dict]
    fields = whole[-1] if whole else {}
    done = [event.get("item") for event in events if type_of(event) == "response.output_item.done"]
    return {**fields, "output": fields.get("output") or done}


def _from_chunks(chunks: list[Data]) -> Data:
    fields: Data = {}
    texts: defaultdict[str, list[str]] = defaultdict(list)
    calls: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    finish = None
    for chunk in chunks:
        fields = {name: value for name, value in chunk.items() if value} | fields
        for choice in objects(chunk.get("choices")):
            if choice.get("index"):
                continue
            delta, finish = as_object(choice.get("delta")), choice.get("finish_reason") or finish
            for name in ("content", "refusal", "reasoning_content"):
                texts[name].append(as_text(delta.get(name)))
            for part in objects(delta.get("tool_calls") or delta.get("function_call")):
                call = calls[as_text(first_of(part, "index", "id"))]
                function = as_object(part.get("function")) or part
                call["id"] = call["id"] or blocks_of(as_text(part.get("id")) or None)
                call["name"] = call["name"] or blocks_of(as_text(function.get("name")) or None)
                call["arguments"].append(as_text(function.get("arguments")))
    message: Data = {name: "".join(parts) for name, parts in texts.items()}
    message["tool_calls"] = [
        {name: "".join(parts) for name, parts in call.items()} for call in calls.values()
    ]
    return {**fields, "choices": [{"message": message, "finish_reason": finish}]}
