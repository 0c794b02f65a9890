"""Runs a desk through real kills, SIGTERMs and outages of its PostgreSQL server.

The venue and the oracle live in this process, and the recorder in a worker. The seed fixes the
venue and the order of the blows. Where each one lands is up to the scheduler.
"""

import multiprocessing
import random
import time
from dataclasses import replace
from decimal import Decimal

from tests.simulator.desk import AGENT, SETTINGS, opening_state
from tests.simulator.oracle import Oracle
from tests.simulator.timeline import Timeline
from tests.simulator.trials import Score
from tests.simulator.venue import FILLS, Venue
from tests.simulator.worker import work
from tracestore import Recorder, Store

FORK = multiprocessing.get_context("fork")
PATIENCE_S = 120
BLOWS = ("kill", "sigterm", "sigterm with a handler", "outage", "kill in an outage")


class Gateway:
    """The venue as a worker reaches it. Each report is sent until it is acknowledged."""

    def __init__(self, setup, counts):
        self.venue = Venue(Timeline(), setup.seed, setup.habits)
        self.oracle, self.counts = Oracle(self.venue, setup.limits), counts
        self.trading, self.left_open, self.last_error = True, None, None
        self._rng, self._unacknowledged, self._sent = random.Random(setup.seed), {}, set()
        self._first_ids = {}
        self.venue.connect(lambda report: self._unacknowledged.setdefault(report.number, report))

    def news(self):
        venue, rng = self.venue, self._rng
        for order in venue.working():
            if rng.random() < 0.05:
                venue.cancel(order, takes=rng.uniform(0, 3))
            elif rng.random() < 0.05:
                venue.replace(order)
        venue.timeline.advance(rng.expovariate(1))
        reports = list(self._unacknowledged.values())
        again = [r for r in reports if r.number in self._sent and r.status in FILLS]
        self.counts["fills sent again"] += len(again)
        self._sent.update(self._unacknowledged)
        return reports, venue.prices, self.trading

    def acknowledge(self, number):
        del self._unacknowledged[number]
        self._sent.discard(number)

    def submit(self, symbol, quantity, client_id):
        self.counts["orders"] += 1
        self._first_ids[client_id] = self.venue.submit(symbol, quantity, client_id).id
        return self._first_ids[client_id]

    def find(self, client_id):
        self.counts["committed and never sent"] += client_id not in self._first_ids
        return self._first_ids.get(client_id)

    def refused(self, codes):
        self.counts[
            "refused for a limit" if "limit_breached" in codes else "refused otherwise"
        ] += 1

    def cannot_open(self, message):
        self.last_error = message

    def closing(self, left_open):
        self.left_open = left_open

    def end_the_day(self):
        self.trading = False
        for order in self.venue.working():
            self.venue.cancel(order)
        self.venue.timeline.advance(300)


class Supervisor:
    """Starts workers, answers their calls to the venue, and deals the blows."""

    def __init__(self, server, url, setup, gateway):
        self.server, self.url, self.setup, self.gateway = server, url, setup, gateway
        self.rng, self.lives, self.worker = random.Random(f"blows {setup.seed}"), 0, None

    def start(self, exits_on_sigterm=False):
        self.lives += 1
        self.pipe, theirs = FORK.Pipe()
        life = f"{self.setup.seed}.{self.lives}"
        job = theirs, self.url, self.setup.wiring, life, exits_on_sigterm
        self.worker = FORK.Process(target=work, args=job, daemon=True)
        self.worker.start()
        theirs.close()

    def answer(self, patience):
        """Answer the worker's next call, if it comes in time. Raises EOFError if it has died."""
        if self.pipe.poll(patience):
            name, *arguments = self.pipe.recv()
            self.pipe.send(getattr(self.gateway, name)(*arguments))

    def serve_until(self, done):
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            assert time.monotonic() < deadline, f"stuck: {self.gateway.last_error}"
            self.answer(0.02)

    def serve_for(self, seconds):
        end = time.monotonic() + seconds
        self.serve_until(lambda: time.monotonic() > end)

    def trade(self):
        """Serve until the gate has let some orders through, and then to a random moment."""
        counts = self.gateway.counts
        goal = counts["orders"] + self.rng.randint(1, 8)
        self.serve_until(lambda: counts["orders"] >= goal)
        for _ in range(self.rng.randrange(8)):
            self.answer(1)
        time.sleep(self.rng.uniform(0, 0.004))

    def stop(self, gently=False):
        """SIGKILL, or SIGTERM and then, as a supervisor would, SIGKILL if that takes too long."""
        if gently:
            self.worker.terminate()
            self.worker.join(5)
        self.worker.kill()
        self.worker.join()
        self.pipe.close()
        self.worker = None

    def deal(self, blow):
        self.start(exits_on_sigterm=blow == "sigterm with a handler")
        self.trade()
        if "outage" in blow:
            self.server.stop()
            try:
                self.serve_for(self.rng.uniform(0.1, 0.6))
                if blow == "kill in an outage":
                    self.stop()
                    self.start()
                    self.serve_for(0.1)
            finally:
                self.server.start()
            self.trade()
        self.stop(gently="sigterm" in blow)
        self.gateway.counts[blow] += 1

    def finish(self):
        self.gateway.end_the_day()
        self.start()
        self.serve_until(lambda: self.gateway.left_open is not None)
        self.worker.join(PATIENCE_S)
        assert self.worker.exitcode == 0


def crash_trial(server, setup, rounds):
    """Deal each of the blows `rounds` times, and score the books and the orders at the end."""
    score, url = Score(), server.new_database()
    gateway = Gateway(replace(setup, habits=replace(setup.habits, pace=2)), score.counts)
    with Recorder(url, AGENT, **SETTINGS, orders=True) as rec:
        rec.state(opening_state(gateway.venue, setup.wiring, setup.limits))
    supervisor = Supervisor(server, url, setup, gateway)
    try:
        for blow in supervisor.rng.sample(BLOWS * rounds, len(BLOWS) * rounds):
            supervisor.deal(blow)
        supervisor.finish()
    finally:
        if supervisor.worker:
            supervisor.stop()
    _judge(score, url, gateway, setup)
    server.drop(url)
    return score


def _judge(score, url, gateway, setup):
    venue = gateway.venue

    def wrong(kind, what):
        score.wrong.append((kind, f"seed {setup.seed}: {what}"))

    with Store(url) as store:
        state, errors = store.state(AGENT).state, store.audit(severity="error").findings
        assert store.verify().ok
    recorded = {symbol: Decimal(held) for symbol, held in state["positions"].items()}
    if recorded != venue.positions:
        wrong("books", f"recorded {recorded}, really {venue.positions}")
    if setup.wiring.legs != "none" and abs(Decimal(state["cash"]) - venue.cash) > Decimal("0.01"):
        wrong("books", f"recorded {state['cash']} in cash, really {venue.cash}")
    if gateway.left_open:
        wrong("books", f"still open: {gateway.left_open}")
    for finding in errors:
        if not gateway.oracle.bears_out(finding):
            wrong("false error", f"{finding.code}: {finding.message}")
    for breach in gateway.oracle.breaches:
        if breach.hidden:
            score.counts["hidden breaches"] += 1
        else:
            wrong("breach sent", f"{breach.order.client_id} broke {breach.limits}")
    score.counts["fills"] += sum(report.status in FILLS for report in venue.reports)
