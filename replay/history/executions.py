"""A whole history's orders: what each outcome came to, and what was pending at each commit."""

from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property

from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    StateFact,
    ValidationFact,
)
from tracestore.replay.history.fills import Report
from tracestore.replay.history.fold import History
from tracestore.replay.history.holds import PastHolds, Span, direction
from tracestore.replay.history.orders import Orders
from tracestore.replay.history.polls import Dispute, poll_gap
from tracestore.replay.records.refusals import GATE
from tracestore.replay.values.amounts import EXACT, held, overlap
from tracestore.replay.values.pointers import value_at


class Executions:
    """One pass over the facts. It rebuilds no state but those that tell of a poll."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.holds = PastHolds()
        """What the orders of runs with `orders`, and polls, had pending at each commit."""
        self.orders = Orders(self.holds)
        self.reports: dict[str, Report] = {}
        """By the id of each outcome."""
        self.repeats: dict[str, str] = {}
        """For a commit, the unconfirmed order that it repeats."""
        self.disputes: dict[str, list[tuple[str, Dispute]]] = {}
        """For a poll, each pointer at which it found that a gap had lasted too long."""
        self.differing: list[StateFact] = []
        """The polls whose gaps were held against the fills of the minute before them."""
        self.commits: list[int] = []
        """The positions of the commits that act, refused ones included."""
        self._early: dict[str, list[OutcomeFact]] = {}
        watching = False  # From the first thing that can be pending, every record may bear on it.
        for fact in history.facts.values():
            watching = watching or fact.settings.orders or fact.id in history.polls
            if type(fact) is OutcomeFact:
                self._outcome(fact)
            elif isinstance(fact, CommitFact):
                self._commit(fact)
            elif watching:
                self._other(fact)
            if watching:
                self.holds.note(fact.position)

    def has_commit(self, after: int, before: int) -> bool:
        """Whether a commit acts between these two positions."""
        index = bisect_right(self.commits, after)
        return index < len(self.commits) and self.commits[index] < before

    @cached_property
    def proven(self) -> PastHolds:
        """What later fills prove that earlier orders had pending at each commit."""
        return PastHolds.of(self._proofs(), self.commits)

    def _proofs(self) -> Iterator[Span]:
        unproven: dict[tuple[str, str], Decimal] = {}
        for report in self.reports.values():
            order, fill = report.order, report.outcome
            if order is None or report.first or fill.amends:
                continue
            placed = self._history.facts[order.id].position
            if not self.has_commit(placed, fill.position):
                continue
            for pointer in order.planned.keys() & report.amounts.keys():
                # What a fill adds beyond its order is that fill's fault, and no later order's.
                room = unproven.get((order.id, pointer), order.planned[pointer])
                if share := overlap(room, report.amounts[pointer]):
                    unproven[order.id, pointer] = EXACT.subtract(room, share)
                    yield placed, fill.position, direction(pointer, share), order.id, share

    def _commit(self, commit: CommitFact) -> None:
        if commit.acts:
            self.commits.append(commit.position)
            self.holds.mark(commit.position)
            if earlier := self.orders.repeated_by(commit.effects):
                self.repeats[commit.id] = earlier.id
            if type(commit) is not RefusalFact:
                own = commit.id, commit.decision.id, commit.effects, commit.order_id
                self.orders.place(*own, commit.settings)
        for outcome in self._early.pop(commit.id, ()):
            self._take(outcome)

    def _outcome(self, outcome: OutcomeFact) -> None:
        commit = self._history.find(outcome.commit_id, CommitFact)
        if commit and commit.position > outcome.position:
            self._early.setdefault(commit.id, []).append(outcome)
        else:
            self._take(outcome)

    def _take(self, outcome: OutcomeFact) -> None:
        report = self.reports[outcome.id] = self.orders.read(outcome)
        self.orders.add(report)

    def _other(self, fact: Fact) -> None:
        if type(fact) is RequestFact and not fact.in_loop:
            self.orders.asked(fact.decision.id, fact.id, fact.tool)
        elif type(fact) is ResponseFact:
            if any(claim.shown for claim in fact.claims):
                self.holds.mark(fact.position)
            self.orders.replied(fact.request_id, answered=fact.is_answer)
        elif type(fact) is ValidationFact and fact.validator == GATE and not fact.passed:
            # The gate gave up on the commit's write, which then landed after all.
            if fact.settings.orders and (order := self.orders.all.get(fact.commit_id or "")):
                self.orders.close(order, fact.id)
        elif type(fact) is StateFact and fact.id in self._history.polls:
            self._poll(fact)

    def _poll(self, fact: StateFact) -> None:
        if (state := self._history.states.get(fact.version)) is None:
            return
        for pointer, polled in self._history.polls[fact.id]:
            if (value := held(value_at(state, pointer))) is not None:
                gap = poll_gap(Decimal(polled), value, fact.settings.slack(pointer))
                if gap:
                    self.differing.append(fact)
                if dispute := self.orders.polls.poll(fact.id, fact.at, pointer, gap):
                    self.disputes.setdefault(fact.id, []).append((pointer, dispute))
