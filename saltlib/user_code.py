"""Loading of user-defined backbones and schemes: Python files in directories beside params/.

A checkpoint identifies its backbone and scheme by plain names, never by import paths, so a downloaded
checkpoint cannot select arbitrary code to run.
"""

import sys
from collections.abc import Collection
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from saltlib.errors import SaltError
from saltlib.paths import project_root

loaded_paths: list[Path] = []  # a worker loads these, in order, before it receives their classes


def find_user_file(category: str, name: object, built_in_names: Collection[str]) -> Path | None:
    """Return the project's file for the "backbone" or "scheme" `name`, or None if `name` is built in."""
    paths = {path.stem: path for path in (project_root() / f"{category}s").glob("[!._]*.py")}
    if not isinstance(name, str) or name not in {*built_in_names, *paths}:
        choices = ", ".join([*built_in_names, *sorted(paths)]) or "none"
        raise SaltError(
            f"there is no {category} {name!r}, built in or as a file in {category}s/; there are {choices}"
        )
    if name in built_in_names and name in paths:
        raise SaltError(f"{paths[name]} has the name of a built-in {category}; rename the file")
    return paths.get(name)


@cache
def load_module(path: Path) -> ModuleType:
    """Return the module defined by `path`, which is executed once per process."""
    module = execute_file(path, f"saltlib_user_{len(loaded_paths)}")
    loaded_paths.append(path)
    return module


def execute_file(path: Path, module_name: str) -> ModuleType:
    """Execute `path` and return it as the module `module_name`."""
    spec: Any = spec_from_file_location(module_name, path)
    module = module_from_spec(spec)
    sys.modules[module_name] = module
    # `spec.loader` would use cached bytecode, which misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
