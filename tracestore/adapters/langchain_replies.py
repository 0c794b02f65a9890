"""A stand-in's reply, as LangChain would have given it on from the model."""

from typing import Any

from langchain.agents import factory
from langchain.agents import structured_output as output
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from tracestore.adapters import messages
from tracestore.adapters.messages import Message


def replayed(request: ModelRequest[Any], reply: Message) -> ModelResponse[Any]:
    """The reply, with the structured response that it holds if one was asked for."""
    calls = [
        {"id": one["id"], "name": one["name"], "args": messages.as_python(one["arguments"])}
        for one in reply.get("tool_calls", ())
    ]
    broken = [one | {"error": None} for one in calls if not isinstance(one["args"], dict)]
    calls = [one for one in calls if isinstance(one["args"], dict)]
    said = AIMessage(reply.get("content") or "", tool_calls=calls, invalid_tool_calls=broken)
    strategy = request.response_format
    if isinstance(strategy, output.AutoStrategy):
        return _either_way(said, strategy.schema)
    if isinstance(strategy, output.ToolStrategy):
        return _by_tool(said, strategy)
    return ModelResponse([said], _in_text(said, strategy) if strategy and not calls else None)


def _either_way(said: AIMessage, schema: Any) -> ModelResponse[Any]:
    """The reply shows which way its model was asked. One that had a tool for it may just talk."""
    if said.tool_calls:
        return _by_tool(said, output.ToolStrategy(schema))
    try:
        return ModelResponse([said], _in_text(said, output.ProviderStrategy(schema)))
    except ValueError:
        return ModelResponse([said])


def _in_text(said: AIMessage, strategy: output.ProviderStrategy[Any]) -> Any:
    return output.ProviderStrategyBinding.from_schema_spec(strategy.schema_spec).parse(said)


def _by_tool(said: AIMessage, strategy: output.ToolStrategy[Any]) -> ModelResponse[Any]:
    """One that is invalid, or is given twice, goes back to the model if the agent says so."""
    specs = {spec.name: spec for spec in strategy.schema_specs}
    if not (given := [one for one in said.tool_calls if one["name"] in specs]):
        return ModelResponse([said])
    try:
        value = _parsed(said, given, specs)
        text = strategy.tool_message_content or f"Returning structured response: {value}"
    except output.StructuredOutputError as error:
        value = None
        retries, text = factory._handle_structured_output_error(error, strategy)  # noqa: SLF001
        if not retries:
            raise
    answers = [ToolMessage(text, tool_call_id=one["id"], name=one["name"]) for one in given]
    return ModelResponse([said, *answers], value)


def _parsed(said: AIMessage, given: list[ToolCall], specs: dict[str, Any]) -> Any:
    if len(given) > 1:
        raise output.MultipleStructuredOutputsError([one["name"] for one in given], said)
    name, arguments = given[0]["name"], given[0]["args"]
    try:
        return output.OutputToolBinding.from_schema_spec(specs[name]).parse(arguments)
    except ValueError as error:
        raise output.StructuredOutputValidationError(name, error, said) from error
