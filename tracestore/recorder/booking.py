"""From a notice to the step that records it and books its effects."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from tracestore.recorder import early_status, fill_ids, recall
from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.fill_ids import StoredFills
from tracestore.recorder.journal import Journal
from tracestore.recorder.notices import Notice
from tracestore.recorder.numbers import RestoredDecimal, closing_exactly
from tracestore.recorder.order_book import OrderBook
from tracestore.recorder.order_entries import Entry, reported
from tracestore.recorder.steps import Step
from tracestore.recorder.tally import Tally
from tracestore.recorder.values import stored
from tracestore.recorder.versions import Standing
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.facts import Settings
from tracestore.replay.history.fills import Report
from tracestore.replay.records.models import Outcome
from tracestore.replay.records.parsing import data_of
from tracestore.replay.records.statuses import FILLS, STOPS
from tracestore.replay.values.amounts import totals

logger = logging.getLogger("tracestore")


class NotInMemory(Exception):
    """The notice cannot be judged without reading the store."""


@dataclass(frozen=True, slots=True)
class Booking:
    """Which order and which fill a notice means is the tracker's to say. Hold the lock."""

    journal: Journal
    state: CurrentState
    book: OrderBook
    fills: StoredFills
    settings: Settings

    def read(self, notice: Notice, tally: Tally | None = None) -> Report:
        return (tally or self.book.tally()).orders.read(
            reported(notice.draft, self.settings).outcome
        )

    def id_for(self, notice: Notice, decision_id: str | None) -> str:
        if notice.id is None:
            fill_id, own = notice.draft.fill_id, self.journal.new_id("x")
            if fill_id is not None and notice.trades:
                own = f"{fill_ids.decision_key(fill_ids.fill_key(fill_id), decision_id)}-{own}"
            elif notice.books_the_rest:
                own += early_status.BOOKS
            notice.id = own
        return notice.id

    def step(self, notice: Notice, earlier: Sequence[Entry] | None, now: Standing) -> Step:
        """`earlier` is what the store has told. Without it, this may raise NotInMemory."""
        tally = self.book.tally()
        if earlier:
            tally = tally.with_earlier(earlier, reported(notice.draft, self.settings))
        report = self.read(notice, tally)
        if earlier is None and (
            recall.lacks_order(notice, tally)
            or recall.lacks_fills(notice, report, tally, self.fills)
        ):
            raise NotInMemory
        notice.is_repeat = report.first is not None
        if not report.is_news and not _differs(notice, report):
            return Step((), now)
        added = self._added(notice, report, tally)
        if not notice.is_repeat and not report.outcome.amends:
            added = closing_exactly(added, now.exact)
        _warn_of_unbooked(notice, report)
        undoing = self._undoing(notice, report, tally)
        outcome = self._record(notice, report, added)
        outcomes = [undoing, outcome] if undoing else [outcome]
        if undoing:
            both = (effect for one in outcomes for effect in (one.effects or {}).items())
            added = _typed(totals(both), added)
        added = {at: n for at, n in added.items() if not notice.is_overtaken(at)}
        if added and not notice.is_repeat:
            step = self.state.booking(now, outcomes, added)
        else:
            step = Step([*map(self.journal.redacted, outcomes)], now, now)
        if None not in step.records and not self.journal.closed:
            step.unstored = None  # It waits for room, as a fill that is lost could be sent again.
        if undoing:
            step.first_entry = reported(undoing, self.settings, current=now.version.number)
        step.entry, step.then = (
            reported(outcome, self.settings, current=now.version.number),
            partial(self._then, step.then, outcome.id),
        )
        return step

    def _undoing(self, notice: Notice, report: Report, tally: Tally) -> Outcome | None:
        """The outcome that takes back what a bare status has already booked of this fill."""
        draft, order = notice.draft, report.order
        if order is None or order.id not in tally.provisional or not report.certain:
            return None
        if draft.status not in FILLS or draft.fill_id is None or notice.is_repeat:
            return None
        effects = early_status.taken_back(order, tally.provisional[order.id], report.amounts)
        if not effects:
            return None
        return self.journal.make(
            Outcome,
            self.journal.new_id("x") + early_status.TAKES_BACK,
            None,
            status="partial",
            decision_id=order.decision_id,
            commit_id=order.id,
            effects=stored(effects),
            details="Takes back what the order's status booked before this fill was reported.",
        )

    def _then(self, also: Callable[[], object] | None, id: str) -> None:
        if id.startswith(fill_ids.PREFIX):
            self.fills.add(id)
        if also:
            also()

    def _added(self, notice: Notice, report: Report, tally: Tally) -> Mapping[str, Any]:
        """What the notice adds to the state, in the types that the agent uses."""
        draft, order = notice.draft, report.order
        if report.outcome.amends:
            if report.target is None or report.effects is None:
                raise TracestoreError(
                    f"Agent {draft.agent} has no fill {draft.fill_id!r} that could be "
                    f"{draft.status}. Check the id, or book the change as a fill with `effects=`."
                )
            return _typed(report.amounts, notice.given or {})
        if not notice.books_the_rest:
            return (notice.given or {}) if notice.trades else {}
        if report.effects is not None:
            placed = order and tally.placed[order.id]
            if placed and totals(stored(placed.given).items()) == report.amounts:
                return placed.given
            return _typed(report.amounts, placed.given if placed else {})
        if order is None and draft.commit_id is None:
            raise TracestoreError(
                f"Agent {draft.agent} knows no order {draft.order_id!r}, so it cannot tell what "
                "remains of it. Say what the fill added with `effects=`, or name its commit."
            )
        if order is not None and order.planned:
            raise TracestoreError(
                f"A fill of {order.id} did not say what it added, so what remains is not known. "
                "Say what this one added with `effects=`."
            )
        return {}

    def _record(self, notice: Notice, report: Report, added: Mapping[str, Any]) -> Outcome:
        draft, order = notice.draft, report.order
        update: dict[str, Any] = {"decision_id": report.decision_id}
        if order and report.certain and (draft.order_id or draft.replaces):
            update["commit_id"] = order.id
        if notice.books_the_rest or (notice.draft.status in FILLS and added != notice.given):
            update["effects"] = stored(added)
        fields = data_of(draft) | update | {"filled_at": draft.filled_at}
        for own in ("kind", "id", "at", "clock_at", "format"):
            fields.pop(own, None)
        return self.journal.make(Outcome, self.id_for(notice, report.decision_id), None, **fields)


def _warn_of_unbooked(notice: Notice, report: Report) -> None:
    """The amounts of a cancel may be what it left undone, or a trade that nothing else reports."""
    if notice.draft.status in STOPS and notice.given:
        stated = {at: n for at, n in totals(report.outcome.effects or ()).items() if n}
        order = report.order
        known = (order.filled, order.planned, order.unfilled(order.filled)) if order else ()
        if stated and stated not in known:
            said = "Agent %s does not book %s. If the order traded that much, report it as a fill."
            logger.warning(said, notice.draft.agent, notice)


def _differs(notice: Notice, report: Report) -> bool:
    """Whether a repeat gives other amounts than the first report. It is recorded, for the audit."""
    first = report.first
    if first is None or report.outcome.amends or notice.given is None or first.effects is None:
        return False
    stated = {at: number for at, number in totals(first.effects).items() if number}
    if report.amounts in (stated, first.amounts):
        return False
    said = "Agent %s does not book %s: that fill_id came before, with other amounts."
    logger.warning(said, notice.draft.agent, notice)
    return True


def _typed(amounts: Mapping[str, Decimal], like: Mapping[str, Any]) -> dict[str, Any]:
    """Exact amounts, as floats where the agent uses floats and none of the digits is lost."""
    typed: dict[str, Any] = {}
    for pointer, number in amounts.items():
        own = like.get(pointer)
        if isinstance(own, float) and Decimal(repr(float(number))) == number:
            typed[pointer] = float(number)
        elif isinstance(own, Decimal):
            typed[pointer] = type(own)(number)
        else:
            typed[pointer] = int(number) if number == int(number) else RestoredDecimal(number)
    return typed
