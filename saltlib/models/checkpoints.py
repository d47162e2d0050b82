"""Checkpoints: safetensors files with JSON metadata. Nothing is pickled, and verifying one needs no torch.

The metadata holds the SHA-256 of the whole file, computed with that field set to zeros.
"""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from saltlib.errors import SaltError
from saltlib.files import write_atomically

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
_BLANK_CHECKSUM = "0" * 64


def save_checkpoint(path: Path, tensors: "dict[str, Tensor]", metadata: dict[str, Any]) -> None:
    """Write `tensors` and their `metadata` to `path` atomically, with a checksum."""
    from safetensors.torch import save

    metadata = {**metadata, "format": FORMAT_VERSION, "checksum": _BLANK_CHECKSUM}
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    content = save(cpu_tensors, {"saltlib": json.dumps(metadata, sort_keys=True)})
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.seek(content.index(_BLANK_CHECKSUM.encode()))
        file.write(hashlib.sha256(content).hexdigest().encode())


def load_checkpoint(path: Path) -> "tuple[dict[str, Tensor], dict[str, Any]]":
    """Return the tensors and the metadata of the checkpoint at `path`, after verifying it."""
    metadata = read_checkpoint_metadata(path)
    with safe_open(path, "pt") as file:
        return file.get_tensors(), metadata


def read_checkpoint_metadata(path: Path) -> dict[str, Any]:
    """Return the metadata of the checkpoint at `path`, or raise a SaltError if the file is invalid."""
    if not path.is_file():
        raise SaltError(f"there is no checkpoint at {path}")
    is_recoverable = path.parent.name == "checkpoints" or path.name == "resume.safetensors"
    remedy = "run the training again to restore it" if is_recoverable else "replace it with an intact copy"
    try:
        with safe_open(path, "np") as file:
            metadata = json.loads((file.metadata() or {}).get("saltlib", "{}"))
    except (SafetensorError, ValueError) as error:
        raise SaltError(f"{path} is corrupt or is not a safetensors file ({error}); {remedy}") from error
    if "format" not in metadata:
        raise SaltError(f"{path} is not a saltlib checkpoint")
    if metadata["format"] > FORMAT_VERSION:
        raise SaltError(f"{path} has checkpoint format {metadata['format']}; upgrade saltlib to open it")
    checksum = metadata.pop("checksum", None)  # releases up to 0.2.0 wrote none
    stat = path.stat()
    file_version = (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
    if checksum and checksum != _compute_checksum(path, checksum, file_version):
        raise SaltError(f"{path} is corrupt: it does not match its checksum; {remedy}")
    return metadata


def is_intact_checkpoint(path: Path) -> bool:
    """Return whether `path` is a checkpoint that `load_checkpoint` accepts."""
    try:
        read_checkpoint_metadata(path)
    except SaltError:
        return False
    return True


@lru_cache(maxsize=4096)
def _compute_checksum(path: Path, stored_checksum: str, file_version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        size_field = file.read(8)
        header = size_field + file.read(int.from_bytes(size_field, "little"))
        digest = hashlib.sha256(header.replace(stored_checksum.encode(), _BLANK_CHECKSUM.encode(), 1))
        return hashlib.file_digest(file, lambda: digest).hexdigest()
