"""Pydantic AI's capability hooks, translated."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, exceptions
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from tracestore.adapters import messages
from tracestore.adapters.messages import Message, Prompt, Returned
from tracestore.adapters.model_calls import ModelCall
from tracestore.adapters.runs import AgentRun
from tracestore.adapters.tool_calls import Stop, ToolCall
from tracestore.adapters.watch import Watch


@dataclass
class Recording(AbstractCapability[Any]):
    """The agent holds one with no `run`, and each run gets a copy of its own."""

    watch: Watch
    run: AgentRun | None = field(default=None, repr=False)
    conversation: str | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """A live recorder cannot be written into an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Recording":
        return replace(self, run=AgentRun(self.watch), conversation=ctx.conversation_id)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        run = self.run or AgentRun(self.watch)
        try:
            result = await handler()
        except BaseException as error:
            run.raised(error)
            raise
        if isinstance(result.output, DeferredToolRequests):
            run.end("the run paused")
        run.returned()
        return result

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _RecordedModel(model, self.run, self.conversation) if self.run else None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Any,
    ) -> Any:
        def describe() -> Message:
            """The arguments as the schema names them, which is not so for a lone model."""
            properties = tool_def.parameters_json_schema.get("properties", {})
            valid = {name: value for name, value in args.items() if name in properties}
            arguments = messages.with_defaults(call.args_as_dict() | valid, properties)
            return messages.tool_call(call.tool_call_id, call.tool_name, arguments)

        run = self.run or AgentRun(self.watch)
        async with ToolCall(
            run, call.tool_name, describe, _stop, offered=lambda: ctx.tools
        ) as ours:
            if ours.instead is None:
                return ours.returned(await handler(args), _result)
        if ours.instead.failed:
            raise exceptions.ToolFailed(messages.as_text(ours.instead.output))
        return messages.as_python(ours.instead.output)


class _RecordedModel(WrapperModel):
    def __init__(self, wrapped: Model, run: AgentRun, conversation: str | None) -> None:
        super().__init__(wrapped)
        self._run, self._conversation = run, conversation

    async def request(
        self,
        messages: list[parts.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> parts.ModelResponse:
        async with self._call(messages, model_request_parameters) as call:
            if call.instead is not None:
                return replayed(call.instead, self.model_name)
            sent = _marked(messages, call)
            response = await super().request(sent, model_settings, model_request_parameters)
            _heard(call, response)
            return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[parts.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        parameters = model_request_parameters
        async with self._call(messages, parameters) as call:
            if call.instead is not None:
                whole = replayed(call.instead, self.model_name)
                yield CompletedStreamedResponse(
                    whole, model_request_parameters=parameters, replay_events=True
                )
                return
            sent = _marked(messages, call)
            opened = super().request_stream(sent, model_settings, parameters, run_context)
            async with opened as stream:
                yield stream
            with call.guard():
                _heard(call, stream.get())

    def _call(self, history: list[parts.ModelMessage], asked: ModelRequestParameters) -> ModelCall:
        return ModelCall(self._run, partial(self._prompt, history, asked), ends_run=False)

    def _prompt(self, history: list[parts.ModelMessage], asked: ModelRequestParameters) -> Prompt:
        prompt = Prompt(self.model_name, [], conversation=self._conversation)
        if instructions := [part.content for part in asked.instruction_parts or ()]:
            prompt.messages.append({"role": "system", "content": "\n\n".join(instructions)})
        for at, message in enumerate(history):
            if isinstance(message, parts.ModelResponse):
                prompt.messages.append(_reply(message))
            else:
                prompt.messages += _requests(message, at, prompt.results)
        prompt.tools = [
            {"name": t.name, "description": t.description, "parameters": t.parameters_json_schema}
            for t in (*asked.function_tools, *asked.output_tools)
        ]
        prompt.hosted = [tool.kind for tool in asked.native_tools]
        return prompt


def _requests(message: parts.ModelRequest, at: int, results: list[Any]) -> Iterator[Message]:
    for place, part in enumerate(message.parts):
        if isinstance(part, parts.ToolReturnPart):
            results.append((at, place))
            failed = part.outcome != "success"
            yield messages.tool_result(part.tool_call_id, part.model_response_str(), failed=failed)
        elif (content := getattr(part, "content", None)) is not None:
            role = "system" if isinstance(part, parts.SystemPromptPart) else "user"
            yield {"role": role, "content": content}


def _reply(response: parts.ModelResponse) -> Message:
    calls, content = [], []
    for part in response.parts:
        if isinstance(part, parts.ToolCallPart):
            calls.append(messages.tool_call(part.tool_call_id, part.tool_name, part.args))
        else:
            said = getattr(part, "content", None) or getattr(part, "args", None)
            content.append({"type": part.part_kind, "text": said})
    if all(part["type"] == "text" for part in content):
        return messages.assistant("".join(part["text"] or "" for part in content), calls)
    return messages.assistant(content, calls)


def _marked(history: list[parts.ModelMessage], call: ModelCall) -> list[parts.ModelMessage]:
    sent: list[Any] = list(history) if call.marks else history
    for (at, place), mark in call.marks:
        own = list(sent[at].parts)
        text, files = messages.marked(own[place].model_response_str(), mark), own[place].files
        own[place] = replace(own[place], content=[text, *files] if files else text)
        sent[at] = replace(sent[at], parts=own)
    return sent


def _heard(call: ModelCall, response: parts.ModelResponse) -> None:
    with call.guard():
        call.replied(_reply(response), response.usage.input_tokens, response.usage.output_tokens)


def replayed(reply: Message, model: str | None) -> parts.ModelResponse:
    text = messages.text_of(reply)
    said: list[parts.ModelResponsePart] = [parts.TextPart(text)] if text else []
    for one in reply.get("tool_calls", ()):
        said.append(parts.ToolCallPart(one["name"], messages.as_text(one["arguments"]), one["id"]))
    return parts.ModelResponse(said, model_name=model)


def _result(result: Any) -> Returned:
    return Returned(result.return_value if isinstance(result, parts.ToolReturn) else result)


def _stop(error: BaseException) -> Stop:
    """A call that is deferred is carried out elsewhere, so its order may go out."""
    return "paused" if isinstance(error, exceptions.ApprovalRequired) else "failed"
