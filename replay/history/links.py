"""The links from a commit to its validations and outcomes, and from fills to the states."""

from bisect import bisect_left
from decimal import Decimal
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Literal, TypeAlias

from tracestore.replay.history.facts import (
    CommitFact,
    Effects,
    OutcomeFact,
    StateFact,
    ValidationFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.values.amounts import EXACT, ZERO

Execution: TypeAlias = Literal["executed", "unknown", "blocked", "no_action"]
"""What became of a commit's action, worst first. `unknown` means that no outcome says."""

_FillKey: TypeAlias = str | tuple[str, str | None]
_POSITION = attrgetter("position")


def _fill_key(fill: OutcomeFact) -> _FillKey:
    """Shared by two fills exactly when they are the same fill."""
    return fill.id if fill.fill_id is None else (fill.fill_id, fill.decision_id)


class Links:
    """Indexes over a history that has all its records. Each is made when first asked for."""

    def __init__(self, history: History) -> None:
        self.history = history

    def commit_of(self, fact: ValidationFact | OutcomeFact) -> CommitFact | None:
        """The commit that a validation or an outcome belongs to."""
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
        if commit.effects == ():
            return "no_action"
        stopped = outcomes or self.objections(commit, len(self.history.facts))
        return "blocked" if stopped else "unknown"

    def first_report(self, fill: OutcomeFact) -> OutcomeFact:
        """The earliest outcome that is the same fill."""
        return self._first_reports.get(_fill_key(fill), fill) if self._first_reports else fill

    def effects_of(self, fill: OutcomeFact) -> Effects | None:
        """What `fill` added, or None if that is not known."""
        if fill.effects is not None or fill.status != "executed":
            return fill.effects
        commit = self.commit_of(fill)
        return commit.effects if commit else None

    def filled(self, commit: CommitFact) -> dict[str, Decimal]:
        """What the fills of `commit` are known to have added, counting each fill once."""
        totals: dict[str, Decimal] = {}
        for fill in self.following(commit):
            if isinstance(fill, OutcomeFact) and fill.is_fill and self.first_report(fill) is fill:
                for pointer, added in self.effects_of(fill) or ():
                    totals[pointer] = EXACT.add(totals.get(pointer, ZERO), Decimal(added))
        return totals

    def named_fills(self, state: StateFact) -> list[OutcomeFact]:
        named = map(self.history.facts.get, state.outcome_ids)
        return [fact for fact in named if type(fact) is OutcomeFact and fact.is_fill]

    def booking(self, fill: OutcomeFact) -> StateFact | None:
        """The state that books `fill`: the lowest version to name it, or the same fill."""
        return self._bookings.get(self.first_report(fill).id)

    def booked(self, state: StateFact) -> list[OutcomeFact]:
        """The fills that `state` books, each once."""
        fills: dict[_FillKey, OutcomeFact] = {}
        for fill in self.named_fills(state):
            if self.booking(fill) is state:
                fills.setdefault(_fill_key(fill), fill)
        return list(fills.values())

    def booked_effects(self, state: StateFact) -> Effects | None:
        """The effects of all the fills that `state` books, or None if any is not known."""
        if not state.outcome_ids:
            return ()
        each = [self.effects_of(fill) for fill in self.booked(state)]
        return None if None in each else tuple(effect for some in each for effect in some or ())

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
    def _first_reports(self) -> dict[_FillKey, OutcomeFact]:
        """Only for the fills that were reported more than once."""
        first: dict[_FillKey, OutcomeFact] = {}
        repeated = {}
        for fact in self.history.facts.values():
            if type(fact) is OutcomeFact and fact.fill_id is not None and fact.is_fill:
                key = _fill_key(fact)
                if first.setdefault(key, fact) is not fact:
                    repeated[key] = first[key]
        return repeated

    @cached_property
    def _bookings(self) -> dict[str, StateFact]:
        bookings: dict[str, StateFact] = {}
        for state in self.history.states.facts.values():
            for fill in self.named_fills(state) if state.outcome_ids else ():
                id = self.first_report(fill).id
                if id not in bookings or state.version < bookings[id].version:
                    bookings[id] = state
        return bookings
