"""Where a store's derived files live."""

import os
from hashlib import sha256
from pathlib import Path

from tracestore.log.log import Log


def cache_root() -> Path:
    """The folder that holds everything that tracestore caches. It may not exist."""
    root = os.environ.get("TRACESTORE_CACHE")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("tracestore")
    return Path(root).expanduser().absolute()


def cache_path(log: Log) -> Path | None:
    """The store's cache folder, which may not exist. A store in memory has none."""
    if log.target == ":memory:":
        return None
    return cache_root() / sha256(os.fsencode(log.identity)).hexdigest()[:24]


def cache_folder(log: Log) -> Path | None:
    """The store's cache folder, made readable by its owner alone. None if it is unwritable."""
    folder = cache_path(log)
    if folder is None:
        return None
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
