"""Text, JSON and YAML input, atomic output, and content hashes."""

import errno
import gzip
import hashlib
import json
import os
import re
import secrets
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from saltlib.errors import SaltError

MAX_TEXT_BYTES = 200_000_000
MAX_YAML_CHARACTERS = 1_000_000
MAX_YAML_VALUES = 200_000
MAX_YAML_DEPTH = 30


class TextReadError(SaltError):
    """A file cannot be read as text. `reason` is the message without the path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


def read_text(path: str | Path) -> str:
    """Return a user's UTF-8, UTF-16 or CP949 file, which may be gzipped, as NFC-normalized text."""
    from bs4.dammit import UnicodeDammit  # slow to import

    path = Path(path)
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise TextReadError(path, "is a corrupt gzip file") from None
    if len(content) > MAX_TEXT_BYTES:
        raise TextReadError(path, f"is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for a text file")
    # The byte-order mark decides, or else the first encoding that fits. Latin-1 fits anything.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp949", "latin-1"])
    if decoded.original_encoding not in (None, "utf-8", "utf-16le", "utf-16be", "cp949"):
        raise TextReadError(path, "is not text in UTF-8, UTF-16 or CP949")
    return unicodedata.normalize("NFC", decoded.unicode_markup or "")


def read_json(path: str | Path) -> Any:
    """Return the value in a UTF-8 JSON file that saltlib wrote."""
    return json.loads(Path(path).read_text("utf-8"))


def read_json_or_none(path: str | Path) -> Any:
    """Return the value in a UTF-8 JSON file, or None if the file is missing or corrupt."""
    try:
        return read_json(path)
    except (FileNotFoundError, ValueError):
        return None


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block exits without an error."""
    path = Path(path)
    # The name is random because containers that share a directory can have equal PIDs.
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        # NumPy reports a full disk without an errno.
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT) or " requested and " in str(error)
        reason = "the disk is full; free some space, and finished work is kept" if is_disk_full else error
        raise OSError(f"cannot write {path}: {reason}") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_bytes(path: str | Path, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: str | Path, value: Any) -> None:
    """Write `value` to `path` atomically as UTF-8 JSON."""
    write_bytes(path, (json.dumps(value, ensure_ascii=False, indent=1) + "\n").encode())


def compute_digest(*values: Any) -> str:
    """Return a 12-digit hexadecimal hash of JSON-serializable values, equal on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def derive_seed(*values: Any) -> int:
    """Return a random seed that depends only on the JSON-serializable `values`."""
    return int(compute_digest(*values), 16)


def compute_file_digest(path: str | Path) -> str:
    """Return the first 16 hexadecimal digits of the file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def parse_yaml(text: str, source: str) -> Any:
    """Return the value of YAML `text`, rejecting duplicate keys. Errors name `source`."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise SaltError(f"{source} is longer than the limit of {MAX_YAML_CHARACTERS:,} characters")
    try:
        return yaml.load(text.replace("\xa0", " "), _SettingsLoader)  # web pages paste no-break spaces
    except (yaml.YAMLError, ValueError) as error:
        raise SaltError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise SaltError(f"{source} is nested more than {MAX_YAML_DEPTH} deep") from None


class _SettingsLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Enforce the size limits, counting an alias at every use, as validation will."""
        stack = [(node, 0)]
        value_count = 0
        while stack:
            parent, depth = stack.pop()
            if depth > MAX_YAML_DEPTH:
                raise RecursionError
            children = _get_child_nodes(parent)
            value_count += len(children)
            if value_count > MAX_YAML_VALUES:
                raise yaml.YAMLError(f"with its aliases expanded, it has over {MAX_YAML_VALUES:,} values")
            stack += [(child, depth + 1) for child in children]
        return super().construct_document(node)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Keep 010, 1_0000, 12:30 and dates as strings, since they may be speaker names or utterance ids."""
        tag = super().resolve(kind, value, implicit)
        is_irregular_integer = tag.endswith(":int") and not re.fullmatch(r"0|-?[1-9]\d*", value)
        return self.DEFAULT_SCALAR_TAG if is_irregular_integer or tag.endswith(":timestamp") else tag

    def construct_scalar(self, node: Any) -> Any:
        """Reject an unquoted scheme rule that YAML would truncate at its word boundary symbol, #."""
        if isinstance(node, yaml.ScalarNode) and node.style is None and re.search("(->|→).*/", node.value):
            end: Any = node.end_mark
            if end.buffer[end.pointer : end.pointer + 80].lstrip(" ").startswith("#"):
                raise yaml.YAMLError(
                    f"put the rule on line {end.line + 1} in quotes, since # starts a comment"
                )
        return super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Reject a duplicate key, which PyYAML would silently let replace the first."""
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in keys:
                    raise yaml.YAMLError(f"the key {key.value} is given twice")
                keys.add(key.value)
        return super().construct_mapping(node, deep)


def _get_child_nodes(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []
