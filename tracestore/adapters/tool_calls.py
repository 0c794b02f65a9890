"""One call of a tool: its records, and its commit if it is an order."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, Self, TypeAlias, TypeVar

from tracestore.adapters import misfits, recall
from tracestore.adapters.memory import Asked, Recorded, slim
from tracestore.adapters.messages import Message, Returned
from tracestore.adapters.orders import UNJUDGED, Order
from tracestore.adapters.prompts import assume_reply, result_ids
from tracestore.adapters.runs import AgentRun
from tracestore.recorder.answers import Answer, delivery_of
from tracestore.recorder.calls import CallCore
from tracestore.recorder.commit_results import CommitRefused
from tracestore.recorder.requests import send
from tracestore.recorder.values import stored
from tracestore.replay.desk.claims import claims_of, request_depends_on
from tracestore.replay.desk.model import Arguments, Tool
from tracestore.replay.desk.outputs import is_error
from tracestore.replay.records.models import ANSWERS, Response
from tracestore.replay.values.codec import Json

Stop: TypeAlias = Literal["failed", "paused", "unsent"]
"""What a framework's exception means. After the last two, the tool has sent no order."""

_Result = TypeVar("_Result")


class ToolCall:
    """Use it in a `with` or an `async with` around the framework's own call.

    If `instead` is then set, that is the result, and the tool must not be called. Otherwise call
    it, and pass its result through `returned`.
    """

    def __init__(
        self,
        run: AgentRun,
        name: str,
        describe: Callable[[], Message],
        stop: Callable[[BaseException], Stop],
        history: Callable[[], list[Message]] = list,
        offered: Callable[[], Iterable[str]] | None = None,
    ) -> None:
        """`history` gives the run's messages, which stand for a prompt that was not recorded.

        `offered` gives the names of the agent's tools. It is None if the model made this one up.
        """
        self._history, self._messages, self._offered = history, list[Message](), offered
        self._misnamed: str | None = None
        """Why it is refused, if it seems to be an order that the desk has under another name."""
        self._run, self._name, self._describe, self._stop = run, name, describe, stop
        self._watch, self._core = run.watch, run.watch.core
        self._tool = run.watch.desk.tools.get(name)
        self._is_order = bool(self._tool and self._tool.effects)
        self.instead: Returned | None = None
        self._id = ""
        self._input: Json = None
        self._order: Order | None = None
        self._call: CallCore | None = None

    def __enter__(self) -> Self:
        if self._looks_up():
            self._core.lookups.wait_sync(recall.PATIENCE_S, through_outage=False)
        if self._is_order:
            with self._watch.guard("judge an order"):
                try:
                    order = self._new_order()
                    order.commit_id = self._run.commits.commit_sync(order.proposal).id
                except CommitRefused as refusal:
                    self._refuse(refusal)
        if call := self._stood_in_for():
            try:
                self._take(self._core.tools.wait_sync(call))
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
        return self

    async def __aenter__(self) -> Self:
        if self._looks_up():
            await self._core.lookups.wait(recall.PATIENCE_S, through_outage=False)
        if self._is_order:
            with self._watch.guard("judge an order"):
                try:
                    order = self._new_order()
                    order.commit_id = (await self._run.commits.commit(order.proposal)).id
                except CommitRefused as refusal:
                    self._refuse(refusal)
        if call := self._stood_in_for():
            try:
                self._take(await self._core.tools.wait(call))
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or (call := self._call) is None:
            return
        with self._watch.guard("record a tool's error"):
            stop = self._stop(error)
            if stop == "paused":
                answer = call.respond(None, "The call was paused.", status="inconclusive")
            else:
                answer = call.fail(error) if isinstance(error, Exception) else call.time_out()
            self._finish(answer, unsent=stop != "failed")

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def returned(self, result: _Result, read: Callable[[_Result], Returned]) -> _Result:
        """Record what the tool gave, and give it back as it is."""
        with self._watch.guard("record a tool's result"):
            if (call := self._call) is not None:
                output, failed, unsent = read(result)
                output = stored(output)
                status: Any = "error" if failed or is_error(output) else "complete"
                self._finish(call.deliver(output, status=status), unsent=unsent)
        return result

    @property
    def _arguments(self) -> Arguments:
        return self._input if type(self._input) is dict else {}

    def _asked(self) -> Asked | None:
        """The model's request for this call. Hold the lock."""
        known = self._watch.memory.calls.get(self._id)
        asked = self._run.asked.get(self._id) or (known.asked if known else None)
        return asked if asked and asked.tool == self._name else None

    def _looks_up(self) -> bool:
        with self._watch.guard("read a tool call"):
            call = self._describe()
            self._id, self._input = call["id"], stored(call["arguments"])
            with self._core.journal.lock:
                asked = self._asked()
            if self._tool is None and self._offered:
                why = misfits.unlisted(self._watch, self._name, self._arguments, self._offered)
                self._misnamed, self._is_order = why, why is not None
            if self._is_order and not (asked and asked.reply.reading):
                self._messages = self._history()
                recall.start_order(self._watch, self._id)
                recall.start_results(self._watch, result_ids(self._messages))
                self._run.asked.pop(self._id, None)
                return True
        return False

    def _new_order(self) -> Order:
        tool = self._tool or Tool(self._name)
        with self._core.journal.lock:
            if not (asked := self._asked()) or not asked.reply.reading:
                assume_reply(self._watch, self._messages, self._id)
            self._order = Order(self._run, tool, self._arguments, self._asked(), self._misnamed)
        return self._order

    def _refuse(self, refusal: CommitRefused) -> None:
        assert self._order is not None
        self.instead = Returned(UNJUDGED)
        self.instead = Returned(self._order.refused(refusal))
        if not self._order.repeats:
            self._remember(Recorded(self._name, self._arguments, "refused"), self.instead.output)

    def _stood_in_for(self) -> CallCore | None:
        """Record the request, and give its call if a stand-in is to answer it."""
        commit_id = self._order and self._order.commit_id
        if self._is_order and self._core.enforce and self.instead is None and not commit_id:
            self.instead = Returned(UNJUDGED)
        if self.instead is not None:
            return None
        with self._watch.guard("record a tool call"):
            decision, tool = self._run.decision, self._tool
            depends_on = request_depends_on(tool, self._arguments)
            with decision.journal.lock:
                decision.rebind()
                ids: Any = {"call_id": self._id, "commit_id": commit_id}
                self._call = send(decision, self._name, self._input, depends_on, **ids)
                self._call.marks_decimals = False
                if tool and tool.is_evidence:
                    self._call.claims_in = partial(_claims, self._run, tool, self._arguments)
        return self._call if self._core.tools.stands_in(self._call) else None

    def _take(self, answer: Answer) -> None:
        output, failed = answer.output, answer.status not in ANSWERS
        if failed:
            said = output.get("message") if isinstance(output, dict) else output
            output = said or f"{self._name} gave no answer in time."
        self.instead = Returned(output, failed)
        with self._watch.guard("record a tool's result"):
            self._finish(answer, unsent=False)

    def _finish(self, answer: Answer, *, unsent: bool) -> None:
        self._call, delivery = None, delivery_of(answer)
        result = Recorded(self._name, self._arguments, answer.id)
        if self._tool and self._tool.is_evidence:
            misfits.check_shows(self._watch, self._tool, self._core.state.current.state)
            result.delivery = slim(delivery)
            result.claims = dict.fromkeys(claim.id for claim in delivery.stored.claims or ())
        if self._order is not None:
            self._order.answered(result, stored(answer.output), answer.status, unsent=unsent)
        self._remember(result, answer.output if self._tool else None)

    def _remember(self, result: Recorded, output: Any) -> None:
        """At once, so that the next run knows the result even if this one is cancelled."""
        with self._core.journal.lock:
            result.run = self._run.decision.id
            self._watch.memory.with_id(self._id).add(result, output)
            if asked := self._asked():
                asked.result = result


def _claims(run: AgentRun, tool: Tool, arguments: Arguments, output: Any) -> list[Json]:
    """They are read from the output as it may be stored, so they hold nothing that it does not."""
    journal, output = run.watch.core.journal, stored(output)
    with journal.lock:
        now = journal.now()
        if journal.redact:
            safe = journal.redacted(journal.make(Response, "-", now, request_id="-", output=output))
            output = safe and safe.output
        arrived = journal.real(now)
    return claims_of(run.watch.desk, tool, arguments, output, arrived)
