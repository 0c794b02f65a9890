"""What a history holds of one agent, and the questions that it answers by itself."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tracestore.replay.history.clocks import Clocks
from tracestore.replay.history.facts import (
    CommitFact,
    DecisionLife,
    Effects,
    Fact,
    RequestFact,
    ResponseFact,
    Settings,
    StateFact,
)
from tracestore.replay.history.opening import Opening
from tracestore.replay.history.versions import States
from tracestore.replay.records.models import Decision, Record
from tracestore.replay.records.prompts import Prompts
from tracestore.replay.records.refusals import refused_commit

_Kind = TypeVar("_Kind", bound=Fact)


class Contents(Clocks):
    """The part of a history that the rules read. Only the fold adds to it."""

    def __init__(self, agent: str, load: Callable[[str], Record]) -> None:
        super().__init__()
        self.agent = agent
        self.record = load
        self.facts: dict[str, Fact] = {}
        """By record id, in the agent's order."""
        self.decisions: dict[str, DecisionLife] = {}
        self.deliveries: dict[str, list[ResponseFact]] = {}
        """The responses to each request id, in order."""
        self.states = States(load)
        self.current: int | None = None
        self.settings = Settings()
        self.lost: dict[str, int] = {}
        """How many records were dropped before each record that says so."""
        self.import_gaps: Mapping[str, list[str]] = {}
        """What the records' importer could not tell: the names under each code of `unchecked`."""
        self.erased: dict[str, list[str]] = {"payloads": [], "facts": []}
        """The records that lost only payloads to an erasure, and those that lost more."""
        self.polls: dict[str, Effects] = {}
        """For each state that tells of a poll, what the venue said was held."""
        self.links: Callable[[], Any] | None = None
        """Gives the `Links` that were last made of it, for `links_of`."""
        self.opening: Opening | None = None
        """What came before its first record, if it is only a part of the agent's history."""
        self.other_request: Callable[[str], Record | None] = lambda id: None
        """Reads a request of the agent's that is not in this part."""
        self.looked_back: list[tuple[int, int]] = []
        """Where a search went back from one record to another: the two positions, in order.
        The first is -1 if it found none."""
        self._losses: list[int] = []

    def open_with(self, opening: Opening) -> None:
        """Begin at a settled point. Its state has the position -1, and is not among `facts`."""
        self.opening, self.settings = opening, opening.settings
        if state := opening.state:
            place = state.id, -1, state.at, None, self.settings
            self.states.add(StateFact(*place, state.version, None, (), None), state.value)
            self.current = state.version
            self._note_time(state.at, state.version)

    @property
    def fell_short(self) -> bool:
        """Whether a search has run into the opening, so that its answer may be wrong."""
        return self.opening is not None and any(first < 0 for first, _ in self.looked_back)

    def find(self, id: str | None, kind: type[_Kind]) -> _Kind | None:
        """The fact with this id, if it is in the log and of this kind."""
        fact = self.facts.get(id) if id is not None else None
        return fact if isinstance(fact, kind) else None

    def prompts(self) -> Prompts:
        """A new reader of whole prompts. `record` gives a request as it is stored."""
        return Prompts(
            lambda id: self.record(id) if self.find(id, RequestFact) else self.other_request(id)
        )

    def commit_record(self, commit: CommitFact) -> Decision:
        """The record of `commit`. That of a refused one is taken out of the refusal."""
        record = self.record(commit.id)
        found = refused_commit(record) if record.kind == "validation" else record
        assert isinstance(found, Decision)
        return found

    def loses_between(self, after: int | None, upto: int) -> bool:
        """Whether the writer dropped records between two positions. None is the agent's start."""
        if after is None:
            return bool(self.opening and self.opening.has_losses) or self.loses_between(-1, upto)
        return bisect_right(self._losses, after) < bisect_right(self._losses, upto)
