"""Where a store's derived files live, and deleting them."""

import os
import re
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError

_IS_OURS = re.compile(r"[0-9a-f]{24}").fullmatch
_LAST_ERASURE = "last-erasure"


def cache_root() -> Path:
    """The folder that holds everything that tracestore caches. It may not exist."""
    root = os.environ.get("TRACESTORE_CACHE")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("tracestore")
    return Path(root).expanduser().absolute()


def _folder_of(identity: str) -> Path:
    return cache_root() / sha256(os.fsencode(identity)).hexdigest()[:24]


def cache_path(log: Log) -> Path | None:
    """The store's cache folder, which may not exist. A store in memory has none."""
    return None if log.target == ":memory:" else _folder_of(log.identity)


def cache_folder(log: Log) -> Path | None:
    """The store's cache folder, made readable by its owner alone. None if it is unwritable."""
    folder = cache_path(log)
    if folder is None:
        return None
    try:
        if not is_current(folder, log):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not is_current(folder, log):
            (folder / _LAST_ERASURE).write_text(_last_erasure(log))
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def is_current(folder: Path, log: Log) -> bool:
    """Whether the folder was begun after the log's last erasure.

    An erased store has the hashes of the one that it replaces, so those cannot tell.
    """
    try:
        noted = (folder / _LAST_ERASURE).read_text(errors="replace")
    except OSError:
        noted = ""
    return noted == _last_erasure(log)


def _last_erasure(log: Log) -> str:
    seq = log.last_erasure()
    return (log.hash_at(seq) or "") if seq else ""


def size_of(folder: Path) -> int:
    """The bytes of all the files in a folder, which need not exist."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def clear_store_cache(identity: str) -> list[str]:
    """Delete one store's folder. Returns a sentence if some of it is left."""
    return _delete(_folder_of(identity))


def clear_cache() -> int:
    """Delete every store's folder, and nothing else in the root. Returns the bytes freed."""
    root = cache_root()
    folders = [one for one in root.iterdir() if _IS_OURS(one.name)] if root.is_dir() else []
    folders = list(filter(Path.is_dir, folders))
    size = sum(map(size_of, folders))
    if left := [sentence for folder in folders for sentence in _delete(folder)]:
        raise TracestoreError(" ".join(left))
    return size


def _delete(folder: Path) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    if size_of(folder):
        return [f"The cache at {folder} could not be emptied. Stop what uses it, and delete it."]
    return []
