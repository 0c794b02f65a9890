"""What a desk makes of one call: its claims, its effects and its receipt."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.replay.desk.example import written
from tracestore.replay.desk.answers import output_on
from tracestore.replay.desk.claims import claims_of, request_depends_on
from tracestore.replay.desk.orders import action_of, receipt_of
from tracestore.replay.desk.parsing import parse_desk
from tracestore.replay.desk.templates import Unfilled
from tracestore.replay.values.pointers import MISSING

DESK = parse_desk(
    written(
        lots={"shows": {"/*/qty": "/positions/{symbol}"}},
        sided={"shows": {"/*/n": "/positions/{pair}", "/*/at": "/market/{pair}"}, "side": "side"},
        flat={"shows": {"/*": "/positions/*"}},
        prices={"shows": {"/*": "/market/*"}},
        held={"shows": {"": "/positions/{symbol}"}},
        trade={
            "effects": {"/positions/{order.pair}": "{qty}", "/cash": "-{qty} * {price}"},
            "side": "side",
            "order_id": "{client_id}",
        },
    )
)
NOON = datetime(2026, 5, 4, 12, tzinfo=UTC)


def claims(tool, output, **arguments):
    return claims_of(DESK, DESK.tools[tool], arguments, output, NOON)


def shown(tool, output, **arguments):
    return {claim["id"]: claim.get("value") for claim in claims(tool, output, **arguments)}


def block(text):
    return {"type": "text", "text": text}


@pytest.mark.parametrize(
    "output",
    [
        {"positions": {"BTC/USD": "60"}},
        '{"positions": {"BTC/USD": "60"}}',
        "{'positions': {'BTC/USD': Decimal('60')}}",
        block('{"positions": {"BTC/USD": "60"}}'),
        [block('{"positions": {"BTC/USD": "60"}}')],
        {"content": [block('{"positions": {"BTC/USD": "60"}}')], "isError": False},
        {"content": [], "structuredContent": {"result": {"positions": {"BTC/USD": "60"}}}},
    ],
)
def test_an_output_is_read_however_it_is_wrapped(output):
    assert shown("get_positions", output) == {"/positions/BTC~1USD": "60", "/positions/*": 0}


def test_a_list_names_its_items_and_lots_add_up():
    lots = [{"symbol": "A", "qty": 5}, {"symbol": "B", "qty": 1}, {"symbol": "A", "qty": "2"}]
    assert shown("lots", lots) == {"/positions/A": 7, "/positions/B": 1, "/positions/*": 0}
    assert shown("lots", [block('{"symbol": "A", "qty": 5}')])["/positions/A"] == 5
    assert shown("lots", [], symbol="A") == {"/positions/A": 0}
    assert shown("held", "5", symbol="A") == {"/positions/A": 5}


def test_a_price_that_is_left_out_is_not_zero():
    assert shown("prices", {"A": 5}) == {"/market/A": 5}


@pytest.mark.parametrize("output", ["try later", {"error": "down"}, None, [1], {"A": None}])
def test_an_output_without_the_values_shows_nothing(output):
    assert shown("flat", output) == shown("get_positions", output) == {"unread": None}


def test_a_quote_has_its_tolerance_and_its_age():
    [claim] = claims("get_quote", {"price": 200}, symbol="A")
    assert (claim["shows"], claim["tolerance"]) == ("/market/A", 1)
    assert claim["valid_until"] == "2026-05-04T12:00:30Z"


def test_a_conclusion_rests_on_more_if_its_argument_is_missing():
    assert claims("risk_check", "ok", symbol="A")[0]["depends_on"] == ["/positions/A"]
    assert request_depends_on(DESK.tools["risk_check"], {}) == ["/positions"]


@pytest.mark.parametrize(("side", "sign"), [("BUY", 1), ("sell_short", -1), ("OrderSide.SELL", -1)])
def test_the_side_gives_the_sign(side, sign):
    call = {"order": {"pair": "A/B"}, "qty": "-2", "price": Decimal("1.25"), "side": side}
    action = action_of(DESK.tools["trade"], call | {"client_id": 7, "key": "secret"})
    assert action["effects"] == {"/positions/A~1B": 2 * sign, "/cash": Decimal("-2.5") * sign}
    assert action["order_id"] == "7"
    assert "secret" not in str(action)


@pytest.mark.parametrize("call", [{"qty": 1}, {"symbol": "A", "qty": "ten"}, {"symbol": "A"}])
def test_effects_that_cannot_be_worked_out_raise(call):
    with pytest.raises(Unfilled):
        action_of(DESK.tools["place_order"], call)


@pytest.mark.parametrize(
    ("output", "failed", "receipt"),
    [
        ('{"order_id": 17}', False, ("accepted", "17")),
        ({"ok": True}, False, ("unconfirmed", None)),
        ("timed out", True, ("unconfirmed", None)),
        ({"message": "Insufficient Funds"}, True, ("rejected", None)),
        ({"error": "insufficient funds"}, False, ("rejected", None)),
        ({"order_id": "O", "note": "nearly insufficient funds"}, False, ("accepted", "O")),
    ],
)
def test_a_receipt(output, failed, receipt):
    assert receipt_of(DESK.tools["place_order"], {}, output, failed=failed) == receipt


STATE = {"positions": {"A": 7, "B": 2, "C": 0}, "market": {"A": 50}}


@pytest.mark.parametrize(
    ("tool", "like", "output"),
    [
        ("get_positions", MISSING, {"positions": {"A": 7, "B": 2}}),
        ("get_positions", '{"positions":{"A":"1"},"x":1}', '{"positions":{"A":"7","B":"2"},"x":1}'),
        ("lots", [{"symbol": "Z", "qty": 1}], [("Z", 0), ("A", 7), ("B", 2)]),
        ("get_quote", {"price": 1, "venue": "X"}, {"price": 50, "venue": "X"}),
        ("get_quote", "no quote", MISSING),
        ("risk_check", "ok", MISSING),
    ],
)
def test_a_read_is_answered_from_a_state(tool, like, output):
    arguments = {} if tool in ("lots", "get_positions") else {"symbol": "A"}
    if tool == "lots":
        output = [{"symbol": symbol, "qty": qty} for symbol, qty in output]
    assert output_on(DESK, DESK.tools[tool], arguments, STATE, like) == output


def test_a_price_that_the_state_lacks_is_not_made_up():
    assert output_on(DESK, DESK.tools["get_quote"], {"symbol": "B"}, STATE) is MISSING


def test_a_side_beside_a_holding_gives_its_sign():
    rows = [("A", "20", "short"), ("B", 3, "LONG"), ("B", 5, "short"), ("C", -1, "short")]
    output = [{"pair": pair, "n": n, "side": side, "at": 9} for pair, n, side in rows]
    output.append({"pair": "D", "n": 0, "side": None, "at": 9})
    held = {"/positions/A": "-20", "/positions/B": -2, "/positions/C": -1, "/positions/D": 0}
    assert shown("sided", output).items() >= (held | {"/market/A": 9}).items()
    assert "/positions/A" not in shown("sided", [{"pair": "A", "n": 20, "at": 9}])


def test_a_read_with_sides_is_answered_with_sides():
    desk = parse_desk(written(lots={"shows": {"/*/n": "/positions/{pair}"}, "side": "side"}))
    like = [{"pair": "A", "n": "5", "side": "Buy"}, {"pair": "B", "n": "5", "side": "Buy"}]
    assert output_on(
        desk, desk.tools["lots"], {}, {"positions": {"A": 7, "B": -2, "C": -1}}, like
    ) == [
        {"pair": "A", "n": "7", "side": "Buy"},
        {"pair": "B", "n": "2", "side": "short"},
        {"pair": "C", "n": "1", "side": "short"},
    ]
