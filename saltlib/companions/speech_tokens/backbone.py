"""The speech-token backbone and its codec, with steps 5 and 6: the weighted loss and self-distillation."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor, nn
from torch.nn import functional

from saltlib.audio import BANDS
from saltlib.companions.speech_tokens.guide_format import Guide, GuideSpan
from saltlib.companions.speech_tokens.guides import split_segments
from saltlib.companions.speech_tokens.inputs import (
    Cells,
    build_text_tokens,
    generate_hints,
    group_tokens_by_cell,
)
from saltlib.companions.speech_tokens.language_model import LanguageModel, Prefix, Speech
from saltlib.companions.speech_tokens.settings import SpeechTokenSettings
from saltlib.devices import use_torch_threads
from saltlib.errors import SaltError
from saltlib.models.backbone import Example, RawText, Request
from saltlib.models.components.aligned_backbone import AlignedBackbone, load_floored_mel
from saltlib.models.components.layers import (
    FRAME_OUTPUT_SIZE,
    PITCH_SCALE,
    ConvStack,
    EnvelopeLoss,
    render_mel,
)
from saltlib.models.components.segmentation import group_syllables
from saltlib.models.components.spectral import get_harmonic_combs, track_pitch
from saltlib.text import Scheme, tokenize
from saltlib.text.hangul import PUNCTUATION

CEPSTRUM_SIZE = 16  # a code identifies the phone; the decoder adds the detail and the pitch
KMEANS_ITERATIONS = 15
ACTION_STRENGTHS = {"strengthen": 1.0, "keep": 0.5, "weaken": 0.25, "drop": 0.0}  # a, in the loss weight


class Codec(nn.Module):
    """Encodes mels as discrete tokens by k-means, and decodes them with a small network."""

    codebook: Tensor
    mel_mean: Tensor
    pitch_mean: Tensor
    combs: Tensor

    def __init__(self, settings: SpeechTokenSettings, phoneme_count: int) -> None:
        super().__init__()
        self.stride = settings.frames_per_token
        channels = settings.decoder_channels
        self.envelope = EnvelopeLoss(phoneme_count)
        self.inward = nn.Linear(self.stride * CEPSTRUM_SIZE, channels)
        self.stack = ConvStack(channels, blocks=3, width=3, dropout=0.05)
        self.outward = nn.Linear(channels, self.stride * FRAME_OUTPUT_SIZE)
        self.register_buffer("codebook", torch.zeros(settings.codes, self.stride * CEPSTRUM_SIZE))
        self.register_buffer("mel_mean", torch.zeros(BANDS))
        self.register_buffer("pitch_mean", torch.zeros(()))
        self.register_buffer("combs", torch.from_numpy(get_harmonic_combs()), persistent=False)

    @property
    def is_fitted(self) -> bool:
        return bool(self.codebook.any())

    def fit(self, frames: Tensor) -> None:
        """Fit the codebook from (frames, bands) of speech."""
        self.mel_mean.copy_(frames.mean(dim=0))
        self.pitch_mean.fill_(float(np.median(track_pitch(frames.cpu().numpy()))))
        self.envelope.fit(frames)
        # A token may start at any frame, so every window is an example.
        cepstra = self.envelope.compute_cepstra(frames)[:, :CEPSTRUM_SIZE]
        windows = cepstra.unfold(0, self.stride, 1).mT.flatten(1).cpu().numpy()
        code_count = len(self.codebook)
        if len(windows) < code_count:
            raise SaltError(f"backbone.codes={code_count} exceeds the {len(windows)} frames of speech")
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is harmless
            centroids, _ = kmeans2(windows, code_count, KMEANS_ITERATIONS, minit="points", rng=0)
        self.codebook.copy_(torch.from_numpy(centroids))

    def encode(self, mel: Tensor) -> Tensor:
        """Return the codes of a (frames, bands) mel. The last token may cover fewer frames."""
        cepstra = self.envelope.compute_cepstra(mel.to(self.codebook.device))[:, :CEPSTRUM_SIZE]
        padded = torch.cat([cepstra, cepstra[-1:].expand(-len(mel) % self.stride, -1)])
        return torch.cdist(padded.view(-1, self.stride * CEPSTRUM_SIZE), self.codebook).argmin(dim=1)

    def decode(self, codes: Tensor) -> Tensor:
        """Return the (frames, bands) mel of `codes`."""
        return self._render(codes[None])[0][0]

    def compute_losses(
        self, codes: Tensor, target: Tensor, pitch: Tensor, phonemes: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Return the decoder's losses. `codes` are padded with -1, and `phonemes` are per frame."""
        lengths = list(map(len, phonemes))
        phoneme_ids = torch.cat(list(phonemes)).to(target.device)
        frames = target.shape[1]
        mask = torch.arange(frames, device=target.device) < target.new_tensor(lengths)[:, None]
        outputs = self._render(codes, functional.pad(pitch, (0, -frames % self.stride)))
        mel, predicted_pitch = (output[:, :frames] for output in outputs)
        return {
            "mel": (mel - target).abs().mean(dim=-1)[mask].mean(),
            **self.envelope(mel, target, phoneme_ids, mask),
            "listener": self.envelope.compute_classifier_loss(target, phoneme_ids, mask),
            "pitch": 0.1 * (predicted_pitch - pitch).abs()[mask].mean() / PITCH_SCALE,
        }

    def _render(self, codes: Tensor, target_pitch: Tensor | None = None) -> tuple[Tensor, Tensor]:
        frames = self.outward(self.stack(self.inward(self.codebook[codes]), codes >= 0))
        frames = frames.view(len(codes), -1, FRAME_OUTPUT_SIZE)
        return render_mel(frames, self.combs, self.mel_mean, self.pitch_mean, target_pitch)


class SpeechTokens(AlignedBackbone):
    """It is aligned on phonemes whatever its input, so it ignores the scheme's vocabulary."""

    def __init__(self, settings: SpeechTokenSettings, vocabulary: list[str]) -> None:
        super().__init__(Scheme().vocabulary)
        self.settings = settings
        self.codec = Codec(settings, len(self.token_ids)).requires_grad_(settings.train_decoder)
        self.language_model = LanguageModel(settings, self.codec.codebook.shape[1])
        self._speech_cache: dict[str, Speech] = {}
        self._frame_target_cache: dict[str, tuple[Tensor, Tensor]] = {}

    def prepare(self, examples: Sequence[Example]) -> None:
        """Fit the aligner and the codebook, unless they were loaded from a base."""
        if not self.codec.is_fitted:
            if not self.settings.train_decoder:
                raise SaltError("backbone.train_decoder=false requires start_from to name a trained arm")
            self.codec.fit(self.fit_aligner(list(map(_to_phoneme_example, examples)))[1])

    def align_tokens(self, example: Example) -> list[tuple[str, int]]:
        return super().align_tokens(_to_phoneme_example(example))

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        settings = self.settings
        speech = list(map(self.encode_speech, batch))
        mask, weights = map(torch.cat, zip(*map(self.compute_loss_weights, batch), strict=True))
        codes = torch.cat([item.code for item in speech])
        transitions = torch.cat([item.transitions for item in speech])
        prefixes = list(map(self.build_prefix, batch))
        dropout_seed = int(torch.randint(2**31, ()))

        def predict(prefixes: list[Prefix]) -> tuple[list[Tensor], list[Tensor]]:
            torch.manual_seed(dropout_seed)  # so that teacher and student differ only in the guide
            logits = self.language_model(prefixes, speech, self.codec.codebook)
            pairs = zip(logits, (codes, transitions), strict=True)
            return logits, [compute_weighted_loss(*pair, weights) for pair in pairs]

        teacher_logits, teacher_losses = predict(prefixes)
        terms = dict(zip(("code", "move"), teacher_losses, strict=True))
        if settings.internalisation:
            student_logits, student_losses = predict([Prefix([], prefix.text) for prefix in prefixes])
            pairs = zip(teacher_logits, student_logits, strict=True)
            divergences = [compute_distillation_loss(*pair, mask, settings.temperature) for pair in pairs]
            terms["student"] = torch.stack(student_losses).sum()
            terms["internalisation"] = settings.internalisation * torch.stack(divergences).sum()
        return terms | (self._compute_codec_losses(batch, speech) if settings.train_decoder else {})

    @torch.inference_mode()
    @use_torch_threads(1)
    def synthesize(self, requests: Sequence[Request]) -> list[Tensor]:
        prefixes = map(self.build_prefix, requests)
        outputs = (self.language_model.generate(prefix, self.codec.codebook) for prefix in prefixes)
        return [self.codec.decode(speech.code) for speech in outputs]

    def build_prefix(self, item: Example | Request) -> Prefix:
        """Return the hint and text tokens that precede the speech."""
        raw_text = _get_raw_text(item)
        if self.settings.reads == "tokens":
            phonemes = _to_phonemes(raw_text.text)
            return Prefix([], build_text_tokens(group_tokens_by_cell(item.tokens, phonemes)))
        cells = Cells(raw_text.text)
        guide = raw_text.guide
        hints = list(generate_hints(guide, select_spans(guide, self.settings), cells)) if guide else []
        return Prefix(hints, build_text_tokens(cells.contents))

    def compute_loss_weights(self, example: Example) -> tuple[Tensor, Tensor]:
        """Return the span mask and the loss weight of each speech token."""
        raw_text = _get_raw_text(example)
        token_cells = self.encode_speech(example).cell
        if not raw_text.guide:
            mask = torch.zeros_like(token_cells, dtype=torch.float)
            return mask, mask + 1
        spans = select_spans(raw_text.guide, self.settings)
        mask, weights = compute_cell_weights(spans, Cells(raw_text.text), self.settings)
        return mask.to(self.device)[token_cells], weights.to(self.device)[token_cells]

    def encode_speech(self, example: Example) -> Speech:
        """Return the recording's tokens with their aligned positions. The result is cached."""
        if example.id not in self._speech_cache:
            codes = self.codec.encode(torch.from_numpy(load_floored_mel(example)))
            cell, syllable, frames = torch.tensor(self._align_syllables(example), device=self.device).T
            if len(codes) < len(cell):
                raise SaltError(f"{example.id}: {len(codes)} speech tokens are too few for its text")
            # Every syllable gets at least one token, so that the transitions pass through every cell.
            minimum_ends = torch.arange(1, len(cell) + 1, device=self.device)
            surplus = (frames.cumsum(dim=0) / self.codec.stride).round().long() - minimum_ends
            ends = surplus.cummax(dim=0).values.clamp(0, len(codes) - len(cell)) + minimum_ends
            ends[-1] = len(codes)
            sizes = ends.diff(prepend=ends.new_zeros(1))
            cell, syllable, start = torch.stack([cell, syllable, ends - sizes]).repeat_interleave(sizes, 1)
            offset = torch.arange(len(codes)).to(start) - start
            self._speech_cache[example.id] = Speech(codes, cell, syllable, offset)
        return self._speech_cache[example.id]

    def _align_syllables(self, example: Example) -> list[tuple[int, int, int]]:
        """Return the cell, the index in it and the frame count of the leading silence and each syllable."""
        (_, leading_silence), *aligned, (_, trailing_silence) = self.align_tokens(example)
        durations = (length for _, length in aligned)
        frames = [leading_silence]
        for group in group_syllables([token for token, _ in aligned]):
            if group[0] not in PUNCTUATION:
                frames.append(0)
            frames[-1] += sum(next(durations) for _ in group)
        frames[-1] += trailing_silence
        if self.settings.reads == "tokens":
            return [(cell, 0, length) for cell, length in enumerate(frames)]
        cells = Cells(_get_raw_text(example).text)
        sizes = Counter([0])
        for segment in split_segments(cells.text):
            sizes.update(cells.assign_syllables(segment.start, segment.end, len(segment.syllables)))
        lengths = iter(frames)
        return [
            (cell, index, next(lengths) if sizes[cell] else 0)  # a cell such as · is not pronounced
            for cell in range(len(cells.contents))
            for index in range(sizes[cell] or 1)
        ]

    def _compute_codec_losses(self, batch: Sequence[Example], speech: list[Speech]) -> dict[str, Tensor]:
        mels = list(map(load_floored_mel, batch))
        for example, mel in zip(batch, mels, strict=True):
            if example.id not in self._frame_target_cache:
                phoneme_ids = self.get_frame_token_ids(_to_phoneme_example(example))
                self._frame_target_cache[example.id] = torch.from_numpy(track_pitch(mel)), phoneme_ids
        pitch, phonemes = zip(*(self._frame_target_cache[example.id] for example in batch), strict=True)
        codes = self.pad_batch([item.code for item in speech], -1)
        target = self.pad_batch(list(map(torch.from_numpy, mels)))
        return self.codec.compute_losses(codes, target, self.pad_batch(pitch), phonemes)


def select_spans(guide: Guide, settings: SpeechTokenSettings) -> list[GuideSpan]:
    """Return the spans in use. `settings.unreliable` keeps one under τ, drops it, or drops every span."""
    spans = [span for span in guide.spans if span.action != "drop"]
    reliable_spans = [span for span in spans if span.reliability >= settings.threshold]
    if settings.unreliable == "sentence":
        return spans if len(reliable_spans) == len(guide.spans) else []
    return reliable_spans if settings.unreliable == "drop" else spans


def compute_cell_weights(
    spans: Sequence[GuideSpan], cells: Cells, settings: SpeechTokenSettings
) -> tuple[Tensor, Tensor]:
    """Return each cell's mask m and weight w = 1 + λ₁·m·a·ρ, where ρ is the reliability, or 0 under τ."""
    mask, emphasis = torch.zeros(2, len(cells.contents))
    for span in spans:
        covered = slice(cells.get_index(span.start), cells.get_index(span.end - 1) + 1)
        mask[covered] = 1
        is_trusted = span.reliability >= settings.threshold
        emphasis[covered] = ACTION_STRENGTHS[span.action] * span.reliability * is_trusted
    return mask, 1 + settings.weighting * emphasis


def compute_weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean cross-entropy, Σ w·CE / Σ w."""
    return (weights * functional.cross_entropy(logits, targets, reduction="none")).sum() / weights.sum()


def compute_distillation_loss(teacher: Tensor, student: Tensor, mask: Tensor, temperature: float) -> Tensor:
    """Return T² × the mean over `mask` of KL(teacher ‖ student) at temperature T. The teacher is detached."""
    target = (teacher.detach() / temperature).log_softmax(dim=-1)
    prediction = (student / temperature).log_softmax(dim=-1)
    divergence = functional.kl_div(prediction, target, reduction="none", log_target=True).sum(dim=-1)
    return temperature**2 * (mask * divergence).sum() / mask.sum().clamp(min=1)


def _get_raw_text(item: Example | Request) -> RawText:
    if item.raw_text is None:
        raise SaltError("backbone.kind='speech-tokens' requires each sentence's raw_text")
    return item.raw_text


def _to_phoneme_example(example: Example) -> Example:
    return dataclasses.replace(example, tokens=_to_phonemes(_get_raw_text(example).text))


@lru_cache(maxsize=2**14)
def _to_phonemes(text: str) -> list[str]:
    return tokenize(text, "phoneme")
