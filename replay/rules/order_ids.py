"""The signs that a desk's `order_id` points to no id, or to another than its feed reports."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import takewhile
from typing import Any

from tracestore.replay.history.facts import CommitFact, Effects, OutcomeFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.covered import Covered


def note_order_ids(
    links: Links, outcome: OutcomeFact, seen: Covered, gaps: Mapping[str, dict[Any, None]]
) -> None:
    """An adapter's own outcome names its commit, and a feed's names only the order's id."""
    commit = links.history.find(outcome.commit_id, CommitFact)
    if commit and commit.prompt and not outcome.is_fill:
        if outcome.status == "unconfirmed" and _has_returned(links.history, commit, outcome):
            gaps["unread_order_id"][commit.action_type] = None
        elif outcome.status == "accepted" and outcome.order_id is not None:
            seen.awaited = _directions(commit.effects)
    elif outcome.order_id is not None and not seen.has_joined:
        if (report := links.report(outcome)).order is not None:
            seen.has_joined = report.certain
        elif outcome.is_fill and not set(seen.awaited).isdisjoint(_directions(outcome.effects)):
            gaps["unknown_order_id"][outcome.id] = None


def _has_returned(history: History, commit: CommitFact, outcome: OutcomeFact) -> bool:
    """Whether the order's tool gave a result and no error. Calls at one moment must all have."""
    since = takewhile(
        lambda one: one.position > commit.position, reversed(commit.decision.requests)
    )
    replies = [
        reply.is_answer
        for request in since
        if request.tool == commit.action_type
        for reply in history.deliveries.get(request.id, ())
        if reply.position < outcome.position
    ]
    return bool(replies) and all(replies)


def _directions(effects: Effects | None) -> list[tuple[str, bool]]:
    return [(pointer, Decimal(added) > 0) for pointer, added in effects or ()]
