"""The README's agent, in a tool loop of a few lines, with a model that follows a script."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from tracestore.adapters import messages
from tracestore.adapters.messages import Message, Prompt, Returned
from tracestore.adapters.model_calls import ModelCall
from tracestore.adapters.runs import AgentRun
from tracestore.adapters.tool_calls import ToolCall
from tracestore.adapters.watch import Watch
from tracestore.recorder.recorder import Recorder

DESK = {
    "ledger": ["/positions/*"],
    "tools": {
        "get_positions": {"shows": {"/*": "/positions/*"}},
        "place_order": {"effects": {"/positions/{symbol}": "{qty}"}, "order_id": "/order_id"},
    },
}
LIMIT = 100

_Script = Generator[tuple[str, dict[str, Any]], Any, None]


def trade(store: str, agent: str, *, enforce: bool) -> list[int]:
    """Run the agent once, and give the sizes of the orders that reached its broker."""
    held, sent = {"ACME": 60}, list[int]()
    with Recorder(store, agent=agent, desk=DESK, enforce=enforce) as rec:
        limits = [{"path": "/positions/*", "max": LIMIT}]
        rec.state({"positions": held, "mandate": {"version": 1, "limits": limits}})

        def fill(qty: int, **ids: Any) -> None:
            held["ACME"] += qty
            rec.fill(effects={"/positions/ACME": qty}, **ids)

        def place_order(symbol: str, qty: int) -> dict[str, str]:
            sent.append(qty)
            fill(qty, order_id="O-1", fill_id="F-2")
            return {"order_id": "O-1"}

        def model() -> _Script:
            """It buys up to the limit, and starts again if it is told that it could not."""
            room = LIMIT - (yield "get_positions", {})["ACME"]
            fill(30, fill_id="F-1")
            if isinstance((yield "place_order", {"symbol": "ACME", "qty": room}), str):
                room = LIMIT - (yield "get_positions", {})["ACME"]
                yield "place_order", {"symbol": "ACME", "qty": room}

        _loop(rec, model(), {"get_positions": held.copy, "place_order": place_order})
    return sent


def _loop(rec: Recorder, model: _Script, tools: dict[str, Callable[..., Any]]) -> None:
    run, result = AgentRun(Watch(rec, mark_stale=False)), None
    history: list[Message] = [{"role": "user", "content": "Fill our limit in ACME."}]
    while True:
        with ModelCall(run, partial(Prompt, "scripted", list(history))) as thinking:
            try:
                asked = messages.tool_call(f"call_{len(history) // 2 + 1}", *model.send(result))
            except StopIteration:
                thinking.replied(messages.assistant("Done.", []))
                break
            thinking.replied(reply := messages.assistant(None, [asked]))
        with ToolCall(run, asked["name"], asked.copy, lambda error: "failed") as call:
            work = partial(tools[asked["name"]], **asked["arguments"])
            result = call.instead.output if call.instead else call.returned(work(), Returned)
        history += [reply, messages.tool_result(asked["id"], messages.as_text(result))]
    run.returned()
