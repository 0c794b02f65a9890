"""An agent's page, and its conversations."""

import json
import random
import re
import shutil
from html import unescape

import pytest

from tests.benchmarks.fleet import Fleet
from tests.support import SAMPLES, Trace, at, read_lines
from tests.web.talks import SYSTEM, trade, transcript
from tests.web.traces import CONTROLS, MARKUP, awkward, late, link, parts, text_of
from tracestore.log.log import Log
from tracestore.store import Store
from tracestore.web.conversations.catalogue import Catalogue


def titles(html):
    return parts(html, '<a class="title".*?</a>')


def turns(html):
    return parts(html, r'<li class="turn .*?</li>\n')


@pytest.fixture
def chats(store, tmp_path):
    found = json.dumps({"street": "Οδός Ερμού", "rooms": [1, 2]})
    said = [("Where is it?", found), ("Book it.", "Error: no room is left"), ("Why?", "x" * 9000)]
    store.ingest(transcript(tmp_path / "chats.jsonl", *said), format="openai")


def test_a_transcript_reads_as_a_conversation(get, chats):
    listing = get("/agent", agent="assistant")
    assert titles(listing) == ["Why?", "Book it.", "Where is it?"]
    assert "3 calls 1 failed call 0 orders 0 incidents" in text_of(listing)
    html = get(link(listing, "Where is it"))
    system, *rest = turns(html)
    assert system.startswith("System prompt record You trade for the desk.")
    assert rest == [
        "User record Where is it?",
        "look_up record Arguments page: 0 Result street: Οδός Ερμού rooms: [1, 2]",
        "Model record That is all on page 0.",
    ]


def test_a_failure_is_counted_and_quoted(get, chats):
    listing = get("/agent", agent="assistant", **{"with": "failures"})
    assert titles(listing) == ["Book it."]
    assert "look_up failed: Error: no room is left" in text_of(listing)
    [failed] = parts(get(link(listing, "look_up failed")), 'call tool error".*?</li>')
    assert "Error Error: no room is left" in failed
    report = text_of(get("/report", agent="assistant"))
    assert "but could not check everything. 1 call failed." in report
    assert re.search(r"failed look_up in \S+ Error: no room is left", report)


def test_a_long_payload_opens_in_full(get, chats):
    html = get(link(get("/agent", agent="assistant"), "Why"))
    assert "x" * 9000 not in html
    assert "x" * 9000 in get(link(html, "Open all 9,000 characters"))
    assert "The last rule." in get(link(html, f"Open all {len(SYSTEM):,} characters"))


def test_made_up_times_are_never_dates(get, chats):
    listing = get("/agent", agent="assistant")
    conversation = get(link(listing, "Why"))
    record = re.sub("<pre>.*?</pre>", "", get(link(conversation, "record")), flags=re.S)
    report = re.sub("<pre>.*?</pre>", "", get("/report", agent="assistant"), flags=re.S)
    for html in (get("/"), listing, conversation, record, report):
        assert "no time recorded" in html
        assert not re.search(r"2000-01|Jan 01|\d\d:\d\d\b", text_of(html))
    assert titles(get("/agent", agent="assistant", until="2001-01-01")) == []


def test_a_real_time_in_the_year_2000_is_shown(get, store):
    store.append([{**record, "at": "2000-03-10T16:00:00Z"} for record in late().data])
    assert text_of(get("/")).count("2000-03-10 16:00:00") == 3


@pytest.mark.parametrize(
    ("phrase", "found"),
    [
        ("οδος  ερμου", {"Where is it?": "Οδός Ερμού"}),
        ('"rooms": [1', {"Where is it?": '"rooms": [1'}),
        ("page: 1", {"Book it.": "page: 1"}),
        ("NO ROOM", {"Book it.": "no room"}),
        ("room no", {}),
        ("decision_id", {}),
    ],
)
def test_search_finds_text_as_it_is_shown(get, chats, phrase, found):
    html = get("/agent", agent="assistant", search=phrase)
    assert dict(zip(titles(html), parts(html, "<mark>.*?</mark>"), strict=True)) == found


def test_filters_and_paging_keep_each_other(get, store):
    trace = Trace().snapshot(1)
    for n in range(60):
        trace.ask(f"q{n}", f"d{n}", tool="news" if n % 2 else "risk", t=10 * n + 5)
        trace.answer(f"r{n}", f"q{n}").commit(f"c{n}", f"d{n}", action={"type": f"step{n}"})
    store.append(trace.data)
    first = get("/agent", agent="desk-1", tool="news", since=at(20), until="2026-05-04 09:39:40")
    second = get(link(first, "Next conversations"))
    assert titles(first) + titles(second) == [f"step{n}" for n in range(57, 2, -2)]
    assert "noon" in text_of(get("/agent", 400, agent="desk-1", since="noon"))


def test_a_long_conversation_opens_at_the_record(get, store):
    trace = Trace()
    for n in range(150):
        trace.ask(f"q{n}", tool=f"tool{n}").answer(f"r{n}", f"q{n}", output=f"answer {n}.")
    store.append(trace.data)
    later = get("/conversation", agent="desk-1", id="r120")
    earlier = get(link(later, "Previous records"))
    told = re.findall(r"answer (\d+)\.", " ".join(turns(earlier) + turns(later)))
    assert told == [str(n) for n in range(150)]


def test_a_stale_result_is_marked_where_the_model_read_it(get, tmp_path):
    trade(tmp_path / "traces.db")
    listing = get("/agent", agent="trader")
    assert titles(listing) == [
        "Executed with no decision on record: /positions/ACME +30",
        "What do we hold?",
    ]
    told = turns(get(link(listing, "What do we hold")))
    said = [one for one in told if one.startswith(("User", "System"))]
    assert [one.split("record ")[1][:15] for one in said] == [
        "You trade for t",
        "What do we hold",
        "Fill our limit.",
    ]
    [read] = [one for one in told if "It read a stale result of get_positions" in one]
    assert "Asks for place_order(symbol: ACME, qty: 40)" in read
    assert sum("We hold 60 ACME." in one for one in told) == 1
    assert any(one.startswith("Order ") and "It used a stale result" in one for one in told)
    assert any("went stale" in one and "Result ACME: 60" in one for one in told)


def test_the_fill_that_overtook_an_order_is_told_in_its_place(get, tmp_path):
    trade(tmp_path / "traces.db")
    told = turns(get(link(get("/agent", agent="trader"), "What do we hold")))
    [place] = [number for number, one in enumerate(told) if one.startswith("Meanwhile")]
    assert "/positions/ACME went from 60 to 90, booking fill F-1 version 2" in told[place]
    assert "We hold 60 ACME." in " ".join(told[:place])
    assert told[place + 1].endswith("Fill our limit.")
    assert "stale when the model read it and when the decision used it:" in " ".join(told)


def test_a_tick_that_misled_nobody_is_not_told(get, store):
    store.ingest(SAMPLES / "late_answer.jsonl")
    told = turns(get("/conversation", agent="desk-7", id="add-acme"))
    [meanwhile] = [one for one in told if one.startswith("Meanwhile")]
    assert "/portfolio/ACME went from 10 to 16" in meanwhile


def test_the_report_quotes_the_user(get, store, public_data, tmp_path):
    """The span that holds this prompt is a second one of its call, which the audit leaves out."""
    spans = public_data / "otlp-agentevals" / "tempo_export_with_batches.json"
    store.ingest(spans, format="otlp")
    page = store.report("helm_agent", tmp_path / "helm.html").read_text()
    assert "The user had last said: list all helm releases" in text_of(page)
    crew = public_data / "otlp-sideseat" / "traces-crewai.subset.jsonl"
    store.ingest(crew, format="otlp", agent="crew")
    assert "The user had last said" not in get("/report", agent="crew")


def test_the_index_leads_to_failed_calls(get, store, chats):
    store.append(Trace("slow").ask().answer(status="timeout").ask("q2", "d2").data)
    html = get("/")
    assert "2 failed calls" in text_of(html)
    assert titles(get(link(html, "assistant: 1 call"))) == ["Book it."]
    assert " 1 failed call " in text_of(get(link(html, "slow: 1 call")))


def test_the_report_believes_what_the_prompt_showed(get, tmp_path):
    trade(tmp_path / "traces.db")
    text = text_of(get("/report", agent="trader"))
    assert "/positions/ACME 60 as get_positions showed it 90 version 2" in text
    assert "after place_order 100 60 + 40 130" in text
    assert "The user had last said: Fill our limit." in text


def test_the_fill_of_its_own_order_marks_nothing(get, tmp_path):
    trade(tmp_path / "traces.db", outside_fill=False)
    html = get(link(get("/agent", agent="trader"), "What do we hold"))
    assert "Executed /positions/ACME +40" in text_of(html)
    assert "stale" not in text_of(html)


def test_a_shared_prompt_opens_whole(get, tmp_path):
    trade(tmp_path / "traces.db")
    html = get(link(get("/agent", agent="trader"), "What do we hold"))
    last = re.findall('href="([^"]*)">whole prompt', html)[-1]
    whole = " ".join(turns(get("/" + unescape(last))))
    assert re.search("The last rule.*What do we hold.*ACME: 60.*Fill our limit.*O-1", whole)


def test_a_refused_order_is_told(get, tmp_path):
    trade(tmp_path / "traces.db", enforce=True)
    html = get(link(get("/agent", agent="trader", **{"with": "incidents"}), "What do we hold"))
    assert text_of(html).count("It was told: [STALE: it shows 60") == 1
    assert "Order refused place_order /positions/ACME +40" in text_of(html)
    assert "1 incident, 1 of them blocked, among 1 agent" in text_of(get("/"))


def test_erased_payloads_are_shown_as_erased(get, store, chats, tmp_path):
    assert titles(get("/agent", agent="assistant", search="Ερμού")) == ["Where is it?"]
    store.erase(tmp_path / "erased.db", reason="asked for", agent="assistant")
    store.close()
    shutil.copyfile(tmp_path / "erased.db", tmp_path / "traces.db")
    assert titles(get("/agent", agent="assistant", search="Ερμού")) == []
    listing = get("/agent", agent="assistant")
    html = get("/" + unescape(re.findall('class="title"[^>]*href="([^"]*)"', listing)[0]))
    assert "Arguments erased Result erased" in text_of(html)
    assert "[erased" not in text_of(listing) + text_of(html)


def test_users_text_stays_text(get, store):
    records = awkward(MARKUP).data
    store.append(records)
    pages = [get(path, agent=MARKUP, search=MARKUP) for path in ("/", "/agent", "/state")]
    for path in ("/conversation", "/record"):
        pages += [get(path, agent=MARKUP, id=record["id"]) for record in records]
    for html in pages:
        assert (html.count("<script"), html.count("<img")) == (1, 0)
        assert not set(html) & set(CONTROLS) - set("[31m\n")


def test_every_record_of_the_samples_has_its_pages(get, store):
    for path in SAMPLES.glob("*.jsonl"):
        store.append(records := read_lines(path))
        for record in records:
            for page in ("/record", "/conversation"):
                get(page, agent=record["agent"], id=record["id"])
    assert "Nearest: ask-room" in text_of(get("/conversation", 404, agent="desk-7", id="ask-rom"))


def test_the_catalogue_is_the_same_in_any_order_and_in_steps(tmp_path):
    records = list(Fleet(1, seed=3).records(150))
    trace = Trace("desk-0").ask().answer(status="error").answer("r2").ask("q2")
    trace.answer("r3", "q2", status="timeout").answer("r4", "lost", status="error")
    records += trace.commit(buy=1).fill(decision=None, commit_id="c1").data
    records = [record for record in records if record["kind"] != "state"]

    def catalogued(name, records, step):
        with Store(tmp_path / name) as store, Log(tmp_path / name) as log:
            catalogue = Catalogue(log, "desk-0")
            for start in range(0, len(records), step):
                store.append(records[start : start + step])
                catalogue.update()
            groups = {
                (frozenset(e.id for e in catalogue.entries(one.positions())), one.calls, one.start)
                for one in catalogue.conversations
            }
            return groups, catalogue.calls, catalogue.failures, catalogue.orders

    whole = catalogued("whole.db", records, len(records))
    assert whole[1:3] == (sum(record["kind"] == "request" for record in records) + 1, 2)
    for seed in range(3):
        shuffled = random.Random(seed).sample(records, len(records))
        assert catalogued(f"{seed}.db", shuffled, 7) == whole


@pytest.mark.parametrize(
    "name",
    [
        "langgraph.pb",
        "openai-agents.pb",
        "pydantic-ai.pb",
        "vercel.json",
        "vercel-legacy-late.json",
    ],
)
def test_each_frameworks_spans_read_as_one_conversation(get, store, public_data, name):
    store.ingest(public_data / "otlp-instrumentors" / name, format="otlp", agent="a")
    listing = get("/agent", agent="a", tool="quote", **{"with": "failures"})
    assert f" {sum(tool.calls for tool in store.stats().tools)} calls " in text_of(listing)
    told = turns(get(link(listing, "Price of ACME")))
    assert sum(one.startswith("User") and one.endswith("Price of ACME?") for one in told) == 1
    assert sum("Asks for quote(symbol: ACME)" in one for one in told) == 1
    [failed] = [one for one in told if one.startswith("risk failed")]
    assert re.search("Error .*(down|Tool execution failed)", failed)
    assert "tool_call_id" not in failed
    assert not any(one.startswith("Tool result") for one in told)
