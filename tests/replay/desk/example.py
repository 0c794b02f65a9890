"""The desk of the manual."""

import tomllib

TEXT = """\
volatile = ["/market"]
ledger = ["/positions/*"]

[tools.get_positions]
shows = { "/positions/*" = "/positions/*" }

[tools.get_quote]
shows = { "/price" = "/market/{symbol}" }
tolerance = "0.5%"
max_age = 30

[tools.risk_check]
depends_on = ["/positions/{symbol}"]

[tools.research]
depends_on = []

[tools.place_order]
effects = { "/positions/{symbol}" = "{qty}" }
order_id = "/order_id"
needs = ["risk_check"]
not_placed = ["insufficient funds"]
"""


def written(**tools):
    """The desk as a dict, with these tools added or replaced."""
    desk = tomllib.loads(TEXT)
    desk["tools"].update(tools)
    return desk
