"""A program written against a release keeps working."""

from tests.promises.pinning import DEMANDS, HOLDS
from tests.promises.surface import lines, released


def test_nothing_released_is_gone_and_nothing_more_is_demanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today, promised = lines(), released()
    typed = {line.partition(HOLDS)[0] for line in today if HOLDS in line}
    now_null = {
        line for line in promised if HOLDS in line and line.partition(HOLDS)[0] not in typed
    }
    gone = [line for line in promised - today - now_null if DEMANDS not in line]
    assert not sorted(gone), "a released name, flag, key or column is gone"
    subjects = {line.partition(":")[0] for line in promised}
    # An optional argument may itself be called `needs`.
    new = (line for line in today - promised if DEMANDS in line and " defaults to " not in line)
    demanded = [line for line in new if line.partition(":")[0] in subjects]
    assert not sorted(demanded), "something released now needs an argument that it did not"
