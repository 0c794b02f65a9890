"""Fills and the states that show them, where a state does not name the fills that it holds.

A state that is polled from the venue can show a fill before its report or after it, and a fill
can be left out of the state altogether. This rebuilds every state, so it is worked out only for
a history in which one of those may have happened.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias

from msgspec import Struct

from tracestore.replay.history.executions import Executions
from tracestore.replay.history.facts import CommitFact, OutcomeFact, StateFact
from tracestore.replay.history.fills import Report
from tracestore.replay.history.fold import History
from tracestore.replay.history.holds import PastHolds, Span, direction
from tracestore.replay.history.polls import REPORT_LAG
from tracestore.replay.values.amounts import EXACT, ZERO, held, overlap, totals
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import child, member, tokens, unshared_names, value_at

_MOST_TRIED = 64
_FEW = 16
_Tree: TypeAlias = dict[str | None, Any]
"""The steps of some pointers. The key None marks where one ends."""


class _Surplus(Struct, eq=False):
    """What one state changed at one pointer beyond the fills that were known by then."""

    state: StateFact
    rest: Decimal
    overdue: Decimal = ZERO
    """What fills explain that were reported more than a minute after it."""


class Lag:
    def __init__(
        self,
        history: History,
        executions: Executions,
        booking: Callable[[OutcomeFact], StateFact | None],
        booked: Callable[[StateFact], list[OutcomeFact]],
    ) -> None:
        self._history, self._executions, self._booking = history, executions, booking
        self.unshown = PastHolds()
        """At each commit, the fills that had been logged, and that no state showed yet."""
        self.overdue: dict[str, list[tuple[str, Decimal, StateFact]]] = {}
        """For a fill: each ledger pointer and amount that a state still lacked after a minute."""
        self.caught_up: dict[tuple[str, str], int] = {}
        """For an overdue fill and a pointer, the position of the state at which its wait ended."""
        self.sought: list[OutcomeFact] = []
        """The fills that were looked for in the states of the minute before them."""
        self._waiting: dict[str, dict[str, Decimal]] = {}
        self._due: deque[Report] = deque()
        self._surpluses: dict[tuple[str, str], _Surplus] = {}
        self._recent: dict[str, deque[_Surplus]] = {}
        self._shown_by: dict[tuple[str, str], list[tuple[_Surplus, Decimal]]] = {}
        self._early: list[Span] = []
        self._tree = _tree(at for one in executions.reports.values() for at, _ in one.effects or ())
        for fact in history.facts.values():
            self._position = fact.position
            if type(fact) is StateFact:
                self._state(fact, booked(fact) if fact.outcome_ids else [])
                self._note_overdue(fact)
            elif type(fact) is OutcomeFact and fact.is_fill:
                self._fill(executions.reports[fact.id])
            elif isinstance(fact, CommitFact):
                self.unshown.mark(fact.position)
            self.unshown.note(fact.position)
        self.early = PastHolds.of(self._early, executions.commits)
        """At each commit, what the state already showed of fills that were yet to be reported."""

    def unexplained(self, state: StateFact, pointer: str) -> Decimal | None:
        """What no fill explains of the change at `pointer`, or None if none bears on it."""
        surplus = self._surpluses.get((state.id, pointer))
        return None if surplus is None else EXACT.add(surplus.rest, surplus.overdue)

    def _fill(self, report: Report) -> None:
        fill, booking = report.outcome, self._booking(report.outcome)
        placed = self._history.facts[report.order.id] if report.order else fill
        if report.first or placed.position > fill.position:
            return
        if booking and booking.position < fill.position:
            return
        for pointer, amount in totals(report.effects or ()).items():
            if booking is None:
                amount = self._absorb(report, pointer, amount)
            self._wait(fill.id, pointer, amount)
        self._due.append(report)

    def _wait(self, fill_id: str, pointer: str, amount: Decimal) -> None:
        if amount:
            waiting = self._waiting.setdefault(pointer, {})
            waiting[fill_id] = EXACT.add(waiting.get(fill_id, ZERO), amount)
            self.unshown.add((pointer, "unbooked"), fill_id, amount)
            if not waiting[fill_id]:
                del waiting[fill_id]
                if fill_id in self.overdue:
                    self.caught_up[fill_id, pointer] = self._position

    def _take(self, fill_id: str, pointer: str) -> Decimal:
        """All that is still to be shown of a fill at `pointer`, which now is."""
        amount = self._waiting.get(pointer, {}).get(fill_id, ZERO)
        self._wait(fill_id, pointer, amount.copy_negate())
        return amount

    def _clear(self, pointers: Iterable[str]) -> None:
        """Whether the state shows the fills at these pointers cannot be told any more."""
        for pointer in pointers:
            for fill_id in list(self._waiting.get(pointer, ())):
                self._take(fill_id, pointer)

    def _state(self, fact: StateFact, fills: list[OutcomeFact]) -> None:
        states, reports = self._history.states, self._executions.reports
        due: dict[str, list[tuple[Report, Decimal, Decimal]]] = {}
        for fill in fills:
            first = reports[fill.id].first or reports[fill.id]
            for pointer, amount in totals(reports[fill.id].effects or ()).items():
                shown = (first.outcome.id, pointer) in self._shown_by
                rest = self._take(first.outcome.id, pointer)
                due.setdefault(pointer, []).append((first, amount, rest if shown else amount))
        if fact.current is not None and fact.version < fact.current:
            return
        before, after = states.get(fact.current), states.get(fact.version)
        if None in (before, after) or any(reports[fill.id].effects is None for fill in fills):
            self._clear(self._waiting)
            return
        for pointer in dict.fromkeys([*_changed(self._tree, before, after, ""), *due]):
            old, new = held(value_at(before, pointer)), held(value_at(after, pointer))
            if old is None or new is None:
                self._clear([pointer])
            else:
                self._change(fact, pointer, EXACT.subtract(new, old), due.get(pointer, []))

    def _change(
        self,
        state: StateFact,
        pointer: str,
        change: Decimal,
        booked: list[tuple[Report, Decimal, Decimal]],
    ) -> None:
        """`booked` has each fill that the state names, its amount, and what was still unshown."""
        plain = change
        for _, amount, _ in booked:
            plain = EXACT.subtract(plain, amount)
        if plain.copy_abs() <= state.settings.slack(pointer):
            # The state adds these fills itself, so an earlier change that looked like one was not.
            for report, _, _ in booked:
                for surplus, share in self._shown_by.pop((report.outcome.id, pointer), ()):
                    surplus.rest = EXACT.add(surplus.rest, share)
            return
        surplus = _Surplus(state, change)
        for report, _, unshown in booked:
            unshown = self._absorb(report, pointer, unshown, wholly=not change)
            surplus.rest = EXACT.subtract(surplus.rest, unshown)
        self._show(surplus, pointer)
        if self._history.states.predecessor(state.version) == state.current:
            self._surpluses[state.id, pointer] = surplus
        if surplus.rest:
            self._recent.setdefault(pointer, deque(maxlen=_MOST_TRIED)).append(surplus)

    def _show(self, surplus: _Surplus, pointer: str) -> None:
        """Put a state's surplus down to the fills that were waiting to be shown."""
        waiting = self._waiting.get(pointer, {})
        hold, oldest = self.unshown.hold((pointer, "unbooked")), list(islice(waiting, _MOST_TRIED))
        shown, total = list(waiting) if hold and hold.total == surplus.rest else [], ZERO
        for count, fill_id in enumerate([] if shown else oldest, 1):
            if (total := EXACT.add(total, waiting[fill_id])) == surplus.rest:
                shown = oldest[:count]
        if not shown and surplus.state.settings.tolerance(pointer) is None:
            self._clear([pointer])
            return
        for fill_id in shown or oldest:
            if share := waiting[fill_id] if shown else overlap(waiting[fill_id], surplus.rest):
                self._wait(fill_id, pointer, share.copy_negate())
                surplus.rest = EXACT.subtract(surplus.rest, share)
                self._shown_by.setdefault((fill_id, pointer), []).append((surplus, share))

    def _absorb(
        self, report: Report, pointer: str, amount: Decimal, *, wholly: bool = False
    ) -> Decimal:
        """What is left of a fill's `amount` once earlier states' surpluses are put down to it."""
        fill, order = report.outcome, report.order
        self.sought.append(fill)
        placed = self._history.facts[order.id].position if order else fill.position
        recent = [one for one in self._recent.get(pointer, ()) if one.rest]
        timely = [one for one in recent if fill.at - one.state.at <= REPORT_LAG]
        late = [one for one in recent if one not in timely and placed < one.state.position]
        for surplus in timely + late:
            # One state can show a buy and a sale together, and so less than either.
            last = wholly and timely[-1:] == [surplus]
            if share := amount if last else overlap(amount, surplus.rest):
                amount = EXACT.subtract(amount, share)
                surplus.rest = EXACT.subtract(surplus.rest, share)
                if surplus in late:
                    surplus.overdue = EXACT.add(surplus.overdue, share)
                if order and surplus.state.position < fill.position:
                    key = direction(pointer, share)
                    self._early.append(
                        (surplus.state.position, fill.position, key, order.id, share)
                    )
        return amount

    def _note_overdue(self, state: StateFact) -> None:
        while self._due and state.at - self._due[0].outcome.at >= REPORT_LAG:
            report = self._due.popleft()
            fill = report.outcome
            for pointer, _ in report.effects or ():
                amount = self._waiting.get(pointer, {}).get(fill.id, ZERO)
                tolerance = state.settings.tolerance(pointer) if amount else None
                if tolerance is None or amount.copy_abs() <= tolerance:
                    continue
                hold = self.unshown.hold((pointer, "unbooked"))
                if hold and hold.total.copy_abs() > tolerance:
                    self.overdue.setdefault(fill.id, []).append((pointer, amount, state))


def _tree(pointers: Iterable[str]) -> _Tree:
    tree: _Tree = {}
    for pointer in dict.fromkeys(pointers):
        node = tree
        for token in tokens(pointer):
            node = node.setdefault(token, {})
        node[None] = {}
    return tree


def _changed(tree: _Tree, before: Json, after: Json, path: str) -> Iterator[str]:
    """The pointers in `tree` at which two states may differ. What they share is passed over."""
    is_wide = len(tree) > _FEW and type(before) is type(after) is dict
    for token in unshared_names(before, after) if is_wide else tree:
        if token is not None and token in tree:
            old, new = member(before, token), member(after, token)
            if old is not new:
                pointer = child(path, token)
                if None in tree[token]:
                    yield pointer
                yield from _changed(tree[token], old, new, pointer)
