"""How long after its record is appended `watch` tells of an incident, while 100 agents write."""

import json
import subprocess
import threading
import time
from statistics import median

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure
from tracestore import Store

AGENTS, SECONDS = 100, 30


def run(work, scale):
    fleet, db, appended, told = Fleet(AGENTS, incident_rate=0.02), work / "fleet.db", {}, {}
    command = [TRACESTORE, "--db", db, "watch", "--jsonl", "--state", work / "place.json"]

    def listen(lines):
        for alert in map(json.loads, lines):
            told[alert["agent"], alert["record_id"]] = time.monotonic()

    with Store(db) as store:
        store.append(fleet.records(8 * AGENTS))
        fleet.planted.clear()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            watch.stderr.readline()
            (listener := threading.Thread(target=listen, args=[watch.stdout])).start()
            start = time.monotonic()
            for turn in range(int(SECONDS * AGENTS * scale)):  # A decision a second from each.
                time.sleep(max(start + turn / AGENTS - time.monotonic(), 0))
                store.append(fleet.next_turn(turn % AGENTS))
                while fleet.planted:
                    appended[fleet.planted.pop()] = time.monotonic()
            took, end = time.monotonic() - start, time.monotonic() + 60
            while appended.keys() - told.keys() and time.monotonic() < end:
                time.sleep(0.1)
            watch.terminate()
            listener.join()
        rate = store.head().seq / took
    assert told.keys() == appended.keys()
    delays = [told[key] - appended[key] for key in appended]
    detail = f"median {median(delays):.2f} s, {len(delays)} incidents, {rate:,.0f} records/s"
    yield Figure("the longest delay of an alert", max(delays), "s", at_most=2, detail=detail)
