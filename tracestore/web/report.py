"""One agent's report: a page that needs no network, and says what it leaves out."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tracestore.log.files import starts_with, whole_file
from tracestore.log.log import Log
from tracestore.reading.agent_history import read_agent, require_fact
from tracestore.reading.made_up_times import is_made_up, real_span
from tracestore.reading.resuming import audit_agent, read_part
from tracestore.replay.errors import TracestoreError
from tracestore.replay.explain.narration import summary
from tracestore.replay.history.facts import CommitFact, Fact, RequestFact, ResponseFact
from tracestore.replay.history.links import Links
from tracestore.replay.records.parsing import data_of
from tracestore.replay.rules.findings import RULES_VERSION
from tracestore.replay.rules.incidents import worst_first
from tracestore.replay.values.codec import Json, dumps, loads
from tracestore.web.commands import Commands
from tracestore.web.conversations.questions import question_behind
from tracestore.web.conversations.turns import failure_of
from tracestore.web.excerpts import incident_of, root_of
from tracestore.web.pages import cut, render
from tracestore.web.sections import Section, Sections

MAX_PAGE_BYTES = 4_500_000
_SERVED_WHOLE = 5_000
"""Of an agent with more records, the server reads only the part around one incident."""
_GAP_CODES = ("state_gap", "dangling_reference")


@dataclass(frozen=True)
class _Room:
    """How much a page holds."""

    incidents: int
    rows: int
    records: int
    field_length: int


_ROOMS = (_Room(5, 100, 400, 4000), _Room(2, 30, 160, 1000), _Room(1, 5, 30, 200))
"""Tried in turn until the page fits. Only records full of long text need the later ones."""


@dataclass(frozen=True)
class _RawRecord:
    fact: Fact
    seq: int
    kind: str
    summary: str
    text: str
    is_cut: bool
    failed: bool
    erased: bool


def write_report(
    log: Log, agent: str, out: str | os.PathLike[str], *, around: str | None = None
) -> Path:
    """Write the report to `out`, whole or not at all."""
    with whole_file(out, log) as file:
        if _holds_other_data(Path(out)):
            raise TracestoreError(
                f"{out} already exists and is no web page, so it was left as it is. --out names "
                "the page to write, such as report.html."
            )
        file.write(report_page(log, agent, around=around))
    return Path(out)


def _holds_other_data(path: Path) -> bool:
    if path.suffix.lower() in (".html", ".htm") or not path.is_file():
        return False
    return bool(path.stat().st_size) and not starts_with(path, b"<!doctype html>")


def report_page(log: Log, agent: str, *, around: str | None = None, live: bool = False) -> bytes:
    """The report as HTML. A `live` one links to the server's other pages."""
    report = _Report(log, agent, around, live)
    for room in _ROOMS:
        page = render("report.html", live=live, **report.contents(room))
        if len(page) <= MAX_PAGE_BYTES:
            break
    return page


class _Report:
    def __init__(self, log: Log, agent: str, around: str | None, live: bool) -> None:
        self._log, self._head = log, log.head()
        self._audit = audit_agent(log, agent, self._head.seq)
        self._incidents = worst_first(self._audit.findings)
        self._is_whole = not live or self._audit.records <= _SERVED_WHOLE
        self._links = self._read(agent, around)
        self._history = self._links.history
        self._prompts = self._history.prompts()
        self._around = None if around is None else require_fact(self._history, around)
        self._sections = Sections(self._links, self._audit.findings)

    def _read(self, agent: str, around: str | None) -> Links:
        if self._is_whole:
            return read_agent(self._log, agent, self._head.seq)
        worst = (incident[0].incident for incident in self._incidents)
        warned = (one.record_id for one in self._audit.findings[::-1] if one.severity != "info")
        if focus := around or next(chain(worst, warned), None):
            return read_part(self._log, agent, self._head.seq, ids=[focus])
        return read_part(self._log, agent, self._head.seq, last=_ROOMS[0].records)

    def contents(self, room: _Room) -> dict[str, Any]:
        history, findings = self._history, self._audit.findings
        sections = self._told(room.incidents)
        told = {section.focus.id for section in sections if section.headline}
        others = [incident for incident in self._incidents if incident[0].incident not in told]
        gaps = [finding for finding in findings if finding.code in _GAP_CODES]
        listed = {*gaps, *sections[0].findings}
        stray = [finding for finding in findings if not finding.incident and finding not in listed]
        stray.sort(key=lambda finding: finding.severity == "info")
        held = self._held(sections, room)
        causes = {incident.record_id: incident for incident in self._audit.incidents}
        first, last = real_span(self._log, history.agent, self._audit.first_at, self._audit.last_at)
        answers = history.deliveries.values()
        failures = [some[-1] for some in answers if not any(one.is_answer for one in some)]
        return {
            "history": history,
            "is_whole": self._is_whole,
            "record_count": self._audit.records,
            "repeats": self._audit.stored - self._audit.records,
            "span": (first, last) if first else None,
            "failures": failures,
            "quoted_failures": [self._quoted(response) for response in failures[: room.rows]],
            "store": self._log.name,
            "head": self._head,
            "rules_version": RULES_VERSION,
            "commands": Commands(self._log.name, history.agent, self._head),
            "around": self._around,
            "sections": sections,
            "questions": {one.focus.id: self._question(one) for one in sections},
            "incident_count": len(self._incidents),
            "others": [causes[one[0].incident or ""] for one in others[: room.rows]],
            "is_made_up": partial(is_made_up, self._log, history.agent),
            "others_count": len(others),
            "gaps": gaps,
            "stray": stray,
            "stray_counts": Counter((one.severity, one.code) for one in stray),
            "unchecked": self._audit.unchecked,
            "flagged": self._sections.flagged,
            "records": {fact.id: self._raw(fact, room.field_length) for fact in held},
            "rows": room.rows,
        }

    def _told(self, most: int) -> list[Section]:
        """The incidents that the page tells in full, or else the stretch most worth a look."""
        at_hand = [one for one in self._incidents if one[0].incident in self._history.facts]
        incidents = at_hand[: most if self._is_whole else 1]
        if self._around is not None:
            found = incident_of(self._links, at_hand, self._around)
            incidents = [found] if found else []
        if incidents:
            return self._sections.on([(root_of(self._links, one), one) for one in incidents])
        focus = self._around or self._latest_of_note()
        findings = [finding for finding in self._audit.findings if finding.record_id == focus.id]
        return self._sections.on([(focus, findings)])

    def _latest_of_note(self) -> Fact:
        """The last record with a warning, or else the last commit, or else the last record."""
        ordered, flagged = self._sections.ordered, self._sections.flagged
        warned = (fact for fact in reversed(ordered) if fact.id in flagged)
        commits = (fact for fact in reversed(ordered) if isinstance(fact, CommitFact))
        return next(chain(warned, commits), ordered[-1])

    def _held(self, sections: list[Section], room: _Room) -> list[Fact]:
        """The records that the page holds: all, if they fit, and else those that it draws."""
        if len(self._sections.ordered) <= room.records:
            return self._sections.ordered
        drawn = (
            fact
            for section in sections
            for fact in sorted(
                section.episode.facts, key=lambda f: f.id not in section.episode.core
            )
        )
        return sorted(list(dict.fromkeys(drawn))[: room.records], key=lambda fact: fact.position)

    def _question(self, section: Section) -> str | None:
        commit, nearby = section.commit, section.episode.facts
        return question_behind(self._log, self._history, commit, nearby) if commit else None

    def _quoted(self, response: ResponseFact) -> tuple[str, str, str | None]:
        """The tool, the id and the words of a failure."""
        record = self._history.record(response.id)
        request = self._history.find(response.request_id, RequestFact)
        assert record.kind == "response"
        return request.tool if request else "An unknown tool", response.id, failure_of(record)

    def _raw(self, fact: Fact, field_length: int) -> _RawRecord:
        """Each field is cut by itself, so that a huge output does not hide the claims after it."""
        entry = self._log.find(self._history.agent, fact.id)
        assert entry is not None
        body = loads(entry.body)
        if "shares" in body:
            body = data_of(self._prompts.whole(self._history.record(fact.id)))
        short = {name: _shortened(value, field_length) for name, value in body.items()}
        texts = {name: _json(value, field_length) for name, value in short.items()}
        fields = (f'  "{name}": {cut(text, field_length)}' for name, text in texts.items())
        return _RawRecord(
            fact,
            entry.seq,
            body["kind"],
            cut(summary(self._history, fact), 300),
            "{\n" + ",\n".join(fields) + "\n}",
            short != body or any(len(text) > field_length for text in texts.values()),
            isinstance(fact, ResponseFact) and not fact.is_answer,
            "erased" in body,
        )


def _shortened(value: Json, length: int) -> Json:
    """A field that is too long, with its long texts cut: a system prompt must not fill it."""
    if type(value) not in (dict, list) or len(dumps(value)) <= length:
        return value

    def short(part: Json) -> Json:
        if type(part) is dict:
            return {name: short(member) for name, member in part.items()}
        if type(part) is list:
            return list(map(short, part))
        return cut(part, length // 8) if type(part) is str else part

    return short(value)


def _json(value: Json, length: int) -> str:
    """Indented, unless it is short enough for a line or would then be cut."""
    compact = dumps(value)
    if not 70 < len(compact) <= length:
        return compact
    indented = dumps(value, indent=2).replace("\n", "\n  ")
    return indented if len(indented) <= length else compact
