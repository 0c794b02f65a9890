"""Schedules: the truth, and every tool's status and receipt time, for each episode.

Each draw is a hash of the seed, the episode and what is drawn. So no draw depends on another, on
the order of the tools or on Python's generator, and a longer schedule extends a shorter one.
"""

from bisect import bisect_right
from collections.abc import Iterator
from fractions import Fraction
from hashlib import sha256
from itertools import accumulate
from math import ceil
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.numbers import MICROS, decimal, micros
from tracestore.replay.planning.scenario import (
    STATUSES,
    Part,
    Quantity,
    Scenario,
    Status,
    Tool,
    data_of,
    parse_scenario,
)
from tracestore.replay.records.fields import Integer, JsonObject, Natural, Word
from tracestore.replay.records.parsing import faults_in
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.comparison import diff
from tracestore.replay.values.pointers import tokens

FORMAT = 2
"""Format 2 is for scenarios with payoffs or accuracies. Any other is still saved as format 1."""
MAX_EPISODES = 10_000_000
_KEY = "tracestore_schedule"
_RANGE = 2**128


class Receipt(NamedTuple):
    """What a tool does if it is asked. A late one answers in full, but after its `wait_s`."""

    status: Status
    after: int
    """Microseconds from the request."""
    wrong: bool = False
    """Whether its answer, if it gives one, is the opposite of the truth."""


class Draw(NamedTuple):
    """One episode's luck. Episodes count from 1."""

    episode: int
    confirmed: bool
    receipts: dict[str, Receipt]

    def says(self, tool: str) -> bool:
        """Whether this tool's answer, if it gives one, is yes."""
        return self.confirmed != self.receipts[tool].wrong


def draws(scenario: Scenario, seed: int, episodes: int) -> Iterator[Draw]:
    truth = _cut(scenario.p_confirmed)
    outages = {name: _cut(upstream.outage) for name, upstream in scenario.upstreams.items()}
    used = {tool.upstream for tool in scenario.tools if tool.upstream is not None}
    horizon = 2 * micros(scenario.expires_after_s)
    tools = [(tool, _cuts(scenario, tool), micros(tool.wait_s)) for tool in scenario.tools]
    fallible = {tool.name: _cut(tool.p_wrong) for tool in scenario.tools if tool.p_wrong}
    for episode in range(1, episodes + 1):
        wrong = {n for n, cut in fallible.items() if _luck(seed, episode, f"answer {n}")[0] < cut}
        down = {
            name for name in used if _luck(seed, episode, f"upstream {name}")[0] < outages[name]
        }
        receipts = {}
        for tool, cuts, wait in tools:
            fate, time = _luck(seed, episode, f"tool {tool.name}")
            status: Status = (
                "error" if tool.upstream in down else STATUSES[bisect_right(cuts, fate)]
            )
            if status == "late":
                after = wait + 1 + time * (horizon - wait) // _RANGE
            else:
                after = min(1 + time * wait // _RANGE, wait)
            receipts[tool.name] = Receipt(status, after, tool.name in wrong)
        yield Draw(episode, _luck(seed, episode, "truth")[0] < truth, receipts)


def _luck(seed: int, episode: int, subject: str) -> tuple[int, int]:
    """Two independent numbers below `_RANGE`."""
    digest = sha256(f"{seed} {episode} {subject}".encode()).digest()
    return int.from_bytes(digest[:16]), int.from_bytes(digest[16:])


def _cut(probability: Fraction) -> int:
    return ceil(probability * _RANGE)


def _cuts(scenario: Scenario, tool: Tool) -> list[int]:
    """Where each status but the last ends, while the tool's upstream is up."""
    shares = dict(tool.outcomes) | {"error": tool.outcomes.error - scenario.outage_of(tool)}
    total = sum(shares.values()) or 1
    return [_cut(upto / total) for upto in accumulate(shares[status] for status in STATUSES[:-1])]


def lines(scenario: Scenario, seed: int, episodes: int) -> Iterator[bytes]:
    """A schedule's file: a header that holds the scenario, and then one episode a line."""
    newer = scenario.has_payoffs or any(tool.accuracy is not None for tool in scenario.tools)
    header = {_KEY: 1 + newer, "seed": seed, "episodes": episodes, "scenario": data_of(scenario)}
    yield encode(header) + b"\n"
    for episode, confirmed, receipts in draws(scenario, seed, episodes):
        tools = {
            name: {"status": status, "after_s": decimal(Fraction(after, MICROS))}
            | ({"wrong": True} if wrong else {})
            for name, (status, after, wrong) in receipts.items()
        }
        yield encode({"episode": episode, "confirmed": confirmed, "tools": tools}) + b"\n"


class Header(Part):
    tracestore_schedule: Annotated[Natural, Field(ge=1, le=FORMAT)]
    seed: Integer
    episodes: Annotated[Natural, Field(ge=1, le=MAX_EPISODES)]
    scenario: JsonObject


class _SavedReceipt(Part):
    status: Annotated[Status, Word]
    after_s: Quantity
    wrong: bool = False


class _SavedDraw(Part):
    episode: Natural
    confirmed: bool
    tools: dict[str, _SavedReceipt]


def parse_header(data: Json, scenario: Scenario) -> Header:
    """The first line of a schedule, which must have been made for `scenario`."""
    if not isinstance(data, dict) or _KEY not in data:
        raise TracestoreError("this is no schedule. Make one with `tracestore plan schedule`.")
    if type(data[_KEY]) is int and data[_KEY] > FORMAT:
        raise TracestoreError(
            f"`{_KEY}` is {shown(data[_KEY])}, and this release reads format {FORMAT}. "
            "Upgrade tracestore."
        )
    header: Header = _validated(Header, data, "a schedule's header")
    # Parsed again, so that a field which a later release adds has its default on both sides.
    saved, given = data_of(parse_scenario(header.scenario)), data_of(scenario)
    changes = diff(saved | {"description": None}, given | {"description": None})
    if change := min(changes, key=lambda change: change.path != "/name", default=None):
        steps = tokens(change.path)
        field = "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in steps)
        raise TracestoreError(
            f"this schedule was made for another scenario: `scenario{field}` is "
            f"{shown(change.before)} here, and {shown(change.after)} in the one to be played. "
            "Make a new one with `tracestore plan schedule`."
        )
    return header


def parse_draw(data: Json, scenario: Scenario, episode: int) -> Draw:
    """A line of a schedule, which must be that of `episode`."""
    saved: _SavedDraw = _validated(_SavedDraw, data, "an episode")
    if saved.episode != episode:
        raise TracestoreError(f"`episode` is {saved.episode}, where {episode} should come.")
    if saved.tools.keys() != scenario.by_name.keys():
        raise TracestoreError(f"`tools` must hold exactly {listed(scenario.by_name, None)}.")
    receipts = {}
    horizon = max(2 * micros(scenario.expires_after_s), 1)
    for name, receipt in saved.tools.items():
        after, wait = micros(receipt.after_s), micros(scenario.by_name[name].wait_s)
        if (after > wait) != (receipt.status == "late") or after > horizon:
            raise TracestoreError(
                f"`tools.{name}.after_s` is {decimal(receipt.after_s)}, which does not fit the "
                f"status {receipt.status}. Only a late receipt comes after the tool's `wait_s`, "
                "and none after twice the expiry."
            )
        receipts[name] = Receipt(receipt.status, after, receipt.wrong)
    return Draw(episode, saved.confirmed, receipts)


def _validated(model: type[Part], data: Json, whole: str) -> Any:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise TracestoreError(*faults_in(error, model, whole)) from None
