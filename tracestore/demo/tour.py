"""Does what the demo tells of, in a folder of its own."""

import asyncio
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

from tracestore.demo import agent, tool_loop
from tracestore.fixtures.run import Handler, run_fixture
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads
from tracestore.store import Store

_SAMPLES = ("late_answer", "late_duplicate", "unanswered_request", "clean_run")
_LIVE_AGENT = "desk-1"
_MARK = ".tracestore-demo"


@dataclass(frozen=True, slots=True)
class Chapter:
    """One agent's story. With no incident it has no cause, fixture or verdicts."""

    name: str
    agent: str
    cause: str | None
    fixture: str | None
    failed_arms: dict[str, list[str]]
    """For each handler that played the fixture, the arms that it failed."""


@dataclass(frozen=True, slots=True)
class ToolLoop:
    """A model's bad order, and the sizes that it sent without the gate and with it."""

    agent: str
    cause: str
    sent: list[int]
    sent_with_enforce: list[int]


@dataclass(frozen=True, slots=True)
class Tour:
    store: str
    samples: list[Chapter]
    live: Chapter
    tool_loop: ToolLoop


def run_demo(folder: Path) -> Tour:
    """Store, audit and replay the samples and the live agent. It deletes nothing."""
    _claim(folder)
    path, samples = folder / "traces.db", []
    with Store(path) as store:
        for name in _SAMPLES:
            trace = (files("tracestore.sample_traces") / f"{name}.jsonl").read_bytes()
            store.ingest(BytesIO(trace))
            who = loads(trace.splitlines()[0])["agent"]
            handlers: dict[str, Handler] = {"recorded": "recorded", "reference": "reference"}
            samples.append(_episode(store, name, who, folder / "fixtures" / "samples", handlers))
        asyncio.run(agent.main(str(path)))
        steps: dict[str, Handler] = {"naive": agent.naive, "fixed": agent.fixed}
        live = _episode(store, "live", _LIVE_AGENT, folder / "fixtures" / "live", steps)
        loop = _tool_loop(store, str(path))
    if not (copy := folder / "agent.py").exists():
        copy.write_bytes((files("tracestore.demo") / "agent.py").read_bytes())
    return Tour(str(path), samples, live, loop)


def _tool_loop(store: Store, path: str) -> ToolLoop:
    """Each demo has agents of its own, since a real agent's state goes on from run to run."""
    who = f"trader-{sum(one.agent.startswith('trader-') for one in store.agents()) + 1}"
    sent = tool_loop.trade(path, who, enforce=False)
    gated = tool_loop.trade(path, f"gated-{who}", enforce=True)
    return ToolLoop(who, store.audit(who).incidents[0].cause, sent, gated)


def _claim(folder: Path) -> None:
    """A log can never be cleaned of demo records, so they go only into the demo's own folder."""
    taken = folder.is_file() or any(folder.glob("*"))
    if taken and not (folder / _MARK).exists():
        raise TracestoreError(
            f"{folder} exists, and the demo did not make it. Name a new folder with --out DIR."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()


def _episode(store: Store, name: str, who: str, out: Path, handlers: dict[str, Handler]) -> Chapter:
    incidents, fixtures = store.audit(who).incidents, store.extract_fixtures(out, agent=who)
    if not fixtures:
        return Chapter(name, who, None, None, {})
    path, failed = fixtures[0].path, {}
    for label, handler in handlers.items():
        arms = run_fixture(path, handler).arms
        failed[label] = [arm for arm, result in arms.items() if not result.passed]
    latest = max(incidents, key=lambda incident: incident.at)
    return Chapter(name, who, latest.cause, str(path), failed)
