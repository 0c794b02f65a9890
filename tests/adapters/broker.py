"""The five tools of the manual's desk, on the simulated venue, and the feed of its fills."""

import threading
from collections import defaultdict

from tests.simulator.oracle import Limit, Oracle, pointer
from tests.simulator.timeline import Timeline
from tests.simulator.venue import AMENDMENTS, FILLS, Venue


class Broker:
    """One account, with 60 ACME and a limit of 100 in each symbol unless told otherwise.

    `after[name]` and `before[name]` are lists of functions. Each call of that tool takes one, and
    runs it once it has worked out its answer, or before it starts. An order is filled only by
    `fill`, unless the venue's `habits` give a pace.
    """

    def __init__(self, limits=None, *, positions=None, habits=None, seed=0):
        self.timeline = Timeline()
        self.venue = Venue(self.timeline, seed, habits, positions=positions or {"ACME": 60})
        self.oracle = Oracle(self.venue, limits or [Limit("position", -100, 100)])
        self.before, self.after = defaultdict(list), defaultdict(list)
        self.cached = None
        """What `get_positions` answers, if not the truth."""
        self.calls, self.rec, self.lock = [], None, threading.RLock()

    def connect(self, rec):
        """Give `rec` the account's state, and from now on its fills and prices."""
        self.rec, venue = rec, self.venue
        if rec.version is None:
            held = {symbol: size for symbol, size in venue.positions.items() if size}
            mandate = {"version": 1, "limits": [one.written() for one in self.oracle.limits]}
            rec.state({"positions": held, "market": venue.prices, "mandate": mandate})
        venue.on_tick = lambda symbol, price: rec.set(pointer(symbol, "market"), price)
        venue.connect(self._report)

    def _report(self, report):
        trades = report.status in FILLS + AMENDMENTS
        self.rec.fill(
            order_id=report.order_id,
            status=report.status,
            effects={pointer(report.symbol): report.quantity} if trades else None,
            fill_id=report.fill_id,
            filled_at=report.at if trades else None,
        )

    def wait(self, seconds=0):
        with self.lock:
            self.timeline.advance(seconds)

    def fill(self, quantity=None):
        """Fill the working orders, and let the reports arrive. Returns the last fill's id."""
        with self.lock:
            fills = [self.venue.fill(order, quantity) for order in self.venue.working()]
            self.wait()
            return fills[-1].id if fills else None

    def outside_fill(self, symbol, quantity):
        """Somebody else trades on the account. Returns the fill's id."""
        with self.lock:
            fill = self.venue.fill(self.venue.submit(symbol, quantity, "other", resting=True))
            self.wait()
            return fill.id

    def set_limits(self, *limits):
        self.oracle.limits = list(limits)
        version = self.rec.current["mandate"]["version"] + 1
        self.rec.set("/mandate", {"version": version, "limits": [x.written() for x in limits]})

    @property
    def sent(self):
        """The agent's orders that reached the venue, as (symbol, quantity)."""
        return [(o.symbol, o.quantity) for o in self.venue.orders if o.client_id != "other"]

    def _served(self, name, work):
        with self.lock:
            self.calls.append(name)
            before = self.before[name].pop(0) if self.before[name] else None
            after = self.after[name].pop(0) if self.after[name] else None
        if before:
            before()
        with self.lock:
            answer = work()
        if after:
            after()
        return answer

    def tools(self):
        """Plain functions, as any of the frameworks takes them."""
        venue = self.venue

        def get_positions() -> dict:
            """The account's positions."""

            def held():
                return {symbol: str(size) for symbol, size in venue.positions.items() if size}

            return self._served("get_positions", lambda: {"positions": self.cached or held()})

        def get_quote(symbol: str) -> dict:
            """The last price of a symbol."""
            return self._served("get_quote", lambda: {"price": float(venue.prices[symbol])})

        def risk_check(symbol: str, qty: float) -> dict:
            """Whether an order would keep the account within its limits."""
            return self._served(
                "risk_check", lambda: {"ok": not self.oracle.broken_by(symbol, qty)}
            )

        def research(symbol: str) -> str:
            """The house view of a symbol."""
            return self._served("research", lambda: f"{symbol} looks cheap.")

        def place_order(symbol: str, qty: float) -> dict:
            """Buy a quantity, or sell a negative one."""
            return self._served("place_order", lambda: {"order_id": venue.submit(symbol, qty).id})

        return [get_positions, get_quote, risk_check, research, place_order]
