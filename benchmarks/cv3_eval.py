"""Score checkpoints on CV3-Eval's 500 Korean sentences, with that benchmark's error rate.

    pip install zhon
    python benchmarks/cv3_eval.py [CHECKPOINT ...] [--cache DIR] [--set vocoder=griffin-lim]
    python benchmarks/cv3_eval.py bundled practice --sentences FILE --rows 0 80 --judge small --errors

The score is the mean over sentences of an uncapped CER by large-v3. Spaces, and the punctuation of zhon and
of ASCII but for the apostrophe, are removed, and nothing else is normalized.
The benchmark transcribes with Whisper's random temperature fallback; saltlib instead retries a loop.
On a CPU, `--exact` turns off saltlib's approximations, at five times the cost.
A backbone that needs a prompt gets the benchmark's first, for every sentence.
"""

import argparse
import string
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jiwer
import pandas as pd
import soxr
import zhon.hanzi
from common import describe_hardware

from saltlib.audio import SAMPLE_RATE
from saltlib.commands.arguments import add_set_argument, parse_overrides
from saltlib.corpus.datasets import open_cv3_eval
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.evaluation.asr.transcripts import estimate_asr_memory_bytes
from saltlib.evaluation.evaluate import CHUNK_SIZE, describe_asr_provenance
from saltlib.evaluation.phone_errors import count_jamo_errors
from saltlib.files import compute_digest, compute_file_digest, read_text
from saltlib.pipeline.cache import load_artifact, save_artifact
from saltlib.pipeline.executor import run_jobs
from saltlib.pipeline.job import JsonJob
from saltlib.synthesis.model_spec import BUNDLED_VOICES
from saltlib.synthesis.synthesizer import Synthesizer

IGNORED = set(zhon.hanzi.punctuation + string.punctuation) - {"'"}
load_transcriber = cache(Transcriber)


def compute_sentence_cer(reference, hypothesis):
    reference, hypothesis = (
        "".join(character for character in text if character not in IGNORED and not character.isspace())
        for text in (reference, hypothesis)
    )
    return jiwer.cer(reference, hypothesis)


@dataclass(frozen=True)
class HypothesisJob(JsonJob):
    """Synthesizes and transcribes `texts`."""

    checkpoint: Path
    overrides: dict
    asr: ASRSettings
    texts: list
    path: Path

    @property
    def output(self):
        return self.path

    @property
    def size(self):
        return len(self.texts)

    def estimate_memory_bytes(self):
        return estimate_asr_memory_bytes(self.asr) + 10**9

    def run(self, on_progress):
        synthesizer = Synthesizer(self.checkpoint, self.overrides)
        needs_prompt = synthesizer.model_spec.backbone.needs_prompt
        prompts = open_cv3_eval("validation", Path()).recorded[:1] * self.size if needs_prompt else []
        waveforms = synthesizer.synthesize(self.texts, prompts)
        resampled = [soxr.resample(waveform, SAMPLE_RATE, ASR_SAMPLE_RATE) for waveform in waveforms]
        save_artifact(self.path, load_transcriber(self.asr).transcribe(resampled))
        on_progress(self.size)


def score_checkpoint(checkpoint, texts, asr, arguments, cache_directory):
    """Return each sentence's hypothesis, CER and jamo counts."""
    overrides = parse_overrides(arguments)
    synthesizer = Synthesizer(checkpoint, overrides)
    vocoder_id = synthesizer.model_spec.vocoder.get_weights_id()
    key = [compute_file_digest(checkpoint), overrides, vocoder_id, describe_asr_provenance(asr), asr.padding]
    jobs = []
    for start in range(0, len(texts), CHUNK_SIZE):
        chunk = texts[start : start + CHUNK_SIZE]
        tokens = [synthesizer.tokenize_text(text) for text in chunk]
        path = cache_directory / f"{compute_digest(key, tokens)}.json"
        jobs.append(HypothesisJob(checkpoint, overrides, asr, chunk, path))
    run_jobs(jobs, checkpoint.name, "sentence", 1, arguments.workers)
    hypotheses = [hypothesis for job in jobs for hypothesis in load_artifact(job.output)]
    table = pd.DataFrame(map(count_jamo_errors, texts, hypotheses), columns=["jamo_edits", "jamo"])
    rates = list(map(compute_sentence_cer, texts, hypotheses))
    return table.assign(text=texts, hypothesis=hypotheses, cer=rates)


def format_mean(values):
    return f"{100 * values.mean():.2f} ± {196 * values.sem():.2f}"


def main(arguments, cache_directory):
    if arguments.sentences:
        texts = read_text(arguments.sentences).splitlines()
    else:
        texts = [utterance.text for utterance in open_cv3_eval("test", Path()).utterances]
    texts = texts[slice(*arguments.rows)]
    exact = {"precision": "float32", "padding": "full"} if arguments.exact else {}
    asr = ASRSettings(model=arguments.judge, **exact).to_per_clip_settings()
    print(describe_hardware(), describe_asr_provenance(asr), f"{len(texts)} sentences", sep="\n")
    baseline = None
    for name in arguments.checkpoints:
        table = score_checkpoint(BUNDLED_VOICES.get(name, Path(name)), texts, asr, arguments, cache_directory)
        print(f"{name}: CER {format_mean(table.cer)}%, JER {table.jamo_edits.sum() / table.jamo.sum():.2%}")
        for has_symbols, rows in table.groupby(table.text.str.contains("[0-9A-Za-z]")):
            label = "with" if has_symbols else "without"
            print(f"  {len(rows)} {label} digits or Latin letters: CER {format_mean(rows.cer)}%")
        if baseline is None:
            baseline = table
        else:
            print(f"  minus {arguments.checkpoints[0]}: {format_mean(table.cer - baseline.cer)} points")
        if arguments.errors:
            print(table.query("jamo_edits > 0")[["text", "hypothesis"]].to_csv(sep="|", index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoints", nargs="*", default=["bundled"], help="files, bundled or practice")
    parser.add_argument("--sentences", type=Path, help="one a line, instead of the benchmark's, for tuning")
    parser.add_argument("--rows", type=int, nargs=2, default=[0, None], metavar=("START", "STOP"))
    parser.add_argument("--judge", default="large-v3")
    parser.add_argument("--exact", action="store_true", help="use float32 and full padding")
    parser.add_argument("--errors", action="store_true", help="list the sentences with a jamo error")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--cache", type=Path, help="keeps the hypotheses, so that a run can resume")
    add_set_argument(parser, "backbone.pitch_range=1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(arguments, arguments.cache or Path(temporary_directory))
