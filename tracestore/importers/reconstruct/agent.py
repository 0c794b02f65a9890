"""The agent's runs, calls and orders, written as a live adapter would have written them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracestore.importers.reconstruct.answers import Answers
from tracestore.importers.reconstruct.bookings import Bookings
from tracestore.importers.reconstruct.calls import Call, same_value
from tracestore.importers.reconstruct.doubts import CloseCalls, Reliance
from tracestore.importers.reconstruct.orders import CLOCK_SLACK, SentOrder
from tracestore.importers.reconstruct.prompts import Prompts, reply_of
from tracestore.importers.reconstruct.records import Records
from tracestore.importers.reconstruct.stored import Step, StoredCalls
from tracestore.importers.transcripts.messages import Data, as_object
from tracestore.replay.desk.claims import CONCLUSION, request_depends_on
from tracestore.replay.desk.evidence import PromptEvidence, Result, uses_of
from tracestore.replay.desk.model import Desk

_IS_PLAIN = re.compile(r"[\w.:-]{1,100}", re.ASCII).fullmatch
"""Such an id of a tool call stands in its records' ids, so that a finding leads to its span."""


class RebuiltAgent:
    """Takes the stored steps in order. Ids count up, so a longer history keeps the earlier ones."""

    def __init__(
        self,
        stored: StoredCalls,
        desk: Desk,
        orders: dict[Call, SentOrder],
        answers: Answers,
        records: Records,
        bookings: Bookings,
        close_calls: CloseCalls,
    ) -> None:
        self._stored, self._desk, self._orders = stored, desk, orders
        self._records, self._bookings, self._close_calls = records, bookings, close_calls
        self._answers, self._prompts = answers, Prompts(stored, desk)
        self._runs: dict[str, str] = {}
        self._ids: dict[Call, str] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._results: dict[Call, Result] = {}
        self._calls: dict[Result, Call] = {}
        self._placed_by: dict[object, list[SentOrder]] = {}
        self._of_reply: dict[object, list[Call]] = {}
        for call in stored.calls.values():
            self._of_reply.setdefault(reply_of(call), []).append(call)

    def take(self, step: Step) -> None:
        self._bookings.until(step.at)
        place = {"at": step.at, "at_inferred": step.inferred}
        if step.call is None:
            if step.what == "opened":
                self._decision(step.run, place)
            elif step.run in self._runs:
                self._end(step, place)
        elif step.what == "start":
            self._start(step.call, place)
        elif step.call.is_model:
            self._model_response(step.call, place)
        else:
            self._tool_response(step.call, place)

    def _decision(self, run: str, place: Data) -> Data:
        """The fields that put a record in the run's decision, which this opens if need be."""
        is_new = run not in self._runs
        id = self._runs.setdefault(run, f"d{len(self._runs) + 1}")
        fields: Data = {"decision_id": id, "thread": id, "snapshot_version": self._records.version}
        if is_new:
            opening: Data = {"phase": "opened", "meta": {"source": run}}
            self._records.write("decision", f"{id}.open", **place, **fields, **opening)
        return fields

    def _next_id(self, run: str, kind: str) -> str:
        self._counts[run, kind] += 1
        return f"{self._runs[run]}.{kind}{self._counts[run, kind]}"

    def _end(self, step: Step, place: Data) -> None:
        fields: Data
        if step.what == "abandoned":
            name, fields = "abandon", {"phase": "abandoned", "rationale": step.error}
        elif self._counts[step.run, "order"]:
            name, fields = "end", {"phase": "ended"}
        else:
            name, fields = (
                "hold",
                {"action": {"type": "hold", "effects": {}}, "uses": [], "prompt": {}},
            )
        fields |= place | self._decision(step.run, place)
        self._records.write("decision", f"{self._runs[step.run]}.{name}", **fields)

    def _start(self, call: Call, place: Data) -> None:
        self._decision(call.run, place)
        fields: Data = {"tool": call.name, "meta": {"source": call.id}}
        order = self._orders.get(call)
        if call.is_model:
            prompt = self._stored.messages(call.id) or None
            fields |= {"type": "model", "depends_on": [], "input": prompt and {"messages": prompt}}
        else:
            self._look_ahead(call)
            if order:
                self._commit(order, place)
            fields |= {"input": call.arguments, "call_id": call.call_id}
            fields |= {"depends_on": request_depends_on(call.tool, as_object(call.arguments))}
            fields |= {"commit_id": order and order.commit_id}
        id = self._next_id(call.run, "m" if call.is_model else "q")
        id = self._ids[call] = f"{call.call_id}@{id}" if _IS_PLAIN(call.call_id) else id
        if call.paused and call.tool and call.tool.effects:
            fields["notes"] = {"paused_order": [id]}
        self._records.write("request", id, **place, **self._decision(call.run, place), **fields)
        self._answers.start(call)
        self._bookings.release(call)

    def _look_ahead(self, call: Call) -> None:
        """Bring the state up to what the answers of this call's reply will show.

        Calls that one reply asks for run together, so none is stale for what another shows. An
        order has not seen those answers, so it is judged without them.
        """
        together = self._of_reply.pop(reply_of(call), [])
        if not any(one in self._orders for one in together):
            for one in together:
                self._set_shown(one, call.start)
                if 0 <= one.start - call.start < CLOCK_SLACK and one is not call:
                    self._catch_up(one, call.start)
        self._catch_up(call, call.start)

    def _catch_up(self, call: Call, at: int) -> None:
        for pointer, shown in self._answers.holdings(call):
            self._bookings.catch_up(call, pointer, shown, at)

    def _set_shown(self, call: Call, at: int) -> None:
        """The export has no prices, so what an answer shows outside the ledger sets the state."""
        shown = self._answers.others(call).items()
        if new := {p: value for p, value in shown if not same_value(self._records.value(p), value)}:
            self._records.set(at, new, f"from what {call.name} showed")

    def _model_response(self, call: Call, place: Data) -> None:
        replies = self._stored.messages(call.response_id)
        output = replies[0] if replies else None
        if output and call.asked:
            output["tool_calls"] = call.asked
        self._respond(call, place, output=output)

    def _respond(self, call: Call, place: Data, **fields: Any) -> str:
        request_id = self._ids[call]
        fields |= {"request_id": request_id, "status": call.status}
        self._records.write("response", f"{request_id}.r", **place, **fields)
        return f"{request_id}.r"

    def _tool_response(self, call: Call, place: Data) -> None:
        claims, unexplained = self._answers.claims(call), []
        for pointer, shown in self._answers.holdings(call):
            if self._bookings.agrees(pointer, shown):
                self._close_calls.shown(pointer, place["at"])
            elif not self._bookings.has_held(pointer, shown):
                unexplained.append(pointer)
        self._set_shown(call, place["at"])
        answer = {"output": self._stored.output(call), "claims": claims or None}
        id = self._respond(call, place, **answer, notes={"unexplained_holding": unexplained})
        result = Result(call.name, as_object(call.arguments), id, {one["id"]: 0 for one in claims})
        self._results[call], self._calls[result], result.run = result, call, call.run
        if (order := self._orders.get(call)) and (receipt := order.receipt):
            result.commit_id = None if receipt.status == "rejected" else order.commit_id
            said = {"commit_id": order.commit_id, **receipt._asdict()}
            self._records.write("outcome", f"{order.commit_id}.receipt", **place, **said)

    def _commit(self, order: SentOrder, place: Data) -> None:
        call, prompt = order.call, self._prompts.behind(order.call)
        assert call.tool is not None
        replies = [
            [self._results[one] for one in some if one in self._results] for some in prompt.replies
        ]
        evidence, reply = PromptEvidence(self._desk, replies), reply_of(call)
        readable = "effects" in order.action
        cited = evidence.cited(call.tool, as_object(call.arguments), reply) if readable else []
        if order.receipt is None or order.receipt.status != "rejected":
            for result, _ in cited:
                result.served = result.served or reply
        id = order.commit_id = self._next_id(call.run, "order")
        standing = {
            self._orders[one] for some in prompt.replies for one in some if one in self._orders
        }
        standing.update(self._placed_by.setdefault(reply, []))
        self._placed_by[reply].append(order)
        reliances = [*self._reliances(cited), *(Reliance(at, None) for at in order.claimed.planned)]
        doubted = self._close_calls.commit(order, reliances, {*standing, order})
        # An answer that the order needs may have stood in the part of the prompt that is not known.
        seen = {result.tool for result, claims in cited if claims}
        unknown = {name for name in call.tool.needs if prompt.missing or name in prompt.unrecorded}
        needs = [
            name for name in order.action.get("needs", ()) if name in seen or name not in unknown
        ]
        self._records.write(
            "decision",
            id,
            **place,
            **self._decision(call.run, place),
            action=order.action | {"needs": needs or None},
            uses=uses_of(cited),
            prompt={
                "request_id": self._ids.get(call.reply) if call.reply else None,
                "orders": self._filled_since(standing, reliances) or None,
                "unrecorded": prompt.unrecorded or None,
            },
            meta={"source": call.id, "inferred": "from the call of its tool, and its prompt"},
            notes={
                "missing_prompt": [id] if prompt.missing else [],
                "unread_order": [] if readable else [id],
                "close_call": [id] if doubted else [],
            },
        )

    def _reliances(self, cited: list[tuple[Result, list[str]]]) -> Iterator[Reliance]:
        for result, claims in cited:
            call = self._calls[result]
            if CONCLUSION in claims:
                pointers = request_depends_on(call.tool, result.arguments)
                yield from (Reliance(at, call.start, is_conclusion=True) for at in pointers)
            yield from (Reliance(claim, call.start) for claim in claims if claim.startswith("/"))

    def _filled_since(self, standing: set[SentOrder], reliances: list[Reliance]) -> list[str]:
        """The orders that could make evidence stale. A long prompt holds many more."""
        asked = min((one.asked for one in reliances if one.asked is not None), default=None)
        last = self._bookings.last_fill
        since = [one for one in standing if asked and last.get(one, 0) >= asked - CLOCK_SLACK]
        return [
            one.commit_id or ""
            for one in sorted(since, key=lambda one: (one.call.start, one.call.id))
        ]
