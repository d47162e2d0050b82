import errno
import os

import numpy as np
import pytest

from saltlib.pipeline.cache import get_checksum_path, load_artifact, load_or_compute, save_artifact

VALUES = {"a.json": {"x": list(range(500))}, "a.npy": np.arange(500), "a.npz": {"x": np.arange(500)}}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("corruption", ["truncated", "zeroed", "deleted", "truncated without checksum"])
def test_load_or_compute_recomputes_corrupt_artifact(tmp_path, name, corruption):
    path = tmp_path / name
    load_or_compute(path, lambda: VALUES[name])
    np.testing.assert_equal(load_or_compute(path, pytest.fail), VALUES[name])
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(
        content[:middle].ljust(len(content), b"\0") if corruption == "zeroed" else content[:middle]
    )
    if corruption == "deleted":
        path.unlink()
    if corruption == "truncated without checksum":
        get_checksum_path(path).unlink()
    assert load_artifact(path) is None
    load_or_compute(path, lambda: VALUES[name])
    np.testing.assert_equal(load_artifact(path), VALUES[name])


def test_save_artifact_on_full_disk_names_file_and_keeps_old_one(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save_artifact(tmp_path / "a.json", [1])
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"a\.json.*: the disk is full"):
        save_artifact(tmp_path / "a.json", [2])
    assert load_artifact(tmp_path / "a.json") == [1]
    assert len(list(tmp_path.iterdir())) == 2
