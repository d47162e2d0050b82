"""A batched `whisper.transcribe(waveform, language="ko", temperature=0)` that retries repetition loops."""

import copy
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import whisper
from torch import Tensor
from torch.nn import functional
from whisper.audio import HOP_LENGTH, N_FRAMES, N_SAMPLES, TOKENS_PER_SECOND, log_mel_spectrogram
from whisper.decoding import DecodingOptions, DecodingTask

from saltlib.corpus import vad
from saltlib.devices import get_device
from saltlib.evaluation.asr import Hypothesis
from saltlib.evaluation.asr.network import (
    BatchDecoder,
    EncoderOutput,
    LogitFilter,
    encode_mels,
    get_thinned_positions,
)
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.weights import load_whisper, resolve_precision

ASR_SAMPLE_RATE = 16_000
BATCH_SIZE = 50  # large enough that decoding is not bound by memory bandwidth
MAX_TOKENS_PER_SECOND = 12  # well above the fastest speech, so only a loop is truncated
EXTRA_TOKENS = 12
MAX_SYLLABLES_PER_SECOND = 10  # of voice activity
MIN_WINDOW_SECONDS = 0.1  # too short for a syllable; Whisper would invent a sign-off for such a window
NO_SPEECH_THRESHOLD = 0.6  # whisper.transcribe's two thresholds for silence
LOG_PROBABILITY_THRESHOLD = -1.0
# Longer than natural repetitions such as 네 네 네 or 하하하하: 12 periodic characters, or a phrase twice.
_REPETITION = re.compile(r"(.)\1{11}|(.{2})\2{5}|(.{3})\3{3}|(.{4,7})\4{2}|(.{8,200})\5")
MAX_RUNAWAY_CHARACTERS = 100  # such a text fits one window, so longer audio of it is scored on its first
# Progress is reported in fractions of a clip, roughly in proportion to time.
ENCODING_WORK = 0.6
LOSS_WORK = 0.1
DECODING_WORK = 0.25  # the remainder covers retries
WorkCallback = Callable[[float], object]


def _ignore_work(fraction: float) -> None:
    pass


def get_token_limit(waveform: np.ndarray) -> int:
    """Return the number of tokens at which decoding of `waveform` is truncated."""
    return EXTRA_TOKENS + MAX_TOKENS_PER_SECOND * len(waveform) // ASR_SAMPLE_RATE


def is_loop(text: str, waveform: np.ndarray) -> bool:
    """Return whether `text` has a repetition and is too long for `waveform` to contain it."""
    characters = re.sub(r"\W", "", text)
    active_seconds = len(vad.find_active_blocks(waveform, ASR_SAMPLE_RATE)) / vad.BLOCKS_PER_SECOND
    too_long = len(characters) > MAX_SYLLABLES_PER_SECOND * active_seconds
    return too_long and bool(_REPETITION.search(characters))


class _DecodingResult(NamedTuple):
    text: str
    truncated: bool = False

    def has_loop(self, waveform: np.ndarray) -> bool:
        return self.truncated or is_loop(self.text, waveform)


class Transcriber:
    """A loaded Whisper model. Waveforms are mono, at `ASR_SAMPLE_RATE`."""

    def __init__(self, settings: ASRSettings) -> None:
        self.batch_size = BATCH_SIZE
        self.precision = resolve_precision(settings)
        self.padding = settings.resolve_padding(self.precision)
        self.model = load_whisper(settings.model, self.precision, settings.is_large).to(get_device())
        self.fp16 = self.precision == "float16" and self.model.device.type == "cuda"
        self.task = DecodingTask(self.model, DecodingOptions(language="ko", fp16=self.fp16))
        self.tokenizer = self.task.tokenizer
        self.logit_filter = LogitFilter(self.task)

    def transcribe(self, waveforms: Sequence[np.ndarray]) -> list[str]:
        """Return the hypothesis text of each waveform."""
        return [hypothesis.text for hypothesis in self.generate_hypotheses(waveforms)]

    @torch.inference_mode()
    def generate_hypotheses(
        self,
        waveforms: Sequence[np.ndarray],
        references: Sequence[str] = (),
        on_work: WorkCallback = _ignore_work,
    ) -> list[Hypothesis]:
        """Return each waveform's hypothesis. `references` give its `loss`, and never affect its text."""
        results, losses = self._run_pass(waveforms, references, on_work=on_work)
        hypotheses = [Hypothesis(result.text, loss=losses.get(index)) for index, result in enumerate(results)]
        looped = [index for index, result in enumerate(results) if result.has_loop(waveforms[index])]
        # Silence and timestamps cause most loops, so the retry has neither.
        trimmed = [vad.trim_silence(waveforms[index], ASR_SAMPLE_RATE, 0.25) for index in looped]
        retries, _ = self._run_pass(trimmed, is_retry=True)
        for index, retry in zip(looped, retries, strict=True):
            result = results[index] if retry.has_loop(waveforms[index]) else retry
            hypotheses[index] = Hypothesis(result.text, True, losses.get(index), results[index].text)
        return hypotheses

    def create_decoder(
        self, waveforms: Sequence[np.ndarray], on_work: WorkCallback = _ignore_work
    ) -> BatchDecoder:
        """Encode `waveforms` and return their decoder. Only a GPU gains from encoding a padded batch."""
        mels = [self._compute_mel(waveform) for waveform in waveforms]
        groups = [mels] if self.model.device.type == "cuda" else [[mel] for mel in mels]
        encoded = []
        for group in groups:
            encoded.append(encode_mels(self.model, group, self.padding != "full", self.padding == "graded"))
            on_work(ENCODING_WORK * len(group))
        return BatchDecoder(self.model, encoded)

    def _run_pass(
        self,
        waveforms: Sequence[np.ndarray],
        references: Sequence[str] = (),
        is_retry: bool = False,
        on_work: WorkCallback = _ignore_work,
    ) -> tuple[list[_DecodingResult], dict[int, float | None]]:
        """Decode every waveform once. Return the results, and the references' losses by index."""
        results: dict[int, _DecodingResult] = {}
        losses: dict[int, float | None] = {}
        single_window = [index for index, waveform in enumerate(waveforms) if len(waveform) <= N_SAMPLES]
        for start in range(0, len(single_window), self.batch_size):
            indices = single_window[start : start + self.batch_size]
            batch = [waveforms[index] for index in indices]
            decoder = self.create_decoder(batch, on_work)
            rows = [row for group in decoder.groups for row in group.split_rows()]
            if references:
                for index, encoded in zip(indices, rows, strict=True):
                    losses[index] = self._compute_loss(encoded, references[index])
                    on_work(LOSS_WORK)
            batch_results = self._decode_batch(decoder, batch, is_retry, on_work)
            for index, encoded, result in zip(indices, rows, batch_results, strict=True):
                results[index] = result or self._decode_long_form(waveforms[index], is_retry, encoded)
        completed = []
        for index, waveform in enumerate(waveforms):
            completed.append(results.get(index) or self._decode_long_form(waveform, is_retry))
            on_work(0 if index in results else 1)
            if references and index not in results and len(references[index]) <= MAX_RUNAWAY_CHARACTERS:
                [encoded] = self.create_decoder([waveform[:N_SAMPLES]]).groups
                losses[index] = self._compute_loss(encoded, references[index])
        return completed, losses

    def _compute_loss(self, encoded: EncoderOutput, reference: str) -> float | None:
        """Return the teacher-forced negative log-likelihood of `reference` and the end-of-text token."""
        prompt = self.tokenizer.sot_sequence_including_notimestamps
        ids = [*prompt, *self.tokenizer.encode(f" {reference}", disallowed_special=()), self.tokenizer.eot]
        if len(ids) > self.model.dims.n_text_ctx:
            return None
        tokens = torch.tensor(ids, device=self.model.device)
        logits = BatchDecoder(self.model, [encoded]).feed(tokens[None, :-1])[0, len(prompt) - 1 :]
        return functional.cross_entropy(logits, tokens[len(prompt) :], reduction="sum").item()

    def _get_window_limit(self, waveform: np.ndarray) -> int:
        return int(min(get_token_limit(waveform), self.task.sample_len))

    def _decode_batch(
        self, decoder: BatchDecoder, waveforms: list[np.ndarray], is_retry: bool, on_work: WorkCallback
    ) -> list[_DecodingResult | None]:
        """Decode greedily. A result is None if the waveform needs a second window."""
        prompt = self.tokenizer.sot_sequence_including_notimestamps if is_retry else self.task.initial_tokens
        filter_logits = self.logit_filter.apply_without_timestamps if is_retry else self.logit_filter.apply
        tokens = torch.tensor([prompt] * len(waveforms), device=self.model.device)
        logits = decoder.feed(tokens)
        no_speech = logits[:, self.task.sot_index].softmax(dim=-1)[:, self.tokenizer.no_speech].tolist()
        log_probability = np.zeros(len(waveforms))
        results: list[_DecodingResult | None] = [None] * len(waveforms)
        active = list(range(len(waveforms)))
        while True:
            best = filter_logits(logits[:, -1], tokens[:, len(prompt) :]).log_softmax(dim=-1).max(dim=-1)
            log_probability[active] += best.values.cpu().numpy()
            tokens = torch.cat([tokens, best.indices[:, None]], dim=1)
            unfinished = []
            for row, sampled in enumerate(tokens[:, len(prompt) :].tolist()):
                index = active[row]
                waveform = waveforms[index]
                is_uncertain = log_probability[index] / len(sampled) <= LOG_PROBABILITY_THRESHOLD
                if sampled[-1] != self.tokenizer.eot and len(sampled) < self._get_window_limit(waveform):
                    unfinished.append(row)
                elif is_uncertain and no_speech[index] > NO_SPEECH_THRESHOLD:
                    results[index] = _DecodingResult("")
                else:
                    results[index] = self._parse_tokens(sampled, len(waveform) / ASR_SAMPLE_RATE)
            on_work(DECODING_WORK * (len(active) - len(unfinished)))
            if not unfinished:
                return results
            if len(unfinished) < len(active):
                tokens = tokens[unfinished]
                active = [active[row] for row in unfinished]
                decoder.keep_rows(unfinished)
            logits = decoder.feed(tokens[:, -1:])

    def _parse_tokens(self, tokens: list[int], seconds: float) -> _DecodingResult | None:
        """Return the text of `tokens`, or None if an unclosed segment starts before `seconds`."""
        truncated = tokens[-1] != self.tokenizer.eot
        if not truncated:
            tokens = tokens[:-1]
            is_timestamp = [token >= self.tokenizer.timestamp_begin for token in tokens]
            boundaries = [index for index, pair in enumerate(itertools.pairwise(is_timestamp)) if all(pair)]
            if boundaries and is_timestamp[-2:] != [False, True]:
                end_seconds = (tokens[boundaries[-1]] - self.tokenizer.timestamp_begin) / TOKENS_PER_SECOND
                # The other paddings follow whisper.transcribe, which decodes a remainder of any length.
                if end_seconds < seconds - (MIN_WINDOW_SECONDS if self.padding == "graded" else 0):
                    return None
                tokens = tokens[: boundaries[-1]]
        text_tokens = [token for token in tokens if token < self.tokenizer.eot]
        return _DecodingResult(self.tokenizer.decode(text_tokens).strip(), truncated)

    def _decode_long_form(
        self, waveform: np.ndarray, is_retry: bool, first_window: EncoderOutput | None = None
    ) -> _DecodingResult:
        """Run upstream's loop over windows. With graded padding, it takes this module's encoder outputs."""
        model = self.model
        cached_windows = [first_window] if first_window else []

        def decode_window(mel: Tensor, options: DecodingOptions) -> whisper.DecodingResult:
            frame_count = len(np.trim_zeros(mel.any(dim=0).numpy(force=True), "b"))
            if cached_windows:
                encoded = cached_windows.pop()
            else:
                encoded = encode_mels(self.model, [mel[:, :frame_count].float().cpu()], True, True)
            _, weights = get_thinned_positions(frame_count // 2 + 1, self.model.dims.n_audio_ctx, True)
            states = encoded.states[0, 0, : len(weights)].repeat_interleave(weights.to(mel.device), dim=0)
            return whisper.decode(self.model, states.to(mel.dtype), options)

        if self.padding == "graded":
            model = copy.copy(model)
            model.decode = decode_window
        segments = model.transcribe(
            waveform,
            language="ko",
            temperature=0,
            fp16=self.fp16,
            sample_len=self._get_window_limit(waveform),
            condition_on_previous_text=not is_retry,  # conditioning carries a loop into the next window
        )["segments"]
        tokens = [token for segment in segments for token in segment["tokens"] if token < self.tokenizer.eot]
        limit = get_token_limit(waveform)
        return _DecodingResult(self.tokenizer.decode(tokens[:limit]).strip(), len(tokens) >= limit)

    def _compute_mel(self, waveform: np.ndarray) -> Tensor:
        # 0.1 s of padding gives the same final frames as the 30 s that whisper.transcribe appends.
        mel = log_mel_spectrogram(waveform, self.model.dims.n_mels, padding=ASR_SAMPLE_RATE // 10)
        return mel[:, : min(len(waveform) // HOP_LENGTH, N_FRAMES)]
