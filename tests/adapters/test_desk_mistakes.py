"""A desk that is valid, and does not fit the agent. None of its mistakes may pass in silence."""

import pytest

from tests.adapters.broker import Broker
from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.adapters.trading import order, positions, refused
from tests.replay.desk.example import written
from tracestore.replay.desk.guesses import entry_meant_for
from tracestore.replay.desk.parsing import parse_desk

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
ORDER = {"effects": {"/positions/{symbol}": "{qty}"}}


def renamed(old, new):
    desk = written()
    desk["tools"][new] = desk["tools"].pop(old)
    return desk


def warnings(caplog):
    return [one.getMessage() for one in caplog.records if one.name == "tracestore"]


def trade(desk, times=2):
    for _ in range(times):
        desk.agent(desk.buying(10)).turn()
        desk.broker.fill()


@every_framework
@pytest.mark.parametrize("enforce", [False, True], ids=["watching", "enforcing"])
def test_a_misspelt_order_is_refused_only_with_enforce(trading, caplog, framework, enforce):
    desk = trading(framework, enforce=enforce, desk=renamed("place_order", "place_ordr"))
    trade(desk)
    [warning] = warnings(caplog)
    assert "`place_ordr`, which this agent does not have" in warning
    assert len(desk.broker.sent) == (0 if enforce else 2)
    assert [refused(one) and "place_ordr" in one for one in desk.results] == [enforce] * 2
    blocked = [one for one in desk.audit().incidents if one.execution == "blocked"]
    assert len(blocked) == (2 if enforce else 0)


@every_framework
def test_a_misspelt_order_is_refused_when_approved_after_a_restart(trading, framework):
    desk = trading(framework, enforce=True, desk=renamed("place_order", "submit_order"))
    (agent := desk.agent(desk.buying(10), approve=["place_order"])).turn()
    desk.restart()
    desk.agent(approve=["place_order"], saved=agent.saved).turn(None)
    assert (desk.broker.sent, [*map(refused, desk.results)]) == ([], [True])


@every_framework
def test_agents_with_different_tools_share_a_desk(trading, caplog, framework):
    def cancel_order(symbol: str, qty: float) -> str:
        """Cancel."""
        return "Cancelled."

    def replace_order(symbol: str, qty: float) -> str:
        """Replace."""
        return "Replaced."

    def script(*calls):
        for one in calls:
            desk.results += yield one

    desk = trading(framework, enforce=True, desk=written(place_order=ORDER))
    cancel, replace = (
        call(f"{verb}_order", symbol="ACME", qty=1) for verb in ("cancel", "replace")
    )
    desk.agent(script(positions(), cancel), tools=[desk.broker.tools()[0], cancel_order]).turn()
    assert warnings(caplog) == []
    desk.agent(script(order(1), replace), tools=[*desk.broker.tools(), replace_order]).turn()
    assert desk.results[1::2] == ["Cancelled.", "Replaced."]
    assert desk.broker.sent == [("ACME", 1)]
    [warning] = warnings(caplog)
    assert "'replace_order', which looks like an order" in warning


def test_a_misspelt_read_still_runs_and_is_warned_of(trading, caplog):
    trade(desk := trading("langchain", enforce=True, desk=renamed("get_positions", "get_position")))
    [warning] = warnings(caplog)
    assert "`get_position`, which this agent does not have" in warning
    assert len(desk.broker.sent) == 2


@every_framework
def test_an_order_id_that_is_not_in_the_output(trading, caplog, framework):
    trade(desk := trading(framework, desk=written(place_order=ORDER | {"order_id": "/id"})))
    [warning] = warnings(caplog)
    assert "`tools.place_order.order_id` is '/id'" in warning
    assert "(place_order)" in desk.unchecked()["unread_order_id"]


def test_an_order_id_that_names_no_argument(trading, caplog):
    trade(trading("langchain", desk=written(place_order=ORDER | {"order_id": "{client_id}"})))
    [warning] = warnings(caplog)
    assert "'{client_id}'" in warning


def test_an_order_id_that_is_not_the_feeds(trading):
    trade(desk := trading("langchain", desk=written(place_order=ORDER | {"order_id": "{symbol}"})))
    assert "2 fills" in desk.unchecked()["unknown_order_id"]


@every_framework
def test_a_timeout_and_other_peoples_fills_are_no_mistakes(trading, caplog, framework):
    def time_out():
        raise TimeoutError("The broker timed out.")

    desk = trading(framework)
    desk.broker.after["place_order"].append(time_out)
    trade(desk, 1)
    desk.agent(desk.buying(5)).turn()
    desk.broker.outside_fill("ACME", 5)
    desk.broker.fill()
    assert (warnings(caplog), [*desk.unchecked()]) == ([], ["unclosed_run"])


@pytest.mark.parametrize("held", [{"ACME": 60}, {"ACME": 0}], ids=["holding", "flat"])
def test_a_wrong_target_of_shows_is_not_blamed_on_depends_on(trading, caplog, held):
    wrong = written(
        get_positions={"shows": {"/positions/*": "/position/*"}},
        risk_check={"depends_on": ["/holdings/{symbol}"]},
    )
    desk = trading("pydantic_ai", desk=wrong, broker=Broker(positions=held))
    desk.agent(desk.buying(10)).turn()
    said = desk.unchecked()
    assert "(/position" in said["unmatched_shows"]
    assert "(/holdings/ACME)" in said["unmatched_dependency"]
    [warning] = warnings(caplog)
    assert "`tools.get_positions.shows` points to /position," in warning


def test_a_target_of_shows_inside_a_plain_value(trading, caplog):
    wrong = written(get_positions={"shows": {"/positions/*": "/positions/*/qty"}})
    trade(trading("pydantic_ai", desk=wrong), 1)
    [warning] = warnings(caplog)
    assert "points to /positions/*/qty," in warning


@pytest.mark.parametrize(
    ("listed", "called", "arguments", "is_meant"),
    [
        ("chek_and_place_order", "check_and_place_order", "symbol qty", True),
        ("place_ordr", "place_order", "ticker lots", True),
        ("place_order", "place_stock_order", "symbol qty", True),
        ("place_order", "can_place_order", "symbol qty", False),
        ("set_position", "get_position", "symbol", False),
        ("place_order", "estimate_order_cost", "symbol qty", False),
        ("place_order", "simulate_trade", "symbol qty", False),
        ("place_order", "calculate_order_size", "symbol qty", False),
    ],
)
def test_which_unlisted_tools_are_taken_for_an_order(listed, called, arguments, is_meant):
    desk, given = parse_desk({"tools": {listed: ORDER}}), dict.fromkeys(arguments.split(), 1)
    assert bool(entry_meant_for(desk, called, given, [called])) == is_meant


def test_a_tool_that_the_model_made_up_is_no_mistake_of_the_desk(trading, caplog):
    def script():
        desk.results += yield call("buy_stock", symbol="ACME", qty=1)

    desk = trading("langchain", enforce=True)
    desk.agent(script(), tools=desk.broker.tools()[:2]).turn()
    assert "not a valid tool" in desk.results[0]
    assert (warnings(caplog), desk.audit().incidents) == ([], [])
