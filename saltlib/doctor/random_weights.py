"""Randomly initialized models in their upstream file formats, for checks that download nothing."""

from pathlib import Path
from typing import Any

import torch
import yaml
from safetensors.torch import save_file
from whisper.model import ModelDimensions, Whisper

FULL_SIZE = {"dim": 1024, "depth": 22, "heads": 16, "ff_mult": 2, "text_dim": 512, "conv_layers": 4}
TINY = {"dim": 128, "depth": 2, "heads": 2, "ff_mult": 2, "text_dim": 32, "conv_layers": 2}
# Independent of the backbone's flags, so that a comparison with upstream also checks those.
UPSTREAM_FLAGS: dict[str, dict[str, Any]] = {
    "base": {"text_mask_padding": False, "pe_attn_head": 1},
    "v1": {"text_mask_padding": True, "pe_attn_head": None},
}


def build_upstream_cfm(
    size: dict[str, int] = TINY, variant: str = "base", token_count: int = 2545, **options: Any
) -> Any:
    """Return f5-tts's own model. `options` go to its `CFM`."""
    from f5_tts.model import CFM, DiT

    return CFM(DiT(**size, **UPSTREAM_FLAGS[variant], text_num_embeds=token_count), **options)


def write_f5(path: Path, size: dict[str, int] = TINY, fill_zeros: bool = True) -> Path:
    """Write F5-TTS weights to `path`, and return it. Without `fill_zeros`, zeroed gates hide most errors."""
    torch.manual_seed(0)
    tensors = {f"ema_model.{key}": tensor for key, tensor in build_upstream_cfm(size).state_dict().items()}
    for tensor in tensors.values():
        if fill_zeros and not tensor.any():
            tensor.normal_(0, 0.5 if tensor.ndim == 3 else 0.02)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors | {"initted": torch.tensor(True), "step": torch.tensor(1_200_000)}, path)
    return path


def write_vocos(directory: Path, dim: int = 32, layers: int = 1) -> Path:
    """Write a Vocos configuration and weights to `directory`, and return it."""
    from vocos import Vocos

    mel = {"sample_rate": 24000, "n_fft": 1024, "hop_length": 256, "n_mels": 100, "padding": "center"}
    backbone = {"input_channels": 100, "dim": dim, "intermediate_dim": 3 * dim, "num_layers": layers}
    head = {"dim": dim, "n_fft": 1024, "hop_length": 256, "padding": "center"}
    extractor_class = "vocos.feature_extractors.MelSpectrogramFeatures"
    config = {
        "feature_extractor": {"class_path": extractor_class, "init_args": mel},
        "backbone": {"class_path": "vocos.models.VocosBackbone", "init_args": backbone},
        "head": {"class_path": "vocos.heads.ISTFTHead", "init_args": head},
    }
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    torch.manual_seed(0)
    torch.save(Vocos.from_hparams(directory / "config.yaml").state_dict(), directory / "pytorch_model.bin")
    return directory


def write_whisper(path: Path, width: int, layers: int) -> Path:
    """Write a Whisper with large-v3's mel bands and vocabulary to `path`, and return it."""
    torch.manual_seed(0)
    heads = width // 64
    dimensions = ModelDimensions(128, 1500, width, heads, layers, 51_866, 448, width, heads, layers)
    model = Whisper(dimensions)
    for table in (model.decoder.positional_embedding, model.decoder.token_embedding.weight):
        torch.nn.init.normal_(table, std=0.05)
    torch.save({"dims": vars(dimensions), "model_state_dict": model.state_dict()}, path)
    return path
