"""Gemini transcripts: `contents` and their parts, as the REST API and the SDKs spell them."""

import re
from itertools import groupby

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
    first_of,
    objects,
    role_of,
    stream_events,
    text_of,
)
from tracestore.importers.transcripts.reader import Transcript
from tracestore.replay.records.models import ResponseStatus
from tracestore.replay.values.codec import Json

_SNAKE = re.compile(r"_([a-z])")
_CODE = "code_execution"
_OUTCOMES: dict[str, ResponseStatus] = {
    "OUTCOME_FAILED": "error",
    "OUTCOME_DEADLINE_EXCEEDED": "timeout",
}
_WHOLE = (None, "STOP", "FINISH_REASON_UNSPECIFIED", "CONTINUATION")
"""The reasons to finish that leave a reply whole."""


class Gemini(Transcript):
    description = "Gemini messages"
    lists = ("/contents", "/history", "/messages")

    @staticmethod
    def marks(item: Data) -> bool:
        if "parts" in item and "content" not in item:
            # Other products have parts too, but give each a `type`.
            return not any("type" in part for part in objects(item["parts"]))
        return "candidates" in item and "role" not in item

    def system(self, request: Data) -> Json:
        fields = _fields(request.get("config")) | _fields(request)
        prompt = fields.get("systemInstruction")
        return _parts(prompt) if type(prompt) is dict else prompt

    def history(self, items: list[Json], response: Json) -> list[Json]:
        """An SDK that runs the tools itself returns the whole history with its last response.

        SDKs also keep each chunk of a streamed reply as a message, and those are joined here.
        """
        items = blocks_of(_fields(response).get("automaticFunctionCallingHistory")) or items
        joined: list[Json] = []
        for of_model, run in groupby(items, lambda item: as_object(item).get("role") == "model"):
            if of_model:
                chunks = list(run)
                joined.append({**chunks[0], "parts": [p for one in chunks for p in _parts(one)]})
            else:
                joined += [{"parts": [one]} if type(one) is str else one for one in run]
        return joined

    def message(self, item: Data) -> Message:
        role = role_of(item) if item.get("role") else "user"
        calls, results, rest = [], [], []
        for part in _parts(item):
            if role == ASSISTANT and (call := _call(part)):
                calls.append(call)
            elif result := _result(part):
                results.append(result)
            else:
                rest.append(part)
        if role != ASSISTANT:
            return Message("user" if results else role, rest, [], results)
        reasoning = "".join(as_text(part.get("text")) for part in rest if part.get("thought"))
        said = [part for part in rest if not part.get("thought")]
        other = [part for part in said if part.keys() - {"thoughtSignature"} and "text" not in part]
        return self.turn(list(map(text_of, said)), calls, results, reasoning, other)

    def reply(self, response: Json) -> Reply:
        events = stream_events(response)
        whole: Data = {}
        parts, finish = [], None
        for chunk in map(_fields, [response] if events is None else events):
            whole |= chunk
            candidates = [_fields(one) for one in objects(chunk.get("candidates"))]
            if events is None and candidates:
                self.passed_over["choices after a response's first"] += len(candidates) - 1
            for candidate in [one for one in candidates if not one.get("index")][:1]:
                parts += _parts(as_object(candidate.get("content")))
                finish = candidate.get("finishReason", finish)
        fields = {
            "id": whole.get("responseId"),
            "model": whole.get("modelVersion"),
            "usage": whole.get("usageMetadata"),
            "created": whole.get("createTime"),
            "finish_reason": finish,
        }
        error = whole.get("error") if events else None
        cut = _fields(whole.get("promptFeedback")).get("blockReason")
        if finish not in _WHOLE:
            cut = finish
        elif events and parts and not (finish or error):
            cut = NO_END
        return Reply(fields, [{"role": "model", "parts": parts}] if parts else [], cut, error)


def _fields(value: Json) -> Data:
    """An object's fields that are set, as REST names them. What lies deeper is left as it is."""
    return {
        _SNAKE.sub(lambda match: match[1].upper(), name): member
        for name, member in as_object(value).items()
        if member is not None
    }


def _parts(content: Data) -> list[Data]:
    parts = blocks_of(first_of(content, "parts", "content"))
    return [{"text": part} if type(part) is str else _fields(part) for part in parts]


def _call(part: Data) -> ToolCall | None:
    if "functionCall" in part:
        call = _fields(part["functionCall"])
        return call_of(call.get("id"), call.get("name"), call.get("args"))
    if code := _fields(part.get("executableCode")):
        return call_of(code.get("id"), _CODE, code.get("code"), hosted=True)
    if call := _fields(part.get("toolCall")):
        tool = first_of(call, "toolName", "toolType")
        return call_of(call.get("id"), tool, call.get("args"), hosted=True)
    return None


def _result(part: Data) -> ToolResult | None:
    """A function says that it failed by the key `error` in its response."""
    if ran := _fields(part.get("codeExecutionResult")):
        status = _OUTCOMES.get(as_text(ran.get("outcome")), "complete")
        return ToolResult(as_text(ran.get("id")), ran.get("output"), status, _CODE)
    if not (given := _fields(first_of(part, "functionResponse", "toolResponse"))):
        return None
    output, running = given.get("response"), given.get("willContinue") is True
    status = "error" if as_object(output).get("error") else "partial" if running else "complete"
    tool = as_text(first_of(given, "name", "toolType"))
    return ToolResult(as_text(given.get("id")), output, status, tool, running=running, by_tool=True)
