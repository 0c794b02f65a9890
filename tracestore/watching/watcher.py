"""Which incidents new records bring or withdraw."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime

from tracestore.cache.stretches import StretchCache
from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log
from tracestore.reading.resuming import Audited, audit_changes, audit_with
from tracestore.reading.stretches import Incident
from tracestore.replay.errors import TracestoreError
from tracestore.watching.place import Alert, Place, alert_of

POLL_S, _RETRY_S = 0.1, 1.0
MOST_TOLD = 10_000
"""So many of the latest incidents are remembered, so that their withdrawal can be told."""
_MAY_BE_ON_ITS_WAY = frozenset(
    ["unanswered_treated_as_resolved", "needed_answer_missing", "unreconciled_change"]
)
"""The errors that say only that an answer or a fill is missing."""

_Key = tuple[str, str]


class Watcher:
    """An alert counts as told once the next has been asked for."""

    def __init__(
        self, log: Log, place: Place, grace: float, on_wait: Callable[[str], object] | None
    ) -> None:
        if not 0 <= grace <= 86_400:
            raise TracestoreError(f"The grace is from 0 to 86,400 seconds, not {grace}.")
        self._log, self._grace, self._say = log, grace, on_wait or (lambda sentence: None)
        self._seq, self._hash = place.seq, place.hash
        self._told = {(agent, id): at for agent, id, at in place.told}
        due = time.monotonic() + grace
        self._held = {(agent, id): (at, due) for agent, id, at in place.held}
        self._older: dict[str, set[str]] = {}
        """By agent, the incidents among its latest records that are from before the watch."""
        self._unreadable: set[str] = set()
        self._is_down = False

    @property
    def seq(self) -> int:
        return self._seq

    @property
    def pause(self) -> float:
        """How long to wait before the next `poll`."""
        return _RETRY_S if self._is_down else POLL_S

    def place(self, unposted: list[Alert]) -> Place:
        told = [(*key, at) for key, at in self._told.items()]
        held = [(*key, at) for key, (at, _) in self._held.items()]
        return Place(self._seq, self._hash, told, held, unposted)

    def follow(self) -> Iterator[Alert]:
        while True:
            yield from self.poll()
            time.sleep(self.pause)

    def poll(self) -> Iterator[Alert]:
        """What has happened since the last call. In an outage, it is left for a later one."""
        try:
            yield from self._catch_up()
        except TracestoreError as error:
            if (outage := self._outage(error)) is None:
                raise
            if not self._is_down:
                self._say(f"{outage} Waiting.")
            self._is_down = True
        else:
            if self._is_down:
                self._say("The store is back.")
            self._is_down = False

    def _outage(self, error: TracestoreError) -> str | None:
        """What to say, if waiting may help. A file is away while it is swapped or unmounted."""
        if isinstance(error, StoreUnavailable):
            return str(error)
        if self._log.is_file and not self._log.database.exists():
            return f"{self._log.name} is gone."
        return None

    def _catch_up(self) -> Iterator[Alert]:
        log, now = self._log, time.monotonic()
        head = log.head()
        if log.hash_at(self._seq) != self._hash:
            raise TracestoreError(
                f"{log.name} is not the log that was watched up to position {self._seq:,}. If it "
                "was replaced on purpose, start a new watch, with a new file for its place."
            )
        agents = {agent for (agent, _), (_, due) in self._held.items() if due <= now}
        if head.seq > self._seq:
            agents |= log.touched(self._seq, head.seq)
        if agents:
            with closing(StretchCache(log)) as stretches:
                for agent in sorted(agents):
                    yield from self._unless_unreadable(stretches, agent, head.seq)
        self._seq, self._hash = head.seq, head.hash

    def _unless_unreadable(self, stretches: StretchCache, agent: str, upto: int) -> Iterator[Alert]:
        """One agent's damaged or newer record must not end the watch over the others."""
        try:
            yield from self._changes(stretches, agent, upto)
        except TracestoreError as error:
            if self._outage(error):
                raise
            self._held = {key: one for key, one in self._held.items() if key[0] != agent}
            if agent not in self._unreadable:
                self._say(f"{agent} cannot be watched: {error}")
            self._unreadable.add(agent)
        else:
            self._unreadable.discard(agent)

    def _changes(self, stretches: StretchCache, agent: str, upto: int) -> Iterator[Alert]:
        held = {key: at for key, (at, _) in self._held.items() if key[0] == agent}
        oldest = min(held.values(), default=None)
        audited, since = audit_changes(stretches, self._log, agent, upto, self._seq, oldest)
        standing = {(agent, one.record_id): one for one in audited.incidents}
        for key in held.keys() - standing.keys():
            del self._held[key]
        for key, at in [item for item in self._told.items() if item[0][0] == agent]:
            if key not in standing and (since is None or at >= since):
                yield _withdrawal(audited, key, at)
                del self._told[key]
        untold = {key: one for key, one in standing.items() if key not in self._told}
        older = self._from_before(stretches, audited, untold.keys() - held.keys(), since)
        certain = {
            finding.incident
            for finding in audited.findings
            if finding.severity == "error" and finding.code not in _MAY_BE_ON_ITS_WAY
        }
        for key, incident in untold.items():
            if incident.record_id in older:
                continue
            now = time.monotonic()
            _, due = self._held.setdefault(key, (incident.at, now + self._grace))
            if due <= now or incident.record_id in certain or incident.execution == "blocked":
                yield alert_of(incident)
                self._told[key] = self._held.pop(key)[0]
                if len(self._told) > MOST_TOLD:
                    del self._told[next(iter(self._told))]

    def _from_before(
        self, stretches: StretchCache, audited: Audited, keys: set[_Key], since: datetime | None
    ) -> set[str]:
        """Which of these were already incidents at the last position."""
        agent, pairs = audited.agent, zip(audited.findings, audited.sources, strict=True)
        ids = {one.record_id for one, (seq, _, _) in pairs if seq <= self._seq}
        ids.intersection_update(id for _, id in keys)
        if not ids <= self._older.get(agent, set()):
            before = audit_with(stretches, since, None, self._log, agent, self._seq)
            ids.intersection_update(one.record_id for one in before.incidents)
        self._older[agent] = ids
        return ids


def _withdrawal(audited: Audited, key: _Key, at: datetime) -> Alert:
    errors = (one for one in audited.findings if one.severity == "error")
    root = next((one.incident for one in errors if one.record_id == key[1]), None)
    why = f"Later records show that {key[1]} has no error."
    if root is not None:
        why = f"Later records show that {key[1]} is part of the incident {root}."
    elif any(gap.code == "erased_facts" for gap in audited.unchecked):
        why = f"The log no longer shows an error in {key[1]}, perhaps because facts were erased."
    return replace(alert_of(Incident(*key, at, None, why)), status="withdrawn")
