"""What the answer of a listed tool asserts: an observation for each value, or a conclusion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce

from tracestore.replay.desk.model import Arguments, Desk, Shows, Tool, required_sign
from tracestore.replay.desk.outputs import readings
from tracestore.replay.desk.templates import Unfilled, with_names
from tracestore.replay.history.extracts import OPAQUE, UNREAD
from tracestore.replay.values.amounts import EXACT, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, Tokens, member, stem, tokens
from tracestore.replay.values.times import format_time

CONCLUSION = OPAQUE.id
"""The id of a conclusion. An observation has its pointer as its id."""


@dataclass(frozen=True, slots=True)
class Place:
    """One value of an output: the steps that lead to it, and the pointer that it shows."""

    steps: Tokens
    pointer: str
    value: Json
    side: Json = MISSING
    """What stands beside it under the name that the desk gives as `side`."""


def request_depends_on(tool: Tool | None, arguments: Arguments) -> list[str]:
    """The `depends_on` of a call's request. If an argument is missing, it is the wider object."""
    if tool is None:
        return []
    pointers = [one.target for one in tool.shows] if tool.depends_on is None else tool.depends_on
    return list(dict.fromkeys(stem(pointer.widened(arguments)) for pointer in pointers))


def claims_of(
    desk: Desk, tool: Tool, arguments: Arguments, output: Json, arrived: datetime
) -> list[dict[str, Json]]:
    """The `claims` of an answer, as a response record takes them. Empty if it is no evidence."""
    claims: dict[str, dict[str, Json]] = {}
    for shows in tool.shows:
        found = read(desk, shows, arguments, output)
        if found is None:
            claims[UNREAD] = {"id": UNREAD, "type": "observation"}
            continue
        for pointer, value in _values(desk, shows, arguments, found[1]).items():
            claim = claims[pointer] = {"id": pointer, "type": "observation", "shows": pointer}
            claim["value"] = value
            if tool.tolerance and (slack := tool.tolerance.around(value)):
                claim["tolerance"] = slack
    if tool.depends_on is not None:
        depends_on = request_depends_on(tool, arguments)
        claims[CONCLUSION] = {"id": CONCLUSION, "type": "conclusion", "depends_on": depends_on}
    if tool.max_age is not None:
        expiry = format_time(arrived + tool.max_age)
        for claim in claims.values():
            claim["valid_until"] = expiry
    return list(claims.values())


def read(
    desk: Desk, shows: Shows, arguments: Arguments, output: Json
) -> tuple[Json, list[Place]] | None:
    """The reading of `output` that has what `shows` names, with those values. None if none has."""
    for reading in readings(output):
        try:
            steps = tokens(shows.source.filled(arguments))
            places = list(_places(shows, steps, reading, (), (), arguments))
            if shows.side:
                places = [_signed(desk, shows.side, reading, place) for place in places]
        except Unfilled:
            continue
        # An error that comes as {"error": "..."} is no position called `error`.
        if all(amount(p.value) is not None or not desk.is_holding(p.pointer) for p in places):
            return reading, places
    return None


def _signed(desk: Desk, name: str, output: Json, place: Place) -> Place:
    """A holding with the sign of its side. An empty one needs no side. Raises Unfilled."""
    if not desk.is_holding(place.pointer) or not (size := amount(place.value)):
        return place
    side = reduce(member, (*place.steps[:-1], name), output)
    signed = size.copy_sign(required_sign(name, side))
    value = f"{signed:f}" if type(place.value) is str else signed
    return replace(place, value=place.value if signed == size else value, side=side)


def _places(
    shows: Shows, steps: Tokens, value: Json, path: Tokens, names: Tokens, scope: Arguments
) -> Iterator[Place]:
    if len(path) == len(steps):
        if value is MISSING or value is None:
            raise Unfilled(shows.source.text, MISSING, "")
        if len(names) < shows.target.stars:
            raise Unfilled(shows.source.text, value, "in an object")
        yield Place(path, with_names(shows.target.filled(scope), names), value)
    elif (step := steps[len(path)]) != "*":
        inner = member(value, step)
        yield from _places(shows, steps, inner, (*path, step), names, scope)
    elif type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            inside = {**scope, **item} if type(item) is dict and shows.target.names else scope
            named = (*names, str(key)) if type(value) is dict else names
            yield from _places(shows, steps, item, (*path, str(key)), named, inside)
    else:
        raise Unfilled(shows.source.text, value, "an object or a list")


def _values(desk: Desk, shows: Shows, arguments: Arguments, places: list[Place]) -> dict[str, Json]:
    """By pointer. Lots of one holding add up, and a pattern stands for the holdings left out."""
    values: dict[str, Json] = {}
    for place in places:
        value = place.value
        if place.pointer in values and desk.is_holding(place.pointer):
            value = EXACT.add(amount(values[place.pointer]) or 0, amount(value) or 0)
        values[place.pointer] = value
    rest = shows.target.widened(arguments)
    if shows.source.stars and desk.is_holding(rest):
        values.setdefault(rest, 0)
    return values
