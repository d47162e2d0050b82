"""The registry of backbone kinds: the built-in ones, and each file in the project's backbones/."""

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from saltlib.errors import SaltError
from saltlib.migrations import RENAMED_HOOKS
from saltlib.models.base_settings import BackboneBase
from saltlib.shipped_files import require_extra
from saltlib.user_code import find_user_file, load_module

if TYPE_CHECKING:
    from saltlib.models.backbone import Backbone

# Kind -> (package, class in its settings module, class in its backbone module). Only the latter needs torch.
BUILT_IN_BACKBONES = {
    "small": ("saltlib.models.small", "SmallVoiceSettings", "SmallVoice"),
    "f5": ("saltlib.models.f5", "F5Settings", "F5"),
    "tacotron2": ("saltlib.companions.tacotron", "TacotronSettings", "Tacotron"),
    "speech-tokens": ("saltlib.companions.speech_tokens", "SpeechTokenSettings", "SpeechTokens"),
}


def build_backbone(settings: BackboneBase, vocabulary: list[str]) -> "Backbone":
    """Return an untrained backbone of `settings.kind` for `vocabulary`."""
    from saltlib.models.backbone import Backbone

    if settings.extra:
        require_extra(settings.extra)
    path = find_backbone_file(settings.kind)
    if path is None:
        package, _, model_name = BUILT_IN_BACKBONES[settings.kind]
        return resolve_name(f"{package}.backbone:{model_name}")(settings, vocabulary)
    model_class = _find_subclass(path, Backbone)
    if model_class is None:
        raise SaltError(f"{path} defines no subclass of Backbone")
    return model_class(settings, vocabulary)


def find_backbone_file(kind: object) -> Path | None:
    """Return the project's file for `kind`, or None if `kind` is built in."""
    return find_user_file("backbone", kind, BUILT_IN_BACKBONES)


def _find_subclass(path: Path, base_class: type) -> Any:
    """Return the subclass of `base_class` that the file at `path` defines, or None."""
    module = load_module(path)
    subclasses = [
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base_class) and member.__module__ == module.__name__
    ]
    if len(subclasses) > 1:
        raise SaltError(f"{path} defines {len(subclasses)} subclasses of {base_class.__name__}; expected one")
    for name in RENAMED_HOOKS.keys() & {name for member in subclasses for name in vars(member)}:
        raise SaltError(f"{path} defines {name}, which is never called; rename it to {RENAMED_HOOKS[name]}")
    return subclasses[0] if subclasses else None


def _parse_settings(values: Any) -> Any:
    """Validate a dict with the settings class of its `kind`."""
    if not isinstance(values, dict):
        return values
    values = {"kind": "small", **values}
    path = find_backbone_file(values["kind"])
    if path:
        return (_find_subclass(path, BackboneBase) or BackboneBase).model_validate(values)
    package, settings_name, _ = BUILT_IN_BACKBONES[values["kind"]]
    return resolve_name(f"{package}.settings:{settings_name}").model_validate(values)


BackboneSettings = Annotated[SerializeAsAny[BackboneBase], BeforeValidator(_parse_settings)]
