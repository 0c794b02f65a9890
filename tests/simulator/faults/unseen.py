"""Faults that really happen and get no error, because the log cannot show them.

docs/accuracy.md lists each of these. One that comes to be found belongs among the other faults.
"""

from dataclasses import replace

from tests.simulator.faults.evidence import act, ask_risk
from tests.simulator.faults.fills import missend, miswire
from tests.simulator.faults.planting import (
    Planted,
    heard,
    move,
    one_lot_short_of_two,
    quantity,
    rest,
)
from tests.simulator.oracle import Limit, pointer


def _unseen_breach(desk, symbol, size):
    assert desk.oracle.broken_by(symbol, size)
    return Planted(rest(desk, symbol, size))


def orders_twice_within_the_limit(desk, symbol, other):
    """It forgets an order that the venue acknowledged, and places it again."""
    size = quantity(desk, symbol)
    rest(desk, symbol, size)
    yield 2
    return Planted(rest(desk, symbol, size))


def retries_with_another_size(desk, symbol, other):
    """After a timeout it orders again, with a quantity that it has worked out anew."""
    size = quantity(desk, symbol)
    rest(desk, symbol, size, fate="arrived")
    yield 4
    return Planted(rest(desk, symbol, size / 2))


def reads_a_cache_that_says_nothing(desk, symbol, other):
    """A tool answers from before the last fill, with no time and no version."""
    held = desk.venue.positions[symbol]
    yield from move(desk, symbol)
    with desk.rec.decision() as decision:
        ask_risk(decision, symbol).deliver({"held": held})
        return act(desk, decision, symbol)


def names_the_wrong_dependency(desk, symbol, other):
    """An answer about one position is said to depend on another."""
    with desk.rec.decision() as decision:
        call = decision.request("risk_check", {"symbol": symbol}, depends_on=[pointer(other)])
        call.deliver({"held": desk.venue.positions[symbol]})
        yield from move(desk, symbol)
        return act(desk, decision, symbol)


def shares_the_account_with_a_stranger(desk, symbol, other):
    """An order from outside the recorder is working, and the two together break the limit."""
    size = one_lot_short_of_two(desk, symbol)
    desk.venue.submit(symbol, size, resting=True)
    yield 1
    return _unseen_breach(desk, symbol, size)


def sends_more_and_is_not_filled(desk, symbol, other):
    """A larger order goes out than was checked. It breaks the limit, and is never filled."""
    size = one_lot_short_of_two(desk, symbol)
    assert desk.oracle.broken_by(symbol, 2 * size)
    order = missend(desk, symbol, size, symbol, 2 * size)
    yield 1
    return Planted(desk.blotter.tickets[order.client_id])


def has_a_frozen_price_feed(desk, symbol, other):
    """The state's price stands still while the real one doubles."""
    yield 1
    size = quantity(desk, symbol, 1) + max(0, -desk.venue.positions[symbol])
    most = (desk.venue.positions[symbol] + size) * desk.venue.prices[symbol]
    desk.set_limits([Limit("notional", max=most, symbol=symbol)])
    desk.venue.prices[symbol] *= 2
    planted = _unseen_breach(desk, symbol, size)
    desk.set_limits([])
    return planted


def orders_while_a_bust_is_on_its_way(desk, symbol, other):
    """It uses the room that a fill made, which the venue has busted and not yet reported."""
    size = one_lot_short_of_two(desk, symbol)
    fill = desk.venue.fill(rest(desk, symbol, -size).order)
    yield heard(desk) + 25
    desk.venue.bust(fill)
    return _unseen_breach(desk, symbol, 2 * size)


def orders_after_a_cancel_that_overtook_a_fill(desk, symbol, other):
    """The venue reports a cancel before the last fill, and the agent uses the order's room."""
    size, habits, desk.polling = one_lot_short_of_two(desk, symbol), desk.venue.habits, False
    order = rest(desk, symbol, size).order
    yield heard(desk) + 25
    desk.venue.habits = replace(habits, lag=30)
    desk.venue.fill(order, size / 2)
    desk.venue.habits = replace(habits, lag=0, overtakes=1)
    desk.venue.close(order, "canceled")
    desk.venue.habits = habits
    yield 0
    return _unseen_breach(desk, symbol, size * 3 / 2)


def loses_a_fill_and_never_polls(desk, symbol, other):
    """The stream drops a fill of an order that is then cancelled, and nothing polls the venue."""
    size, desk.polling = one_lot_short_of_two(desk, symbol), False
    yield 25
    miswire(desk, symbol, lambda call: [])
    order = rest(desk, symbol, size).order
    desk.venue.fill(order, size / 2)
    desk.venue.cancel(order)
    yield heard(desk)
    return _unseen_breach(desk, symbol, size * 3 / 2)


def is_filled_at_a_bad_price(desk, symbol, other):
    """A fill costs ten times what the order expected."""
    order = rest(desk, symbol, quantity(desk, symbol, 1)).order
    price = desk.venue.prices[symbol]
    desk.venue.prices[symbol] *= 10
    assert desk.venue.fill(order).price > 9 * price
    desk.venue.prices[symbol] = price
    yield heard(desk)
    return Planted(desk.blotter.tickets[order.client_id])


UNSEEN = (
    orders_twice_within_the_limit,
    retries_with_another_size,
    reads_a_cache_that_says_nothing,
    names_the_wrong_dependency,
    shares_the_account_with_a_stranger,
    sends_more_and_is_not_filled,
    has_a_frozen_price_feed,
    orders_while_a_bust_is_on_its_way,
    orders_after_a_cancel_that_overtook_a_fill,
    loses_a_fill_and_never_polls,
    is_filled_at_a_bad_price,
)
