import runpy

from tests.recorder.tools import audited, codes, records
from tests.support import ROOT
from tests.test_docs import BLOCK


def test_the_documented_langgraph_agent_is_recorded_and_gated(tmp_path, path, monkeypatch):
    blocks = BLOCK.findall((ROOT / "docs/recording.md").read_text("utf-8"))
    [source] = [text for _, title, text in blocks if title == "graph_agent.py"]
    (tmp_path / "graph_agent.py").write_text(source, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("graph_agent.py")

    requests, responses = records(path, "request"), records(path, "response")
    assert [request.type for request in requests] == ["model", "tool", "model"]
    assert (requests[1].tool, requests[1].input) == ("room_for", {"units": 5})
    assert [message["type"] for message in requests[2].input] == ["human", "ai", "tool"]
    assert (responses[1].output, responses[2].output["content"]) == ("5 more fit", "buy")
    refusal = records(path, "validation")[0]
    assert [check.rule for check in refusal.checks] == ["obsolete_claim_used", "limit_breached"]
    assert records(path, "decision")[-1].action.type == "hold"
    assert codes(audited(path, "error", "info")) == ["late_response"]
    assert {one.incident for one in audited(path, "warning")} == {refusal.id}
