"""One agent's rows in the views that need the rules. This is the work that is split by agent."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable

from tracestore.analytics import decision_rows, evidence_rows, order_rows, prompt_rows, state_rows
from tracestore.analytics.columns import ViewRow, line_of
from tracestore.analytics.replayed import Replayed
from tracestore.cache.stretches import StretchCache
from tracestore.log.log import Log
from tracestore.reading.resuming import audit_with

_GZIP = 16 + zlib.MAX_WBITS
_ROWS: dict[str, Callable[[Replayed], Iterable[ViewRow]]] = {
    "calls": evidence_rows.calls,
    "prompts": prompt_rows.prompts,
    "messages": prompt_rows.messages,
    "claims": evidence_rows.claims,
    "claim_uses": evidence_rows.claim_uses,
    "decisions": decision_rows.decisions,
    "validations": decision_rows.validations,
    "outcomes": decision_rows.outcomes,
    "orders": order_rows.orders,
    "findings": decision_rows.findings,
    "runs": decision_rows.runs,
    "state_changes": state_rows.state_changes,
    "limit_usage": state_rows.limit_usage,
}


def packed_rows(views: tuple[str, ...], log: Log, agent: str, upto: int) -> dict[str, bytes]:
    """Each view's rows as gzipped JSON Lines, so that a worker needs no disk and little memory."""
    replayed = Replayed(log, agent, upto, views)
    return {view: _packed(_ROWS[view](replayed)) for view in views}


def packed_findings(stretches: StretchCache, log: Log, agent: str, upto: int) -> dict[str, bytes]:
    """The same for `findings` alone, which goes on from the agent's cached audit."""
    audited = audit_with(stretches, None, None, log, agent, upto)
    return {"findings": _packed(map(decision_rows.finding_row, audited.findings, audited.sources))}


def _packed(rows: Iterable[ViewRow]) -> bytes:
    packer = zlib.compressobj(1, wbits=_GZIP)
    return b"".join(filter(None, map(packer.compress, map(line_of, rows)))) + packer.flush()


def lines_in(packed: bytes) -> Iterable[bytes]:
    return io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(packed)))
