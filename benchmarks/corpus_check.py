"""Corpus validation on deliberately degraded real recordings.

    python benchmarks/corpus_check.py CORPUS [--speaker NAME] [--keep DIR]

First it simulates phone recordings: .m4a, with room noise, long silences, clicks and uneven levels. None
should be excluded. Then it swaps the texts of a tenth of the clean recordings, which ASR should detect.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import PROJECT
from scipy.signal import lfilter

from saltlib.audio import read_audio
from saltlib.corpus.loading import open_corpus, read_corpus
from saltlib.corpus.utterance import Corpus, IssueAction
from saltlib.corpus.validation import validate_corpus
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.mismatches import MISMATCH, flag_mismatches

sys.path.append(str(PROJECT / "tests"))
from toy_corpus import write_m4a

SAMPLE_RATE = 44_100
RECORDING_COUNT = 200
SWAPPED_COUNT = 20


def simulate_phone_recording(speech, rng):
    leading_silence, trailing_silence = (np.zeros(int(rng.uniform(0.3, 2.5) * SAMPLE_RATE)) for _ in range(2))
    waveform = np.concatenate([leading_silence, speech / speech.std(), trailing_silence])
    room_noise = lfilter([1], [1, -0.95], rng.normal(size=len(waveform)))
    waveform += room_noise / room_noise.std() * 10 ** (-rng.uniform(18, 35) / 20)
    waveform *= 10 ** (-rng.uniform(22, 45) / 20)
    if rng.random() < 0.3:  # a click from the record button
        waveform[2000:2400] += rng.uniform(-0.8, 0.8, 400)
    return waveform


def main(arguments, cache):
    recorded = validate_corpus(open_corpus(arguments.corpus, Path()), cache).recorded
    selected = [utterance for utterance in recorded if arguments.speaker in (None, utterance.speaker)][
        :RECORDING_COUNT
    ]
    rng = np.random.default_rng(0)
    directory = arguments.keep or cache / "phone"
    directory.mkdir(parents=True)
    for utterance in selected:
        waveform = simulate_phone_recording(read_audio(utterance.recording, SAMPLE_RATE), rng)
        write_m4a(directory / f"{utterance.id}.m4a", waveform, SAMPLE_RATE)
        (directory / f"{utterance.id}.txt").write_text(utterance.text, "utf-8")
    rejected = [
        issue
        for issue in validate_corpus(read_corpus(directory), cache).issues
        if issue.action is not IssueAction.KEPT
    ]
    print(
        f"As from a phone, {len(rejected)} of {len(selected)} are excluded.", *rejected, sep="\n", flush=True
    )

    # Swapping between recordings of nearly equal duration evades the speaking rate check.
    by_length = sorted(selected, key=lambda utterance: utterance.seconds)
    texts = {}
    for index in 2 * rng.choice(len(selected) // 2, SWAPPED_COUNT // 2, replace=False):
        first, second = by_length[index : index + 2]
        texts |= {first.id: second.text, second.id: first.text}
    swapped = Corpus(
        "swapped",
        [replace(utterance, text=texts.get(utterance.id, utterance.text)) for utterance in selected],
    )
    issues = flag_mismatches(swapped, ASRSettings(), cache, arguments.workers).issues
    flagged_ids = {issue.id for issue in issues if issue.kind == MISMATCH}
    print(f"Of {len(texts)} swapped texts, {len(flagged_ids & set(texts))} are listed.")
    print(f"False alarms: {len(flagged_ids - set(texts))}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--speaker")
    parser.add_argument("--keep", type=Path, help="a new directory for the simulated recordings")
    parser.add_argument("--workers", type=int)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(parser.parse_args(), Path(temporary_directory))
