"""The base class of every settings group in a profile, and its validation messages."""

import copy
import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from saltlib.errors import SaltError

# The upper bounds reject a typo before it exhausts memory.
Width = Annotated[int, Field(gt=0, le=4096)]  # of a layer
Depth = Annotated[int, Field(gt=0, le=64)]  # a count of layers or ensemble members
Steps = Annotated[int, Field(gt=0, le=10**7)]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**63)]
WorkerCount = Width | Literal["fit"] | None


class Settings(BaseModel):
    """An immutable group of settings that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    PATHS: ClassVar[set[str]] = set()  # fields that may be paths, relative to the project's root
    # Fields added after a release. Omitting their defaults keeps that release's cache keys valid.
    _OMIT_FROM_KEY_IF_DEFAULT: ClassVar[set[str]] = set()

    def get_key_fields(self, exclude: set[str] | None = None) -> dict[str, Any]:
        """Return the values that are hashed into cache keys, without the fields in `exclude`."""
        fields = type(self).model_fields
        omitted = {
            name
            for name in self._OMIT_FROM_KEY_IF_DEFAULT
            if getattr(self, name) == fields[name].get_default(call_default_factory=True)
        }
        return self.model_dump(exclude=omitted | (exclude or set()))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Return the validated settings, or raise one SaltError that lists every invalid key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = dict.fromkeys(_format_error(details, values) for details in error.errors())
            group_name = re.sub("(?<=.)(?=[A-Z])", " ", cls.__name__).lower()
            raise SaltError(f"in the {group_name}, {'; '.join(messages)}") from None

    @model_validator(mode="before")
    @classmethod
    def _validate_keys_and_booleans(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                context = {"key": str(key), "hint": suggest_names(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_setting", "{key} is not a setting ({hint})", context)
        for key, field in cls.model_fields.items():
            # YAML parses `yes` as true, which pydantic would coerce to 1.
            if isinstance(values.get(key), bool) and "bool" not in str(field.annotation):
                raise ValueError(f"{key} cannot be {str(values[key]).lower()}")
        return values


def apply_overrides(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `values` with `overrides`, whose keys may be dotted, as in `training.steps`."""
    values = copy.deepcopy(values)
    for dotted_key, value in overrides.items():
        *parent_keys, key = dotted_key.split(".")
        group = values
        for parent_key in parent_keys:
            group = group.setdefault(parent_key, {})
            if not isinstance(group, dict):
                raise SaltError(f"cannot set {dotted_key}: {parent_key} is not a group of settings")
        is_merge = isinstance(value, dict) and isinstance(group.get(key), dict)
        group[key] = group[key] | value if is_merge else value
    return values


def find_similar_name(name: str, valid_names: Iterable[str]) -> str | None:
    """Return the valid name of which `name` is probably a typo, or None."""
    return next(iter(difflib.get_close_matches(name, valid_names, 1, cutoff=0.8)), None)


def suggest_names(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint for an unknown `name`: the closest of `valid_names`, or else all of them."""
    similar_name = find_similar_name(name, valid_names)
    return f"did you mean {similar_name}?" if similar_name else f"there are {', '.join(valid_names)}"


def _format_error(details: Mapping[str, Any], values: Any) -> str:
    """Return the message of one pydantic error, prefixed with the key as the user wrote it."""
    path = []
    for part in details["loc"]:  # `loc` also names union members, which are not keys
        is_key = isinstance(values, dict) and part in values
        if is_key or (isinstance(values, list) and isinstance(part, int)):
            path.append(str(part))
            values = values[part]
    if details["type"] == "missing":
        return f"{'.'.join([*path, details['loc'][-1]])} is missing"
    if details["type"] == "unknown_setting":
        return ".".join([*path, details["msg"]])
    message = details["msg"].removeprefix("Value error, ")
    if details["type"] == "string_pattern_mismatch":
        message = f"{details['input']!r} should start with a letter or digit, and have only those and _ . + -"
    return f"{'.'.join(path)}: {message}" if path else message
