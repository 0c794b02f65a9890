"""Whether the server's pages slow down as an agent ages. In CPU time, with a warm cache."""

import resource
import sys
import time
from contextlib import ExitStack, contextmanager
from statistics import median

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import Figure
from tests.web.talks import browsing
from tracestore import Store
from tracestore.store import log_of

AGENT = "desk-0"
ROUNDS = 9


@contextmanager
def questions(store):
    """Yields, for each page, a function that fetches it, given the records just appended."""
    with browsing(log_of(store).name) as get:
        yield {
            "the index": lambda new: get("/"),
            "an agent's page": lambda new: get("/agent", agent=AGENT),
            "a conversation": lambda new: get("/conversation", agent=AGENT, id=new[-1]["id"]),
            "a record's page": lambda new: get("/record", agent=AGENT, id=new[-1]["id"]),
            "a state's page": lambda new: get("/state", agent=AGENT),
            "the report": lambda new: get("/report", agent=AGENT),
            "the page of stats": lambda new: get("/stats"),
        }
