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


INTERRUPTED_AT_BIRTH = """
import os, signal
from tracestore.processes import ProcessPool

def interrupt():
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
if __name__ == "__main__":
    os.register_at_fork(after_in_child=interrupt)
    with ProcessPool(2, may_fork={may_fork}) as pool:
        print(pool.submit(abs, -7).result())
else:
    interrupt()
"""


@pytest.mark.parametrize("may_fork", [False, True])
def test_ctrl_c_does_not_break_a_worker_that_is_still_starting(tmp_path, may_fork):
    program = tmp_path / "program.py"
    program.write_text(INTERRUPTED_AT_BIRTH.format(may_fork=may_fork))
    done = subprocess.run([sys.executable, program], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("7\n", "")
