"""The links from a commit to its order, validations and outcomes, and from fills to states."""

import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, Literal, TypeAlias

from tracestore.replay.history.executions import Executions
from tracestore.replay.history.facts import (
    CommitFact,
    Effects,
    Fact,
    OutcomeFact,
    RefusalFact,
    StateFact,
    ValidationFact,
)
from tracestore.replay.history.fills import Report
from tracestore.replay.history.fold import History
from tracestore.replay.history.holds import Hold, Pending
from tracestore.replay.history.lag import Lag
from tracestore.replay.history.order import Order
from tracestore.replay.history.orders import Orders
from tracestore.replay.records.statuses import STOPS
from tracestore.replay.values.amounts import EXACT, ZERO, overlap, totals

Execution: TypeAlias = Literal["executed", "unknown", "blocked", "no_action"]
"""What became of a commit's action, worst first. `unknown` means that no outcome says."""

_POSITION = attrgetter("position")


class Links:
    """Indexes over a history that has all its records. Each is made when first asked for.

    The live gate's history holds only what one commit cites. It passes the recorder's own
    orders as `live`, and those then say what is pending.
    """

    def __init__(self, history: History, live: Orders | None = None) -> None:
        self.history, self._live = history, live
        self._last_booked: tuple[StateFact | None, Effects | None] = None, None
        history.links = weakref.ref(self)

    @property
    def is_live(self) -> bool:
        return self._live is not None

    @cached_property
    def executions(self) -> Executions:
        return Executions(self.history)

    @cached_property
    def lag(self) -> Lag:
        return Lag(self.history, self.executions, self.booking, self.booked)

    @property
    def has_lag(self) -> bool:
        """Whether anything has needed `lag` yet."""
        return "lag" in vars(self)

    def report(self, outcome: OutcomeFact) -> Report:
        return self.executions.reports[outcome.id]

    def order(self, commit: CommitFact) -> Order | None:
        """The order that `commit` placed, as the last record leaves it."""
        return self.executions.orders.all.get(commit.id)

    def pending(
        self, commit: CommitFact, pointers: Iterable[str] | None, *, exact: bool = False
    ) -> Pending:
        """What was pending at these pointers, or else at all, when `commit` was made.

        In a run without `orders`, the open orders are those that later fills prove. Unless it is
        `exact`, which is slow, this may count an open order whose fill the state already showed.
        """
        if self._live is not None:
            pending = self._live.holds.now(pointers)
        else:
            pending = self.executions.holds.at(commit.position, pointers)
        if pending and not commit.settings.orders:
            pending = {key: hold for key, hold in pending.items() if key[1] == "polled"}
        if self._live is not None:
            return pending
        if not commit.settings.orders:
            pending |= self.executions.proven.at(commit.position, pointers)
        if self._books_lag:
            pending |= self.lag.unshown.at(commit.position, pointers)
        if exact:
            for key, early in self.lag.early.at(commit.position, pointers).items():
                if key in pending:
                    pending[key] = _less(pending[key], early)
        return pending

    def pending_at(self, fact: Fact, pointer: str) -> Pending:
        """What was pending at one pointer, at a commit or at an answer that shows a value."""
        if isinstance(fact, CommitFact) and (fact.acts or self._live is not None):
            return self.pending(fact, [pointer])
        return self.executions.holds.at(fact.position, [pointer])

    def order_named(self, commit_id: str) -> Order | None:
        return (self._live or self.executions.orders).all.get(commit_id)

    def fills_before(self, pointer: str, fact: Fact) -> Iterator[tuple[Report, Decimal]]:
        """The fills that moved `pointer` before `fact`, the latest first, with what each added."""
        fills = self._fills_at.get(pointer, [])
        end = bisect_left(fills, fact.position, key=lambda fill: fill[0].outcome.position)
        return (fills[index] for index in reversed(range(end)))

    def repeated_by(self, commit: CommitFact) -> str | None:
        """The open order, whose sending was never confirmed, that `commit` repeats."""
        if self._live is None:
            return self.executions.repeats.get(commit.id)
        earlier = self._live.repeated_by(commit.effects)
        return earlier.id if earlier else None

    def commit_of(self, fact: ValidationFact | OutcomeFact) -> CommitFact | None:
        """The commit that a validation or an outcome belongs to."""
        if type(fact) is OutcomeFact and (order := self.report(fact).order):
            return self.history.find(order.id, CommitFact)
        if fact.commit_id is not None:
            return self.history.find(fact.commit_id, CommitFact)
        if fact.decision_id not in self.history.decisions:
            return None
        commits = self.history.decisions[fact.decision_id].commits
        earlier = bisect_left(commits, fact.position, key=_POSITION)
        if earlier:
            return commits[earlier - 1]
        return commits[0] if commits and isinstance(fact, ValidationFact) else None

    def following(self, commit: CommitFact) -> list[ValidationFact | OutcomeFact]:
        """The validations and outcomes of `commit`, in order."""
        return self._following.get(commit.id, [])

    def objections(self, commit: CommitFact, before: int) -> list[ValidationFact]:
        """Each validator's last verdict on `commit` before a position, where that is `fail`."""
        standings = self._standings.get(commit.id, [])
        earlier = bisect_left(standings, before, key=itemgetter(0))
        return standings[earlier - 1][1] if earlier else []

    def execution(self, commit: CommitFact) -> Execution:
        outcomes = [fact for fact in self.following(commit) if isinstance(fact, OutcomeFact)]
        if any(outcome.is_fill for outcome in outcomes):
            return "executed"
        if type(commit) is RefusalFact:
            return "blocked"
        if commit.effects == ():
            return "no_action"
        stopped = any(outcome.status in STOPS for outcome in outcomes)
        return (
            "blocked" if stopped or self.objections(commit, len(self.history.facts)) else "unknown"
        )

    def first_report(self, fill: OutcomeFact) -> OutcomeFact:
        """The earliest outcome that is the same fill."""
        first = self.executions.reports[fill.id].first
        return fill if first is None or fill.amends else first.outcome

    def effects_of(self, fill: OutcomeFact) -> Effects | None:
        """What `fill` added, or None if that is not known."""
        report = self.report(fill)
        if report.effects is not None or report.order or fill.status != "executed":
            return report.effects
        commit = self.commit_of(fill)
        return () if commit and commit.effects == () else None

    def fills_of(self, commit: CommitFact) -> list[OutcomeFact]:
        """The fills of `commit` and their amendments, each once."""
        outcomes = (fact for fact in self.following(commit) if isinstance(fact, OutcomeFact))
        return [fill for fill in outcomes if fill.is_fill and self.first_report(fill) is fill]

    def filled(self, commit: CommitFact) -> dict[str, Decimal]:
        """What the fills of `commit` are known to have added."""
        return totals(one for fill in self.fills_of(commit) for one in self.effects_of(fill) or ())

    def named_fills(self, state: StateFact) -> list[OutcomeFact]:
        named = map(self.history.facts.get, state.outcome_ids)
        return [fact for fact in named if type(fact) is OutcomeFact and fact.is_fill]

    def booking(self, fill: OutcomeFact) -> StateFact | None:
        """The state that books `fill`: the lowest version to name it, or the same fill."""
        return self._bookings.get(self.first_report(fill).id)

    def booked(self, state: StateFact) -> list[OutcomeFact]:
        """The fills that `state` books, each once."""
        fills: dict[str, OutcomeFact] = {}
        for fill in self.named_fills(state):
            if self._bookings.get(first := self.first_report(fill).id) is state:
                fills.setdefault(first, fill)
        return list(fills.values())

    def booked_effects(self, state: StateFact) -> Effects | None:
        """The effects of all the fills that `state` books, or None if any is not known."""
        if not state.outcome_ids:
            return ()
        if state is not self._last_booked[0]:
            each: list[Any] = [*map(self.effects_of, self.booked(state))]
            self._last_booked = state, None if None in each else tuple(chain(*each))
        return self._last_booked[1]

    @cached_property
    def _fills_at(self) -> dict[str, list[tuple[Report, Decimal]]]:
        fills: dict[str, list[tuple[Report, Decimal]]] = {}
        for report in sorted(self.executions.reports.values(), key=attrgetter("outcome.position")):
            for pointer, added in totals(report.effects or ()).items():
                if report.first is None and added:
                    fills.setdefault(pointer, []).append((report, added))
        return fills

    @cached_property
    def _following(self) -> dict[str, list[ValidationFact | OutcomeFact]]:
        following: dict[str, list[ValidationFact | OutcomeFact]] = {}
        for fact in self.history.facts.values():
            if isinstance(fact, ValidationFact | OutcomeFact) and (commit := self.commit_of(fact)):
                following.setdefault(commit.id, []).append(fact)
        return following

    @cached_property
    def _standings(self) -> dict[str, list[tuple[int, list[ValidationFact]]]]:
        """From a commit's first `fail` on: each verdict's position, and the objections then."""
        standings: dict[str, list[tuple[int, list[ValidationFact]]]] = {}
        for fact in self.history.facts.values():
            if type(fact) is ValidationFact and (standings or not fact.passed):
                commit = self.commit_of(fact)
                if commit and (commit.id in standings or not fact.passed):
                    history = standings.setdefault(commit.id, [(-1, [])])
                    others = [one for one in history[-1][1] if one.validator != fact.validator]
                    history.append((fact.position, others if fact.passed else [*others, fact]))
        return standings

    @cached_property
    def _books_lag(self) -> bool:
        """Whether any commit came between a fill and the state that books it."""
        end = len(self.history.facts)
        for report in self.executions.reports.values():
            if report.amounts and report.first is None:
                booking = self._bookings.get(report.outcome.id)
                until = booking.position if booking else end
                if self.executions.has_commit(report.outcome.position, until):
                    return True
        return False

    @cached_property
    def _bookings(self) -> dict[str, StateFact]:
        bookings: dict[str, StateFact] = {}
        for state in self.history.states.facts.values():
            for fill in self.named_fills(state) if state.outcome_ids else ():
                id = self.first_report(fill).id
                if id not in bookings or state.version < bookings[id].version:
                    bookings[id] = state
        return bookings


def links_of(history: History) -> Links:
    """The links that a caller holds of `history`, or else new ones, which it then keeps."""
    if (links := history.links and history.links()) is None:
        links = Links(history)
        history.links = lambda: links
    assert isinstance(links, Links)
    return links


def _less(hold: Hold, part: Hold) -> Hold:
    shares = dict(part.first)
    rests = ((id, EXACT.subtract(n, overlap(n, shares.get(id, ZERO)))) for id, n in hold.first)
    first = tuple((id, rest) for id, rest in rests if rest)
    total = EXACT.subtract(hold.total, overlap(hold.total, part.total))
    return Hold(total, hold.sources - len(hold.first) + len(first), first)
