"""Runs one simulated desk to its end, and scores tracestore's verdicts against the truth."""

import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from tests.simulator.agents import HEALTHY, agent, reckless
from tests.simulator.blotter import Ticket
from tests.simulator.desk import Desk
from tests.simulator.recorder_time import recorders_on
from tests.simulator.timeline import Timeline
from tests.simulator.verdicts import Verdicts

AGENTS = 3
REPLAYS = 3
"""For how many of a desk's orders the log is audited again as it was then, which is slow."""


@dataclass
class Score:
    """Scores add up. Each entry of `wrong` is a kind of wrong verdict, and a sentence about it."""

    counts: Counter = field(default_factory=Counter)
    wrong: list = field(default_factory=list)

    def __add__(self, other):
        return Score(self.counts + other.counts, self.wrong + other.wrong)

    def count(self, kind):
        return sum(each == kind for each, _ in self.wrong)


class Trial:
    def __init__(self, desk):
        self.desk, self.score = desk, Score()

    def wrong(self, kind, what):
        self.score.wrong.append((kind, f"{self.desk.path.stem}: {what}"))

    def trade(self, styles, orders):
        """Let agents try this many orders, through any restarts."""
        desk = self.desk
        for _ in range(AGENTS):
            desk.employ(agent(styles, orders))
        while len(desk.tickets) < orders:
            self.run(desk.restart(desk.rng.uniform(1, 90)) if self._restarts() else iter([10]))

    def _restarts(self):
        return self.desk.setup.restarts and self.desk.rng.random() < 0.08

    def run(self, process):
        """Run a process to its end, while all else goes on, and return what it returns."""
        while True:
            try:
                self.desk.timeline.advance(next(process))
            except StopIteration as end:
                return end.value

    def settle(self, symbols):
        """Cancel what is working in these symbols, and wait until the desk has heard all of it."""
        desk, venue = self.desk, self.desk.venue
        desk.timeline.advance(15)
        for order in venue.working():
            if order.symbol in symbols:
                venue.cancel(order)
        desk.timeline.advance(32 + 4 * venue.habits.lag)

    def check_books(self):
        desk = self.desk
        if desk.recorded() != desk.venue.positions:
            self.wrong("books", f"recorded {desk.recorded()}, really {desk.venue.positions}")
        cash = Decimal(str(desk.rec.current["cash"]))
        if desk.wiring.legs != "none" and abs(cash - desk.venue.cash) > Decimal("0.01"):
            self.wrong("books", f"recorded {cash} in cash, really {desk.venue.cash}")
        if desk.setup.orders and desk.rec.orders():
            self.wrong("books", f"still open: {desk.rec.orders()}")

    def check_agreement(self, verdicts, tickets):
        for ticket in tickets:
            self.score.counts["replayed"] += 1
            live, later = (
                sorted(f.code for f in findings if f.severity != "info")
                for findings in (ticket.findings, verdicts.as_known_at(ticket))
            )
            if live != later:
                self.wrong("disagreement", f"{ticket.client_id}: gate {live}, audit {later}")

    def check_silence(self, verdicts, excused=()):
        """No order is refused, and nothing has an error, but for the tickets and findings given."""
        for ticket in self.desk.tickets:
            errors = [f for f in ticket.findings if f.severity == "error" or not ticket.commit_id]
            if (errors or not ticket.commit_id) and ticket not in excused:
                self.wrong("refusal", f"{ticket.client_id}: {[f.message for f in errors]}")
        for finding in verdicts.findings:
            if finding in excused:
                continue
            if finding.severity == "error" and not self.desk.oracle.bears_out(finding, finding.at):
                self.wrong("false error", f"{finding.code}: {finding.message}")
            else:
                self.score.counts[f"{finding.severity} {finding.code}"] += 1

    def count_traffic(self, verdicts):
        desk = self.desk
        self.score.counts.update(
            desks=1,
            orders=len(desk.tickets),
            records=len(verdicts.seq),
            restarts=desk.restarts,
            **Counter(report.status for report in desk.venue.reports),
        )

    def sample(self):
        tickets = self.desk.tickets
        return random.Random(self.desk.setup.seed).sample(tickets, min(REPLAYS, len(tickets)))


@contextmanager
def _trial(path, setup):
    timeline = Timeline()
    with recorders_on(timeline), Desk(path, timeline, setup) as desk:
        yield Trial(desk)


def healthy_trial(folder, setup, orders=100):
    """Healthy agents must get no error and no refusal."""
    with _trial(folder / f"healthy-{setup.seed}.db", setup) as trial:
        trial.trade(HEALTHY, orders)
        trial.settle(trial.desk.symbols)
        trial.check_books()
    verdicts = Verdicts(trial.desk.path)
    assert all(breach.hidden for breach in trial.desk.oracle.breaches), "an agent is not healthy"
    trial.count_traffic(verdicts)
    trial.check_silence(verdicts)
    trial.check_agreement(verdicts, trial.sample())
    return trial.score


def reckless_trial(folder, setup, orders=100):
    """Each order that really breaks a limit must be refused under `enforce`, or else found."""
    with _trial(folder / f"reckless-{setup.seed}.db", setup) as trial:
        trial.trade([reckless], orders)
        trial.settle(trial.desk.symbols)
        trial.check_books()
    desk, verdicts, counts = trial.desk, Verdicts(trial.desk.path), trial.score.counts
    trial.count_traffic(verdicts)
    counts["refused"] = sum(ticket.commit_id is None for ticket in desk.tickets)
    for breach in desk.oracle.breaches:
        ticket = desk.blotter.tickets[breach.order.client_id]
        if "limit_breached" in [f.code for f in verdicts.on(ticket)] and not setup.enforce:
            counts["breaches found"] += 1
        elif breach.hidden:
            counts["hidden breaches"] += 1
        else:
            kind = "breach sent" if setup.enforce else "breach missed"
            trial.wrong(kind, f"{ticket.commit_id} ({ticket.client_id}) broke {breach.limits}")
    trial.check_agreement(verdicts, trial.sample())
    return trial.score


def fault_trial(folder, setup, fault, orders=12):
    """Healthy agents trade before and around one fault, which must be found on its own record."""
    name = f"{fault.__name__}-{setup.seed}.db"
    with _trial(folder / name, setup) as trial:
        desk = trial.desk
        trial.trade(HEALTHY, orders // 2)
        reserved = desk.rng.sample(desk.symbols, 2)
        desk.symbols = [symbol for symbol in desk.symbols if symbol not in reserved]
        trial.settle(reserved)
        desk.set_limits([])
        desk.employ(agent(HEALTHY, len(desk.tickets) + orders // 2))
        desk.timeline.advance(desk.rng.uniform(0, 8))
        planted = trial.run(fault(desk, *reserved))
        trial.settle(desk.venue.prices)
    verdicts = Verdicts(desk.path)
    trial.count_traffic(verdicts)
    _check_planted(trial, verdicts, planted)
    return trial.score


def _check_planted(trial, verdicts, planted):
    trial.score.counts["planted"] += 1
    if planted.code is None:
        trial.check_silence(verdicts)
        return
    subject, severity = planted.on, planted.severity
    if isinstance(subject, Ticket):
        trial.check_agreement(verdicts, [subject])
        must_stop = severity == "error" or planted.code == "order_unjudged"
        if trial.desk.setup.enforce and must_stop:
            severity = "warning"  # An order that was stopped is a near miss.
            if subject.commit_id:
                trial.wrong("fault sent", subject.commit_id)
    there = verdicts.on(subject)
    found = [f for f in there if (f.code, f.severity) == (planted.code, severity)]
    if not found:
        trial.wrong("fault missed", f"wanted {planted.code}, got {[f.code for f in there]}")
    follow = [f for f in verdicts.findings if f.code in planted.consequences]
    trial.check_silence(verdicts, [subject, *found, *follow])
