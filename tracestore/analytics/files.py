"""One view's folder in the cache: Parquet files that never change, and a manifest that lists them.

A reader pins the files that it uses, so that a later refresh in any process leaves them there.
"""

import os
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from tracestore.analytics.columns import columns_of
from tracestore.log.log import Head, Log
from tracestore.replay.rules.findings import RULES_VERSION

_RELEASE = version("tracestore")
"""Another release may word a reason differently, even under the same rules."""

_ALWAYS_CHECKED_BYTES = 256 * 2**20
"""Of a larger view, a file is read through only if the file system says that it was touched."""


class Segment(msgspec.Struct, frozen=True):
    name: str
    rows: int
    weight: int
    """About how many bytes its rows take as JSON."""
    size: int
    checksum: int
    changed_ns: int


class Manifest(msgspec.Struct, frozen=True):
    """The files that hold a view's rows for the log up to `head`."""

    shape: str
    rules_version: int
    head: Head
    segments: list[Segment]


Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """What moves whenever a file is written or replaced. None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, max(status.st_ctime_ns, status.st_mtime_ns)


def checksum_of(path: Path) -> int:
    """DuckDB checks nothing as it reads, and a flipped bit is often just another value."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


@lru_cache(maxsize=4096)
def _checksum_at(path: Path, stamp: Stamp) -> int:
    return checksum_of(path)


def segment_of(path: Path, rows: int, weight: int) -> Segment:
    """The entry for a file that has just been written."""
    stamp = stamp_of(path) or (0, 0, 0)
    return Segment(path.name, rows, weight, stamp[1], _checksum_at(path, stamp), stamp[2])


def when_dropped(owner: object, tidy: Callable[[], object]) -> None:
    """Call `tidy` once `owner` is gone. A forked child leaves that to its parent."""
    process = os.getpid()
    weakref.finalize(owner, lambda: process == os.getpid() and tidy())


class Pin:
    """Keeps files from being swept away, until it is dropped or its process ends."""

    def __init__(self, folder: Path, segments: list[Segment]) -> None:
        self.paths = [folder / segment.name for segment in segments]
        self._stamps = list(map(stamp_of, self.paths))
        listing = folder / f"{uuid4().hex}.pin"
        lock = FileLock(listing.with_suffix(".held"), thread_local=False)
        lock.acquire()
        when_dropped(self, partial(_unpin, listing, lock))
        listing.write_text("\n".join(segment.name for segment in segments))

    def unchanged(self) -> bool:
        return None not in self._stamps and self._stamps == list(map(stamp_of, self.paths))


def _unpin(listing: Path, lock: BaseFileLock) -> None:
    with suppress(OSError):
        listing.unlink(missing_ok=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


class ViewFolder:
    """Hold `lock` over every other use."""

    def __init__(self, root: Path, view: str) -> None:
        self.view, self.path = view, root / view
        self.path.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self.path / "lock")
        self.manifest_path = self.path / "manifest"
        self._shape = f"{view} {_RELEASE} {columns_of(view)}"

    def read(self) -> Manifest | None:
        """The manifest, or None if it is missing or damaged."""
        try:
            checksum, _, text = self.manifest_path.read_bytes().partition(b"\n")
            if int(checksum) == zlib.crc32(text):
                return msgspec.json.decode(text, type=Manifest)
        except (FileNotFoundError, ValueError):
            pass
        return None

    def describes(self, manifest: Manifest, log: Log) -> bool:
        """Whether `manifest` was made from this very log, in the way that this release would."""
        if (manifest.shape, manifest.rules_version) != (self._shape, RULES_VERSION):
            return False
        return log.hash_at(manifest.head.seq) == manifest.head.hash

    def intact(self, manifest: Manifest) -> bool:
        large = sum(segment.size for segment in manifest.segments) > _ALWAYS_CHECKED_BYTES
        for segment in manifest.segments:
            stamp = stamp_of(path := self.path / segment.name)
            if stamp is None or stamp[1] != segment.size:
                return False
            trusted = large and stamp[2] == segment.changed_ns
            if not trusted and _checksum_at(path, stamp) != segment.checksum:
                return False
        return True

    def write(self, head: Head, segments: list[Segment]) -> None:
        text = msgspec.json.encode(Manifest(self._shape, RULES_VERSION, head, segments))
        draft = self.path / "manifest.new"
        draft.write_bytes(b"%d\n%s" % (zlib.crc32(text), text))
        draft.replace(self.manifest_path)

    def sweep(self, segments: list[Segment]) -> None:
        """Delete all but `segments` and what a live reader has pinned."""
        keep = {"lock", "manifest", *(segment.name for segment in segments)}
        for listing in self.path.glob("*.pin"):
            held = listing.with_suffix(".held")
            try:
                with FileLock(held, blocking=False):
                    pass
            except Timeout:
                with suppress(FileNotFoundError):
                    keep.update([listing.name, held.name])
                    keep.update(listing.read_text(errors="replace").split())
        for path in self.path.iterdir():
            if path.name not in keep:
                with suppress(OSError):
                    path.unlink()
