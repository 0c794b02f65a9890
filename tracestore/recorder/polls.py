"""A poll: what the venue says is held, recorded beside the state that the fills add up to."""

from collections.abc import Mapping
from typing import Any

from tracestore.recorder.core import Core
from tracestore.recorder.order_entries import polled
from tracestore.recorder.steps import Step
from tracestore.recorder.values import stored
from tracestore.recorder.versions import Standing
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import State


def record_poll(core: Core, held: Mapping[str, Any]) -> Step:
    """Hold the journal's lock."""
    journal, amounts = core.journal, stored(held)
    if not isinstance(held, Mapping):
        raise TracestoreError(
            'Say what the venue holds at each pointer, as in {"/positions/ACME": 60}.'
        )

    def prepare(now: Standing) -> Step:
        if now.version.state is None:
            raise TracestoreError("A poll is compared with the state, so call `state()` first.")
        # The hook sees whole states, as it does for any other version.
        whole = now.exact if journal.redact else {}
        safe = journal.redacted(
            journal.make(State, "poll", None, version=0, snapshot=whole, polled=amounts)
        )
        if safe is None or not safe.polled:
            return Step([None] * (safe is None), now, now)
        step = core.state.unchanged(now, polled=safe.polled)
        [record] = step.records
        assert isinstance(record, State)
        step.essential, step.entry = True, polled(record, now.version.state, core.settings)
        return step

    core.book.tidy()
    return core.steps.take(prepare)
