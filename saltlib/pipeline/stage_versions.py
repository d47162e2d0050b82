"""Stage versions, which tie each cached artifact to the code that computed it.

stages.json gives each stage a version, its source files, its upstream stages and the hash of those files.
While the source has that hash, cache keys hold the version. After an edit they hold the new hash, so the
stage is recomputed. `make stages` runs the golden tests and records the hashes.
"""

import ast
import json
import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from saltlib import migrations
from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.progress import warn_once

logger = logging.getLogger(__name__)

TABLE_PATH = Path(__file__).with_name("stages.json")
PACKAGE_DIRECTORY = Path(__file__).parents[1]
_loaded_sources: dict[Path, str] = {}  # each source file as this process first read it


@dataclass(frozen=True)
class Stage:
    name: str
    version: str  # "v1", "v2.1" with upstream stages' versions, or "code-HASH" after an edit
    variant: str = ""  # "-float32" where the hardware lacks the requested precision

    @property
    def key(self) -> str:
        """The version as a part of a cache key."""
        return migrations.get_stage_key(self.name, self.version)

    def locate(self, path: Path, keep_stale: bool = False) -> Path:
        """Return the location of this version's artifact, where `path` is named after the inputs alone.

        With `keep_stale`, the newest artifact of another version is returned if this version has none.
        """
        suffix = path.suffix if path.suffix in (".json", ".csv") else ""
        stem = path.name.removesuffix(suffix)
        current = path.with_name(f"{stem}-{self.version}{self.variant}{suffix}")
        if self.version == "v1" and not current.exists() and migrations.is_v1_path(path, self.variant):
            current = path
        if current.exists():
            return current
        patterns = [path.name, f"{stem}-v[0-9]*{suffix}", f"{stem}-code-*{suffix}"]
        stale_paths = [stale for pattern in patterns for stale in path.parent.glob(pattern)]
        if not stale_paths:
            return current
        if keep_stale:
            warn_once(
                logger, f"Using {self.name} artifacts of other code or precision: changed_code is keep."
            )
            return max(stale_paths, key=lambda stale: stale.stat().st_mtime)
        warn_once(
            logger,
            f"The code or precision of the {self.name} stage has changed, so its artifacts are recomputed "
            "beside the old ones; set changed_code to keep to use those.",
        )
        return current


@cache
def get_stage(name: str, *user_files: Path) -> Stage:
    """Return the stage `name` of stages.json. `user_files` are further sources, keyed by their content."""
    versions = [_resolve_version(stage_name) for stage_name in list_upstream_stages(name)]
    versions += [compute_digest(_normalize_source(path, _read_source(path))) for path in user_files]
    if any(isinstance(version, str) for version in versions):
        return Stage(name, f"code-{compute_digest(versions)}")
    if set(versions) == {1}:
        return Stage(name, "v1")
    return Stage(name, "v" + ".".join(map(str, versions)))


@cache
def read_stage_table() -> dict[str, dict[str, Any]]:
    """Return the rows of stages.json by stage name."""
    return json.loads(TABLE_PATH.read_bytes())


def list_sources(name: str) -> list[Path]:
    """Return the source files of the stage `name`, without those of its upstream stages."""
    patterns = read_stage_table()[name]["sources"]
    return sorted(
        {path for pattern in patterns for path in PACKAGE_DIRECTORY.glob(pattern)}, key=Path.as_posix
    )


def compute_text_hash(name: str) -> str:
    """Return the hash of a stage's source text. It is quick, and the same for every Python version."""
    return compute_digest([_read_source(path) for path in list_sources(name)])


def compute_syntax_hash(name: str) -> str:
    """Return the hash of a stage's source without comments, docstrings and formatting."""
    return compute_digest([_normalize_source(path, _read_source(path)) for path in list_sources(name)])


def check_sources_unchanged() -> None:
    """Raise if a source file was edited after it was loaded, since Python still runs the old code."""
    for path, loaded_source in _loaded_sources.items():
        source = path.read_text("utf-8-sig") if path.exists() else loaded_source
        if source == loaded_source:
            continue
        if _normalize_source(path, source) != _normalize_source(path, loaded_source):
            raise SaltError(f"{path} was edited after it was loaded; restart the kernel or the command")


def list_upstream_stages(name: str) -> list[str]:
    """Return `name`, followed by every stage that it depends on."""
    parents = read_stage_table()[name]["upstream"]
    return [name, *(stage for parent in parents for stage in list_upstream_stages(parent))]


def _resolve_version(name: str) -> int | str:
    """Return the stage's recorded version, or the hash of its source if that was edited."""
    row = read_stage_table()[name]
    if compute_text_hash(name) == row["text_hash"]:
        return row["version"]
    syntax_hash = compute_syntax_hash(name)
    return row["version"] if syntax_hash == row["syntax_hash"] else syntax_hash


def _read_source(path: Path) -> str:
    if path not in _loaded_sources:
        _loaded_sources[path] = path.read_text("utf-8-sig")
    return _loaded_sources[path]


@cache
def _normalize_source(path: Path, source: str) -> str:
    if path.suffix != ".py":
        return source
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree).replace('"', "'")  # Python versions differ in the quotes that they choose
