"""An agent's spans by the GenAI conventions, a broker's export, and `reconstruct` on both."""

import json
import tomllib
from io import BytesIO
from itertools import count

from tests.importers.otlp.building import AGENT, lines, request, span
from tests.replay.desk.example import TEXT
from tests.support import at
from tracestore import Store

OPENING = {
    "positions": {"ACME": 60},
    "market": {},
    "mandate": {"version": 1, "limits": [{"path": "/positions/*", "min": -100, "max": 100}]},
}
REBUILT = "desk-1-rebuilt"
TOML = f"""{TEXT}
[fills]
at = "transaction_time"
id = "id"
order_id = "order_id"
side = "side"
effects = {{ "/positions/{{symbol}}" = "{{qty}}" }}
"""


def written(*, needs=True):
    desk = tomllib.loads(TOML)
    if not needs:
        del desk["tools"]["place_order"]["needs"]
    return desk


def positions(**held):
    return "get_positions", {}, {"positions": held}


def risk(symbol="ACME"):
    return "risk_check", {"symbol": symbol}, {"ok": True}


def order(id, qty, symbol="ACME"):
    return "place_order", {"symbol": symbol, "qty": qty}, {"order_id": id}


def export(*fills):
    """Each fill is its second, its id, its order's id and its size, and then perhaps a symbol."""
    rows = ["transaction_time,id,order_id,side,symbol,qty"]
    for second, id, order_id, qty, *symbol in fills:
        side, time = "buy" if qty > 0 else "sell", second if isinstance(second, str) else at(second)
        rows.append(f"{time},{id},{order_id},{side},{symbol[0] if symbol else 'ACME'},{abs(qty)}")
    return BytesIO("\n".join(rows).encode())


class Spans:
    """In a turn that starts at second 0, the model replies at 4, 14 and so on. Tools take 6 s."""

    def __init__(self, *, prompts=True, call_id=None):
        self.spans, self.messages, self._numbers = [], [], count(1)
        self._prompts, self._call_id = prompts, call_id

    def turn(self, second, *replies):
        """Each reply is a list of calls: a tool, its arguments and its output, or an exception."""
        run = next(self._numbers)
        self.spans.append(span(run, AGENT, second, second + 10 * len(replies) + 5))
        self.messages.append({"role": "user", "parts": [{"type": "text", "content": "Trade."}]})
        for calls in [*replies, []]:
            self._reply(run, second, calls)
            second += 10
        return self

    def forget(self):
        self.messages = []
        return self

    def _reply(self, run, second, calls):
        ids = [self._call_id or f"call_{next(self._numbers)}" for _ in calls]
        parts = [
            {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
            for id, (name, arguments, _) in zip(ids, calls, strict=True)
        ]
        said = {"role": "assistant", "parts": parts or [{"type": "text", "content": "Done."}]}
        content = {"input.messages": self.messages, "output.messages": [said]}
        self._span(run, second, 4, "chat", content if self._prompts else {})
        self.messages.append(said)
        for id, (name, arguments, output) in zip(ids, calls, strict=True):
            content, status = {"tool.name": name, "tool.call.id": id}, {}
            content["tool.call.arguments"] = arguments
            if isinstance(output, Exception):
                status = {"code": 2, "message": (output := str(output))}
            else:
                content["tool.call.result"] = output
            self._span(run, second + 4, 6, "execute_tool", content, status=status)
            result = {"type": "tool_call_response", "id": id, "response": output}
            self.messages.append({"role": "tool", "parts": [result]})

    def _span(self, run, start, took, operation, content, **more):
        attributes = {
            f"gen_ai.{name}": value if isinstance(value, str) else json.dumps(value)
            for name, value in {"operation.name": operation, **content}.items()
            if value is not None
        }
        self.spans.append(span(next(self._numbers), attributes, start, start + took, run, **more))

    def data(self):
        return lines(request(*self.spans))

    def rebuilt(self, *fills, **options):
        return Rebuilt(self.data(), export(*fills), **options)


class Rebuilt:
    def __init__(self, spans, fills, *, desk=None, state=OPENING, **options):
        self.store = Store(":memory:")
        self.store.ingest(BytesIO(spans), format="auto", agent="desk-1")
        given = {"desk": desk or written(), "fills": fills, "state": state}
        self.result = self.store.reconstruct("desk-1", **given, **options)
        self.report = self.store.audit(REBUILT)
        self.unchecked = {one.code: one.reason for one in self.report.unchecked}
        self.errors = sorted(
            (one.record_id, one.code)
            for one in self.report.findings
            if one.severity == "error" and one.record_id == one.incident
        )
        assert set(self.result.unchecked) <= set(self.report.unchecked)

    @property
    def state(self):
        return self.store.state(REBUILT).state
