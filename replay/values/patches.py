"""JSON Patch (RFC 6902) that leaves its input alone and shares with it all that did not change."""

from collections.abc import Callable, Iterable
from operator import delitem, setitem
from typing import Any, TypeAlias

from tracestore.replay.values.codec import MAX_DEPTH, Json, deeper_than
from tracestore.replay.values.comparison import Change, equal
from tracestore.replay.values.lineages import WIDE, Lineages, Write
from tracestore.replay.values.pointers import MISSING, array_index, member, tokens, value_at

Operation: TypeAlias = dict[str, Any]

MAX_COPIED = 1_000_000
"""A copy shares its value, so with no limit a short patch could double a state again and again."""

_NEEDS = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
}


class PatchFailed(Exception):
    """A well-formed patch does not apply to the document."""


def checked(operation: Json) -> Operation:
    """`operation` with its `op` in lower case. Raises ValueError if it is malformed."""
    if type(operation) is not dict:
        raise ValueError('must be an object, such as {"op": "replace", "path": "/a", "value": 1}')
    op = str(operation.get("op")).lower()
    if op not in _NEEDS:
        raise ValueError(f"needs an `op` that is one of {', '.join(_NEEDS)}")
    if _NEEDS[op] == "value" and "value" not in operation:
        raise ValueError(f"needs a `value`, as its `op` is {op}")
    for name in ("path", "from") if _NEEDS[op] == "from" else ("path",):
        if type(operation.get(name)) is not str:
            raise ValueError(f'needs a `{name}` that is a JSON Pointer, such as "/portfolio/X"')
        try:
            tokens(operation[name])
        except ValueError as error:
            raise ValueError(f"has a `{name}` that {error}") from None
    return operation if op == operation["op"] else {**operation, "op": op}


def apply_patch(document: Json, patch: Iterable[Operation]) -> Json:
    """`document` after `patch`. Raises PatchFailed if it does not apply."""
    draft = Draft(document)
    draft.apply(patch)
    return draft.document


def patch_of(changes: Iterable[Change]) -> list[Operation]:
    """The patch that makes these changes, as `values.diff` lists them."""
    return [
        {"op": "remove", "path": change.path}
        if change.after is MISSING
        else {
            "op": "add" if change.before is MISSING else "replace",
            "path": change.path,
            "value": change.after,
        }
        for change in changes
    ]


class Draft:
    """A document under a run of patches. Each container is copied once, when first written to."""

    __slots__ = ("_copies", "_lineages", "_writes", "document")

    def __init__(self, document: Json, lineages: Lineages | None = None) -> None:
        self.document, self._lineages = document, lineages
        self._copies: dict[int, Json] = {}
        self._writes: dict[int, list[Write]] = {}
        """For each of its copies that belongs to a lineage, what has been done to it."""

    def apply(self, patch: Iterable[Operation]) -> None:
        """Apply well-formed operations in turn. After PatchFailed the draft is of no use."""
        for operation in patch:
            op, path = operation["op"], operation["path"]
            if op in ("replace", "add"):
                self._put(path, operation["value"], insert=op == "add")
            elif op == "remove":
                self._remove(path)
            elif op != "test":
                self._transfer(operation["from"], path, keep=op == "copy")
            elif not equal(self._get(path), operation["value"]):
                raise PatchFailed(f"its test of {path or 'the whole state'} fails")

    def copied_members(self) -> int:
        """How much of the document is its own, and not shared with the one it started from."""
        return sum(map(len, self._copies.values()))

    def share(self) -> Json:
        """The document as it stands, which later patches will leave alone."""
        self._copies, self._writes = {}, {}
        return self.document

    def _get(self, path: str) -> Json:
        value = value_at(self.document, path)
        if value is MISSING:
            raise PatchFailed(f"there is nothing at {path}")
        return value

    def _transfer(self, source: str, path: str, *, keep: bool) -> None:
        value = self._get(source)
        if deeper_than(value, max(MAX_DEPTH - len(tokens(path)), 0)):
            raise PatchFailed(f"{path} would be nested more than {MAX_DEPTH} levels deep")
        if keep and _larger_than(value, MAX_COPIED):
            raise PatchFailed(f"it copies more than {MAX_COPIED:,} values at once")
        if keep:
            self.share()  # The value is about to stand in two places.
        elif path.startswith(f"{source}/"):
            raise PatchFailed(f"it moves {source} into itself")
        elif path == source:
            return
        else:
            self._remove(source)
        self._put(path, value, insert=True)

    def _put(self, path: str, value: Json, *, insert: bool) -> None:
        if not path:
            self.document = value
            return
        parent, token = self._parent(path)
        if type(parent) is dict and (insert or token in parent):
            parent[token] = value
            if self._writes:
                self._note(parent, setitem, token, value)
        elif not insert:
            if member(parent, token) is MISSING:
                raise PatchFailed(f"there is nothing at {path} to replace")
            self._write(parent, setitem, int(token), value)
        else:
            index = len(parent) if token == "-" else array_index(token)
            if index is None or index > len(parent):
                raise PatchFailed(f"{path} is no place in an array of {len(parent)}")
            self._write(parent, list.insert, index, value)

    def _remove(self, path: str) -> None:
        if not path:
            self.document = MISSING
            return
        parent, token = self._parent(path)
        if member(parent, token) is MISSING:
            raise PatchFailed(f"there is nothing at {path} to remove")
        self._write(parent, delitem, token if type(parent) is dict else int(token))

    def _write(self, own: Json, write: Callable[..., object], *arguments: Any) -> None:
        write(own, *arguments)
        self._note(own, write, *arguments)

    def _note(self, own: Json, write: Callable[..., object], *arguments: Any) -> None:
        if id(own) in self._writes:
            self._writes[id(own)].append((write, arguments))

    def _parent(self, path: str) -> tuple[Json, str]:
        """The draft's own copy of the container that holds `path`, and the last step."""
        steps = tokens(path)
        if len(steps) > MAX_DEPTH:
            raise PatchFailed(f"a path in it is more than {MAX_DEPTH} levels deep")
        parent, copies = self.document, self._copies
        if id(parent) not in copies:
            parent = self.document = self._copy(parent, path)
        for token in steps[:-1]:
            inner = parent.get(token) if type(parent) is dict else member(parent, token)
            if id(inner) not in copies:
                inner = self._copy(inner, path)
                parent[key := token if type(parent) is dict else int(token)] = inner
                if self._writes:
                    self._note(parent, setitem, key, inner)
            parent = inner
        return parent, steps[-1]

    def _copy(self, container: Json, path: str) -> Json:
        if type(container) is not dict and type(container) is not list:
            raise PatchFailed(f"there is no object or array to hold {path}")
        if self._lineages is None or len(container) < WIDE:
            copy = container.copy()
        else:
            copy, writes = self._lineages.copy(container)
            self._writes[id(copy)] = writes
        self._copies[id(copy)] = copy
        return copy


def _larger_than(value: Json, most: int) -> bool:
    pending = [value]
    while pending and most >= 0:
        if type(item := pending.pop()) in (dict, list):
            most -= len(item)
            pending.extend(item.values() if type(item) is dict else item)
    return most < 0
