"""How a call went, where the span's status does not say: frameworks catch errors and go on."""

import re

from tracestore.importers.otlp.spans import Attributes, Span
from tracestore.replay.records.models import ResponseStatus
from tracestore.replay.values.codec import Json

_FAILED = {"gen_ai.tool.status": "error", "langfuse.observation.level": "ERROR"}
DEFERRED = "pydantic_ai.tool.deferral.name"
"""The tool has not run: it waits for approval, or is left to another system."""
_FINISHES = ("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason")
_CUT_SHORT = {"length", "max_tokens", "max_output_tokens", "content_filter", "incomplete"}
_WRAPPERS = ("output", "data", "kwargs")
_PRINTED_FAILURE = re.compile(r" tool_call_id='[^']*'(?s:.{0,500}?) status='error'$").search
"""A LangChain ToolMessage, as older instrumentations print it."""


def failure_of(attributes: Attributes) -> str | None:
    """The error that a span's attributes state."""
    if kind := attributes.get("error.type"):
        return str(kind)
    marked = (name for name, value in _FAILED.items() if attributes.get(name) == value)
    return next((f"{name} is {_FAILED[name]}" for name in marked), None)


def has_crashed(span: Span) -> bool:
    """Whether an exception left the span. Any other that it records may have been handled."""
    return any(
        str(event.attributes.get("exception.escaped")).lower() == "true"
        for event in span.events
        if event.name == "exception"
    )


def tool_status(attributes: Attributes, output: Json, scope: Json) -> ResponseStatus:
    if DEFERRED in attributes:
        return "inconclusive"
    if type(output) is str:
        return "error" if _PRINTED_FAILURE(output[-1000:]) else "complete"
    if type(output) is not dict:
        return "complete"
    # MCP marks a result, and Google's ADK follows Gemini in giving a failure the key `error`.
    failed = output.get("isError") is True or (scope == "gcp.vertex.agent" and output.get("error"))
    handled = (tool_message_in(output) or {}).get("status") == "error"
    return "error" if failed or handled else "complete"


def tool_message_in(output: Json) -> Attributes | None:
    """The LangChain ToolMessage in a tool's output. Each instrumentation wraps it its own way."""
    for _ in range(4):
        if type(output) is not dict:
            break
        if "tool_call_id" in output:
            return output
        output = next((output[name] for name in _WRAPPERS if name in output), None)
    return None


def model_status(attributes: Attributes, output: Json) -> ResponseStatus:
    reasons = set()
    for name in _FINISHES:
        stated = attributes.get(name)
        for reason in stated if type(stated) is list else [stated]:
            reasons.add(str(reason).lower().replace("-", "_"))
    if type(output) is dict and output.get("object") == "response":
        reasons.add(str(output.get("status")))
    if reasons & {"error", "failed"}:
        return "error"
    return "partial" if reasons & _CUT_SHORT else "complete"
