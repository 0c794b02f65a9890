"""The real `serve` command, on a free port."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(db, *args, env=None, stderr=None):
    """Yields the URL. The server must then stop cleanly on Ctrl-C."""
    command = [sys.executable, "-m", "tracestore", "--db", str(db), "serve", "--port", "0", *args]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env={**os.environ, **(env or {})},
        # A job in the background inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://"), "serve did not start"
            yield url
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()
