"""One agent's rows in the views that need the rules. This is the work that is split by agent."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from tracestore.analytics import decision_rows, evidence_rows, order_rows, prompt_rows, state_rows
from tracestore.analytics.columns import ViewRow, line_of
from tracestore.analytics.replayed import Replayed, See
from tracestore.analytics.segments import Place
from tracestore.cache.stretches import CacheFault, StretchCache
from tracestore.log.log import Log
from tracestore.reading.agent_history import read_agent
from tracestore.reading.resumed_agent import ResumedAgent
from tracestore.reading.resuming import audit_changes
from tracestore.replay.history.links import Links

_GZIP = 16 + zlib.MAX_WBITS
_ROWS: dict[str, Callable[[Replayed], Iterable[ViewRow]]] = {
    "calls": evidence_rows.calls,
    "prompts": prompt_rows.prompts,
    "messages": prompt_rows.messages,
    "claims": evidence_rows.claims,
    "claim_uses": evidence_rows.claim_uses,
    "decisions": decision_rows.decisions,
    "decision_runs": decision_rows.decision_runs,
    "validations": decision_rows.validations,
    "outcomes": decision_rows.outcomes,
    "orders": order_rows.orders,
    "findings": decision_rows.findings,
    "runs": decision_rows.runs,
    "state_changes": state_rows.state_changes,
    "limit_usage": state_rows.limit_usage,
}
RESUMED_VIEWS = frozenset(["calls", "decision_runs", "findings"])
"""Those whose rows before a settled point no later record changes, and which go on from there."""


class Packed(NamedTuple):
    """Rows as gzipped JSON Lines, so that a worker needs no disk and little memory."""

    rows: bytes
    start: Place | None = None
    """They take the place of the agent's rows from here on, or else of all."""


def packed_rows(views: tuple[str, ...], log: Log, agent: str, upto: int) -> dict[str, Packed]:
    """Each view's rows, from the log alone."""
    replayed = Replayed(views, partial(read_agent, log, agent, upto))
    return {view: Packed(_packed(_ROWS[view](replayed))) for view in views}


def resumed_rows(
    stretches: StretchCache, after: Mapping[str, int], log: Log, agent: str, upto: int
) -> dict[str, Packed]:
    """The same for some of `RESUMED_VIEWS`, each of which is right up to its position `after`."""
    packed, start = {}, None
    if "findings" in after:
        audited, since = audit_changes(stretches, log, agent, upto, after["findings"], None)
        found = zip(audited.findings, audited.sources, strict=True)
        rows = (decision_rows.finding_row(*one) for one in found if not since or one[0].at >= since)
        packed["findings"] = Packed(_packed(rows), (since, 0) if since else None)

    def unsettled(see: See) -> Links:
        nonlocal start
        with ResumedAgent.at(log, stretches, agent, upto) as resumed:
            links, start = resumed.unsettled(min(after[view] for view in others), see)
        return links

    if others := tuple(view for view in after if view not in packed):
        try:
            replayed = Replayed(others, unsettled)
        except CacheFault:
            return packed | packed_rows(others, log, agent, upto)
        packed |= {view: Packed(_packed(_ROWS[view](replayed)), start) for view in others}
    return packed


def _packed(rows: Iterable[ViewRow]) -> bytes:
    packer = zlib.compressobj(1, wbits=_GZIP)
    return b"".join(filter(None, map(packer.compress, map(line_of, rows)))) + packer.flush()


def lines_in(packed: bytes) -> Iterable[bytes]:
    return io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(packed)))
