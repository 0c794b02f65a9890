"""The response that a stream of either of OpenAI's APIs adds up to."""

from collections import defaultdict

from tracestore.importers.transcripts.messages import (
    NO_END,
    Data,
    as_object,
    as_text,
    blocks_of,
    first_of,
    objects,
    type_of,
)
from tracestore.replay.values.codec import Json

_LAST_EVENTS = ("response.completed", "response.done", "response.failed", "response.incomplete")


def assembled(events: list[Data], done: bool) -> tuple[Data, Json, Json]:
    """The response, why it is cut off, and the error that broke it.

    `done` says that the stream's text ends with its closing mark.
    """
    error = next(filter(None, map(_error_in, events)), None)
    if any("choices" in event for event in events):
        fields = _from_chunks(events)
        ended = bool(fields["choices"][0]["finish_reason"])
    elif any(type_of(event).startswith("response.") for event in events):
        fields = _from_events(events)
        ended = any(type_of(event) in _LAST_EVENTS for event in events)
    else:
        return {"output": [item for item in events if not _error_in(item)]}, None, error
    return fields, None if ended or done or error else NO_END, error


def _error_in(event: Data) -> Json:
    if type_of(event) == "error":
        return event.get("error") or event
    return None if "type" in event else event.get("error")


def _from_events(events: list[Data]) -> Data:
    whole = [event["response"] for event in events if type(event.get("response")) is dict]
    fields = whole[-1] if whole else {}
    done = [event.get("item") for event in events if type_of(event) == "response.output_item.done"]
    return {**fields, "output": fields.get("output") or done}


def _from_chunks(chunks: list[Data]) -> Data:
    fields: Data = {}
    texts: defaultdict[str, list[str]] = defaultdict(list)
    calls: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    finish, audio_id, spoken = None, None, []
    for chunk in chunks:
        fields = {name: value for name, value in chunk.items() if value} | fields
        for choice in objects(chunk.get("choices")):
            if choice.get("index"):
                continue
            delta, finish = as_object(choice.get("delta")), choice.get("finish_reason") or finish
            for name in ("content", "refusal", "reasoning_content"):
                texts[name].append(as_text(delta.get(name)))
            if audio := as_object(delta.get("audio")):
                audio_id = audio_id or audio.get("id")
                spoken.append(as_text(audio.get("transcript")))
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
    if spoken:
        message["audio"] = {"id": audio_id, "transcript": "".join(spoken)}
    return {**fields, "choices": [{"message": message, "finish_reason": finish}]}
