"""What was pending beside an order, in words."""

from collections.abc import Iterator, Sequence

from tracestore.replay.history.holds import Hold, Key, Lane
from tracestore.replay.text.wording import counted
from tracestore.replay.values.amounts import EXACT

_MOST_HOLDS = 6


def pending_text(holds: Sequence[tuple[Key, Hold]], *, places: bool, past: bool) -> list[str]:
    """A clause on each order, fill and poll. With `places`, each names its pointer."""
    clauses: list[str] = []
    for (pointer, lane), hold in holds[:_MOST_HOLDS]:
        clauses += _hold_text(lane, hold, f" at {pointer}" if places else "", past)
    if (more := len(holds) - _MOST_HOLDS) > 0:
        clauses.append(f"more {'was' if past else 'is'} pending at {counted(more, 'other place')}")
    return clauses


def _hold_text(lane: Lane, hold: Hold, place: str, past: bool) -> Iterator[str]:
    rest, (be, show, have) = (
        hold.total,
        ("was", "showed", "had") if past else ("is", "shows", "has"),
    )
    for id, share in hold.first:
        rest = EXACT.subtract(rest, share)
        if lane == "unbooked":
            yield f"fill {id} of {share:+f}{place} {be} not booked"
        elif lane == "polled":
            yield f"the venue {show} {share:+f}{place} beyond the state (poll {id})"
        else:
            yield f"order {id} still {have} {share:f} open{place}"
    if more := hold.sources - len(hold.first):
        noun = "other unbooked fill" if lane == "unbooked" else "other open order"
        yield f"{rest:f}{place} {be} in {counted(more, noun)}"
