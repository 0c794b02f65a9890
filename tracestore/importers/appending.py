"""What imports share at the log: finding it without making it, and appending in short turns."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from pydantic import TypeAdapter, ValidationError

from tracestore.log.conflicts import Clash
from tracestore.log.log import Log
from tracestore.log.revisions import revision_of
from tracestore.log.rows import Row
from tracestore.log.targets import database_at
from tracestore.replay.errors import Option, TracestoreError, extended
from tracestore.replay.records.fields import MAX_AGENT_LENGTH, AgentName
from tracestore.replay.text.wording import counted

TURN_SECONDS = 0.1
"""About how long one append may take, and so how long a live writer may have to wait."""


def check_agent_name(name: object, option: str) -> None:
    try:
        TypeAdapter(AgentName).validate_python(name)
    except ValidationError:
        raise TracestoreError(
            Option(option), f" must be text of 1 to {MAX_AGENT_LENGTH} characters, with no NUL."
        ) from None


def existing_log(store: Log | str | os.PathLike[str], stack: ExitStack) -> tuple[str, Log | None]:
    """Where the store is, and its log if there is one yet."""
    if isinstance(store, Log):
        return store.target, store
    with closing(database_at(store)) as database:
        if revision_of(database) is None:
            return database.target, None
    return database.target, stack.enter_context(Log(store, create=False))


def append_in_turns(
    log: Log,
    rows: Iterable[Row],
    total: int,
    on_difference: Callable[[Clash], object] | None,
    progress: Callable[[int, int], object],
) -> int:
    """Append `total` rows, in turns whose size in bytes follows the speed of the one before."""
    appended = done = size = 0
    room = 2.0**20
    turn: list[Row] = []
    try:
        for row in rows:
            turn.append(row)
            size += len(row.body)
            if size >= room or done + len(turn) == total:
                start = time.perf_counter()
                appended += log.append(turn, on_difference).appended
                speed = size / max(time.perf_counter() - start, 1e-6)
                room = min(max(speed * TURN_SECONDS, room / 2, 2**17), room * 2, 2**23)
                done, turn, size = done + len(turn), [], 0
                progress(done, total)
    except TracestoreError as error:
        if not appended:
            raise
        raise extended(
            error,
            f"\n{counted(appended, 'record')} had been appended by then. Running the same "
            "import again adds only the rest.",
        ) from None
    return appended
