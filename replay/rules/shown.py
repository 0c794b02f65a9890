"""Whether a value that a tool showed is still the state's, and the fills that explain a change."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from tracestore.replay.history.facts import CommitFact, Fact, RequestFact, ResponseFact, Shown
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import links_of
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import EXACT, ZERO, amount, held, overlap
from tracestore.replay.values.codec import Json, loads
from tracestore.replay.values.comparison import Change, diff
from tracestore.replay.values.pointers import MISSING, matches, moved, tokens, value_at

_MOST_FILLS = 200
"""So many of the latest fills at a pointer are looked through for those to name."""


def mismatches(
    history: History, claim: Shown, response: ResponseFact, request: RequestFact, now: Fact
) -> Iterator[Change]:
    """Each place at which `claim` is not current, with what it showed and what the state has."""
    if (state := history.states.get(now.current)) is None:
        return
    value = loads(claim.value)
    traded = [at for at, _ in now.effects or ()] if isinstance(now, CommitFact) else []
    for pointer in _pointers(claim, response, state, traded):
        actual = value_at(state, pointer)
        if actual is MISSING:
            is_holding = pointer in traded or now.settings.tolerance(pointer) is not None
            if not is_holding or type(value_at(state, pointer.rpartition("/")[0])) is not dict:
                continue
            actual = 0
        said, has = amount(value), amount(actual)
        if said is None or has is None:
            yield from (one for one in diff(value, actual, pointer) if _differs(one, claim))
        elif said != has and not _is_current(history, pointer, said, has, claim, request, now):
            yield Change(pointer, said, has)


def _pointers(claim: Shown, response: ResponseFact, state: Json, traded: list[str]) -> list[str]:
    """A pattern stands for the names that the answer left out: the order's own, or else all."""
    if "*" not in tokens(claim.pointer):
        return [claim.pointer]
    named = {one.shown.pointer for one in response.claims if one.shown}
    if traded:
        return [at for at in traded if at not in named and matches(claim.pointer, at, state)]
    return [at for at, _, _ in moved(claim.pointer, MISSING, state) if at not in named]


def _differs(change: Change, claim: Shown) -> bool:
    said, has = amount(change.before), amount(change.after)
    return said is None or has is None or EXACT.subtract(said, has).copy_abs() > claim.tolerance


def _is_current(
    history: History,
    pointer: str,
    said: Decimal,
    has: Decimal,
    claim: Shown,
    request: RequestFact,
    now: Fact,
) -> bool:
    slack, gap = max(claim.tolerance, now.settings.slack(pointer)), EXACT.subtract(said, has)
    if gap.copy_abs() <= slack:
        return True
    pending = [hold.total for hold in links_of(history).pending_at(now, pointer).values()]
    low, high = _sides(pending)
    low, high = EXACT.subtract(low, slack), EXACT.add(high, slack)
    if low <= gap <= high:
        return True
    own = own_fills(history, pointer, request, now)
    sold, bought = _sides(own)
    if said == held(value_at(history.states.get(request.bound), pointer)):
        return bool(own) and low <= EXACT.add(gap, EXACT.add(sold, bought)) <= high
    # The tool was ahead of the state, so it may already have shown any part of those fills.
    return EXACT.add(gap, bought) >= low and EXACT.add(gap, sold) <= high


def _sides(amounts: list[Decimal]) -> tuple[Decimal, Decimal]:
    """The sum of those below 0, and of those above."""
    below = above = ZERO
    for number in amounts:
        below, above = EXACT.add(below, min(number, ZERO)), EXACT.add(above, max(number, ZERO))
    return below, above


def own_fills(history: History, pointer: str, request: RequestFact, now: Fact) -> list[Decimal]:
    """What each fill of the orders that stand in a commit's prompt has added since `request`."""
    if not isinstance(now, CommitFact) or now.prompt is None or not now.prompt.orders:
        return []
    orders = filter(None, map(links_of(history).order_named, now.prompt.orders))
    return [
        Decimal(added)
        for order in orders
        for outcome, effects in order.fills_since(request.bound, request.at)
        if outcome.position < now.position
        for at, added in effects
        if at == pointer
    ]


def own_changes(
    history: History, pointers: tuple[str, ...], request: RequestFact, now: Fact
) -> tuple[str, ...]:
    """The places under `pointers` that have changed since `request` by its prompt's own fills."""
    before, after = history.states.get(request.bound), history.states.get(now.current)
    if before is None or after is None:
        return ()
    explained = []
    for pointer in pointers:
        for change in diff(value_at(before, pointer), value_at(after, pointer), pointer):
            was, has = held(change.before), held(change.after)
            if was is not None and has is not None:
                own = EXACT.add(*_sides(own_fills(history, change.path, request, now)))
                if EXACT.add(was, own) == has:
                    explained.append(change.path)
    return tuple(explained)


def mismatch_text(found: list[Change]) -> str:
    return listed(
        (
            f"it shows {shown(one.before)} at {one.path}, where the state has {shown(one.after)}"
            for one in found
        ),
        3,
    )


def fills_text(history: History, found: list[Change], request: RequestFact, now: CommitFact) -> str:
    """As in ", after fill F-1": the fills behind these changes. The live gate cannot name them."""
    links = links_of(history)
    if links.is_live:
        return ""
    own, names = set(now.prompt.orders if now.prompt else ()), list[str]()
    for change in found:
        was, has = held(change.before), held(change.after)
        left = ZERO if was is None or has is None else EXACT.subtract(has, was)
        since = []
        for report, added in islice(links.fills_before(change.path, now), _MOST_FILLS):
            outcome = report.outcome
            is_new = outcome.follows(request.bound, request.at)
            # A tool that answered from a cache has missed fills from before it was asked.
            if not is_new and not overlap(left, added):
                break
            history.looked_back.append((outcome.position, now.position))
            left = EXACT.subtract(left, added)
            if not (is_new and report.order and report.order.id in own):
                since.append(outcome.fill_id or outcome.id)
        else:
            if left and history.opening and change.path in history.opening.traded:
                history.looked_back.append((-1, now.position))
        names += reversed(since)
    names = list(dict.fromkeys(names))
    return f", after {'fill' if len(names) == 1 else 'fills'} {listed(names)}" if names else ""
