"""Amazon Bedrock transcripts: the Converse API's content blocks."""

from collections import defaultdict

from tracestore.importers.transcripts.messages import (
    ASSISTANT,
    NO_END,
    Data,
    Message,
    Reply,
    ToolResult,
    as_object,
    as_text,
    blocks_of,
    call_of,
    objects,
    role_of,
    stream_events,
    text_of,
)
from tracestore.importers.transcripts.reader import Transcript
from tracestore.replay.values.codec import Json, decoded

_OWN_BLOCKS = ("toolUse", "toolResult", "reasoningContent")
_WHOLE = (None, "end_turn", "tool_use", "stop_sequence")
"""The reasons to stop that leave a reply whole."""


class Bedrock(Transcript):
    description = "Bedrock Converse messages"
    lists = ("/messages",)

    @staticmethod
    def marks(item: Data) -> bool:
        return (
            any(not block.keys().isdisjoint(_OWN_BLOCKS) for block in objects(item.get("content")))
            or ("stopReason" in item and "message" in as_object(item.get("output")))
            or any("messageStart" in event for event in [item, *objects(item.get("stream"))[:1]])
        )

    def message(self, item: Data) -> Message:
        role = role_of(item)
        calls, results, rest = [], [], []
        for block in blocks_of(item.get("content")):
            fields = as_object(block)
            if role == ASSISTANT and (use := as_object(fields.get("toolUse"))):
                named = use.get("toolUseId"), use.get("name"), use.get("input")
                calls.append(call_of(*named, hosted=use.get("type") == "server_tool_use"))
            elif given := as_object(fields.get("toolResult")):
                result = ToolResult(as_text(given.get("toolUseId")), given.get("content"))
                failed = given.get("status") == "error"
                results.append(result._replace(status="error") if failed else result)
            elif cited := as_object(fields.get("citationsContent")):
                rest += blocks_of(cited.get("content"))
            elif "cachePoint" not in fields:
                rest.append(block)
        if role != ASSISTANT:
            return Message(role, rest, [], results)
        thoughts = [as_object(block.get("reasoningContent")) for block in objects(rest)]
        texts = [text_of(thought.get("reasoningText")) for thought in thoughts]
        other = [b for b in rest if text_of(b) is None and "reasoningContent" not in as_object(b)]
        reasoning = "\n\n".join(filter(None, texts))
        return self.turn(list(map(text_of, rest)), calls, results, reasoning, other)

    def reply(self, response: Json) -> Reply:
        events = stream_events(as_object(response).get("stream", response))
        whole, cut, error = _assembled(events) if events else (as_object(response), None, None)
        stop, about = whole.get("stopReason"), as_object(whole.get("ResponseMetadata"))
        fields = {"id": about.get("RequestId"), "usage": whole.get("usage"), "stop_reason": stop}
        message = as_object(as_object(whole.get("output")).get("message"))
        items = [{"role": ASSISTANT, **message}] if message.get("content") else []
        return Reply(fields, items, cut if stop in _WHOLE else stop, error)


def _assembled(events: list[Data]) -> tuple[Data, Json, Json]:
    """The response that a stream adds up to, why it is cut off, and the error that broke it."""
    fields: Data = {}
    starts: Data = {}
    deltas: defaultdict[str, list[Data]] = defaultdict(list)
    error = None
    for event in events:
        for kind, value in event.items():
            body = as_object(value)
            index = as_text(body.get("contentBlockIndex"))
            if kind == "contentBlockStart":
                starts[index], deltas[index] = body.get("start"), []
            elif kind == "contentBlockDelta":
                deltas[index].append(as_object(body.get("delta")))
            elif kind in ("messageStop", "metadata"):
                fields |= body
            elif kind.endswith("Exception"):
                error = event
    content = [_block(as_object(starts.get(index)), parts) for index, parts in deltas.items()]
    cut = NO_END if content and not (error or fields.get("stopReason")) else None
    return {**fields, "output": {"message": {"content": content}}}, cut, error


def _block(start: Data, deltas: list[Data]) -> Data:
    def joined(kind: str, member: str) -> str:
        return "".join(as_text(as_object(delta.get(kind)).get(member)) for delta in deltas)

    if use := as_object(start.get("toolUse")):
        return {"toolUse": {**use, "input": decoded(joined("toolUse", "input") or "{}")}}
    if given := as_object(start.get("toolResult")):
        content = [part for delta in deltas for part in blocks_of(delta.get("toolResult"))]
        return {"toolResult": {**given, "content": content}}
    if any("reasoningContent" in delta for delta in deltas):
        return {"reasoningContent": {"reasoningText": {"text": joined("reasoningContent", "text")}}}
    return {"text": "".join(as_text(delta.get("text")) for delta in deltas)}
