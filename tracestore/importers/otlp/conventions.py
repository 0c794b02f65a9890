"""What each instrumentation calls things. To cover another, add its names here.

In every table the first entry that a span has wins.
"""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["tool", "model", "decision"]
Marks: TypeAlias = dict[str, tuple[str, ...]]
"""Attributes, each with the values that mark a span."""


def _values(*, tool: str = "", model: str = "", decision: str = "") -> dict[str, Kind]:
    groups: dict[Kind, str] = {"tool": tool, "model": model, "decision": decision}
    return {word.lower(): kind for kind, words in groups.items() for word in words.split()}


_VERCEL = _values(
    tool="ai.toolCall",
    model="""ai.generateText.doGenerate ai.streamText.doStream ai.generateObject.doGenerate
        ai.streamObject.doStream ai.embed.doEmbed ai.embedMany.doEmbed ai.rerank.doRerank""",
    decision="""ai.generateText ai.streamText ai.generateObject ai.streamObject ai.embed
        ai.embedMany ai.rerank""",
)

ON_ANY_SPAN = (
    "agent",
    "thread",
    "decision_id",
    "decision_span_id",
    "snapshot_version",
    "mandate_version",
)
"""Our own attributes that say nothing of a span's kind, as a processor may copy them to all."""

KIND_BY_VALUE: dict[str, dict[str, Kind]] = {
    "tracestore.kind": _values(tool="tool", model="model", decision="decision"),
    "ai.operationId": _VERCEL,
    "gen_ai.operation.name": _values(
        tool="execute_tool",
        model="""chat text_completion generate_content embeddings
            chat.completions chat.streaming_completions text.completions""",
        decision="""invoke_agent invoke_workflow
            agent_step execute_event_loop_cycle invoke_graph invoke_swarm""",
    ),
    "openinference.span.kind": _values(
        tool="TOOL", model="LLM EMBEDDING RERANKER", decision="AGENT CHAIN"
    ),
    "traceloop.span.kind": _values(tool="tool", decision="agent workflow task"),
    "llm.request.type": _values(model="chat completion embedding rerank"),
    "operation.name": _VERCEL,
    "langfuse.observation.type": _values(
        tool="tool", model="generation embedding", decision="agent chain"
    ),
    "langsmith.span.kind": _values(tool="tool", model="llm embedding", decision="chain"),
}
"""Attributes that state a span's kind, by the first word of their value in lower case."""

KIND_BY_OPENING: dict[str, dict[str, Kind]] = {
    "logfire.msg_template": {
        "Function: {name}": "tool",
        "Responses API": "model",
        "Chat completion with ": "model",
        "Agent run: ": "decision",
        "Turn {turn} for agent ": "decision",
    },
}
"""Attributes that tell a span's kind by how their value starts: Logfire's, for OpenAI Agents."""

MCP_CALLS: Marks = {"mcp.method.name": ("tools/call",), "rpc.method": ("tools/call",)}
"""What marks a call of a tool through MCP. Listing the tools and the like are no calls."""

KIND_BY_PRESENCE: dict[str, Kind] = {
    "tracestore.action": "decision",
    "tracestore.uses": "decision",
    "tracestore.tool": "tool",
    "ai.toolCall.name": "tool",
    "gen_ai.tool.name": "tool",
    "pydantic_ai.all_messages": "decision",
    "all_messages_events": "decision",
    # A requested model proves nothing: agent spans and wrappers around the real call name it too.
    "gen_ai.response.model": "model",
    "gen_ai.completion": "model",
    "gen_ai.completion.0.content": "model",
    "gen_ai.prompt.0.content": "model",
}
"""Attributes that give away the kind of a span that states none."""

PLACEHOLDERS: Marks = {"logfire.span_type": ("pending_span",)}
"""What marks a stand-in for a span that is still running, and will be sent under another id."""

NO_CALLS: Marks = {
    "langsmith.span.kind": ("prompt", "parser", "retriever"),
    "gen_ai.tool.name": ("(merged tools)",),
    "tool.name": ("(merged tools)",),
}
"""What marks a span that has the attributes of a call and is none."""

STREAM_END = "logfire.msg_template", "streaming response from "
"""An attribute and how it starts, on the log line that holds the reply of a streamed call."""

BATCHED_OPERATIONS = ("embeddings", "rerank")
"""Operations whose span may enclose one span of the same operation for each real request."""

NAMES: dict[Kind, tuple[str, ...]] = {
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"),
    "model": (
        "gen_ai.request.model",
        "llm.model_name",
        "ai.model.id",
        "embedding.model_name",
        "reranker.model_name",
        "langfuse.observation.model.name",
        "gen_ai.response.model",
    ),
}
"""The name of the tool or model. Failing these, it is the span's."""

# A name that ends in a dot stands for a list that was flattened, as in `gen_ai.prompt.0.role`.
# A pair is a span event and its attribute.
Place: TypeAlias = str | tuple[str, str]

DETAILS = "gen_ai.client.inference.operation.details"

INPUTS: dict[Kind, tuple[Place, ...]] = {
    "tool": (
        "gen_ai.tool.call.arguments",
        "input.value",
        "traceloop.entity.input",
        "ai.toolCall.args",
        "ai.toolCall.input",
        "gcp.vertex.agent.tool_call_args",
        "tool_arguments",
        "gen_ai.tool.input",
        "langfuse.observation.input",
        "gen_ai.input.messages",
        "gen_ai.prompt",
        ("gen_ai.tool.message", "content"),
        (DETAILS, "gen_ai.input.messages"),
    ),
    "model": (
        "gen_ai.input.messages",
        "input.value",
        "ai.prompt.messages",
        "ai.prompt",
        "ai.values",
        "gen_ai.prompt",
        "gcp.vertex.agent.llm_request",
        "langfuse.observation.input",
        "gen_ai.prompt.",
        "llm.input_messages.",
        "llm.prompts.",
        (DETAILS, "gen_ai.input.messages"),
        ("gen_ai.content.prompt", "gen_ai.prompt"),
    ),
}

OUTPUTS: dict[Kind, tuple[Place, ...]] = {
    "tool": (
        "gen_ai.tool.call.result",
        "output.value",
        "traceloop.entity.output",
        "ai.toolCall.result",
        "ai.toolCall.output",
        "gcp.vertex.agent.tool_response",
        "tool_response",
        "gen_ai.tool.output",
        "langfuse.observation.output",
        "gen_ai.output.messages",
        "gen_ai.completion",
        ("gen_ai.choice", "message"),
        (DETAILS, "gen_ai.output.messages"),
    ),
    "model": (
        "gen_ai.output.messages",
        "output.value",
        "ai.response.toolCalls",
        "ai.response.object",
        "ai.response.text",
        "ai.result.toolCalls",
        "ai.result.object",
        "ai.result.text",
        "ai.embeddings",
        "gen_ai.completion",
        "gcp.vertex.agent.llm_response",
        "langfuse.observation.output",
        "gen_ai.completion.",
        "llm.output_messages.",
        "llm.completions.",
        (DETAILS, "gen_ai.output.messages"),
        ("gen_ai.content.completion", "gen_ai.completion"),
        ("gen_ai.choice", "message"),
    ),
}

LOGFIRE_INPUTS: dict[Kind, tuple[Place, ...]] = {
    "tool": ("input", "request"),
    "model": ("raw_input", "input", "request_data"),
}
LOGFIRE_OUTPUTS: dict[Kind, tuple[Place, ...]] = {
    "tool": ("output", "response"),
    "model": ("response", "output", "response_data"),
}
"""Names that are so plain that they are read only on Logfire's spans, and only as a last resort."""

ALWAYS_JSON = frozenset(
    {
        "ai.toolCall.args",
        "ai.toolCall.input",
        "ai.toolCall.result",
        "ai.toolCall.output",
        "traceloop.entity.input",
        "traceloop.entity.output",
    }
)
"""Where `42` and `"yes"` are JSON too. Elsewhere only an object or an array is taken as JSON."""
