"""Two instrumentors often report one call. The span that the history keeps may be bare."""

from collections.abc import Iterable
from typing import TypeVar

from tracestore.replay.history.fold import History
from tracestore.replay.records.models import Request, Response

_Side = TypeVar("_Side", Request, Response)


class Twins:
    """The spans of calls, among the records `ids`, that the history leaves out."""

    def __init__(self, history: History, ids: Iterable[str]) -> None:
        self._history = history
        self._left_out = {id for id in ids if id not in history.facts}
        self._inside: dict[str, Request] = {}
        for id in sorted(self._left_out):
            if id.endswith(":request") and isinstance(request := history.record(id), Request):
                self._inside.setdefault(_request_above(request), request)

    def fullest(self, request: Request, side: _Side) -> _Side:
        """`side`, which is `request` or its response, or else a twin that has the payload."""
        if not self._left_out or _has_payload(side):
            return side
        step = "request" if side is request else "response"
        twins, inner = [_request_above(request)], request
        while (inner := self._inside.get(inner.id, request)) is not request:
            twins.insert(-1, inner.id)
        for id in (twin.removesuffix("request") + step for twin in twins):
            twin = self._history.record(id) if id in self._left_out else None
            if isinstance(twin, type(side)) and _has_payload(twin):
                return twin
        return side


def _request_above(request: Request) -> str:
    meta = request.meta or {}
    parent = meta.get("ancestor_span_id") or meta.get("parent_span_id")
    return f"{meta.get('trace_id')}:{parent}:request"


def _has_payload(side: Request | Response) -> bool:
    return (side.input if isinstance(side, Request) else side.output) is not None
