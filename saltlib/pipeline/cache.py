"""The artifact cache: files that are named after their inputs and verified by a checksum.

A checksum is a hidden file beside its artifact. An artifact without one is accepted if it parses.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from saltlib.files import compute_file_digest, write_atomically, write_bytes
from saltlib.progress import warn_once

logger = logging.getLogger(__name__)
Value = TypeVar("Value")


def get_checksum_path(path: Path) -> Path:
    """Return the path of the file that holds the checksum of `path`."""
    return path.with_name(f".{path.name}.sha256")


def is_intact(path: Path) -> bool:
    """Return whether `path` exists and matches its checksum, if it has one."""
    if not path.is_file():
        return False
    checksum_path = get_checksum_path(path)
    if checksum_path.exists() and checksum_path.read_bytes() != compute_file_digest(path).encode():
        warn_once(logger, f"Ignoring {path}: it does not match its checksum.")
        return False
    return True


@contextmanager
def write_artifact(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. On success it replaces `path`, and its checksum is stored."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        write_bytes(get_checksum_path(path), compute_file_digest(temporary_path).encode())


def save_artifact(path: Path, value: Any) -> None:
    """Save bytes as they are, an array as .npy, a dict of arrays as .npz, and any other value as JSON."""
    with write_artifact(path) as temporary_path, temporary_path.open("wb") as file:
        if isinstance(value, bytes):
            file.write(value)
        elif path.suffix == ".npy":
            np.save(file, value)
        elif path.suffix == ".npz":
            np.savez(file, **value)
        else:
            file.write(f"{json.dumps(value, ensure_ascii=False, indent=1)}\n".encode())


def load_artifact(path: Path) -> Any:
    """Return the value in a .json, .npz or (memory-mapped) .npy file, or None if it is absent or corrupt."""
    if not is_intact(path):
        return None
    try:
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r")
        if path.suffix == ".npz":
            with np.load(path) as archive:
                return dict(archive)
        return json.loads(path.read_bytes())
    except (ValueError, EOFError, BadZipFile):
        return None


def load_or_compute(path: Path | None, compute: Callable[[], Value]) -> Value:
    """Return the value cached at `path`, or else `compute()`, which is cached unless `path` is None."""
    if path is None:
        return compute()
    value = load_artifact(path)
    if value is None:
        value = compute()
        save_artifact(path, value)
    return value
