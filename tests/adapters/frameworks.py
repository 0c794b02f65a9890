"""One agent on each of three frameworks. A driver holds a conversation, and takes it a turn on.

`FRAMEWORKS[name](url, tools, rec)` builds one. With `rec=None` it has no adapter. A tool that
raises TimeoutError gives the model an error to read, as its team would have arranged. Each
framework is imported only when it is used, as that takes seconds.
"""

import asyncio
import functools
import os

from tracestore import adapters

os.environ.update(
    LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_BANNER="1"
)
INSTRUCTIONS = "You trade for a small desk."


@functools.cache
def clients(url):
    """The server closes each connection, so a client can serve one event loop after another."""
    import openai

    plain = {"verify": False, "trust_env": False}
    settings = {"base_url": url, "api_key": "none", "max_retries": 0}
    return (
        openai.OpenAI(http_client=openai.DefaultHttpxClient(**plain), **settings),
        openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(**plain), **settings),
    )


class Driver:
    """`approve` names the tools that wait for a person. Options go to the adapter."""

    modes = ("sync", "async", "stream")

    def __init__(
        self, url, tools, rec, *, mode="async", model="scripted", approve=(), saved=None, **options
    ):
        self.mode, self.approve, self.options = mode, approve, options
        self.saved = saved
        """The conversation so far. Give it to another driver, to go on after a restart."""
        self.paused = False
        self.build(clients(url), model, tools, rec)

    def turn(self, text="Trade."):
        """Run until the model answers or waits for approval. `None` approves, and goes on."""
        return self.run_sync(text) if self.mode.startswith("sync") else asyncio.run(self.run(text))


class LangChain(Driver):
    modes = (*Driver.modes, "sync_stream")

    def build(self, both, model, tools, rec):
        from langchain.agents import create_agent, middleware
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver

        sync, waiting = both
        self.model = ChatOpenAI(
            model=model,
            api_key="none",
            base_url=str(sync.base_url),
            root_client=sync,
            client=sync.chat.completions,
            root_async_client=waiting,
            async_client=waiting.chat.completions,
        )
        layers = [middleware.HumanInTheLoopMiddleware(dict.fromkeys(self.approve, True))]
        layers = layers if self.approve else []
        layers += [adapters.langchain(rec, **self.options)] if rec else []
        self.saved = self.saved or InMemorySaver()
        self.config = {"configurable": {"thread_id": model}}
        self.agent = create_agent(
            self.model,
            [self._tool(tool) for tool in tools],
            system_prompt=INSTRUCTIONS,
            middleware=layers,
            checkpointer=self.saved,
        )

    def _tool(self, function):
        from langchain_core.tools import BaseTool, StructuredTool, ToolException

        if isinstance(function, BaseTool) or asyncio.iscoroutinefunction(function):
            return function
        return StructuredTool.from_function(
            _raising(function, ToolException), handle_tool_error=True
        )

    def _input(self, text):
        from langgraph.types import Command

        if text is not None:
            return {"messages": [{"role": "user", "content": text}]}
        waiting = self.agent.get_state(self.config).interrupts
        if not waiting:
            return None
        decisions = [{"type": "approve"} for _ in waiting[0].value["action_requests"]]
        return Command(resume={"decisions": decisions})

    def run_sync(self, text):
        if self.mode == "sync":
            return self._ended(self.agent.invoke(self._input(text), self.config))
        list(self.agent.stream(self._input(text), self.config, stream_mode="messages"))
        return self._ended(None)

    async def run(self, text):
        if self.mode == "async":
            return self._ended(await self.agent.ainvoke(self._input(text), self.config))
        async for _ in self.agent.astream(self._input(text), self.config, stream_mode="messages"):
            pass
        return self._ended(None)

    def _ended(self, values):
        if values is None:
            state = self.agent.get_state(self.config)
            values = state.values | ({"__interrupt__": True} if state.interrupts else {})
        self.paused, self.messages = "__interrupt__" in values, values["messages"]
        return None if self.paused else self.messages[-1].content

    def history(self):
        return str(self.messages)


class PydanticAI(Driver):
    modes = (*Driver.modes, "sync_stream")

    def build(self, both, model, tools, rec):
        from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider
        from pydantic_ai.toolsets import AbstractToolset

        self.agent = Agent(
            OpenAIChatModel(model, provider=OpenAIProvider(openai_client=both[1])),
            instructions=INSTRUCTIONS,
            tools=[
                Tool(_raising(f, ModelRetry), requires_approval=f.__name__ in self.approve)
                for f in tools
                if not isinstance(f, AbstractToolset)
            ],
            toolsets=[one for one in tools if isinstance(one, AbstractToolset)],
            output_type=[str, DeferredToolRequests],
            retries=5,
            capabilities=[adapters.pydantic_ai(rec, **self.options)] if rec else [],
        )

    def _arguments(self, text):
        from pydantic_ai import DeferredToolResults
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        history = ModelMessagesTypeAdapter.validate_json(self.saved or "[]")
        if text is not None:
            return {"user_prompt": text, "message_history": history}
        approvals = {call.tool_call_id: True for call in history[-1].tool_calls}
        results = DeferredToolResults(approvals=approvals)
        return {"message_history": history, "deferred_tool_results": results}

    def run_sync(self, text):
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        try:
            if self.mode == "sync":
                result = self.agent.run_sync(**self._arguments(text))
                return self._ended(result, result.output)
            with self.agent.run_stream_sync(**self._arguments(text)) as result:
                return self._ended(result, result.get_output())
        finally:
            asyncio.set_event_loop(None)
            loop.close()

    async def run(self, text):
        if self.mode == "async":
            result = await self.agent.run(**self._arguments(text))
            return self._ended(result, result.output)
        async with self.agent.run_stream(**self._arguments(text)) as result:
            return self._ended(result, await result.get_output())

    def _ended(self, result, output):
        self.saved, self.paused = result.all_messages_json(), not isinstance(output, str)
        return None if self.paused else output

    def history(self):
        return self.saved.decode()


class OpenAIAgents(Driver):
    def build(self, both, model, tools, rec):
        from agents import Agent, OpenAIChatCompletionsModel, function_tool
        from agents.mcp import MCPServer

        def told(context, error):
            if not isinstance(error, TimeoutError):
                raise error
            return str(error)

        self.agent = Agent(
            name="trader",
            instructions=INSTRUCTIONS,
            model=OpenAIChatCompletionsModel(model, both[1]),
            tools=[
                function_tool(
                    f, needs_approval=f.__name__ in self.approve, failure_error_function=told
                )
                for f in tools
                if not isinstance(f, MCPServer)
            ],
            mcp_servers=[one for one in tools if isinstance(one, MCPServer)],
        )
        if rec:
            self.agent = adapters.openai_agents(rec, self.agent, **self.options)

    async def _input(self, text):
        from agents import RunState

        if text is not None:
            return [*(self.saved or []), {"role": "user", "content": text}]
        state = await RunState.from_string(self.agent, self.saved)
        for waiting in state.get_interruptions():
            state.approve(waiting)
        return state

    def run_sync(self, text):
        from agents import Runner

        return self._ended(
            Runner.run_sync(self.agent, asyncio.run(self._input(text)), max_turns=50)
        )

    async def run(self, text):
        from agents import Runner

        if self.mode == "async":
            return self._ended(await Runner.run(self.agent, await self._input(text), max_turns=50))
        result = Runner.run_streamed(self.agent, await self._input(text), max_turns=50)
        async for _ in result.stream_events():
            pass
        return self._ended(result)

    def _ended(self, result):
        self.paused = bool(result.interruptions)
        self.saved = result.to_state().to_string() if self.paused else result.to_input_list()
        return result.final_output

    def history(self):
        return str(self.saved)


def _raising(function, kind):
    """`function`, with its timeouts raised as the error that a framework shows to the model."""
    if asyncio.iscoroutinefunction(function):
        return function

    @functools.wraps(function)
    def tool(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        except TimeoutError as error:
            raise kind(str(error)) from None

    return tool


FRAMEWORKS = {"langchain": LangChain, "pydantic_ai": PydanticAI, "openai_agents": OpenAIAgents}
EVERY_WAY = [(name, mode) for name, driver in FRAMEWORKS.items() for mode in driver.modes]
