"""Replaying an agent's records from a settled point on, and cutting the results into stretches."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeVar

import msgspec

from tracestore.cache.stretches import Stretch
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import read_entries
from tracestore.reading.span_runs import trace_in
from tracestore.replay.explain.causes import headline
from tracestore.replay.history.facts import Fact
from tracestore.replay.history.links import Execution
from tracestore.replay.history.opening import Opening
from tracestore.replay.history.ties import ABSENT, Ties
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.records.models import Record
from tracestore.replay.rules.audit import audit
from tracestore.replay.rules.coverage import Coverage
from tracestore.replay.rules.covered import Covered
from tracestore.replay.rules.findings import Finding, Unchecked
from tracestore.replay.rules.incidents import worst_first
from tracestore.replay.values.codec import encode, loads
from tracestore.replay.values.times import from_micros, to_micros

LONG, SHORT, MARGIN = 1024, 64, 32
"""In records: the usual stretch, the least for the last but one, and the least for the last."""
_START_BYTES_PER_RECORD = 200
"""A stretch that opens with a large state is made longer, which bounds the cache and its cost."""
_TRACE = "t"

_Stored = TypeVar("_Stored")


@dataclass(frozen=True, slots=True)
class Incident:
    """A record with an error, or a refused commit. Its findings have its id as `incident`."""

    agent: str
    record_id: str
    at: datetime
    execution: Execution | None
    cause: str


class Found(msgspec.Struct):
    """What the audit found in some records."""

    findings: list[Finding] = []
    sources: list[tuple[int, str | None, str | None]] = []
    """For each finding, its record's log position, and the build and the model of its run."""
    incidents: list[Incident] = []


class Summary(msgspec.Struct):
    """What the audit says of an agent as a whole."""

    unchecked: list[Unchecked]
    records: int
    commits: int
    errors: int
    first_at: datetime
    last_at: datetime
    last_seq: int
    stretches: int
    stored: int


class Start(msgspec.Struct):
    """What a stretch takes from those before it. The defaults are the first one's."""

    opening: Opening | None = None
    covered: Covered | None = None
    number: int = 0
    records: int = 0
    errors: int = 0
    follows: int = 0
    first_at: datetime | None = None
    stored: int = 0


def decoded(blob: bytes, kind: type[_Stored]) -> _Stored:
    return msgspec.convert(loads(blob), kind)


def places_in(blob: bytes) -> Iterator[tuple[int, int]]:
    """The time and the log position of each of a stretch's records."""
    numbers = array("q", blob)
    return zip(numbers[::2], numbers[1::2], strict=True)


class Replay:
    """The records from the start of one stretch to the agent's last, folded and then judged."""

    def __init__(
        self, log: Log, agent: str, upto: int, start: Start, entries: Iterable[Entry]
    ) -> None:
        self.start, self._log, self._upto = start, log, upto
        self._places, self._seqs = array("q"), array("q")
        self._shares: list[tuple[str, int]] = []
        self._spans: list[tuple[str, int]] = []
        self.links = read_entries(log, agent, upto, self._noted(entries), start.opening, self._see)
        self.history = self.links.history
        self._starts: dict[int, Start] = {}
        self._runs: dict[str | None, tuple[str | None, str | None]] = {None: (None, None)}
        self._next_cut = 0

    @cached_property
    def ties(self) -> Ties:
        ties = Ties(self.links)
        # A record may name a span that has yet to come, or that is left out as a wrapper.
        named = [(name[1:], at) for name, at in ties.names.items() if ":" in name]
        traces = [(_TRACE + trace, at) for id, at in named if (trace := trace_in(id))]
        for name, position in [*traces, *self._other_names()]:
            ties.share(name, position)
        return ties

    def judged(self, *, cut: bool) -> tuple[Summary, Found]:
        """Audit the records. With `cut`, also note where new stretches can begin."""
        start, facts = self.start, self.history.facts
        # What an importer could not tell is known only of the records as a whole.
        cut = cut and len(facts) >= SHORT + MARGIN and not any(self.history.import_gaps.values())
        result = audit(self.links, start.covered, self._pauses() if cut else (), self._pause)
        found = Found(result.findings, list(map(self._source, result.findings)))
        groups = worst_first(result.findings)
        for group in sorted(groups, key=lambda group: facts[group[0].record_id].position):
            root, cause = facts[group[0].incident or ""], headline(self.links, group)
            incident = Incident(self.history.agent, root.id, root.at, group[0].execution, cause)
            found.incidents.append(incident)
        if self._starts:
            settled = set(self.ties.settled())
            self._starts = {at: one for at, one in self._starts.items() if at in settled}
        summary = Summary(
            result.unchecked,
            start.records + result.records,
            result.commits,
            start.errors + _errors(found),
            start.first_at or from_micros(self._places[0]),
            from_micros(self._places[-2]),
            max(start.follows, max(self._places[1::2])),
            start.number + len(self._starts) + 1,
            start.stored + len(self._places) // 2,
        )
        return summary, found

    def stretches(self, found: Found) -> list[Stretch]:
        """The stretches to keep, given what `judged` found."""
        facts, cuts = self.history.facts, list(self._starts)
        shares = [Found() for _ in range(len(cuts) + 1)]
        for finding, source in zip(found.findings, found.sources, strict=True):
            share = shares[bisect_right(cuts, facts[finding.record_id].position)]
            share.findings.append(finding)
            share.sources.append(source)
        for incident in found.incidents:
            shares[bisect_right(cuts, facts[incident.record_id].position)].incidents.append(
                incident
            )
        seqs, edges = self._places[1::2], [0, *(self._edges[cut] for cut in cuts)]
        stretches, errors, follows = [], self.start.errors, self.start.follows
        first_at = self.start.first_at or from_micros(self._places[0])
        starts, spans = [self.start, *self._starts.values()], pairwise([*edges, len(seqs)])
        for number, (start, share, (first, end)) in enumerate(
            zip(starts, shares, spans, strict=True), self.start.number
        ):
            if start.opening:
                start.number, start.errors, start.follows = number, errors, follows
                start.first_at, start.stored = first_at, self.start.stored + first
            stretches.append(_stretch(start, share, self._places[2 * first : 2 * end]))
            errors, follows = errors + _errors(share), max(follows, max(seqs[first:end]))
        return stretches

    def names(self) -> Iterator[tuple[str, int]]:
        """The names in all the stretches but the last, each with its stretch's number."""
        cuts, first = list(self._starts), self.start.number
        for name, position in self.ties.names.items() if cuts else ():
            if position < cuts[-1]:
                yield name, first + bisect_right(cuts, position)

    def _noted(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        places = self._places
        for entry in entries:
            places.append(entry.ts)
            places.append(entry.seq)
            if ":" in entry.id and (trace := trace_in(entry.id)):
                self._spans.append((trace, len(places) // 2 - 1))
            yield entry

    def _see(self, seq: int, record: Record) -> None:
        if record.kind == "request" and record.shares:
            self._shares.append((record.shares.request_id, len(self._seqs)))
        self._seqs.append(seq)

    def _other_names(self) -> Iterator[tuple[str, int]]:
        """A prompt waits for the one that it shares with, and a trace's spans are read together."""
        history = self.history
        for id, position in self._shares:
            if id not in history.facts and not self._log.find(history.agent, id, upto=self._upto):
                yield ABSENT + id, position
        for trace, index in self._spans:
            yield _TRACE + trace, max(bisect_right(self._edges, index) - 1, 0)

    @cached_property
    def _edges(self) -> Sequence[int]:
        """For each position, where among the stored records a stretch that began there would.

        The two differ where spans are left out as wrappers, which then go with their trace.
        """
        if len(self._seqs) == len(seqs := self._places[1::2]):
            return range(len(seqs))
        kept, last = set(self._seqs), dict(self._spans)
        ends = [0] * len(seqs)
        for trace, index in self._spans:
            ends[index] = last[trace]
        reach, edges = list(accumulate(ends, max)), [0]
        for before, index in pairwise(at for at, seq in enumerate(seqs) if seq in kept):
            edges.append(next((at + 1 for at in range(before, index) if reach[at] <= at), index))
        return edges

    def _pauses(self) -> set[int]:
        """Settled points a long stretch apart, and one near the end, where the next read starts."""
        points, pauses = self.ties.settled(), [0]
        del points[bisect_right(points, len(self._seqs) - MARGIN) :]
        while (index := bisect_left(points, pauses[-1] + LONG)) < len(points):
            pauses.append(points[index])
        if points and points[-1] - pauses[-1] >= SHORT:
            pauses.append(points[-1])
        self._next_cut = len(encode(self.start)) // _START_BYTES_PER_RECORD
        return set(pauses[1:])

    def _pause(self, fact: Fact, coverage: Coverage) -> None:
        if fact.position >= self._next_cut and (opening := self.ties.opening_at(fact)):
            start = Start(opening, coverage.before(fact), 0, self.start.records + fact.position)
            self._starts[fact.position] = start
            self._next_cut = fact.position + len(encode(start)) // _START_BYTES_PER_RECORD

    def _source(self, finding: Finding) -> tuple[int, str | None, str | None]:
        fact = self.history.facts[finding.record_id]
        if (id := fact.settings.run_id) not in self._runs:
            run = self.history.record(id or "")
            assert run.kind == "run"
            self._runs[id] = run.build, run.model
        return self._seqs[fact.position], *self._runs[id]


def _errors(found: Found) -> int:
    return sum(finding.severity == "error" for finding in found.findings)


def _stretch(start: Start, found: Found, places: "array[int]") -> Stretch:
    state = start.opening.state if start.opening else None
    return Stretch(
        start.number,
        places[0],
        places[1],
        start.follows,
        state.version if state else -1,
        to_micros(state.at) if state else -MAX_INTEGER,
        bool(start.opening and start.opening.has_nameless_orders),
        encode(found) if found.findings else None,
        places.tobytes(),
        encode(start),
    )
