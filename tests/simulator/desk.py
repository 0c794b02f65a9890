"""One account's trading process: a real `Recorder` between its agents and a simulated venue."""

import random
from dataclasses import dataclass, field, replace
from decimal import Decimal

from tests.simulator.blotter import Blotter, Ticket
from tests.simulator.feed import LEGS, LINKS, Wiring
from tests.simulator.oracle import Limit, Oracle, pointer
from tests.simulator.venue import PRICES, Habits, Venue, lot
from tracestore import CommitRefused, Recorder

AGENT = "desk"
QUOTE_AGE = 30
"""The seconds for which an observation may be used."""
SETTINGS = {
    "volatile": ["/market"],
    "ledger": ["/positions/*", {"path": "/cash", "tolerance": 0.01}],
    "max_age": {"observation": QUOTE_AGE},
}


def mandate(version, limits):
    return {"version": version, "limits": [limit.written() for limit in limits]}


def opening_state(venue, wiring, limits):
    return {
        "positions": wiring.amounts(venue.positions),
        "market": wiring.amounts(venue.prices),
        "cash": venue.cash,
        "fees": 0,
        "mandate": mandate(1, limits),
    }


@dataclass(frozen=True)
class Setup:
    """All that differs from one desk to the next."""

    seed: int = 0
    habits: Habits = field(default_factory=Habits)
    wiring: Wiring = field(default_factory=Wiring)
    limits: tuple = ()
    enforce: bool = False
    orders: bool = True
    timeouts: float = 0
    """The chance that sending an order times out. Half of those reach the venue."""
    polls: bool = False
    restarts: bool = False

    @classmethod
    def drawn(cls, seed, **fixed):
        """A random desk. Each kind of trouble is absent from some, so that none masks another."""
        rng = random.Random(f"setup {seed}")
        pick = rng.choice
        wiring = Wiring(pick(LINKS), pick(LEGS), pick([False, True]), pick([Decimal, float, str]))
        # Where a fill's id also names its cash, a bust or another symbol's fill could mean either.
        plain_ids = wiring.legs != "same_id"
        habits = Habits(
            pace=pick([1, 4, 10]),
            ticks=pick([2, 10]),
            lag=pick([0.1, 3, 15]),
            overtakes=pick([0, 0, 0.3]),
            repeats=pick([0, 0.1]),
            rejects=0.03,
            busts=pick([0, 0.04]) * plain_ids,
            ids_by_symbol=pick([False, plain_ids]),
        )
        limits = [
            Limit("position", pick([0, -40]), pick([40, 60])),
            Limit("notional", -4000, 4000),
            Limit("gross", max=pick([5000, 9000])),
            Limit("net", -3000, 6000),
        ]
        limits = (*rng.sample(limits, rng.randint(1, 4)), Limit("order", -25, 25))
        troubles = pick([0, 0.08]), pick([False, True]), pick([False, True])
        return replace(cls(seed, habits, wiring, limits, False, True, *troubles), **fixed)


class Desk:
    """Use it inside `recorders_on(timeline)`, as a context manager."""

    def __init__(self, path, timeline, setup):
        self.path, self.timeline, self.setup, self.wiring = path, timeline, setup, setup.wiring
        self.rng = random.Random(f"desk {setup.seed}")
        held = {symbol: self.rng.randint(0, 8) * lot(symbol) for symbol in PRICES}
        self.venue = venue = Venue(timeline, setup.seed, setup.habits, positions=held)
        self.oracle = Oracle(venue, setup.limits)
        self.blotter = Blotter(venue.positions, venue.prices)
        self.symbols = list(PRICES)
        """Those that the healthy agents trade."""
        self.mandate_version, self.restarts, self.polling = 1, 0, setup.polls
        self.tickets = []
        self.outcome_ids = {}
        """The id of the first outcome that each report was recorded as, by its number."""
        self.miswiring = lambda report, calls: calls
        """A planted fault replaces this, to change what the recorder is told of a report."""
        self.rec, self._agents, self._processes = None, [], []

    def __enter__(self):
        self._open()
        self.rec.state(opening_state(self.venue, self.wiring, self.oracle.limits))
        self._connect()
        return self

    def __exit__(self, *exc_info):
        if self.rec:
            self._stop()

    def employ(self, agent):
        """Run the process `agent(desk)`, and start it anew after each restart."""
        self._agents.append(agent)
        if self.rec:
            self._spawn(agent(self))

    def restart(self, downtime):
        """A process that stops the desk, and later starts it with a new recorder."""
        self._stop()
        yield downtime
        self.restarts += 1
        self._open()
        for symbol, price in self.venue.prices.items():
            self.tick(symbol, price)
        self._connect()
        for ticket in self.blotter.tickets.values():
            if not ticket.answered:
                self.look_up(ticket)
        for agent in self._agents:
            self._spawn(agent(self))

    def overnight(self, seconds):
        """A restart during which prices stand still."""
        habits = self.venue.habits
        self.venue.habits = replace(habits, ticks=None)
        yield from self.restart(seconds)
        self.venue.habits = habits

    def recorded(self):
        """The positions in the recorder's state. Only a trial's checks read them."""
        return {s: Decimal(str(held)) for s, held in self.rec.current["positions"].items()}

    def _open(self):
        modes = {"orders": self.setup.orders, "enforce": self.setup.enforce}
        self.rec = Recorder(self.path, AGENT, **SETTINGS, **modes)

    def _connect(self):
        self.venue.on_tick = self.tick
        self.venue.connect(self.hear, again=10)
        self._spawn(self._polling())

    def _spawn(self, process):
        self._processes.append(self.timeline.start(process))

    def _stop(self):
        self.venue.on_tick = None
        self.venue.disconnect()
        while self._processes:
            self._processes.pop().close()
        self.rec.close(timeout=600)
        self.rec = None

    def set_limits(self, limits):
        self.oracle.limits = list(limits)
        self.mandate_version += 1
        self.rec.set("/mandate", mandate(self.mandate_version, limits))

    def tick(self, symbol, price):
        self.blotter.prices[symbol] = price
        self.rec.set(pointer(symbol, "market"), self.wiring.number(price))

    def hear(self, report):
        self.blotter.hear(report)
        ticket = self.blotter.tickets.get(report.client_id)
        calls = self.wiring.calls(report, ticket and ticket.commit_id)
        for call in self.miswiring(report, calls):
            self.outcome_ids.setdefault(report.number, self.rec.fill(**call))

    def _polling(self):
        """A poll shows the truth when it is taken, so it may be ahead of the stream or stale."""
        while True:
            yield self.rng.uniform(2, 12)
            if self.polling:
                held = {pointer(symbol): n for symbol, n in self.venue.positions.items()}
                yield self.rng.choice([0, 0, self.rng.uniform(0, 20)])
                self.rec.poll(self.wiring.amounts(held))

    def commit(self, decision, symbol, quantity, *, rebind=True, **options):
        """Commit to an order, and return its ticket. Nothing is sent."""
        ticket = Ticket(f"c{len(self.tickets) + 1}", symbol, quantity)
        self.tickets.append(ticket)
        options = {
            "effects": self.wiring.effects(symbol, quantity, self.blotter.prices[symbol]),
            "depends_on": [pointer(symbol)],
            "order_id": ticket.client_id if self.wiring.link == "client_id" else None,
            **options,
        }
        if rebind:
            decision.rebind()
        try:
            commit = decision.commit_sync(
                "order", params={"ticket": ticket.client_id}, timeout=600, **options
            )
        except CommitRefused as refusal:
            ticket.findings = refusal.findings
        else:
            ticket.commit_id, ticket.findings = commit.id, commit.findings
            self.blotter.enter(ticket)
        return ticket

    def place(self, symbol, quantity, decision=None, *, resting=False, fate=None, **options):
        """Commit to an order and, unless the gate refuses it, send it. Returns its ticket.

        `fate` is what becomes of sending it: `answered`, or a timeout after which it has `arrived`
        or is `lost`. Nobody cancels or replaces an order that is `resting`.
        """
        if decision is None:
            with self.rec.decision() as decision:
                return self.place(symbol, quantity, decision, resting=resting, fate=fate, **options)
        ticket = self.commit(decision, symbol, quantity, **options)
        if ticket.commit_id:
            if fate is None and not resting and self.rng.random() < self.setup.timeouts:
                fate = self.rng.choice(["arrived", "lost"])
            if fate != "lost":
                ticket.order = self.venue.submit(
                    symbol, quantity, ticket.client_id, resting=resting
                )
            self._spawn(self._sending(ticket, fate in ("arrived", "lost"), resting))
        return ticket

    def _sending(self, ticket, times_out, resting):
        if times_out:
            yield 3
            ticket.in_doubt = True
            self.rec.fill(ticket.commit_id, status="unconfirmed")
            yield self.rng.uniform(3, 10)
        else:
            yield self.rng.uniform(0, 1.5)
        self.look_up(ticket)
        while ticket.remaining and not resting:
            yield self.rng.uniform(0, 15)
            if self.rng.random() < 0.3:
                self.venue.cancel(ticket.order, takes=self.rng.uniform(0, 3))
            elif self.rng.random() < 0.3:
                self.venue.replace(ticket.order)

    def look_up(self, ticket):
        """Learn from the venue whether an order arrived, and under which id."""
        ticket.answered, ticket.in_doubt = True, False
        if ticket.order is None:
            ticket.fills_at_close = 0
            self.rec.fill(ticket.commit_id, status="failed")
        else:
            named = self.wiring.link == "venue_id"
            order_id = ticket.order.id if named else None
            self.rec.fill(ticket.commit_id, order_id=order_id, status="accepted")
