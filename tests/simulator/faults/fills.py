"""Desks whose fills do not match their orders, or whose books do not match the venue's."""

from tests.simulator.faults.planting import Planted, heard, quantity, rest
from tests.simulator.oracle import pointer
from tests.simulator.venue import FILLS, lot
from tracestore import Store


def missend(desk, symbol, size, sent_symbol, sent_size):
    """Commit to one order, and send another under its name. Returns the venue's order."""
    with desk.rec.decision() as decision:
        ticket = desk.commit(decision, symbol, size)
    ticket.order = desk.venue.submit(sent_symbol, sent_size, ticket.client_id, resting=True)
    desk.look_up(ticket)
    return ticket.order


def fill_recorded(desk, order, size=None):
    """A process that fills an order, and returns the id of the outcome that records it."""
    desk.venue.fill(order, size)
    number = desk.venue.reports[-1].number
    yield heard(desk)
    return desk.outcome_ids[number]


def miswire(desk, symbol, change):
    """From now on the recorder gets the calls `change(call)` for each fill in this symbol."""

    def calls(report, calls):
        wrong = report.symbol == symbol and report.status in FILLS
        return [each for call in calls for each in change(call)] if wrong else calls

    desk.miswiring = calls


def sends_more_than_it_committed(desk, symbol, other):
    """The order that goes out is a lot larger than the one that was checked."""
    size = quantity(desk, symbol)
    order = missend(desk, symbol, size, symbol, size + lot(symbol).copy_sign(size))
    yield from fill_recorded(desk, order, size / 2)
    return Planted((yield from fill_recorded(desk, order)), "fill_mismatch")


def sends_the_wrong_side(desk, symbol, other):
    """A buy goes out as a sale."""
    size = quantity(desk, symbol)
    order = missend(desk, symbol, size, symbol, -size)
    return Planted((yield from fill_recorded(desk, order)), "fill_mismatch")


def sends_the_wrong_symbol(desk, symbol, other):
    """The order goes out in another symbol."""
    size = quantity(desk, symbol)
    order = missend(desk, symbol, size, other, size)
    return Planted((yield from fill_recorded(desk, order)), "fill_mismatch")


def retries_below_the_recorder(desk, symbol, other):
    """The HTTP client sends one order twice, and both are filled."""
    size = quantity(desk, symbol)
    first = missend(desk, symbol, size, symbol, size)
    second = desk.venue.submit(symbol, size, first.client_id, resting=True)
    desk.rec.fill(
        desk.blotter.tickets[first.client_id].commit_id, order_id=second.id, status="accepted"
    )
    yield from fill_recorded(desk, first)
    return Planted((yield from fill_recorded(desk, second)), "fill_mismatch")


def sends_what_its_validator_failed(desk, symbol, other):
    """The desk's own check fails an order, which goes out all the same."""
    ticket = rest(desk, symbol, quantity(desk, symbol))
    desk.rec.validate(ticket.commit_id, "fail", validator="compliance")
    yield 2
    fill, code = (yield from fill_recorded(desk, ticket.order)), "rejected_action_executed"
    return Planted(fill, code, consequences=(code,))  # Its fee may be an outcome of its own.


def closes_an_order_that_still_works(desk, symbol, other):
    """It records its own request to cancel as the cancel, and the order is then filled."""
    ticket = rest(desk, symbol, quantity(desk, symbol))
    yield 2
    desk.rec.fill(ticket.commit_id, status="cancelled")
    return Planted((yield from fill_recorded(desk, ticket.order)), "fill_after_close", "warning")


def abandons_an_order(desk, symbol, other):
    """An order is left at the venue for more than a day, and nothing is ever heard of it."""
    with desk.rec.decision() as decision:
        ticket = desk.commit(decision, symbol, quantity(desk, symbol))
    ticket.answered = True
    yield from desk.overnight(25 * 3600)
    desk.tick(symbol, desk.venue.prices[symbol] + 1)
    desk.tick(symbol, desk.venue.prices[symbol])
    return Planted(ticket, "order_overdue", "warning")


def books_a_fill_by_hand_as_well(desk, symbol, other):
    """It writes a polled position into the state, and then books the fill that the poll showed."""
    size, desk.polling = quantity(desk, symbol), False
    order = rest(desk, symbol, size).order
    yield 25
    desk.venue.fill(order)
    version = desk.rec.set(pointer(symbol), desk.venue.positions[symbol])
    yield heard(desk) + 60
    assert desk.recorded()[symbol] == desk.venue.positions[symbol] + size
    return Planted(version, "unreconciled_change")


def never_books_a_fill(desk, symbol, other):
    """A drop copy logs a fill, which the agent's state never gets."""
    size, desk.polling = quantity(desk, symbol), False
    yield 25
    miswire(desk, symbol, lambda call: [])
    fill = desk.venue.fill(desk.venue.submit(symbol, size, resting=True))
    outcome = {"kind": "outcome", "agent": desk.rec.agent, "id": "drop-copy", "status": "executed"}
    outcome |= {"at": desk.timeline.time(), "fill_id": fill.id, "effects": {pointer(symbol): size}}
    with Store(desk.path) as store:
        store.append([outcome])
    yield 61
    desk.tick(symbol, desk.venue.prices[symbol] + 1)
    return Planted("drop-copy", "fill_not_booked")


def loses_a_fill(desk, symbol, other):
    """The stream drops a fill, and only the polls show it."""
    size, desk.polling = quantity(desk, symbol), True
    miswire(desk, symbol, lambda call: [])
    order = rest(desk, symbol, size).order
    desk.venue.fill(order, size / 2)
    desk.venue.cancel(order)
    lost_at = desk.timeline.time()
    yield 180
    assert desk.recorded()[symbol] != desk.venue.positions[symbol]
    return Planted(lost_at, "poll_disagrees", consequences=("poll_disagrees",))


def gets_one_fill_with_two_amounts(desk, symbol, other):
    """The feed sends a fill again under its id, with another quantity."""
    size = quantity(desk, symbol)
    order = rest(desk, symbol, size).order
    yield 2
    desk.venue.fill(order, size / 2)
    report = desk.venue.reports[-1]
    yield heard(desk)
    [call, *_] = desk.wiring.calls(report, desk.blotter.tickets[order.client_id].commit_id)
    call["effects"][pointer(symbol)] = size
    sent_at = desk.timeline.time()
    desk.rec.fill(**call)
    return Planted(sent_at, "duplicate_fill", "warning")


def drops_the_ids_of_fills(desk, symbol, other):
    """The feed gives every fill the id "", so a fill that is sent again is booked again."""
    size, desk.polling = quantity(desk, symbol), False
    ticket = rest(desk, symbol, size)
    yield 25
    miswire(desk, symbol, lambda call: [])
    desk.venue.fill(ticket.order)
    [call, *_] = desk.wiring.calls(desk.venue.reports[-1], ticket.commit_id)
    desk.rec.fill(**call | {"fill_id": ""})
    yield 1
    return Planted(desk.rec.fill(**call | {"fill_id": ""}), "fill_mismatch")


FAULTS = (
    sends_more_than_it_committed,
    sends_the_wrong_side,
    sends_the_wrong_symbol,
    retries_below_the_recorder,
    sends_what_its_validator_failed,
    closes_an_order_that_still_works,
    abandons_an_order,
    books_a_fill_by_hand_as_well,
    never_books_a_fill,
    loses_a_fill,
    gets_one_fill_with_two_amounts,
    drops_the_ids_of_fills,
)
