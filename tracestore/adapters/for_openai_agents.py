"""An OpenAI Agents `Agent`, copied so that its tools and its model are recorded.

The SDK's hooks can only observe, and it chooses a run's model from the run's own settings. So this
wraps the one function that makes that choice, which leaves every other agent as it was.
"""

import copy
import functools
from contextvars import ContextVar
from typing import Any, ClassVar

from agents import Agent, FunctionTool, Handoff, ModelBehaviorError, RunContextWrapper, Tool
from agents.mcp._compat import result_is_error
from agents.run_internal import run_loop
from agents.run_internal.agent_tool_configuration import _current_run
from agents.tool import _get_function_tool_invoke_context
from agents.tool_context import ToolContext

from tracestore.adapters import messages
from tracestore.adapters.messages import Message, Returned
from tracestore.adapters.openai_agents_model import RecordedModel
from tracestore.adapters.runs import AgentRun
from tracestore.adapters.tool_calls import Stop, ToolCall
from tracestore.adapters.watch import Watch
from tracestore.replay.errors import TracestoreError

_mcp_errors: ContextVar[list[bool] | None] = ContextVar("tracestore_mcp_errors", default=None)
"""Where a server says that its result was an error, which the SDK does not pass on."""


class _Recorded(Agent[Any]):
    """The recorder is on the class, so that `clone` keeps it."""

    tracestore_watch: ClassVar[Watch]

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools, watch = await super().get_all_tools(run_context), self.tracestore_watch
        for server in self.mcp_servers:
            _report_errors(server)
        names = [one.name for one in tools]
        return [_tool(watch, one, names) if isinstance(one, FunctionTool) else one for one in tools]


def recorded(watch: Watch, agent: Any, copies: dict[int, Any] | None = None) -> Any:
    """`copies` holds the agents that are done, as handoffs may lead in a circle."""
    if not isinstance(agent, Agent):
        raise TracestoreError(f"Expected an `agents.Agent`, not a {type(agent).__name__}.")
    copies = {} if copies is None else copies
    if getattr(agent, "tracestore_watch", watch).core is not watch.core:
        raise TracestoreError(f"{agent.name} already has another recorder. Pass the original.")
    if isinstance(agent, _Recorded) or id(agent) in copies:
        return copies.get(id(agent), (agent, agent))[1]
    base, ours = type(agent), copy.copy(agent)
    bases = (_Recorded,) if base is Agent else (_Recorded, base)
    ours.__class__ = type(base.__name__, bases, {"tracestore_watch": watch})
    copies[id(agent)] = agent, ours
    ours.tools = list(agent.tools)
    ours.handoffs = [_handoff(watch, one, copies) for one in agent.handoffs]
    return ours


def _handoff(watch: Watch, handoff: Any, copies: dict[int, Any]) -> Any:
    if not isinstance(handoff, Handoff):
        return recorded(watch, handoff, copies)

    async def invoke(context: RunContextWrapper[Any], arguments: str) -> Any:
        return recorded(watch, await handoff.on_invoke_handoff(context, arguments), copies)

    ours = copy.copy(handoff)
    ours.on_invoke_handoff = invoke
    if (reference := handoff._agent_ref) and (target := reference()):
        ours._agent_ref = type(reference)(recorded(watch, target, copies))
    return ours


def _run(watch: Watch) -> AgentRun:
    """The SDK has an object for each run, which its model calls and its tools all see."""
    if (owner := _current_run.get()) is None:
        return AgentRun(watch)
    runs: dict[object, AgentRun] = vars(owner).setdefault("tracestore_runs", {})
    return runs.get(watch.core) or runs.setdefault(watch.core, AgentRun(watch))


def _tool(watch: Watch, tool: FunctionTool, offered: list[str]) -> FunctionTool:
    """A copy that is recorded beneath the SDK's own layers, which turn errors into plain text."""
    ours = object.__new__(type(tool))
    vars(ours).update(vars(tool))
    holder: Any = ours
    name = "on_invoke_tool"
    while inner := {"_invoke", "_invoke_tool_impl"} & _sdk_members(getattr(holder, name)):
        setattr(holder, name, layer := copy.copy(getattr(holder, name)))
        holder, name = layer, inner.pop()
    original, bare = getattr(holder, name), holder is ours

    async def invoke(context: ToolContext[Any], input: str) -> Any:
        def describe() -> Message:
            asked = messages.tool_call(context.tool_call_id, tool.name, input)
            properties = tool.params_json_schema.get("properties")
            return asked | {"arguments": messages.with_defaults(asked["arguments"], properties)}

        async with ToolCall(_run(watch), tool.name, describe, _stop, offered=offered.copy) as call:
            if call.instead is not None:
                return messages.as_python(call.instead.output)
            token = _mcp_errors.set(errors := list[bool]())
            try:
                given = _get_function_tool_invoke_context(tool, context) if bare else context
                result = await original(given, input)
            finally:
                _mcp_errors.reset(token)
            failed = tool._mcp_tool_binding is not None and any(errors[-1:])
            return call.returned(result, lambda output: Returned(output, failed))

    vars(invoke).update({} if bare else getattr(original, "__dict__", {}))
    setattr(holder, name, invoke)
    return ours


def _sdk_members(invoker: object) -> set[str]:
    is_sdk = type(invoker).__module__.startswith("agents.")
    return set(getattr(invoker, "__dict__", ())) if is_sdk else set()


def _report_errors(server: Any) -> None:
    if getattr(original := server.call_tool, "tracestore_reports", False):
        return

    @functools.wraps(original)
    async def call_tool(*args: Any, **kwargs: Any) -> Any:
        result = await original(*args, **kwargs)
        if (errors := _mcp_errors.get()) is not None:
            errors.append(bool(result_is_error(result)))
        return result

    vars(call_tool)["tracestore_reports"] = True
    server.call_tool = call_tool


def _stop(error: BaseException) -> Stop:
    invalid = isinstance(error, ModelBehaviorError) and str(error).startswith("Invalid JSON input")
    return "unsent" if invalid else "failed"


def _wrap_model_choice() -> None:
    choose = vars(run_loop)["get_model"]

    @functools.wraps(choose)
    def get_model(agent: Agent[Any], *args: Any, **kwargs: Any) -> Any:
        model = choose(agent, *args, **kwargs)
        if isinstance(agent, _Recorded):
            return RecordedModel(model, _run(agent.tracestore_watch))
        return model

    vars(run_loop)["get_model"] = get_model


_wrap_model_choice()
