"""Vocoder settings and loading. Importing them does not import torch."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar, Literal, Self

import yaml
from pydantic import model_validator

from saltlib.audio import BANDS, FFT_SIZE, HOP, SAMPLE_RATE
from saltlib.errors import SaltError
from saltlib.files import read_text
from saltlib.hub import fetch_pretrained_file, get_source_key
from saltlib.settings import Settings
from saltlib.shipped_files import require_module

_DEFAULT_WEIGHTS = "charactr/vocos-mel-24khz"
_BUNDLED_HIFIGANS = {
    _DEFAULT_WEIGHTS: Path(__file__).parents[2] / "synthesis/bundled/hifigan.safetensors",
    "upsampling": Path(__file__).parents[2] / "companions/hifigan/bundled.safetensors",
}
_MEL_CONFIG = {"sample_rate": SAMPLE_RATE, "n_fft": FFT_SIZE, "hop_length": HOP, "n_mels": BANDS}


class VocoderSettings(Settings):
    """In a profile, `vocoder: vocos` is short for `vocoder: {kind: vocos}`."""

    PATHS: ClassVar[set[str]] = {"weights"}

    # The first two need no weights.
    kind: Literal["source-filter", "griffin-lim", "vocos", "hifigan"] = "source-filter"
    # For vocos, a hub id or a directory; for hifigan, a file or `upsampling`, by default the bundled one.
    weights: str = _DEFAULT_WEIGHTS

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _reject_unused_weights(self) -> Self:
        if self.kind in ("source-filter", "griffin-lim") and self.weights != _DEFAULT_WEIGHTS:
            raise ValueError(f"{self.kind} takes no weights; did you mean kind: vocos or kind: hifigan?")
        return self

    @property
    def _hifigan_path(self) -> Path:
        return _BUNDLED_HIFIGANS.get(self.weights, Path(self.weights))

    def get_weights_id(self) -> str:
        """Return the identifier of the weights for cache keys, or the kind if it has no weights."""
        if self.kind == "hifigan":
            return get_source_key(str(self._hifigan_path))
        return get_source_key(self.weights, "pytorch_model.bin") if self.kind == "vocos" else self.kind

    def load_vocoder(self) -> Callable[[Any], Any]:
        """Return a function from a (frames, bands) log mel tensor to a waveform array."""
        if self.kind == "hifigan":
            from saltlib.models.vocoders.hifigan import load_generator

            return load_generator(self._hifigan_path, self.get_weights_id()).vocode
        if self.kind == "vocos":
            require_module("vocos")
            weights_path = fetch_pretrained_file(self.weights, "pytorch_model.bin")
            config_path = fetch_pretrained_file(self.weights, "config.yaml")
            return _load_vocos(config_path, weights_path, weights_path.stat().st_mtime_ns)
        from saltlib.models.vocoders.dsp import vocode_griffin_lim, vocode_source_filter

        return vocode_griffin_lim if self.kind == "griffin-lim" else vocode_source_filter


@lru_cache(maxsize=1)
def _load_vocos(config_path: Path, weights_path: Path, mtime_ns: int) -> Callable[[Any], Any]:
    import torch
    from vocos import Vocos
    from vocos.feature_extractors import MelSpectrogramFeatures
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    from saltlib.devices import get_device

    try:
        # Vocos.from_hparams would import and call any class that the file names.
        config = {name: spec["init_args"] for name, spec in yaml.safe_load(read_text(config_path)).items()}
        mel_config = config["feature_extractor"]
        if {key: mel_config.get(key) for key in _MEL_CONFIG} != _MEL_CONFIG:
            raise SaltError(f"{config_path} has incompatible mel parameters; expected {_MEL_CONFIG}")
        backbone = VocosBackbone(**config["backbone"])
        head = ISTFTHead(**config["head"])
        vocos = Vocos(MelSpectrogramFeatures(**mel_config), backbone, head)
        vocos.load_state_dict(torch.load(weights_path, "cpu", weights_only=True))
    except (KeyError, TypeError, RuntimeError, UnpicklingError, yaml.YAMLError) as error:
        raise SaltError(f"{weights_path.parent} is not a complete Vocos model: {str(error)[:300]}") from error
    vocos.to(get_device()).eval()
    return lambda mel: vocos.decode(mel.T[None].to(get_device()))[0].cpu().numpy()
