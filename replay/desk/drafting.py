"""A first desk file, with comments, from the calls that a store has seen."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from tracestore.replay.desk import guesses
from tracestore.replay.desk.guesses import Sample
from tracestore.replay.desk.outputs import readings
from tracestore.replay.desk.parsing import parse_desk
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.escaping import safe
from tracestore.replay.text.wording import counted, listed
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import member, value_at

_HOLDINGS = re.compile(r"(?i)position|portfolio|holding|balance|inventory").search
_PRICES = re.compile(r"(?i)market|price|quote|\b(px|marks?)\b").search
_CHECKS = re.compile(r"(?i)risk|check|limit|complian|approv|validat").search

_HEADING = """\
# A first desk file. Every line is a guess from names and values, so check each one.
# A tool whose entry is empty is no evidence, and `audit` names it under "Not checked"."""


def draft(calls: Mapping[str, int], samples: Mapping[str, Sequence[Sample]], state: Json) -> str:
    """`calls` counts each tool's calls, and `state` is the latest. No value is quoted."""
    books = [at for at, _ in guesses.objects_of(state) if at]
    limited = [at for at in books if _is_limited(at, state)]
    prices = [at for at in books if _PRICES(at) and at not in limited]
    likely = (*filter(_HOLDINGS, limited), *filter(_HOLDINGS, books), *limited)
    holdings = next(iter([*likely, *(at for at in books if at not in prices)]), "/positions")
    lines = [_HEADING, "", "# What changes all the time, and what only a fill may change."]
    lines.append(f"{'' if prices else '# '}volatile = {_toml(prices or ['/market'])}")
    lines.append(f"{'' if holdings in books else '# '}ledger = {_toml([f'{holdings}/*'])}")
    for name in sorted(calls):
        own = samples.get(name, ())
        lines += ["", f"# {safe(_summary(calls[name], own))}", f"[tools.{_key(name)}]"]
        lines += _entry(name, own, holdings, prices)
    return "\n".join(lines) + "\n"


def _is_limited(book: str, state: Json) -> bool:
    limits = value_at(state, "/mandate/limits")
    paths = (member(limit, "path") for limit in limits) if type(limits) is list else ()
    return any(type(path) is str and path.rpartition("/")[0] == book for path in paths)


def _summary(calls: int, samples: Sequence[Sample]) -> str:
    arguments = dict.fromkeys(name for sample in samples for name in sample.arguments)
    outputs = (next(readings(sample.output)) for sample in samples)
    members = dict.fromkeys(name for one in outputs if type(one) is dict for name in one)
    takes = f" It takes {listed(arguments, 8)}." if arguments else ""
    gives = f" Its output has {listed(members, 8)}." if members else ""
    return f"Seen in {counted(calls, 'call')}.{takes}{gives}"


def _entry(name: str, samples: Sequence[Sample], holdings: str, prices: list[str]) -> Iterator[str]:
    symbol = guesses.argument_like(guesses.SYMBOLS, samples)
    held = f"{holdings}/{{{symbol}}}" if symbol else holdings
    if (order := guesses.order_entry(name, samples, holdings)) and _is_valid(order):
        yield from _lines(order)
        if "order_id" not in order:
            yield '# order_id = "/id"  # Where its output names the order.'
        yield '# needs = ["risk_check"]  # Tools whose current answer it must have seen.'
        yield '# not_placed = ["insufficient funds"]  # Errors that mean that no order went out.'
    elif (shows := guesses.shown_values(samples)) and _is_valid({"shows": shows}):
        yield from _lines({"shows": shows})
        if any(target.startswith(f"{at}/") for target in shows.values() for at in prices):
            yield 'tolerance = "0.5%"  # How far the state may lie from what it showed.'
            yield "# max_age = 30  # The seconds for which it holds."
    elif _CHECKS(name) and _is_valid({"depends_on": [held]}):
        yield f"depends_on = {_toml([held])}  # A conclusion, and what it rests on."
    else:
        yield f"# shows = {_toml({'/value': held})}  # If its output shows the state."
        yield "# depends_on = []  # If it is a conclusion, list what it rests on."
        yield f"# effects = {_toml({held: '{qty}'})}  # If it sends an order."


def _is_valid(entry: dict[str, Json]) -> bool:
    """A name with a brace in it, say, cannot stand in a pointer."""
    try:
        parse_desk({"tools": {"tool": entry}})
    except TracestoreError:
        return False
    return True


def _lines(entry: dict[str, Json]) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in entry.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Json) -> str:
    if type(value) is dict:
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    if type(value) is list:
        return f"[{', '.join(map(_toml, value))}]"
    text = json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
    return "".join(char if safe(char) == char else f"\\u{ord(char):04x}" for char in text)
