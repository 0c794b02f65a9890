"""`tracestore demo`, and the example agent that it shares with the tutorial."""

import json
import re
import subprocess

from tests.support import ROOT


def test_it_tells_the_story_twice_and_its_commands_work(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACESTORE_DB", str(tmp_path / "mine.db"))
    tour = json.loads(cli("demo", "--json").stdout)
    assert [bool(episode["fixture"]) for episode in tour["samples"]] == [True, True, True, False]
    for episode in tour["samples"][:3]:
        assert "late" in episode["failed_arms"]["recorded"]
        assert episode["failed_arms"]["reference"] == []
    assert tour["live"]["failed_arms"] == {"naive": ["late"], "fixed": []}
    loop = tour["tool_loop"]
    assert (loop["sent"], loop["sent_with_enforce"]) == ([40], [10])
    assert all(word in loop["cause"] for word in ("get_positions", "F-1", "130"))

    agent = tmp_path / "tracestore-demo" / "agent.py"
    agent.write_text(edited := agent.read_text() + "# Mine.\n")
    lines = cli("demo").stdout.splitlines()
    assert agent.read_text() == edited
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 80

    commands = lines[lines.index("3. Your turn.") + 1 :]
    script = "\n".join(f"{command}\necho exit=$?" for command in commands)
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"exit=(\d+)", done.stdout) == ["0", "1", "0", "0", "1", "0"], done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["tracestore-demo"]


def test_it_keeps_out_of_a_folder_that_is_not_its_own(cli, tmp_path):
    (tmp_path / "traces.db").write_bytes(b"mine")
    assert "--out" in cli("demo", "--out", ".", exits=2).stderr
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [
        ("traces.db", b"mine")
    ]


def test_the_tutorial_shows_the_same_agent():
    source = (ROOT / "tracestore" / "demo" / "agent.py").read_text()
    assert f'title="agent.py"\n{source}```' in (ROOT / "docs" / "tutorial.md").read_text()
