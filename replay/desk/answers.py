"""The output that a tool would give on another state, as far as its `shows` can tell."""

from copy import deepcopy
from dataclasses import replace

from tracestore.replay.desk.claims import Place, read
from tracestore.replay.desk.model import Arguments, Desk, Shows, Tool, required_sign
from tracestore.replay.desk.templates import Unfilled, only_name
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json, dumps
from tracestore.replay.values.pointers import MISSING, Tokens, member, moved, stem, tokens, value_at


def output_on(
    desk: Desk, tool: Tool, arguments: Arguments, state: Json, like: Json = MISSING
) -> Json:
    """What `tool` would answer on `state`, or MISSING if the desk and the state cannot tell.

    `like` is an output that it gave to the same question, from which all else is kept. A
    conclusion cannot be worked out again, so a tool that has `depends_on` gets none.
    """
    if not tool.shows or tool.depends_on is not None:
        return MISSING
    output = like
    for shows in tool.shows:
        found = None if output is MISSING else read(desk, shows, arguments, output)
        if found is None and like is not MISSING:
            return MISSING
        reading, places = found or (output, [])
        try:
            output = _rewritten(desk, shows, arguments, state, deepcopy(reading), places)
        except Unfilled:
            return MISSING
    return dumps(output) if type(like) is str and type(output) is not str else output


def _rewritten(
    desk: Desk, shows: Shows, arguments: Arguments, state: Json, output: Json, places: list[Place]
) -> Json:
    steps, pattern = tokens(shows.source.filled(arguments)), shows.target.widened(arguments)
    if not shows.source.stars and not places:
        places = [Place(steps, shows.target.filled(arguments), 0)]
    done = set()
    for place in places:
        value = 0 if place.pointer in done else value_at(state, place.pointer)
        if value is MISSING and not desk.is_holding(place.pointer):
            raise Unfilled(place.pointer, MISSING, "")
        done.add(place.pointer)
        value = _like(place.value, 0 if value is MISSING else value)
        output = _put_held(desk, shows, output, replace(place, value=value))
    if not shows.source.stars:
        return output
    if shows.source.stars > 1 or type(value_at(state, stem(pattern))) is not dict:
        raise Unfilled(pattern, MISSING, "")
    star, named = steps.index("*"), bool(shows.target.stars)
    holder = output
    for step in steps[:star]:
        holder = member(holder, step)
    if holder is MISSING:
        output = _put(output, steps[:star], holder := {} if named else [])
    for pointer, _, value in moved(pattern, MISSING, state):
        if pointer not in done and amount(value) != 0:
            value = _like(places[0].value, value) if places else value
            place = Place(steps[star + 1 :], pointer, value)
            _add_item(holder, shows, pointer, _put_held(desk, shows, MISSING, place))
    return output


def _put_held(desk: Desk, shows: Shows, document: Json, place: Place) -> Json:
    """Where the desk names a side, a holding is written as its size and that side."""
    size = amount(place.value)
    if not (shows.side and size and place.steps and desk.is_holding(place.pointer)):
        return _put(document, place.steps, place.value)
    side = place.side
    if side is MISSING or required_sign(shows.side, side) * size < 0:
        side = "long" if size > 0 else "short"
    document = _put(document, (*place.steps[:-1], shows.side), side)
    return _put(document, place.steps, _like(place.value, size.copy_abs()))


def _add_item(holder: Json, shows: Shows, pointer: str, item: Json) -> None:
    """Add a value that the output had left out, under its name or with it."""
    for written, name in zip(tokens(shows.target.text), tokens(pointer), strict=True):
        if written == "*" and type(holder) is dict:
            holder[name] = item
            return
        if (key := only_name(written)) and type(item) is dict:
            item[key] = name
    if type(holder) is not list:
        raise Unfilled(pointer, MISSING, "")
    holder.append(item)


def _put(document: Json, steps: Tokens, value: Json) -> Json:
    if not steps:
        return value
    inner = _put(member(document, steps[0]), steps[1:], value)
    if type(document) is list:
        document[int(steps[0])] = inner
        return document
    document = document if type(document) is dict else {}
    document[steps[0]] = inner
    return document


def _like(was: Json, value: Json) -> Json:
    """An amount as text if the tool gives text, and else as a number."""
    if (number := amount(value)) is None or amount(was) is None:
        return value
    if type(was) is str:
        return f"{number:f}"
    return number if type(value) is str else value
