"""How fast the companion systems train and synthesize, on one thread, in CPU seconds.

    python benchmarks/companions.py [CHECKPOINT ...]

Tacotron 2's peer is torchaudio's, at the same size and on the same batch. It computes only its mel and stop
losses, while ours also has the heads, the attention guidance and the envelope losses.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import PROJECT, describe_hardware
from torch.nn import functional
from torchaudio.models import Tacotron2

import saltlib
from saltlib.audio import SAMPLE_RATE, compute_log_mel
from saltlib.companions.speech_tokens.guides import build_guide
from saltlib.companions.tacotron.backbone import to_torchaudio_arguments
from saltlib.companions.tacotron.settings import TacotronSettings
from saltlib.models.backbone import Example
from saltlib.models.registry import build_backbone
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.pipeline.executor import limit_threads
from saltlib.synthesis.synthesizer import Synthesizer
from saltlib.text.schemes import to_scheme

TEXTS = (PROJECT / "benchmarks/everyday_sentences.txt").read_text("utf-8").splitlines()


def measure_seconds(function, repeats=5):
    """Return the median CPU time of `function`, after one warm-up call."""
    times = []
    for _ in range(1 + repeats):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return statistics.median(times[1:])


def compare_training_steps(examples, batch_size):
    batch = sorted(examples, key=lambda example: -len(example.tokens))[10 : 10 + batch_size]
    settings = TacotronSettings(kind="tacotron2")
    ours = build_backbone(settings, to_scheme("salt-n").vocabulary).train()
    ours.prepare(examples)
    upstream = Tacotron2(**to_torchaudio_arguments(settings), symbol_embedding_dim=settings.channels)
    tokens = ours.pad_batch([torch.tensor(ours.encode(example.tokens)) for example in batch])
    mel = ours.pad_batch([torch.from_numpy(example.mel()) for example in batch])
    mel = functional.pad(mel, (0, 0, 0, -mel.shape[1] % settings.frames_per_step)).mT
    lengths, frames = torch.tensor([(len(example.tokens), example.frames) for example in batch]).T

    def run_upstream_step():
        coarse, refined, stop, _ = upstream(tokens, lengths, mel, frames)
        (functional.mse_loss(coarse, mel) + functional.mse_loss(refined, mel) + stop.mean()).backward()

    our_seconds = measure_seconds(lambda: sum(ours.losses(batch).values()).backward())
    upstream_seconds = measure_seconds(run_upstream_step)
    print(
        f"Tacotron 2, {batch_size} sentences a step: {our_seconds:.3f} s; torchaudio {upstream_seconds:.3f} s"
    )


print(describe_hardware())
with limit_threads(1), tempfile.TemporaryDirectory() as directory:
    waveforms = saltlib.speak(TEXTS[:40])
    examples = []
    for index, (text, waveform) in enumerate(zip(TEXTS, waveforms, strict=False)):
        path = Path(directory, f"{index}.npy")
        mel = compute_log_mel(waveform)
        np.save(path, mel)
        examples.append(Example(str(index), saltlib.tokenize(text, "salt-n"), len(mel), path))
    for batch_size in (5, 20):
        compare_training_steps(examples, batch_size)
    speech = np.concatenate(waveforms[:5])
    mel = torch.from_numpy(compute_log_mel(speech))
    for kind in ("griffin-lim", "hifigan"):
        vocoder = VocoderSettings(kind=kind).load_vocoder()
        print(
            f"{kind}: {len(speech) / SAMPLE_RATE / measure_seconds(lambda v=vocoder: v(mel)):.0f} × real time"
        )
    print(f"Guides: {len(TEXTS) / measure_seconds(lambda: list(map(build_guide, TEXTS))):.0f} sentences/s")
    for checkpoint in sys.argv[1:]:
        synthesizer = Synthesizer(Path(checkpoint))
        length = sum(map(len, synthesizer.synthesize(TEXTS[:10]))) / SAMPLE_RATE
        speed = length / measure_seconds(lambda v=synthesizer: v.synthesize(TEXTS[:10]), repeats=1)
        print(f"{synthesizer.model_spec.backbone.label}: {speed:.0f} × real time")
