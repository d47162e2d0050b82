"""Validate the ASR-based metrics on the recordings of a corpus.

    python benchmarks/judge_checks.py thinning CORPUS [--model small] [--clips 12] [--paddings full graded]
    python benchmarks/judge_checks.py speed CORPUS [--clips 20] [--configurations float32,full int8,thinned]
    python benchmarks/judge_checks.py command CORPUS [--clips 100] [--against 726fe51]
    python benchmarks/judge_checks.py scoring CORPUS [--clips 200] [--against 726fe51]
    python benchmarks/judge_checks.py tests CORPUS [--clips 80]

thinning: each padding against the first, on audio that is made difficult.
speed: the CPU time, CER and agreement of each precision and padding with the first, on one thread.
command: the CPU time of `saltlib judge` on one worker, now and at an earlier commit.
scoring: the same hypotheses under an earlier commit's CER and the current one, with each that differs.
tests: each metric's false positive rate, and its power to detect added noise.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
from common import PROJECT
from judge import count_equal, open_recordings

from saltlib import cer
from saltlib.audio import read_audio
from saltlib.evaluation.asr.network import MAX_THINNED_POSITIONS
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.evaluation.evaluate import build_utterance_row
from saltlib.stats.sentences import RATE_COLUMNS, SECONDARY_METRICS
from saltlib.stats.significance import ALPHA, estimate_rate

BASELINE_SCRIPT = """
import importlib, json, os, sys
package = "judging" if os.path.isdir("saltlib/judging") else "evaluation"
count_errors = importlib.import_module(f"saltlib.{package}.error_rates").count_errors
print(json.dumps([count_errors(*pair)[:2] for pair in json.load(sys.stdin)]))
"""
TRIAL_COUNT = 4000
SAMPLE_SIZE = 50


def add_noise(waveform, rng):
    """Return `waveform` with white noise at 10 dB SNR."""
    return (waveform + rng.normal(0, waveform.std() * 10 ** (-10 / 20), len(waveform))).astype(np.float32)


def evaluate_waveforms(transcriber, utterances, waveforms):
    hypotheses = transcriber.generate_hypotheses(waveforms, [utterance.text for utterance in utterances])
    pairs = zip(utterances, hypotheses, strict=True)
    return pd.DataFrame(
        build_utterance_row(utterance, utterance.audio, hypothesis) for utterance, hypothesis in pairs
    )


def check_thinning(utterances, waveforms, arguments):
    rng = np.random.default_rng(0)
    texts = [utterance.text for utterance in utterances]
    max_samples = MAX_THINNED_POSITIONS * ASR_SAMPLE_RATE // 50 - ASR_SAMPLE_RATE // 10
    conditions = {
        "silent ends, 10 s in all": (
            texts,
            [np.pad(w, max(0, max_samples - len(w)) // 2) for w in waveforms],
        ),
        "noise at 10 dB": (texts, [add_noise(waveform, rng) for waveform in waveforms]),
        "two sentences": (
            list(map(" ".join, zip(texts, texts[1:] + texts[:1], strict=True))),
            list(map(np.concatenate, zip(waveforms, waveforms[1:] + waveforms[:1], strict=True))),
        ),
    }
    transcriber = Transcriber(ASRSettings(model=arguments.model))
    for name, (references, inputs) in conditions.items():
        baseline = None
        for padding in arguments.paddings:
            transcriber.padding = padding
            hypotheses = transcriber.transcribe(inputs)
            baseline = baseline or hypotheses
            print(
                f"{name}, {transcriber.precision}, {transcriber.padding}: "
                f"CER {cer(references, hypotheses):.2%}, {count_equal(baseline, hypotheses)} alike"
            )


def check_speed(utterances, waveforms, arguments):
    torch.set_num_threads(1)
    texts = [utterance.text for utterance in utterances]
    baseline = None
    for configuration in arguments.configurations:
        precision, padding = configuration.split(",")
        transcriber = Transcriber(ASRSettings(model=arguments.model, precision=precision, padding=padding))
        start = time.process_time()
        hypotheses = transcriber.transcribe(waveforms)
        seconds = (time.process_time() - start) / len(waveforms)
        baseline = baseline or hypotheses
        equal = count_equal(baseline, hypotheses)
        print(f"{configuration}: {seconds:.1f} s a clip, CER {cer(texts, hypotheses):.2%}, {equal} alike")
        del transcriber


def extract_commit(commit, directory):
    archive = subprocess.check_output(["git", "archive", commit], cwd=PROJECT)
    subprocess.run(["tar", "x"], input=archive, cwd=directory, check=True)


def check_command(utterances, waveforms, arguments):
    """Both commands run at once, so that the machine's load affects them alike."""
    with tempfile.TemporaryDirectory() as checkout, tempfile.TemporaryDirectory() as directory:
        extract_commit(arguments.against, checkout)
        Path(directory, "audio").mkdir()
        for index, waveform in enumerate(waveforms):
            soundfile.write(Path(directory, "audio", f"u{index}.wav"), waveform, ASR_SAMPLE_RATE)
        lines = [f"u{index}|{utterance.text}\n" for index, utterance in enumerate(utterances)]
        Path(directory, "texts.txt").write_text("".join(lines), "utf-8")
        command = [sys.executable, "-m", "saltlib", "judge", "texts.txt", "a=audio", "--set", "workers=1"]
        processes = {
            label: subprocess.Popen(
                [*command, "--out", label],
                cwd=directory,
                env=os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for label, source in {"today": PROJECT, arguments.against: checkout}.items()
        }
        for label, process in processes.items():
            rates = pd.read_csv(process.stdout).iloc[0]
            _, _, usage = os.wait4(process.pid, 0)
            seconds = usage.ru_utime + usage.ru_stime
            print(f"{label}: {seconds:.0f} CPU s, CER {rates.cer:.2%}, Distill-MOS {rates.distillmos:.4f}")


def check_scoring(utterances, waveforms, arguments):
    table = evaluate_waveforms(Transcriber(ASRSettings(model=arguments.model)), utterances, waveforms)
    with tempfile.TemporaryDirectory() as directory:
        extract_commit(arguments.against, directory)
        pairs = json.dumps(table[["text", "heard"]].to_numpy().tolist()).encode()
        counts = subprocess.check_output([sys.executable, "-c", BASELINE_SCRIPT], input=pairs, cwd=directory)
    table[["earlier_edits", "earlier_characters"]] = json.loads(counts)
    total = table.sum(numeric_only=True)
    print(f"CER under {arguments.against}: {total.earlier_edits / total.earlier_characters:.2%}")
    print(f"CER now: {total.character_edits / total.characters:.2%}; {total.looped:.0f} clips looped")
    print(f"Jamo error rate: {total.jamo_edits / total.jamo:.2%}")
    changed = table[table.earlier_edits != table.character_edits]
    print(changed[["text", "heard", "earlier_edits", "character_edits"]].to_csv(index=False, sep="|"))
    homophones = table.query("character_edits > 0 and jamo_edits == 0")
    print("Homophones:", homophones[["text", "heard"]].to_csv(index=False, sep="|"), sep="\n")


def check_significance(utterances, waveforms, arguments):
    """Two draws of the same noise are exchangeable systems, which gives the null distribution."""
    transcriber = Transcriber(ASRSettings(model=arguments.model))
    rng = np.random.default_rng(0)
    clean = evaluate_waveforms(transcriber, utterances, waveforms)
    noisy_tables = [
        evaluate_waveforms(transcriber, utterances, [add_noise(waveform, rng) for waveform in waveforms])
        for _ in range(2)
    ]
    for name in ("cer", *SECONDARY_METRICS):
        edits_column, length_column = RATE_COLUMNS[name]
        noisy_edits = np.stack([table[edits_column] for table in noisy_tables])
        false_positives = detections = 0
        for _ in range(TRIAL_COUNT):
            sample = rng.choice(len(clean), SAMPLE_SIZE)
            draw = rng.integers(2, size=SAMPLE_SIZE)
            lengths = clean[length_column].to_numpy()[sample]
            edits = noisy_edits[draw, sample][None]
            false_positives += estimate_rate(lengths, edits, noisy_edits[1 - draw, sample][None]).p < ALPHA
            detections += (
                estimate_rate(lengths, edits, clean[edits_column].to_numpy()[sample][None]).p < ALPHA
            )
        print(
            f"{name}: type I error {false_positives / TRIAL_COUNT:.1%}; power {detections / TRIAL_COUNT:.1%}"
        )


def main():
    checks = {
        "thinning": (check_thinning, 12),
        "speed": (check_speed, 20),
        "command": (check_command, 100),
        "scoring": (check_scoring, 200),
        "tests": (check_significance, 80),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("corpus")
    parser.add_argument("--model", default="small")
    parser.add_argument("--clips", type=int)
    parser.add_argument("--against", default="726fe51", metavar="COMMIT")
    parser.add_argument("--configurations", nargs="+", default=["float32,full", "auto,auto"])
    parser.add_argument("--paddings", nargs="+", default=["full", "thinned", "graded"])
    arguments = parser.parse_args()
    check, default_count = checks[arguments.check]
    recorded = open_recordings(arguments.corpus)
    utterances = random.Random(1).sample(recorded, arguments.clips or default_count)
    check(utterances, [read_audio(u.recording, ASR_SAMPLE_RATE) for u in utterances], arguments)


if __name__ == "__main__":
    main()
