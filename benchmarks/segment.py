"""Accuracy, time and memory of `saltlib segment` on real clips that are joined into one recording.

    python benchmarks/segment.py CORPUS [--speaker NAME] [--minutes 10] [--keep DIR]

The recording is an .m4a file with room noise 25 dB below the speech, and levels that vary by 6 dB. A fifth
of the pauses last 0.1 to 0.3 s, and the others up to 2 s. Of 200 lines, 5 are not spoken, 5 are
missing from the script, 4 follow a false start, and 2 are read twice.

A segment is right if it has a line's text, covers that line's speech to within 0.1 s at each end, and
overlaps other speech by at most 0.1 s. Memory is measured with cached hypotheses, on the decoded recording
and on ten repetitions of it, so it excludes Whisper, whose batches have a fixed size. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile
from scipy.signal import lfilter

from saltlib.audio import read_audio
from saltlib.corpus import vad
from saltlib.corpus.loading import open_corpus
from saltlib.evaluation.segmentation import decode_recording

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from toy_corpus import write_m4a

SAMPLE_RATE = 24_000
TOLERANCE_SECONDS = 0.1
REPETITIONS = 10


def write_recording(utterances, minutes, directory):
    """Write recording.m4a, script.txt, and truth.csv: each clip's interval, with its text if it is a line."""
    rng = np.random.default_rng(0)
    waveform = np.zeros(60 * minutes * SAMPLE_RATE, np.float32)
    events = ["skipped"] * 5 + ["added"] * 5 + ["false start"] * 4 + ["retake"] * 2 + ["plain"] * 184
    events = np.concatenate([rng.permutation(events) for _ in range(1 + len(utterances) // len(events))])
    script = []
    truth = []
    event_counts = Counter()
    position = SAMPLE_RATE
    for utterance, event in zip(utterances, events, strict=False):
        speech = vad.trim_silence(read_audio(utterance.recording), SAMPLE_RATE, 0.02)
        takes = {"skipped": [], "false start": [speech[: len(speech) // 2], speech], "retake": [speech] * 2}
        takes = takes.get(event, [speech])
        if position + sum(len(take) + 2 * SAMPLE_RATE for take in takes) > len(waveform):
            break
        event_counts[str(event)] += 1
        if event != "added":
            script.append(utterance.text)
        for take in takes:
            end = position + len(take)
            waveform[position:end] = take / speech.std() * vad.from_decibels(rng.uniform(-29, -23))
            is_line = event != "added" and take is speech
            truth.append((position / SAMPLE_RATE, end / SAMPLE_RATE, utterance.text if is_line else ""))
            pause = rng.uniform(0.1, 0.3) if rng.random() < 0.2 else np.exp(rng.uniform(*np.log([0.3, 2])))
            position = end + int(pause * SAMPLE_RATE)
    noise = lfilter([1], [1, -0.95], rng.normal(size=len(waveform)))
    waveform += noise / noise.std() * vad.from_decibels(-26 - 25)
    write_m4a(directory / "recording.m4a", waveform, SAMPLE_RATE)
    (directory / "script.txt").write_text("\n".join(script) + "\n", "utf-8")
    pd.DataFrame(truth, columns=["start", "end", "text"]).to_csv(directory / "truth.csv", index=False)
    print(f"{len(script)} lines in the script, {dict(event_counts)}; speech ends at {truth[-1][1]:.0f} s.")


def score_segments(metadata, truth):
    """Return the number of spoken lines, of those with a right segment of their own, and the wrong pairs."""
    right_texts = set()
    wrong_pairs = []
    for row in metadata.itertuples():
        clips = truth[truth.end.clip(upper=row.end) - truth.start.clip(lower=row.start) > TOLERANCE_SECONDS]
        overhang = max(row.start - clips.start.min(), clips.end.max() - row.end)
        if " ".join(clips.text) != row.text or overhang > TOLERANCE_SECONDS:
            wrong_pairs.append(row.audio)
        elif len(clips) == 1:
            right_texts.add(row.text)
    return len(set(truth.text) - {""}), len(right_texts), wrong_pairs


def measure_segment(directory, audio, script):
    """Run the command. Return its metadata, wall and CPU seconds with workers', and its own peak MB."""
    output_directory = Path(tempfile.mkdtemp(prefix="corpus-", dir=directory))
    command = [sys.executable, "-m", "saltlib", "segment", audio, "--script", script, "-o", output_directory]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, env=os.environ | {"OMP_NUM_THREADS": "1"})
    root = psutil.Process(process.pid)
    cpu_seconds = {}
    peak_bytes = 0
    while process.poll() is None:  # polled, since the fork server's workers are not in `getrusage`
        try:
            cpu_seconds |= {child.pid: sum(child.cpu_times()[:2]) for child in [root, *root.children(True)]}
            status = Path(f"/proc/{root.pid}/status").read_text()
            peak_bytes = 1024 * int(status.split("VmHWM:")[1].split()[0])
        except (psutil.Error, IndexError):  # a process has just exited
            pass
        time.sleep(0.2)
    if process.returncode:
        sys.exit(process.returncode)
    wall_seconds = time.perf_counter() - start_time
    metadata = pd.read_csv(output_directory / "metadata.csv")
    return metadata, wall_seconds, sum(cpu_seconds.values()), peak_bytes / 10**6


def main(arguments, directory):
    directory.mkdir(parents=True, exist_ok=True)
    recorded = open_corpus(arguments.corpus).recorded
    by_text = {
        utterance.text: utterance for utterance in recorded if arguments.speaker in (None, utterance.speaker)
    }
    write_recording(list(by_text.values()), arguments.minutes, directory)
    metadata, wall_seconds, cpu_seconds, _ = measure_segment(directory, "recording.m4a", "script.txt")
    truth = pd.read_csv(directory / "truth.csv", keep_default_na=False)
    line_count, right_count, wrong_pairs = score_segments(metadata, truth)
    print(f"Right segment: {right_count} of {line_count} spoken lines ({right_count / line_count:.1%}).")
    print(f"Wrong pairs: {len(wrong_pairs)} of {len(metadata)}.", *wrong_pairs)
    print(
        f"{wall_seconds:.0f} s, {cpu_seconds:.0f} CPU s; load average {os.getloadavg()[1]:.1f}.", flush=True
    )

    decode_recording(directory / "recording.m4a", directory / "decoded.rf64")
    samples, _ = soundfile.read(
        directory / "decoded.rf64", 60 * arguments.minutes * SAMPLE_RATE, dtype="int16"
    )
    for count in (1, REPETITIONS):
        soundfile.write(directory / "repeated.wav", np.tile(samples, count), SAMPLE_RATE)
        (directory / "repeated.txt").write_text(
            (directory / "script.txt").read_text("utf-8") * count, "utf-8"
        )
        metadata, _, cpu_seconds, megabytes = measure_segment(directory, "repeated.wav", "repeated.txt")
        summary = f"{len(metadata)} clips, {cpu_seconds:.0f} CPU s, peak {megabytes:.0f} MB"
        print(f"{count * arguments.minutes} minutes, cached: {summary}.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--speaker")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a directory for the recording, corpora and cache")
    parsed_arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(parsed_arguments, (parsed_arguments.keep or Path(temporary_directory)).resolve())
