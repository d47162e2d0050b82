"""F5-TTS's flow-matching loss and sampler, on the layers of the upstream DiT.

Tests check that both match upstream's `CFM`, which is not used because it synchronizes with the GPU three
times per training step, and because padding affects its batched sampling.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from f5_tts.model import DiT
from f5_tts.model.utils import get_epss_timesteps
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from x_transformers.x_transformers import apply_rotary_pos_emb

from saltlib.audio import BANDS
from saltlib.devices import to_device

INFILL_FRACTION_RANGE = (0.7, 1.0)  # of an utterance, which is masked and must be predicted
# Condition dropout trains the unconditional flow for classifier-free guidance.
DROP_AUDIO_PROBABILITY = 0.3
DROP_BOTH_PROBABILITY = 0.2
BlockRunner = Callable[[Any, Tensor, Tensor, Tensor, Tensor], Tensor]


class SamplingInput(NamedTuple):
    prompt_mel: Tensor
    ids: Tensor  # of the prompt's text followed by the target text
    noise: Tensor  # (prompt frames + target frames, bands)


def run_block(block: Any, hidden: Tensor, time: Tensor, mask: Tensor, rotary_angles: Tensor) -> Tensor:
    """Return the output of one transformer `block`."""
    return block(hidden, time, mask=mask, rope=(rotary_angles, 1.0))


def compute_flow_loss(dit: DiT, mels: Tensor, ids: Tensor, lengths: Tensor, runner: BlockRunner) -> Tensor:
    """Return the flow-matching loss on a random masked span of each mel. `ids` are padded with -1."""
    positions = torch.arange(mels.shape[1], device=mels.device)
    mask = positions < lengths[:, None]
    fractions = mels.new_empty(len(mels)).uniform_(*INFILL_FRACTION_RANGE)
    span_lengths = (fractions * lengths).long()
    starts = ((lengths - span_lengths) * torch.rand_like(fractions)).long()
    span_mask = ((positions >= starts[:, None]) & (positions < (starts + span_lengths)[:, None]))[..., None]
    noise = torch.randn_like(mels)
    time = torch.rand_like(fractions)
    drop_audio = random.random() < DROP_AUDIO_PROBABILITY
    drop_text = random.random() < DROP_BOTH_PROBABILITY

    noisy_mels = torch.lerp(noise, mels, time[:, None, None])
    context = torch.zeros_like(mels) if drop_audio or drop_text else mels.masked_fill(span_mask, 0)
    text = _encode_text(dit, ids, mask, drop_text)
    velocity = _predict_velocity(dit, noisy_mels, context, text, time, mask, runner)
    return ((velocity - (mels - noise)).square() * span_mask).sum() / (BANDS * span_mask.sum())


def sample_mels(dit: DiT, inputs: Sequence[SamplingInput], times: Tensor, guidance: float) -> list[Tensor]:
    """Return the mel that follows each prompt, integrated over `times` by Euler's method."""
    prompt_mels, id_sequences, noises = zip(*inputs, strict=True)
    device = times.device
    lengths = [len(noise) for noise in noises]
    mels = to_device(pad_sequence(list(noises), batch_first=True), device)
    context = to_device(pad_sequence(list(prompt_mels), batch_first=True), device)
    context = functional.pad(context, (0, 0, 0, max(lengths) - context.shape[1]))
    mask = to_device(torch.arange(max(lengths)) < torch.tensor(lengths)[:, None], device)
    # Texts are encoded one at a time, since the text encoder's normalization includes padding.
    encodings = [
        dit.text_embed(to_device(ids, device)[None], length, drop_text=drop_text)[0]
        for drop_text in (False, True)
        for ids, length in zip(id_sequences, lengths, strict=True)
    ]
    text = pad_sequence(encodings, batch_first=True)
    context = torch.cat([context, torch.zeros_like(context)])
    mask = mask.repeat(2, 1)
    for time, step_size in zip(times[:-1, None], times.diff(), strict=True):
        velocities = _predict_velocity(dit, mels.repeat(2, 1, 1), context, text, time, mask, run_block)
        conditional, unconditional = velocities.chunk(2)
        mels = mels + step_size * (conditional + guidance * (conditional - unconditional))
    return [mel[len(prompt) : end] for mel, prompt, end in zip(mels, prompt_mels, lengths, strict=True)]


def get_sampling_times(steps: int, sway: float) -> Tensor:
    """Return the time grid from 0 to 1. A negative `sway` concentrates it near 0, the noise."""
    times = get_epss_timesteps(steps, "cpu", torch.float32)
    return times + sway * (torch.cos(torch.pi / 2 * times) - 1 + times)


def prepare_for_sampling(dit: DiT, dtype: torch.dtype) -> DiT:
    """Cast the expensive layers of `dit` to `dtype` in place, and return it. The others stay in float32."""
    dit.input_embed.to(dtype)
    for block in dit.transformer_blocks.to(dtype):
        block.attn.processor = _MaskedAttentionProcessor(block.attn.processor.pe_attn_head)
    return dit.eval()


def _encode_text(dit: DiT, ids: Tensor, mask: Tensor, drop_text: bool) -> Tensor:
    encoder = dit.text_embed
    rows = functional.pad(ids + 1, (0, mask.shape[1] - ids.shape[1]))  # row 0 is padding
    text = encoder.text_embed(torch.zeros_like(rows) if drop_text else rows)
    text = (text + encoder.freqs_cis[: mask.shape[1]]) * mask[..., None]
    if not encoder.mask_padding:
        return encoder.text_blocks(text)
    is_padding = (rows == 0)[..., None]
    for block in encoder.text_blocks:
        text = block(text.masked_fill(is_padding, 0))
    return text.masked_fill(is_padding, 0)


def _predict_velocity(
    dit: DiT, mels: Tensor, context: Tensor, text: Tensor, time: Tensor, mask: Tensor, runner: BlockRunner
) -> Tensor:
    dtype = dit.input_embed.proj.weight.dtype
    hidden = dit.input_embed(mels.to(dtype), context.to(dtype), text.to(dtype), audio_mask=mask).contiguous()
    time_embedding = dit.time_embed(time)
    rotary_angles, _ = dit.rotary_embed.forward_from_seq_len(mask.shape[1])
    block_time = time_embedding.to(hidden.dtype)
    for block in dit.transformer_blocks:
        hidden = runner(block, hidden, block_time, mask, rotary_angles)
    return dit.proj_out(dit.norm_out(hidden.float(), time_embedding)).float()


class _MaskedAttentionProcessor:
    """Attention with a key padding mask. Upstream's needs a (batch, heads, n, n) mask to ignore padding."""

    def __init__(self, rotary_head_count: int | None) -> None:
        self.rotary_head_count = rotary_head_count

    def __call__(self, attention: Any, hidden: Tensor, mask: Tensor, rope: tuple[Tensor, float]) -> Tensor:
        query, key, value = (
            projection(hidden).unflatten(-1, (attention.heads, -1)).transpose(1, 2)
            for projection in (attention.to_q, attention.to_k, attention.to_v)
        )
        for heads in (query[:, : self.rotary_head_count], key[:, : self.rotary_head_count]):
            heads.copy_(apply_rotary_pos_emb(heads, rope[0]))
        if hidden.is_cpu and hidden.dtype == torch.bfloat16:
            output = _attend_per_head(query, key, value, mask)
        else:
            output = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        return attention.to_out[0](output.transpose(1, 2).flatten(2))


def _attend_per_head(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """On a CPU, bfloat16 speeds up matrix products that fit in the cache, but not torch's fused attention."""
    output = torch.empty_like(query)
    query = query * query.shape[-1] ** -0.5
    for row, length in enumerate(mask.sum(dim=1).tolist()):
        for head in range(query.shape[1]):
            scores = query[row, head] @ key[row, head, :length].T
            output[row, head] = scores.softmax(dim=-1) @ value[row, head, :length]
    return output
