"""Healthy trading raises no error and meets no refusal. The oracle says that it is healthy."""

import random

import pytest

from tests.adapters.broker import Broker
from tests.adapters.frameworks import EVERY_WAY, FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.adapters.test_incidents import without_needs
from tests.adapters.trading import approved, order, positions, refused, risk
from tests.simulator.oracle import Limit
from tests.simulator.venue import PRICES, Habits

pytestmark = pytest.mark.parametrize("enforce", [False, True], ids=["watching", "enforcing"])
every_way = pytest.mark.parametrize("way", EVERY_WAY, ids="-".join)


def healthy(desk, orders):
    report = desk.audit()
    assert [one.message for one in report.findings if one.severity == "error"] == []
    assert [one for one in desk.results if refused(one)] == []
    assert (len(desk.broker.sent), desk.broker.oracle.breaches) == (orders, [])
    return report


def time_out():
    raise TimeoutError("The broker timed out.")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_300_orders_on_four_symbols(trading, framework, enforce):
    """Conversations of five turns, run each way in turn, while reports lag and come twice."""
    broker, rng = Broker(habits=Habits(pace=2, ticks=3, lag=2, repeats=0.1)), random.Random(1)
    desk = trading(framework, broker=broker, enforce=enforce)

    def turn():
        """It reads again whatever concerns its orders. Other results go stale in its prompt."""
        symbols = rng.sample(sorted(PRICES), rng.choice([3, 4, 4]))[: 300 - len(broker.sent)]
        held = broker.venue.positions
        sizes = {s: rng.randint(1, 9) * (-1 if held[s] > 40 else 1) for s in symbols}
        if rng.random() < 0.3:
            broker.before["get_quote"].append(time_out)
            assert "timed out" in (yield call("get_quote", symbol=symbols[0]))[0]
        quotes = [call("get_quote", symbol=symbol) for symbol in symbols]
        checks = [risk(qty, symbol) for symbol, qty in sizes.items()]
        told = yield [*checks, positions(), *quotes, call("research", symbol=symbols[0])]
        assert all(map(approved, told[: len(checks)]))
        broker.venue.tick(symbols[0], broker.venue.prices[symbols[0]] * 1001 / 1000)
        if others := sorted(PRICES.keys() - symbols):
            broker.outside_fill(others[0], 1)
        desk.results += yield [order(qty, symbol) for symbol, qty in sizes.items()]
        # Somebody else's fill is reported before the next read, and our own may not be.
        broker.wait(rng.choice([3, 40] if others else [0.5, 1, 40]))

    modes, turns = FRAMEWORKS[framework].modes, 0
    while len(broker.sent) < 300:
        if turns % 5 == 0:
            desk.mode = modes[turns // 5 % len(modes)]
            agent = desk.agent()
        desk.server.play(turn())
        assert agent.turn() == "Done."
        assert next(filter(refused, desk.results), None) is None
        turns += 1
    broker.wait(120)
    report = healthy(desk, 300)
    assert [one.message for one in report.findings if one.severity == "warning"] == []
    assert sum(len(one.fills) for one in broker.venue.orders) > 300
    assert (desk.rec.current["positions"], desk.rec.orders()) == (broker.venue.positions, [])


@every_way
def test_an_order_in_slices(trading, way, enforce):
    def script():
        yield [positions(), risk(30)]
        for _ in range(3):
            desk.results += yield order(10)
            desk.broker.fill()

    desk = trading(*way, enforce=enforce, desk=without_needs())
    desk.agent(script()).turn()
    healthy(desk, 3)


@every_way
def test_slices_in_one_reply_that_fill_before_their_ids_are_known(trading, way, enforce):
    def script():
        yield [positions(), risk(30)]
        desk.results += yield [order(10), order(10), order(10)]

    desk = trading(*way, enforce=enforce)
    desk.broker.after["place_order"] += [desk.broker.fill] * 3
    desk.agent(script()).turn()
    healthy(desk, 3)
    assert (desk.rec.current["positions"], desk.rec.orders()) == ({"ACME": 90}, [])


@every_way
def test_a_basket(trading, way, enforce):
    def script():
        yield [positions(), *(risk(10, symbol) for symbol in PRICES)]
        for symbol in PRICES:
            desk.results += yield order(10, symbol)
            desk.broker.fill()

    desk = trading(*way, enforce=enforce)
    desk.agent(script()).turn()
    report = healthy(desk, 4)
    assert report.findings == []


@every_way
def test_a_lagging_stream_of_fills(trading, way, enforce):
    def script():
        yield from desk.buying(20)
        desk.broker.venue.disconnect()
        desk.broker.fill(15)
        yield "Bought."
        held, _ = yield [positions(), risk(10)]
        assert "75" in held
        desk.results += yield order(10)
        desk.broker.connect(desk.rec)
        yield risk(10)
        desk.broker.fill()
        desk.results += yield order(10)

    desk = trading(*way, enforce=enforce)
    agent = desk.agent(script())
    agent.turn()
    agent.turn()
    healthy(desk, 3)


@every_way
def test_a_timeout_whose_order_then_fills(trading, way, enforce):
    def script():
        yield from desk.buying(20)
        desk.broker.fill()
        yield from desk.buying(20)
        desk.broker.fill()

    desk = trading(*way, enforce=enforce)
    desk.broker.after["place_order"].append(time_out)
    desk.agent(script()).turn()
    healthy(desk, 2)
    assert (desk.rec.current["positions"], desk.rec.orders()) == ({"ACME": 100}, [])


@every_way
def test_an_order_that_was_not_placed_may_be_sent_again(trading, way, enforce):
    def no_funds():
        raise TimeoutError("Insufficient funds.")

    def script():
        yield from desk.buying(30)
        desk.results += yield order(30)

    desk = trading(*way, enforce=enforce)
    desk.broker.before["place_order"].append(no_funds)
    desk.agent(script()).turn()
    healthy(desk, 1)
    assert [one["status"] for one in desk.records("outcome")][:2] == ["rejected", "accepted"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("restart", [False, True], ids=["same process", "restarted"])
def test_an_earlier_turns_check_that_led_to_no_order(trading, framework, enforce, restart):
    def script():
        yield [positions(), risk(50)]
        yield "There is no room for 50."
        yield from desk.buying(5, reads=[positions()])

    desk = trading(framework, enforce=enforce, desk=without_needs())
    (agent := desk.agent(script())).turn()
    desk.broker.outside_fill("ACME", 12)
    if restart:
        desk.restart()
    desk.agent(saved=agent.saved).turn()
    healthy(desk, 1)


def test_an_earlier_turns_check_once_the_new_limit_has_been_read(trading, enforce):
    def get_limit() -> int:
        """The most that may be held."""
        return 90

    def script():
        yield risk(30)
        yield "There is room for 30."
        yield from desk.buying(25, reads=[positions(), call("get_limit")])

    listed = without_needs()
    listed["tools"]["get_limit"] = {"shows": {"": "/mandate/limits/0/max"}}
    desk = trading("pydantic_ai", enforce=enforce, desk=listed)
    (agent := desk.agent(script(), tools=[*desk.broker.tools(), get_limit])).turn()
    desk.broker.set_limits(Limit("position", -100, 90))
    agent.turn()
    healthy(desk, 1)
