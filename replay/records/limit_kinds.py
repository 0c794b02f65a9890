"""Whether a state record states a kind of limit that format 1 lacks.

A release that reads only format 1 would take such a limit for a plain one, and judge it wrongly.
"""

from collections.abc import Iterable

from tracestore.replay.values.codec import Json
from tracestore.replay.values.patches import Operation
from tracestore.replay.values.pointers import tokens, value_at

LIMITS = "/mandate/limits"
NEW_MEMBERS = ("price", "total", "per_order")


def in_snapshot(state: Json) -> bool:
    limits = value_at(state, LIMITS)
    return type(limits) is list and any(map(_is_new, limits))


def in_patch(patch: Iterable[Operation]) -> bool:
    return any(map(_writes_one, patch))


def _writes_one(operation: Operation) -> bool:
    path, value = operation["path"], operation.get("value")
    if (path and not path.startswith("/mandate")) or operation["op"] in ("remove", "test"):
        return False
    match tokens(path):
        case ():
            return in_snapshot(value)
        case ("mandate",):
            return in_snapshot({"mandate": value})
        case ("mandate", "limits"):
            return in_snapshot({"mandate": {"limits": value}})
        case ("mandate", "limits", _):
            return _is_new(value)
        case ("mandate", "limits", _, name):
            return _is_new({name: value})
    return False


def _is_new(limit: Json) -> bool:
    return type(limit) is dict and any(limit.get(name) is not None for name in NEW_MEMBERS)
