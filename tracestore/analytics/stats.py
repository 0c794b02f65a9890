"""The standing questions: how each tool behaves, and how often each build and model errs."""

from concurrent.futures import Executor
from dataclasses import dataclass
from importlib.resources import files

from tracestore.analytics.derive import RESUMED_VIEWS
from tracestore.analytics.query import query, reading
from tracestore.log.log import Log
from tracestore.reading.by_agent import Progress
from tracestore.replay.records.models import ANSWERS


@dataclass(frozen=True, slots=True)
class ToolStats:
    """Shares are of `calls`, from 0 to 1. Percentiles are over the `timed_calls`, if any."""

    tool: str
    calls: int
    timed_calls: int
    p50_ms: float | None
    p90_ms: float | None
    p99_ms: float | None
    late_share: float
    duplicated_share: float
    unanswered_share: float
    failed_share: float


@dataclass(frozen=True, slots=True)
class IncidentRate:
    """For one build or model. `name` is None for the records whose run states none."""

    name: str | None
    decisions: int
    incidents: int
    per_1000_decisions: float | None
    blocked: int = 0
    """How many of the incidents were stopped, by the gate, a validator or the venue."""


@dataclass(frozen=True, slots=True)
class Stats:
    """Tools with the busiest first, and builds and models with the worst first."""

    tools: list[ToolStats]
    builds: list[IncidentRate]
    models: list[IncidentRate]


def stats(log: Log, *, executor: Executor | None = None, progress: Progress | None = None) -> Stats:
    """The whole fleet's figures, at the latest append."""
    by_tool, by_setting = (
        (files(__package__) / name).read_text() for name in ("tool_stats.sql", "incident_rates.sql")
    )
    with reading(log, RESUMED_VIEWS, executor, progress) as cursor:

        def rates(setting: str) -> list[IncidentRate]:
            rows = cursor.execute(by_setting.format(setting=setting)).fetchall()
            return [IncidentRate(*row) for row in rows]

        tools = [ToolStats(*row) for row in cursor.execute(by_tool).fetchall()]
        return Stats(tools, rates("build"), rates("model"))


def failed_calls(log: Log) -> dict[str, int]:
    """For each agent that has any, its calls whose reply was no answer. The most come first."""
    sql = f"SELECT agent, count(*) AS failed FROM calls WHERE status NOT IN {ANSWERS} GROUP BY 1"
    return {row["agent"]: row["failed"] for row in query(log, f"{sql} ORDER BY 2 DESC, 1")}
