"""One run of an agent, which is one decision."""

from tracestore.adapters.memory import Asked
from tracestore.adapters.watch import Watch
from tracestore.recorder.commits import Commits
from tracestore.recorder.decision_core import DecisionCore


class AgentRun:
    """Its decision opens with its first call. Nothing here raises."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.asked: dict[str, Asked] = {}
        """The calls that its model has asked for, the last under each id."""
        self.unrecorded: list[str] = []
        """The results in its last prompt that were never recorded."""
        self.answered = False
        """Whether its model's last reply asked for no tool."""
        self.over = False
        self._open: tuple[DecisionCore, Commits] | None = None

    @property
    def decision(self) -> DecisionCore:
        return self._opened()[0]

    @property
    def commits(self) -> Commits:
        return self._opened()[1]

    def _opened(self) -> tuple[DecisionCore, Commits]:
        with self.watch.core.journal.lock:
            if self._open is None:
                while self.watch.memory.endings:
                    self.watch.memory.endings.popleft()()
                decision = DecisionCore(self.watch.core)
                self._open = decision, Commits(decision)
            return self._open

    def returned(self) -> None:
        """The run gave its answer. With no order, that is a commit to hold."""
        with self.watch.guard("record the end of a run"), self.watch.core.journal.lock:
            if self._open and not (decision := self.decision).settled and not decision.has_acted:
                decision.rebind()
                prompt = {"unrecorded": self.unrecorded or None}
                action = {"type": "hold", "effects": {}}
                hold = decision.step("committed", "hold", action=action, uses=[], prompt=prompt)
                decision.journal.record(hold)
                decision.settle(True)
        self.end(None)

    def raised(self, error: BaseException) -> None:
        self.end(f"the run raised {type(error).__name__}")

    def close(self) -> None:
        """The run is over, and the framework does not say how."""
        if self.answered:
            self.returned()
        self.end("the run raised, paused or was ended by a tool")

    def end(self, why: str | None) -> None:
        with self.watch.guard("record the end of a run"):
            self.over = True
            if self._open:
                self.decision.abandon(why)
