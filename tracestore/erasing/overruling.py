"""Where one agent's links overrule the choice: incidents, shared messages and equal payloads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from tracestore.erasing.choice import Choice
from tracestore.erasing.payloads import Spared
from tracestore.erasing.shared_messages import SharedMessages
from tracestore.log.log import Log
from tracestore.reading.agent_history import read_agent
from tracestore.replay.history.extracts import content_of
from tracestore.replay.history.facts import CommitFact, Fact, RequestFact, StepFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Record
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.evidence import evidence, input_of
from tracestore.replay.rules.incidents import story, with_incidents
from tracestore.replay.values.comparison import fingerprint
from tracestore.replay.values.times import to_micros


class Overruled(NamedTuple):
    """By log position."""

    spared: dict[int, Spared]
    added: set[int]
    """Not chosen, but the rules compare them with a chosen record, which they equal."""


def overruled(choice: Choice, log: Log, agent: str, upto: int) -> Overruled:
    """A marker equals no original. So records that must stay equal all go, or else all stay."""
    with_text = _with_text(choice, log, agent, upto)
    first = None if choice.before is None else log.first_time(agent)
    if with_text == set() or (first is not None and first >= (choice.before or 0)):
        return Overruled({}, set())
    chosen: set[str] = set()
    seqs: dict[str, int] = {}
    sharing = SharedMessages()

    def see(seq: int, record: Record) -> None:
        seqs[record.id] = seq
        if record.kind == "request":
            sharing.see(record)
        if choice.covers(agent, record.id, to_micros(record.at)) and (
            with_text is None or seq in with_text
        ):
            chosen.add(record.id)

    links = read_agent(log, agent, upto, see)
    history = links.history
    if choice.before is None:
        repeats = _equals(history, chosen, seqs.keys() - chosen)
        return Overruled({}, {seqs[id] for id in repeats})
    whole = chosen.intersection(_in_incidents(links) if choice.keeps_incidents else ())
    chosen -= whole
    repeated = _equals(history, seqs.keys() - chosen, chosen)
    spared = dict.fromkeys(whole, Spared(whole=True)) | sharing.needed(chosen - repeated)
    spared |= dict.fromkeys(repeated, Spared(compared=True))
    return Overruled({seqs[id]: what for id, what in spared.items()}, set())


def _with_text(choice: Choice, log: Log, agent: str, upto: int) -> set[int] | None:
    if (texts := choice.texts) is None:
        return None
    return {entry.seq for entry in log.scan(agent, upto=upto) if texts.within(entry.body)}


def _in_incidents(links: Links) -> Iterator[str]:
    """The records with an incident's findings, its story, and the steps of its decision."""
    history, told = links.history, set[str]()
    found = [one for fact in history.facts.values() for one in findings_on(links, fact)]
    findings = [one for one in with_incidents(links, found) if one.incident is not None]
    decisions: set[str] = set()
    for id in {id for one in findings for id in (one.record_id, one.incident or "")}:
        fact = history.facts[id]
        yield id
        yield from story(links, fact, told)
        if isinstance(fact, CommitFact):
            decisions.add(fact.decision.id)
            if (prompt := history.commit_record(fact).prompt) and prompt.request_id:
                yield prompt.request_id
                yield from (reply.id for reply in history.deliveries.get(prompt.request_id, ()))
            yield from (item.response.id for item in evidence(history, fact) if item.response)
    for fact in history.facts.values() if decisions else ():
        if isinstance(fact, StepFact | CommitFact) and fact.decision.id in decisions:
            yield fact.id


def _compared(history: History) -> Iterator[Sequence[Fact | None]]:
    """The groups within which a rule may compare payloads."""
    yield from history.deliveries.values()
    for decision in history.decisions.values():
        yield decision.requests
        for commit in decision.commits:
            # A question that was set aside may be made up for by one of another decision.
            if any(use.role != "current" for use in commit.uses or ()):
                yield [history.facts.get(one.request_id or "") for one in evidence(history, commit)]


def _equals(history: History, these: set[str], others: set[str]) -> set[str]:
    """Those of `others` that are compared with one of `these` and equal it, however indirectly."""
    if not these or not others:
        return set()
    groups = [[fact.id for fact in facts if fact] for facts in _compared(history) if facts[1:]]
    groups_of: defaultdict[str, list[int]] = defaultdict(list)
    for number, ids in enumerate(groups):
        for id in ids if not others.isdisjoint(ids) else ():
            groups_of[id].append(number)

    content = cache(partial(_content, history))

    @cache
    def untaken(number: int) -> dict[Any, list[str]]:
        by_content = defaultdict(list)
        for other in others.intersection(groups[number]):
            by_content[content(other)].append(other)
        by_content.pop(None, None)
        return by_content

    found: set[str] = set()
    waiting = list(these & groups_of.keys())
    while waiting:
        id = waiting.pop()
        new = {other for group in groups_of[id] for other in untaken(group).pop(content(id), ())}
        waiting += new - found
        found |= new
    return found


def _content(history: History, id: str) -> Any:
    """What the rules compare of a request or a response. None if erasing leaves that as it is."""
    if request := history.find(id, RequestFact):
        return None if (asked := input_of(history, request)) is None else fingerprint(asked)
    record = history.record(id)
    is_empty = record.kind != "response" or (record.output is None and not record.claims)
    return None if is_empty else content_of(record)
