"""What recording costs an agent, beside the OpenTelemetry SDK, and its memory over a long run."""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median, quantiles

from tests.benchmarks.measure import Figure, process
from tests.databases import running_server, server_programs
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


class Ways:
    """One call with the same payloads, recorded in each way."""

    def __init__(self, tracer, rows):
        self.tracer = tracer
        self.question, self.result = payloads(rows)

    def tool(self, question):
        return self.result

    async def ready_tool(self, question):
        return self.result

    async def waiting_tool(self, question):
        await asyncio.sleep(0)
        return self.result

    def span(self, name, value):
        with self.tracer.start_as_current_span(name) as span:
            span.set_attributes({"tool.name": "tool", f"{name}.value": json.dumps(value)})

    async def spans(self, d):
        self.span("input", self.question)
        self.span("output", self.tool(self.question))

    async def spans_with_timeout(self, d):
        self.span("input", self.question)
        self.span("output", await asyncio.wait_for(self.waiting_tool(self.question), 25))

    async def spans_with_thread(self, d):
        self.span("input", self.question)
        self.span("output", await asyncio.wait_for(asyncio.to_thread(self.tool, self.question), 25))

    async def deliver(self, d):
        d.request("tool", self.question, depends_on=DEPENDS_ON).deliver(self.tool(self.question))

    async def ask_sync(self, d):
        d.ask_sync(self.tool, self.question, depends_on=DEPENDS_ON)

    async def ask_ready(self, d):
        await d.ask(self.ready_tool, self.question, depends_on=DEPENDS_ON, timeout=25)

    async def ask_waiting(self, d):
        await d.ask(self.waiting_tool, self.question, depends_on=DEPENDS_ON, timeout=25)

    async def ask_plain(self, d):
        await d.ask(self.tool, self.question, depends_on=DEPENDS_ON, timeout=25)


# Where the tool makes the caller wait, the spans go around the same wait. The CPU time is that of
# the caller's thread, so it would miss a response that a tool's own thread records.
PAIRS = [
    ("request and deliver", "deliver", "spans", "CPU"),
    ("ask_sync", "ask_sync", "spans", "CPU"),
    ("ask, async tool that is ready", "ask_ready", "spans", "CPU"),
    ("ask, async tool that waits", "ask_waiting", "spans_with_timeout", "CPU"),
    ("ask, plain tool in a thread", "ask_plain", "spans_with_thread", "wall"),
]


def against_spans(work, rows, decisions):
    """The ways take turns, and each ratio is the median over the rounds."""

    async def cost(name):
        way, cpu, wall = getattr(ways, name), 0, 0
        for _ in range(decisions):
            with rec.decision() as d:
                cpu, wall = cpu - time.thread_time(), wall - time.perf_counter()
                for _ in range(CALLS_PER_DECISION):
                    await way(d)
                cpu, wall = cpu + time.thread_time(), wall + time.perf_counter()
        assert rec.flush(60) and provider.force_flush()
        calls = decisions * CALLS_PER_DECISION
        return {"CPU": cpu / calls * 1e6, "wall": wall / calls * 1e6}

    names = dict.fromkeys(name for _, *pair, _ in PAIRS for name in pair)
    with open(work / "spans", "wb") as file, Recorder(work / f"calls-{rows}.db", "desk") as rec:
        provider = tracer_writing_to(file)
        ways = Ways(provider.get_tracer("benchmark"), rows)
        rec.state(desk())
        rounds = [{name: asyncio.run(cost(name)) for name in names} for _ in range(ROUNDS)]
        provider.shutdown()
    size = len(json.dumps(payloads(rows)))
    for title, ours, theirs, clock in PAIRS:
        times = [median(one[name][clock] for one in rounds) for name in (ours, theirs)]
        wall = median(one[ours]["wall"] / one[theirs]["wall"] for one in rounds)
        yield Figure(
            f"{title}, {size:,} bytes, against two OpenTelemetry spans",
            median(one[ours][clock] / one[theirs][clock] for one in rounds),
            at_most=1,
            detail=f"{clock} {times[0]:.0f} us against {times[1]:.0f} us; wall ratio {wall:.2f}",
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


def commit_rate(target, threads, seconds, shared):
    """Durable commits a second. The threads use one recorder, or else each has its own."""

    def commit_until_the_end(rec):
        done = 0
        while time.perf_counter() < end:
            with rec.decision() as d:
                done += d.commit_sync("buy", effects={"/portfolio/S1": 1}, timeout=60).durable
        return done

    with ExitStack() as stack, ThreadPoolExecutor(threads) as pool:
        agents = [f"desk-{number}" for number in range(1 if shared else threads)]
        recorders = [stack.enter_context(Recorder(target, agent)) for agent in agents]
        for rec in recorders:
            rec.state(desk())
            assert rec.flush(60)
        start = time.perf_counter()
        end = start + seconds
        done = sum(pool.map(commit_until_the_end, recorders * (threads if shared else 1)))
        return done / (time.perf_counter() - start)


def shared_commits(name, target, seconds):
    """One thread and eight take turns, and each ratio is the median over the rounds."""
    ways = {"one": (1, True), "one recorder": (8, True), "8 recorders": (8, False)}
    rounds = [
        {way: commit_rate(target, count, seconds, shared) for way, (count, shared) in ways.items()}
        for _ in range(5)
    ]
    for way in list(ways)[1:]:
        many, one = (median(rates[which] for rates in rounds) for which in (way, "one"))
        yield Figure(
            f"durable commits on {name}, 8 threads on {way}, against one thread",
            median(rates[way] / rates["one"] for rates in rounds),
            at_least=2,
            detail=f"{many:,.0f} a second against {one:,.0f}",
        )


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
    yield from shared_commits("SQLite", work / "commits.db", max(scale, 0.3))
    if server_programs():
        with running_server() as server:
            yield from shared_commits("PostgreSQL", server.new_database(), max(scale, 0.3))
    yield from memory(work, int(1_000_000 * scale))


if __name__ == "__main__":
    trade(sys.argv[1], int(sys.argv[2]))
