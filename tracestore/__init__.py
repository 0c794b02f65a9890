"""The flight recorder for AI agents that act while the world changes under them.

The public names are those in `__all__`, with `adapters`;
other submodules are private. Each is imported when first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracestore.analytics.agent_summaries import AgentSummary
    from tracestore.analytics.stats import IncidentRate, Stats, ToolStats
    from tracestore.erasing.changed_findings import ChangedFinding
    from tracestore.erasing.erase import Erased
    from tracestore.experiments.planner import PromptedPlanner
    from tracestore.fixtures.explore import Exploration, ExploredFailure
    from tracestore.fixtures.extract import ExtractedFixture
    from tracestore.fixtures.registry import ListedFixture, list_fixtures
    from tracestore.fixtures.results import ArmResult, FixtureResult, TrialCount
    from tracestore.fixtures.run import run_fixture
    from tracestore.importers.ingest import Ingested
    from tracestore.importers.reconstruct.rebuild import Reconstructed
    from tracestore.log.erasures import Erasure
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
    from tracestore.recorder.order_book import OpenOrder
    from tracestore.recorder.recorder import Recorder
    from tracestore.replay.errors import CannotRebuild, TracestoreError
    from tracestore.replay.explain.show import Citation, Dossier
    from tracestore.replay.explain.timeline import Event
    from tracestore.replay.explain.why import ValueChange
    from tracestore.replay.fixtures.scores import PlayScores
    from tracestore.replay.fixtures.verdicts import ArmPlay
    from tracestore.replay.planning.conditions import TippingPoint
    from tracestore.replay.planning.estimates import (
        HoldoutScore,
        ScenarioEstimate,
        ToolEstimate,
        UpstreamEstimate,
    )
    from tracestore.replay.planning.experiment import PolicyResult, PolicySweep, SweepPoint
    from tracestore.replay.planning.numbers import EstimatedRate
    from tracestore.replay.planning.scores import (
        AgentGrade,
        FragilePlan,
        PlanFault,
        UngradedDecisions,
        UnnecessaryRequest,
    )
    from tracestore.replay.planning.values import GainChance, PlanOption
    from tracestore.replay.records.exact_json import to_json
    from tracestore.replay.records.models import (
        Action,
        Check,
        Claim,
        CommitPrompt,
        Decision,
        LedgerEntry,
        Outcome,
        Range,
        Record,
        Request,
        Response,
        Run,
        State,
        Use,
        Validation,
    )
    from tracestore.replay.records.shares import SharedRun, Shares
    from tracestore.replay.rules.admission import Admission, ClaimAdmission
    from tracestore.replay.rules.findings import Finding, Unchecked
    from tracestore.replay.values.comparison import Change
    from tracestore.replay.values.pointers import MISSING
    from tracestore.store import Store
    from tracestore.watching.place import Alert

__all__ = [
    "MISSING",
    "Action",
    "Admission",
    "AgentGrade",
    "AgentSummary",
    "Alert",
    "Answer",
    "Appended",
    "ArmPlay",
    "ArmResult",
    "AuditReport",
    "Call",
    "CannotRebuild",
    "Change",
    "ChangedFinding",
    "Check",
    "Citation",
    "Claim",
    "ClaimAdmission",
    "Commit",
    "CommitPrompt",
    "CommitRefused",
    "Conflict",
    "Decision",
    "Dossier",
    "Erased",
    "Erasure",
    "EstimatedRate",
    "Event",
    "Exploration",
    "ExploredFailure",
    "ExtractedFixture",
    "Finding",
    "FixtureResult",
    "FragilePlan",
    "GainChance",
    "Head",
    "HoldoutScore",
    "Incident",
    "IncidentRate",
    "Ingested",
    "Lab",
    "LedgerEntry",
    "ListedFixture",
    "LiveDecision",
    "OpenOrder",
    "Outcome",
    "PlanFault",
    "PlanOption",
    "PlayScores",
    "PolicyResult",
    "PolicySweep",
    "PromptedPlanner",
    "Range",
    "Reconstructed",
    "Record",
    "Recorder",
    "Reply",
    "Request",
    "Response",
    "Run",
    "ScenarioEstimate",
    "SharedRun",
    "Shares",
    "Snapshot",
    "State",
    "Stats",
    "Store",
    "StoreDamaged",
    "StoreStatus",
    "StoreUnavailable",
    "SweepPoint",
    "TailEntry",
    "TippingPoint",
    "ToolEstimate",
    "ToolStats",
    "TracestoreError",
    "TrialCount",
    "Unchecked",
    "UngradedDecisions",
    "UnnecessaryRequest",
    "UpstreamEstimate",
    "Use",
    "Validation",
    "ValueChange",
    "Verdict",
    "Verification",
    "list_fixtures",
    "run_fixture",
    "to_json",
]

_MODULES = {
    "analytics.agent_summaries": "AgentSummary",
    "analytics.stats": "IncidentRate ToolStats Stats",
    "reading.audit_report": "AuditReport Incident",
    "experiments.planner": "PromptedPlanner",
    "fixtures.explore": "Exploration ExploredFailure",
    "fixtures.registry": "ListedFixture list_fixtures",
    "fixtures.extract": "ExtractedFixture",
    "erasing.changed_findings": "ChangedFinding",
    "erasing.erase": "Erased",
    "log.erasures": "Erasure",
    "fixtures.results": "ArmResult FixtureResult TrialCount",
    "fixtures.run": "run_fixture",
    "importers.ingest": "Ingested",
    "importers.reconstruct.rebuild": "Reconstructed",
    "log.errors": "Conflict StoreDamaged StoreUnavailable",
    "log.log": "Appended StoreStatus",
    "log.rows": "Head",
    "log.tail": "TailEntry",
    "watching.place": "Alert",
    "log.verify": "Verification",
    "planning.lab": "Lab",
    "recorder.answers": "Answer Reply",
    "recorder.call": "Call",
    "recorder.commit_results": "Commit CommitRefused",
    "recorder.decision": "LiveDecision",
    "recorder.gate": "Verdict",
    "recorder.order_book": "OpenOrder",
    "recorder.recorder": "Recorder",
    "replay.rules.admission": "Admission ClaimAdmission",
    "replay.rules.findings": "Finding Unchecked",
    "replay.errors": "CannotRebuild TracestoreError",
    "replay.explain.show": "Citation Dossier",
    "replay.explain.timeline": "Event",
    "replay.explain.why": "ValueChange",
    "replay.values.pointers": "MISSING",
    "replay.records.shares": "SharedRun Shares",
    "replay.records.models": (
        "Action Check Claim CommitPrompt Decision LedgerEntry Outcome Range Record "
        "Request Response Run State Use Validation"
    ),
    "replay.values.comparison": "Change",
    "reading.state_reader": "Snapshot",
    "replay.fixtures.scores": "PlayScores",
    "replay.fixtures.verdicts": "ArmPlay",
    "replay.records.exact_json": "to_json",
    "replay.planning.estimates": "HoldoutScore ScenarioEstimate ToolEstimate UpstreamEstimate",
    "replay.planning.scores": (
        "AgentGrade FragilePlan PlanFault UngradedDecisions UnnecessaryRequest"
    ),
    "replay.planning.values": "GainChance PlanOption",
    "replay.planning.experiment": "PolicyResult PolicySweep SweepPoint",
    "replay.planning.conditions": "TippingPoint",
    "replay.planning.numbers": "EstimatedRate",
    "store": "Store",
}


def __getattr__(name: str) -> Any:
    if name == "adapters":
        return import_module("tracestore.adapters")
    for module, names in _MODULES.items():
        if name in names.split():
            home = import_module(f"tracestore.{module}")
            value = globals()[name] = getattr(home, name)
            return value
    raise AttributeError(f"module 'tracestore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
