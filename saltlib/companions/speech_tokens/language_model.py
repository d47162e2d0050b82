"""Step 4: a Llama decoder over [guide, text, previous speech] that predicts the next speech token.

An hour of speech is too little to learn the alignment implicitly. So the model also predicts a transition
after each token (stay, next syllable, next cell), and attention is biased toward the current position.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, LlamaConfig, LlamaModel

from saltlib.companions.speech_tokens.inputs import (
    MAX_POSITIONS,
    GuideEncoder,
    Hint,
    TextEmbedding,
    Token,
    embed_clamped,
)
from saltlib.companions.speech_tokens.settings import SpeechTokenSettings

STAY, NEXT_SYLLABLE, NEXT_CELL = range(3)
MAX_SYLLABLE_FRAMES = 120  # including any pause after it
MAX_SYLLABLES_PER_CHARACTER = 6  # W is 더블유, and m² is 제곱미터
_GUIDE, _TEXT, _SPEECH, _PADDING = range(4)
# Of each four heads, three are biased toward the current, next and previous syllable, and one toward speech.
_HEAD_BIASES = [
    (0, 1, -1, 0),  # the preferred offset in the text
    (3, 2, 2, 0.7),  # the penalty per unit of distance from it
    (5, 4, 3, 0),  # the penalty for attending to speech
    (1, 1, 0.5, 0.3),  # the penalty per step back in the speech
]
_POSITIONS_PER_CELL = 2
_MASKED_BIAS = -1e4


class Prefix(NamedTuple):
    hints: Sequence[Hint]
    text: Sequence[Token]


class Speech(NamedTuple):
    """For each token: its code, its cell, its syllable's index in the cell, and its index in the syllable."""

    code: Tensor
    cell: Tensor
    syllable: Tensor
    offset: Tensor

    @property
    def transitions(self) -> Tensor:
        ends_cell = self.cell.diff(append=self.cell[-1:] + 1) > 0
        return torch.where(ends_cell, NEXT_CELL, NEXT_SYLLABLE * (self.offset.roll(-1) == 0))


class LanguageModel(nn.Module):
    def __init__(self, settings: SpeechTokenSettings, code_width: int) -> None:
        super().__init__()
        self.settings = settings
        channels = settings.channels
        config = LlamaConfig(
            vocab_size=1,
            bos_token_id=None,
            eos_token_id=None,
            hidden_size=channels,
            intermediate_size=2 * channels,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            initializer_range=0.5 / math.sqrt(channels),
        )
        self.decoder = LlamaModel(config)
        self.decoder.set_attn_implementation("sdpa")  # which takes an additive mask
        self.text = TextEmbedding(channels)
        self.guide = GuideEncoder(channels, settings.heads)
        # Codes are embedded and scored through their centroids, so that similar codes share parameters.
        self.from_centroid = nn.Linear(code_width, channels)
        self.to_centroid = nn.Linear(channels, code_width)
        self.to_code = nn.Linear(channels, settings.codes)
        self.to_move = nn.Linear(channels, 3)
        self.syllable = nn.Embedding(MAX_POSITIONS, channels)
        self.age = nn.Embedding(2 * MAX_POSITIONS, channels)
        for table in (self.syllable, self.age):
            nn.init.normal_(table.weight, std=0.3)

    def forward(
        self, prefixes: Sequence[Prefix], targets: Sequence[Speech], codebook: Tensor
    ) -> list[Tensor]:
        """Return the code and the transition logits, with a row for each token of each example."""
        speech = Speech(*map(torch.cat, zip(*targets, strict=True)))
        sizes = [len(target.code) for target in targets]
        has_history = torch.cat([torch.arange(size) > 0 for size in sizes]).to(codebook.device)
        if self.training:
            has_history &= torch.rand_like(has_history, dtype=torch.float) >= self.settings.history_dropout
        previous_centroids = codebook[speech.code.roll(1)] * has_history[:, None]
        embedded = self._embed_speech(speech, previous_centroids).split(sizes)
        inputs = [torch.cat(pair) for pair in zip(self._embed_prefixes(prefixes), embedded, strict=True)]
        layouts = [
            torch.cat([_build_prefix_layout(prefix).to(target.cell), _build_speech_layout(target)])
            for prefix, target in zip(prefixes, targets, strict=True)
        ]
        layout = pad_sequence(layouts, batch_first=True, padding_value=_PADDING)
        hidden = self._run_decoder(pad_sequence(inputs, batch_first=True), layout)
        return self._compute_logits(hidden[layout[..., 0] == _SPEECH], codebook)

    def generate(self, prefix: Prefix, codebook: Tensor) -> Speech:
        """Return greedily decoded speech. A syllable ends when its cumulative end probability reaches 0.5."""
        layout = _build_prefix_layout(prefix)[None].to(codebook.device)
        cache = DynamicCache()
        self._run_decoder(self._embed_prefixes([prefix])[0][None], layout, cache)
        centroid = torch.zeros_like(codebook[:1])
        tokens = []
        for cell, max_syllables in enumerate(compute_syllable_limits(prefix)):
            for syllable in range(max_syllables):
                cumulative = torch.zeros(3, device=codebook.device)
                for offset in range(math.ceil(MAX_SYLLABLE_FRAMES / self.settings.frames_per_token)):
                    current = Speech(*layout.new_tensor([0, cell, syllable, offset])[:, None])
                    layout = torch.cat([layout, _build_speech_layout(current)[None]], dim=1)
                    hidden = self._run_decoder(self._embed_speech(current, centroid)[None], layout, cache)
                    code_logits, transition_logits = self._compute_logits(hidden[0], codebook)
                    centroid = codebook[code_logits.argmax(dim=1)]
                    tokens.append([int(code_logits.argmax()), cell, syllable, offset])
                    cumulative += (1 - cumulative[1:].sum()) * transition_logits[0].softmax(dim=0)
                    if cumulative[1:].sum() >= 0.5:
                        break
                if cumulative[NEXT_CELL] >= cumulative[NEXT_SYLLABLE]:
                    break
        return Speech(*layout.new_tensor(tokens).T)

    def _run_decoder(self, inputs: Tensor, layout: Tensor, cache: DynamicCache | None = None) -> Tensor:
        """Return the hidden states of `inputs`, the last positions of `layout`. `cache` holds the others."""
        _, cell, syllable, _ = layout[:, -inputs.shape[1] :].unbind(dim=-1)
        bias = _compute_attention_bias(layout, inputs.shape[1]).repeat(1, self.settings.heads // 4, 1, 1)
        position_ids = _POSITIONS_PER_CELL * cell + syllable
        # Positional, since transformers has renamed the cache's parameter.
        return self.decoder(None, bias, position_ids, cache, inputs, use_cache=cache is not None)[0]

    def _embed_prefixes(self, prefixes: Sequence[Prefix]) -> list[Tensor]:
        sizes = [len(prefix.text) for prefix in prefixes]
        texts = self.text([token for prefix in prefixes for token in prefix.text]).split(sizes)
        if not prefixes[0].hints:
            return list(texts)
        content = self.text([hint.token for prefix in prefixes for hint in prefix.hints])
        guides = self.guide([prefix.hints for prefix in prefixes], content)
        return [torch.cat(pair) for pair in zip(guides, texts, strict=True)]

    def _embed_speech(self, speech: Speech, previous_centroids: Tensor) -> Tensor:
        embedded = self.from_centroid(previous_centroids) + embed_clamped(self.syllable, speech.syllable)
        return embedded + embed_clamped(self.age, speech.offset)

    def _compute_logits(self, hidden: Tensor, codebook: Tensor) -> list[Tensor]:
        similarity = self.to_centroid(hidden) @ codebook.T - 0.5 * codebook.square().sum(dim=1)
        return [0.2 * similarity + self.to_code(hidden), self.to_move(hidden)]


def compute_syllable_limits(prefix: Prefix) -> list[int]:
    """Return the maximum syllable count of each cell. With `MAX_SYLLABLE_FRAMES`, this bounds decoding."""
    limits = [0] * (prefix.text[-1].cell + 1)
    for token in prefix.text:
        limits[token.cell] += MAX_SYLLABLES_PER_CHARACTER
    hints = [hint for hint in prefix.hints if hint.level == "span"]
    # Only a trusted hint fixes the count. Cell 0 also contains the leading silence.
    inexact_cells = {0, *(hint.token.cell for hint in hints if hint.action == "weaken")}
    for cell, count in Counter(hint.token.cell for hint in hints).items():
        limits[cell] = max(limits[cell], count) if cell in inexact_cells else count
    return limits


def _build_prefix_layout(prefix: Prefix) -> Tensor:
    """Return (tokens, 4): the segment, the cell, and the syllables before and after the token in the cell."""
    guide = [(_GUIDE, *hint.token[1:]) for hint in prefix.hints]
    return torch.tensor(guide + [(_TEXT, token.cell, 0, 0) for token in prefix.text])


def _build_speech_layout(speech: Speech) -> Tensor:
    segment = torch.full_like(speech.cell, _SPEECH)
    return torch.stack([segment, speech.cell, speech.syllable, torch.zeros_like(segment)], dim=1)


def _compute_attention_bias(layout: Tensor, query_count: int) -> Tensor:
    """Return (batch, 4, queries, keys). Attention is bidirectional in the prefix, and causal in speech."""
    segment, cell, before, after = layout[:, None].float().unbind(dim=-1)
    distance = cell - cell.mT[:, -query_count:]
    within_cell = torch.where(distance < 0, -after, before - before.mT[:, -query_count:] * (distance == 0))
    distance = torch.where(segment == _GUIDE, distance + within_cell, distance)[:, None]
    index = torch.arange(layout.shape[1], device=layout.device)
    lag = index[-query_count:, None] - index
    offset, text_slope, speech_penalty, speech_slope = distance.new_tensor(_HEAD_BIASES)[..., None, None]
    speech_bias = (-speech_penalty - speech_slope * lag).masked_fill(lag < 0, _MASKED_BIAS)
    bias = torch.where(segment[:, None] < _SPEECH, (distance - offset).abs_().mul_(-text_slope), speech_bias)
    return bias.masked_fill_((segment == _PADDING)[:, None], _MASKED_BIAS)
