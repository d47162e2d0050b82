"""Measure tokenization speed against another checkout, the acoustic ranking, and syllable alignment.

python benchmarks/schemes.py speed [CORPUS] [CHECKOUT]
python benchmarks/schemes.py acoustic [CORPUS] [SPEAKER]
python benchmarks/schemes.py alignment [CORPUS] [SPEAKER]
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from common import PROJECT, describe_hardware

from saltlib.audio import FRAME_RATE
from saltlib.corpus.feature_cache import cache_mel
from saltlib.corpus.loading import open_corpus
from saltlib.corpus.splits import select_subset
from saltlib.models.backbone import Example
from saltlib.models.components.aligner import Aligner
from saltlib.models.small.backbone import SmallVoice
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.text.hangul import VOWELS
from saltlib.tokenization.corpus_text import CorpusText

RULES = ["ㄱㄷㅂㅈ -> +v / voiced _ vowel", "ㄹ -> ɾ / vowel _ vowel", "ㄹ -> l", "onset ㅇ -> ∅", "ㅐ -> ㅔ"]
TIMER = """
import json, sys, time, saltlib
scheme, texts = json.load(sys.stdin)
saltlib.tokenize("안녕", scheme)
started = time.process_time()
for text in texts:
    saltlib.tokenize(text, scheme)
print(time.process_time() - started)
"""


def measure_speed(corpus="kss", checkout=PROJECT):
    """Print the best of three interleaved runs, each in a new process so that no cache is warm."""
    texts = [utterance.text for utterance in open_corpus(corpus, PROJECT).utterances]
    configurations = {
        f"salt-n of {checkout}": (checkout, "salt-n"),
        **{name: (PROJECT, name) for name in ("salt-n", "salt-vcp", "ipa")},
        "five rules": (PROJECT, RULES),
    }

    def time_tokenization(directory, scheme):
        options = {"cwd": directory, "env": os.environ | {"PYTHONPATH": str(directory)}, "text": True}
        return float(
            subprocess.check_output(
                [sys.executable, "-c", TIMER], input=json.dumps([scheme, texts]), **options
            )
        )

    best = np.min(
        [[time_tokenization(*configuration) for configuration in configurations.values()] for _ in range(3)],
        axis=0,
    )
    for name, seconds in zip(configurations, best, strict=True):
        ratio = seconds / best[0]
        print(f"{name}: {seconds:.2f} CPU s for {len(texts):,} sentences, {ratio:.2f} times the first")


def load_speaker_text(corpus_name, speaker, duration):
    corpus = open_corpus(corpus_name, PROJECT)
    utterances = [utterance for utterance in corpus.recorded if utterance.speaker == speaker]
    return CorpusText(replace(corpus, utterances=select_subset(utterances, duration, seed=0)), {}, "standard")


def rank_acoustic_splits(corpus="emotiontts", speaker="lmy"):
    text = load_speaker_text(corpus, speaker, "15min")
    started = time.process_time()
    ranking = text.acoustic.rank_with_control(text.resolve("control"))
    print(f"{len(ranking)} splits of 15 minutes in {time.process_time() - started:.1f} CPU s")
    print(ranking[(ranking.index < 10) | (ranking.kind != "other split")].round(2).to_string())


def measure_alignment(corpus="emotiontts", speaker="lmy"):
    """Print the mean distance of vowel end times from those of `phoneme`."""
    text = load_speaker_text(corpus, speaker, "5min")
    with TemporaryDirectory() as directory:
        mels = [cache_mel(utterance, Path(directory), prepare=True) for utterance in text.corpus.utterances]

        def compute_end_times(name, flat=False):
            scheme = text.resolve(name, for_training=True)
            pairs = zip(text.iter_tokens(scheme), mels, strict=True)
            examples = [Example(mel.name, tokens, len(np.load(mel)), mel) for tokens, mel in pairs]
            model = SmallVoice(SmallVoiceSettings(), scheme.vocabulary)
            if flat:
                fit_flat = partial(Aligner.fit, state_count=len(model.token_ids) * model.states)
                mock.patch.object(model, "_fit_new_aligner", fit_flat).start()
            model.fit_aligner(examples)
            end_frames = [model.get_durations(example).cumsum(0)[1:-1] for example in examples]
            return np.concatenate(end_frames) / FRAME_RATE

        is_vowel = np.isin(np.concatenate(list(text.iter_tokens(text.resolve("phoneme")))), list(VOWELS))
        phoneme_ends = compute_end_times("phoneme")
        for name, flat in [("syllable", True), ("syllable", False), ("bpe", True), ("bpe", False)]:
            mean_error = np.abs(compute_end_times(name, flat) - phoneme_ends)[is_vowel].mean()
            initialization = "a flat start" if flat else "its jamo"
            print(f"{name}, from {initialization}: {1000 * mean_error:.0f} ms on average")


print(describe_hardware())
BENCHMARKS = {"speed": measure_speed, "acoustic": rank_acoustic_splits, "alignment": measure_alignment}
BENCHMARKS[sys.argv[1]](*sys.argv[2:])
