"""Loading a profile from a notebook's parameters cell and papermill's injected cell.

The cells' source is parsed for the names that it assigns. The kernel's variables are not enough: they retain
a setting that was deleted from the cell, and papermill only warns about a misspelled parameter.
"""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from saltlib.errors import SaltError
from saltlib.experiment.profile import Profile, load_profile
from saltlib.settings import find_similar_name, suggest_names

SETTING_NAMES = list(Profile.model_fields)


def load_notebook_profile(namespace: Mapping[str, Any]) -> tuple[Profile, dict[str, Any]]:
    """Return the profile that the variables in `namespace` describe, and the overrides applied to it."""
    if "In" in namespace:
        cell_names, injected_names = _find_parameter_names(namespace["In"])
    else:  # a script has no cell history, and may import a function or module with a setting's name
        plain_types = str | int | float | list | dict | Path
        cell_names = [
            name for name in ("profile", *SETTING_NAMES) if isinstance(namespace.get(name), plain_types)
        ]
        injected_names = []
    if "profile" not in cell_names:
        raise SaltError('`profile` is not set; run the first cell, which sets it, as in profile = "demo"')
    valid_names = [*SETTING_NAMES, *cell_names]
    for name in injected_names:
        if name not in valid_names:
            raise SaltError(f"{name} is not a setting ({suggest_names(name, valid_names)})")
    for name in cell_names:
        similar_name = find_similar_name(name, SETTING_NAMES)
        if similar_name and name not in (*SETTING_NAMES, "profile"):
            raise SaltError(
                f"{name} is not a setting (did you mean {similar_name}?); if it is yours, rename it"
            )

    is_whole_profile = {"name", "arms"} <= set(injected_names) and "profile" not in injected_names
    names = injected_names if is_whole_profile else cell_names + injected_names
    settings = {
        name: namespace[name] for name in names if name in SETTING_NAMES and namespace.get(name) is not None
    }
    settings = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    if is_whole_profile:
        return Profile.from_dict(settings), {}
    return load_profile(namespace["profile"], settings), settings


def _find_parameter_names(history: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the names assigned by the latest cell that set `profile`, and by an injected cell after it."""
    for index in reversed(range(1, len(history))):
        cell = history[index]
        previous_names = _parse_assigned_names(history[index - 1])
        if cell.startswith("# Parameters\n") and "\n#" not in cell and "profile" in previous_names:
            return previous_names, _parse_assigned_names(cell)
        if "profile" in _parse_assigned_names(cell):
            return _parse_assigned_names(cell), []
    return [], []


def _parse_assigned_names(cell: str) -> list[str]:
    try:
        statements = ast.parse(cell).body
    except SyntaxError:
        return []
    targets = [target for node in statements if isinstance(node, ast.Assign) for target in node.targets]
    return [target.id for target in targets if isinstance(target, ast.Name)]
