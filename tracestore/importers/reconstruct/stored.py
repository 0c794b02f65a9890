"""An agent's stored calls, read once: when each ran, what it asked and how it went."""

from typing import NamedTuple

from tracestore.importers.otlp.payloads import unpacked
from tracestore.importers.otlp.statuses import DEFERRED, tool_message_in
from tracestore.importers.reconstruct.calls import Call, join_replies
from tracestore.importers.reconstruct.messages import messages_in
from tracestore.importers.transcripts.messages import Data, as_object, as_text, first_of
from tracestore.log.log import Log
from tracestore.reading.agent_history import read_agent
from tracestore.replay.desk.model import Desk
from tracestore.replay.desk.orders import REFUSED
from tracestore.replay.desk.outputs import is_error, readings
from tracestore.replay.desk.templates import only_name
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Record, Request, Response
from tracestore.replay.records.prompts import Prompts
from tracestore.replay.text.wording import listed
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import to_micros

_CALL_IDS = (
    "call_id",
    "gen_ai.tool.call.id",
    "tool.id",
    "tool_call.id",
    "tool_call_id",
    "ai.toolCall.id",
)
_CONVERSATIONS = ("gen_ai.conversation.id", "session.id")


class Step(NamedTuple):
    """Something that happened: a call's `start` or `end`, or the phase of a run."""

    at: int
    what: str
    run: str
    call: Call | None
    inferred: bool
    error: str | None = None
    """What a run that was abandoned said."""


class StoredCalls:
    """Payloads stay in the log, and are read again when they are needed."""

    def __init__(self, log: Log, agent: str, desk: Desk) -> None:
        self.steps: list[Step] = []
        self.calls: dict[str, Call] = {}
        self.agent, self._desk = agent, desk
        outlines: list[Record] = []
        history = read_agent(log, agent, None, lambda _, one: outlines.append(one)).history
        self.record = history.record
        self._prompts = Prompts(lambda id: history.record(id) if id in history.facts else None)
        for outline in outlines:
            at, inferred = to_micros(outline.at), outline.at_inferred
            if outline.kind == "request":
                call = self.calls[outline.id] = self._call(self.record(outline.id))
                self.steps.append(Step(at, "start", call.run, call, inferred))
            elif outline.kind == "response" and (asked := self.calls.get(outline.request_id)):
                self._answer(asked, self.record(outline.id))
                self.steps.append(Step(at, "end", asked.run, asked, inferred))
            elif outline.kind == "decision":
                meta = self.record(outline.id).meta if outline.phase == "abandoned" else None
                error = as_text((meta or {}).get("error")) or None
                self.steps.append(
                    Step(at, outline.phase, outline.decision_id, None, inferred, error)
                )
        self._check()
        self._keep_last_ends()
        _find_pauses(list(self.calls.values()))
        join_replies(self.calls.values())

    def output(self, call: Call) -> Json:
        """What a tool gave, or said as it failed, without the framework's wrapping."""
        response = self.record(call.response_id or "")
        assert isinstance(response, Response)
        if message := tool_message_in(response.output):
            return unpacked(message.get("content"))
        error = (response.meta or {}).get("error")
        return error if response.output is None else response.output

    def messages(self, id: str | None) -> list[Data]:
        """The prompt in a model's request, or the reply in its response."""
        record = self.record(id) if id else None
        if isinstance(record, Request):
            return messages_in(self._prompts.whole(record).input)
        return messages_in(record.output, "assistant") if isinstance(record, Response) else []

    def _call(self, request: Record) -> Call:
        assert isinstance(request, Request)
        meta = request.meta or {}
        attributes = as_object(meta.get("attributes"))
        call = Call(
            request.id,
            request.decision_id,
            request.tool,
            request.type == "model",
            to_micros(request.at),
            request.thread if "call_id" in meta or request.thread.startswith("chat-") else None,
            as_text(first_of(attributes, *_CONVERSATIONS)),
        )
        if not call.is_model:
            call.tool, call.arguments = self._desk.tools.get(call.name), request.input
            call.call_id = request.call_id or as_text(first_of(meta | attributes, *_CALL_IDS))
            call.unsent = call.paused = attributes.get(DEFERRED) == "ApprovalRequired"
            if type(request.input) is str and request.input.startswith("{"):
                call.arguments = next(readings(request.input))
        return call

    def _answer(self, call: Call, response: Record) -> None:
        assert isinstance(response, Response)
        call.response_id, call.end, call.status = (
            response.id,
            to_micros(response.at),
            response.status,
        )
        output = response.output
        if call.is_model:
            replies = messages_in(output, "assistant")
            call.asked = [one for reply in replies for one in reply.get("tool_calls", ())]
            own, earlier = map(as_object(output).get, ("id", "previous_response_id"))
            call.held_as = as_text(own), as_text(earlier)
            return
        if message := tool_message_in(output):
            call.call_id, output = as_text(message["tool_call_id"]), message.get("content")
        call.has_output = output is not None
        call.unsent |= type(output) is str and output.startswith(REFUSED)
        if is_error(output):
            call.status = "error"

    def _check(self) -> None:
        tools = [call for call in self.calls.values() if not call.is_model]
        if not any(call.tool for call in tools):
            names = listed(dict.fromkeys(call.name for call in tools), 10)
            raise TracestoreError(
                f"Agent {self.agent!r} has no call of a tool that the desk lists. "
                + (f"It calls {names}." if names else "Import the spans of its tools too.")
            )
        if all(step.inferred for step in self.steps):
            raise TracestoreError(
                f"The records of agent {self.agent!r} have no real times, so fills cannot be "
                "placed among them. Import spans, or a transcript with a `timestamp` on each line."
            )

    def _keep_last_ends(self) -> None:
        """Of a call's results only the last counts, and a run ends once."""
        last = {
            step.call or step.run: step
            for step in self.steps
            if step.what not in ("start", "opened")
        }
        self.steps = [
            step
            for step in self.steps
            if step.what in ("start", "opened") or last[step.call or step.run] is step
        ]


def _find_pauses(calls: list[Call]) -> None:
    """OpenAI Agents gives an order that waits for approval a sound span, which has no output."""
    if any(call.has_output for call in calls):
        for call in calls:
            returns_id = call.tool and call.tool.order_id and not only_name(call.tool.order_id)
            if returns_id and call.status == "complete" and not call.has_output:
                call.unsent = call.paused = True
