import errno
import os

import pytest

from gamekit.storage import atomic


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "model.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json") as caught, atomic(path) as file:
        file.write(b"new")
    assert caught.value.errno == errno.ENOSPC
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("model.json", "old")]


@pytest.mark.parametrize("name", ["folder", "file/run.zip", "file/deeper/run.zip"])
def test_a_path_that_cannot_be_written_is_named_and_the_draft_is_not(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="not written") as caught, atomic(tmp_path / name):
        pass
    assert caught.value.filename == str(tmp_path / name)
    assert ".partial" not in str(caught.value)
