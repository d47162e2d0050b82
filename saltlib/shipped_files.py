"""What is installed: package versions, optional extras, and the shipped notebooks, profiles and manual."""

import platform
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from saltlib.errors import SaltError
from saltlib.files import read_json_or_none, write_bytes
from saltlib.paths import is_hidden, match_disk_path

EXTRAS = {"f5": ["f5_tts", "peft", "vocos"], "tacotron2": ["vocos"], "tensorboard": ["tensorboard"]}

_WHEEL_DIRECTORY = Path(__file__).with_name("shipped")
SHIPPED_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parents[1]
SHIPPED_SUBDIRECTORIES = ("notebooks", "params", "docs")


def find_profile(source: str | Path, root: Path, subdirectory: str = "params") -> Path:
    """Return the file of a profile that is given by its path, or by its name in `subdirectory`."""
    path = match_disk_path(Path(source))
    return path if path.is_file() else _find_file(str(source), root, subdirectory, ".yaml")


def find_notebook(name: str, root: Path) -> Path:
    """Return the file of the notebook `name`. A copy under `root` takes precedence."""
    return _find_file(name, root, "notebooks", ".ipynb")


def get_notebook_requirements(names: Iterable[str], root: Path) -> set[str]:
    """Return what the notebooks' metadata require of a run: `recordings`, `metrics`, `counts`."""
    notebooks = [read_json_or_none(find_notebook(name, root)) or {} for name in names]
    return {item for notebook in notebooks for item in notebook.get("metadata", {}).get("saltlib_needs", [])}


def copy_shipped_files(target: Path) -> tuple[list[Path], list[Path]]:
    """Copy the shipped files into `target`. Return those copied, and those skipped because they exist."""
    copied_paths = []
    skipped_paths = []
    for subdirectory in SHIPPED_SUBDIRECTORIES:
        for source in sorted((SHIPPED_DIRECTORY / subdirectory).rglob("*")):
            relative_path = source.relative_to(SHIPPED_DIRECTORY)
            if not source.is_file() or any(map(is_hidden, relative_path.parts)):
                continue
            if (target / relative_path).exists():
                skipped_paths.append(relative_path)
            else:
                write_bytes(target / relative_path, source.read_bytes())
                copied_paths.append(relative_path)
    return copied_paths, skipped_paths


def _find_file(name: str, root: Path, subdirectory: str, suffix: str) -> Path:
    directories = [root / subdirectory, SHIPPED_DIRECTORY / subdirectory]
    for directory in directories:
        path = match_disk_path(directory / f"{name}{suffix}")
        if path.is_file():
            return path
    names = sorted({path.stem for directory in directories for path in directory.glob(f"*{suffix}")})
    file_type = "profile" if suffix == ".yaml" else "notebook"
    raise SaltError(f"there is no {file_type} {name!r}; there are {', '.join(names)}")


@cache
def describe_software() -> dict[str, Any]:
    """Return saltlib's commit, and the versions of Python, the platform and every installed package."""
    packages = {str(package.name).lower(): package.version for package in reversed(list(distributions()))}
    return {
        "commit": _get_commit(),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": dict(sorted(packages.items())),
    }


def _get_commit() -> str | None:
    if (SHIPPED_DIRECTORY / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
        process = subprocess.run(command, cwd=SHIPPED_DIRECTORY, capture_output=True, text=True)
        return process.stdout.strip() or None
    commit_path = SHIPPED_DIRECTORY / "COMMIT"  # written when a wheel is built
    return commit_path.read_text("utf-8").strip() if commit_path.exists() else None


def find_missing_modules(extra: str) -> list[str]:
    """Return the modules of `extra` that are not installed."""
    return [module for module in EXTRAS[extra] if not find_spec(module)]


def require_extra(extra: str) -> None:
    """Raise a SaltError unless every module of `extra` is installed."""
    for module in EXTRAS[extra]:
        require_module(module)


def require_module(module: str) -> None:
    """Raise a SaltError that names the extras that provide `module`, unless it is installed."""
    if not find_spec(module):
        extras = [extra for extra, modules in EXTRAS.items() if module in modules]
        raise SaltError(
            f"{module} is not installed. It comes with the extra {' or '.join(extras)}: reinstall saltlib "
            f'with that in brackets after its directory or wheel, as in pip install ".[{extras[0]}]"'
        )
