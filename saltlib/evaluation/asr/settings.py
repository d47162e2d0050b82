"""The `judge` section of a profile: which Whisper model transcribes, and how."""

from typing import ClassVar, Literal, Self

from saltlib.hub import get_source_key
from saltlib.settings import Settings

PRECISIONS = ("float32", "float16", "bfloat16", "int8")
_SMALL = ("small", "openai/whisper-small")
_LARGE = ("large", "large-v3", "openai/whisper-large-v3")
_TURBO = ("turbo", "large-v3-turbo", "openai/whisper-large-v3-turbo")
_PADDING_KEYS = {"full": False, "thinned": True, "graded": "graded"}  # as stored cache keys have them


class ASRSettings(Settings):
    PATHS: ClassVar[set[str]] = {"model", "sweep_model"}

    model: str = "small"  # an official name, a hub id, a directory in the hub's layout, or an official .pt
    sweep_model: str | None = None  # a cheaper model for checkpoint selection; by default, `model`
    padding: Literal["auto", "graded", "thinned", "full"] = "auto"  # how the 30 s padding is subsampled
    precision: Literal["auto", "float32", "float16", "bfloat16", "int8"] = "auto"  # `auto`: by device

    @property
    def has_validated_fast_path(self) -> bool:
        """Whether thinning and int8 were measured to preserve accuracy. They degrade whisper-tiny."""
        return self.model in (*_SMALL, *_TURBO, *_LARGE)

    @property
    def is_large(self) -> bool:
        """Whether the model is large-v3, whose 32-layer decoder int8 also quantizes."""
        return self.model in _LARGE

    @property
    def label(self) -> str:
        """The model's name in tables and captions."""
        name = self.model.replace("\\", "/").rstrip("/").rsplit("/", 1)[-1]
        name = name if "whisper" in name.lower() else f"whisper-{name}"
        if self.sweep_model in (None, self.model):
            return name
        return f"{name} (the sweep by {self.to_sweep_settings().label})"

    def resolve_padding(self, precision: str) -> str:
        """Return `padding`, with `auto` resolved for the resolved `precision`."""
        if self.padding != "auto":
            return self.padding
        if self.is_large:  # the paper's model is unapproximated in a GPU's float16
            return "graded" if precision in ("int8", "bfloat16") else "full"
        return "thinned" if self.has_validated_fast_path else "full"

    def to_per_clip_settings(self) -> Self:
        """Return the settings outside experiments, whose stored results tie `auto` to `thinned` padding."""
        is_graded = self.padding == "auto" and self.model in (*_SMALL, *_TURBO)
        return self.model_copy(update={"padding": "graded"}) if is_graded else self

    def to_sweep_settings(self) -> Self:
        """Return the settings for checkpoint selection, in which `sweep_model` replaces `model`."""
        return self.model_copy(update={"model": self.sweep_model or self.model, "sweep_model": None})

    def get_cache_key(self, precision: str | None = None) -> list[object]:
        """Return the settings that affect a hypothesis. `precision` is the resolved value of `auto`."""
        precision = precision or self.precision
        padding = self.resolve_padding(precision)
        if precision == "int8" and self.is_large:
            precision = "int8 with the decoder"
        return [get_source_key(self.model, "model.safetensors"), _PADDING_KEYS[padding], precision]

    def get_legacy_cache_key(self) -> list[object]:
        """Return the key under which saltlib 0.1.0 stored transcripts."""
        thinned = self.model in _SMALL if self.padding == "auto" else _PADDING_KEYS[self.padding]
        return [get_source_key(self.model, "model.safetensors"), thinned]
