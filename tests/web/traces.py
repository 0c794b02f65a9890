"""Traces that strain a page, and a way to read one without a browser."""

import re
from html import unescape

from tests.support import Trace, desk

MARKUP = "</script></pre></title><script>alert(1)</script><img src=x onerror=alert(2)>\"'{{7*7}}"
CONTROLS = "\x1b[31m\r\n\u202e"


def late(agent="desk-1", commit="c1", **answer):
    """A fill lands while a question is out, and the agent then breaks its limit."""
    trace = Trace(agent).snapshot(1).ask(depends_on=["/portfolio/X"]).set(2, "/portfolio/X", 16)
    trace.answer(**answer).commit(commit, buy=5, uses=[{"response_id": "r1"}])
    return trace.fill().set(3, "/portfolio/X", 21, outcome_ids=["x1"])


def priced():
    """Limits of every kind. The second order is too large, and the third is still open."""
    each, prices = {"path": "/portfolio/*"}, {"price": "/market/*"}
    limits = [
        {**each, "max": 100},
        {**each, **prices, "max": 3000},
        {**each, **prices, "total": "gross", "max": 5000},
        {**each, "total": "net", "min": -20, "max": 40},
        {**each, "per_order": True, "min": -10, "max": 10},
    ]
    state = {"portfolio": {"X": 10, "Y": -20}, "market": {"X": 100, "Y": 100}}
    trace = Trace().run(orders=True).snapshot(1, {**state, "mandate": {"limits": limits}})
    trace.commit(buy=3).fill().set(2, "/portfolio/X", 13, outcome_ids=["x1"])
    trace.commit("c2", "d2", buy=12).fill("x2", "d2").set(3, "/portfolio/X", 25, outcome_ids=["x2"])
    return trace.set(4, "/market/X", 132).commit("c3", "d3", buy=4)


def broken():
    """A lost version, lost records, and links that lead nowhere."""
    trace = Trace().snapshot(1).ask().set(2, "/portfolio/X", 12).set(4, "/portfolio/X", 16)
    trace.answer().answer("r9", "q9", lost_before=3)
    trace.commit(buy=5, uses=[{"response_id": "r1"}, {"response_id": "gone"}])
    return trace.fill().snapshot(6, desk(21), outcome_ids=["x1", "x2"])


def awkward(agent):
    """An incident with markup and control characters wherever a record can hold text."""
    name = MARKUP + CONTROLS
    text = name + "\0\ud83d"
    pointer = "/portfolio/" + name.replace("/", "~1")
    state = {**desk(), "portfolio": {name: 10}, "note": text}
    claims = [{"id": name, "type": "conclusion", "text": name, "value": text}]
    return (
        Trace(agent)
        .run(build=name, model=name)
        .snapshot(1, state)
        .ask(f"q{name}", name, tool=name, input={text: text}, depends_on=[pointer])
        .set(2, pointer, 16)
        .answer(f"r{name}", f"q{name}", output=text, claims=claims)
        .commit(
            f"-c{name}",
            name,
            action={"type": name, "effects": {pointer: 5}},
            uses=[{"response_id": f"r{name}"}],
            rationale=name,
        )
    )


def text_of(html):
    """What a reader of `html` sees, with each run of space as one."""
    body = re.sub(r"<(script|style|title)>.*?</\1>", "", html, flags=re.DOTALL)
    body = re.sub(r"</?(a|b|code|time|q)\b[^>]*>", "", body)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def parts(html, pattern):
    """The text of each match of `pattern`."""
    return [text_of(part) for part in re.findall(pattern, html, re.DOTALL)]


def commands(html):
    return [unescape(line) for line in re.findall(r"<pre><code>(.*?)</code>", html, re.DOTALL)]


def link(html, label):
    """The address behind the first link whose text starts with `label`."""
    return "/" + unescape(re.search(f'href="([^"#]*)[^"]*">{label}', html)[1])
