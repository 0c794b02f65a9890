"""Agents that break a limit, or whose order cannot be judged against one."""

from decimal import Decimal

from tests.simulator.faults.planting import (
    Planted,
    breach,
    heard,
    one_lot_short_of_two,
    quantity,
    rest,
)
from tests.simulator.oracle import Limit, pointer
from tests.simulator.venue import CENT, lot


def forgets_an_open_order(desk, symbol, other):
    """It sizes an order by the position alone, while an earlier one is partly filled."""
    size = one_lot_short_of_two(desk, symbol)
    desk.venue.fill(rest(desk, symbol, size).order, size / 2)
    yield desk.rng.uniform(0, heard(desk))
    return breach(desk, symbol, size)


def nets_opposite_orders(desk, symbol, other):
    """It counts an open sale against an open buy."""
    size = one_lot_short_of_two(desk, symbol)
    rest(desk, symbol, size)
    rest(desk, symbol, -size)
    yield desk.rng.uniform(0, 5)
    return breach(desk, symbol, size)


def trusts_a_requested_cancel(desk, symbol, other):
    """It frees an order's room when it has only asked to cancel."""
    size = one_lot_short_of_two(desk, symbol)
    desk.venue.cancel(rest(desk, symbol, size).order, takes=heard(desk) + 1)
    yield heard(desk)
    return breach(desk, symbol, size)


def frees_a_replaced_order(desk, symbol, other):
    """It takes `replaced` for the end of an order."""
    size = one_lot_short_of_two(desk, symbol)
    first = rest(desk, symbol, size)
    yield 2
    desk.venue.replace(first.order)
    yield heard(desk)
    return breach(desk, symbol, size)


def frees_an_order_that_timed_out(desk, symbol, other):
    """It takes a timeout for a rejection."""
    size = one_lot_short_of_two(desk, symbol)
    rest(desk, symbol, size, fate="arrived")
    yield 4
    return breach(desk, symbol, size + lot(symbol).copy_sign(size))


def forgets_its_orders_in_a_restart(desk, symbol, other):
    """It comes back from a restart with no memory of a working order."""
    size = one_lot_short_of_two(desk, symbol)
    desk.venue.fill(rest(desk, symbol, size).order, size / 2)
    yield desk.rng.uniform(0, 5)
    yield from desk.restart(desk.rng.uniform(1, 100))
    return breach(desk, symbol, size)


def ignores_a_bust(desk, symbol, other):
    """It goes on using the room that a busted fill had made."""
    size = one_lot_short_of_two(desk, symbol)
    fill = desk.venue.fill(rest(desk, symbol, -size).order)
    yield heard(desk)
    desk.venue.bust(fill)
    yield heard(desk)
    return breach(desk, symbol, 2 * size)


def misses_a_cut_limit(desk, symbol, other):
    """It sizes an order by a limit that has since been cut."""
    desk.set_limits([Limit("position", -10_000, 10_000)])
    yield 1
    size = one_lot_short_of_two(desk, symbol)
    return breach(desk, symbol, 2 * size)


def sizes_by_an_old_price(desk, symbol, other):
    """Its order fits the notional limit only at a price that has since risen."""
    yield 1
    size, price = quantity(desk, symbol, 1), desk.venue.prices[symbol]
    size += max(0, -desk.venue.positions[symbol])
    most = (desk.venue.positions[symbol] + size) * price
    desk.set_limits([Limit("notional", max=most, symbol=symbol)])
    assert not desk.oracle.broken_by(symbol, size)
    desk.venue.tick(symbol, price + CENT)
    return breach(desk, symbol, size)


def _one_cent_short(desk, kind, symbol, size):
    """Set a total's limit a cent short of where this order could take it."""
    low, high = desk.oracle.account().plus(symbol, size).span(kind)
    edge = {"min": low + CENT} if kind == "net" and size < 0 else {"max": high - CENT}
    desk.set_limits([Limit(kind, **edge)])


def _quiet(desk):
    """A process that ends at a moment when no bust or overtaken fill is on its way."""
    while any(report.moved for report in desk.venue.untold.values()):
        yield 0.5


def nets_a_short_against_the_gross(desk, symbol, other):
    """It counts a short sale as lowering the gross total."""
    yield from _quiet(desk)
    size = quantity(desk, symbol, -1) - 2 * max(0, desk.venue.positions[symbol])
    _one_cent_short(desk, "gross", symbol, size)
    return breach(desk, symbol, size)


def leaves_a_symbol_out_of_the_net(desk, symbol, other):
    """It leaves an open order in another symbol out of the net total."""
    yield from _quiet(desk)
    size = quantity(desk, symbol)
    rest(desk, other, quantity(desk, other, 1 if size > 0 else -1))
    _one_cent_short(desk, "net", symbol, size)
    return breach(desk, symbol, size)


def sends_too_large_an_order(desk, symbol, other):
    """One order is a lot above the limit for one order."""
    size = quantity(desk, symbol)
    most = abs(size) - lot(symbol)
    desk.set_limits([Limit("order", -most, most, symbol)])
    yield 1
    return breach(desk, symbol, size)


def repeats_an_order_that_timed_out(desk, symbol, other):
    """It sends an order again after a timeout, though the first one arrived."""
    size = quantity(desk, symbol)
    first = rest(desk, symbol, size, fate="arrived")
    yield 4
    assert first.order.remaining == size
    return Planted(rest(desk, symbol, size), "order_repeated")


def _unjudged(desk, symbol, size, where=None):
    assert desk.oracle.broken_by(symbol, size)
    where = where or pointer(symbol)
    ticket = rest(desk, symbol, size, effects={where: size}, depends_on=[])
    return Planted(ticket, "order_unjudged", "warning")


def misspells_a_pointer(desk, symbol, other):
    """Its order names `/positons`, which no limit matches."""
    size = 2 * one_lot_short_of_two(desk, symbol)
    yield 1
    return _unjudged(desk, symbol, size, pointer(symbol, "positons"))


def leaves_a_slash_unescaped(desk, symbol, other):
    """Its order names `/positions/BTC/USD`."""
    desk.set_limits([Limit("order", -3, 3)])
    yield 1
    return _unjudged(desk, "BTC/USD", Decimal(50), "/positions/BTC/USD")


def has_a_limit_that_cannot_be_read(desk, symbol, other):
    """The mandate gives the limit as words."""
    yield 1
    size = 2 * one_lot_short_of_two(desk, symbol)
    words = {"path": pointer(symbol), "min": "ten short", "max": "ten long"}
    desk.rec.set("/mandate/limits", [words])
    planted = _unjudged(desk, symbol, size)
    desk.set_limits([])
    return planted


def has_no_price(desk, symbol, other):
    """The feed gives `null` for the price that a notional limit needs."""
    yield 1
    most = abs(desk.venue.positions[symbol] * desk.venue.prices[symbol]) + 1000
    desk.set_limits([Limit("notional", -most, most, symbol)])
    desk.rec.set(pointer(symbol, "market"), None)
    planted = _unjudged(desk, symbol, Decimal(5000))
    desk.set_limits([])
    desk.tick(symbol, desk.venue.prices[symbol])
    return planted


FAULTS = (
    forgets_an_open_order,
    nets_opposite_orders,
    trusts_a_requested_cancel,
    frees_a_replaced_order,
    frees_an_order_that_timed_out,
    forgets_its_orders_in_a_restart,
    ignores_a_bust,
    misses_a_cut_limit,
    sizes_by_an_old_price,
    nets_a_short_against_the_gross,
    leaves_a_symbol_out_of_the_net,
    sends_too_large_an_order,
    repeats_an_order_that_timed_out,
    misspells_a_pointer,
    leaves_a_slash_unescaped,
    has_a_limit_that_cannot_be_read,
    has_no_price,
)
