"""Loading Whisper's weights from the hub or an official file, and converting their precision."""

import platform
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import scipy.linalg
import torch
import whisper
from accelerate import init_empty_weights
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from whisper.model import ModelDimensions, Whisper

from saltlib.devices import get_device, has_bfloat16
from saltlib.errors import SaltError
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.files import read_json
from saltlib.hub import fetch_pretrained_file

MAX_INT8_WEIGHT = 63  # without VNNI, pairs of products are summed in 16 bits, which ±127 would overflow
_ROTATION = torch.from_numpy(scipy.linalg.hadamard(32) / 32**0.5).float()
_HUB_ALIASES = {"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"}
_KEY_REPLACEMENTS = {  # from the hub's key names to openai-whisper's, applied in order
    "model.": "",
    "layers": "blocks",
    "_attn_layer_norm": "_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def get_whisper_source(name: str) -> str:
    """Return the hub repository of an official model name, and any other `name` unchanged."""
    return f"openai/whisper-{_HUB_ALIASES.get(name, name)}" if name in whisper.available_models() else name


def get_whisper_files(name: str) -> list[Path]:
    """Return an official .pt file, or the hub's config and weights, which are downloaded if necessary."""
    if Path(name).is_file():
        return [Path(name)]
    source = get_whisper_source(name)
    return [fetch_pretrained_file(source, "config.json"), fetch_pretrained_file(source, "model.safetensors")]


def load_whisper(name: str, precision: str = "float32", quantize_decoder: bool = False) -> Whisper:
    """Return the model that `judge.model` names, on the CPU. `quantize_decoder` applies to int8."""
    paths = get_whisper_files(name)
    try:
        # load_model unpickles with weights_only, which executes no code.
        model = whisper.load_model(name, "cpu") if len(paths) == 1 else _load_hub_layout(*paths)
    except (KeyError, RuntimeError, SafetensorError, UnpicklingError) as error:
        raise SaltError(f"judge.model={name!r} is not a complete Whisper model: {error}") from error
    if not model.is_multilingual:
        raise SaltError(f"judge.model={name!r} is English-only; use a multilingual Whisper model")
    _convert_precision(model, precision, quantize_decoder)
    return model.eval()


def _load_hub_layout(config_path: Path, weights_path: Path) -> Whisper:
    config = read_json(config_path)
    dimensions = ModelDimensions(
        n_mels=config["num_mel_bins"],
        n_audio_ctx=config["max_source_positions"],
        n_audio_state=config["d_model"],
        n_audio_head=config["encoder_attention_heads"],
        n_audio_layer=config["encoder_layers"],
        n_vocab=config["vocab_size"],
        n_text_ctx=config["max_target_positions"],
        n_text_state=config["d_model"],
        n_text_head=config["decoder_attention_heads"],
        n_text_layer=config["decoder_layers"],
    )
    tensors = {}
    with safe_open(weights_path, "pt") as file:
        keys = file.keys()
    for key in keys:
        with safe_open(weights_path, "pt") as file:  # reopened, so that mapped pages do not stay resident
            tensor = file.get_tensor(key).clone()
        for old, new in _KEY_REPLACEMENTS.items():
            key = key.replace(old, new)
        tensors[key] = tensor
    tensors.pop("proj_out.weight", None)  # tied to the token embedding
    with init_empty_weights(), _SkipNormalInit():
        model = Whisper(dimensions)
    model.load_state_dict(tensors, assign=True)
    return model


class _SkipNormalInit(TorchFunctionMode):
    """Skips `nn.init.normal_`, which on the meta device takes seconds to import torch's compiler."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if func is nn.init.normal_ else func(*args, **(kwargs or {}))


def resolve_precision(settings: ASRSettings) -> str:
    """Return `settings.precision`, with `auto` resolved to this device's fastest validated precision."""
    device = get_device()
    has_int8 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    if settings.precision == "int8" and not has_int8:
        raise SaltError("judge.precision='int8' requires an x86 processor and no GPU; use 'auto'")
    if settings.precision != "auto":
        return settings.precision
    if device.type == "cuda":
        return "float16"  # whisper.transcribe's default
    if has_bfloat16(device):
        return "bfloat16"
    return "int8" if has_int8 and settings.has_validated_fast_path else "float32"


def _convert_precision(model: Whisper, precision: str, quantize_decoder: bool) -> None:
    """Convert `model` in place, a layer at a time. Layer norms and positional embeddings are float32."""
    dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
    for name in [name for name, _ in model.named_modules()]:
        module = model.get_submodule(name)
        # Cross-attention multiplies by these two weights directly.
        is_regrouped = name.endswith(("cross_attn.key", "cross_attn.value"))
        is_quantized = name.startswith("encoder") or (quantize_decoder and not is_regrouped)
        if precision == "int8" and is_quantized and isinstance(module, nn.Linear):
            model.set_submodule(name, Int8Linear(module))
        elif precision == "int8" and not is_regrouped and _is_packable(module, nn.Linear):
            model.set_submodule(name, Float16Linear(module))
        elif isinstance(module, nn.Linear | nn.Conv1d | nn.Embedding | nn.LayerNorm):
            module.to(torch.float32 if isinstance(module, nn.LayerNorm) else dtype)
    if precision == "int8" and _is_packable(model.decoder.token_embedding, nn.Embedding):
        model.decoder.output_projection = Float16Linear(model.decoder.token_embedding)
    for part in (model.encoder, model.decoder):
        part.positional_embedding.data = part.positional_embedding.data.float()


def _is_packable(module: nn.Module, layer_type: type[nn.Linear] | type[nn.Embedding]) -> bool:
    """Return whether `module` is a `layer_type` that `Float16Linear` computes without rounding a weight."""
    if not isinstance(module, layer_type) or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return False
    return all(torch.equal(rows, rows.half().to(rows.dtype)) for rows in module.weight.detach().split(256))


class Float16Linear(nn.Module):
    """A float32 linear layer whose weights are stored in float16, as Whisper's are published.

    Decoding multiplies few rows at a time, so reading half the bytes, prepacked, doubles its speed.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        bias = None if getattr(layer, "bias", None) is None else layer.bias.detach().float()
        self.packed = torch.ops.quantized.linear_prepack_fp16(layer.weight.detach().float(), bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(hidden, self.packed)


class Int8Linear(nn.Module):
    """A linear layer with int8 weights and dynamically quantized inputs.

    Whisper's activations have large outliers, so each position has its own scale, and a Hadamard rotation
    of both inputs and weights spreads an outlier over 32 channels without changing their product.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        quantized = torch.empty(linear.weight.shape, dtype=torch.int8)
        self.scales = torch.empty(linear.out_features)
        self.row_sums = torch.empty(linear.out_features)
        for start in range(0, linear.out_features, 64):  # large temporaries would fragment the heap
            rows = slice(start, start + 64)
            weight = _rotate_channels(linear.weight.detach()[rows].float())
            self.scales[rows] = weight.abs().amax(dim=1).clamp(min=1e-8) / MAX_INT8_WEIGHT
            quantized[rows] = weight.div_(self.scales[rows, None]).round_()
            self.row_sums[rows] = weight.sum(dim=1) * self.scales[rows]
        self.packed = torch.ops.onednn.qlinear_prepack(quantized, None)
        self.zero_points = torch.zeros(linear.out_features, dtype=torch.long)
        self.bias = torch.zeros(linear.out_features) if linear.bias is None else linear.bias.detach().float()

    def forward(self, hidden: Tensor) -> Tensor:
        return self.multiply(*self.quantize(hidden))

    @staticmethod
    def quantize(hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the rotated `hidden` as uint8, with each position's step and minimum."""
        hidden = _rotate_channels(hidden)
        minimum = hidden.amin(dim=-1, keepdim=True)
        step = (hidden.amax(dim=-1, keepdim=True) - minimum).clamp(min=1e-8) / 255
        # The direct conversion from float32 is not vectorized.
        return hidden.sub_(minimum).div_(step).round_().to(torch.int16).to(torch.uint8), step, minimum

    def multiply(self, quantized: Tensor, step: Tensor, minimum: Tensor) -> Tensor:
        """Return the layer's output for the result of `quantize`."""
        product = torch.ops.onednn.qlinear_pointwise(
            quantized, 1.0, 0,  # the input, with an identity scale and zero point
            self.packed, self.scales, self.zero_points, None,  # the weights, without a bias
            1.0, 0, torch.float32, "none", [], "",  # float32 output, with no fused operation
        )  # fmt: skip
        return product.mul_(step).addcmul_(minimum, self.row_sums).add_(self.bias)


def _rotate_channels(values: Tensor) -> Tensor:
    # The matrix is symmetric, and MKL's kernel for a transposed one is three times as fast on AMD.
    return (values.reshape(-1, len(_ROTATION)) @ _ROTATION.T).view(values.shape)
