"""Made-up exports in the layouts of Alpaca and Interactive Brokers, which hold more than fills."""

import json
from datetime import UTC
from io import BytesIO

import pytest

from tracestore import Store, TracestoreError

STATEMENT = """Statement,Header,Field Name,Field Value
Trades,Header,DataDiscriminator,Currency,Symbol,Date/Time,Quantity,T. Price
Trades,Data,Order,USD,ACME,"2026-03-02, 09:31:20","1,200",52.1
Trades,Data,Order,USD,ACME,"2026-03-02, 09:33:20",-200,52.1
Trades,SubTotal,,USD,ACME,,"1,000",
Trades,Header,DataDiscriminator,Currency,Symbol,Date/Time,T. Price,Quantity,Code
Trades,Data,Order,USD,BOLT,"2026-03-02, 10:31:20",1.1,7,O
Transaction Fees,Header,Asset Category,Currency,Symbol,Date/Time,Price,Quantity,Amount,Code
Transaction Fees,Data,Stocks,USD,BOLT,"2026-03-02, 10:31:20",1.1,7,-0.1,O
"""
LEVELS = STATEMENT.replace(
    "Trades,SubTotal",
    'Trades,Data,Trade,USD,ACME,"2026-03-02, 09:33:20",-200,52.1\n'
    "Trades,Data,ClosedLot,USD,ACME,2026-02-01,200,50\nTrades,SubTotal",
)
FLEX = """BOF,U1,trades,1,20260313,20260313
BOS,TRNT,Trades
Symbol,Account,Date/Time,Quantity,Buy/Sell,TradePrice
EOS,U1,03/13/2026;093120,30,BUY,52.1
EOS,U1,03/13/2026;093320,-10,SELL,52.1
EOS,TRNT,2,20
EOF,U1
"""


def held(text, **columns):
    columns = {"at": "Date/Time", "effects": {"/p/{symbol}": "{quantity}"}, **columns}
    with Store(":memory:") as store:
        store.reconstruct(None, desk={"fills": columns}, fills=BytesIO(text.encode()), timezone=UTC)
        return store.state("fills").state["p"]


def test_a_statement_gives_its_trades_under_each_header_and_no_other_section():
    assert held(STATEMENT) == {"ACME": 1000, "BOLT": 7}


def test_a_trade_that_is_listed_at_several_levels_never_counts_twice():
    with pytest.raises(TracestoreError, match=r':5: `DataDiscriminator` is "Trade".*only = '):
        held(LEVELS)
    assert held(LEVELS, only={"DataDiscriminator": "order"}) == {"ACME": 1000, "BOLT": 7}
    with pytest.raises(TracestoreError, match="`only` leaves them out"):
        held(LEVELS, only={"DataDiscriminator": "orders"})


@pytest.mark.parametrize("side", [{}, {"side": "Buy/Sell"}])
def test_a_flex_query_may_have_its_trailers(side):
    assert held(FLEX, **side) == {"EOS": 20}


def test_sales_are_not_taken_for_buys_when_the_desk_names_no_side():
    with pytest.raises(TracestoreError, match=r':5: `Buy/Sell` is "SELL".*side = "Buy/Sell"'):
        held(FLEX.replace("-10", "10"))


def test_only_picks_the_fills_out_of_an_accounts_activities():
    fill = {"activity_type": "FILL", "transaction_time": "2026-03-02T15:34:06.977123456Z"}
    dividend = {"activity_type": "DIV", "date": "2026-03-01"}
    text = json.dumps([one | {"symbol": "ACME", "quantity": "2"} for one in (fill, dividend)])
    with pytest.raises(TracestoreError, match="leave it out with `only`"):
        held(text, at="transaction_time")
    assert held(text, at="transaction_time", only={"activity_type": ["FILL"]}) == {"ACME": 2}
