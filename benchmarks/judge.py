"""Time saltlib's ASR beside faster-whisper on the same audio, model and single thread.

    pip install faster-whisper
    python benchmarks/judge.py CORPUS [--model small] [--clips 25] [--batches 1 8] [--long] [--cache DIR]

The audio is random recordings of CORPUS. The reference is unapproximated Whisper: float32, with full padding.
"""

import argparse
import json
import random
import resource
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import describe_hardware

from saltlib import cer
from saltlib.audio import read_audio
from saltlib.corpus.datasets import CV3_EVAL, open_cv3_eval
from saltlib.corpus.loading import open_corpus
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.evaluation.error_rates import count_errors
from saltlib.files import compute_digest
from saltlib.stats.significance import estimate_rate

LONG_SECONDS = (10, 25)


def open_recordings(corpus):
    """Return the recorded utterances of `corpus`. Those of `cv3-eval` are its 50 recorded prompts."""
    return (
        open_cv3_eval("validation", Path()) if corpus == CV3_EVAL else open_corpus(corpus, Path())
    ).recorded


def load_clips(corpus, count, is_long=False):
    """Return texts and waveforms. Long clips join consecutive recordings, and spread over `LONG_SECONDS`."""
    recorded = open_recordings(corpus)
    rng = random.Random(0)
    if not is_long:
        utterances = rng.sample(recorded, count)
        return [u.text for u in utterances], [read_audio(u.recording, ASR_SAMPLE_RATE) for u in utterances]
    texts = []
    waveforms = []
    edges = np.linspace(*LONG_SECONDS, count + 1) * ASR_SAMPLE_RATE
    for min_samples, max_samples in rng.sample(list(pairwise(edges)), count):
        parts = []
        while not min_samples < sum(map(len, parts)) <= max_samples:
            start = rng.randrange(len(recorded))
            parts = []
            for utterance in recorded[start:]:
                if sum(map(len, parts)) > min_samples:
                    break
                parts.append(read_audio(utterance.recording, ASR_SAMPLE_RATE))
        texts.append(" ".join(utterance.text for utterance in recorded[start : start + len(parts)]))
        waveforms.append(np.concatenate(parts))
    return texts, waveforms


def count_equal(hypotheses, others):
    """Return the number of pairs between which CER finds no difference."""
    return sum(cer([a or "가"], [b or "가"]) == 0 for a, b in zip(hypotheses, others, strict=True))


def load_faster_whisper(name, cache_directory):
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import BatchedInferencePipeline, WhisperModel
    from huggingface_hub import snapshot_download

    directory = cache_directory / f"faster-whisper-{name}"
    if not directory.exists():
        patterns = ["*.json", "*.txt", "model.safetensors"]
        source = snapshot_download(f"openai/whisper-{name}", allow_patterns=patterns)
        copy_files = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(source, copy_files=copy_files, load_as_float16=True)  # as published
        converter.convert(str(directory), quantization="int8")
    return BatchedInferencePipeline(WhisperModel(str(directory), "cpu", compute_type="int8", cpu_threads=1))


def transcribe_faster_whisper(pipeline, batch_size, waveforms):
    """faster-whisper batches the segments of one recording, so the waveforms are concatenated."""
    edges = np.cumsum([0, *map(len, waveforms)]) / ASR_SAMPLE_RATE
    timestamps = [{"start": start, "end": end} for start, end in pairwise(edges)]
    segments, _ = pipeline.transcribe(
        np.concatenate(waveforms),
        language="ko",
        beam_size=1,
        temperature=0,
        clip_timestamps=timestamps,
        batch_size=batch_size,
    )
    hypotheses = [""] * len(waveforms)
    for segment in segments:
        hypotheses[np.searchsorted(edges, (segment.start + segment.end) / 2) - 1] += segment.text
    return hypotheses


def time_transcription(transcribe, waveforms):
    """Return the hypotheses and the CPU seconds."""
    start_time = time.process_time()
    hypotheses = transcribe(waveforms)
    return hypotheses, time.process_time() - start_time


def time_faster_whisper(pipeline, batch_sizes, waveforms):
    """Return the batch size that is fastest on the first waveforms, its hypotheses and its CPU seconds."""
    trial_count = max(batch_sizes)
    engines = {size: partial(transcribe_faster_whisper, pipeline, size) for size in batch_sizes}
    trials = {size: time_transcription(engine, waveforms[:trial_count]) for size, engine in engines.items()}
    for size, (hypotheses, seconds) in trials.items():
        print(f"faster-whisper, batches of {size}: {seconds / len(hypotheses):.2f} s a clip", flush=True)
    best_size = min(trials, key=lambda size: trials[size][1])
    hypotheses, seconds = trials[best_size]
    if len(waveforms) > trial_count:
        remaining, remaining_seconds = time_transcription(engines[best_size], waveforms[trial_count:])
        return best_size, hypotheses + remaining, seconds + remaining_seconds
    return best_size, hypotheses, seconds


def load_reference(model, waveforms, cache_directory):
    """Return unapproximated Whisper's hypotheses and CPU seconds, which are computed only once."""
    path = cache_directory / f"reference-{compute_digest(model, [float(w.sum()) for w in waveforms])}.json"
    if not path.exists():
        transcriber = Transcriber(ASRSettings(model=model, precision="float32", padding="full"))
        path.write_text(json.dumps(time_transcription(transcriber.transcribe, waveforms)))
    return json.loads(path.read_text())


def print_disagreements(texts, hypotheses, exact_hypotheses):
    """Print the paired difference in CER from unapproximated Whisper, and the clips that differ."""
    counts, exact_counts = (
        pd.DataFrame(map(count_errors, texts, values)) for values in (hypotheses, exact_hypotheses)
    )
    edits = [table.character_edits.to_numpy()[None] for table in (counts, exact_counts)]
    estimate = estimate_rate(counts.characters.to_numpy(), *edits)
    print(f"Minus the reference: {estimate.value:+.2%} [{estimate.low:+.2%}, {estimate.high:+.2%}]")
    for text, hypothesis, exact_hypothesis in zip(texts, hypotheses, exact_hypotheses, strict=True):
        if not count_equal([hypothesis], [exact_hypothesis]):
            print(text, hypothesis, exact_hypothesis, sep=" | ")


def main(arguments, cache_directory):
    torch.set_num_threads(1)
    cache_directory.mkdir(parents=True, exist_ok=True)
    clips = load_clips(arguments.corpus, arguments.skip + arguments.clips, arguments.long)
    texts, waveforms = (values[arguments.skip :] for values in clips)
    mean_seconds = sum(map(len, waveforms)) / ASR_SAMPLE_RATE / len(waveforms)
    print(describe_hardware())
    print(f"whisper-{arguments.model}, {len(waveforms)} clips of {mean_seconds:.1f} s on average")
    results = {}
    for padding in arguments.paddings:
        settings = ASRSettings(model=f"openai/whisper-{arguments.model}", padding=padding)
        transcriber = Transcriber(settings.to_per_clip_settings())
        name = f"saltlib, {transcriber.precision}, {transcriber.padding}"
        results[name] = time_transcription(transcriber.transcribe, waveforms)
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux reports KiB
        print(
            f"{name}: {results[name][1]:.0f} s, and the process's peak is {peak_gigabytes:.1f} GB", flush=True
        )
        del transcriber
    peer_seconds = float("nan")
    if arguments.batches:
        batch_size, peer_hypotheses, peer_seconds = time_faster_whisper(
            load_faster_whisper(arguments.model, cache_directory), arguments.batches, waveforms
        )
        results[f"faster-whisper, int8, batches of {batch_size}"] = (peer_hypotheses, peer_seconds)
    if not arguments.no_reference:
        results["reference"] = load_reference(settings.model, waveforms, cache_directory)
    rows = [
        {
            "engine": name,
            "CPU s a clip": seconds / len(waveforms),
            "times faster-whisper": peer_seconds / seconds,
            "CER %": 100 * cer(texts, hypotheses),
            "equal to the last row's": count_equal([*results.values()][-1][0], hypotheses),
        }
        for name, (hypotheses, seconds) in results.items()
    ]
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.2f"))
    if not arguments.no_reference:
        print_disagreements(texts, next(iter(results.values()))[0], results["reference"][0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--model", default="small", help="as the hub names it, such as large-v3-turbo")
    parser.add_argument("--clips", type=int, default=25)
    parser.add_argument("--skip", type=int, default=0, help="omit this many clips, which tuning has used")
    parser.add_argument("--long", action="store_true", help="use clips of 10 to 25 seconds")
    parser.add_argument("--paddings", nargs="+", default=["auto"], help="`auto` is that of `saltlib judge`")
    parser.add_argument(
        "--batches", type=int, nargs="*", default=[1, 8], help="faster-whisper's; none skips it"
    )
    parser.add_argument("--no-reference", action="store_true", help="skip unapproximated Whisper")
    parser.add_argument("--cache", type=Path, help="keeps the reference and the converted model between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(arguments, arguments.cache or Path(temporary_directory))
