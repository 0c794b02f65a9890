"""`show` and `why`, asked of as little of an agent's history as will do."""

from contextlib import suppress
from datetime import datetime

from tracestore.log.log import Log
from tracestore.reading.agent_history import read_agent, require_fact
from tracestore.reading.resuming import read_part
from tracestore.replay.explain import why as tracing
from tracestore.replay.explain.show import Dossier, dossier
from tracestore.replay.history.links import Links


def show(log: Log, agent: str, id: str) -> Dossier:
    def of(links: Links) -> Dossier:
        fact = require_fact(links.history, id)
        entry = log.find(agent, fact.id)
        assert entry is not None
        return dossier(links, fact, entry.seq)

    shown = of(part := read_part(log, agent, ids=[id]))
    return of(read_agent(log, agent)) if part.history.fell_short else shown


def why(
    log: Log, agent: str, pointer: str, since: datetime | None, until: datetime | None
) -> list[tracing.ValueChange]:
    if since or until:
        # Only the whole history can tell that a value was never held.
        with suppress(tracing.NoSuchValue):
            part = read_part(log, agent, since=since, until=until)
            changes = tracing.why(part, pointer, since, until)
            if not part.history.fell_short:
                return changes
    return tracing.why(read_agent(log, agent), pointer, since, until)
