"""Transcribing files, and the JSON format of the result. Importing this module does not import torch."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from saltlib.audio import read_audio
from saltlib.errors import SaltError
from saltlib.evaluation.asr import Hypothesis
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.migrations import upgrade_transcripts

if TYPE_CHECKING:
    from saltlib.evaluation.asr.transcriber import Transcriber

logger = logging.getLogger(__name__)

FORMAT = 3


def transcribe_files(
    settings: ASRSettings, inputs: Mapping[str, tuple[str, Path]], on_progress: Callable[[int], object]
) -> dict[str, Any]:
    """Transcribe `inputs`, which maps keys to (reference, audio path), and return a transcript's JSON."""
    import torch

    from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE

    transcriber = _load_transcriber(settings)
    pairs = list(inputs.values())
    hypotheses: list[Hypothesis] = []
    completed = 0.0
    reported = 0

    def report_work(fraction: float) -> None:
        nonlocal completed, reported
        completed += fraction
        if int(completed) > reported:
            on_progress(int(completed) - reported)
            reported = int(completed)

    while len(hypotheses) < len(pairs):
        references, paths = zip(*pairs[len(hypotheses) :][: transcriber.batch_size], strict=True)
        waveforms = [read_audio(path, ASR_SAMPLE_RATE) for path in paths]
        try:
            hypotheses += transcriber.generate_hypotheses(waveforms, references, report_work)
        except torch.OutOfMemoryError:
            if len(paths) == 1:
                raise SaltError(
                    f"judge.model={settings.model!r} does not fit in the GPU's free memory, even for one "
                    "clip; finished work is kept. Free the GPU, or use fewer `workers` or a smaller model"
                ) from None
            transcriber.batch_size = len(paths) // 2
            logger.warning(f"The GPU ran out of memory; the ASR batch size is now {transcriber.batch_size}.")
        completed = len(hypotheses)
        report_work(0)
    by_key = dict(zip(inputs, hypotheses, strict=True))
    return {
        "format": FORMAT,
        "judge": settings.label,
        "precision": transcriber.precision,
        "heard": {key: hypothesis.text for key, hypothesis in by_key.items()},
        "looped": [key for key, hypothesis in by_key.items() if hypothesis.looped],
        "nats": {key: hypothesis.loss for key, hypothesis in by_key.items()},
        "first_pass": {key: hypothesis.first_pass for key, hypothesis in by_key.items() if hypothesis.looped},
    }


def parse_transcripts(stored: dict[str, Any]) -> dict[str, Hypothesis]:
    """Return the hypotheses in a transcript's JSON of any format, by key."""
    stored = upgrade_transcripts(stored)
    return {
        key: Hypothesis(text, key in stored["looped"], stored["nats"].get(key), stored["first_pass"].get(key))
        for key, text in stored["heard"].items()
    }


def estimate_asr_memory_bytes(settings: ASRSettings) -> int:
    """Return a bound on the model's memory: that of 16-bit weights converted to float32."""
    from saltlib.evaluation.asr.weights import get_whisper_files

    return 2 * sum(path.stat().st_size for path in get_whisper_files(settings.model))


@lru_cache(maxsize=1)
def _load_transcriber(settings: ASRSettings) -> "Transcriber":
    from saltlib.evaluation.asr.transcriber import Transcriber

    return Transcriber(settings)
