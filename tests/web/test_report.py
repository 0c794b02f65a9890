"""What a report says."""

import json
import re
import subprocess
from decimal import Decimal
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.importers.ai_trader import converted
from tests.support import CASES, SAMPLES, Trace, desk, read_lines
from tests.web.traces import CONTROLS, MARKUP, awkward, broken, commands, late, parts, text_of
from tracestore.store import Store


@pytest.fixture
def report(tmp_path):
    """Appends records to traces.db, and gives the page of their agent."""
    with Store(tmp_path / "traces.db") as store:

        def make(records, **options):
            records = getattr(records, "data", records)
            store.append(records)
            path = store.report(records[0]["agent"], tmp_path / "page.html", **options)
            return path.read_text("utf-8")

        make.store = store
        yield make


def headline(html):
    [text] = parts(html, "<h1.*?</h1>")
    return text


def rows(html, table):
    return parts(
        re.search(f'<table class="{table}.*?<tbody>(.*?)</tbody>', html, re.S)[1], "<tr>.*?</tr>"
    )


def labels(html):
    """The text in the first figure, as a wide screen shows it."""
    figure = re.search("<figure>.*?</figure>", html, re.DOTALL)[0]
    return set(parts(figure, '<text [^>]*on-(?:all|wide)">(.*?)</text>'))


def test_a_late_answer_from_cause_to_commands(report):
    html = report(read_lines(SAMPLES / "late_answer.jsonl"))
    assert text_of(html).startswith(headline(html))
    assert re.match(
        'desk-7 relied on "5 more ACME fit".* 10 to 16.* 21, above .* 18', headline(html)
    )
    assert {"10", "16", "21", "limit 18", "believed 10"} <= labels(html)
    assert {"asked on v1", "late answer, 19 s", "v4", "ACME +6", "buy", "pass"} <= labels(html)
    assert rows(html, "beliefs") == [
        "/portfolio/ACME 10 version 1, when it asked risk 16 version 4, when it committed",
        "/portfolio/ACME after buy 15 10 + 5 21 16 + 5, above its limit of 18",
    ]
    fits, quote = rows(html, "claims")
    assert re.match("5 more ACME fit .* recompute recompute used as current .* 10 to 16", fits)
    assert re.match("ACME is offered .* admit admit used as current", quote)
    assert str(report.store.head()) in text_of(html)
    stored = [json.loads(unescape(one)) for one in re.findall(r"<pre>(\{.*?)</pre>", html, re.S)]
    assert [one["id"] for one in stored] == [one.id for one in report.store.records()]


def test_the_line_steps_where_the_states_are_and_crosses_the_limit(report):
    html = report(late())
    value, limit, outside = (
        re.search(f'class="{name}" d="(.*?)"', html)[1] for name in ("value", "limit", "outside")
    )
    ten, sixteen, over = map(float, re.findall(r"V([\d.]+)", value))
    [eighteen] = map(float, re.findall(r"V([\d.]+)", limit))
    assert (ten - sixteen) / (ten - over) == pytest.approx(6 / 11, abs=0.01)
    assert (ten - eighteen) / (ten - over) == pytest.approx(8 / 11, abs=0.01)
    states = re.findall(r'<title>s\d: [^<]*</title><svg x="([\d.]+)%"', html)
    assert re.findall(r"[MH]([\d.]+)", value) == [*states, "100"]
    assert outside.startswith(f"M{states[-1]} {over}")


def test_every_worked_case_shows_its_findings_and_dispositions(report):
    for path in sorted((CASES / "traces").glob("*.jsonl")):
        html = report(read_lines(path))
        text, findings = text_of(html), report.store.audit(path.stem).findings
        for finding in findings:
            assert f"{finding.code} on {finding.record_id} {finding.message}" in text
        assert ("found no error" in headline(html)) == all(f.severity != "error" for f in findings)
        for admission in report.store.admit(path.stem):
            for claim in admission.claims:
                row = f"{claim.id} in {admission.response_id},.*? {claim.disposition} "
                assert any(re.search(row, one) for one in rows(html, "claims")), path.stem


def test_a_real_state_written_from_an_older_one(report, public_data):
    html = report(converted(public_data, "crypto-gpt-5"))
    assert re.search("version 23 from .* version 21", headline(html))
    latest, bitcoin = rows(html, "beliefs")
    assert re.match("The latest state version 21 .* version 22", latest)
    assert re.match("/holdings/BTC-USDT 0.1968 .* 0.2008 going by the fills", bitcoin)
    assert "version 25" in parts(html, '<details class="incident">.*?</summary>')[0]
    assert "gives no fixture" in text_of(html)
    assert not any("fixture extract" in line for line in commands(html))


def test_a_blocked_action_shows_where_it_would_have_gone(report):
    html = report(Trace().snapshot(1, desk(16)).commit(buy=5).validate(verdict="fail"))
    assert "Blocked" in text_of(html)
    assert {"would be 21", "fail"} <= labels(html)
    assert 'class="outside"' not in html


def test_a_fill_larger_than_its_action(report):
    trace = Trace().snapshot(1).commit(buy=5).fill(effects={"/portfolio/X": 9})
    html = report(trace.set(2, "/portfolio/X", 19, outcome_ids=["x1"]))
    assert rows(html, "beliefs") == ["The effect on /portfolio/X +5 as c1 stated +9 as filled"]


def test_a_holding_that_was_absent_was_believed_to_be_nothing(report):
    trace = Trace().snapshot(1, desk(portfolio={})).ask().set(2, "/portfolio/X", 16).answer()
    html = report(trace.commit(buy=5, snapshot_version=2, uses=[{"response_id": "r1"}]))
    assert rows(html, "beliefs")[-1].startswith("/portfolio/X after buy 5 0 + 5 would have been 21")


def test_a_lowered_limit_is_charted_as_a_limit(report):
    trace = Trace().snapshot(1).ask().set(2, "/mandate/limits/0/max", 12).answer()
    html = report(trace.commit(buy=5, uses=[{"response_id": "r1"}]))
    assert {"limit 18", "limit 12", "would be 15"} <= labels(html)
    assert html.count('class="track chart"') == 1


def test_a_broken_trace_has_its_gaps_marked(report):
    html = report(broken())
    assert "This trace has 5 gaps" in text_of(html)
    assert {"state unknown", "3 lost"} <= labels(html)
    assert "16" not in labels(html), "a version that cannot be rebuilt has no value"
    assert "Request not in the log q9" in text_of(html)
    assert "cannot tell" in rows(html, "beliefs")[0]
    [gaps] = parts(html, '<h2 id="gaps">(.*?)<h2')
    for missing in ("version 3", "request q9", "response gone", "outcome x2", "3 records"):
        assert missing in gaps


def test_no_error_is_not_passed_off_as_checked(report):
    html = report(Trace().ask().answer().commit())
    assert headline(html).endswith("3 records of desk-1, but could not check everything.")
    assert "No state is recorded, so there is no value to chart" in text_of(html)
    assert "so stale claims, outdated actions, limits and fills were not checked" in text_of(html)


def incidents(count):
    """`count` actions past the limit. Only c3 was executed."""
    trace = Trace().snapshot(1, desk(18))
    for number in range(count):
        trace.open(f"d{number}").ask(f"q{number}", f"d{number}").answer(f"r{number}", f"q{number}")
        trace.commit(f"c{number}", f"d{number}", buy=number + 1)
    return trace.fill(decision="d3").run()


def test_the_worst_incident_comes_first_and_the_rest_are_counted(report):
    html = report(incidents(130))
    assert "18 to 22" in headline(html)
    assert html.count('<details class="incident">') == 4
    assert "125 incidents not told in full" in text_of(html)
    assert "Left out: 25 more incidents" in text_of(html)
    held = html.count('<details id="record-')
    assert f"holds {held} of the 523 records" in text_of(html)
    assert f"leaves out the other {523 - held}" in text_of(html)


@pytest.mark.parametrize("id", ["c7", "d7", "d7.open", "q7", "r7"])
def test_around_picks_the_incident_of_any_of_its_records(report, id):
    html = report(incidents(9), around=id)
    assert "+8 (c7)" in headline(html)
    assert '<details class="incident">' not in html


def test_around_a_record_of_no_incident(report):
    html = report(incidents(9), around="run")
    assert headline(html) == "run is part of no incident, but desk-1 has 9 incidents elsewhere."


def test_the_one_stale_answer_among_many_is_drawn_from_its_request(report):
    trace = Trace().snapshot(1)
    for number in range(100):
        trace.ask(f"q{number}", depends_on=["/portfolio/X"] if number == 33 else [])
    for version in range(2, 300):
        trace.set(version, "/portfolio/X" if version == 90 else "/tick", 16)
    for number in range(100):
        trace.answer(f"r{number}", f"q{number}", claims=[{"id": "fits", "type": "conclusion"}])
    html = report(trace.commit(buy=5, uses=[{"response_id": f"r{n}"} for n in range(100)]))
    marks = re.findall("<title>([^<:]*): ", html)
    assert {"q33", "s90", "r33", "c1"} <= set(marks)
    assert sum(id.startswith("q") for id in marks) == 12
    assert len(marks) < 40
    assert {"10", "16", "v90"} <= labels(html)
    assert re.search(r"Not drawn: \d+ other records.* Left out: 70 more claims", text_of(html))
    assert " in r33," in rows(html, "claims")[0]


def test_a_brief_spike_survives_in_the_whole_history(report):
    trace = Trace().snapshot(0, desk(10))
    for version in range(1, 3000):
        trace.set(version, "/portfolio/X", {1500: 17, 2900: 19}.get(version, 10 + version % 2))
    overview = report(trace).partition("over the whole history")[2]
    line = re.search('class="value" d="(.*?)"', overview)[1]
    assert len(set(re.findall(r"V([\d.]+)", line))) == 4
    assert len(line) < 15_000


def test_a_huge_output_is_cut_with_its_size_and_hides_no_claim(report):
    claims = [{"id": "fits", "type": "conclusion", "text": "after the output"}]
    html = report(late(output="x" * 20_000_000, claims=claims))
    assert len(html) < 100_000
    [record] = parts(html, '<details id="record-4".*?</details>')
    assert re.search(r"cut: 20,000,002 characters in all.*after the output", record)
    assert record.endswith("show --json desk-1 r1")


def test_records_full_of_long_text_stay_under_five_megabytes(report):
    long = "'" * 5000
    trace = Trace().snapshot(1, desk(18))
    for number in range(110):
        name = f"{number}{long[:380]}"
        trace.ask(f"q{name}", name, tool=long, input=long, meta={"a": long})
        trace.answer(f"r{name}", f"q{name}", output=long, result_id=long)
        uses = [{"response_id": f"r{name}"}]
        trace.commit(f"c{name}", name, buy=1, uses=uses, rationale=long)
    html = report(trace)
    assert len(html.encode()) < 5_000_000
    assert "It leaves out the other" in text_of(html)


@pytest.mark.parametrize(
    "held", [10**24, 10**900, Decimal("0.123456789012345678901"), Decimal("1e-900")]
)
def test_amounts_of_any_size_stay_exact(report, held):
    trace = Trace().snapshot(1, desk(0, limit=0)).set(2, "/portfolio/X", held)
    html = report(trace.set(3, "/portfolio/X", "1e999999999").set(4, "/portfolio/X", "NaN"))
    assert f"{Decimal(held):f}" in headline(html)
    assert not re.search(r'(d|x|y)="[^"]*(nan|inf)', html)
    [label] = (text for text in labels(html) if re.match("≈|1.*e", text))
    assert (Decimal(label.lstrip("≈")) == held) != label.startswith("≈")


def test_record_text_is_spelt_out(report):
    html = report(awkward("desk-1"))
    assert html.count("<script") == 1
    assert not re.search("[\0\x1b\r\u202e]", html)
    assert MARKUP + r"\x1b[31m\r\n\u202e" in text_of(html)
    assert r"\u0000\ud83d" in text_of(html)


@pytest.mark.parametrize("agent", ["-a b/../$(echo c)'?#%2F", f"a'\\!{CONTROLS}é"])
def test_the_commands_run_as_pasted(report, cli, agent, tmp_path):
    lines = commands(report(awkward(agent)))
    echo = 'tracestore() { printf "%s\\0" "$@"; printf "\\1"; }\n'
    printed = subprocess.run(["bash", "-c", echo + "\n".join(lines)], capture_output=True).stdout
    calls = [call.split("\0")[:-1] for call in printed.decode().split("\1")[:-1]]
    assert [call[2] for call in calls] == ["audit", "why", "timeline", "fixture", "verify"]
    for call in calls:
        cli(*call, exits=int(call[2] == "audit"))
    assert len(list(tmp_path.glob("fixtures/*.json"))) == 1


def test_report_command(cli, tmp_path):
    cli("ingest", SAMPLES / "late_answer.jsonl")
    result = cli("report", "desk-7", "--out", "a.html", "--json")
    assert json.loads(result.stdout) == {"path": "a.html"}
    assert commands((tmp_path / "a.html").read_text("utf-8"))[0] == (
        "tracestore audit --agent desk-7 --known-at 13"
    )
    cli("report", "desk-7", "--out", "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["desk7", "--out", "old.html"], "desk-7"),
        (["desk-7", "--out", "old.html", "--around", "acme-fil"], "acme-fill"),
        (["desk-7", "--out", "./traces.db"], "the store itself"),
        (["desk-7", "--out", "absent/page.html"], "not a folder"),
        (["desk-7", "--out", "."], "directory"),
    ],
)
def test_bad_use_changes_no_file(cli, tmp_path, arguments, message):
    cli("ingest", SAMPLES / "late_answer.jsonl")
    (tmp_path / "old.html").write_text("kept")
    assert message in cli("report", *arguments, exits=2).stderr
    assert (tmp_path / "old.html").read_text() == "kept"
    assert not list(tmp_path.glob(".*"))
    cli("verify")


def test_either_database_gives_a_report(target, tmp_path):
    with Store(target) as store:
        store.append(late().data)
        html = store.report("desk-1", tmp_path / "page.html").read_text("utf-8")
    assert "10 to 16" in headline(html)


_WHOLE = [*late().run(ledger=[{"path": "/portfolio/*"}]).data]
_WHOLE += Trace().answer("r2").validate(verdict="fail").open("d2").set(4, "/portfolio", 1).data


@given(
    st.lists(
        st.tuples(st.sampled_from(_WHOLE), st.integers(0, 3)),
        min_size=1,
        unique_by=lambda pair: pair[0]["id"],
    ),
    st.data(),
)
def test_any_part_of_a_trace_in_any_order_gives_a_page(tmp_path, picks, data):
    records = [{**record, "at": f"2026-05-04T09:30:0{second}Z"} for record, second in picks]
    around = data.draw(st.sampled_from([None, *(record["id"] for record in records)]))
    with Store(":memory:") as store:
        store.append(records)
        html = store.report("desk-1", tmp_path / "page.html", around=around).read_text("utf-8")
    assert headline(html).endswith(".")
    assert set(re.findall('href="#(.*?)"', html)) <= set(re.findall(' id="(.*?)"', html))
    assert all(0 <= float(x) <= 100 for x in re.findall(r' c?x[12]?="(.*?)%"', html))


def test_a_position_under_a_total_is_not_said_to_have_no_limit(report):
    mandate = {"limits": [{"path": "/portfolio/*", "total": "gross", "max": 12}]}
    page = report(Trace().run().snapshot(1, desk() | {"mandate": mandate}).commit("c", buy=5))
    assert "no limit on the amount itself" in page and ">no limit<" not in page
