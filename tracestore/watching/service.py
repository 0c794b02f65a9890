"""The watch as a process that runs for good: it tells, notes its place, and only then posts."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.watching.place import Alert, Place, read_place, sole_user, write_place
from tracestore.watching.watcher import Watcher
from tracestore.watching.webhook import Webhook

_SAVE_EVERY_S = 5
"""While there is nothing to tell. An older place costs only a second look at the same records."""


class Service:
    def __init__(
        self,
        log: Log,
        path: Path | None,
        tell: Callable[[Alert], object],
        say: Callable[[str], object],
    ) -> None:
        self._log, self._path, self._tell, self._say = log, path, tell, say
        self._webhook: Webhook | None = None
        self._saved_seq, self._saved_at, self._cannot_save = 0, 0.0, False

    def run(self, after: int | None, grace: float, url: str | None, base_url: str | None) -> None:
        """It ends only by an exception, such as KeyboardInterrupt."""
        with ExitStack() as stack:
            if self._path:
                stack.enter_context(sole_user(self._path))
            place = (self._path and read_place(self._path)) or Place.at(self._log, after)
            self._watcher, self._unposted = (
                Watcher(self._log, place, grace, self._say),
                place.unposted,
            )
            if self._path:
                write_place(self._path, place, self._log)
            stack.callback(self._save)
            if url is not None:
                self._webhook = Webhook(url, base_url, place.unposted, self._say)
                stack.callback(self._webhook.close)
            self._say(f"Watching {self._log.name} from position {place.seq:,}.")
            while True:
                self._round()
                time.sleep(self._watcher.pause)

    def _round(self) -> None:
        webhook, has_news = self._webhook, False
        with self._log.in_use():
            for alert in self._watcher.poll():
                self._tell(alert)
                has_news = True
                if webhook:
                    webhook.unposted.append(alert)
        is_due = time.monotonic() - self._saved_at >= _SAVE_EVERY_S
        if has_news or (is_due and self._watcher.seq != self._saved_seq):
            self._save()
        if webhook and webhook.step():
            self._save()

    def _save(self) -> None:
        """A full disk must not stop the alerts."""
        self._saved_seq, self._saved_at = self._watcher.seq, time.monotonic()
        if self._path is None:
            return
        unposted = list(self._webhook.unposted) if self._webhook else self._unposted
        try:
            write_place(self._path, self._watcher.place(unposted), self._log)
        except TracestoreError as error:
            if not self._cannot_save:
                self._say(f"{error} The watch goes on, but a restart may repeat alerts.")
            self._cannot_save = True
        else:
            self._cannot_save = False
