"""Long traces that settle often, with now and then a record that reaches far back or ahead."""

from tests.support import Trace, at, desk


class _Writer:
    def __init__(self, rng, oddness):
        self.rng, self.oddness = rng, oddness
        self.trace, self.version, self.held, self.number = Trace(), 0, {"X": 10, "Y": 0}, 0
        self.pace = rng.choice([1, 1, 25, 4000])
        self.start_run()
        if rng.random() < 0.9:
            self.trace.snapshot(0, desk(market=1))

    def odd(self):
        return self.rng.random() < self.oddness

    def oddly(self, **fields):
        return {name: value for name, value in fields.items() if self.odd()}

    def near(self, number):
        """Mostly `number` itself."""
        return max(0, number + self.rng.choice([-20, -5, -2, -1, 1, 3])) if self.odd() else number

    def name(self, prefix):
        return f"{prefix}{self.near(self.number)}"

    def common(self):
        now = self.trace.now + self.rng.choice([0, 1, self.pace])
        more = self.oddly(lost_before=2, at_inferred=True, clock_at=at(now - 30))
        return {"t": now, **(more if self.rng.random() < 0.3 else {})}

    def start_run(self):
        ledger = [{"path": "/portfolio/*"}] if self.rng.random() < 0.8 else []
        orders, volatile = self.rng.random() < 0.5, ["/market", *self.oddly(**{"/gone": 0})]
        more = {"desk": {"tools": {"risk": {"depends_on": ["/x"]}}}} if orders else {}
        id = f"run{self.number}"
        self.trace.run(id, volatile=volatile, ledger=ledger, orders=orders, build=id, **more)

    def state(self, pointer, value, **fields):
        self.version += 1
        if self.odd() and self.rng.random() < 0.2:
            state = desk(self.held["X"], self.rng.choice([12, 18]), market=2)
            self.trace.snapshot(self.version, state, **self.common())
            return
        if (base := self.near(self.version - 1)) < self.version - 1:
            fields["base_version"] = base
        self.trace.set(self.version, pointer, value, **fields, **self.common())
        if self.odd() and self.rng.random() < 0.3 and len(self.trace.data) > 12:
            other = self.rng.choice(self.trace.data[-12:])
            other["at"], self.trace.data[-1]["at"] = self.trace.data[-1]["at"], other["at"]

    def fill(self, symbol, units, **link):
        id, pointer = f"x{len(self.trace.data)}", f"/portfolio/{symbol}"
        status = self.rng.choice(["partial", "busted", "corrected"]) if self.odd() else "executed"
        effects = {} if status == "busted" or self.odd() else {"effects": {pointer: units}}
        self.held[symbol] += units
        if early := self.odd():
            self.state(pointer, self.held[symbol])
            for _ in range(self.rng.randrange(8)):
                self.state("/market", self.rng.randrange(9))
        fill_id = f"{self.name('F')}{'' if link else 'o'}"
        self.trace.add("outcome", id, status=status, fill_id=fill_id, **effects, **link)
        if not (early and self.rng.random() < 0.5) and not self.odd():
            booked = {} if self.odd() else {"outcome_ids": [id]}
            self.state(pointer, self.held[symbol] - self.odd() * units, **booked)

    def claims(self, pointer):
        source = at(self.trace.now - self.rng.choice([3, 40, 5000]))
        seen = {"id": "seen", "type": "observation", "depends_on": [pointer]}
        shown = {"id": "held", "type": "observation", "shows": "/portfolio/X"}
        shown["value"] = self.near(self.held["X"])
        return [{"id": "fits", "type": "conclusion"}, seen | self.oddly(source_at=source), shown]

    def decision(self):
        rng, trace, number = self.rng, self.trace, self.number
        symbol = rng.choice("XXY")
        pointer, units = f"/portfolio/{symbol}", rng.randint(1, 6)
        units *= -1 if self.held[symbol] > 14 else 1
        bound = {"snapshot_version": self.near(self.version), **self.oddly(thread="other")}
        asked = [pointer, *self.oddly(**{f"/nowhere{number % 7}": 0})]
        trace.ask(f"q{number}", self.name("d"), depends_on=asked, **bound, **self.common())
        self.state("/market", rng.randrange(9))
        if self.odd():
            self.fill(symbol, 1, **self.oddly(order_id=self.name("stray")))
        if not self.odd():
            more = self.oddly(status="timeout", snapshot_version=self.near(self.version))
            trace.answer(f"r{number}", self.name("q"), claims=self.claims(pointer), **more)
        if self.odd():
            return
        action = {"type": "buy", "effects": {pointer: units}, "depends_on": [pointer]}
        action |= {"order_id": self.name("O")} if rng.random() < 0.5 else {}
        uses = [{"response_id": self.name("r"), **self.oddly(role="excluded")}]
        more = {"prompt": {"orders": [*self.oddly(**{self.name("c"): 0})]}} if number % 3 else {}
        more |= {} if self.odd() else {"uses": uses}
        trace.commit(f"c{number}", self.name("d"), action=action, **more, **self.common())
        if self.odd():
            trace.validate(f"v{number}", "fail", self.name("d"), commit_id=self.name("c"))
        links = [{"commit_id": self.name("c")}, {"decision_id": self.name("d")}]
        if not self.odd():
            self.fill(symbol, units, **rng.choice(links), **self.oddly(order_id=self.name("O")))
        elif rng.random() < 0.5:
            trace.add("outcome", f"z{number}", status="cancelled", **rng.choice(links))

    def turn(self):
        self.number += 1
        self.decision()
        if self.odd():
            self.state("/market", 0, polled={"/portfolio/X": self.near(self.held["X"])})
        if self.odd():
            self.state(f"/nowhere{self.rng.randrange(7)}", 1)
        if self.odd():
            if self.rng.random() < 0.5:
                self.trace.run(f"end{self.number}", closed=True)
            self.start_run()


def long_trace(rng, decisions=16):
    """The records in the order of their arrival, which for a few is late."""
    writer = _Writer(rng, rng.choice([0.01, 0.03, 0.08]))
    for _ in range(decisions):
        writer.turn()
    records = writer.trace.data
    for _ in range(rng.randrange(3)):
        index = rng.randrange(len(records))
        records.insert(index + rng.randrange(60), records.pop(index))
    return records
