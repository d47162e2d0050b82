"""Locating the project's files, and archiving the results that a new run replaces."""

import logging
import shutil
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from saltlib.progress import warn_once

logger = logging.getLogger(__name__)


def fold_name(name: str) -> str:
    """Return `name` NFC-normalized and case-folded, for comparison."""
    return unicodedata.normalize("NFC", name).casefold()


def is_hidden(name: str) -> bool:
    """Return whether `name` is a dot-file, an Excel lock file or macOS archive metadata."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


class DirectoryIndex:
    """Looks up paths by folded name, listing each directory only once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def list_entries(self, directory: Path) -> dict[str, list[Path]]:
        """Return the entries of `directory`, grouped by folded name."""
        if directory not in self._listings:
            self._listings[directory] = defaultdict(list)
            with suppress(OSError):  # a regular file or a broken symlink
                for path in directory.iterdir():
                    self._listings[directory][fold_name(path.name)].append(path)
        return self._listings[directory]

    def find_paths(self, directory: Path, parts: Iterable[str]) -> list[Path]:
        """Return the paths under `directory` that match `parts`. An exact match excludes the others."""
        matches = [directory]
        for part in parts:
            if part == "..":
                matches = [path / part for path in matches]
                continue
            key = fold_name(part)
            matches = [path for parent in matches for path in self.list_entries(parent).get(key, ())]
            matches = [path for path in matches if path.name == part] or matches
        return matches


def match_disk_path(path: str | Path) -> Path:
    """Return `path` as the file system spells it, or unchanged if it has no unique match."""
    path = Path(path)
    if path.exists():
        return path
    anchor, *parts = path.absolute().parts
    matches = DirectoryIndex().find_paths(Path(anchor), parts)
    return matches[0] if len(matches) == 1 else path


def project_root() -> Path:
    """Return the nearest directory that contains params/, searching upward from the working directory."""
    start = Path.cwd()
    return next((path for path in (start, *start.parents) if (path / "params").is_dir()), start)


def get_archive_directory(figure_directory: Path) -> Path:
    """Return a timestamped directory. For figures/NAME it is under runs/NAME, which is not published."""
    parent = figure_directory.absolute()
    if parent.parent.name == "figures":
        parent = parent.parents[1] / "runs" / parent.name
    return parent / "earlier" / time.strftime("%Y-%m-%d_%H-%M-%S")


def archive_files(paths: Iterable[Path], archive_directory: Path, reason: str) -> None:
    """Move `paths` into `archive_directory`, and log that they `reason`, as in "have changed"."""
    for path in paths:
        target = archive_directory / path.parent.name / path.name
        while target.exists():
            target = target.with_stem(f"{target.stem}-again")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
        warn_once(logger, f"Earlier files in {path.parent} {reason}, and are moved to {target.parent}")
