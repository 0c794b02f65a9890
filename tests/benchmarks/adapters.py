"""What an adapter adds to a run, beside its framework's OpenInference instrumentor.

The same conversations are run bare, with the adapter, and with the instrumentor, in turn. The model
is the scripted server. Times are the process's CPU time, so they include our writer's thread and
leave out the wait for a durable order. The calls of the feed of fills are taken off. The
instrumentor's spans are only kept in memory, where our records are stored.
"""

import gc
import statistics
import time
from contextlib import contextmanager, nullcontext

from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.adapters.broker import Broker
from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import ScriptedServer, call
from tests.adapters.trading import Trading, order, positions, risk
from tests.benchmarks.measure import Figure

TURNS = 6


def turn(broker):
    """Three model calls, three reads and an order."""
    qty = 5 if broker.venue.positions["ACME"] < 70 else -5
    yield [positions(), call("get_quote", symbol="ACME"), risk(qty)]
    yield order(qty)


@contextmanager
def instrumented(framework):
    # By default a span keeps 128 attributes, and so only the end of a prompt.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    spans = InMemorySpanExporter()
    if framework == "pydantic_ai":
        from openinference.instrumentation.pydantic_ai import OpenInferenceSpanProcessor
        from pydantic_ai import Agent, InstrumentationSettings

        provider.add_span_processor(OpenInferenceSpanProcessor())
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
        undo = lambda: Agent.instrument_all(False)  # noqa: E731
    elif framework == "langchain":
        from openinference.instrumentation.langchain import LangChainInstrumentor

        LangChainInstrumentor().instrument(tracer_provider=provider)
        undo = LangChainInstrumentor().uninstrument
    else:
        from agents import set_tracing_disabled
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

        # This takes the place of the SDK's own exporter, so nothing is sent anywhere.
        OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
        set_tracing_disabled(False)

        def undo():
            set_tracing_disabled(True)
            OpenAIAgentsInstrumentor().uninstrument()

    provider.add_span_processor(SimpleSpanProcessor(spans))
    try:
        yield
    finally:
        undo()
    assert len(spans.get_finished_spans()) >= 7 * TURNS


@contextmanager
def own_garbage():
    """A full collection over three frameworks costs several turns, and falls on any way by chance.

    So what exists already is set aside, and each way pays only to collect its own objects.
    """
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def conversation(server, path, framework, way):
    """The CPU seconds of a turn."""
    broker, desk = Broker(), None
    if way in ("watching", "enforcing"):
        desk = Trading(server, path, framework, broker=broker, enforce=way == "enforcing").start()
    agent = FRAMEWORKS[framework](server.url, broker.tools(), desk and desk.rec)
    with instrumented(framework) if way == "instrumentor" else nullcontext(), own_garbage():
        start, feeding = time.process_time(), 0
        for _ in range(TURNS):
            server.play(turn(broker))
            agent.turn()
            feeding -= time.thread_time()
            broker.fill()
            feeding += time.thread_time()
        assert desk is None or desk.rec.flush()
        took = time.process_time() - start - feeding
    assert len(broker.sent) == TURNS
    server.reset()
    if desk:
        desk.rec.close()
    return took / TURNS


def overheads(server, work, framework, rounds):
    ways = ["bare", "watching", "enforcing", "instrumentor"]
    times = {way: [] for way in ways}
    for round in range(rounds + 1):
        for way in ways[round % 4 :] + ways[: round % 4]:
            path = work / f"{framework}-{way}-{round}.db"
            times[way].append(conversation(server, path, framework, way))
    bare, *others = (times[way][1:] for way in ways)
    added = [statistics.median(a - b for a, b in zip(own, bare, strict=True)) for own in others]
    for way, ours in zip(ways[1:3], added, strict=False):
        detail = (
            f"{ours * 1e3:.1f} ms against {added[2] * 1e3:.1f} ms, "
            f"on a bare turn of {statistics.median(bare) * 1e3:.0f} ms"
        )
        yield Figure(f"{framework}, {way}: added time", ours / added[2], at_most=1, detail=detail)


def growth(work, turns):
    """One conversation, through Pydantic AI with a model in this process, as that is quickest."""
    import json

    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from tracestore import Store, adapters, to_json

    def model(messages, info):
        said = next(script, None)
        calls = [said] if isinstance(said, dict) else said or []
        parts = [ToolCallPart(one["name"], one["arguments"]) for one in calls]
        return ModelResponse(parts or [TextPart("Done.")])

    desk, history = Trading(None, work / "long.db", "pydantic_ai", enforce=True).start(), []
    recording = [adapters.pydantic_ai(desk.rec)]
    agent = Agent(FunctionModel(model), tools=desk.broker.tools(), capabilities=recording)
    for _ in range(turns):
        script = turn(desk.broker)
        history = agent.run_sync("Trade.", message_history=history).all_messages()
        desk.broker.fill()
    desk.rec.close()
    assert len(desk.broker.sent) == turns
    sizes = []
    with Store(desk.path) as store:
        for record in store.records():
            sizes += [0] * (getattr(record, "phase", None) == "opened" or not sizes)
            sizes[-1] += len(json.dumps(json.loads(to_json(record))))
    tenth = max(turns // 10, 1)
    early, late = statistics.mean(sizes[2 : 2 + tenth]), statistics.mean(sizes[-tenth:])
    detail = f"{late:,.0f} against {early:,.0f} bytes"
    yield Figure("a late turn against an early one", late / early, at_most=1.1, detail=detail)
    stored = sum(file.stat().st_size for file in work.glob("long.db*")) / 1e6
    yield Figure(f"the store after {turns} turns", stored, "MB", at_most=10 * turns / 300)


def run(work, scale):
    with ScriptedServer() as server:
        for framework in FRAMEWORKS:
            yield from overheads(server, work, framework, max(round(20 * scale), 3))
    yield from growth(work, max(round(300 * scale), 20))
