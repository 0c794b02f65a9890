"""The rows of `orders`: what each commit that acts set out to do, and how far that got."""

from collections.abc import Iterator

from tracestore.analytics.columns import OrderRow, json_text
from tracestore.analytics.replayed import Replayed
from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact
from tracestore.replay.history.order import Order


def orders(agent: Replayed) -> Iterator[OrderRow]:
    links = agent.links
    for commit in agent.history.facts.values():
        if isinstance(commit, CommitFact) and commit.acts:
            order, fills = links.order(commit), links.fills_of(commit)
            status, end = _standing(agent, order, fills) if order else ("refused", None)
            build, model = agent.run(commit)
            yield OrderRow(
                *agent.place(commit),
                commit_id=commit.id,
                decision_id=commit.decision.id,
                order_id=order.order_id if order else commit.order_id,
                action_type=commit.action_type,
                status=status,
                promised=commit.settings.orders,
                effects=None if commit.effects is None else json_text(dict(commit.effects)),
                filled=json_text(links.filled(commit)),
                remaining=json_text(order.remaining() if order else {}),
                fills=sum(not fill.amends for fill in fills),
                closed_by=end.id if end else None,
                closed_ts=end.at if end else None,
                error_codes=agent.error_codes.get(commit.id, []),
                build=build,
                model=model,
            )


def _standing(agent: Replayed, order: Order, fills: list[OutcomeFact]) -> tuple[str, Fact | None]:
    """The order's status, and the record that ended it."""
    if close := agent.history.facts.get(order.closed_by or ""):
        if not isinstance(close, OutcomeFact):
            return "refused", close
        return "executed" if close.is_fill else close.status, close
    if fills and order.planned and not order.remaining():
        return "executed", fills[-1]
    if not order.settings.orders:
        return "unknown", None
    return "unconfirmed" if order.unconfirmed else "open", None
