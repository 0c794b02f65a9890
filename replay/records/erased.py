"""What stands in a record in place of a value that was erased."""

import re

from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.comparison import Change

_FORM = r"\[erased [0-9a-f]{16}\]"
_MARKER, _MARKERS = re.compile(_FORM).fullmatch, re.compile(_FORM.encode())
_OWN_MEMBERS = re.compile(r"/(erased|meta)(/|$)").match


def marker(token: bytes) -> str:
    """Values that were equal get the same `token`, of 8 bytes."""
    return f"[erased {token.hex()}]"


def is_marker(value: Json) -> bool:
    return type(value) is str and _MARKER(value) is not None


def has_marker(value: Json) -> bool:
    """Whether there is one anywhere in `value`, also in a key or as a step of a pointer."""
    return _MARKERS.search(encode(value)) is not None


def without_markers(body: bytes) -> bytes:
    """For a search, which their random digits would otherwise match by chance."""
    return _MARKERS.sub(b"\0", body) if b"[erased " in body else body


def may_be_erasure(change: Change, erased: str) -> bool:
    """Whether erasing could explain how a record's remains differ from a body that is offered.

    Where facts were erased, names and keys may differ anywhere, so only the kind can tell.
    """
    if erased == "facts":
        return change.path not in ("/kind", "/at")
    return is_marker(change.before) or _OWN_MEMBERS(change.path) is not None
