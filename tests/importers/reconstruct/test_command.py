"""`reconstruct` as a command: running it again, fills alone, refusals, and what follows it."""

import json
from pathlib import Path

import pytest

from tests.importers.reconstruct.spans import OPENING, TOML, Spans, export, order, risk, written
from tracestore import Store

FILLS = [(7, "F1", "other", 30), (30, "F2", "O1", 20), (60, "", "", -5), (60, "", "", -5)]
LATER = [(90, "F5", "", -40), (95, "F6", "", 1)]
GIVEN = ["--desk", "desk.toml", "--state", "opening.json"]


@pytest.fixture
def rebuild(cli):
    """Runs the command on an export for each list of fills."""
    Path("desk.toml").write_text(TOML)
    Path("opening.json").write_text(json.dumps(OPENING))

    def run(*exports, more=(), exits=0):
        files = []
        for number, fills in enumerate(exports):
            Path(f"{number}.csv").write_bytes(export(*fills).read())
            files += ["--fills", f"{number}.csv"]
        done = cli("reconstruct", *GIVEN, *files, "--as", "new", "--json", *more, exits=exits)
        return done.stderr if exits else json.loads(done.stdout)

    return run


@pytest.fixture(params=[["desk-1"], []], ids=["an agent", "fills alone"])
def agent(request, cli):
    if request.param:
        spans = Spans().turn(0, [risk()], [order("O1", 20)])
        cli("ingest", "-", "--format", "otlp", stdin=spans.data())
    return request.param


def held():
    with Store("traces.db") as store:
        return store.state("new").state["positions"]["ACME"]


def test_running_it_again_adds_nothing_in_any_order_of_rows(rebuild, agent):
    first = rebuild(FILLS, more=agent)
    again = rebuild(FILLS[::-1], more=agent)
    assert (again["appended"], again["already_present"]) == (0, first["appended"])
    assert held() == 100


def test_overlapping_exports_count_each_fill_once(rebuild, agent):
    done = rebuild(FILLS, FILLS[1:] + LATER, more=agent)
    assert (done["fills"], done["repeated_fills"], held()) == (6, 3, 61)


@pytest.mark.parametrize("start", [0, 2, 4], ids=["from the start", "overlapping", "the next"])
def test_a_later_export_extends_the_history(rebuild, agent, start):
    rebuild(FILLS, more=agent)
    assert rebuild(FILLS[start:] + LATER, more=agent)["appended"] == 4
    assert rebuild(FILLS[start:] + LATER, more=agent)["appended"] == 0
    assert held() == 61


@pytest.mark.parametrize(
    "other", [[(3, "F0", "", 1), *FILLS], [FILLS[0], *FILLS[2:]], FILLS[:2]], ids=len
)
def test_another_history_is_refused_and_needs_a_new_name(cli, rebuild, agent, other):
    rebuild(FILLS, more=agent)
    head = cli("head").stdout
    assert "Pass a new --as NAME" in rebuild(other, more=agent, exits=2)
    assert cli("head").stdout == head
    assert rebuild(other, more=[*agent, "--as", "newer"])["appended"]


def test_fills_alone_give_positions_limits_and_duplicates(cli, rebuild):
    rebuild(
        [(1, "F1", "O1", 30), (2, "F2", "O2", 30), (3, "F2", "O2", 30), (3, "F2", "O3", 4, "BOLT")]
    )
    report = json.loads(cli("audit", "--json", exits=1).stdout)
    assert [one["code"] for one in report["findings"]] == ["state_over_limit", "duplicate_fill"]
    changes = json.loads(cli("why", "new", "/positions/ACME", "--json").stdout)
    assert [change["after"] for change in changes] == [60, 90, 120]


def test_a_buy_and_a_sale_of_one_second_pass_no_limit_on_the_way(cli, rebuild):
    rebuild([(1, "A", "", 50), (1, "B", "", -50)])
    cli("audit")


def test_bad_input_makes_no_store_and_a_dry_run_none_either(rebuild):
    assert "0.csv:3: `transaction_time`" in rebuild([FILLS[0], ("soon", "F", "", 1)], exits=2)
    assert rebuild(FILLS, more=["--dry-run"])["appended"] == 10
    assert not Path("traces.db").exists()


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("desk.toml", TOML.partition("[fills]")[0], "has no [fills]"),
        (
            "desk.toml",
            TOML.replace("tools.", "tools.x_").replace('["r', '["x_r'),
            "It calls risk_check",
        ),
        ("opening.json", "[1]", "this is no state"),
        ("opening.json", '{"positions": ', "opening.json:1"),
        ("opening.json", '{"positions": {"ACME": {"qty": 1}}}', "no amount"),
        ("opening.json", '{"positions": []}', "Make that an object"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("agent", [["desk-1"]], indirect=True)
def test_a_wrong_desk_or_state_is_refused(cli, rebuild, agent, file, text, said):
    Path(file).write_text(text)
    assert said in rebuild(FILLS, more=agent, exits=2)
    assert "new" not in cli("agents").stdout


@pytest.mark.parametrize("agent", [["desk-1"]], indirect=True)
def test_it_never_writes_into_another_agent(rebuild, agent):
    assert "did not write" in rebuild(FILLS, more=[*agent, "--as", "desk-1"], exits=2)
    assert "has no agent 'desk-2'" in rebuild(FILLS, more=["desk-2"], exits=2)


@pytest.mark.parametrize("agent", [["desk-1"]], indirect=True)
def test_why_report_and_fixtures_work_as_on_a_recorded_agent(cli, rebuild, agent):
    rebuild(FILLS, more=agent)
    assert "risk_check" in cli("why", "new", "/positions/ACME").stdout
    cli("report", "new", "--out", "report.html")
    assert "inferred" in Path("report.html").read_text("utf-8")
    [fixture] = json.loads(cli("fixture", "extract", "--out", "out", "--json").stdout)
    assert "obsolete_claim_used" in Path(fixture["path"]).read_text("utf-8")


def test_a_symbol_in_another_letter_case_is_the_same_but_a_preferred_share_is_not(cli, rebuild):
    rebuild([(n, f"F{n}", "", 1, name) for n, name in enumerate(["acme", "Acme", "BCPC", "BCpC"])])
    state = json.loads(cli("state", "new", "--json").stdout)["state"]
    assert state["positions"] == {"ACME": 62, "BCPC": 1, "BCpC": 1}


def test_progress_runs_from_start_to_end():
    seen = []
    with Store(":memory:") as store:
        fills = export(*((second, "", "", 1) for second in range(2500)))
        store.reconstruct(desk=written(), fills=fills, progress=lambda *now: seen.append(now))
    shares = [done / total for done, total in seen]
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1) and len(set(shares)) > 3


@pytest.mark.parametrize("id", ["F1", ""])
def test_the_same_export_in_a_later_zone_is_no_further_trading(cli, rebuild, id):
    fills = [("2026-03-02 09:31:20", id, "", 30)]
    rebuild(fills, more=["--timezone", "UTC"])
    refused = rebuild(fills, more=["--timezone", "America/New_York"], exits=2)
    assert "another time zone" in refused and "Pass a new --as NAME" in refused
    assert held() == 90
    rebuild([("2026-03-03 09:31:20", "", "", 30)], more=["--timezone", "UTC"])
    assert held() == 120


@pytest.mark.parametrize("cut", ["09:31", "09:31:20"])
@pytest.mark.parametrize("ids", [("F1", "F2"), ("", "")])
def test_a_copy_whose_times_a_spreadsheet_cut_counts_once(cli, rebuild, cut, ids):
    whole = [("2026-03-02T09:31:20.25Z", ids[0], "", 5)]
    saved = [(f"2026-03-02 {cut} UTC", id, "", 5) for id in ids]
    done = rebuild(whole, saved)
    assert (done["fills"], done["repeated_fills"], held()) == (2, 1, 70)
    assert rebuild(saved, whole)["appended"] == 0
    assert json.loads(cli("audit", "--json").stdout)["findings"] == []


def test_a_fill_on_the_full_minute_stands_for_only_one_row_of_a_cut_copy(rebuild):
    whole, saved = [("2026-03-02T09:31:00Z", "", "", 5)], [("2026-03-02 09:31 UTC", "", "", 5)]
    assert rebuild(whole, saved * 2)["fills"] == 2


@pytest.mark.parametrize("at", ["2026-03-02T09:31:20.25Z", "2026-03-02 09:31 UTC"])
@pytest.mark.parametrize(
    ("ids", "others"),
    [(("F1", "O1"), ("", "")), (("F1", "O1"), ("F1", "")), (("F1", ""), ("", "O1"))],
)
def test_a_fill_whose_id_is_in_only_one_export_counts_once(cli, rebuild, at, ids, others):
    one, other = [("2026-03-02T09:31:20.25Z", *ids, 5)], [(at, *others, 5)]
    assert (rebuild(one, other)["fills"], held()) == (1, 65)
    assert rebuild(other, one, other)["appended"] == 0
    with Store("traces.db") as store:
        [fill] = (record for record in store.records("new") if record.kind == "outcome")
    assert (fill.fill_id, fill.order_id) == ("F1", "O1")
    assert json.loads(cli("audit", "--json").stdout)["findings"] == []


def test_a_row_with_an_id_stands_for_only_one_row_without(rebuild):
    named = [(5, "F1", "O1", 5), (5, "F2", "O1", 5), (9, "F3", "O2", 5)]
    partly = [(5, "F1", "O1", 5), (5, "", "", 5), (5, "", "", 5), (9, "", "O3", 5)]
    assert (rebuild(named, partly)["fills"], held()) == (5, 85)
