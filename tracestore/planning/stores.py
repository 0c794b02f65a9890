"""Keeping episodes in a store of their own, and reading plans and receipts from any store."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tracestore.histories import load_history
from tracestore.log.log import Log
from tracestore.log.rows import row_of
from tracestore.log.targets import database_at
from tracestore.planning.files import File
from tracestore.replay.bodies import read_body
from tracestore.replay.errors import TracestoreError
from tracestore.replay.fields import MAX_AGENT_LENGTH
from tracestore.replay.links import Links
from tracestore.replay.planning.experiment import members
from tracestore.replay.planning.grading import grade
from tracestore.replay.planning.receipts import Receipts
from tracestore.replay.planning.scenario import parse_scenario
from tracestore.replay.planning.scores import Marks, Tally
from tracestore.replay.planning.traces import BUILD, RUN_ID
from tracestore.replay.planning.values import Values
from tracestore.replay.records import Decision, Record, Run
from tracestore.store import Store

_LAB_AGENT = re.compile(r"lab([0-9]{1,9})\.").match


def agent_name(run: int, policy: str) -> str:
    return f"lab{run}.{policy}"[:MAX_AGENT_LENGTH]


def _lab_run(log: Log, agent: str) -> Run | None:
    """The run record that marks `agent` as played by the lab, if it was."""
    entry = log.find(agent, RUN_ID) if _LAB_AGENT(agent) else None
    record = entry and read_body(entry.body)
    return record if isinstance(record, Run) and record.build == BUILD else None


def runs_in(log: Log) -> int:
    """The number of the store's last run. Raises if it holds anything but the lab's episodes."""
    last = 0
    for agent in log.agents():
        if not (numbered := _LAB_AGENT(agent)) or _lab_run(log, agent) is None:
            raise TracestoreError(
                f"{log.name} holds real records (agent {agent}), and simulated episodes could "
                "never be taken out of it again. Record into a store of their own, such as lab.db."
            )
        last = max(last, int(numbered[1]))
    return last


def refuse_working_store(record: File, working: File) -> None:
    """Raises if `record` is the store that real agents would write to, unless it is a lab's."""
    database = database_at(record)
    if database.identity != database_at(working).identity:
        return
    if database.exists():
        with Log(record, create=False) as log:
            if runs_in(log):
                return
    raise TracestoreError(
        f"{database.name} is the working store (--db, TRACESTORE_DB or the default), where real "
        "records go. Record into a store of its own, such as lab.db, and read that with --db."
    )


@contextmanager
def opened(store: Store | File, *, create: bool = False) -> Iterator[Log]:
    """The log of a store that the caller keeps open, or of a path or URL for this while."""
    if isinstance(store, Store):
        yield store._log
    else:
        with Log(store, create=create) as log:
            yield log


def keep(log: Log, records: list[Record]) -> None:
    log.append(map(row_of, records))
    records.clear()


def _agents(log: Log, agent: str | None, upto: int) -> list[str]:
    if agent is None:
        return log.agents(upto)
    log.require_agent(agent)
    return [agent]


@dataclass(frozen=True, slots=True)
class Graded(Marks):
    """How one agent's decisions that carry a plan did."""

    agent: str
    decisions: int


def grade_store(log: Log, agent: str | None, values: Values | None) -> Iterator[Graded]:
    """Without `values`, the lab's own agents are valued by the scenario that they played."""
    upto = log.head().seq
    for name in _agents(log, agent, upto):
        planned = _planned(log, name, upto)
        if not planned:
            continue
        run = None if values else _lab_run(log, name)
        own = Values(parse_scenario(run.meta.get("scenario"))) if run and run.meta else values
        links, tally = Links(load_history(log, name, upto)), Tally()
        for decision_id, records in planned.items():
            tally.add(decision_id, grade(links, records, own))
        yield Graded(**members(tally.marks()), agent=name, decisions=len(planned))


def _planned(log: Log, agent: str, upto: int) -> dict[str, list[Decision]]:
    planned: dict[str, list[Decision]] = {}
    for entry in log.ordered(agent, upto=upto):
        if entry.kind == "decision" and b'"plan"' in entry.body:
            record = read_body(entry.body)
            if record.kind == "decision" and record.plan is not None:
                planned.setdefault(record.decision_id, []).append(record)
    return planned


def read_receipts(log: Log, agent: str | None) -> Receipts:
    upto, receipts = log.head().seq, Receipts()
    for name in _agents(log, agent, upto):
        receipts.add(_calls(log, name, upto), max(entry.ts for entry in log.scan(name, upto=upto)))
    return receipts


def _calls(log: Log, agent: str, upto: int) -> Iterable[Record]:
    entries = log.scan(agent, upto=upto)
    return (read_body(one.body) for one in entries if one.kind in ("run", "request", "response"))
