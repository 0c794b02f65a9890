"""What recording costs an agent, beside the OpenTelemetry SDK, and its memory over a long run."""

import asyncio
import json
import sys
import time
from statistics import median, quantiles

from tests.benchmarks.measure import Figure, process
from tracestore import Recorder

ROUNDS = 9
CALLS_PER_DECISION = 4
DEPENDS_ON = ["/portfolio/S1"]


def desk():
    names = [f"S{number}" for number in range(50)]
    return {
        "portfolio": dict.fromkeys(names, 10),
        "market": dict.fromkeys(names, 101.25),
        "mandate": {"version": 1, "limits": [{"path": "/portfolio/*", "min": 0, "max": 10**9}]},
    }


def payloads(rows):
    question = {"question": "Is there room for 5 more units of S1?", "asset": "S1", "quantity": 5}
    quotes = [{"venue": f"V{n}", "bid": 101.2 + n, "ask": 101.3 + n, "lot": 1} for n in range(rows)]
    return question, {"fits": True, "note": None, "quotes": quotes}


def tracer_writing_to(file):
    """The SDK with its batch processor, which like the recorder keeps all that it is given."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class ToFile(SpanExporter):
        def export(self, spans):
            file.write(encode_spans(spans).SerializeToString())
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(ToFile(), max_queue_size=100_000))
    return provider


def against_spans(work, rows, decisions):
    """Each way to record a call takes turns with two spans. Only the caller's CPU time counts."""
    question, result = payloads(rows)

    def tool(question):
        return result

    async def async_tool(question):
        return result

    async def spans(d):
        with tracer.start_as_current_span("request") as span:
            span.set_attributes({"tool.name": "tool", "input.value": json.dumps(question)})
        with tracer.start_as_current_span("response") as span:
            span.set_attributes({"tool.name": "tool", "output.value": json.dumps(tool(question))})

    async def deliver(d):
        d.request("tool", question, depends_on=DEPENDS_ON).deliver(tool(question))

    async def ask_sync(d):
        d.ask_sync(tool, question, depends_on=DEPENDS_ON)

    async def ask(d):
        await d.ask(async_tool, question, depends_on=DEPENDS_ON, timeout=25)

    async def ask_in_thread(d):
        await d.ask(tool, question, depends_on=DEPENDS_ON, timeout=25)

    async def cost(way):
        spent = 0
        for _ in range(decisions):
            with rec.decision() as d:
                start = time.thread_time()
                for _ in range(CALLS_PER_DECISION):
                    await way(d)
                spent += time.thread_time() - start
        assert rec.flush(60) and provider.force_flush()
        return spent / decisions / CALLS_PER_DECISION * 1e6

    ways = {
        "two spans": spans,
        "request and deliver": deliver,
        "ask_sync": ask_sync,
        "ask, async tool with a timeout": ask,
        "ask, plain tool, with the start of its thread": ask_in_thread,
    }
    with open(work / "spans", "wb") as file, Recorder(work / f"calls-{rows}.db", "desk") as rec:
        provider = tracer_writing_to(file)
        tracer = provider.get_tracer("benchmark")
        rec.state(desk())
        rounds = [{n: asyncio.run(cost(way)) for n, way in ways.items()} for _ in range(ROUNDS)]
        provider.shutdown()
    size, theirs = len(json.dumps([question, result])), median(r["two spans"] for r in rounds)
    for name in list(ways)[1:]:
        yield Figure(
            f"{name}, {size:,} bytes, against two OpenTelemetry spans",
            median(one[name] / one["two spans"] for one in rounds),
            at_most=None if ways[name] is ask_in_thread else 1,
            detail=f"{median(one[name] for one in rounds):.0f} us against {theirs:.0f} us",
        )


def latencies(work, count):
    """Wall-clock time, with the writer at work beside the caller."""
    took = {"set": [], "commit": []}
    with Recorder(work / "latency.db", "desk", volatile=["/market"]) as rec:
        rec.state(desk())
        for number in range(count):
            for tick in range(10):
                start = time.perf_counter()
                rec.set(f"/market/S{tick}", 100 + number / 8)
                took["set"].append(time.perf_counter() - start)
            with rec.decision() as d:
                d.ask_sync(bool, "room?", depends_on=DEPENDS_ON)
                start = time.perf_counter()
                commit = d.commit_sync("buy", effects={"/portfolio/S1": 1})
                took["commit"].append(time.perf_counter() - start)
                assert commit.durable and not commit.findings
    for name, times in took.items():
        yield Figure(f"{name}, median", median(times) * 1e6, "us")
        yield Figure(f"{name}, 99th percentile", quantiles(times, n=100)[98] * 1e6, "us")


def trade(path, records):
    """A loop of twenty records a turn, with a late answer, an inbox and a fill in each."""
    question, result = payloads(3)
    with Recorder(path, "desk", volatile=["/market"], ledger=["/portfolio/*"]) as rec:
        rec.state(desk())
        for number in range(records // 20):
            for tick in range(11):
                rec.set(f"/market/S{tick}", 100 + number / 8)
            with rec.decision(expires_in=30) as d:
                d.context(*d.inbox(), d.ask_sync(lambda _: result, question, depends_on=DEPENDS_ON))
                slow = d.request("slow", question)
                d.exclude(slow.time_out())
                commit = d.commit_sync("buy", effects={"/portfolio/S1": 1})
            slow.deliver(result)
            rec.fill(commit.id, fill_id=number)


def memory(work, records):
    def peak(count):
        command = sys.executable, "-m", __name__, work / f"long-{count}.db", count
        return process(*command).megabytes

    short, long = peak(records // 4), peak(records)
    yield Figure(f"peak memory over {records:,} records", long, "MB")
    detail = f"{short:.0f} MB over {records // 4:,}"
    yield Figure("that against a quarter as many", long / short, at_most=1.2, detail=detail)


def run(work, scale):
    for rows in (3, 200):
        yield from against_spans(work, rows, max(int(250 * scale), 20))
    yield from latencies(work, max(int(2000 * scale), 100))
    yield from memory(work, int(1_000_000 * scale))


if __name__ == "__main__":
    trade(sys.argv[1], int(sys.argv[2]))
