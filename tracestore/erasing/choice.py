"""Which records the user chose. Each criterion that is given narrows the others."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from tracestore.erasing.texts import Texts
from tracestore.log.log import Log
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.text.wording import listed
from tracestore.replay.values.times import optional_time, to_micros


@dataclass(frozen=True)
class Choice:
    agents: frozenset[str]
    ids: frozenset[str]
    before: int | None
    """In microseconds since 1970."""
    texts: Texts | None
    keeps_incidents: bool

    def __post_init__(self) -> None:
        if not self.agents and self.takes_whole_agents and self.texts is None:
            raise TracestoreError(
                "Choose what to erase, by agent, by time, by id or by a text that records contain."
            )
        if self.before is None and not self.keeps_incidents:
            raise TracestoreError(
                Option("include_incidents"),
                " goes with ",
                Option("before"),
                ". No other choice keeps the records of incidents.",
            )

    @property
    def takes_whole_agents(self) -> bool:
        """Whether nothing but a text tells one record of an agent from another."""
        return not self.ids and self.before is None

    def covers(self, agent: str, id: str, ts: int) -> bool:
        """Whether a record is chosen, as far as can be told without its body."""
        return (
            (self.before is None or ts < self.before)
            and (not self.agents or agent in self.agents)
            and (not self.ids or id in self.ids)
        )

    def agents_in(self, log: Log, upto: int) -> list[str]:
        """The agents that may have a chosen record. Raises for a name or an id that none has."""
        for agent in sorted(self.agents):
            log.require_agent(agent, upto)
        agents = sorted(self.agents) or log.agents(upto)
        if not self.ids:
            return agents
        found = [(agent, id) for agent in agents for id in self.ids if log.find(agent, id)]
        if unknown := sorted(self.ids - {id for _, id in found}):
            whose = f"of {listed(agents)}" if self.agents else f"in {log.name}"
            raise TracestoreError(
                f"No record {whose} has the id {listed(unknown)}, so nothing was made. Give the "
                "ids of records, as `tracestore timeline` shows them."
            )
        return sorted({agent for agent, _ in found})


def choice_of(
    agent: str | Iterable[str] | None,
    before: datetime | str | None,
    ids: str | Iterable[str],
    containing: str | Iterable[str],
    include_incidents: bool,
) -> Choice:
    """From the arguments of `Store.erase`."""
    time, texts = cutoff("`before`", before), _names(containing)
    if not all(map(str.strip, texts)):
        raise TracestoreError("A text to erase is blank, and would match every record.")
    return Choice(
        _names(() if agent is None else agent),
        _names(ids),
        None if time is None else to_micros(time),
        Texts(texts) if texts else None,
        not include_incidents,
    )


def cutoff(name: str, before: datetime | str | None, zone: tzinfo | None = None) -> datetime | None:
    """A date alone is in UTC unless a zone is given. A time of day needs its zone."""
    is_date = isinstance(before, str) and re.fullmatch(r"\s*\d{4}-\d\d-\d\d\s*", before)
    return optional_time(name, before, zone or (UTC if is_date else None))


def _names(given: str | Iterable[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)
