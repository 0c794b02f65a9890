"""Exports as brokers and spreadsheets save them give the same fills as a clean one."""

import gzip
import json
from datetime import UTC
from decimal import Decimal
from io import BytesIO
from zoneinfo import ZoneInfo

import pytest

from tracestore.importers.fills.export import Export, Spelling
from tracestore.importers.sources import open_source
from tracestore.replay.desk.parsing import parse_desk
from tracestore.replay.errors import COMMAND_LINE, TracestoreError, worded
from tracestore.replay.values.times import format_time, from_micros

COLUMNS = {"at": "time", "id": "id", "order_id": "order_id", "side": "side"}
COLUMNS |= {"effects": {"/p/{symbol}": "{qty}"}}
CLEAN = """time,id,order_id,side,symbol,qty,price
2026-03-04T14:30:05Z,F1,O1,buy,ACME,1200,52.10
2026-03-13T15:00:00Z,F2,O2,sell,BOLT,0.5,7.25
"""
RIGHT = [
    ("2026-03-04T14:30:05Z", "F1", "O1", {"/p/ACME": 1200}),
    ("2026-03-13T15:00:00Z", "F2", "O2", {"/p/BOLT": Decimal("-0.5")}),
]
HEADER, FIRST, SECOND = CLEAN.splitlines()
OBJECTS = [dict(zip(HEADER.split(","), row.split(","), strict=True)) for row in (FIRST, SECOND)]


def read(data, columns=(), **spelling):
    data = data if isinstance(data, bytes) else data.encode()
    named = parse_desk({"fills": COLUMNS | dict(columns)}).fills
    with open_source(BytesIO(data)) as (source, _):
        fills = sorted(Export(source, named, Spelling(**spelling)), key=lambda fill: fill.at)
    return [(format_time(from_micros(one.at)), *one[1:4]) for one in fills]


def refusal(data, **options):
    with pytest.raises(TracestoreError) as raised:
        read(data, **options)
    return worded(raised.value, COMMAND_LINE)


def one_row(time="2026-03-04T14:30:05Z", qty="1", id="F1", side="buy", separator=";"):
    return "\n".join(
        separator.join(row) for row in (HEADER.split(",")[:-1], [time, id, "O1", side, "ACME", qty])
    )


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1200", "1.200"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "padded pipes": CLEAN.replace(",", " | "),
    "a byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "a title": f'sep=,\n[Account 12] "Trades, March\n,,,\n\n{CLEAN}',
    "empty rows, and the header again": f"{HEADER}\n\n{FIRST}\n,,,,,,\n{HEADER}\n{SECOND}\n \n",
    "a total and a note": f'{CLEAN}Total,,,,,1200.5,\n,,,,,1200.5,\n"Not advice, of any kind."\n',
    "other headings": CLEAN.replace(HEADER, "Time,ID,Order ID,SIDE, Symbol ,Qty,Price"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "any order": f"{HEADER}\n{SECOND}\n{FIRST}",
    "thousands marks": CLEAN.replace("1200", '"1,200"'),
    "BOT and SLD": CLEAN.replace("buy", "BOT").replace("sell", "SLD"),
    "B and S, with a signed quantity": CLEAN.replace("buy", "B").replace("sell,BOLT,", "S,BOLT,-"),
    "a row with no quantity": CLEAN + "2026-03-13T16:00:00Z,F3,O3,buy,ACME,0,\n",
    "orders that never filled": CLEAN + ",,O3,buy,ACME,0.0,\nNaT,,O4,sell,ACME,,\n",
    "an option's sides": CLEAN.replace("buy", "BTC").replace("sell", "STO"),
    "ids kept as text": CLEAN.replace("F1", '="F1"').replace("O2", "'O2"),
    "Windows-1252 in another column": CLEAN.replace("52.10", "52.10 €").encode("cp1252"),
    "a line break in a cell": CLEAN.replace("52.10", '"see\nnote"'),
    "a JSON array": json.dumps(OBJECTS, indent=2),
    "JSON Lines": "\n".join(json.dumps({k.upper(): v for k, v in o.items()}) for o in OBJECTS),
    "an API's page": json.dumps({"cursor": None, "fills": OBJECTS}).replace('"0.5"', "0.5"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_it_is_really_saved_gives_the_same_fills(name):
    assert read(SAME[name]) == RIGHT


@pytest.mark.parametrize(
    "time",
    [
        *(
            "2026-03-04 09:30:05",
            "2026-03-04, 09:30:05",
            "2026/03/04 9:30:05",
            "04.03.2026 09:30:05",
        ),
        *("20260304-09:30:05", "20260304 093005", "4-Mar-26 9:30:05 am", "04MAR2026:09:30:05"),
        *("March 4th, 2026 at 9:30:05 AM", "Wed, 04 Mar 2026 14:30:05 GMT", "09:30:05 2026-03-04"),
        *("2026-03-04 09:30:05 EST", "2026-03-04 09:30:05 ET", "20260304 08:30:05 US/Central"),
        *(
            "2026-03-04 15:30:05 +0100",
            "2026-03-04T15:30:05,000+01:00",
            "2026-03-04 20:00:05 UTC+5:30",
        ),
        *("Wed Mar 4 09:30:05 EST 2026", "2026-03-04t14:30:05z", "46085.3958912037"),
        *("1772634605", "1772634605000", "04-Mar-26 093005", "2026-03-04 09:30:05 -0500 EST"),
        "Wed Mar 04 2026 09:30:05 GMT-0500 (Eastern Standard Time)",
        "2026-03-04T09:30:05-05:00[America/New_York]",
    ],
)
def test_other_spellings_of_a_time(time):
    assert read(one_row(time), timezone=ZoneInfo("America/New_York"))[0][0] == RIGHT[0][0]


def test_a_date_and_a_time_may_stand_in_two_columns():
    data = "Day,Clock,id,order_id,side,symbol,qty\n03/13/2026,3:00 PM,F2,O2,S,BOLT,.5"
    assert read(data, {"at": "{Day} {Clock}"}, timezone=UTC) == RIGHT[1:]


@pytest.mark.parametrize("dates", [("03/04/2026", "03/13/2026"), ("4/3/26", "13/3/26")])
def test_a_later_date_shows_the_order_of_day_and_month(dates):
    data = CLEAN.replace("2026-03-04T", f"{dates[0]} ").replace("2026-03-13T", f"{dates[1]} ")
    assert read(data) == RIGHT


@pytest.mark.parametrize(
    ("written", "size"),
    [
        *[(text, "1234.5") for text in ("1,234.50", "1.234,5", "1 234,5", "1'234.5", "$1,234.5")],
        *[(text, "-12") for text in ("(12)", "12-", "\u221212", "-1.2E+1")],
        ("1,00,000", "100000"),
        ("0,125", "0.125"),
        ("0.000000000000000001", "1e-18"),
    ],
)
def test_other_spellings_of_a_number(written, size):
    unsigned = {key: value for key, value in COLUMNS.items() if key != "side"}
    with open_source(BytesIO(one_row(qty=written).encode())) as (source, _):
        [fill] = Export(source, parse_desk({"fills": unsigned}).fills, Spelling())
    assert fill.effects == {"/p/ACME": Decimal(size)}


def test_a_price_shows_the_decimal_mark_that_a_quantity_leaves_open():
    assert read(f'{HEADER}\n{FIRST.replace("1200,52.10", "")}"1,200","52,10"')[0][3] == {
        "/p/ACME": Decimal("1.2")
    }
    assert read(one_row(qty="1.200", separator=","))[0][3] == {"/p/ACME": Decimal("1.2")}


@pytest.mark.parametrize(
    ("row", "said", "setting", "right"),
    [
        (one_row("04-03-26 14:30:05Z"), "may come first or last", {"dates": "day-first"}, 1),
        (
            one_row("03/04/2026 14:30:05Z"),
            ':2: `time` is "03/04/2026 14:30:05Z", which may be 3 April or 4 March. Pass --dates',
            {"dates": "month-first"},
            1,
        ),
        (one_row("2026-03-04 14:30:05"), "--timezone", {"timezone": UTC}, 1),
        (
            one_row("2026-03-04 20:00:05 IST"),
            "--timezone",
            {"timezone": ZoneInfo("Asia/Kolkata")},
            1,
        ),
        (one_row(qty="1.200"), "may be 1.200 or 1200. Pass --decimal", {"decimal": "comma"}, 1200),
        (one_row(qty="1,200"), '`qty` is "1,200"', {"decimal": "point"}, 1200),
    ],
)
def test_what_is_ambiguous_names_its_cell_and_the_setting_that_settles_it(
    row, said, setting, right
):
    assert said in refusal(row)
    assert read(row, **setting) == [(*RIGHT[0][:3], {"/p/ACME": right})]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (CLEAN.replace("qty", "shares"), ":1: no line names every column. The nearest lacks `qty`"),
        (json.dumps(OBJECTS).replace("order_id", "order"), "every fill lacks `order_id`"),
        (CLEAN.replace("price", "qty"), "2 columns are called `qty`"),
        (CLEAN.replace("1200", "1,200"), ":2: this row has 8 cells and the header has 7"),
        (CLEAN.replace("52.10", '"52.10'), ":2: a quote is left open"),
        (CLEAN.replace("2026-03-13T15:00:00Z", ""), ":3: `time` is empty"),
        (CLEAN[:-22], ":3: `qty` is empty"),
        (CLEAN.replace("1200", '"1200,5"'), "unlike"),
        (one_row("31/31/2026 10:00"), "is no date and time"),
        (one_row("1.77263E+12"), "a time that a spreadsheet has rounded"),
        (one_row("0001-01-01T00:00:00Z"), "when it has no time"),
        (CLEAN + "########,F3,O3,buy,SUM,5,1", ':4: `time` ("########") is no date'),
        (one_row(qty="-5"), "may undo a buy"),
        (one_row(qty="many"), '`qty` ("many") is no number'),
        (one_row(side="hold"), "not buy or sell"),
        (one_row(id="1.23457E+11"), "a spreadsheet has rounded"),
        (CLEAN.replace("ACME", "NESTLÉ").encode("cp1252"), "is not UTF-8"),
        (b"PK\3\4", "workbook"),
        ("x" * 200_000, "over 131,072 characters"),
        (json.dumps(OBJECTS)[:-20], "cut off"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, said):
    assert said in refusal(data)


def test_a_date_alone_is_refused_only_where_it_must_be_placed_among_calls():
    assert read(one_row("2026-03-04"), timezone=UTC)[0][0] == "2026-03-04T00:00:00Z"
    assert "no time of day" in refusal(one_row("2026-03-04"), timezone=UTC, needs_clock=True)


@pytest.mark.parametrize("id", ["", "N/A", "null"])
def test_a_blank_id_is_no_id(id):
    assert read(one_row(id=id))[0][1] == ""
