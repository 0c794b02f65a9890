"""An OTLP import beside a native one: the installed command, into an empty SQLite store."""

from random import Random

from tests.benchmarks.fleet import WORDS, Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process
from tests.importers.otlp.building import AGENT, framed, lines, request, span, span_id
from tracestore.store import Store

RECORDS = 200_000
DECISIONS_A_REQUEST = 50
RESOURCE = {
    "telemetry.sdk.language": "python",
    "telemetry.sdk.name": "opentelemetry",
    "telemetry.sdk.version": "1.38.0",
}


def decision(rng, second):
    """Five spans, children first, of which one is passed over: eight records."""
    ids = [rng.getrandbits(63) + 1 for _ in range(5)]
    trace = {"traceId": f"{rng.getrandbits(128):032x}"}
    model = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m-1",
        "gen_ai.usage.input_tokens": rng.randrange(4000),
        "gen_ai.usage.output_tokens": rng.randrange(400),
        "gen_ai.input.messages": f'[{{"role": "user", "content": "{WORDS * 3}"}}]',
        "gen_ai.output.messages": f'[{{"role": "assistant", "content": "{WORDS * 2}"}}]',
    }
    http = {"http.request.method": "POST", "url.path": "/chat", "http.response.status_code": 200}
    yield span(ids[0], http, second + 0.11, second + 0.29, ids[1], **trace)
    yield span(ids[1], model, second + 0.1, second + 0.3, ids[4], **trace)
    for id in ids[2:4]:
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": rng.choice(["risk", "quotes", "news"]),
            "gen_ai.tool.call.id": f"call_{span_id(id)}",
            "gen_ai.tool.call.arguments": f'{{"units": {rng.randrange(9)}, "context": "{WORDS}"}}',
            "gen_ai.tool.call.result": f'{{"fits": true, "analysis": "{WORDS * 3}"}}',
        }
        yield span(id, tool, second + 0.4, second + 0.8, ids[4], **trace)
    yield span(ids[4], AGENT | {"gen_ai.agent.name": "trader"}, second, second + 0.9, **trace)


def exports(total):
    rng = Random(1)
    for first in range(0, total // 8, DECISIONS_A_REQUEST):
        seconds = range(first, first + DECISIONS_A_REQUEST)
        resource = RESOURCE | {"service.name": f"desk-{rng.randrange(100)}"}
        yield request(*(one for n in seconds for one in decision(rng, n)), resource=resource)


def rate(file, format):
    """Records appended a second, start-up included."""
    target = file.with_name(f"{file.name}.db")
    usage = process(TRACESTORE, "--db", target, "ingest", "--format", format, file)
    with Store(target) as store:
        return store.head().seq / usage.seconds


def run(work, scale):
    total = int(RECORDS * scale)
    native = rate(Fleet(100).write(work / "native.jsonl", total), "native")
    yield Figure("native import", native, "records/s")
    for name, form in (("JSON", lines), ("protobuf", framed)):
        with open(work / name, "wb") as file:
            file.writelines(map(form, exports(total)))
        spans = rate(work / name, "otlp")
        detail = f"{spans:,.0f} records/s"
        yield Figure(
            f"OTLP {name} import against native", spans / native, at_least=0.5, detail=detail
        )
