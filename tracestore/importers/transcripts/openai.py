"""OpenAI transcripts: Chat Completions messages and Responses items."""

from tracestore.importers.transcripts import openai_streams
from tracestore.importers.transcripts.messages import (
    ASIDE,
    ASSISTANT,
    Data,
    Message,
    Reply,
    ToolCall,
    as_object,
    as_text,
    blocks_of,
    call_of,
    first_of,
    objects,
    role_of,
    stream_events,
    text_of,
    type_of,
)
from tracestore.importers.transcripts.openai_results import result_of
from tracestore.importers.transcripts.reader import Transcript
from tracestore.replay.values.codec import Json, decoded

_INPUTS = ("arguments", "input", "action", "actions", "operation", "queries", "code", "args")
_OUTPUTS = ("output", "outputs", "results", "result", "tools", "error")
_HOSTED_OUTPUTS = ("program_output", "clock_call_output")
_STILL_RUNNING = ("in_progress", "searching", "interpreting", "generating", "calling")
_CUT_SHORT = ("length", "content_filter")
_WRITTEN_BY_MODEL = ("function_call", "custom_tool_call")
"""Calls whose own `status` tells whether the model finished writing them, not how they went."""


class OpenAI(Transcript):
    description = "OpenAI messages"

    @staticmethod
    def marks(item: Data) -> bool:
        return bool(
            item.get("role") in ("tool", "function", "developer")
            and ("content" in item or "parts" not in item)
            and not any(type_of(block) == "tool_result" for block in objects(item.get("content")))
        ) or bool(
            first_of(item, "tool_calls", "function_call", "choices")
            or item.get("object") == "response"
            or type_of(item).endswith(("_call", "_call_output"))
            or type_of(item).startswith("response.")
        )

    def message(self, item: Data) -> Message:
        kind = type_of(item) or ("item_reference" if item.keys() - {"type"} == {"id"} else "")
        if "role" not in item and kind:
            return _item(item, kind)
        role = role_of(item)
        if role == "tool" or item.get("tool_call_id"):
            call_id = first_of(item, "tool_call_id", "call_id")
            tool = as_text(first_of(item, "name", "tool_name"))
            results = [result_of(call_id, item.get("content"), item, tool)]
            if kind == "additional_tools":
                return Message("tool", void_results=results, unfinished=True)
            return Message("tool", results=results)
        if role != ASSISTANT and not item.get("tool_calls"):
            return Message(role, item.get("content"))
        return self._assistant(item)

    def _assistant(self, item: Data) -> Message:
        blocks = [*blocks_of(item.get("content")), *blocks_of(item.get("refusal"))]
        texts = [text_of(as_object(block).get("refusal", block)) for block in blocks]
        other = [block for block, text in zip(blocks, texts, strict=True) if text is None]
        reasoning = first_of(item, "reasoning_content", "reasoning")
        calls = blocks_of(decoded(item.get("tool_calls")) or item.get("function_call") or None)
        message = self.turn(texts, list(map(_chat_call, calls)), [], reasoning, other)
        message.unfinished = item.get("phase") == "commentary"
        message.cut = "incomplete" if item.get("status") == "incomplete" else None
        if (audio := as_object(item.get("audio"))) and not message.has_substance:
            # A client sends a spoken reply back by its id alone.
            message.content = as_text(audio.get("transcript")) or "(audio)"
            message.own_key = ["audio", audio.get("id") or message.content]
        return message

    def reply(self, response: Json) -> Reply:
        cut = error = None
        if (events := stream_events(response)) is not None:
            done = type(response) is str and "[DONE]" in response[-100:]
            response, cut, error = openai_streams.assembled(events, done)
        fields = as_object(response)
        if choices := objects(fields.get("choices")):
            self.passed_over["choices after a response's first"] += len(choices) - 1
            items = [{"role": ASSISTANT, **as_object(choices[0].get("message"))}]
            finish = choices[0].get("finish_reason")
            error = error or choices[0].get("error") or (finish if finish == "error" else None)
            cut = finish if finish in _CUT_SHORT else cut
            return Reply({**fields, "finish_reason": finish}, items, cut, error)
        if (status := fields.get("status")) == "incomplete":
            cut = as_object(fields.get("incomplete_details")).get("reason") or status
        elif status in ("failed", "cancelled"):
            error = fields.get("error") or error or status
        return Reply(fields, objects(fields.get("output")), cut, error)


def _chat_call(call: Json) -> ToolCall:
    call = as_object(call)
    inner = as_object(first_of(call, "function", "custom")) or call
    return call_of(call.get("id"), inner.get("name"), _input(inner))


def _input(call: Data) -> Json:
    """Only `arguments` is JSON in a string: a custom tool's input and code are free text."""
    return decoded(call["arguments"]) if "arguments" in call else first_of(call, *_INPUTS)


def _item(item: Data, kind: str) -> Message:
    """A Responses item that is no message."""
    call_id = first_of(item, "call_id", "id")
    if kind.endswith("_output"):
        tool = as_text(item.get("name")) or kind.removesuffix("_output").removesuffix("_call")
        result = result_of(call_id, first_of(item, *_OUTPUTS), item, tool)
        results = [result._replace(by_tool=item.get("call_id") is None)]
        hosted = item.get("execution") == "server" or kind in _HOSTED_OUTPUTS
        return Message("tool", results=results, is_item=True, unfinished=hosted)
    if kind.endswith("_call"):
        return _call(item, kind, call_id)
    if kind == "program":
        call = call_of(call_id, kind, item.get("code"), hosted=True)
        return Message(ASSISTANT, calls=[call], is_item=True, own_key=[kind, call_id])
    kept = {name: value for name, value in item.items() if name != "encrypted_content"}
    if kind == "mcp_approval_request":
        # Nothing has run yet. If it is approved, the call follows as an item of its own.
        notes, key = {"approval_request": kept}, [kind, call_id]
        return Message(ASSISTANT, notes=notes, is_item=True, own_key=key)
    return Message(ASIDE, kept)


def _call(item: Data, kind: str, call_id: Json) -> Message:
    tool = item.get("name") or (None if kind == "function_call" else kind.removesuffix("_call"))
    status, by_model = item.get("status"), kind in _WRITTEN_BY_MODEL
    holds_result = "call_id" not in item and kind != "function_call"
    call = call_of(call_id, tool, _input(item), hosted=item.get("execution") == "server")._replace(
        namespace=as_text(item.get("namespace")),
        server=as_text(item.get("server_label")),
        unrun=by_model and status == "incomplete",
    )
    message = Message(ASSISTANT, calls=[call], is_item=True, unfinished=holds_result)
    message.cut = status if call.unrun else None
    if holds_result and status not in _STILL_RUNNING:
        results = [result_of(call_id, first_of(item, *_OUTPUTS), item)]
        if kind == "tool_search_call":
            message.void_results = results  # Its result is an item of its own.
        else:
            message.results = results
    return message
