"""The manual's feeds of fills, given the types that Alpaca's and ccxt's own code makes."""

import asyncio
import re
import uuid
from decimal import Decimal

from tests.adapters.scripted_server import call
from tests.support import ROOT

WHEN = "2026-05-04T09:30:00Z"


def from_the_manual(name):
    page = (ROOT / "docs" / "frameworks.md").read_text("utf-8")
    exec(re.search(rf'title="{name}"\n(.*?)```', page, re.DOTALL)[1], names := {})
    return names


def desk_for(quantity):
    order = {"effects": {"/positions/{symbol}": quantity}, "side": "side", "order_id": "/id"}
    held = {"shows": {"/*/qty": "/positions/{symbol}"}}
    return {"ledger": ["/positions/*"], "tools": {"submit": order, "held": held}}


def test_alpaca(trading):
    from alpaca.trading.models import Order, Position, TradeUpdate

    first, second, third = (str(uuid.UUID(int=number)) for number in (1, 2, 3))

    def as_sent(id, side, **more):
        times = dict.fromkeys(["created_at", "updated_at", "submitted_at"], WHEN)
        fields = {"id": id, "client_order_id": "c", "symbol": "ACME", "side": side, "status": "new"}
        return fields | times | {"time_in_force": "day", "extended_hours": False} | more

    def tell(event, order, number=None, qty=None):
        fill = {"execution_id": str(uuid.UUID(int=number)), "qty": qty} if number else {}
        asyncio.run(feed(TradeUpdate(event=event, order=order, timestamp=WHEN, **fill)))

    def held() -> list[Position]:
        """The positions."""
        names = {"asset_id": first, "symbol": "ACME", "exchange": "NYSE", "side": "long"}
        costs = {"avg_entry_price": "1", "cost_basis": "1", "asset_class": "us_equity"}
        return [Position(qty="60", **names, **costs)]

    def submit(symbol: str, qty: float, side: str = "buy") -> Order:
        """Send an order."""
        order = as_sent(first if side == "buy" else second, side)
        tell("partial_fill", order, 10 if side == "buy" else 11, "2.5")
        return Order(**order)

    def script():
        yield call("held")
        yield call("submit", symbol="ACME", qty=10)
        yield call("submit", symbol="ACME", qty=4, side="sell")

    desk = trading("pydantic_ai", desk=desk_for("{qty}"), enforce=True)
    feed = from_the_manual("alpaca_feed.py")["alpaca_feed"](desk.rec)
    desk.agent(script(), tools=[held, submit]).turn()
    left = {one.order_id: one.remaining["/positions/ACME"] for one in desk.rec.orders()}
    assert left == {first: Decimal("7.5"), second: Decimal("-1.5")}
    tell("partial_fill", as_sent(first, "buy"), 10, "2.5")
    tell("replaced", as_sent(first, "buy", replaced_by=third))
    tell("fill", as_sent(third, "buy"), 12, "7.5")
    tell("restated", as_sent(second, "sell"))
    tell("canceled", as_sent(second, "sell"))
    assert (desk.rec.orders(), desk.rec.current["positions"]) == ([], {"ACME": 67.5})
    assert desk.audit().findings == []
    assert "unread_result" not in desk.unchecked()


def test_ccxt(trading):
    from ccxt.base.exchange import Exchange

    exchange, feed = Exchange(), from_the_manual("ccxt_feed.py")
    own = {"symbol": "BTC/USD", "side": "buy", "timestamp": 1777887000000, "price": "640"}
    own |= {"datetime": exchange.iso8601(own["timestamp"]), "info": {}, "type": "limit"}
    ids = iter(["7001", "7002"])

    def submit(symbol: str, side: str, amount: float) -> dict:
        """Send an order."""
        return exchange.safe_order(own | {"id": next(ids), "amount": str(amount), "status": "open"})

    def script():
        for _ in range(2):
            yield call("submit", symbol="BTC/USD", side="buy", amount=0.3)

    desk = trading("langchain", desk=desk_for("{amount}"), enforce=True)
    desk.agent(script(), tools=[submit]).turn()
    for id, amount in (("t1", "0.1"), ("t2", "0.2"), ("t2", "0.2")):
        trade = exchange.safe_trade(own | {"id": id, "order": "7001", "amount": amount})
        feed["on_trade"](desk.rec, trade)
    assert [one.order_id for one in desk.rec.orders()] == ["7002"]
    for id, status in (("7001", "closed"), ("7002", "canceled")):
        feed["on_order"](desk.rec, exchange.safe_order(own | {"id": id, "status": status}))
    assert (desk.rec.orders(), desk.rec.current["positions"]["BTC/USD"]) == ([], 0.3)
    assert desk.audit().findings == []
