"""Why the gate cannot judge an order, where an erasure has left markers in the books."""

from collections.abc import Iterable

from tracestore.replay.history.mandate import MEMBERS, stated_limits
from tracestore.replay.history.orders import Orders
from tracestore.replay.records.erased import has_marker, is_marker
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import child, member, tokens, value_at

_SET_AGAIN = "Set the right values again with rec.state or rec.set."


def erased_doubt(state: Json, orders: Orders, pointers: Iterable[str]) -> str | None:
    """A sentence if a limit, a position or an open order that may bear on `pointers` is erased."""
    limits = stated_limits(state)
    for limit in limits if type(limits) is list else ():
        if is_marker(limit) or has_marker([member(limit, name) for name in _stated(limit)]):
            return f"A part of a limit was erased from the store. {_SET_AGAIN}"
    for pointer in pointers:
        if (place := _erased_on_the_way(state, pointer)) is not None:
            return (
                f"A key or a value at {place or 'the top of the state'} was erased from the store, "
                f"so the position at {pointer} may be wrong. {_SET_AGAIN}"
            )
    for order in orders.open():
        if order.settings.orders and has_marker([*order.planned]):
            return f"What the open order {order.id} trades was erased from the store."
    return None


def _stated(limit: Json) -> list[str]:
    return [name for name in MEMBERS if type(limit) is dict and name in limit]


def _erased_on_the_way(state: Json, pointer: str) -> str | None:
    """An erased key may have been the very step that `pointer` takes there."""
    place = ""
    for step in tokens(pointer):
        value = value_at(state, place)
        if is_marker(value) or (type(value) is dict and any(map(is_marker, value))):
            return place
        place = child(place, step)
    return place if is_marker(value_at(state, place)) else None
