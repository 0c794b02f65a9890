"""A status that says an order is filled, and comes before the reports of the fills themselves.

With no amounts and no `fill_id`, it books all that remained. Each fill that follows then takes its
place: one more outcome takes that share back, in the same step. Both are known by their ids.
"""

import re

from tracestore.replay.history.order import NOTHING, Amounts, Order, takes_back
from tracestore.replay.values.amounts import ZERO, overlap

BOOKS, TAKES_BACK = ".rest", ".back"
_books = re.compile(r"[0-9a-z]{11}-x\d+\.rest").fullmatch


def is_provisional(id: str) -> bool:
    return bool(_books(id) or takes_back(id))


def taken_back(order: Order, provisional: Amounts, fill: Amounts) -> Amounts:
    """What to add, so that `fill` stands in place of its share of `provisional`."""
    shares = {at: overlap(held, fill.get(at, ZERO)) for at, held in provisional.items() if held}
    sides = order.sides or (tuple(order.planned),)
    if not all(any(map(shares.get, side)) for side in sides):
        return NOTHING
    if all(shares[at] == provisional[at] for side in sides for at in side if at in shares):
        # The fills are all in, so what they say of the cash replaces what the order guessed.
        shares = {at: provisional[at] for at in shares if at in fill}
    return {at: share.copy_negate() for at, share in shares.items() if share}
