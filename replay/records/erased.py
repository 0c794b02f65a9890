"""What stands in a record in place of a value that was erased."""

import re

from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import Change

_MARKER = re.compile(r"\[erased [0-9a-f]{16}\]").fullmatch
_OWN_MEMBERS = re.compile(r"/(erased|meta)(/|$)").match


def marker(token: bytes) -> str:
    """Values that were equal get the same `token`, of 8 bytes."""
    return f"[erased {token.hex()}]"


def is_marker(value: Json) -> bool:
    return type(value) is str and _MARKER(value) is not None


def may_be_erasure(change: Change, erased: str) -> bool:
    """Whether erasing could explain how a record's remains differ from a body that is offered.

    Where facts were erased, names and keys may differ anywhere, so only the kind can tell.
    """
    if erased == "facts":
        return change.path not in ("/kind", "/at")
    return is_marker(change.before) or _OWN_MEMBERS(change.path) is not None
