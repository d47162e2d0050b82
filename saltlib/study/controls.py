"""What a run reports beside its counts: each arm's settings, hypotheses and cost."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
import psutil

from saltlib.audio import SAMPLE_RATE
from saltlib.corpus.splits import open_external_sets, parse_duration
from saltlib.corpus.utterance import sum_seconds
from saltlib.errors import SaltError
from saltlib.evaluation.asr.transcripts import transcribe_files
from saltlib.experiment.audio_sets import CheckpointAudio
from saltlib.experiment.counts import find_counts_paths, is_loaded, publish_file
from saltlib.experiment.experiment import Experiment
from saltlib.experiment.preflight import MEL_BYTES_PER_SECOND, estimate_run_bytes
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import build_trainer, load_synthesizer
from saltlib.pipeline.cache import load_artifact, save_artifact
from saltlib.pipeline.executor import limit_threads, run_jobs
from saltlib.pipeline.job import JsonJob, ProgressCallback

TIMED_STEPS = 50
TIMED_UTTERANCES = 30


@dataclass(frozen=True)
class CostJob(JsonJob):
    """Times some training steps of a run, and the synthesis of some of its test utterances."""

    audio: CheckpointAudio

    @property
    def size(self) -> int:
        return 1

    @property
    def output(self) -> Path:
        return self.audio.output / "cost.json"

    def estimate_memory_bytes(self) -> int:
        return self.audio.estimate_memory_bytes()

    def run(self, on_progress: ProgressCallback) -> None:
        import torch

        from saltlib.devices import describe_device

        run = self.audio.spec
        step = self.audio.step
        texts = [utterance.text for utterance in self.audio.utterances[:TIMED_UTTERANCES]]
        prompts = self.audio.prompts[:TIMED_UTTERANCES]
        with _sample_memory() as memory_samples:
            step_seconds = build_trainer(run).measure_step_seconds(min(TIMED_STEPS, step))
            synthesizer = load_synthesizer(run, step)
            synthesizer.synthesize(texts[:1], prompts[:1])  # warm-up
            start_time = time.perf_counter()
            sample_count = sum(map(len, synthesizer.synthesize(texts, prompts)))
            synthesis_seconds = time.perf_counter() - start_time
        cost = {
            "training_minutes": step_seconds * step / 60,
            "times_real_time": round(sample_count / SAMPLE_RATE / synthesis_seconds, 3),
            "memory_mb": max(memory_samples) // 10**6,
            "gpu_memory_mb": torch.cuda.max_memory_allocated() // 10**6 if torch.cuda.is_available() else 0,
            "checkpoint_mb": round(run.directory.get_checkpoint_path(step).stat().st_size / 10**6, 3),
            "device": describe_device(),
        }
        save_artifact(self.output, cost)
        on_progress(1)


@contextmanager
def _sample_memory() -> Iterator[list[int]]:
    """Yield a growing list of RSS samples. The system's own peak is inherited from the parent process."""
    samples = [0]
    stop_event = threading.Event()

    def poll_memory() -> None:
        while not stop_event.wait(0.02):
            samples.append(psutil.Process().memory_info().rss)

    threading.Thread(target=poll_memory, daemon=True).start()
    try:
        yield samples
    finally:
        stop_event.set()


def measure_costs(experiment: Experiment) -> pd.DataFrame:
    """Return the time and memory of each arm that has the full training set, for its first seed."""
    test_audio = experiment.list_test_audio()
    rows = []
    for job, counts_path in zip(test_audio, find_counts_paths(test_audio)[0], strict=True):
        if not job.spec.is_first_seed or job.spec.settings.speech:
            continue
        path = counts_path.with_suffix(".cost.json")
        if not is_loaded(path, job.profile):
            experiment.train([job.spec])
            cost_job = CostJob(job)
            run_jobs([cost_job], "Timing", "arm", job.profile.threads, workers=1, isolated=True)
            publish_file(path, cost_job.output.read_bytes())
        cost = load_artifact(path)
        if cost is None:
            raise SaltError(f"{path} is corrupt; delete it to measure it again")
        rows.append({"arm": job.spec.name, **cost})
    return pd.DataFrame(rows)


def describe_arms(experiment: Experiment) -> pd.DataFrame:
    """Return each arm's scheme, other overrides, minutes of training speech and number of seeds."""
    rows = {}
    for run in experiment.runs:
        overrides = run.settings.non_scheme_overrides
        rows[run.name] = {
            **run.labels,
            "changes": ", ".join(f"{key}: {value}" for key, value in overrides.items()),
            "minutes": sum_seconds(run.utterances) / 60,
            "seeds": len(run.profile.seeds),
        }
    return pd.DataFrame(rows.values()).drop(columns="seed")


def read_hypotheses(experiment: Experiment, arm: str) -> pd.DataFrame:
    """Return the test rows of an arm's first seed, or no rows if the run directory lacks them."""
    job = next(job for job in experiment.list_test_audio() if job.spec.name == arm)
    if not job.get_transcript_path().exists():
        return pd.DataFrame(columns=["id", "seed", "text", "heard", "clip"])
    return experiment.evaluate([job], "Transcribing the test set")


def estimate_requirements(experiment: Experiment) -> pd.DataFrame:
    """Return the hours, memory and disk of each profile in `estimate_for`, extrapolated from this run.

    Training time scales with steps times batch frames, and evaluation time with the number of utterances.
    The memory is this run's peak, which holds for profiles with as many frames in a micro-batch.
    """
    import torch

    pilot = experiment.profile
    job = CostJob(experiment.list_test_audio()[0])
    run_jobs([job], "Timing", "arm", pilot.threads, workers=1, isolated=True)
    cost = load_artifact(job.output)
    frame_seconds = 60 * cost["training_minutes"] / job.audio.step / pilot.training.batch_frames
    # A pilot's own audio is garbled, so ASR is timed on recordings.
    recordings = experiment.data.split.reference
    inputs = {utterance.id: (utterance.reference, utterance.recording) for utterance in recordings}
    with limit_threads(pilot.threads):
        transcribe_files(pilot.judge, dict(islice(inputs.items(), 1)), lambda count: None)  # warm-up
        start_time = time.perf_counter()
        transcribe_files(pilot.judge, inputs, lambda count: None)
        asr_seconds = time.perf_counter() - start_time
    utterance_seconds = (asr_seconds + sum_seconds(recordings) / cost["times_real_time"]) / len(recordings)
    asr_gpu_bytes = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0
    rows = []
    for name in pilot.estimate_for:
        profile = load_profile(name)
        split = profile.split
        speech_seconds = parse_duration(str(split.train)) or sum_seconds(experiment.data.corpus.recorded)
        external_sets = open_external_sets(split, experiment.data.root, pilot.corpus_cache_directory)
        parts = vars(split) | {key: corpus.utterances for key, corpus in external_sets.items()}
        validation_count, test_count = (
            part if isinstance(part, int) else len(part) for part in (parts["validation"], parts["test"])
        )
        test_count //= split.test_parts
        run_count = len(profile.list_runs())
        utterance_count = len(profile.training.checkpoint_steps) * validation_count + test_count
        training_seconds = frame_seconds * profile.training.steps * profile.training.batch_frames
        run_bytes = estimate_run_bytes(profile, int(cost["checkpoint_mb"] * 1e6), validation_count)
        rows.append(
            {
                "profile": name,
                "training_hours": run_count * training_seconds / 3600,
                "evaluation_hours": run_count * utterance_count * utterance_seconds / 3600,
                "gpu_memory_gb": max(cost["gpu_memory_mb"] / 1e3, asr_gpu_bytes / 1e9),
                "memory_gb": cost["memory_mb"] / 1e3,
                "disk_gb": (run_count * run_bytes + speech_seconds * MEL_BYTES_PER_SECOND) / 1e9,
                "device": cost["device"],
            }
        )
    return pd.DataFrame(rows)
