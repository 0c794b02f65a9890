"""How a call went, from OpenAI's items and from the outputs that Codex writes into them."""

import re
from datetime import timedelta
from decimal import Decimal

from tracestore.importers.transcripts.messages import (
    Data,
    ToolResult,
    as_object,
    as_text,
    blocks_of,
    exit_status,
    objects,
    text_of,
    type_of,
)
from tracestore.replay.records.models import ResponseStatus
from tracestore.replay.values.codec import Json, decoded

_TIMED_OUT = 124
"""The exit code that Codex gives a command which it has stopped."""
_LONGEST = 10**7
"""In seconds. A stated duration past this is no real one."""
_HEADER = re.compile(r"(?:[A-Z][^\n]{0,80}\n){1,6}?Output:").match
_WALL_TIME = re.compile(r"(?m)^Wall time: ([0-9]{1,7}(?:\.[0-9]+)?) seconds").search
_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:|Process exited with code) (-?[0-9]{1,9})$").search


def result_of(call_id: Json, output: Json, item: Data, tool: str = "") -> ToolResult:
    """The result in a tool's message, an output item or a call that the provider ran."""
    result = ToolResult(as_text(call_id), output, tool=tool)
    opening = text_of(next(iter(blocks_of(output)), None)) or ""
    code, seconds = _command(opening)
    if type(seconds) in (int, Decimal) and 0 <= seconds < _LONGEST:
        result = result._replace(took=timedelta(seconds=float(seconds)))
    if status := _stated(item, output):
        return result._replace(status=status, running=item.get("status") == "in_progress")
    if code is not None:
        return result._replace(status="timeout" if code == _TIMED_OUT else exit_status(code))
    # Chat Completions has no mark for a failure, so frameworks start the text with this.
    failed = opening.startswith("Error:")
    return result._replace(status="error", guessed=True) if failed else result


def _stated(item: Data, output: Json) -> ResponseStatus | None:
    """What the item itself says of a call that did not simply succeed."""
    status = item.get("status")
    shell = objects(output) if type_of(item) == "shell_call_output" else []
    outcomes = [as_object(command.get("outcome")) for command in shell]
    if any(type_of(outcome) == "timeout" for outcome in outcomes):
        return "timeout"
    if item.get("error") or item.get("is_error") or status in ("error", "failed"):
        return "error"
    if any(exit_status(outcome.get("exit_code")) == "error" for outcome in outcomes):
        return "error"
    if status in ("incomplete", "in_progress"):
        return "partial" if output else "inconclusive"
    return None


def _command(text: str) -> tuple[Json, Json]:
    """The exit code and the seconds that Codex states, as JSON or in lines above the output."""
    if text.startswith("{") and '"duration_seconds"' in text:
        facts = as_object(as_object(decoded(text)).get("metadata"))
        return facts.get("exit_code"), facts.get("duration_seconds")
    if (header := _HEADER(text)) and (time := _WALL_TIME(header[0])):
        code = _EXIT_CODE(header[0])
        return code and int(code[1]), Decimal(time[1])
    return None, None
