from tests.importers.fuzz import fuzz, samples


def test_damaged_files_are_taken_or_refused_cleanly():
    assert set(fuzz(range(150), samples())) == {"taken", "refused"}
