"""One agent's rows in the views that need the rules. This is the work that is split by agent."""

from collections.abc import Callable, Iterable

from tracestore.analytics import decision_rows, evidence_rows, state_rows
from tracestore.analytics.columns import Row, line_of
from tracestore.analytics.replayed import Replayed
from tracestore.log.log import Log

_ROWS: dict[str, Callable[[Replayed], Iterable[Row]]] = {
    "calls": evidence_rows.calls,
    "claims": evidence_rows.claims,
    "claim_uses": evidence_rows.claim_uses,
    "decisions": decision_rows.decisions,
    "validations": decision_rows.validations,
    "outcomes": decision_rows.outcomes,
    "findings": decision_rows.findings,
    "runs": decision_rows.runs,
    "state_changes": state_rows.state_changes,
    "limit_usage": state_rows.limit_usage,
}


def lines_of_agent(
    views: tuple[str, ...], log: Log, agent: str, upto: int
) -> dict[str, list[bytes]]:
    """Each view's rows as lines of JSON, so that a worker needs no disk."""
    replayed = Replayed(log, agent, upto, views)
    return {view: list(map(line_of, _ROWS[view](replayed))) for view in views}
