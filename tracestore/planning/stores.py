"""Keeping episodes in a store of their own, and reading plans and receipts from any store."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log
from tracestore.log.rows import row_of
from tracestore.log.targets import database_at
from tracestore.planning.files import File
from tracestore.reading.agent_history import read_agent
from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.grading import grade
from tracestore.replay.planning.receipts import PastReceipts
from tracestore.replay.planning.scenario import parse_scenario
from tracestore.replay.planning.scores import AgentGrade, Tally, members
from tracestore.replay.planning.traces import BUILD, RUN_ID
from tracestore.replay.planning.values import Values
from tracestore.replay.records.models import Decision, Record, Run
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.records.parsing import read_body
from tracestore.store import Store, log_of

_LAB_AGENT = re.compile(r"lab([0-9]{1,9})\.").match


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
        f"{database.name} is the working store (TRACESTORE_DB or the default), where real "
        "records go. Record into a store of its own, such as lab.db, and read that with --db."
    )


def require_fit(record: File) -> None:
    """Raises if episodes could not be kept in `record`. It makes no store."""
    database = database_at(record)
    if database.exists():
        with Log(record, create=False) as log:
            runs_in(log)
    elif "://" not in os.fspath(record) and not Path(record).parent.is_dir():
        raise TracestoreError(f"{record}: name a store in a folder that exists.")


@contextmanager
def opened(store: Store | File, *, create: bool = False) -> Iterator[Log]:
    """The log of a store that the caller keeps open, or of a path or URL for this while."""
    if isinstance(store, Store):
        yield log_of(store)
    else:
        with Log(store, create=create) as log:
            yield log


class KeptRun:
    """One run that records its episodes, under agents that carry its `number`."""

    def __init__(self, log: Log, number: int) -> None:
        self.log, self.number, self._has_written = log, number, False

    def keep(self, records: list[Record]) -> None:
        self.log.append(map(row_of, records), check=self._require_own_number)
        self._has_written |= bool(records)
        records.clear()

    def _require_own_number(self) -> None:
        """A restart of the server drops the lab's lock. Only a first record makes a number safe."""
        if not self._has_written and runs_in(self.log) >= self.number:
            raise TracestoreError(
                f"Another run began to record into {self.log.name} while this one was cut off, and "
                "took its number. Nothing of this one was kept, so run it again."
            )


@contextmanager
def next_run(store: Store | File) -> Iterator[KeptRun]:
    """The next run in a store for episodes, which is held against other runs."""
    with opened(store, create=True) as log:
        runs_in(log)
        try:
            claim = log.lock_agent("planning lab")
        except StoreUnavailable:
            raise
        except TracestoreError:
            raise TracestoreError(
                f"Another run is recording into {log.name}. Wait for it, or name another store."
            ) from None
        with claim:
            yield KeptRun(log, runs_in(log) + 1)


def _agents(log: Log, agent: str | None, upto: int) -> list[str]:
    if agent is None:
        return log.agents(upto)
    log.require_agent(agent)
    return [agent]


def grade_store(log: Log, agent: str | None, values: Values | None) -> Iterator[AgentGrade]:
    """Without `values`, the lab's own agents are valued by the scenario that they played."""
    upto = log.head().seq
    for name in _agents(log, agent, upto):
        planned = _planned(log, name, upto)
        if not planned:
            continue
        run, own = _lab_run(log, name), values
        if own is None and run and run.meta and not run.erased:
            own = Values(parse_scenario(run.meta.get("scenario")))
        links, tally = read_agent(log, name, upto), Tally()
        for decision_id, records in planned.items():
            tally.add(decision_id, grade(links, records, own, simulated=run is not None))
        yield AgentGrade(**members(tally.marks()), agent=name, decisions=len(planned))


def _planned(log: Log, agent: str, upto: int) -> dict[str, list[Decision]]:
    planned: dict[str, list[Decision]] = {}
    for entry in log.ordered(agent, upto=upto):
        if entry.kind == "decision" and b'"plan"' in entry.body:
            record = read_outline(entry.body)
            if record.kind == "decision" and record.plan is not None:
                planned.setdefault(record.decision_id, []).append(record)
    return planned


def read_receipts(log: Log, agent: str | None) -> PastReceipts:
    upto, receipts = log.head().seq, PastReceipts()
    for name in _agents(log, agent, upto):
        last = max((entry.ts for entry in log.scan(name, upto=upto)), default=0)
        # An outline has no `input`, where an episode's request names its draw.
        simulated = _lab_run(log, name) is not None
        read = read_body if simulated else read_outline
        kinds = ("request", "response") if simulated else ("request", "response", "decision")
        calls = (one for one in log.scan(name, upto=upto) if one.kind in kinds)
        receipts.add((read(entry.body) for entry in calls), last, simulated=simulated)
    return receipts
