"""Where a history can be cut, so that each part can be replayed without the others.

Two records are *tied* if the verdict on one can depend on the other. A point that no tie crosses is
*settled*. Whatever lets a rule read across records must have its tie here: a property test compares
parts with the whole.
"""

from bisect import bisect_right
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    StateFact,
    StepFact,
    ValidationFact,
)
from tracestore.replay.history.links import Links
from tracestore.replay.history.opening import Opening, OpeningState
from tracestore.replay.history.polls import REPORT_LAG

DECISION, FILL, ORDER, ABSENT = "dfoa"
"""The first letter of a shared name: a decision's id, a fill's, an order's, a missing record's."""

_VERSION, _AT, _POSITION = map(attrgetter, ["version", "at", "position"])
_JUST_OVER_THE_LAG = REPORT_LAG + timedelta(microseconds=1)
_EARLIEST = datetime.min.replace(tzinfo=UTC) + _JUST_OVER_THE_LAG


class Ties:
    """The ties of a history that has all its records, and those that lead out past its opening."""

    def __init__(self, links: Links) -> None:
        self._links, self._history = links, links.history
        self.names: dict[str, int] = {}
        """Each name that ties the records which share it, with the first position that has it."""
        self.lowest_version: int | None = None
        """The lowest version that is needed from before the opening, if any is."""
        self.earliest_time: datetime | None = None
        """The earliest time of which the state is needed from before the opening, if any is."""
        self.needs_nameless_orders = False
        self._end = len(self._history.facts)
        self._until = [0] * self._end
        """For each position, the last one that it is tied to. `_end` is any that is yet to come."""
        states = self._history.states.facts.values()
        self._rises = [one for one in states if one.current is None or one.version > one.current]
        """The states that became the current one."""
        self._has_lag = False
        nameless = (self._history.facts[id] for id in links.executions.orders.nameless())
        self._first_nameless = min(map(_POSITION, nameless), default=self._end)
        self._first_fills: dict[str, int] = {}
        for fact in self._history.facts.values():
            if tie := _TIES.get(type(fact)):
                tie(self, fact)
        for id in self._history.lost:
            self._until_next_state(self._history.facts[id])
        self._orders()
        if self._history.opening or self._has_unusual_fills():
            self._lag()

    def settled(self) -> list[int]:
        """The positions before which there is a settled point, in order.

        Judging a history can bring more ties to light, so ask again afterwards.
        """
        if self._links.has_lag:
            self._lag()
        for earlier, later in self._history.looked_back:
            self._tie(max(earlier, 0), later)
        settled, reach = [], 0
        for position, until in enumerate(self._until):
            if reach < position:
                settled.append(position)
            if until > reach:
                reach = until
        return settled

    def opening_at(self, fact: Fact) -> Opening | None:
        """What a history that begins with `fact` needs. None if its state cannot be rebuilt."""
        history, earlier = self._history, self._history.opening
        state, index = None, bisect_right(self._rises, fact.position - 1, key=_POSITION)
        if index:
            last = self._rises[index - 1]
            if (value := history.states.get(last.version)) is None:
                return None
            state = OpeningState(last.id, last.at, last.version, value)
        traded = (at for at, first in self._first_fills.items() if first < fact.position)
        return Opening(
            fact.settings,
            state,
            history.loses_between(None, fact.position - 1),
            self._first_nameless < fact.position or bool(earlier and earlier.has_nameless_orders),
            frozenset(traded).union(earlier.traded if earlier else ()),
        )

    def _tie(self, one: int, other: int) -> None:
        if one > other:
            one, other = other, one
        if self._until[one] < other:
            self._until[one] = other

    def share(self, name: str, position: int) -> None:
        """Tie `position` to the others that have this name."""
        first = self.names.setdefault(name, position)
        if first > position:
            self.names[name] = position
            self._tie(position, first)
        elif first < position > self._until[first]:
            self._until[first] = position

    def _record(self, id: str | None, by: Fact) -> None:
        if id is None:
            return
        if (named := self._history.facts.get(id)) is None:
            self.share(ABSENT + id, by.position)
        else:
            self._tie(named.position, by.position)

    def _to_rise(self, index: int, position: int) -> None:
        self._tie(position, self._rises[index].position if index < len(self._rises) else self._end)

    def _version(self, version: int | None, by: Fact) -> None:
        """A part holds the version that is current as it opens, and those that follow in it."""
        if version is not None and version != by.current:
            self._other_version(version, by.position)

    def _other_version(self, version: int, position: int) -> None:
        index = bisect_right(self._rises, version, key=_VERSION)
        if index < len(self._rises) and self._rises[index].position < 0:
            lowest = self.lowest_version
            self.lowest_version = version if lowest is None else min(lowest, version)
        elif index < len(self._rises) and self._rises[index].position < position:
            self._to_rise(index, position)
        elif not index or self._rises[index - 1].version != version:
            self._to_rise(index, position)  # It comes out of turn, or has yet to come.
        elif self._rises[index - 1].position > position:
            self._to_rise(index - 1, position)

    def _time(self, time: datetime, position: int) -> None:
        """The record at `position` needs the states from `time` on."""
        index = bisect_right(self._rises, time, key=_AT)
        if index < len(self._rises) and self._rises[index].position < 0:
            self.earliest_time = min(self.earliest_time or time, time)
        elif index < len(self._rises) and self._rises[index].position < position:
            self._to_rise(index, position)

    def _until_next_state(self, fact: Fact) -> None:
        """`fact` must not lie between a part's opening state and its first record."""
        if index := bisect_right(self._rises, fact.position, key=_POSITION):
            self._to_rise(index, fact.position)

    def _stated(self, version: int | None, by: Fact) -> None:
        """A higher version than the log's is also the record's `current`, so look it up."""
        if version is not None:
            state = self._history.states.facts.get(version)
            if version != by.current or state is None or state.position > by.position:
                self._other_version(version, by.position)

    def _request(self, fact: RequestFact) -> None:
        decision = fact.decision
        self.share(DECISION + decision.id, fact.position)
        self._stated(fact.snapshot_version, fact)
        for reply in self._history.deliveries.get(fact.id, ()):
            if reply.status != "timeout":
                return
        self._tie(fact.position, decision.ended_by.position if decision.ended_by else self._end)

    def _response(self, fact: ResponseFact) -> None:
        self._record(fact.request_id, fact)
        if fact.echo:
            self._version(fact.echo[1], fact)
        for claim in fact.claims:
            if claim.source_at and claim.depends_on:
                self._time(claim.source_at, fact.position)

    def _step(self, fact: StepFact) -> None:
        self.share(DECISION + fact.decision.id, fact.position)

    def _commit(self, fact: CommitFact) -> None:
        self.share(DECISION + fact.decision.id, fact.position)
        self._stated(fact.bound, fact)
        if fact.current != fact.bound:
            self._stated(fact.current, fact)
        for use in fact.uses or ():
            self._record(use.response_id, fact)
            self._record(use.request_id, fact)
        for id in fact.prompt.orders if fact.prompt else ():
            self._record(id, fact)
        if fact.order_id is not None:
            self.share(ORDER + fact.order_id, fact.position)

    def _validation(self, fact: ValidationFact) -> None:
        self.share(DECISION + fact.decision_id, fact.position)
        self._record(fact.commit_id, fact)
        self._stated(fact.snapshot_version, fact)

    def _outcome(self, fact: OutcomeFact) -> None:
        self._record(fact.commit_id, fact)
        if fact.decision_id is not None:
            self.share(DECISION + fact.decision_id, fact.position)
        if fact.fill_id is not None:
            self.share(FILL + fact.fill_id, fact.position)
        for name in (fact.order_id, fact.replaces):
            if name is not None:
                self.share(ORDER + name, fact.position)
        if fact.is_fill:
            self._to_rise(bisect_right(self._rises, fact.position, key=_POSITION), fact.position)
            for pointer, _ in self._links.report(fact).effects or ():
                self._first_fills.setdefault(pointer, fact.position)

    def _state(self, fact: StateFact) -> None:
        self._version(fact.base, fact)
        for id in fact.outcome_ids:
            self._record(id, fact)
        if fact.current is not None and fact.version < fact.current:
            self._other_version(fact.version, fact.position)
            self._until_next_state(fact)
        if (clock := self._history.clock(fact)) < fact.at:
            self._time(clock, fact.position)
            self._until_next_state(fact)
        elif clock > fact.at:
            self._tie(fact.position, self._end)

    def _orders(self) -> None:
        executions, opening = self._links.executions, self._history.opening
        for start, end in executions.holds.busy(self._end):
            self._tie(start, end)
        for poll in executions.differing:
            self._minute_before(poll)
        if (stray := executions.orders.last_stray) is not None:
            self.needs_nameless_orders = bool(opening and opening.has_nameless_orders)
            if self._first_nameless < stray:
                self._tie(self._first_nameless, stray)

    def _has_unusual_fills(self) -> bool:
        """Otherwise each fill waits for just the state that books it, to which it is tied."""
        reports = self._links.executions.reports.values()
        return any(
            one.effects and (one.first or not self._links.booking(one.outcome)) for one in reports
        )

    def _lag(self) -> None:
        if not self._has_lag:
            self._has_lag, lag = True, self._links.lag
            for start, end in lag.unshown.busy(self._end):
                self._tie(start, end)
            for fill in lag.sought:
                self._minute_before(fill)

    def _minute_before(self, fact: Fact) -> None:
        """`fact` needs the last minute's states, and with them the fills that they follow."""
        self._time(max(fact.at, _EARLIEST) - _JUST_OVER_THE_LAG, fact.position)


_TIES: dict[type[Fact], Callable[[Ties, Any], None]] = {
    RequestFact: Ties._request,
    ResponseFact: Ties._response,
    StepFact: Ties._step,
    CommitFact: Ties._commit,
    RefusalFact: Ties._commit,
    ValidationFact: Ties._validation,
    OutcomeFact: Ties._outcome,
    StateFact: Ties._state,
}
