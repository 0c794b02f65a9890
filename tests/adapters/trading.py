"""A broker, a recorder and an agent, put together, and the scripts that models share."""

import json

from tests.adapters.broker import Broker
from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.replay.desk.example import written
from tracestore import Recorder, Store, to_json

AGENT = "desk-1"


def positions():
    return call("get_positions")


def risk(qty, symbol="ACME"):
    return call("risk_check", symbol=symbol, qty=qty)


def order(qty, symbol="ACME"):
    return call("place_order", symbol=symbol, qty=qty)


def refused(result):
    return result.startswith("Not sent")


def approved(result):
    return "true" in result.lower()


class Trading:
    """`results` gathers what the scripts of `buying` were told of their orders."""

    def __init__(self, server, path, framework, mode="async", *, broker=None, desk=None, **options):
        self.server, self.path, self.framework, self.mode = server, path, framework, mode
        self.broker, self.desk, self.options = broker or Broker(), desk or written(), options
        self.results = []

    def start(self):
        self.rec = Recorder(self.path, agent=AGENT, desk=self.desk, **self.options)
        self.broker.connect(self.rec)
        return self

    def restart(self):
        self.rec.close()
        self.start()

    def agent(self, script=None, *, tools=None, model="scripted", **options):
        if script is not None:
            self.server.play(script, model)
        driver, tools = FRAMEWORKS[self.framework], tools or self.broker.tools()
        return driver(self.server.url, tools, self.rec, mode=self.mode, model=model, **options)

    def buying(self, qty, symbol="ACME", *, reads=None):
        """A script that reads, and then orders whatever it was told."""
        yield reads or [positions(), risk(qty, symbol)]
        self.results += yield order(qty, symbol)

    def audit(self):
        assert self.rec.flush()
        with Store(self.path) as store:
            return store.audit()

    def errors(self):
        return [one for one in self.audit().findings if one.severity == "error"]

    def unchecked(self):
        return {one.code: one.reason for one in self.audit().unchecked}

    def records(self, kind=None):
        assert self.rec.flush()
        with Store(self.path) as store:
            records = [json.loads(to_json(record)) for record in store.records(AGENT)]
        return [one for one in records if kind in (None, one["kind"])]
