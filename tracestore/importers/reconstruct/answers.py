"""What the stored answers claim. All are known in advance, so fills can be placed by them."""

from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter

from tracestore.importers.reconstruct.calls import MOST_COMPARED, Call
from tracestore.importers.reconstruct.stored import StoredCalls
from tracestore.importers.transcripts.messages import Data, as_object
from tracestore.replay.desk.claims import claims_of
from tracestore.replay.desk.model import Desk
from tracestore.replay.values.amounts import ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import matches, tokens
from tracestore.replay.values.times import from_micros


class Answers:
    def __init__(self, stored: StoredCalls, desk: Desk) -> None:
        self._stored, self._desk = stored, desk
        self._showing = [call for call in stored.calls.values() if call.tool and call.tool.shows]
        self._started: set[Call] = set()
        self.claims = lru_cache(maxsize=4 * MOST_COMPARED)(self._claims)

    def _claims(self, call: Call) -> list[Data]:
        if call.tool is None or not call.tool.is_evidence or call.failed or call.end is None:
            return []
        answer = as_object(call.arguments), self._stored.output(call), from_micros(call.end)
        return claims_of(self._desk, call.tool, *answer)

    def holdings(self, call: Call) -> Iterator[tuple[str, Decimal]]:
        """The amounts that the call's answer shows in the ledger."""
        for pointer, value in self._shown(call):
            if self._desk.is_holding(pointer) and (number := amount(value)) is not None:
                yield pointer, number

    def others(self, call: Call) -> dict[str, Json]:
        """The values that it shows outside the ledger."""
        return {at: value for at, value in self._shown(call) if not self._desk.is_holding(at)}

    def start(self, call: Call) -> None:
        self._started.add(call)

    def next_showing(self, pointer: str, since: int, until: int) -> tuple[Call, Decimal] | None:
        """The first call, of those yet to start in this span of time, that shows a holding."""
        first = bisect_left(self._showing, since, key=attrgetter("start"))
        for call in self._showing[first : first + MOST_COMPARED]:
            if call.start > until:
                break
            if call not in self._started:
                if (number := dict(self.holdings(call)).get(pointer)) is not None:
                    return call, number
                if any(matches(pattern, pointer, None) for pattern in self._patterns(call)):
                    return call, ZERO
        return None

    def _patterns(self, call: Call) -> Iterator[str]:
        """Where a name that the answer leaves out is shown as 0."""
        return (one["shows"] for one in self.claims(call) if "*" in tokens(one.get("shows", "")))

    def _shown(self, call: Call) -> Iterator[tuple[str, Json]]:
        for claim in self.claims(call):
            if "shows" in claim and "*" not in tokens(claim["shows"]):
                yield claim["shows"], claim["value"]
