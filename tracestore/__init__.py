"""The flight recorder for AI agents that act while the world changes under them.

The public names are those in `__all__`; submodules are private. Each is imported when first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracestore.analytics.agent_summaries import AgentSummary
    from tracestore.analytics.stats import Stats
    from tracestore.fixtures.extract import ExtractedFixture
    from tracestore.fixtures.run import FixtureResult, run_fixture
    from tracestore.importers.ingest import Ingested
    from tracestore.log.errors import Conflict, StoreDamaged, StoreUnavailable
    from tracestore.log.log import Appended, StoreStatus
    from tracestore.log.rows import Head
    from tracestore.log.tail import TailEntry
    from tracestore.log.verify import Verification
    from tracestore.planning.lab import Lab
    from tracestore.reading.audit_report import AuditReport, Incident
    from tracestore.reading.state_reader import Snapshot
    from tracestore.recorder.answers import Answer, Reply
    from tracestore.recorder.call import Call
    from tracestore.recorder.commit_results import Commit, CommitRefused
    from tracestore.recorder.decision import LiveDecision
    from tracestore.recorder.gate import Verdict
    from tracestore.recorder.recorder import Recorder
    from tracestore.replay.errors import CannotRebuild, TracestoreError
    from tracestore.replay.explain.show import Dossier
    from tracestore.replay.explain.timeline import Event
    from tracestore.replay.explain.why import ValueChange
    from tracestore.replay.records.models import (
        Action,
        Check,
        Claim,
        Decision,
        LedgerEntry,
        Outcome,
        Record,
        Request,
        Response,
        Run,
        State,
        Use,
        Validation,
    )
    from tracestore.replay.rules.admission import Admission, ClaimAdmission
    from tracestore.replay.rules.findings import Finding, Unchecked
    from tracestore.replay.values.comparison import Change
    from tracestore.replay.values.pointers import MISSING
    from tracestore.store import Store

__all__ = [
    "MISSING",
    "Action",
    "Admission",
    "AgentSummary",
    "Answer",
    "Appended",
    "AuditReport",
    "Call",
    "CannotRebuild",
    "Change",
    "Check",
    "Claim",
    "ClaimAdmission",
    "Commit",
    "CommitRefused",
    "Conflict",
    "Decision",
    "Dossier",
    "Event",
    "ExtractedFixture",
    "Finding",
    "FixtureResult",
    "Head",
    "Incident",
    "Ingested",
    "Lab",
    "LedgerEntry",
    "LiveDecision",
    "Outcome",
    "Record",
    "Recorder",
    "Reply",
    "Request",
    "Response",
    "Run",
    "Snapshot",
    "State",
    "Stats",
    "Store",
    "StoreDamaged",
    "StoreStatus",
    "StoreUnavailable",
    "TailEntry",
    "TracestoreError",
    "Unchecked",
    "Use",
    "Validation",
    "ValueChange",
    "Verdict",
    "Verification",
    "run_fixture",
]

_MODULES = {
    "analytics.agent_summaries": "AgentSummary",
    "analytics.stats": "Stats",
    "reading.audit_report": "AuditReport Incident",
    "fixtures.extract": "ExtractedFixture",
    "fixtures.run": "FixtureResult run_fixture",
    "importers.ingest": "Ingested",
    "log.errors": "Conflict StoreDamaged StoreUnavailable",
    "log.log": "Appended StoreStatus",
    "log.rows": "Head",
    "log.tail": "TailEntry",
    "log.verify": "Verification",
    "planning.lab": "Lab",
    "recorder.answers": "Answer Reply",
    "recorder.call": "Call",
    "recorder.commit_results": "Commit CommitRefused",
    "recorder.decision": "LiveDecision",
    "recorder.gate": "Verdict",
    "recorder.recorder": "Recorder",
    "replay.rules.admission": "Admission ClaimAdmission",
    "replay.rules.findings": "Finding Unchecked",
    "replay.errors": "CannotRebuild TracestoreError",
    "replay.explain.show": "Dossier",
    "replay.explain.timeline": "Event",
    "replay.explain.why": "ValueChange",
    "replay.values.pointers": "MISSING",
    "replay.records.models": (
        "Action Check Claim Decision LedgerEntry Outcome Record "
        "Request Response Run State Use Validation"
    ),
    "replay.values.comparison": "Change",
    "reading.state_reader": "Snapshot",
    "store": "Store",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            value = globals()[name] = getattr(import_module(f"tracestore.{module}"), name)
            return value
    raise AttributeError(f"module 'tracestore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
