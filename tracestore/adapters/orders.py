"""One call of an order tool: its commit, its refusal, and the outcome that its result gives."""

from functools import partial
from typing import cast

from tracestore.adapters import misfits, staleness
from tracestore.adapters.memory import Asked, Recorded, Reply
from tracestore.adapters.runs import AgentRun
from tracestore.recorder.commit_results import CommitRefused
from tracestore.recorder.drafts import Citations, Proposal
from tracestore.recorder.recorder import recorder_on
from tracestore.replay.desk.evidence import Result, uses_of
from tracestore.replay.desk.model import Arguments, Tool
from tracestore.replay.desk.orders import REFUSED, action_of, receipt_of
from tracestore.replay.desk.templates import Unfilled
from tracestore.replay.records.models import ANSWERS
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json

UNJUDGED = f"{REFUSED}\nIt could not be judged, because of a fault that has been logged."


class Order:
    """Make it with the journal's lock held. `asked` is the model's request for it, if known.

    `misnamed` says why the desk has no entry for it, and so why it cannot be judged.
    """

    def __init__(
        self,
        run: AgentRun,
        tool: Tool,
        arguments: Arguments,
        asked: Asked | None,
        misnamed: str | None,
    ) -> None:
        self._run, self._tool, self._arguments = run, tool, arguments
        self._reply = reply = asked.reply if asked else Reply(None, None)
        self._reading = reply.reading
        self._cited: list[tuple[Result, list[str]]] = []
        if self._reading:
            amended = partial(staleness.amendments, run.watch.core.state.current)
            self._cited = self._reading.evidence.cited(tool, arguments, reply.key, amended)
        self.repeats = asked.result if asked and asked.result and asked.result.receipt else None
        """The result of the very same call, if the framework is running that a second time."""
        self.commit_id: str | None = None
        self._unjudged: str | None = None
        """What the model is told, if the order's effects are not known."""
        action: dict[str, Json] = {"type": tool.name, "effects": None, "depends_on": []}
        try:
            if misnamed:
                self._unjudged = f"It cannot be judged until a person mends the desk. {misnamed}"
                action["rationale"] = misnamed
            else:
                action = action_of(tool, arguments)
        except Unfilled as error:
            self._unjudged = f"It cannot be judged, as {error}. Correct the call."
            action["rationale"] = f"Its effects are not known, as `{error.name}` could not be read."
        self.proposal = Proposal(**action, prompted=self)

    def cite(self) -> Citations:
        """The gate calls this in the same step in which it judges the order."""
        unrecorded = ["the prompt behind this order"]
        if self._reading:
            unrecorded = self._reading.unrecorded
        prompt = {
            "request_id": self._reply.id,
            "orders": self._standing() or None,
            "unrecorded": unrecorded or None,
            "repeats": self.repeats and self.repeats.commit_id,
        }
        deliveries = (cast(Recorded, result).delivery for result, _ in self._cited)
        return Citations(uses_of(self._cited), prompt, [one for one in deliveries if one])

    def placed(self, commit_id: str) -> None:
        self._reply.orders.append(commit_id)

    def refused(self, refusal: CommitRefused) -> str:
        """The result that the model gets in place of the tool's."""
        desk, proposal = self._run.watch.desk, self.proposal
        if self._unjudged:
            return f"{REFUSED}\n{self._unjudged}"
        if self.repeats:
            return f"{REFUSED}\nThis very call has gone out, and returned {self.repeats.receipt}."
        with self._run.watch.core.journal.lock:
            action = {"type": proposal.type, "effects": proposal.effects}
            stale = staleness.stale_results(
                self._run.decision, self._cited, self._standing(), action
            )
            self._dealt_with()
        answered = {result.tool for result, claims in self._cited if claims}
        missing = [
            staleness.needed_call(desk, desk.tools[name], self._arguments)
            for name in self._tool.needs
            if name not in answered
        ]
        return staleness.refusal(stale, missing, refusal.findings, str(refusal))

    def answered(self, result: Recorded, output: Json, status: str, *, unsent: bool) -> None:
        """Record what the tool's result says of the order, and note that in `result`."""
        if self.commit_id is None:
            return
        core, failed = self._run.watch.core, status not in ANSWERS
        said, order_id = receipt_of(self._tool, self._arguments, output, failed=failed)
        if order_id is None and said != "rejected" and not (failed or unsent):
            misfits.without_id(self._run.watch, self._tool, self._arguments)
        with core.journal.lock:
            if not unsent and said != "rejected":
                result.commit_id = self.commit_id
                result.receipt = shown(output, 500) if said == "accepted" else None
                for evidence, _ in self._cited:
                    evidence.served = evidence.served or self._reply.key
            if not failed:
                self._dealt_with()
        recorder_on(core).fill(
            self.commit_id, status="failed" if unsent else said, order_id=order_id
        )

    def _dealt_with(self) -> None:
        """Let go of the prompt after the reply's last order. The log has it for a second try."""
        self._reply.waiting -= 1
        if self._reply.waiting <= 0 and self._reply.id:
            self._reply.reading = None

    def _standing(self) -> list[str]:
        """The orders of the prompt and the reply that were filled after some evidence was asked."""
        requests = (cast(Recorded, result).delivery for result, claims in self._cited if claims)
        asked = [one.sent.noted.stored for one in requests if one and one.sent.noted]
        if not asked or not self._reading:
            return []
        first = min(asked, key=lambda request: (request.at, request.snapshot_version or 0))
        orders = self._run.watch.core.book.orders().all
        return [
            id
            for id in (*self._reading.evidence.orders, *self._reply.orders)
            if id in orders and any(orders[id].fills_since(first.snapshot_version, first.at))
        ]
