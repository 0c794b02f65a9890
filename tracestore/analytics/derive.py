"""One agent's rows in the views that need the rules. This is the work that is split by agent."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable

from tracestore.analytics import decision_rows, evidence_rows, order_rows, prompt_rows, state_rows
from tracestore.analytics.columns import ViewRow, line_of
from tracestore.analytics.replayed import Replayed
from tracestore.log.log import Log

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
    packed = {}
    for view in views:
        packer = zlib.compressobj(1, wbits=_GZIP)
        parts = filter(None, map(packer.compress, map(line_of, _ROWS[view](replayed))))
        packed[view] = b"".join(parts) + packer.flush()
    return packed


def lines_in(packed: bytes) -> Iterable[bytes]:
    return io.BufferedReader(gzip.GzipFile(fileobj=io.BytesIO(packed)))
