"""A recorder's hold on its agent's name, which PostgreSQL drops whenever a session ends.

A recorder may append only if, under the append lock, the server still holds its name, and no other
recorder has written since it last could be sure of that. So two never write over each other.
"""

import re
from datetime import datetime

from tracestore.log.locks import AgentLock
from tracestore.log.log import Log
from tracestore.replay.values.times import to_micros

_PREFIX_DIGITS = 11
_made_by_a_recorder = re.compile(rf"[0-9a-z]{{{_PREFIX_DIGITS}}}-(run|[a-z]\d)").match


def id_prefix(start: datetime) -> str:
    """A run's start in base 36. No two runs of an agent share it, and it sorts by time."""
    number, digits = to_micros(start), "0123456789abcdefghijklmnopqrstuvwxyz"
    places = reversed(range(_PREFIX_DIGITS))
    return "".join(digits[number // 36**place % 36] for place in places) + "-"


class AgentName:
    """The name that `lock` holds, for the run whose ids contain `prefix`.

    Make it before reading the agent's history, so that no record falls between the two.
    """

    def __init__(self, log: Log, agent: str, lock: AgentLock, prefix: str) -> None:
        self._log, self._agent, self.lock, self._prefix = log, agent, lock, prefix
        self.last_written: str | None = None
        """The id of our newest durable record."""
        self._verified_term: int | None = 0
        self._verified_upto = log.head().seq

    @property
    def held(self) -> bool:
        """Whether the name is ours, as far as the last look at the server showed."""
        return self.lock.term is not None

    def verify(self) -> bool:
        """Under the append lock: whether the agent's history is still ours to go on with.

        It reads the log once in each term. That includes the first, as an earlier holder's last
        append may have been under way when we took the name.
        """
        term = self.lock.term
        if term != self._verified_term:
            if self.rival_wrote():
                return False
            self._verified_term, self._verified_upto = term, self._log.head().seq
        return True

    def rival_wrote(self) -> bool:
        """Whether another recorder has written. What others import or append does not count."""
        last = self._log.find(self._agent, self.last_written) if self.last_written else None
        after = max(self._verified_upto, last.seq if last else 0)
        ids = (entry.id for entry in self._log.scan(self._agent, after=after))
        return any(_made_by_a_recorder(id) and self._prefix not in id for id in ids)
