"""A recorder's hold on its agent's name, which PostgreSQL drops whenever a session ends."""

from collections.abc import Iterable

from tracestore.log.log import Log
from tracestore.log.rows import Row
from tracestore.replay.errors import TracestoreError

_HISTORY = ("run", "state", "decision", "outcome")
"""The kinds that show another recorder at work. Anyone may add a validation or a late reply."""


class AgentName:
    """Takes the name, or raises if another recorder has it. Only the writer's thread renews it."""

    def __init__(self, log: Log, agent: str) -> None:
        self._log, self._agent = log, agent
        self._lock = log.lock_agent(agent)
        self._term = self._lock.term
        """The latest term of the lock in which the agent's history was known to be ours."""
        self.last_written: str | None = None
        """The id of our newest durable record."""
        try:
            self._checked_upto = log.head().seq
        except BaseException:
            self.release()
            raise

    @property
    def held(self) -> bool:
        """Whether it is safe to write. Under the append lock, the answer lasts for that append."""
        return self._term is not None and self._lock.term == self._term

    def renew(self, unconfirmed: Iterable[Row]) -> bool:
        """Take the name back if it was dropped. False if another has recorded under it since.

        `unconfirmed` are our records that may be in the log without our knowing. This raises if
        the store is down, or if the name is held by somebody who has written nothing. That may be
        our own old session, which the server has not yet found dead.
        """
        try:
            self._lock.renew()
        except TracestoreError:
            if self._rival_wrote(unconfirmed):
                return False
            raise
        if not self.held:
            term, upto = self._lock.term, self._log.head().seq
            if self._rival_wrote(unconfirmed):
                return False
            self._term, self._checked_upto = term, upto
        return True

    def release(self) -> None:
        self._lock.release()

    def _rival_wrote(self, unconfirmed: Iterable[Row]) -> bool:
        last = self._log.find(self._agent, self.last_written) if self.last_written else None
        after = max(self._checked_upto, last.seq if last else 0)
        ours = {row.body for row in unconfirmed}
        entries = self._log.scan(self._agent, after=after)
        return any(entry.kind in _HISTORY and entry.body not in ours for entry in entries)
