import pytest
import torch
from safetensors.torch import save_file

from saltlib import SaltError
from saltlib.models import checkpoints
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint


def test_load_checkpoint_rejects_foreign_truncated_and_newer_files(tmp_path, monkeypatch):
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    save_checkpoint(tmp_path / "valid", {"weight": torch.ones(100)}, {})
    (tmp_path / "truncated").write_bytes((tmp_path / "valid").read_bytes()[:-100])
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 99)
        save_checkpoint(tmp_path / "newer", {}, {})
    messages = {
        "foreign": "not a saltlib",
        "truncated": "corrupt",
        "newer": "format 99",
        "absent": "no checkpoint",
    }
    for name, message in messages.items():
        with pytest.raises(SaltError, match=message):
            load_checkpoint(tmp_path / name)


def test_load_checkpoint_detects_any_changed_byte(tmp_path):
    save_checkpoint(tmp_path / "valid", {"weight": torch.ones(8)}, {"step": 3})
    content = (tmp_path / "valid").read_bytes()
    for index in range(len(content)):
        path = tmp_path / f"changed_{index}"
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        try:
            tensors, metadata = load_checkpoint(path)
        except SaltError as error:
            assert str(path) in str(error)
            assert "\n" not in str(error)
        else:  # only the checksum's own key can change unnoticed
            assert content.index(b"checksum") <= index < content.index(b"checksum") + 8
            assert torch.equal(tensors["weight"], torch.ones(8))
            assert metadata["step"] == 3


def test_load_checkpoint_accepts_file_without_checksum(tmp_path):
    save_file({"weight": torch.ones(8)}, tmp_path / "old", {"saltlib": '{"format": 1, "step": 3}'})
    tensors, metadata = load_checkpoint(tmp_path / "old")
    assert torch.equal(tensors["weight"], torch.ones(8))
    assert metadata == {"format": 1, "step": 3}
