"""One episode: a policy plans, the schedule answers, and the policy acts on what came in time."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from fractions import Fraction
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from tracestore.replay.errors import clause
from tracestore.replay.planning.numbers import MICROS, micros
from tracestore.replay.planning.plans import REFUTED, Plan, UnreadablePlan, deciding, read_plan
from tracestore.replay.planning.scenario import Name, Part, Status, data_of
from tracestore.replay.planning.schedule import Draw
from tracestore.replay.planning.values import Ask, Values, longest
from tracestore.replay.planning.views import (
    NoPlan,
    Policy,
    PolicyUnusable,
    Receipts,
    Steady,
    View,
    view,
)
from tracestore.replay.records.fields import Amount, AnyJson, OrDefault, Pointer
from tracestore.replay.records.models import ANSWERS
from tracestore.replay.records.parsing import faults_in
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import InvalidJson, Json, encode, exact

MAX_REPLY_BYTES = 2**20
"""The most that one plan or one action may take, as JSON."""
_MAX_DEPTH = 50

_Read = TypeVar("_Read")


class Failed(Exception):
    """The policy crashed, or returned what cannot be played. The message says which."""


class Choice(Part):
    """What `act` returned. A bare name stands for `{"type": name}`."""

    type: Name = Field(validation_alias=AliasChoices("type", "action", "name"))
    effects: dict[Pointer, Amount] | None = None
    params: AnyJson = None
    uses: Annotated[list[str], OrDefault] = Field(default_factory=list)
    """The tools whose answers it says that it relied on."""
    rationale: str | None = None


class Stated(NamedTuple):
    """What `plan` returned: as JSON, as read, and as `act` is given it back."""

    data: Json
    plan: Plan
    asks: list[Ask]
    returned: Any


@dataclass(slots=True)
class Episode:
    draw: Draw
    stated: Stated | None = None
    statuses: tuple[Status, ...] = ()
    """For each request, what had come by the end of its wait."""
    said: bool | None = None
    """What the policy was told that the answers said, or None if none came."""
    choice: Choice | None = None
    failure: str | None = None
    excused: bool = False
    """Whether the failure is no fault of planning."""

    @property
    def asks(self) -> list[Ask]:
        return self.stated.asks if self.stated else []

    @property
    def answers(self) -> list[str | None]:
        """For each request, "yes" or "no" if an answer came in time."""
        return [
            ("yes" if self.draw.says(ask.tool) else "no") if status in ANSWERS else None
            for ask, status in zip(self.asks, self.statuses, strict=True)
        ]

    def shape(self) -> bytes:
        """Equal for two episodes whose traces differ only in ids, times and free text."""
        plan, choice = self.stated and self.stated.plan, self.choice
        chosen = choice and (choice.type, choice.effects, choice.uses)
        luck = self.statuses, self.answers, self.said, self.draw.confirmed
        return encode((plan, luck, chosen, self.failure, self.excused))


class EpisodeStage:
    """Plays policies on one scenario."""

    def __init__(self, values: Values) -> None:
        self.values, self.scenario = values, values.scenario
        self.data = data_of(self.scenario)
        self.expiry = micros(self.scenario.expires_after_s)
        self._useful = dict(values.asks(tuple(self.scenario.by_name)))
        self._steady: dict[Steady, Stated] = {}

    def deadline(self, ask: Ask) -> int:
        """However long a plan waits, an answer past the tool's own wait is late."""
        return min(ask.wait, self._useful[ask.tool])

    def ask_for_plan(self, policy: Policy) -> Stated:
        """Raises Failed or NoPlan. A built-in policy's one plan is read only once."""

        def read(data: Json, returned: Any) -> Stated:
            plan = read_plan(data)
            again = view(data) if isinstance(returned, dict) else returned
            return Stated(data, plan, plan.asks(self.scenario), again)

        if isinstance(policy, Steady) and policy in self._steady:
            return self._steady[policy]
        stated = _call("plan", lambda: policy.plan(view(self.data)), read)
        if isinstance(policy, Steady):
            self._steady[policy] = stated
        return stated

    def play(self, policy: Policy, draw: Draw) -> Episode:
        episode = Episode(draw)
        try:
            stated = episode.stated = self.ask_for_plan(policy)
            episode.statuses, receipts = self._receipts(stated.asks, draw)
            episode.said = receipts.confirmed
            episode.choice = _call("act", lambda: policy.act(stated.returned, receipts), _choice)
        except (Failed, NoPlan) as error:
            episode.failure, episode.excused = str(error), isinstance(error, NoPlan)
        return episode

    def _receipts(self, asks: list[Ask], draw: Draw) -> tuple[tuple[Status, ...], Receipts]:
        statuses: list[Status] = []
        receipts: list[View] = []
        for ask in asks:
            status, after, _ = draw.receipts[ask.tool]
            if after > self.deadline(ask):
                statuses.append("late")
                continue
            statuses.append(status)
            said = draw.says(ask.tool) if status in ANSWERS else None
            receipts.append(
                View(tool=ask.tool, status=status, confirmed=said, after_s=after / MICROS)
            )
        receipts.sort(key=lambda receipt: receipt["after_s"])
        answers = (receipt for receipt in receipts if receipt["confirmed"] is not None)
        trusted = min(answers, key=self._doubt, default=None)
        return tuple(statuses), Receipts(receipts, None if trusted is None else trusted.confirmed)

    def _doubt(self, receipt: View) -> tuple[Fraction, bool]:
        return self.scenario.by_name[receipt["tool"]].p_wrong, receipt["status"] != "complete"

    def ground(self, choice: Choice) -> str | None:
        """The answer that an action takes for granted. Effects of a policy's own make it a bet."""
        action = self.scenario.actions.get(choice.type)
        if action is None or (action.rests_on == "nothing" and not action.effects):
            return "yes" if choice.effects else "nothing"
        return action.rests_on

    def realised(self, episode: Episode) -> Fraction:
        """What an episode came to by the assumed gains, the fallback's value included.

        A gain is earned by heeding the answer in time: acting on it, or being held back by it.
        """
        scenario, asks = self.scenario, episode.asks
        spent, wait = self.values.cost(asks), longest(asks)
        if episode.choice is None or wait > self.expiry:
            return -spent
        received = list(zip(asks, episode.statuses, strict=True))
        gains = [scenario.by_name[ask.tool].gain_of(status) for ask, status in received]
        gain, ground = max(gains, default=Fraction(0)), self.ground(episode.choice)
        founded = ground in episode.answers
        if not founded and ground != "nothing":
            return -spent  # An unfounded bet earns nothing, and takes the fallback's place.
        if gain and (founded or self._held_back(episode)):
            return scenario.fallback.value + gain - spent
        return -spent if self.values.lapses(wait) else scenario.fallback.value - spent

    def paid(self, episode: Episode) -> Fraction:
        """What an episode came to by its action's payoff and the truth. No gain enters into it."""
        fallback, choice = self.scenario.fallback, episode.choice
        spent, wait = self.values.cost(episode.asks), longest(episode.asks)
        action = self.scenario.actions.get(choice.type) if choice else None
        if choice is None or action is None or wait > self.expiry:
            return -spent
        gone = self.values.lapses(wait)
        if action.payoff is None:
            return -spent if gone or self.ground(choice) != "nothing" else fallback.value - spent
        if gone and choice.type == fallback.action:
            return -spent
        return (action.payoff.yes if episode.draw.confirmed else action.payoff.no) - spent

    def _held_back(self, episode: Episode) -> bool:
        """Whether the plan would have acted on the opposite answer."""
        assert episode.stated is not None
        branch = REFUTED if episode.said else deciding(episode.statuses)
        name = episode.stated.plan.branches.get(branch)
        action = self.scenario.actions.get(name or "")
        if action is None:  # An action of the policy's own is a bet on a yes.
            return name is not None and not episode.said
        return action.rests_on == ("no" if episode.said else "yes")


def _call(method: str, call: Callable[[], Any], read: Callable[[Json, Any], _Read]) -> _Read:
    try:
        returned = call()
        plain = _plain(returned)
    except (KeyboardInterrupt, NoPlan, PolicyUnusable):
        raise
    except BaseException as error:  # Also `sys.exit()`, and a cancelled task.
        raise Failed(f"{method}() raised {_described(error)}") from None
    try:
        data = exact(plain, _MAX_DEPTH)
        if len(encode(data)) > MAX_REPLY_BYTES:
            raise UnreadablePlan(f"it takes more than {MAX_REPLY_BYTES:,} bytes")
        return read(data, returned)
    except InvalidJson as error:
        raise Failed(f"What {method}() returned {error}.") from None
    except UnreadablePlan as error:
        raise Failed(f"What {method}() returned cannot be played: {error}.") from None


def _plain(returned: Any) -> Any:
    if isinstance(returned, BaseModel):
        return returned.model_dump()
    if is_dataclass(returned) and not isinstance(returned, type):
        return asdict(returned)
    return returned


def _described(error: BaseException) -> str:
    """An exception, and the function and line that raised it."""
    frames = error.__traceback__
    assert frames is not None
    while frames.tb_next and frames.tb_next.tb_frame.f_code is not View.__getattr__.__code__:
        frames = frames.tb_next
    where = f"{frames.tb_frame.f_globals.get('__name__')}, line {frames.tb_lineno}"
    return f"{type(error).__name__}: {str(error)[:500]} ({where})."


def _choice(data: Json, returned: Any) -> Choice:
    if not isinstance(data, str | dict):
        raise UnreadablePlan(f"an action is its name, or {{type, effects}}, not {shown(data)}")
    try:
        return Choice.model_validate({"type": data} if isinstance(data, str) else data)
    except ValidationError as error:
        raise UnreadablePlan(clause(faults_in(error, Choice, "an action"))) from None
