"""An agent's page: its conversations, a page at a time, with filters and a search."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from tracestore.log.log import Log
from tracestore.reading.made_up_times import real_span
from tracestore.reading.resuming import audit_agent
from tracestore.reading.stretches import Incident
from tracestore.replay.values.times import to_micros
from tracestore.web.address import Address
from tracestore.web.conversations.catalogue import Catalogue, Catalogues, Conversation
from tracestore.web.conversations.headings import Failure, Heading, failures_of, heading_of
from tracestore.web.pages import render
from tracestore.web.search import Quote, Search

CONVERSATIONS_PER_PAGE = 25
_TOOLS_OFFERED = 500
_FAILURES_QUOTED, _FAILURES_QUOTED_IF_ASKED = 3, 30


@dataclass(frozen=True)
class _Row:
    conversation: Conversation
    heading: Heading
    failures: list[Failure]
    incidents: list[Incident]
    found: tuple[str, Quote] | None
    """The record in which the search found its phrase."""


def agent_page(log: Log, catalogues: Catalogues, address: Address) -> bytes:
    agent, (since, until) = address.required("agent"), address.window()
    incidents: dict[Conversation | None, list[Incident]] = defaultdict(list)
    tests: dict[str, Callable[[Conversation], object]] = {
        "failures": lambda one: any(one.unanswered.values()),
        "unanswered": lambda one: 0 in one.unanswered.values(),
        "orders": lambda one: one.orders,
        "incidents": incidents.get,
    }
    wanted, tool = address.choice("with", list(tests)), address.parameters.get("tool")
    search = Search(address.text("search"))
    with catalogues.of(agent) as (catalogue, upto):
        audited = audit_agent(log, agent, upto)
        for incident in audited.incidents:
            incidents[catalogue.find(incident.record_id)].append(incident)
        chosen = _between(catalogue.conversations, since, until)
        if wanted:
            chosen = list(filter(tests[wanted], chosen))
        if tool:
            chosen = [one for one in chosen if tool in one.tools]
        hits = catalogue.search(search) if search.phrase else {}
        if search.phrase:
            chosen = [one for one in chosen if one in hits]
        paging = address.paging("page", CONVERSATIONS_PER_PAGE, len(chosen))
        quoted = _FAILURES_QUOTED_IF_ASKED if wanted == "failures" else _FAILURES_QUOTED
        rows = [
            _Row(
                one,
                heading_of(catalogue, one),
                failures_of(catalogue, one, quoted),
                incidents.get(one, []),
                _found(catalogue, search, hits.get(one)),
            )
            for one in paging.of(chosen[::-1])
        ]
        return render(
            "agent.html",
            address=address,
            audited=audited,
            span=real_span(log, agent, audited.first_at, audited.last_at),
            catalogue=catalogue,
            is_filtered=bool(wanted or tool or search.phrase or since or until),
            tools={name: name for name in sorted(catalogue.tools)[:_TOOLS_OFFERED]},
            rows=rows,
            paging=paging,
            apart=incidents.get(None, [])[::-1],
        )


def _between(
    conversations: Sequence[Conversation], since: datetime | None, until: datetime | None
) -> Sequence[Conversation]:
    """Those that went on in that time. One with no real time is in no range."""
    if since:
        start = to_micros(since)
        conversations = [one for one in conversations if one.end >= start]
    if until:
        end = to_micros(until)
        conversations = [one for one in conversations if one.start <= end and one.is_timed]
    return conversations


def _found(catalogue: Catalogue, search: Search, seq: int | None) -> tuple[str, Quote] | None:
    for entry in catalogue.entries([seq] if seq else []):
        if quote := search.quote(entry.body):
            return entry.id, quote
    return None
