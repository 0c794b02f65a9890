"""What part an imported span plays in its trace, as told by the `meta` of its first record."""

import re
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from tracestore.replay.values.codec import Json, loads

Part: TypeAlias = Literal["agent", "named_agent", "step", "tool", "model"]
"""A `step` is a chain, a turn or a workflow. A `named_agent` is an agent by its name alone."""

_STEPS = {
    "gen_ai.operation.name": (
        "invoke_workflow",
        "invoke_graph",
        "invoke_swarm",
        "agent_step",
        "execute_event_loop_cycle",
        "embeddings",
        "rerank",
    ),
    "openinference.span.kind": ("chain",),
    "traceloop.span.kind": ("workflow", "task"),
    "langfuse.observation.type": ("chain",),
    "langsmith.span.kind": ("chain",),
    "ai.operationId": ("ai.embed", "ai.embedmany", "ai.rerank"),
    "sdk_span_type": ("turn",),
}
"""The values, in lower case, that mark a decision's span as no agent's."""
_AGENTS: dict[str, tuple[str, ...]] = {
    "gen_ai.operation.name": ("invoke_agent",),
    "openinference.span.kind": ("agent",),
    "traceloop.span.kind": ("agent",),
}
"""These outweigh the others, as a span may follow two conventions."""
_MCP = ("mcp.method.name", "rpc.method")
_BY_NAME = "instrumentation.langchain", "instrumentation-langchain"
"""OpenInference calls every LangChain run an agent that has the word in its name."""
_GRAPH_NODE = re.compile(r'"langgraph_node": ?"([^"]*)"').search
_READ = (*_STEPS, *_MCP, "metadata")

_Marks: Any = msgspec.defstruct(
    "_Marks",
    [
        (f"mark{number}", Any, msgspec.field(default=None, name=name))
        for number, name in enumerate(_READ)
    ],
)
_Meta: Any = msgspec.defstruct(
    "_Meta",
    [
        *((name, str, "") for name in ("span_id", "parent_span_id", "ancestor_span_id")),
        *((name, str, "") for name in ("name", "scope")),
        ("is_decision", bool, False),
        ("dropped_attributes", int, 0),
        ("attributes", _Marks, msgspec.field(default_factory=_Marks)),
    ],
)
_Body: Any = msgspec.defstruct("_Body", [("meta", _Meta, msgspec.field(default_factory=_Meta))])
_decode = msgspec.json.Decoder(_Body).decode


class SpanRole(NamedTuple):
    span_id: str
    parent_id: str
    """The nearest span above that is known. It need not have a record."""
    direct_parent_id: str
    part: Part
    """What it is if it is a decision's span."""
    name: str
    is_graph_node: bool
    """It has the name of the LangGraph node that it runs in."""
    is_mcp: bool
    is_decision: bool
    """The user said so."""
    dropped_attributes: int


def is_step(attributes: dict[str, Json]) -> bool:
    """Whether a decision's span with these attributes is a chain's, and not an agent's."""

    def has(marks: dict[str, tuple[str, ...]]) -> bool:
        return any(str(attributes.get(name)).lower() in values for name, values in marks.items())

    return has(_STEPS) and not has(_AGENTS)


def role_in(body: bytes) -> SpanRole | None:
    """Reads only the few members of `meta` that it needs. None if the record is no span's."""
    try:
        try:
            meta = _decode(body).meta
        except (ValueError, RecursionError):
            meta = msgspec.convert(loads(body), _Body).meta  # Slower, but it reads half an emoji.
    except msgspec.ValidationError:
        return None
    marks = dict(zip(_READ, msgspec.structs.astuple(meta.attributes), strict=True))
    by_name = "openinference" in meta.scope and meta.scope.endswith(_BY_NAME)
    node = _GRAPH_NODE(str(marks["metadata"])) if by_name else None
    return SpanRole(
        meta.span_id,
        meta.ancestor_span_id or meta.parent_span_id,
        meta.parent_span_id,
        "step" if is_step(marks) else "named_agent" if by_name else "agent",
        meta.name,
        node is not None and node[1] == meta.name,
        any(map(marks.get, _MCP)),
        meta.is_decision,
        meta.dropped_attributes,
    )


def role_meta(meta: dict[str, Json], kind: str) -> dict[str, Json]:
    """No more of a span's `meta` than gives the same role. It is what an erasure leaves."""
    if "span_id" not in meta:
        return {}
    names = (*_Meta.__struct_fields__, "trace_id")
    kept = {name: meta[name] for name in names if name in meta and name != "attributes"}
    if kind != "decision":
        kept.pop("name", None)
    attributes = meta.get("attributes")
    if type(attributes) is dict:
        marks = {name: attributes[name] for name in (*_STEPS, *_MCP) if name in attributes}
        if node := _GRAPH_NODE(str(attributes.get("metadata"))):
            marks["metadata"] = node[0]
        kept["attributes"] = marks
    return kept
