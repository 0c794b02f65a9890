"""How an agent's findings change, where an erasure reaches what the rules read."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracestore.erasing.overruling import Overruled
from tracestore.erasing.stretches import Eraser, Tally
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import read_agent
from tracestore.replay.rules.audit import audit


@dataclass(frozen=True, order=True)
class ChangedFinding:
    """A finding that only one of the two stores gives."""

    agent: str
    record_id: str
    code: str
    lost: bool
    """Whether it is the old store that gives it."""


class _AsErased(Log):
    """A log as an agent's history would be read from the new store, which need not exist."""

    def __init__(self, log: Log, eraser: Eraser, overruled: Overruled) -> None:
        vars(self).update(vars(log))
        self._eraser, self._overruled = eraser, overruled

    def _erased(self, entry: Entry) -> Entry:
        return entry._replace(body=self._eraser.remains(entry, self._overruled, Tally()))

    def ordered(self, agent: str, *, upto: int | None = None) -> Iterator[Entry]:
        return map(self._erased, super().ordered(agent, upto=upto))

    def find(self, agent: str, id: str, *, upto: int | None = None) -> Entry | None:
        entry = super().find(agent, id, upto=upto)
        return entry and self._erased(entry)


def changed_findings(
    eraser: Eraser, overruled: Overruled, log: Log, agent: str, upto: int
) -> list[ChangedFinding]:
    old, new = (
        {(one.record_id, one.code) for one in audit(read_agent(each, agent, upto)).findings}
        for each in (log, _AsErased(log, eraser, overruled))
    )
    return sorted(ChangedFinding(agent, *key, key in old) for key in old ^ new)
