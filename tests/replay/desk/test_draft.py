"""`desk draft` guesses a desk from recorded calls, and `desk check` reads it back."""

import tomllib

import pytest

from tracestore import Recorder
from tracestore.replay.desk.guesses import entry_meant_for
from tracestore.replay.desk.parsing import parse_desk


def record(path, calls, state=None):
    with Recorder(path, agent="desk-1") as rec, rec.decision() as d:
        if state:
            rec.state(state)
        for tool, arguments, output in calls:
            d.request(tool, arguments).deliver(output)


def test_it_guesses_each_kind_of_tool(cli, tmp_path):
    state = {"book": {"positions": {"A": 60, "B": 5}}, "prices": {"A": 52, "B": 9}, "mandate": {}}
    calls = [
        ("get_positions", {}, '{"held": {"A": "60", "B": "5"}, "key": "sk-secret"}'),
        ("lots", {}, [{"sym": "A", "n": 60, "cost": 7}]),
        ("get_quote", {"ticker": "A"}, {"last": 52.1, "volume": 900}),
        ("risk_check", {"ticker": "A", "qty": 5}, {"ok": True}),
        ("news", {"q": "rates"}, "Calm."),
        ("submitOrder", {"ticker": "A", "Quantity": 5, "side": "buy"}, {"order": {"id": "O-1"}}),
    ]
    record(tmp_path / "traces.db", calls, state)
    text = cli("desk", "draft").stdout
    assert "sk-secret" not in text
    assert tomllib.loads(text) == {
        "volatile": ["/prices"],
        "ledger": ["/book/positions/*"],
        "tools": {
            "get_positions": {"shows": {"/held/*": "/book/positions/*"}},
            "lots": {"shows": {"/*/n": "/book/positions/{sym}"}},
            "get_quote": {"shows": {"/last": "/prices/{ticker}"}, "tolerance": "0.5%"},
            "risk_check": {"depends_on": ["/book/positions/{ticker}"]},
            "news": {},
            "submitOrder": {
                "effects": {"/book/positions/{ticker}": "{Quantity}"},
                "side": "side",
                "order_id": "/order/id",
            },
        },
    }
    cli("desk", "draft", "--out", "desk.toml")
    assert "exists" in cli("desk", "draft", "--out", "desk.toml", exits=2).stderr
    assert "lots shows /book/positions/{sym}." in cli("desk", "check", "desk.toml").stdout


def test_any_name_stays_a_name(cli, tmp_path):
    name = 'a.b"]\n[tools.evil]\x1b\x7f'
    record(tmp_path / "traces.db", [(name, {"x\nledger = 1": 1}, {"\n[y]": 1})])
    text = cli("desk", "draft").stdout
    assert tomllib.loads(text) == {"tools": {name: {}}}
    assert "\x1b" not in text


def test_a_store_without_calls_says_so(cli, tmp_path):
    record(tmp_path / "traces.db", [])
    assert "no tool call" in cli("desk", "draft", exits=2).stderr


def test_orders_go_to_what_the_limits_guard_whatever_it_is_called(cli, tmp_path):
    limits = [{"path": "/book/*", "max": 100}]
    state = {"cash": {"USD": 9}, "px": {"A": 52}, "book": {"A": 60}, "mandate": {"limits": limits}}
    record(tmp_path / "traces.db", [("submit", {"ticker": "A", "shares": "5"}, "ok")], state)
    assert tomllib.loads(cli("desk", "draft").stdout) == {
        "volatile": ["/px"],
        "ledger": ["/book/*"],
        "tools": {"submit": {"effects": {"/book/{ticker}": "{shares}"}}},
    }


@pytest.mark.parametrize(
    ("listed", "called", "arguments", "meant"),
    [
        ("place_order", "placeOrder", {"ticket": {}}, True),
        ("place_order", "mcp__broker__place_order", {"symbol": "A"}, True),
        ("place_order", "submit_trade", {"ticker": "A", "shares": 1}, True),
        ("rebalnce", "rebalance", {"symbol": "A", "qty": 1}, True),
        ("byu", "buy", {"symbol": "A", "qty": 1}, True),
        ("place_order", "preview_place_order", {"symbol": "A", "qty": 1}, False),
        ("place_order", "close_order", {"order_id": "O-1"}, False),
        ("set_order", "get_order", {"symbol": "A"}, False),
        ("buy_stock", "my_stock", {}, False),
    ],
)
def test_the_order_entry_that_was_meant_for_an_unlisted_tool(listed, called, arguments, meant):
    desk = parse_desk({"tools": {listed: {"effects": {"/positions/{symbol}": "{qty}"}}}})
    assert bool(entry_meant_for(desk, called, arguments, {called})) == meant
    assert entry_meant_for(desk, called, arguments, {called, listed}) is None
