"""The index, the state's page, and the report as the server shows it."""

import re

import pytest

from tests.benchmarks.fleet import Fleet
from tests.importers.otlp import building as otlp
from tests.reading.test_resuming import short_stretches  # noqa: F401
from tests.support import SAMPLES, Trace, at, desk, read_lines
from tests.web.talks import trade, transcript
from tests.web.traces import broken, late, link, parts, text_of
from tracestore.store import Store
from tracestore.web import index, report, state_page


def heading(html):
    return parts(html, "<h1.*?</h1>")[0]


@pytest.fixture
def samples(store):
    for path in SAMPLES.glob("*.jsonl"):
        store.append(read_lines(path))


def test_the_index_tells_the_reports_sentence(get, samples):
    sentence = heading(get("/report", agent="desk-7"))
    assert re.search("21.*18", sentence)
    assert sentence in text_of(get("/"))


def test_the_index_filters(get, store):
    store.append(late("İstanbul-ΟΔΟΣ").data)
    store.append(Trace("over").snapshot(1, desk(16), t=100).commit(buy=5).data)
    for query, agents in (
        ({"search": "οδος"}, ["İstanbul-ΟΔΟΣ"]),
        ({"search": "istanbul"}, ["İstanbul-ΟΔΟΣ"]),
        ({"code": "obsolete_claim_used"}, ["İstanbul-ΟΔΟΣ"]),
        ({"code": "limit_breached"}, ["over", "İstanbul-ΟΔΟΣ"]),
        ({"execution": "unknown"}, ["over"]),
        ({"since": at(50)}, ["over"]),
        ({"until": "2026-05-04 09:30:50"}, ["İstanbul-ΟΔΟΣ"]),
        ({"agent": "over", "since": "2026-05-05"}, []),
    ):
        assert parts(get("/", **query), 'href="report[^>]*>(<b>.*?</b>)') == agents, query
    assert "limit_breached" in get("/", 400, code="limit")


def test_paging_one_list_keeps_the_other_and_the_filters(get, store):
    store.append(record for n in range(55) for record in late(f"desk-{n}").data)
    html = get(link(get("/", search="desk"), "Next incidents"))
    text = text_of(get(link(html, "Next agents")))
    assert all(one in text for one in ("21 to 40 of 55", "51 to 55 of 55", "named like “desk”"))


def test_the_index_shows_the_figures_of_stats(get, store, monkeypatch):
    store.append(late().ask("q2", "d2").answer("r2", "q2", status="error").data)
    assert re.search(r"risk 2 [\d, ]+ 50.0% ", text_of(get("/")))
    assert f"risk 2 {store.stats().tools[0].p50_ms:,.0f} " in text_of(get("/"))
    monkeypatch.setattr(index, "_FIGURES_AT_ONCE", 5)
    store.append(Trace("other").ask(tool="news").data)
    assert "1 record ago" in text_of(get("/"))
    assert "news 1 not timed" in text_of(get("/stats"))
    assert "news 1 not timed" in text_of(get("/"))


def test_a_version_opens_with_its_diff(get, samples):
    html = get("/state", agent="desk-7", version=4)
    text = text_of(html)
    assert "At Version 3 Version 4 /portfolio/ACME 10 16 It books fill V-1041." in text
    assert "/portfolio/ACME 16 21 0 18" in text
    assert "/portfolio/ACME 21, outside" in text_of(get(link(html, "next version")))
    wider = text_of(get("/state", agent="desk-7", version=4, **{"from": 1}))
    assert '/market/ACME "52.10" "52.19" /portfolio/ACME 10 16' in wider
    assert heading(get("/state", agent="desk-7", until="2026-05-04 09:31:05")).startswith(
        "Version 2"
    )
    assert "versions run from 1 to 5" in get("/state", 404, agent="desk-7", version=9)


@pytest.mark.usefixtures("short_stretches")
def test_a_state_up_to_a_time_reads_only_what_it_charts(get, store, monkeypatch):
    store.append(records := list(Fleet(1).records(2000)))
    store.audit()
    read, sizes = state_page.read_part, []

    def measured(*arguments, **options):
        links = read(*arguments, **options)
        sizes.append(len(links.history.facts))
        return links

    monkeypatch.setattr(state_page, "read_part", measured)
    monkeypatch.setattr(state_page, "_VERSIONS_CHARTED", 20)
    until = str(records[1500]["at"])
    last = max(one["version"] for one in records[:1501] if one["kind"] == "state")
    text = text_of(get("/state", agent="desk-0", until=until))
    assert f"Version {last} of" in text
    assert f"To scale, from version {last - 19}." in text
    assert sizes[0] < 500
    assert "no amount to chart" in get("/state", agent="desk-0", version=last + 90, until=until)


def test_positions_are_charted_with_their_open_orders(get, store):
    store.append(Trace().run(orders=True).snapshot(1).commit(buy=5).data)
    html = get("/state", agent="desk-1")
    assert {"with open orders 15", "limit 18"} <= set(parts(html, "<text .*?</text>"))
    assert "/portfolio/X 10 15 0 18" in text_of(html)


def test_versions_that_are_lost_or_skipped(get, store):
    store.append(broken().snapshot(900).data + Trace("bare").ask().data)
    html = get(link(get("/state", agent="desk-1", version=2), "next version"))
    assert "Cannot rebuild version 4" in html
    html = get(link(get(link(html, "next version")), "next version"))
    assert heading(html).startswith("Version 900")
    assert heading(get("/state", agent="bare")) == "bare has recorded no state."


@pytest.mark.parametrize(
    ("id", "belongs"),
    [("resting-fill", True), ("state-4", True), ("state-3", False), ("run-1", False)],
)
def test_what_caused_an_incident_is_part_of_it(get, samples, id, belongs):
    assert ("part of no incident" in get("/report", agent="desk-7", around=id)) == (not belongs)


def test_green_is_for_a_claim_that_was_checked(get, store, samples):
    store.append(Trace().ask().answer().commit(uses=[{"response_id": "r1"}]).data)
    stateless = get("/report", agent="desk-1")
    assert ('"tag admit"' in stateless, "nothing to check it by" in stateless) == (False, True)
    twice = Trace("twice").snapshot(1).ask().answer(result_id="a").answer("r2", result_id="a")
    store.append(twice.commit(uses=[{"response_id": "r1"}, {"response_id": "r2"}]).data)
    html = get("/report", agent="twice")
    assert ('"tag admit"' in html, "counted twice" in html) == (False, True)
    assert '"tag admit"' in get("/report", agent="desk-2")


def test_a_system_prompt_does_not_hide_the_question(get, store):
    prompt = [{"role": "system", "content": "Rules. " * 2000}, {"role": "user", "content": "Why?"}]
    store.append(Trace().ask(type="model", input=prompt).data)
    assert '"content": "Why?"' in text_of(get("/report", agent="desk-1"))


def test_a_part_of_a_long_history_tells_the_same_incident(get, store, monkeypatch):
    fleet = Fleet(1, incident_rate=0.01)
    store.append(fleet.records(3000))
    ids = [None, *(id for _, id in fleet.planted[:2])]
    whole = [heading(get("/report", agent="desk-0", around=id)) for id in ids]
    monkeypatch.setattr(report, "_SERVED_WHOLE", 100)
    pages = [get("/report", agent="desk-0", around=id) for id in ids]
    assert list(map(heading, pages)) == whole
    assert all('<path class="value"' in html for html in pages)


@pytest.mark.parametrize(("path", "home"), [("/nothing", "./"), ("/a/b/c", "../../")])
def test_an_unknown_path_leads_home(get, path, home):
    html = get(path, 404)
    assert heading(html) == f'This server has no page at "{path}".'
    assert f'href="{home}"' in html


def test_no_command_prints_a_made_up_time(cli):
    made_up = {"at": "2000-01-01T00:02:00Z", "at_inferred": True}
    with Store("traces.db") as store:
        store.append([{**record, **made_up} for record in late().data])
        store.append([{**record, "at": "2000-03-10T16:00:00Z"} for record in late("old").data])
    for command in ("agents", "timeline _", "show _ c1", "why _ /portfolio/X", "audit --agent _"):
        text, real = (
            cli(*command.replace("_", agent).split(), exits=int("audit" in command)).output
            for agent in ("desk-1", "old")
        )
        assert "no time recorded" in text and not re.search("2000-01|00:02", text), command
        assert "2000-03-10" in real, command
    assert made_up["at"] in cli("agents", "--json").output


def test_the_claims_leave_out_a_models_plain_replies(get, tmp_path):
    trade(tmp_path / "traces.db")
    [table] = parts(get("/report", agent="trader"), '<table class="claims.*?</table>')
    assert "/positions/ACME: 60" in table and "Any other /positions/*: 0" in table
    assert "assistant" not in table and "O-1" not in table


def test_the_belief_is_what_the_prompt_showed(get, tmp_path):
    trade(tmp_path / "traces.db")
    assert parts(get("/report", agent="trader"), '<b class="believed">.*?</small>') == [
        "60 as get_positions showed it",
        "100 60 + 40",
    ]


@pytest.mark.usefixtures("short_stretches")
def test_the_pages_count_records_as_agents_does(get, store):
    """The audit reads a span that only wraps another as a part of it."""
    chain = {"openinference.span.kind": "CHAIN"}
    for run in range(1, 7):
        start, trace = 10 * run, {"traceId": f"{run:032x}"}
        spans = [
            otlp.span(3, otlp.RISK, start + 3, start + 4, 2, **trace),
            otlp.span(2, chain, start + 2, start + 5, 1, **trace),
            otlp.span(1, otlp.AGENT, start, start + 8, **trace),
        ]
        with otlp.imported(otlp.lines(otlp.request(*spans))) as source:
            store.append(list(source.records()))
        audited = store.audit().records
    [agent] = store.agents()
    assert audited < agent.records
    assert parts(get("/"), 'data-name="Records">(.*?)<') == [str(agent.records)]
    assert f" {agent.records} records " in text_of(get("/agent", agent=agent.agent))
    assert f"The log holds {agent.records - audited} more" in get("/report", agent=agent.agent)


def test_a_report_on_a_transcript_draws_one_chat(get, store, tmp_path):
    chats = [(f"Question {n}?", f"Result {n}.") for n in range(12)]
    store.ingest(transcript(tmp_path / "chats.jsonl", *chats), format="openai")
    assert parts(get("/report", agent="assistant"), '<span title="look_up".*?</span>') == [
        "look_up"
    ]
