"""Grades added up over many decisions, in memory that does not grow with their number."""

from collections import Counter
from dataclasses import dataclass, fields
from decimal import Decimal
from fractions import Fraction
from typing import Any

from tracestore.replay.planning.grading import SCORES, Grade
from tracestore.replay.planning.numbers import decimal
from tracestore.replay.planning.review import Note


@dataclass(frozen=True, slots=True)
class PlanFault:
    """One kind of fault. `count` decisions had it, and the message is that of the `first`."""

    score: str
    code: str
    count: int
    first: str
    message: str


@dataclass(frozen=True, slots=True)
class UnnecessaryRequest:
    """A request whose removal would not have lowered the plan's value."""

    tool: str
    count: int
    first: str
    message: str


@dataclass(frozen=True, slots=True)
class FragilePlan:
    code: str
    count: int
    first: str
    message: str


@dataclass(frozen=True, slots=True)
class UngradedDecisions:
    """Decisions that a score leaves out, because their trace cannot tell."""

    score: str
    count: int
    reason: str


@dataclass(frozen=True, slots=True)
class Marks:
    """A score is the share of graded decisions with no such fault; None if none was graded."""

    scores: dict[str, float | None]
    regret: Decimal | None
    """How much less a plan was worth than the best option, on average."""
    faults: list[PlanFault]
    unnecessary: list[UnnecessaryRequest]
    fragile: list[FragilePlan]
    ungraded: list[UngradedDecisions]


@dataclass(frozen=True, slots=True)
class AgentGrade(Marks):
    """How one agent's decisions that carry a plan did."""

    agent: str
    decisions: int


def members(marks: Marks) -> dict[str, Any]:
    return {field.name: getattr(marks, field.name) for field in fields(marks)}


class Tally:
    def __init__(self) -> None:
        self._verdicts: Counter[tuple[str, bool]] = Counter()
        self._ungraded: Counter[tuple[str, str]] = Counter()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first: dict[tuple[str, str], tuple[str, Note]] = {}
        self._regret, self._valued = Fraction(0), 0

    def add(self, decision_id: str, grade: Grade, count: int = 1) -> None:
        """Count `grade` for this decision, and for `count` - 1 later ones that were like it."""
        for score in SCORES:
            if (passed := grade.passed(score)) is None:
                self._ungraded[score, grade.untold[score]] += count
            else:
                self._verdicts[score, passed] += count
        for key, note in {note[:2]: note for note in reversed(grade.notes)}.items():
            self._counts[key] += count
            self._first.setdefault(key, (decision_id, note))
        if grade.regret is not None:
            self._regret += grade.regret * count
            self._valued += count

    def marks(self) -> Marks:
        faults, unnecessary, fragile = [], [], []
        for (topic, code), count in sorted(self._counts.items(), key=lambda item: (-item[1], item)):
            first, note = self._first[topic, code]
            if topic == "unnecessary":
                unnecessary.append(UnnecessaryRequest(code, count, first, note.message))
            elif topic == "fragile":
                fragile.append(FragilePlan(code, count, first, note.message))
            else:
                faults.append(PlanFault(topic, code, count, first, note.message))
        return Marks(
            {score: self._score(score) for score in SCORES},
            decimal(self._regret / self._valued) if self._valued else None,
            faults,
            unnecessary,
            fragile,
            [
                UngradedDecisions(score, count, why)
                for (score, why), count in self._ungraded.items()
            ],
        )

    def _score(self, score: str) -> float | None:
        passed, failed = self._verdicts[score, True], self._verdicts[score, False]
        return passed / (passed + failed) if passed + failed else None
