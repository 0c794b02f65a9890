"""The model of an OpenAI Agents run, with each of its calls translated."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any

from agents import FunctionTool, Model, ModelResponse, Usage
from openai.types import responses

from tracestore.adapters import messages
from tracestore.adapters.messages import Message, Prompt
from tracestore.adapters.model_calls import ModelCall
from tracestore.adapters.runs import AgentRun

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools")
_ENDINGS = ("response.completed", "response.incomplete")


class RecordedModel(Model):
    def __init__(self, model: Model, run: AgentRun) -> None:
        self._model, self._run = model, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def get_default_model_settings(self) -> Any:
        return self._model.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._model.get_retry_advice(request)

    def _get_request_settings(self, *args: Any, **kwargs: Any) -> Any:
        return self._model._get_request_settings(*args, **kwargs)

    async def close(self) -> None:
        await self._model.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        self._run.close()
        await self._model._cleanup_on_run_end(owner)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        async with self._call(args, kwargs) as call:
            if call.instead is not None:
                return ModelResponse(_replayed(call.instead), Usage(), None)
            args, kwargs = _marked(args, kwargs, call)
            response = await self._model.get_response(*args, **kwargs)
            _heard(call, response, response.response_id, kwargs)
            return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with self._call(args, kwargs) as call:
            if call.instead is not None:
                whole = responses.Response.model_construct(id="", output=_replayed(call.instead))
                yield responses.ResponseCompletedEvent.model_construct(
                    type="response.completed", response=whole, sequence_number=0
                )
                return
            args, kwargs = _marked(args, kwargs, call)
            events: Any = self._model.stream_response(*args, **kwargs)
            async with aclosing(events) if hasattr(events, "aclose") else nullcontext():
                async for event in events:
                    if getattr(event, "type", None) in _ENDINGS:
                        _heard(call, event.response, event.response.id, kwargs)
                    yield event

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> ModelCall:
        given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        return ModelCall(self._run, partial(self._prompt, given), ends_run=False)

    def _prompt(self, given: dict[str, Any]) -> Prompt:
        name, items = getattr(self._model, "model", None), given["input"]
        prompt = Prompt(name if isinstance(name, str) else type(self._model).__name__, [])
        if given["system_instructions"]:
            prompt.messages.append({"role": "system", "content": given["system_instructions"]})
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        _translate(items, prompt)
        prompt.tools = [
            {"name": t.name, "description": t.description, "parameters": t.params_json_schema}
            for t in given["tools"]
            if isinstance(t, FunctionTool)
        ]
        prompt.hosted = [t.name for t in given["tools"] if not isinstance(t, FunctionTool)]
        prompt.follows = given.get("conversation_id") or given.get("previous_response_id")
        return prompt


def _translate(items: Sequence[Any], prompt: Prompt) -> None:
    """A reply is several items, which become one message."""
    for at, item in enumerate(items):
        item = item if isinstance(item, dict) else item.model_dump(exclude_none=True)
        kind = item.get("type", "message")
        if kind == "function_call_output":
            prompt.results.append(at)
            prompt.messages.append(messages.tool_result(item["call_id"], item["output"]))
        elif kind == "message" and item["role"] != "assistant":
            prompt.messages.append({"role": item["role"], "content": item["content"]})
        else:
            if not prompt.messages or prompt.messages[-1]["role"] != "assistant":
                prompt.messages.append(messages.assistant(None, []))
            _add_to_reply(prompt.messages[-1], kind, item)


def _add_to_reply(reply: Message, kind: str, item: dict[str, Any]) -> None:
    if kind == "function_call":
        asked = messages.tool_call(item["call_id"], item["name"], item["arguments"])
        reply.setdefault("tool_calls", []).append(asked)
        return
    new = _as_parts(item["content"]) if kind == "message" else [item]
    content = [*_as_parts(reply["content"]), *new]
    plain = all(part.get("type") == "output_text" for part in content)
    reply["content"] = "".join(part["text"] for part in content) or None if plain else content


def _as_parts(content: Any) -> list[Any]:
    return [{"type": "output_text", "text": content}] if isinstance(content, str) else content or []


def _marked(args: Any, kwargs: dict[str, Any], call: ModelCall) -> tuple[Any, dict[str, Any]]:
    if not call.marks:
        return args, kwargs
    items = list(kwargs["input"] if "input" in kwargs else args[1])
    for at, mark in call.marks:
        items[at] = {
            **items[at],
            "output": messages.marked(items[at]["output"], mark, "input_text"),
        }
    if "input" in kwargs:
        return args, kwargs | {"input": items}
    return (args[0], items, *args[2:]), kwargs


def _heard(call: ModelCall, response: Any, id: str | None, kwargs: dict[str, Any]) -> None:
    with call.guard():
        said, usage = Prompt("", []), response.usage
        _translate(response.output, said)
        reply = said.messages[-1] if said.messages else messages.assistant(None, [])
        used, made = (usage.input_tokens, usage.output_tokens) if usage else (None, None)
        call.replied(reply, used, made, held_as=kwargs.get("conversation_id") or id)


def _replayed(reply: Message) -> list[Any]:
    items: list[Any] = []
    if text := messages.text_of(reply):
        content = responses.ResponseOutputText(type="output_text", text=text, annotations=[])
        items.append(
            responses.ResponseOutputMessage(
                id="", type="message", role="assistant", status="completed", content=[content]
            )
        )
    for one in reply.get("tool_calls", ()):
        arguments = messages.as_text(one["arguments"])
        items.append(
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=one["id"], name=one["name"], arguments=arguments
            )
        )
    return items
