"""LangChain's middleware hooks, translated."""

import threading
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from tracestore.adapters import messages
from tracestore.adapters.langchain_replies import replayed
from tracestore.adapters.messages import Message, Prompt, Returned
from tracestore.adapters.model_calls import ModelCall
from tracestore.adapters.runs import AgentRun
from tracestore.adapters.tool_calls import Stop, ToolCall
from tracestore.adapters.watch import Watch

_ROLES = {"human": "user", "ai": "assistant"}
_INVALID_ARGUMENTS = "Error invoking tool '"
_MOST_SCHEMAS = 1000


class Recording(AgentMiddleware[Any, Any, Any]):
    """It has no hooks around a run, as each would add a step to the graph and to its stream."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._lock = watch, threading.Lock()
        self._runs = weakref.WeakKeyDictionary[Any, dict[str, AgentRun]]()
        self._schemas: dict[int, tuple[BaseTool, Message]] = {}

    @property
    def name(self) -> str:
        return "tracestore"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with self._model_call(request) as call:
            if call.instead is not None:
                return replayed(request, call.instead)
            return _heard(call, handler(_marked(request, call)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        async with self._model_call(request) as call:
            if call.instead is not None:
                return replayed(request, call.instead)
            return _heard(call, await handler(_marked(request, call)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        with self._tool_call(request) as call:
            if call.instead is not None:
                return _tool_message(request, call.instead)
            return call.returned(handler(request), partial(_result, request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async with self._tool_call(request) as call:
            if call.instead is not None:
                return _tool_message(request, call.instead)
            return call.returned(await handler(request), partial(_result, request))

    def _model_call(self, request: ModelRequest[Any]) -> ModelCall:
        return ModelCall(self._run(request.runtime), partial(self._prompt, request))

    def _tool_call(self, request: ToolCallRequest) -> ToolCall:
        def describe() -> Message:
            asked, tool = request.tool_call, request.tool
            properties = self._schema(tool)["parameters"] if tool else None
            arguments = messages.with_defaults(asked["args"], properties)
            return messages.tool_call(asked["id"], asked["name"], arguments)

        def history() -> list[Message]:
            state = request.state
            held = (
                state.get("messages")
                if isinstance(state, dict)
                else getattr(state, "messages", state)
            )
            return [_message(one) for one in held or () if isinstance(one, BaseMessage)]

        def offered() -> list[str]:
            return [tool.name for tool in request.runtime.tools]

        run, name = self._run(request.runtime), request.tool_call["name"]
        return ToolCall(run, name, describe, _stop, history, offered if request.tool else None)

    def _run(self, runtime: Any) -> AgentRun:
        """A graph makes a stream writer for each run, and lets it go when that run is over."""
        with self._lock, self._watch.guard("tell one run from another"):
            within = get_config()["configurable"].get("checkpoint_ns", "").rpartition("|")[0]
            runs = self._runs.setdefault(writer := runtime.stream_writer, {})
            if within not in runs or runs[within].over:
                run = runs[within] = AgentRun(self._watch)
                weakref.finalize(writer, self._watch.memory.endings.append, run.close)
            return runs[within]
        return AgentRun(self._watch)

    def _prompt(self, request: ModelRequest[Any]) -> Prompt:
        model, system = request.model, [request.system_message] if request.system_message else []
        name = getattr(model, "model_name", None) or getattr(model, "model", None)
        given = [one for one in request.tools if isinstance(one, dict)]
        info = request.runtime.execution_info
        return Prompt(
            name if isinstance(name, str) else type(model).__name__,
            [_message(message) for message in (*system, *request.messages)],
            [one if isinstance(one, dict) else self._schema(one) for one in request.tools],
            hosted=[str(one["type"]) for one in given if one.get("type", "function") != "function"],
            conversation=(info and info.thread_id) or None,
            results=[at for at, one in enumerate(request.messages) if isinstance(one, ToolMessage)],
        )

    def _schema(self, tool: BaseTool) -> Message:
        """Kept, as LangChain takes a millisecond to work out a tool's arguments."""
        if (known := self._schemas.get(id(tool))) is None:
            if len(self._schemas) >= _MOST_SCHEMAS:
                self._schemas.clear()
            schema = {"name": tool.name, "description": tool.description, "parameters": tool.args}
            known = self._schemas[id(tool)] = tool, schema
        return known[1]


def _message(message: BaseMessage) -> Message:
    if isinstance(message, ToolMessage):
        failed = message.status == "error"
        return messages.tool_result(message.tool_call_id, message.content, failed=failed)
    if isinstance(message, AIMessage):
        asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        calls = [messages.tool_call(one["id"], one["name"], one["args"]) for one in asked]
        return messages.assistant(message.content, calls)
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    return {"role": role, "content": message.content}


def _marked(request: ModelRequest[Any], call: ModelCall) -> ModelRequest[Any]:
    if not call.marks:
        return request
    sent = list(request.messages)
    for at, mark in call.marks:
        sent[at] = sent[at].model_copy(update={"content": messages.marked(sent[at].content, mark)})
    return request.override(messages=sent)


def _heard(call: ModelCall, response: ModelResponse[Any]) -> ModelResponse[Any]:
    with call.guard():
        said = next(one for one in response.result if isinstance(one, AIMessage))
        usage: Any = said.usage_metadata or {}
        reply = _message(said)
        call.replied(reply, usage.get("input_tokens"), usage.get("output_tokens"))
        # A tool that is asked for beside the structured response still runs, and may be an order.
        if response.structured_response is not None and len(said.tool_calls) <= 1:
            call.run.answered = True
    if call.run.answered:
        call.run.returned()
    return response


def _result(request: ToolCallRequest, result: Any) -> Returned:
    """A tool may give its message inside a command that updates the graph's state."""
    found = result if isinstance(result, list) else [result]
    for command in [one for one in found if isinstance(one, Command)]:
        update = command.update
        found = [*found, *(update.get("messages", ()) if isinstance(update, dict) else ())]
    for message in found:
        if isinstance(message, ToolMessage) and message.tool_call_id == request.tool_call["id"]:
            failed = message.status == "error"
            invalid = request.tool is None or message.text.startswith(_INVALID_ARGUMENTS)
            return Returned(messages.as_data(message.content), failed, failed and invalid)
    return Returned(None)


def _tool_message(request: ToolCallRequest, result: Returned) -> ToolMessage:
    return ToolMessage(
        messages.as_text(result.output),
        name=request.tool_call["name"],
        tool_call_id=request.tool_call["id"],
        status="error" if result.failed else "success",
    )


def _stop(error: BaseException) -> Stop:
    return "paused" if isinstance(error, GraphBubbleUp) else "failed"
