"""What the tracker of orders needs of each record that bears on an order."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from tracestore.recorder import fill_ids
from tracestore.recorder.numbers import RestoredDecimal
from tracestore.replay.history.extracts import outcome_fact
from tracestore.replay.history.facts import Effects, OutcomeFact, Settings
from tracestore.replay.history.polls import poll_gap
from tracestore.replay.records.models import Decision, Outcome, State
from tracestore.replay.values.amounts import held
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import value_at


class Placed(NamedTuple):
    """A commit that acts."""

    id: str
    decision_id: str
    effects: Effects | None
    order_id: str | None
    settings: Settings
    at: datetime
    given: Mapping[str, Any]
    """Its effects in the types that the agent used."""


class Reported(NamedTuple):
    """An outcome. Its `fill_id` is that id's key, which redaction cannot change."""

    id: str
    outcome: OutcomeFact


class Withdrawn(NamedTuple):
    """The gate's verdict on a commit that was recorded, and that the agent did not act on."""

    id: str
    commit_id: str


class Asked(NamedTuple):
    """A decision's first request after an order, which may be what sends it."""

    id: str
    decision_id: str
    tool: str


class Replied(NamedTuple):
    """A response to such a request."""

    id: str
    request_id: str
    answered: bool


class Polled(NamedTuple):
    """A poll, with how much more the venue held than the state at each pointer."""

    id: str
    at: datetime
    gaps: Mapping[str, Decimal]
    restored: bool = False
    """Whether the gaps are as a tracker had them, and not as the poll gave them."""


Entry: TypeAlias = Placed | Reported | Withdrawn | Asked | Replied | Polled


def placed(
    commit: Decision, settings: Settings, given: Mapping[str, Any] | None = None
) -> Placed | None:
    """None for a commit that does not act."""
    action = commit.action
    if action is None or action.effects == {}:
        return None
    effects = None if action.effects is None else tuple(action.effects.items())
    own = commit.id, commit.decision_id, effects, action.order_id or None
    given = given or {
        at: RestoredDecimal(n) if type(n) is Decimal else n for at, n in effects or ()
    }
    return Placed(*own, settings, commit.at, given)


def reported(
    outcome: Outcome, settings: Settings, key: str | None = None, current: int | None = None
) -> Reported:
    """Pass `key` if it is known better than the record says it, and the `current` version at it."""
    fact = outcome_fact(outcome, settings)
    fact.current = current
    key = key or next(iter(fill_ids.keys_in(outcome.id)), None)
    fact.fill_id = key or (fill_ids.fill_key(fact.fill_id) if fact.fill_id else None)
    return Reported(outcome.id, fact)


def polled(poll: State, state: Json, settings: Settings) -> Polled:
    """`state` is what the poll's own version comes to."""
    gaps = {}
    for pointer, said in (poll.polled or {}).items():
        if (value := held(value_at(state, pointer))) is not None:
            gaps[pointer] = poll_gap(Decimal(said), value, settings.slack(pointer))
    return Polled(poll.id, poll.clock_at or poll.at, gaps)
