"""One conversation, read from its first message to its last."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import islice

from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import record_in, require_fact
from tracestore.reading.resuming import audit_agent, read_part
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.facts import CommitFact
from tracestore.replay.history.links import Links
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.rules.findings import Finding
from tracestore.replay.values.times import from_micros
from tracestore.web.address import Address
from tracestore.web.conversations.catalogue import Catalogues
from tracestore.web.conversations.headings import failures_of, heading_of
from tracestore.web.conversations.layout import Layout
from tracestore.web.conversations.turns import Happened, Said, Turn
from tracestore.web.excerpts import overtaking
from tracestore.web.pages import render
from tracestore.web.record_page import record_page
from tracestore.web.state_changes import change_text

RECORDS_PER_PAGE = 200
_LEAD_IN = 200
"""The records read before a later page, so that it knows what has been said and looked up."""
_FAILURES_LISTED = 30
_HINTED_FROM = 5000
"""The last records, among which an unknown id's nearest are sought."""
_MEANWHILE = 3
"""The changes from outside that are told for one commit. A price may have ticked far oftener."""


def conversation_page(log: Log, catalogues: Catalogues, address: Address) -> bytes:
    """The page that holds the record or decision `id`, unless the address asks for another."""
    agent, id = address.required("agent"), address.required("id")
    with catalogues.of(agent) as (catalogue, upto):
        conversation = catalogue.find(id)
        if conversation is None:
            if log.find(agent, id, upto=upto):
                return record_page(log, address)
            require_fact(read_part(log, agent, upto, last=_HINTED_FROM).history, id)
            raise TracestoreError(f"{id} is part of no conversation of {agent}.")
        positions = conversation.positions()
        holding = _place_of(log, agent, id, positions) // RECORDS_PER_PAGE + 1
        paging = address.paging("page", RECORDS_PER_PAGE, len(positions), holding)
        before = catalogue.entries(positions[max(0, paging.skip - _LEAD_IN) : paging.skip])
        entries = catalogue.entries(paging.of(positions))
        about = {
            "heading": heading_of(catalogue, conversation),
            "failures": failures_of(catalogue, conversation, _FAILURES_LISTED),
        }
    earlier, ids = [one.id for one in before], [one.id for one in entries]
    times = [from_micros(one.ts) for one in (*before, *entries)]
    links = read_part(log, agent, upto, since=min(times), until=max(times))
    history = links.history
    audited = audit_agent(log, agent, upto, since=min(times), until=max(times))
    findings: dict[str, list[Finding]] = defaultdict(list)
    for finding in audited.findings:
        if finding.severity != "info":
            findings[finding.record_id].append(finding)
    layout = Layout(history, earlier + ids, findings)
    list(layout.turns(earlier))
    turns = list(layout.turns(ids))
    _tell_meanwhile(links, turns, findings, {*earlier, *ids})
    named = {finding.incident for id in ids for finding in findings.get(id, ())}
    return render(
        "conversation.html",
        address=address,
        history=history,
        conversation=conversation,
        paging=paging,
        turns=turns,
        own_turns={turn.fact.id for turn in turns if not isinstance(turn, Said)},
        erased_ids={id for some in history.erased.values() for id in some},
        findings=findings,
        incidents=[one for one in audited.incidents if one.record_id in named],
        **about,
    )


def _tell_meanwhile(
    links: Links, turns: list[Turn], faulty: Container[str], own: Container[str]
) -> None:
    """Add to `turns` the changes from outside the conversation that overtook a faulty commit."""
    commits = {one.fact for one in turns if isinstance(one.fact, CommitFact)}
    states = {
        state
        for commit in commits
        if commit.id in faulty
        for state in islice((s for s in overtaking(links, commit) if s.id not in own), _MEANWHILE)
    }
    for state in states:
        text = change_text(links.history, state)
        place = sum(turn.fact.position < state.position for turn in turns)
        turns.insert(place, Happened(state, "Meanwhile", text, "warning", version=state.version))


def _place_of(log: Log, agent: str, id: str, positions: Sequence[int]) -> int:
    """Where a record is told among `positions`. A response is told with its request."""
    entry: Entry | None = log.find(agent, id)
    if entry and (record := record_in(entry, read_outline)).kind == "response":
        entry = log.find(agent, record.request_id) or entry
    return positions.index(entry.seq) if entry and entry.seq in positions else 0
