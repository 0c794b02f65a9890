"""Dates that carry a zone, and leap seconds."""

import io
from zoneinfo import ZoneInfo

import pytest

from tracestore import Store, TracestoreError
from tracestore.replay.values.codec import encode
from tracestore.replay.values.times import format_time, window

TOKYO = ZoneInfo("Asia/Tokyo")


def imported(at):
    with Store(":memory:") as store:
        line = encode({"kind": "run", "agent": "a", "id": "r", "at": at})
        store.ingest(io.BytesIO(line), timezone=TOKYO)
        return format_time(next(store.records()).at)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2026-03-02", "2026-03-01T15:00:00Z"),
        ("2026-03-02Z", "2026-03-02T00:00:00Z"),
        ("2026-03-02 utc", "2026-03-02T00:00:00Z"),
        ("2026-03-02+05:00", "2026-03-01T19:00:00Z"),
        ("2026-03-02 +0530", "2026-03-01T18:30:00Z"),
        ("2026-03-02 -05:00", "2026-03-02T05:00:00Z"),
        ("2026-03-02 GMT-05:00", "2026-03-02T05:00:00Z"),
        ("2026-03-02 05:00", "2026-03-01T20:00:00Z"),
        ("2026-03-02-15:37", "2026-03-02T06:37:00Z"),
        ("2026-03-02-09:30:00", "2026-03-02T00:30:00Z"),
        ("20260302-09:30:00.250", "2026-03-02T00:30:00.250000Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
        ("20161231T235960Z", "2016-12-31T23:59:59.999999Z"),
        ("2016-12-31T18:59:60.5-05:00", "2016-12-31T23:59:59.999999Z"),
        ("2017-01-01 08:59:60,123", "2016-12-31T23:59:59.999999Z"),
    ],
)
def test_what_a_time_means(written, meant):
    assert imported(written) == meant


@pytest.mark.parametrize("written", ["2026-03-02-05:00", "2026-03-02-0500", "2026-03-02-05"])
def test_what_may_be_an_offset_is_not_taken_for_a_time_of_day(written):
    with pytest.raises(TracestoreError, match='"2026-03-02T05:00" or "2026-03-02T00:00-05:00"'):
        imported(written)


def test_only_a_leap_second_is_the_sixtieth():
    with pytest.raises(TracestoreError, match="leap second"):
        imported("2026-03-02T10:15:60Z")


def test_a_date_with_a_zone_as_the_end_of_a_window_is_all_of_that_day():
    ends = window("2026-03-02+01:00", "2026-03-02+01:00", TOKYO)
    assert list(map(format_time, ends)) == ["2026-03-01T23:00:00Z", "2026-03-02T22:59:59.999999Z"]
