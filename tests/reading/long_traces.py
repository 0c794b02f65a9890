"""Long traces that settle often, with now and then a record that reaches far back or ahead.

Each trace has only a few kinds of oddity, and has those often. With all kinds at once, one far
link would keep the history from being cut where another is missing.
"""

from collections import defaultdict
from dataclasses import replace
from decimal import Decimal

from tests.simulator.desk import Setup
from tests.support import Trace, at, desk


class _Writer:
    def __init__(self, rng):
        self.rng, share = rng, rng.choice([0.1, 0.2, 0.35])
        self.rates = defaultdict(lambda: rng.choice([0.1, 0.3, 0.6]) * (rng.random() < share))
        self.trace, self.version, self.held, self.number = Trace(), 0, {"X": 10, "Y": 0}, 0
        self.pace = rng.choice([0, 1, 1, 25, 25, 4000])
        self.start_run()
        if self.odd("no first state"):
            self.fill("X", 0, booked=False)
        else:
            self.trace.snapshot(0, self.whole_state(18))

    def odd(self, kind):
        return self.rng.random() < self.rates[kind]

    def oddly(self, **fields):
        return {name: value for name, value in fields.items() if self.odd(f"has {name}")}

    def near(self, kind, number):
        """Mostly `number` itself."""
        is_off = self.odd(f"other {kind}") and self.rng.random() < 0.4
        return max(0, number + self.rng.choice([-20, -5, -2, -1, 1, 3]) * is_off)

    def name(self, prefix):
        return f"{prefix}{self.near(prefix, self.number)}"

    def common(self):
        now = self.trace.now + self.rng.choice([0, min(1, self.pace), self.pace])
        more = self.oddly(lost_before=2, at_inferred=True, clock_at=at(now - 30))
        return {"t": now, **(more if self.rng.random() < 0.2 else {})}

    def start_run(self):
        ledger = [{"path": "/portfolio/*"}] if self.rng.random() < 0.9 else []
        orders, volatile = self.rng.random() < 0.5, ["/market", *self.oddly(**{"/gone": 0})]
        more = {"desk": {"tools": {"risk": {"depends_on": ["/x"]}}}} if orders else {}
        more |= self.oddly(max_age={"observation": 20})
        id = f"run{len(self.trace.data)}"
        self.trace.run(id, volatile=volatile, ledger=ledger, orders=orders, build=id, **more)

    def whole_state(self, limit):
        state = desk(limit=limit, market=1) | {"portfolio": dict(self.held)}
        if self.odd("a limit on value"):
            gross = {"path": "/portfolio/*", "price": "/market", "total": "gross", "max": 90}
            state["mandate"]["limits"].append(gross)
        return state

    def state(self, pointer, value, **fields):
        self.version += 1
        if self.odd("snapshot") and self.rng.random() < 0.3:
            state = self.whole_state(self.rng.choice([12, 18]))
            self.trace.snapshot(self.version, state, **fields, **self.common())
            return
        if (base := self.near("base", self.version - 1)) < self.version - 1:
            fields["base_version"] = base
        self.trace.set(self.version, pointer, value, **fields, **self.common())
        if self.odd("out of turn") and self.rng.random() < 0.2 and len(self.trace.data) > 12:
            other = self.rng.choice(self.trace.data[-12:])
            other["at"], self.trace.data[-1]["at"] = self.trace.data[-1]["at"], other["at"]

    def ticks(self, most):
        for _ in range(self.rng.randrange(most)):
            self.state("/market", self.rng.randrange(9))

    def outcome(self, status, **fields):
        id = f"x{len(self.trace.data)}"
        self.trace.add("outcome", id, status=status, **fields, **self.common())
        return id

    def fill(self, symbol, units, booked=True, **link):
        pointer, status = f"/portfolio/{symbol}", "partial" if self.odd("partial") else "executed"
        effects = {} if self.odd("no effects") else {"effects": {pointer: units}}
        self.held[symbol] += units
        if early := self.odd("shown early"):
            self.state(pointer, self.held[symbol])
            self.ticks(8)
        link["fill_id"] = f"{self.name('F')}{'' if link else 'o'}"
        id = self.outcome(status, **effects, **link)
        if self.odd("shown late"):
            self.ticks(8)
        if booked and not (early and self.rng.random() < 0.5) and not self.odd("left out"):
            named = {} if self.odd("not named") else {"outcome_ids": [id]}
            self.state(pointer, self.held[symbol] - self.odd("lost update") * units, **named)
        if self.odd("amended"):
            self.ticks(4)
            right = self.rng.choice([{}, {"effects": {pointer: units + 1}}])
            id = self.outcome("corrected" if right else "busted", fill_id=link["fill_id"], **right)
            self.held[symbol] += 1 if right else -units
            self.state(pointer, self.held[symbol], outcome_ids=[id])

    def claims(self, pointer):
        source = at(self.trace.now - self.rng.choice([-20, 3, 40, 5000]))
        most = self.rng.choice([12, Decimal("12.0")])
        seen = {"id": "seen", "type": "observation", "depends_on": [pointer]}
        seen |= self.oddly(source_at=source, holds_while=[{"path": pointer, "max": most}])
        shown = {"id": "held", "type": "observation", "shows": "/portfolio/X"}
        shown["value"] = self.near("value", self.held["X"])
        return [{"id": "fits", "type": "conclusion"}, seen, shown]

    def question(self, symbol):
        trace, number, pointer = self.trace, self.number, f"/portfolio/{symbol}"
        bound = {"snapshot_version": self.near("bound", self.version), **self.oddly(thread="other")}
        asked = [pointer, *self.oddly(**{f"/nowhere{number % 7}": 0})]
        trace.ask(f"q{number}", self.name("d"), depends_on=asked, **bound, **self.common())
        self.ticks(3)
        if self.odd("from outside"):
            self.fill(symbol, 1, **self.oddly(order_id=self.name("stray")))
        for id in [] if self.odd("unanswered") else ["r", *self.oddly(again=0)]:
            more = self.oddly(status="timeout", snapshot_version=self.near("echo", self.version))
            more |= {"claims": self.claims(pointer), **self.common()}
            trace.answer(f"{id}{number}", self.name("q"), **more)

    def order(self, symbol):
        rng, trace, number, pointer = self.rng, self.trace, self.number, f"/portfolio/{symbol}"
        units = rng.randint(1, 6) * (-1 if self.held[symbol] > 14 else 1)
        action = {"type": "buy", "effects": {pointer: units}, "depends_on": [pointer]}
        action |= {"order_id": self.name("O")} if rng.random() < 0.5 else {}
        action |= self.oddly(needs=["risk"])
        uses = [{"response_id": self.name("r"), **self.oddly(role="excluded")}]
        orders = [f"c{number - 1}"] if self.odd("own orders") else []
        more = {"prompt": {"orders": orders}} if number % 3 else {}
        more |= {} if self.odd("no uses") else {"uses": uses}
        if self.odd("refused"):
            detail = {"message": "No.", "action": action, "commit": more}
            checks = [{"rule": "limit_breached", "passed": False, "detail": detail}]
            own = {"validator": "tracestore", "checks": checks, **self.common()}
            trace.validate(f"no{number}", "fail", self.name("d"), **own)
            return
        if holds := self.odd("holds"):
            action["effects"] = {}
        trace.commit(f"c{number}", self.name("d"), action=action, **more, **self.common())
        if self.odd("failed"):
            trace.validate(f"v{number}", "fail", self.name("d"), commit_id=self.name("c"))
        link = rng.choice([{"commit_id": self.name("c")}, {"decision_id": self.name("d")}])
        if self.odd("other news"):
            status = rng.choice(["accepted", "unconfirmed", "replaced"])
            self.outcome(status, order_id=self.name("O"), **link)
        if self.odd("rests"):
            self.turn()
        if self.odd("cancelled"):
            self.outcome("cancelled", **link)
        elif not holds and not (self.odd("left open") and rng.random() < 0.3):
            self.fill(symbol, units, **link, **self.oddly(order_id=self.name("O")))

    def turn(self):
        self.number += 1
        self.question(symbol := self.rng.choice("XXY"))
        if not self.odd("undecided"):
            self.order(symbol)
        if self.odd("poll"):
            self.ticks(4)
            gap = self.rng.choice([0, 0, 1, -1, -3, 4])
            self.state("/market", 0, polled={"/portfolio/X": self.held["X"] + gap})
        if self.odd("unexplained change"):
            self.state("/portfolio/X", self.held["X"] + 20)
            self.state("/portfolio/X", self.held["X"])
        if self.odd("new member"):
            self.state(f"/nowhere{self.rng.randrange(7)}", 1)
        if self.odd("restart"):
            if self.rng.random() < 0.5:
                self.trace.run(f"end{len(self.trace.data)}", closed=True)
            self.start_run()


def long_trace(rng, decisions=16):
    """The records in the order of their arrival, which for a few is late."""
    writer = _Writer(rng)
    while writer.number < decisions:
        writer.turn()
    records = writer.trace.data
    for _ in range(rng.randrange(3)):
        index = rng.randrange(len(records))
        records.insert(index + rng.randrange(60), records.pop(index))
    return records


def troubled_desk(enforce, seed=3):
    """A simulated desk with polls, busts, restarts and timeouts. With `enforce`, also refusals."""
    setup = Setup.drawn(seed, polls=True, restarts=True, timeouts=0.08, enforce=enforce)
    habits, wiring = replace(setup.habits, busts=0.2), replace(setup.wiring, legs="none")
    return replace(setup, habits=habits, wiring=wiring)
