import os
import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from tracestore.processes import ProcessPool

def work():
    print("working", flush=True)
    time.sleep(600)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ProcessPool(2, may_fork={may_fork}) as pool:
            pool.submit(work).result()
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize("may_fork", [False, True])
@pytest.mark.parametrize("interrupt", [True, False], ids=["ctrl-c", "parent killed"])
def test_workers_end_quietly_with_their_parent(tmp_path, may_fork, interrupt):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM.format(may_fork=may_fork))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, program], start_new_session=True, **pipes) as parent:
        assert parent.stdout.readline() == "working\n"
        os.killpg(parent.pid, signal.SIGINT) if interrupt else parent.kill()
        # The pipes close only when every worker has gone.
        out, errors = parent.communicate(timeout=120)
    assert out == ("interrupted\n" if interrupt else "")
    assert "Traceback" not in errors
