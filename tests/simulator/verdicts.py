"""What the audit says of a desk's log, matched to the orders that the desk tried."""

import re
from collections import defaultdict
from datetime import datetime

from tests.simulator.blotter import Ticket
from tracestore import Store


class Verdicts:
    def __init__(self, path):
        self.path = path
        with Store(path) as store:
            self.findings = [f for f in store.audit().findings if f.severity != "info"]
            entries = list(store.tail(after=0))
        self.seq = {entry.record["id"]: entry.seq for entry in entries}
        self._on, self._states, self._refusals = defaultdict(list), {}, {}
        for finding in self.findings:
            self._on[finding.record_id].append(finding)
        for record in (entry.record for entry in entries):
            if record["kind"] == "state":
                self._states[record["version"]] = record["id"]
            elif record.get("validator") == "tracestore" and record["verdict"] == "fail":
                self._refusals[re.search(r"ticket\W+(c\d+)", str(record))[1]] = record["id"]

    def record_of(self, subject):
        """The id of a ticket's commit or refusal, of a version's state, or the id given."""
        if isinstance(subject, Ticket):
            return subject.commit_id or self._refusals[subject.client_id]
        return self._states[subject] if isinstance(subject, int) else subject

    def on(self, subject):
        """The findings on a record. A time stands for every record from then on."""
        if isinstance(subject, datetime):
            return [finding for finding in self.findings if finding.at >= subject]
        return self._on[self.record_of(subject)]

    def as_known_at(self, ticket):
        """The findings on an order in an audit of the log as it was when the order was checked."""
        id = self.record_of(ticket)
        with Store(self.path) as store:
            findings = store.audit(known_at=self.seq[id]).findings
        return [finding for finding in findings if finding.record_id == id]
