"""F5-TTS settings and prompt preprocessing. Importing them does not import torch."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from saltlib.audio import SAMPLE_RATE
from saltlib.errors import SaltError
from saltlib.hub import fetch_pretrained_file, get_source_key
from saltlib.models.base_settings import BackboneBase, DropoutRate
from saltlib.settings import Seed, Width

if TYPE_CHECKING:
    import torch

AutoBool = Literal["auto"] | bool
F5_REPOSITORY = "SWivid/F5-TTS"
F5_MODELS = {
    "F5TTS_Base": ("base", "model_1200000.safetensors"),
    "F5TTS_v1_Base": ("v1", "model_1250000.safetensors"),
}
SILENCE_DBFS = -42
SILENCE_BLOCK_SAMPLES = SAMPLE_RATE // 100  # 10 ms
PROMPT_PADDING_SAMPLES = SAMPLE_RATE // 20  # 50 ms


class F5Settings(BackboneBase):
    """The defaults are the paper's, except that they keep the pretrained text embedding."""

    needs_prompt: ClassVar[bool] = True
    pretrained: ClassVar[bool] = True
    extra: ClassVar[str] = "f5"
    PATHS: ClassVar[set[str]] = {"weights"}
    memory_bytes: ClassVar[int] = 12 * 10**9
    _SYNTHESIS: ClassVar[set[str]] = {
        "sampling_steps",
        "guidance",
        "sway",
        "sampling_seed",
        "sampling_precision",
        "prompt_rms",
        "trim_prompts",
    }
    _OMIT_FROM_KEY_IF_DEFAULT: ClassVar[set[str]] = {"text_embedding"}
    # These affect only speed, memory and rounding.
    _OMIT_FROM_KEY: ClassVar[set[str]] = {"compile", "activation_checkpointing", "sampling_batch_frames"}

    kind: Literal["f5"]  # the backbone type
    weights: str = "F5TTS_Base"  # one of F5_MODELS, or a file
    variant: Literal["base", "v1"] | None = None  # required if `weights` is a file
    trainable: Literal["paper", "all"] = "paper"  # the text encoder and LoRA, or every weight
    text_embedding: Literal["pretrained", "random"] = "pretrained"  # its initialization
    input_rank: Width = 64  # the LoRA rank of the input projection
    attention_rank: Width = 16  # the LoRA rank of attention
    lora_dropout: DropoutRate = 0.05  # the dropout rate of LoRA's input
    # For training; auto is bfloat16 if the hardware supports it.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: AutoBool = "auto"  # torch.compile in training; auto enables it on a supported GPU
    activation_checkpointing: AutoBool = "auto"  # saves memory; auto enables it on GPUs under 38 GB
    sampling_steps: Width = 32  # steps of the ODE solver
    guidance: NonNegativeFloat = 2.0  # the strength of classifier-free guidance
    sway: float = -1.0  # a negative value concentrates the steps near the noise
    sampling_seed: Seed = 0  # seeds the initial noise
    sampling_precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"  # auto is float16 on a GPU
    trim_prompts: bool = True  # trim a prompt's leading and trailing silence
    prompt_rms: PositiveFloat = 0.1  # a quieter prompt is amplified to this RMS
    sampling_batch_frames: PositiveInt = 12_000  # the maximum number of frames in a sampling batch

    @model_validator(mode="after")
    def _validate_variant(self) -> Self:
        if self.weights not in F5_MODELS and self.variant is None:
            names = " or ".join(F5_MODELS)
            raise ValueError(f"weights is not {names}, so it is a file: set its variant, base or v1")
        for name, (variant, _) in F5_MODELS.items():
            if name in re.split(r"[/\\]", self.weights)[-2:] and self.variant not in (None, variant):
                raise ValueError(f"the variant of {name} is {variant}, not {self.variant}")
        return self

    @property
    def architecture(self) -> str:
        """The resolved variant."""
        return self.variant or F5_MODELS[self.weights][0]

    @property
    def label(self) -> str:
        name = self.weights if self.weights in F5_MODELS else f"F5-TTS ({Path(self.weights).name})"
        return f"{name} + LoRA" if self.trainable == "paper" else name

    @property
    def nominal_precision(self) -> str:
        return "float32" if self.precision == "float32" else "bfloat16"

    def resolve_precision(self, device: "torch.device | None" = None) -> str:
        return super().resolve_precision(device) if self.precision == "auto" else self.precision

    def resolve_sampling_precision(self, device: "torch.device | None" = None) -> str:
        """Return the name of the sampling dtype on `device`, by default this machine's."""
        from saltlib.devices import get_device

        if self.sampling_precision != "auto":
            return self.sampling_precision
        if self.precision == "auto" and (device or get_device()).type == "cuda":
            return "float16"  # as upstream
        return self.resolve_precision(device)

    def get_synthesis_key_fields(self) -> dict[str, Any]:
        fields = super().get_synthesis_key_fields()
        if self.precision == "auto" and self.resolve_sampling_precision() != "float16":
            fields["sampling_precision"] = self.resolve_sampling_precision()  # in a key, auto means a GPU's
        return fields

    def resolve_weights_path(self) -> Path:
        """Return the local path of the pretrained weights, downloading them if necessary."""
        if self.weights in F5_MODELS:
            return fetch_pretrained_file(F5_REPOSITORY, f"{self.weights}/{F5_MODELS[self.weights][1]}")
        if not Path(self.weights).is_file():
            raise SaltError(f"backbone.weights: there is no file {self.weights}")
        return Path(self.weights)

    def get_training_key_fields(self) -> dict[str, Any]:
        fields = super().get_training_key_fields()
        return fields | {"weights": self.get_base_weights_id(), "variant": self.architecture}

    def get_base_weights_id(self) -> str | None:
        return self.weights if self.weights in F5_MODELS else get_source_key(str(self.resolve_weights_path()))

    def prepare_prompt(self, waveform: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the prompt, trimmed and amplified as in upstream F5-TTS, and the applied gain."""
        if self.trim_prompts:
            waveform = _trim_prompt(waveform)
        gain = max(1.0, self.prompt_rms / float(np.sqrt(np.mean(waveform**2))))
        return gain * waveform, gain


def _trim_prompt(waveform: np.ndarray) -> np.ndarray:
    waveform = waveform[_count_leading_silence(waveform) :]
    waveform = waveform[: len(waveform) - _count_leading_silence(waveform[::-1])]
    if not len(waveform):
        raise SaltError(
            f"a prompt is never above {SILENCE_DBFS} dBFS; amplify it, or set backbone.trim_prompts=false"
        )
    return np.pad(waveform, (0, PROMPT_PADDING_SAMPLES))


def _count_leading_silence(waveform: np.ndarray) -> int:
    for start in range(0, len(waveform), SILENCE_BLOCK_SAMPLES):
        if np.mean(waveform[start : start + SILENCE_BLOCK_SAMPLES] ** 2) >= 10 ** (SILENCE_DBFS / 10):
            return start
    return len(waveform)
