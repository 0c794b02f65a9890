"""What really came of an order that broke a limit, as far as the log holds it."""

from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from tracestore.replay.history.facts import CommitFact, OutcomeFact, RefusalFact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.exposure import Breach, Exposure, Unreadable
from tracestore.replay.rules.incidents import open_orders
from tracestore.replay.values.amounts import ZERO, totals


class Aftermath(NamedTuple):
    came_true: bool
    """Whether the log holds the very total that the breach foresaw."""
    ended: Decimal | None
    """The limit's measure in `state`, if that can be read."""
    state: StateFact | None
    """The state that books the last fill of this order, or of those that were open beside it."""
    fate: str
    """A clause on what became of the order."""
    blocked: bool = False
    lacking: tuple[str, ...] = ()
    """The fills behind the breach that `state` still does not hold."""


def aftermath(links: Links, commit: CommitFact, breach: Breach) -> Aftermath:
    meant = totals(commit.effects or ()).get(breach.pointer, ZERO)
    filled = links.filled(commit).get(breach.pointer)
    if breach.limit.per_order or filled is None:
        came_true = breach.limit.per_order and filled == meant
        blocked = links.execution(commit) == "blocked"
        return Aftermath(came_true, None, None, _fate(links, commit, meant, filled), blocked)
    fills = [
        fill for one in (commit, *open_orders(links, [breach])) for fill in links.fills_of(one)
    ]
    moving = (
        fill
        for fill in fills
        if breach.limit.total or breach.pointer in dict(links.effects_of(fill) or ())
    )
    bookings = [state for fill in moving if (state := links.booking(fill))]
    last, ended = max(bookings, key=lambda state: state.version, default=None), None
    if last and (state := links.history.states.get(last.version)) is not None:
        with suppress(Unreadable):
            ended = Exposure(state).measure(breach.limit, breach.pointer)
    fate = _fate(links, commit, meant, filled)
    fate += "" if last else ", but no state books that"
    came_true = ended == breach.total and filled == meant
    return Aftermath(came_true, ended, last, fate, lacking=_lacking(links, breach, last))


def _lacking(links: Links, breach: Breach, state: StateFact | None) -> tuple[str, ...]:
    """Only those that the audit finds overdue. A state may show others without naming them."""
    lacking = []
    for id in breach.sources("unbooked") if state else ():
        fill = links.history.find(id, OutcomeFact)
        if fill and state and id in links.lag.overdue:
            booking = links.booking(fill)
            if booking is None or booking.version > state.version:
                lacking.append(id)
    return tuple(lacking)


def _fate(links: Links, commit: CommitFact, meant: Decimal, filled: Decimal | None) -> str:
    if type(commit) is RefusalFact:
        return "the gate refused the order"
    if filled == meant:
        return "the order was filled"
    if filled is not None:
        return f"the order was filled for {filled:f} of {meant:f}"
    if (execution := links.execution(commit)) == "blocked":
        return "the order was blocked"
    if execution == "executed":
        return "the log does not say for how much the order was filled"
    if (order := links.order(commit)) and order.unconfirmed:
        return "the order's sending was never confirmed, so it may be live"
    if any(isinstance(fact, OutcomeFact) for fact in links.following(commit)):
        return "the order was accepted, and is still open where the log ends"
    return "the log has no outcome for the order"
