"""The small voice: an ensemble of non-autoregressive networks trained on HMM durations.

Each network maps tokens to HMM states, and states to frames. Module attributes are checkpoint keys.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn
from torch.nn import functional

from saltlib.audio import BANDS
from saltlib.devices import use_single_thread
from saltlib.models.backbone import Backbone, Example, Request
from saltlib.models.components.aligned_backbone import (
    END,
    START,
    AlignedBackbone,
    SpeakerTable,
    compute_duration_deviance,
    load_floored_mel,
)
from saltlib.models.components.layers import (
    FRAME_OUTPUT_SIZE,
    PITCH_SCALE,
    ConvStack,
    EnvelopeLoss,
    make_frame_mask,
    render_mel,
)
from saltlib.models.components.segmentation import PAUSE_PUNCTUATION, get_fallback_token, split_chunks
from saltlib.models.components.spectral import get_harmonic_combs, track_pitch
from saltlib.models.small.phrasing import PhraseBreakModel, find_pauses
from saltlib.models.small.settings import SmallVoiceSettings

PHRASE_BLOCKS = 5  # a receptive field of 31 tokens, about four words, in each direction
MAX_STATE_FRAMES = 50
PAUSE_FRAMES = 16  # for pause punctuation that did not occur in training
FORMANT_SIGMA_BANDS = 8  # the postfilter amplifies detail finer than these two scales
TRANSITION_SIGMA_FRAMES = 3
PHRASING_KEYS = ("phrasing.weights", "pause_embedding")


class ProsodyNetwork(nn.Module):
    """Predicts F0 and durations from the whole phrase, which is wider than the encoder's receptive field."""

    def __init__(self, settings: SmallVoiceSettings) -> None:
        super().__init__()
        channels = settings.intonation_channels
        self.channels = channels
        self.inward = nn.Linear(settings.channels + 2, channels)
        self.phrase = ConvStack(channels, PHRASE_BLOCKS, 3, settings.encoder_dropout, dilation_rate=2)
        self.to_states = nn.Linear(channels, settings.states * channels)
        self.to_log_durations = nn.Linear(channels, settings.states)
        self.contour = ConvStack(channels, 2, 5, settings.decoder_dropout, dilation_rate=3)
        self.to_melody = nn.Linear(channels, 1)
        self.from_melody = nn.Linear(1, settings.channels)

    def encode(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return each state's prosody vector and its log duration offset."""
        counts = mask.cumsum(dim=1)
        positions = torch.stack([counts, counts[:, -1:] - counts], dim=-1).log1p() - 2
        phrase = self.phrase(self.inward(torch.cat([hidden, positions], dim=-1)), mask)
        states = self.to_states(phrase).view(len(mask), -1, self.channels)
        return states, self.to_log_durations(phrase).flatten(1)


class AcousticNetwork(nn.Module):
    """One member of the ensemble: an encoder, a duration predictor and a decoder."""

    def __init__(self, settings: SmallVoiceSettings, token_count: int) -> None:
        super().__init__()
        channels = settings.channels
        self.embedding = nn.Embedding(token_count, channels)
        self.encoder = ConvStack(channels, settings.encoder_blocks, 3, settings.encoder_dropout)
        self.to_states = nn.Linear(channels, settings.states * channels)
        self.duration_stack = ConvStack(channels, 1, 3, settings.encoder_dropout)
        self.to_log_durations = nn.Linear(channels, settings.states)
        self.timing = nn.Linear(2, channels + settings.intonation_channels)
        self.decoder = ConvStack(channels, settings.decoder_blocks, 5, settings.decoder_dropout)
        self.intonation = ProsodyNetwork(settings) if settings.intonation_channels else None
        self.to_frame = nn.Linear(channels, FRAME_OUTPUT_SIZE - bool(self.intonation))
        self.pause_embedding = nn.Parameter(torch.randn(channels)) if settings.phrase_breaks else None

    def encode(
        self, ids: Tensor, pauses: Tensor, trained_tokens: Tensor, speaker: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the (batch, states, channels) state vectors and their log durations.

        Args:
            ids: (batch, tokens), padded with -1.
            pauses: (batch, tokens), whether each is a phrase break.
            trained_tokens: 1 for each id that occurred in training. Other embeddings are zeroed.
            speaker: (batch, channels + 1) offsets of the state vectors and of their log durations.
        """
        mask = ids >= 0
        embeddings = self.embedding(ids.clamp(min=0)) * trained_tokens[ids, None]
        if self.pause_embedding is not None:
            embeddings = torch.where(pauses[..., None], self.pause_embedding, embeddings)
        hidden = self.encoder(embeddings, mask)
        log_durations = self.to_log_durations(self.duration_stack(hidden, mask)).flatten(1)
        states = self.to_states(hidden).view(len(ids), -1, hidden.shape[-1])
        if speaker is not None:
            speaker_vector = speaker[:, None, :-1].to(states.dtype)
            duration_offset = speaker[:, -1:]
            hidden = hidden + speaker_vector
            states = states + speaker_vector
            log_durations = log_durations + duration_offset
        if self.intonation:
            prosody, duration_offset = self.intonation.encode(hidden, mask)
            states = torch.cat([states, prosody], dim=-1)
            log_durations = log_durations + duration_offset
        return states, log_durations

    def decode(
        self, states: Tensor, durations: Tensor, transform_contour: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Return each frame's envelope, comb depth and predicted F0: (batch, frames, FRAME_OUTPUT_SIZE).

        F0 is relative to the speaker's median, in units of PITCH_SCALE. `transform_contour` maps the
        predicted (batch, frames) contour to the one that is rendered, which conditions the envelope.
        """
        ends = durations.cumsum(dim=1)
        mask = make_frame_mask(durations)
        frame_indices = torch.arange(mask.shape[1], device=states.device).repeat(len(ends), 1)
        state_indices = torch.searchsorted(ends, frame_indices, right=True).clamp(max=ends.shape[1] - 1)
        lengths = durations.gather(1, state_indices).clamp(min=1)
        positions = (1 - (ends.gather(1, state_indices) - frame_indices - 0.5) / lengths) * mask
        hidden = states.gather(1, state_indices[..., None].expand(-1, -1, states.shape[-1]))
        hidden = hidden + self.timing(torch.stack([2 * positions - 1, lengths.log() - 1], dim=-1))
        if not self.intonation:
            return self.to_frame(self.decoder(hidden, mask))
        hidden, prosody = hidden.tensor_split([-self.intonation.channels], dim=-1)
        contour = self.intonation.to_melody(self.intonation.contour(prosody, mask))
        rendered_contour = transform_contour(contour[..., 0])[..., None]
        hidden = hidden + self.intonation.from_melody(rendered_contour.clamp(-4, 4) / 2)
        return torch.cat([self.to_frame(self.decoder(hidden, mask)), contour], dim=-1)


class SmallVoice(AlignedBackbone):
    mel_mean: Tensor
    pitch_mean: Tensor
    trained_tokens: Tensor
    combs: Tensor

    def __init__(self, settings: SmallVoiceSettings, vocabulary: list[str]) -> None:
        super().__init__(vocabulary, settings.states, settings.align_tags)
        self.settings = settings
        token_count = len(self.token_ids)
        self.members = nn.ModuleList(AcousticNetwork(settings, token_count) for _ in range(settings.members))
        self.envelope_loss = EnvelopeLoss(token_count)
        self.phrasing = PhraseBreakModel() if settings.phrase_breaks else None
        self.register_buffer("mel_mean", torch.zeros(BANDS))
        self.register_buffer("pitch_mean", torch.zeros(()))
        self.register_buffer("trained_tokens", torch.zeros(token_count))
        self.register_buffer("combs", torch.from_numpy(get_harmonic_combs()), persistent=False)
        self._target_cache: dict[str, tuple[Tensor, Tensor, Tensor]] = {}

    def add_speakers(self, names: Sequence[str]) -> None:
        """Allocate, per speaker and member, an offset of the state vectors and one of their log durations."""
        self.speakers = SpeakerTable(names, self.settings.members * (self.settings.channels + 1))

    def get_trained_tokens(self) -> set[str]:
        return set(compress(self.token_ids, self.trained_tokens.tolist()))

    def get_token_tables(self) -> dict[str, int]:
        return super().get_token_tables() | {"trained_tokens": 0}

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        """Return the state with parameters in float16, which halves the checkpoint's size."""
        return self.state_dict() | {name: weight.detach().half() for name, weight in self.named_parameters()}

    def prepare(self, examples: Sequence[Example]) -> None:
        """Fit the aligner, and estimate the global and per-speaker statistics."""
        for example in examples:
            self.trained_tokens[self._encode_utterance(example.tokens)] = 1
        self.fit_speakers(examples, self.mel_mean)
        sample, frames = self.fit_aligner(examples)
        if not self.is_fine_tuning:
            self.mel_mean.copy_(frames.mean(dim=0))
            self.envelope_loss.fit(frames)
            self.pitch_mean.copy_(self._compute_median_pitch(sample))
        if self.speakers:
            for row, speaker_sample in self.sample_by_speaker(examples).items():
                self.speakers.pitch_offset[row] = self._compute_median_pitch(speaker_sample) - self.pitch_mean
        if self.phrasing and not self.phrasing.weights.any():  # a base's weights are kept
            pauses = [self._get_targets(example)[2][1:-1].tolist() for example in examples]
            self.phrasing.fit([self.to_subtokens(example.tokens) for example in examples], pauses)

    def _remap_base_state(self, base_state: dict[str, Tensor], base: Backbone) -> dict[str, Tensor]:
        """Fine-tuning may turn `phrase_breaks` on or off."""
        state = self.get_checkpoint_state()
        initial_state = {name: tensor for name, tensor in state.items() if name.endswith(PHRASING_KEYS)}
        return initial_state | {
            name: tensor
            for name, tensor in super()._remap_base_state(base_state, base).items()
            if name in state or not name.endswith(PHRASING_KEYS)
        }

    def losses(self, batch: Sequence[Example]) -> dict[str, Tensor]:
        durations, pitch, pauses = map(self.pad_batch, zip(*map(self._get_targets, batch), strict=True))
        target = self.load_normalized_mels(batch)
        speakers = [example.speaker for example in batch]
        ids = self.pad_batch([torch.tensor(self._encode_utterance(example.tokens)) for example in batch], -1)
        state_ids = ids.repeat_interleave(self.settings.states, dim=1)
        mask = make_frame_mask(durations)
        frame_ids = self.alignment_ids[state_ids.flatten().repeat_interleave(durations.flatten())]
        base_pitch = self._get_base_pitch(speakers)
        contour = (pitch - base_pitch) / PITCH_SCALE
        use_bfloat16 = self.settings.resolve_precision(self.device) == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, enabled=use_bfloat16):
            predictions = [
                (member.decode(states, durations, lambda _: contour).float(), log_durations.float())
                for member, states, log_durations in self._run_encoders(ids, pauses, speakers)
            ]
        member_losses = []
        for outputs, log_durations in predictions:
            mel, predicted_pitch = render_mel(outputs, self.combs, self.mel_mean, base_pitch, pitch)
            terms = {
                "mel": (mel - target).abs().mean(dim=-1)[mask].mean(),
                **self.envelope_loss(mel, target, frame_ids, mask),
                "duration": 0.1 * compute_duration_deviance(log_durations, durations)[state_ids >= 0].mean(),
                "pitch": 0.1 * (predicted_pitch - pitch).abs()[mask].mean() / PITCH_SCALE,
            }
            member_losses.append(terms)
        means = {name: _average([terms[name] for terms in member_losses]) for name in member_losses[0]}
        return means | {"listener": self.envelope_loss.compute_classifier_loss(target, frame_ids, mask)}

    def synthesize(self, requests: Sequence[Request]) -> list[Tensor]:
        return [torch.cat([mel for mel, _ in chunks]) for chunks in self.synthesize_chunks(requests)]

    def synthesize_chunks(self, requests: Sequence[Request]) -> Iterator[Iterable[tuple[Tensor, int]]]:
        """Yield one chunk per sentence, so that memory for mels does not grow with the text."""
        return map(self._synthesize_request, requests)

    @torch.inference_mode()
    def predict_aligned_mel(self, example: Example) -> np.ndarray:
        """Return the mel for the tokens of `example` with its recording's durations, F0 and pauses."""
        example = replace(example, tokens=self._replace_untrained_tokens(self.to_subtokens(example.tokens)))
        durations, pitch, pauses = (target[None].to(self.device) for target in self._get_targets(example))
        ids = self.pad_batch([torch.tensor(self._encode_utterance(example.tokens))])
        contour = (pitch - self._get_base_pitch([example.speaker])) / PITCH_SCALE
        encodings = self._run_encoders(ids, pauses, [example.speaker])
        outputs = _average(
            [member.decode(states, durations, lambda _: contour) for member, states, _ in encodings]
        )
        outputs[..., -1] = contour
        return self._render_mel(outputs, example.speaker).cpu().numpy()

    def _synthesize_request(self, request: Request) -> Iterator[tuple[Tensor, int]]:
        chunks = list(split_chunks(request.tokens))
        ends = torch.tensor([0, *map(len, chunks)]).cumsum(dim=0)
        syllable_counts = (ends * request.syllables // ends[-1]).diff()
        for tokens, syllable_count in zip(chunks, syllable_counts, strict=True):
            yield self._synthesize_sentence(tokens, request.speaker), int(syllable_count)

    @torch.inference_mode()
    @use_single_thread()
    def _synthesize_sentence(self, tokens: list[str], speaker: str) -> Tensor:
        settings = self.settings
        subtokens = self.to_subtokens(tokens)
        inputs = self._replace_untrained_tokens(subtokens)
        ids = self.pad_batch([torch.tensor(self._encode_utterance(inputs))])
        pauses = torch.zeros_like(ids, dtype=torch.bool)
        if self.phrasing:
            pauses[0, 1:-1] = torch.tensor(self.phrasing.predict_pauses(subtokens, settings.break_threshold))
        encodings = list(self._run_encoders(ids, pauses, [speaker]))

        durations = _average([log_durations.exp() for _, _, log_durations in encodings])
        durations = durations.clamp(max=MAX_STATE_FRAMES).view(-1, settings.states)
        durations = equalize_durations(durations, settings.evenness) * settings.slowdown
        for index, subtoken in enumerate(subtokens, 1):  # index 0 is START
            if subtoken in PAUSE_PUNCTUATION and subtoken != inputs[index - 1]:
                durations[index] = PAUSE_FRAMES / settings.states
        # Round the boundaries instead of the durations, so that rounding errors do not accumulate.
        ends = functional.pad(durations.view(1, -1).cumsum(dim=1).round().long(), (1, 0))

        outputs = _average(
            [member.decode(states, ends.diff(dim=1), self._scale_contour) for member, states, _ in encodings]
        )
        outputs[..., -1] = self._scale_contour(outputs[..., -1])
        return self._render_mel(outputs, speaker)

    def _replace_untrained_tokens(self, subtokens: list[str]) -> list[str]:
        stand_ins = self.settings.stand_ins
        trained_tokens = self.get_trained_tokens() - stand_ins.keys()
        return [get_fallback_token(subtoken, trained_tokens, stand_ins) for subtoken in subtokens]

    def _render_mel(self, outputs: Tensor, speaker: str) -> Tensor:
        """Return the postfiltered (frames, bands) mel of one utterance's decoder `outputs`."""
        outputs[0, :, :BANDS] = apply_postfilter(outputs[0, :, :BANDS], self.settings.contrast)
        mel, _ = render_mel(outputs, self.combs, self.mel_mean, self._get_base_pitch([speaker]))
        return self.add_speaker_offset(mel[0], speaker)

    def _scale_contour(self, contour: Tensor) -> Tensor:
        """Return the F0 `contour`, smoothed so that jitter between states is not amplified, then scaled."""
        if self.settings.pitch_smoothing:
            contour = _smooth(contour, self.settings.pitch_smoothing, axis=-1)
        return self.settings.pitch_range * contour

    def _run_encoders(
        self, ids: Tensor, pauses: Tensor, speakers: list[str]
    ) -> Iterator[tuple[AcousticNetwork, Tensor, Tensor]]:
        """Yield each member with its state vectors and log durations."""
        for index, member in enumerate(cast(Iterable[AcousticNetwork], self.members)):
            speaker_offsets = None
            if self.speakers:
                embeddings = self.speakers.embedding[self.speakers.get_indices(speakers)]
                speaker_offsets = embeddings.chunk(self.settings.members, dim=1)[index]
            yield member, *member.encode(ids, pauses, self.trained_tokens, speaker_offsets)

    def _get_base_pitch(self, speakers: list[str]) -> Tensor:
        if not self.speakers:
            return self.pitch_mean
        return self.pitch_mean + self.speakers.pitch_offset[self.speakers.get_indices(speakers), None]

    def _compute_median_pitch(self, examples: Sequence[Example]) -> Tensor:
        return torch.cat([self._get_targets(example)[1] for example in examples]).median().to(self.device)

    def _get_targets(self, example: Example) -> tuple[Tensor, Tensor, Tensor]:
        """Return each state's duration, each frame's pitch and whether each token is a pause, all cached."""
        if example.id not in self._target_cache:
            pitch = torch.from_numpy(track_pitch(load_floored_mel(example)))
            durations = self._align_states(example)
            frame_counts = durations.view(-1, self.states).sum(dim=1).tolist()
            pauses = find_pauses([START, *self.to_subtokens(example.tokens), END], frame_counts)
            self._target_cache[example.id] = (durations, pitch, torch.tensor(pauses))
        return self._target_cache[example.id]


def apply_postfilter(envelope: Tensor, strength: float) -> Tensor:
    """Return the (frames, bands) `envelope` with sharper formants and transitions, and the same mean."""
    formants = envelope - _smooth(envelope, FORMANT_SIGMA_BANDS, axis=1)
    transitions = envelope - _smooth(envelope, TRANSITION_SIGMA_FRAMES, axis=0)
    return envelope + strength * (formants - formants.mean(dim=0) + transitions)


def equalize_durations(durations: Tensor, strength: float) -> Tensor:
    """Return the (tokens, states) `durations` with more equal token lengths, and the same total."""
    lengths = durations.sum(dim=1, keepdim=True).clamp(min=1e-3)
    scales = lengths**-strength
    return durations * scales * (lengths.sum() / (lengths * scales).sum())


def _smooth(values: Tensor, sigma: float, axis: int) -> Tensor:
    return torch.from_numpy(gaussian_filter1d(values.cpu().numpy(), sigma, axis)).to(values)


def _average(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(dim=0)
