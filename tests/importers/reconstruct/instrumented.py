"""Agents with no tracestore code in them, each under its framework's usual instrumentor."""

import csv
import io
import time
from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.adapters.broker import Broker
from tests.adapters.frameworks import FRAMEWORKS
from tests.importers.reconstruct.spans import Rebuilt
from tests.simulator.venue import FILLS
from tracestore.replay.values.times import format_time, from_micros


@contextmanager
def _langchain(provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        yield
    finally:
        LangChainInstrumentor().uninstrument()


@contextmanager
def _pydantic_ai(provider):
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    try:
        yield
    finally:
        Agent.instrument_all(False)


@contextmanager
def _openai_agents(provider):
    """The SDK's own exporter is taken out before tracing is turned on, so nothing is sent."""
    import agents
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    agents.set_trace_processors([])
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    agents.set_tracing_disabled(False)
    try:
        yield
    finally:
        agents.set_tracing_disabled(True)
        OpenAIAgentsInstrumentor().uninstrument()
        agents.set_trace_processors([])


_INSTRUMENTORS = {
    "langchain": _langchain,
    "pydantic_ai": _pydantic_ai,
    "openai_agents": _openai_agents,
}


class Traced:
    """Plays the part of `Trading`, and leaves only spans and an export. Use it in a `with`."""

    def __init__(self, server, framework, mode="async"):
        self.server, self.framework, self.mode = server, framework, mode
        self.broker, self.results, self._fills = Broker(), [], []
        self.broker.venue.connect(self._report)
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(resource=Resource({"service.name": "trader"}))
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._instrumented = _INSTRUMENTORS[framework](provider)

    def __enter__(self):
        self._instrumented.__enter__()
        return self

    def __exit__(self, *exc_info):
        self._instrumented.__exit__(*exc_info)

    def _report(self, report):
        if report.status in FILLS:
            self._fills.append((time.time_ns(), report))

    def agent(self, script=None, **options):
        if script is not None:
            self.server.play(script)
        driver = FRAMEWORKS[self.framework]
        return driver(self.server.url, self.broker.tools(), None, mode=self.mode, **options)

    def spans(self):
        return encode_spans(self._exporter.get_finished_spans())

    def export(self, *, ahead=0, whole_seconds=False):
        """The fills, the latest first, by a clock that is `ahead` by so many seconds."""
        rows = csv.writer(text := io.StringIO())
        rows.writerow(["transaction_time", "id", "order_id", "side", "symbol", "qty"])
        for nanos, fill in reversed(self._fills):
            at = from_micros(nanos // 1000 + round(ahead * 10**6))
            when = format_time(at.replace(microsecond=0) if whole_seconds else at)
            side = "BOT" if fill.quantity > 0 else "SLD"
            rows.writerow(
                [when, fill.fill_id, fill.order_id, side, fill.symbol, abs(fill.quantity)]
            )
        return io.BytesIO(text.getvalue().encode())

    def rebuilt(self, desk, **clock):
        return Rebuilt(self.spans().SerializeToString(), self.export(**clock), desk=desk)
