"""F5-TTS as a backbone, with strict loading and saving of its weights in the upstream layout."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from accelerate import init_empty_weights
from f5_tts.model import DiT
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from saltlib.audio import BANDS, FRAME_RATE
from saltlib.devices import diagnose_compiler, to_device
from saltlib.errors import SaltError
from saltlib.files import write_atomically, write_bytes
from saltlib.models.backbone import Backbone, Example, Prompt, Request
from saltlib.models.components.layers import Dropout
from saltlib.models.f5 import flow
from saltlib.models.f5.settings import F5Settings

logger = logging.getLogger(__name__)
MAX_FRAMES = 4096  # of prompt and output together, about 43 s; F5-TTS was trained on up to 30 s
FINAL_LENGTHENING_SYLLABLES = 1  # every utterance slows down at its end, which matters for short ones
LARGE_GPU_BYTES = 38 * 2**30
CPU_MIN_LENGTH_RATIO = 0.97  # of a batch's shortest to its longest item; on a CPU, padding outweighs batching
PREFIX = "ema_model.transformer."
EMBEDDING = "text_embed.text_embed.weight"
INPUT_PROJECTION = "input_embed.proj"
HEAD_WIDTH = 64
# A weights file does not record its variant. The wrong flags load without an error and give garbled speech.
VARIANT_FLAGS: dict[str, dict[str, object]] = {
    "base": {"text_mask_padding": False, "pe_attn_head": 1},
    "v1": {"text_mask_padding": True, "pe_attn_head": None},
}
_IGNORED_KEYS = {
    "initted",
    "step",
    "ema_model.mel_spec.mel_stft.mel_scale.fb",
    "ema_model.mel_spec.mel_stft.spectrogram.window",
}


def estimate_frame_count(prompt: Prompt, syllable_count: int) -> int:
    """Return the output length at the prompt's speaking rate. Syllables are the same in every scheme."""
    extra = FINAL_LENGTHENING_SYLLABLES
    return round(len(prompt.mel) * (syllable_count + extra) / (prompt.syllables + extra))


class F5(Backbone):
    def __init__(self, settings: F5Settings, vocabulary: list[str]) -> None:
        super().__init__()
        self.settings = settings
        path = settings.resolve_weights_path()
        tensors = read_weights(path)
        self.vocabulary = extend_vocabulary(tensors, read_vocabulary(path), vocabulary)
        if settings.text_embedding == "random":
            tensors[EMBEDDING].normal_()
        self.token_ids = {token: index for index, token in enumerate(self.vocabulary)}
        dit = build_dit(tensors, settings.architecture)
        if settings.trainable == "paper":
            add_adapters(dit, settings)
        self.cfm = nn.ModuleDict({"transformer": dit})  # gives tensors the names that upstream's CFM uses
        self._run_block: flow.BlockRunner = flow.run_block

    @property
    def dit(self) -> Any:
        return self.cfm["transformer"]

    def prepare(self, examples: Sequence[Example]) -> None:
        """Configure training for the device, which affects only speed, memory and rounding."""
        for example in examples:
            if len(example.tokens) > example.frames:  # the DiT would truncate the text
                raise SaltError(f"{example.id}: the recording is far too short for its text")
        if self._is_bfloat16():
            for weight in self.dit.transformer_blocks.parameters():
                if not weight.requires_grad:
                    weight.data = weight.data.bfloat16()  # autocast would repeat this cast at every step
        for name, module in list(self.dit.named_modules()):
            if isinstance(module, nn.Dropout):
                self.dit.set_submodule(name, Dropout(module.p).train(module.training))
        self._run_block = _run_compiled_block if self._resolve_compile() else flow.run_block
        if self._resolve_activation_checkpointing():
            self._run_block = partial(checkpoint, self._run_block, use_reentrant=False)

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        mels = self.pad_batch([torch.from_numpy(example.mel()) for example in batch])
        ids = self.pad_batch([torch.tensor(self.encode(example.tokens)) for example in batch], -1)
        lengths = to_device(torch.tensor([example.frames for example in batch]), self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._is_bfloat16()):
            return {"flow": flow.compute_flow_loss(self.dit, mels, ids, lengths, self._run_block)}

    @torch.no_grad()
    def synthesize(self, requests: Sequence[Request]) -> list[Tensor]:
        settings = self.settings
        inputs = [self._build_sampling_input(request) for request in requests]
        lengths = [len(item.noise) for item in inputs]
        dit = build_dit(merge_lora_weights(self.dit), settings.architecture)
        dtype = getattr(torch, settings.resolve_sampling_precision(self.device))
        dit = flow.prepare_for_sampling(dit.to(self.device).float(), dtype)
        times = flow.get_sampling_times(settings.sampling_steps, settings.sway).to(self.device)
        mels: dict[int, Tensor] = {}
        pending = sorted(range(len(requests)), key=lambda index: -lengths[index])
        while pending:
            max_length = lengths[pending[0]]
            batch = pending[: max(1, settings.sampling_batch_frames // max_length)]
            if self.device.type == "cpu":
                batch = [index for index in batch if lengths[index] >= CPU_MIN_LENGTH_RATIO * max_length]
            batch_mels = flow.sample_mels(dit, [inputs[index] for index in batch], times, settings.guidance)
            mels.update(zip(batch, batch_mels, strict=True))
            pending = pending[len(batch) :]
        return [mels[index] for index in range(len(requests))]

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        """Return only the trainable parameters."""
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def export(self, path: Path, step: int) -> None:
        write_weights(path, merge_lora_weights(self.dit), self.vocabulary, step)

    def _build_sampling_input(self, request: Request) -> flow.SamplingInput:
        prompt = request.prompt
        if not prompt:
            raise SaltError("backbone.kind='f5' needs a prompt recording and its text")
        ids = torch.tensor(self.encode([*prompt.tokens, " ", *request.tokens]))
        frame_count = len(prompt.mel) + estimate_frame_count(prompt, request.syllables)
        if frame_count > MAX_FRAMES:
            raise SaltError(
                f"a sentence and its prompt would last {frame_count / FRAME_RATE:.0f} s, "
                f"over F5-TTS's limit of {MAX_FRAMES / FRAME_RATE:.0f} s"
            )
        if len(ids) >= frame_count:
            raise SaltError("a prompt's recording is far too short for its text")
        # Generated on the CPU, so that the noise is the same on every device.
        rng = torch.Generator().manual_seed(self.settings.sampling_seed)
        noise = torch.randn(frame_count, BANDS, generator=rng)
        return flow.SamplingInput(torch.from_numpy(prompt.mel), ids, noise)

    def _is_bfloat16(self) -> bool:
        return self.settings.resolve_precision(self.device) == "bfloat16"

    def _resolve_compile(self) -> bool:
        requested = self.settings.compile
        if requested is False or (requested == "auto" and self.device.type != "cuda"):
            return False
        problem = diagnose_compiler(self.device)
        if problem and requested is True:
            raise SaltError(f"backbone.compile is true, but {problem}")
        if problem:
            logger.warning(f"Training F5-TTS without compilation, which is slower: {problem}.")
        return not problem

    def _resolve_activation_checkpointing(self) -> bool:
        if self.settings.activation_checkpointing != "auto":
            return self.settings.activation_checkpointing
        is_cuda = self.device.type == "cuda"
        return is_cuda and torch.cuda.get_device_properties(self.device).total_memory < LARGE_GPU_BYTES


_compiled_block = torch.compile(flow.run_block)  # all blocks have the same shape, and share one compilation


def _run_compiled_block(block: Any, hidden: Tensor, time: Tensor, mask: Tensor, angles: Tensor) -> Tensor:
    """Only the batch and time dimensions are dynamic, since kernels for static widths are faster."""
    for tensor, dimensions in [(hidden, [0, 1]), (time, [0]), (mask, [0, 1]), (angles, [1])]:
        torch._dynamo.maybe_mark_dynamic(tensor, dimensions)
    return _compiled_block(block, hidden, time, mask, angles)


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the DiT's float32 state dict from an upstream checkpoint."""
    try:
        if path.suffix == ".safetensors":
            stored = load_file(path)
        else:
            stored = torch.load(path, "cpu", weights_only=True)["ema_model_state_dict"]
    except (SafetensorError, UnpicklingError, RuntimeError, KeyError) as error:
        raise SaltError(
            f"{path} is corrupt or is not an F5-TTS checkpoint ({type(error).__name__})"
        ) from error
    keys = [key for key in stored if key not in _IGNORED_KEYS]
    for key in keys:
        if not key.startswith(PREFIX):
            raise SaltError(f"{path} is not in F5-TTS's layout: it has the unexpected key {key}")
    return {key.removeprefix(PREFIX): stored[key].float() for key in keys}


def write_weights(path: Path, tensors: dict[str, Tensor], vocabulary: list[str], step: int) -> None:
    """Write an upstream checkpoint to `path`, and vocab.txt to the same directory."""
    stored = {PREFIX + key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with write_atomically(path) as temporary_path:
        save_file(stored | {"initted": torch.tensor(True), "step": torch.tensor(step)}, temporary_path)
    write_bytes(path.with_name("vocab.txt"), "".join(f"{token}\n" for token in vocabulary).encode())


def read_vocabulary(weights_path: Path | None = None) -> list[str]:
    """Return the tokens of the vocab.txt next to `weights_path`, or else of the official vocabulary."""
    source = files("f5_tts") / "infer/examples/vocab.txt"
    if weights_path and weights_path.with_name("vocab.txt").is_file():
        source = weights_path.with_name("vocab.txt")
    # No splitlines() or normalization: the first token is a space, and others are Unicode line breaks.
    return source.read_text("utf-8").removesuffix("\n").split("\n")


def extend_vocabulary(tensors: dict[str, Tensor], vocabulary: list[str], tokens: list[str]) -> list[str]:
    """Return `vocabulary` plus the new `tokens`, and append their embedding rows to `tensors`.

    New rows are sampled with the mean and standard deviation of the pretrained rows.
    """
    rows = tensors.get(EMBEDDING, torch.empty(0))
    if len(rows) != len(vocabulary) + 1:  # row 0 is padding, so token i is row i + 1
        raise SaltError(
            f"the F5-TTS weights have {len(rows)} embedding rows, but a vocabulary of {len(vocabulary)} "
            f"tokens needs {len(vocabulary) + 1}; put their own vocab.txt in the same directory"
        )
    new_tokens = [token for token in tokens if token not in vocabulary]
    new_rows = rows.mean(0) + rows.std(0) * torch.randn(len(new_tokens), rows.shape[1])
    tensors[EMBEDDING] = torch.cat([rows, new_rows])
    return vocabulary + new_tokens


def build_dit(tensors: dict[str, Tensor], variant: str) -> DiT:
    """Return a DiT that holds `tensors`, with its dimensions inferred from them."""

    def count_blocks(prefix: str) -> int:
        return len({key.removeprefix(prefix).split(".")[0] for key in tensors if key.startswith(prefix)})

    try:
        attention_width, width = tensors["transformer_blocks.0.attn.to_q.weight"].shape
        with init_empty_weights():
            dit = DiT(
                dim=width,
                depth=count_blocks("transformer_blocks."),
                heads=attention_width // HEAD_WIDTH,
                ff_mult=len(tensors["transformer_blocks.0.ff.ff.0.0.weight"]) / width,
                text_num_embeds=len(tensors[EMBEDDING]) - 1,
                text_dim=tensors[EMBEDDING].shape[1],
                conv_layers=count_blocks("text_embed.text_blocks."),
                **VARIANT_FLAGS[variant],
            )
        dit.load_state_dict(tensors, strict=True, assign=True)
    except (KeyError, RuntimeError) as error:
        raise SaltError(f"the F5-TTS weights are not a complete model: {str(error)[:300]}") from error
    return dit


def build_lora_config(settings: F5Settings) -> LoraConfig:
    """Return the paper's LoRA configuration, for the input projection and attention."""
    return LoraConfig(
        target_modules=[INPUT_PROJECTION, "to_q", "to_k", "to_v", "to_out.0"],
        r=settings.attention_rank,
        lora_alpha=2 * settings.attention_rank,
        rank_pattern={INPUT_PROJECTION: settings.input_rank},
        alpha_pattern={INPUT_PROJECTION: 2 * settings.input_rank},
        lora_dropout=settings.lora_dropout,
    )


def add_adapters(dit: DiT, settings: F5Settings) -> None:
    """Add LoRA adapters to `dit`, and freeze all other weights except the text encoder's."""
    inject_adapter_in_model(build_lora_config(settings), dit)
    dit.text_embed.requires_grad_(True)  # peft froze it, including the new tokens' rows
    for layer in _find_lora_layers(dit).values():
        layer.cast_input_dtype_enabled = False  # autocast would undo the cast


@torch.no_grad()
def merge_lora_weights(dit: DiT) -> dict[str, Tensor]:
    """Return the state dict of an equivalent DiT without adapters. `dit` is not modified."""
    state = dit.state_dict()
    tensors = {key.replace(".base_layer", ""): tensor for key, tensor in state.items() if ".lora_" not in key}
    for name, layer in _find_lora_layers(dit).items():
        tensors[f"{name}.weight"] = layer.base_layer.weight + layer.get_delta_weight("default")
    return tensors


def _find_lora_layers(dit: DiT) -> dict[str, Any]:
    return {name: module for name, module in dit.named_modules() if isinstance(module, LoraLayer)}
