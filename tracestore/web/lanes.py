"""An episode as lanes: one from each request to its responses, and one each for the rest."""

from dataclasses import dataclass, field
from decimal import Decimal

from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    RunEndFact,
    StateFact,
    StepFact,
    ValidationFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.records.statuses import STOPS
from tracestore.replay.rules.admission import lateness
from tracestore.replay.rules.findings import Finding
from tracestore.replay.text.wording import duration
from tracestore.web.axes import Axis, Label, arrange
from tracestore.web.charts import number
from tracestore.web.excerpts import Excerpt

_LABEL_LENGTH = 24
_TONES = ("error", "warning", "key", "plain", "faint")


@dataclass(frozen=True)
class Mark:
    fact: Fact
    x: float
    shape: str
    tone: str
    text: str


@dataclass
class Lane:
    name: str
    detail: str = ""
    marks: list[Mark] = field(default_factory=list)
    wait: tuple[float, float] | None = None
    """From the request to its last response, or to the edge."""
    broken: bool = False
    """Whether one end of the wait is not in the log."""

    def labels(self) -> list[Label]:
        ranked = sorted(self.marks, key=lambda mark: (_TONES.index(mark.tone), -mark.x))
        return arrange(
            Label(_short(mark.text), mark.x, tone=mark.tone) for mark in ranked if mark.text
        )


def lanes(
    links: Links, episode: Excerpt, axis: Axis, findings: dict[str, list[Finding]]
) -> list[Lane]:
    """The lanes that have marks. `findings` is by record id."""
    history = links.history
    calls: dict[str, Lane] = {}
    rest = {name: Lane(name) for name in ("State", "Decisions", "Validations", "Outcomes", "Gaps")}
    for fact in episode.facts:
        shape, text = _look(links, fact)
        tone = _tone(fact, episode, findings.get(fact.id, []))
        if isinstance(fact, RequestFact | ResponseFact):
            request_id = fact.id if isinstance(fact, RequestFact) else fact.request_id
            lane = calls.get(request_id) or _call(history, request_id, axis)
            calls[request_id] = lane
        else:
            lane = rest[_LANES.get(type(fact), "Decisions")]
        if shape == "gap":
            tone = "warning"
        lane.marks.append(Mark(fact, axis.x(fact), shape, tone, text))
        if lost := history.lost.get(fact.id):
            rest["Gaps"].marks.append(Mark(fact, axis.x(fact), "gap", "warning", f"{lost:,} lost"))
    state, *others = rest.values()
    return [lane for lane in (state, *calls.values(), *others) if lane.marks]


_LANES: dict[type[Fact], str] = {
    StateFact: "State",
    ValidationFact: "Validations",
    OutcomeFact: "Outcomes",
}


def _call(history: History, request_id: str, axis: Axis) -> Lane:
    request, replies = history.find(request_id, RequestFact), history.deliveries.get(request_id, [])
    if request is None:
        return Lane("Request not in the log", request_id, [], (0, axis.x(replies[-1])), True)
    detail = f"{request.id} for {request.decision.id}"
    if all(reply.status == "timeout" for reply in replies):
        return Lane(request.tool, f"no answer to {detail}", [], (axis.x(request), 100), True)
    ends = [axis.x(fact) for fact in (request, replies[0], replies[-1])]
    return Lane(request.tool, detail, [], (min(ends), max(ends)))


def _tone(fact: Fact, episode: Excerpt, findings: list[Finding]) -> str:
    if isinstance(fact, ResponseFact) and not fact.is_answer:
        return "error"
    if findings:
        return "error" if any(finding.severity == "error" for finding in findings) else "warning"
    if fact.id in episode.moves:
        return "key"
    return "plain" if fact.id in episode.core else "faint"


def _look(links: Links, fact: Fact) -> tuple[str, str]:
    """The shape and the label of a record's mark."""
    history = links.history
    match fact:
        case RequestFact():
            return "ring", "asked" if fact.bound is None else f"asked on v{fact.bound}"
        case ResponseFact():
            return "dot" if fact.is_answer else "cross", _arrival(history, fact)
        case StateFact():
            return "gap" if history.states.fault(fact.version) else "bar", f"v{fact.version}"
        case CommitFact():
            refused = isinstance(fact, RefusalFact)
            return (
                "cross" if refused else "diamond",
                f"{'refused ' * refused}{fact.action_type or 'committed'}",
            )
        case StepFact():
            name = f" {fact.decision.id}" if len(fact.decision.id) <= _LABEL_LENGTH // 2 else ""
            return "cross" if fact.phase == "abandoned" else "ring", fact.phase + name
        case ValidationFact():
            return ("square", "pass") if fact.passed else ("cross", "fail")
        case OutcomeFact():
            shape = "cross" if fact.status in STOPS else "ring"
            return ("triangle", _filled(links, fact)) if fact.is_fill else (shape, fact.status)
    return "bar", "closed" if isinstance(fact, RunEndFact) else "run"


def _filled(links: Links, fill: OutcomeFact) -> str:
    if links.first_report(fill) is not fill:
        return "same fill again"
    for pointer, added in links.effects_of(fill) or ():
        return f"{pointer.rpartition('/')[2][:12]} {number(Decimal(added), '+')}"
    return "fill"


def _arrival(history: History, response: ResponseFact) -> str:
    if response.repeats:
        return "repeat"
    word: str = "answer" if response.status == "complete" else response.status
    if lateness(history, response):
        word = f"late {word}"
    request = history.find(response.request_id, RequestFact)
    took = history.elapsed(request, response) if request else None
    return word if took is None else f"{word}, {duration(took)}"


def _short(text: str) -> str:
    return text if len(text) <= _LABEL_LENGTH else f"{text[: _LABEL_LENGTH - 1]}…"
