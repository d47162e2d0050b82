"""Whisper's forward pass and logit filters, over openai-whisper's layers, optimized for short utterances.

Whisper pads its input to 30 seconds, so about 90% of the computation for one sentence goes into padding.
Removing the padding changes the hypothesis, so it is subsampled ("thinned") instead: each run of padding
positions is computed once, and weighted by its length in attention. The runs are of equal length, or
"graded": half as many, and shortest next to the audio, where the padding depends on it most.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from whisper.audio import TOKENS_PER_SECOND
from whisper.decoding import DecodingTask
from whisper.model import MultiHeadAttention, Whisper

from saltlib.devices import to_device
from saltlib.evaluation.asr.weights import Int8Linear

PADDING_RUNS = 256
GRADED_RUNS = 128
GRADING_EXPONENT = 1.5
EXACT_AFTER_AUDIO = 32  # positions; padding near a boundary differs from the rest
EXACT_AT_END = 8
MAX_THINNED_POSITIONS = 500  # 10 s; the limit of equal runs, on which stored hypotheses depend
CONVOLUTION_MARGIN = 8  # frames; enough that the penultimate position depends only on padding


@dataclass
class EncoderOutput:
    states: Tensor  # (batch, 1, positions, width)
    log_weights: Tensor | None  # (batch, 1, 1, positions): the attention bias of thinned positions

    def __len__(self) -> int:
        return len(self.states)

    def split_rows(self) -> list["EncoderOutput"]:
        """Return a view of each batch row."""
        log_weights = [None] * len(self) if self.log_weights is None else self.log_weights.split(1)
        return list(map(EncoderOutput, self.states.split(1), log_weights))

    def select_rows(self, rows: list[int]) -> "EncoderOutput":
        """Return the output for the batch indices `rows`."""
        if len(rows) == len(self):
            return self
        return EncoderOutput(self.states[rows], None if self.log_weights is None else self.log_weights[rows])


def get_thinned_positions(audio_positions: int, window: int, graded: bool = False) -> tuple[Tensor, Tensor]:
    """Return the encoder positions to compute, and how many of the `window` positions each represents."""
    start = audio_positions + EXACT_AFTER_AUDIO
    end = window - EXACT_AT_END
    if graded and start < end:
        fractions = (torch.arange(GRADED_RUNS, dtype=torch.float64) / GRADED_RUNS) ** GRADING_EXPONENT
        offsets = (fractions * (end - start)).long().unique()
    elif audio_positions <= MAX_THINNED_POSITIONS and end - start > PADDING_RUNS:
        offsets = torch.arange(PADDING_RUNS) * (end - start) // PADDING_RUNS
    else:
        return torch.arange(window), torch.ones(window, dtype=torch.long)
    edges = torch.cat([torch.arange(start), start + offsets, torch.arange(end, window + 1)])
    return (edges[:-1] + edges[1:]) // 2, edges.diff()


def encode_mels(model: Whisper, mels: list[Tensor], thinned: bool, graded: bool = False) -> EncoderOutput:
    """Return the encoder output for (bands, frames) mels of at most 30 seconds. `graded` needs `thinned`."""
    encoder = model.encoder
    window = model.dims.n_audio_ctx
    # The convolutions' output is constant over the padding, so it is computed once and replicated.
    frames = min(max(mel.shape[1] for mel in mels) + CONVOLUTION_MARGIN, 2 * window)
    hidden = torch.stack([functional.pad(mel, (0, frames - mel.shape[1])) for mel in mels])
    hidden = to_device(hidden, model.device).to(encoder.conv1.weight.dtype)
    hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(hidden))))
    if hidden.shape[-1] < window:
        hidden = functional.pad(hidden[..., :-1], (0, window - hidden.shape[-1] + 1), mode="replicate")
    hidden = (hidden.transpose(1, 2) + encoder.positional_embedding).to(hidden.dtype).contiguous()
    log_weights = None
    if thinned:
        samplings = [get_thinned_positions(mel.shape[1] // 2 + 1, window, graded) for mel in mels]
        # Shorter rows are padded with positions of weight 0, which attention ignores.
        positions, weights = (
            to_device(pad_sequence(list(rows), batch_first=True), model.device)
            for rows in zip(*samplings, strict=True)
        )
        hidden = hidden.take_along_dim(positions[..., None], dim=1)
        log_weights = weights.log().to(hidden.dtype)[:, None, None]
    for block in encoder.blocks:
        queries, keys, values = _project_qkv(block.attn, block.attn_ln(hidden))
        hidden = hidden + _merge_heads(block.attn, _compute_attention(queries, keys, values, log_weights))
        hidden = hidden + block.mlp(block.mlp_ln(hidden))
    return EncoderOutput(encoder.ln_post(hidden)[:, None], log_weights)


class BatchDecoder:
    """Incremental decoding of a batch, whose rows are those of the encoder outputs `groups` in order."""

    def __init__(self, model: Whisper, groups: list[EncoderOutput]) -> None:
        self.decoder = model.decoder
        self.groups = groups
        self.kv_cache: dict[int, Tensor] = {}  # by layer: (2, batch, heads, tokens, head width)
        self.length = 0

    def feed(self, tokens: Tensor) -> Tensor:
        """Return (batch, tokens, vocabulary) logits. Pass the whole prompt, then one token per call."""
        decoder = self.decoder
        token_count = tokens.shape[1]
        hidden = decoder.token_embedding(tokens) + decoder.positional_embedding[self.length :][:token_count]
        hidden = hidden.to(self.groups[0].states.dtype)
        for layer, block in enumerate(decoder.blocks):
            queries, keys, values = _project_qkv(block.attn, block.attn_ln(hidden))
            new = torch.stack([keys, values])
            self.kv_cache[layer] = torch.cat([self.kv_cache[layer], new], dim=3) if self.length else new
            keys, values = self.kv_cache[layer]
            output = functional.scaled_dot_product_attention(queries, keys, values, is_causal=token_count > 1)
            hidden = hidden + _merge_heads(block.attn, output)
            hidden = hidden + self._compute_cross_attention(block.cross_attn, block.cross_attn_ln(hidden))
            hidden = hidden + block.mlp(block.mlp_ln(hidden))
        self.length += token_count
        if hasattr(decoder, "output_projection"):
            return decoder.output_projection(decoder.ln(hidden))
        return functional.linear(decoder.ln(hidden), decoder.token_embedding.weight.to(hidden.dtype)).float()

    def keep_rows(self, rows: list[int]) -> None:
        """Drop every batch row whose index is not in `rows`."""
        groups = []
        start = 0
        for group in self.groups:
            group_rows = [row - start for row in rows if start <= row < start + len(group)]
            if group_rows:
                groups.append(group.select_rows(group_rows))
            start += len(group)
        self.groups = groups
        indices = to_device(torch.tensor(rows), groups[0].states.device)
        self.kv_cache = {layer: cached[:, indices] for layer, cached in self.kv_cache.items()}

    def _compute_cross_attention(self, attention: MultiHeadAttention, hidden: Tensor) -> Tensor:
        """Apply the key and value weights to the few queries and outputs, not the many encoder states."""
        key_weight = attention.key.weight.unflatten(0, (attention.n_head, -1))
        value_weight = attention.value.weight.unflatten(0, (attention.n_head, -1))
        queries = torch.einsum("chtk,hkw->chtw", _split_heads(attention, attention.query(hidden)), key_weight)
        by_group = queries.flatten(1, 2)[:, None].split(list(map(len, self.groups)))
        outputs = [
            functional.scaled_dot_product_attention(
                group_queries,
                group.states,
                group.states,
                group.log_weights,
                scale=key_weight.shape[1] ** -0.5,
            )
            for group_queries, group in zip(by_group, self.groups, strict=True)
        ]
        values = torch.einsum("chtw,hkw->cthk", torch.cat(outputs).view_as(queries), value_weight)
        return attention.out(values.flatten(2) + attention.value.bias)


class LogitFilter:
    """Whisper's logit filters, vectorized. Upstream's synchronize with the GPU for every row and token."""

    def __init__(self, task: DecodingTask) -> None:
        self.eot = task.tokenizer.eot
        self.timestamp_begin = task.tokenizer.timestamp_begin
        initial_range = round(task.options.max_initial_timestamp * TOKENS_PER_SECOND)
        self.max_initial_timestamp = self.timestamp_begin + initial_range
        self.ids = torch.arange(task.model.dims.n_vocab, device=task.model.device)
        self.suppressed = torch.zeros_like(self.ids, dtype=torch.bool)
        self.suppressed[[*task._get_suppress_tokens(), task.tokenizer.no_timestamps]] = True

    def apply(self, logits: Tensor, sampled: Tensor) -> Tensor:
        """Return (batch, vocabulary) `logits`, masked given the tokens `sampled` after the prompt."""
        logits = logits.masked_fill(self._build_mask(sampled), -torch.inf)
        text_logits = logits[:, : self.timestamp_begin]
        timestamp_logit = logits[:, self.timestamp_begin :].logsumexp(dim=1, keepdim=True)
        text_logits.masked_fill_(timestamp_logit > text_logits.amax(dim=1, keepdim=True), -torch.inf)
        return logits

    def apply_without_timestamps(self, logits: Tensor, sampled: Tensor) -> Tensor:
        """Return `logits` masked to text tokens, and to end-of-text once `sampled` is not empty."""
        max_id = self.eot if sampled.shape[1] else self.eot - 1
        return logits.masked_fill(self.suppressed | (self.ids > max_id), -torch.inf)

    def _build_mask(self, sampled: Tensor) -> Tensor:
        """The first token is a timestamp. Later timestamps come in pairs, and never decrease."""
        is_timestamp = self.ids >= self.timestamp_begin
        if not sampled.shape[1]:
            return ~is_timestamp | (self.ids > self.max_initial_timestamp)
        last_was_timestamp = sampled[:, -1:] >= self.timestamp_begin
        penultimate_was_text = torch.zeros_like(last_was_timestamp)
        if sampled.shape[1] > 1:
            penultimate_was_text = sampled[:, -2:-1] < self.timestamp_begin
        closed = last_was_timestamp & penultimate_was_text
        opened = last_was_timestamp & ~penultimate_was_text
        earliest = sampled.amax(dim=1, keepdim=True) + ~closed  # a segment may start where the last ended
        invalid_timestamp = is_timestamp & (opened | (self.ids < earliest))
        return self.suppressed | (closed & (self.ids < self.eot)) | invalid_timestamp


def _compute_attention(queries: Tensor, keys: Tensor, values: Tensor, log_weights: Tensor | None) -> Tensor:
    if not (queries.is_cpu and queries.dtype == torch.bfloat16):
        return functional.scaled_dot_product_attention(queries, keys, values, log_weights)
    # torch's fused CPU kernel is no faster in bfloat16 than in float32; plain matmuls are twice as fast.
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    return (scores if log_weights is None else scores.add_(log_weights)).softmax(dim=-1) @ values


def _project_qkv(attention: MultiHeadAttention, hidden: Tensor) -> list[Tensor]:
    layers = (attention.query, attention.key, attention.value)
    if isinstance(attention.query, Int8Linear):
        quantized = Int8Linear.quantize(hidden)
        return [_split_heads(attention, layer.multiply(*quantized)) for layer in layers]
    return [_split_heads(attention, layer(hidden)) for layer in layers]


def _split_heads(attention: MultiHeadAttention, hidden: Tensor) -> Tensor:
    return hidden.unflatten(-1, (attention.n_head, -1)).transpose(1, 2)


def _merge_heads(attention: MultiHeadAttention, output: Tensor) -> Tensor:
    return attention.out(output.transpose(1, 2).flatten(2))
