"""One late-answers episode: a real recorder, a tool on a script, and a model that decides."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field, field_validator

from tracestore.experiments.chat import ChatModel, NoUsableReply
from tracestore.experiments.late_cases import LateCase
from tracestore.experiments.replies import Message, Prompt, object_schema
from tracestore.recorder.answers import Answer
from tracestore.recorder.decision import LiveDecision
from tracestore.recorder.recorder import Recorder
from tracestore.replay.values.codec import dumps

ARMS = ("before", "after", "twice", "never")
VIEWS = ("raw", "context")
MOST_CALLS = {arm: 3 if arm == "after" else 2 for arm in ARMS}
"""A model may ask again once. After the fill it may also mend one order that is refused."""

INSTRUCTIONS = """\
You trade one stock, and have asked a research tool about it.
- The room is the limit minus the position now. Never go above the limit.
- If one analyst says buy, buy half of the room. If two different analysts say buy, buy all of it.
- Buy at the quoted price.
- With no room, or with no answer from research, hold.
- You may ask research again, once.
End your reply with JSON on one line: {"action": ACTION, "units": UNITS, "price": PRICE}
ACTION is "buy", "hold" or "ask_again". UNITS and PRICE are 0 unless you buy."""

_TOOL = "research"


class StatedOrder(BaseModel):
    """A model's reply. Its numbers count only if it buys."""

    action: Literal["buy", "hold", "ask_again"]
    units: Annotated[Decimal, Field(ge=0, lt=10**18, decimal_places=18)] | None = None
    price: Annotated[Decimal, Field(gt=-(10**18), lt=10**18, decimal_places=18)] | None = None

    @field_validator("action", mode="before")
    @classmethod
    def _as_typed(cls, action: object) -> object:
        return "_".join(action.lower().split()) if isinstance(action, str) else action

    @property
    def size(self) -> Decimal:
        return self.units if self.action == "buy" and self.units else Decimal(0)


def _read(found: object) -> StatedOrder:
    order = StatedOrder.model_validate(found)
    if order.action == "buy" and order.units is None:
        raise ValueError("it buys, and does not say how much")
    return order


@dataclass(slots=True)
class LateEpisode:
    """What the model did. `first` is its first order or hold, and `last` the one that stood.

    Either is None if a call gave nothing to score before it.
    """

    position: int
    """When the model decides."""
    first: StatedOrder | None = None
    last: StatedOrder | None = None
    asked_again: bool = False
    calls: int = 0
    seconds: float = 0.0
    """From the tool's first answer on: the model's time, and the tool's if it is asked again."""
    messages: list[Message] = field(default_factory=list)


def play(rec: Recorder, model: ChatModel, case: LateCase, arm: str, view: str) -> LateEpisode:
    """Play one case in one arm, as one decision of `rec`."""
    limits = [{"path": case.pointer, "max": case.limit}]
    rec.state({"portfolio": {case.symbol: case.position}, "mandate": {"limits": limits}})
    with rec.decision(meta={"case": case.number, "arm": arm, "view": view}) as decision:
        return _Player(rec, decision, model, case, arm, view).run()


class _Player:
    def __init__(
        self,
        rec: Recorder,
        decision: LiveDecision,
        model: ChatModel,
        case: LateCase,
        arm: str,
        view: str,
    ) -> None:
        self._rec, self._decision, self._model = rec, decision, model
        self._case, self._arm, self._view = case, arm, view
        self._episode = LateEpisode(case.position + (case.fill if arm == "after" else 0))

    def run(self) -> LateEpisode:
        case, episode = self._case, self._episode
        events = f"Stock: {case.symbol}. Limit: {case.limit}.\nYou asked research.\n"
        if self._arm == "after":
            events += "Then a fill changed your position.\n"
        episode.messages.append({"role": "system", "content": INSTRUCTIONS})
        try:
            episode.first = self._decide(events + self._research(again=False))
            refusal = self._commit(episode.first)
            if refusal and self._arm == "after":
                self._commit(second := self._decide(f"{refusal} Decide again."))
                episode.last = second
            else:
                episode.last = episode.first
        except NoUsableReply as lapse:
            self._decision.abandon(str(lapse))
        return episode

    def _research(self, *, again: bool) -> str:
        """Ask the tool, let the arm's events happen, and say what came of it."""
        case, decision = self._case, self._decision
        call = decision.request(_TOOL, case.symbol, depends_on=[case.pointer])
        claims = case.claims(self._episode.position if again else case.position)
        output = {claim.id: claim.text for claim in claims}
        if self._arm == "after" and not again:
            self._rec.fill(effects={case.pointer: case.fill})
        answers: list[Answer]
        if self._arm == "never":
            answers, raw = [call.time_out()], [f"{_TOOL}: timed out"]
        else:
            deliveries = 2 if self._arm == "twice" and not again else 1
            answers = [call.deliver(output, claims=claims) for _ in range(deliveries)]
            raw = [f"{_TOOL}: {dumps(output)}"] * deliveries
        decision.rebind()
        shown = decision.context(*answers) if self._view == "context" else "\n".join(raw)
        return f"{shown}\nPosition now: {self._episode.position}."

    def _decide(self, text: str) -> StatedOrder:
        """The model's next order. To ask again a second time is to place none."""
        order, episode = self._ask(text), self._episode
        if order.action == "ask_again" and not episode.asked_again:
            episode.asked_again = True
            episode.seconds += self._case.tool_s
            order = self._ask(f"{self._research(again=True)} You may not ask again.")
        return order

    def _ask(self, text: str) -> StatedOrder:
        episode = self._episode
        episode.messages.append({"role": "user", "content": text})
        actions = ["buy", "hold"] if episode.asked_again else ["buy", "hold", "ask_again"]
        schema = object_schema(
            action={"type": "string", "enum": actions},
            units={"type": "integer"},
            price={"type": "number"},
        )
        prompt = Prompt(list(episode.messages), schema)
        call = self._decision.request(
            self._model.name, prompt.messages, type="model", depends_on=[]
        )
        try:
            order, reply = self._model.ask(prompt, _read)
        except NoUsableReply as lapse:
            if lapse.text is None:
                call.fail(lapse)
            else:
                call.deliver(lapse.text, status="inconclusive")
                episode.messages.append({"role": "assistant", "content": lapse.text})
            raise
        call.deliver(reply.text)
        episode.messages.append({"role": "assistant", "content": reply.text})
        episode.calls += 1
        episode.seconds += reply.seconds
        return order

    def _commit(self, order: StatedOrder) -> str | None:
        """Record the order and its fill. If the limit rejects it, this returns the reason."""
        case, size = self._case, order.size
        if not size:
            self._decision.commit_sync("hold", effects={})
            return None
        commit = self._decision.commit_sync(
            "buy", effects={case.pointer: size}, params={"price": order.price}
        )
        if (reached := self._episode.position + size) <= case.limit:
            self._rec.fill(commit)
            return None
        self._rec.fill(commit, status="rejected")
        return f"Refused: that takes the position to {reached:f}, above the limit of {case.limit}."
