"""Measure a small voice's speed, intelligibility and predicted quality.

    python benchmarks/voice.py speed
    python benchmarks/voice.py clarity [--sentences everyday] [--judge large-v3-turbo]
    python benchmarks/voice.py sound [--count 50] [--vocoders griffin-lim hifigan] [--checkpoint FILE]
    python benchmarks/voice.py sound --recordings [--vocoders griffin-lim hifigan]

`test` and `validation` are the KSS sentences of the `voice` profile. The everyday sentences are
model-written, and were used for neither training nor tuning.
`sound` needs `pip install speechmos onnxruntime`, for DNSMOS.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soxr
import torch
from common import PROJECT, describe_hardware, time_call

import saltlib
from saltlib.audio import SAMPLE_RATE, compute_log_mel, read_audio, write_audio
from saltlib.commands.arguments import add_set_argument, parse_overrides
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.evaluation.metrics import METRIC_SAMPLE_RATE, MetricSettings
from saltlib.evaluation.scorer import Scorer
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.files import read_text
from saltlib.models.components.spectral import MEL_FLOOR, compute_harmonicity, track_pitch
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.synthesis.model_spec import BUNDLED_VOICES
from saltlib.synthesis.synthesizer import MAX_CHARACTERS, Synthesizer

EVERYDAY = (PROJECT / "benchmarks/everyday_sentences.txt").read_text("utf-8").splitlines()
STEPS_PER_SEMITONE = 8


def measure_speed(synthesizer):
    print(f"First call: {time_call(synthesizer.synthesize, ['안녕하세요.'])[1]:.2f} s")
    syllables = "".join(filter(str.isalpha, saltlib.normalize(" ".join(EVERYDAY)))) * 10
    inputs = {
        "100 sentences": EVERYDAY,
        "1,000 syllables with no space or punctuation": [syllables[:1000]],
        "10,000 such syllables": [syllables[:MAX_CHARACTERS]],
    }
    for name, texts in inputs.items():
        start_time = time.process_time()
        waveforms, wall_seconds = time_call(synthesizer.synthesize, texts)
        cpu_seconds = time.process_time() - start_time
        audio_seconds = sum(map(len, waveforms)) / SAMPLE_RATE
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{name}: {audio_seconds:.0f} s of speech, {audio_seconds / wall_seconds:.0f} × real time by "
            f"wall clock and {audio_seconds / cpu_seconds:.0f} × by CPU time; "
            f"peak memory {peak_gigabytes:.2f} GB"
        )


def measure_cer(texts, waveforms, asr_model):
    resampled = [soxr.resample(waveform, SAMPLE_RATE, ASR_SAMPLE_RATE) for waveform in waveforms]
    hypotheses = Transcriber(ASRSettings(model=asr_model)).transcribe(resampled)
    print(f"{len(texts)} texts, CER by {asr_model}: {saltlib.cer(texts, hypotheses):.2%}")


def compute_pitch_spread(waveform):
    """Return the standard deviation of F0 in semitones, over the loud and clearly voiced frames."""
    mel = compute_log_mel(waveform).clip(min=MEL_FLOOR)
    pitch = track_pitch(mel)
    loudness = mel[:, 5:50].max(axis=1)
    is_voiced = (compute_harmonicity(mel, pitch) > 0.6) & (loudness > loudness.max() - 2.5)
    return pitch[is_voiced].std() / STEPS_PER_SEMITONE


def measure_quality(waveforms, references):
    """Print the mean scores. Waveform i is compared with reference i + 1, so never with itself."""
    from speechmos import dnsmos

    scorers = [Scorer(metric) for metric in MetricSettings().list_metrics(PROJECT)]
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for index, waveform in enumerate(waveforms):
            path = Path(directory, f"{index}.wav")
            write_audio(path, waveform)
            reference = references[(index + 1) % len(references)].recording
            window = np.resize(
                read_audio(path, METRIC_SAMPLE_RATE), int(dnsmos.INPUT_LENGTH * METRIC_SAMPLE_RATE)
            )
            scores = dnsmos.run(window.clip(-1, 1), METRIC_SAMPLE_RATE)
            rows.append(
                {scorer.metric.name: scorer(path, reference) for scorer in scorers}
                | {"dnsmos_p808": scores["p808_mos"], "dnsmos_overall": scores["ovrl_mos"]}
                | {"pitch_spread": compute_pitch_spread(waveform), "seconds": len(waveform) / SAMPLE_RATE}
            )
    print(pd.DataFrame(rows).agg(["mean", "sem"]).round(3).to_string())


def list_texts(name, split):
    if name in ("test", "validation"):
        return [utterance.text for utterance in getattr(split, name)]
    if name == "paragraphs":
        return [" ".join(EVERYDAY[start : start + 5]) for start in range(0, 50, 5)]
    return EVERYDAY if name == "everyday" else read_text(Path(name)).splitlines()


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("measure", choices=["speed", "clarity", "sound"])
parser.add_argument("--checkpoint", default="bundled", help="a file, bundled or practice")
parser.add_argument("--sentences", default="test", help="test, validation, everyday, paragraphs or a file")
parser.add_argument("--count", type=int, help="use only the first COUNT texts")
parser.add_argument("--judge", default="small")
parser.add_argument("--recordings", action="store_true", help="the reference recordings instead of a voice")
parser.add_argument("--vocoders", nargs="+", help="each in turn; with --recordings, in copy synthesis")
add_set_argument(parser, "backbone.pitch_range=1")
arguments = parser.parse_args()

print(describe_hardware())
checkpoint = BUNDLED_VOICES.get(arguments.checkpoint, arguments.checkpoint)
synthesizer = Synthesizer(checkpoint, parse_overrides(arguments))
if arguments.measure == "speed":
    measure_speed(synthesizer)
    parser.exit()

split = open_experiment(load_profile("voice")).data.split
if arguments.recordings:
    texts = [utterance.text for utterance in split.reference]
else:
    texts = list_texts(arguments.sentences, split)[: arguments.count]
for vocoder in arguments.vocoders or [None]:
    if arguments.recordings:
        waveforms = [read_audio(utterance.recording) for utterance in split.reference]
        if vocoder:
            vocode = VocoderSettings(kind=vocoder).load_vocoder()
            waveforms = [vocode(torch.from_numpy(compute_log_mel(waveform))) for waveform in waveforms]
    else:
        overrides = parse_overrides(arguments) | ({"vocoder": vocoder} if vocoder else {})
        waveforms = Synthesizer(checkpoint, overrides).synthesize(texts, show_progress=True)
    print(vocoder or "")
    if arguments.measure == "clarity":
        measure_cer(texts, waveforms, arguments.judge)
    else:
        measure_quality(waveforms, split.reference)
