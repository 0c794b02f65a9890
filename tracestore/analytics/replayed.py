"""An agent's history, with what views show of its records beyond the facts that rules keep."""

import sys
from array import array
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from tracestore.analytics.columns import JsonText, json_text
from tracestore.replay.history.facts import Fact, RefusalFact
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Decision, Record, Request, Response, Validation
from tracestore.replay.rules.audit import audit
from tracestore.replay.rules.checks.declared import SEVERITIES
from tracestore.replay.rules.findings import Finding
from tracestore.replay.values.codec import Json

See: TypeAlias = Callable[[int, Record], object]
_Kind = TypeVar("_Kind", bound=Fact)
_MILLISECOND = timedelta(milliseconds=1)


def optional_json(value: Json) -> JsonText | None:
    return None if value is None else json_text(value)


def rounded(number: Decimal) -> float:
    """The nearest double, which for an amount past their range is the largest."""
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))


def _of_request(record: Request) -> Any:
    cost = None if record.cost is None else rounded(Decimal(record.cost))
    return record.type, record.upstream, cost


def _of_response(record: Response) -> Any:
    return [(claim.text, optional_json(claim.value)) for claim in record.claims or ()]


def _of_uses(record: Decision) -> Any:
    return [use.disposition for use in record.uses or ()]


def _of_action(record: Decision) -> Any:
    return record.action and optional_json(record.action.params), record.rationale


def _of_validation(record: Validation) -> Any:
    return [check.rule for check in record.checks or () if not check.passed]


_KEPT: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "calls": ("request", _of_request),
    "claims": ("response", _of_response),
    "claim_uses": ("decision", _of_uses),
    "decisions": ("decision", _of_action),
    "validations": ("validation", _of_validation),
    "outcomes": ("outcome", attrgetter("filled_at")),
}
"""For a view, the kind of record that it shows more of, and what it takes from one."""


class Replayed:
    def __init__(self, views: Collection[str], read: Callable[[See], Links]) -> None:
        """`read` gives the history, or its end, and shows each record to its argument."""
        self.kept: dict[str, dict[str, Any]] = {view: {} for view in views if view in _KEPT}
        """By view and record id."""
        self.prompted: set[str] = set()
        """The ids of the requests that may have a prompt."""
        self.continued: set[str] = set()
        """The ids of the requests with which another shares."""
        self._seqs = array("q")
        self._runs: dict[str | None, tuple[str | None, str | None]] = {None: (None, None)}
        self._keepers = [(*_KEPT[view], kept) for view, kept in self.kept.items()]
        self.links = read(self._see)
        self.history = self.links.history

    def _see(self, seq: int, record: Record) -> None:
        self._seqs.append(seq)
        if record.kind == "run":
            self._runs[record.id] = record.build, record.model
        elif record.kind == "request" and (record.shares or record.type == "model"):
            self.prompted.add(record.id)
            if record.shares:
                self.continued.add(record.shares.request_id)
        for kind, take, kept in self._keepers:
            if record.kind == kind:
                kept[record.id] = take(record)

    @cached_property
    def findings(self) -> list[Finding]:
        return audit(self.links).findings

    @cached_property
    def error_codes(self) -> dict[str, list[str]]:
        """By record id. A refused commit has the errors that it would have had."""
        codes: dict[str, list[str]] = {}
        for finding in self.findings:
            refused = type(self.history.facts[finding.record_id]) is RefusalFact
            if (SEVERITIES[finding.code] if refused else finding.severity) == "error":
                codes.setdefault(finding.record_id, []).append(finding.code)
        return codes

    def each(self, kind: type[_Kind]) -> Iterator[_Kind]:
        """The facts of exactly this class, in the agent's order."""
        return (fact for fact in self.history.facts.values() if type(fact) is kind)

    def seq(self, fact: Fact) -> int:
        return self._seqs[fact.position]

    def place(self, fact: Fact) -> tuple[str, datetime, int]:
        """The first three columns of a row."""
        return self.history.agent, fact.at, self._seqs[fact.position]

    def run(self, fact: Fact) -> tuple[str | None, str | None]:
        """The build and the model of the run that `fact` is, or is part of."""
        if (id := fact.settings.run_id) not in self._runs:  # It began before this part did.
            run = self.history.record(id or "")
            assert run.kind == "run"
            self._runs[id] = run.build, run.model
        return self._runs.get(fact.id) or self._runs[id]

    def milliseconds(self, start: Fact, end: Fact) -> float | None:
        took = self.history.elapsed(start, end)
        return None if took is None else took / _MILLISECOND
