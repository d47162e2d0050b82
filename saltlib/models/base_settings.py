"""The base classes of model settings. Importing them does not import torch."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from saltlib.errors import SaltError
from saltlib.settings import Settings
from saltlib.text.schemes import Scheme

if TYPE_CHECKING:
    import numpy as np
    import torch

    from saltlib.models.backbone import RawText

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class ModelSettings(Settings):
    """The settings of a trainable model."""

    @property
    def nominal_precision(self) -> str:
        """The training precision on hardware that supports bfloat16: "bfloat16" or "float32"."""
        return "float32"

    def resolve_precision(self, device: "torch.device | None" = None) -> str:
        """Return the training precision on `device`, by default this machine's."""
        if self.nominal_precision == "float32":
            return "float32"
        from saltlib.devices import get_device, has_bfloat16

        return "bfloat16" if has_bfloat16(device or get_device()) else "float32"


class BackboneBase(ModelSettings):
    """A backbone's settings, and the capabilities that an experiment queries before building it."""

    needs_prompt: ClassVar[bool] = False
    learns_speakers: ClassVar[bool] = False
    has_fixed_vocabulary: ClassVar[bool] = False  # whether tensor shapes are the same for every scheme
    pretrained: ClassVar[bool] = False
    memory_bytes: ClassVar[int] = 10**9
    gpu_memory_bytes: ClassVar[int | None] = None  # with a value, `workers: fit` lets workers share a GPU
    extra: ClassVar[str | None] = None  # the optional dependency group that it requires
    _SYNTHESIS: ClassVar[set[str]] = set()  # fields that affect synthesis, but not training
    _OMIT_FROM_KEY: ClassVar[set[str]] = set()  # other fields that are not in the training key

    kind: str

    @property
    def label(self) -> str:
        """The display name, for captions."""
        return self.kind

    def get_training_key_fields(self) -> dict[str, Any]:
        """Return the settings that affect the trained weights."""
        return self.get_key_fields(exclude=self._SYNTHESIS | self._OMIT_FROM_KEY)

    def get_synthesis_key_fields(self) -> dict[str, Any]:
        """Return the settings that affect only synthesis."""
        return self.model_dump(include=self._SYNTHESIS)

    def get_base_weights_id(self) -> str | None:
        """Return the identifier of the pretrained weights that checkpoints depend on, if any."""
        return None

    def check_scheme(self, scheme: Scheme) -> None:
        """Raise a SaltError if the backbone would ignore distinctions that `scheme` makes."""

    def check_texts(self, texts: Iterable[str]) -> None:
        """Report any per-sentence settings that match none of `texts`."""

    def build_raw_text(self, text: str, lexicon: Mapping[str, str], training: bool) -> "RawText | None":
        """Return the input that the backbone takes in addition to tokens, if any."""
        return None

    def prepare_prompt(self, waveform: "np.ndarray") -> "tuple[np.ndarray, float]":
        """Return the preprocessed prompt, and the gain by which the output must be divided."""
        raise SaltError(f"backbone.kind={self.kind!r} does not accept an audio prompt")
