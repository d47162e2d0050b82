"""The training stage: from a run spec to its model, its examples and its checkpoints."""

import logging
import shutil
import uuid
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from saltlib.corpus.feature_cache import cache_mel
from saltlib.errors import SaltError
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.files import write_json
from saltlib.migrations import is_v1_path
from saltlib.pipeline.executor import is_main_process, run_jobs
from saltlib.pipeline.job import Job, ProgressCallback
from saltlib.pipeline.stage_versions import get_stage
from saltlib.progress import warn_once
from saltlib.settings import apply_overrides
from saltlib.training.directory import TrainingDirectory, open_scalar_log

if TYPE_CHECKING:
    from saltlib.models.backbone import Example
    from saltlib.synthesis.synthesizer import Synthesizer
    from saltlib.training.trainer import Trainer

logger = logging.getLogger(__name__)

LOCK_TIMEOUT_SECONDS = 15  # long enough for the workers of a killed run to exit


def build_example(run: RunSpec, index: int) -> "Example":
    """Return the training example of `run.utterances[index]`, caching its mel."""
    from saltlib.models.backbone import Example

    utterance = run.utterances[index]
    mel_directory = run.profile.run_directory / "mels"
    mel_path = cache_mel(utterance, mel_directory, run.profile.prepare_audio, get_stage("features").key)
    return Example(
        utterance.id,
        run.tokens[index],
        len(np.load(mel_path, mmap_mode="r")),
        mel_path,
        run.raw_texts[index],
        speaker=utterance.speaker,
        is_main_speaker=utterance.speaker == run.speakers[0],
    )


def build_trainer(run: RunSpec) -> "Trainer":
    """Return a trainer at step 0, with the weights of the run's base if it has one."""
    import torch

    from saltlib.synthesis.synthesizer import Synthesizer
    from saltlib.training.trainer import Trainer

    torch.manual_seed(run.seed)
    model = run.model_spec.build_model()
    base = Synthesizer(run.base_checkpoint.path) if run.base_checkpoint else None
    if run.parent:
        base = load_synthesizer(run.parent, run.parent.steps)
    if base and run.is_adaptation:
        base_model = base.model_spec.build_model()
        base_model.load_checkpoint_state(base.tensors)
        model.load_base_weights(base_model)
    elif base:
        model.load_checkpoint_state(base.tensors)
    examples = [build_example(run, index) for index in range(len(run.utterances))]
    return Trainer(model, examples, run.profile.training, run.seed)


def load_synthesizer(run: RunSpec, step: int, overrides: dict[str, Any] | None = None) -> "Synthesizer":
    """Return the run's checkpoint at `step`, with the profile's synthesis settings and any `overrides`."""
    from saltlib.synthesis.synthesizer import Synthesizer

    # Every field of the scheme, since the checkpoint's may give the same tokens through other fields.
    values = run.model_spec.model_dump() | {"scheme": asdict(run.scheme)}
    return Synthesizer(run.directory.get_checkpoint_path(step), apply_overrides(values, overrides or {}))


@dataclass(frozen=True)
class TrainingJob(Job):
    """Trains one model into `directory`, resuming from its last checkpoint."""

    profile: Profile
    directory: TrainingDirectory
    inputs: dict[str, Any]  # saved as inputs.json
    metadata: dict[str, Any]  # saved in each checkpoint
    lock_timeout: float  # in seconds; -1 waits for another process to finish

    @abstractmethod
    def build_trainer(self) -> "Trainer":
        """Return a trainer at step 0."""

    @property
    def output(self) -> Path:
        return self.directory.get_checkpoint_path(self.size)

    @property
    def size(self) -> int:
        return self.profile.training.steps

    @property
    def is_done(self) -> bool:
        return self.directory.is_complete(self.profile.training.checkpoint_steps)

    @property
    def completed_units(self) -> int:
        return self.directory.get_last_step() if self.is_done or self.directory.resume_path.exists() else 0

    def estimate_memory_bytes(self) -> int:
        return self.profile.backbone.memory_bytes

    def estimate_gpu_memory_bytes(self) -> int | None:
        return self.profile.backbone.gpu_memory_bytes

    def run(self, on_progress: ProgressCallback) -> None:
        def report_steps(rows: list[dict[str, float]]) -> None:
            log_scalars(rows)
            on_progress(len(rows))

        log_directory = get_log_directory(self.profile, self.directory)
        with self._acquire_lock(), open_scalar_log(log_directory) as log_scalars:
            write_json(self.directory.path / "inputs.json", self.inputs)
            self.build_trainer().run(self.directory, self.metadata, report_steps)

    def _acquire_lock(self) -> AbstractContextManager[object]:
        if not is_main_process():
            return nullcontext()
        self.directory.path.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.directory.path / ".lock").acquire(self.lock_timeout)
        except Timeout:
            raise SaltError(f"another run is training in {self.directory.path}") from None


@dataclass(frozen=True)
class BackboneTrainingJob(TrainingJob):
    spec: RunSpec

    @classmethod
    def from_run(cls, run: RunSpec) -> "BackboneTrainingJob":
        """Return the job that trains `run`."""
        metadata = {
            **run.labels,
            "recipe": run.model_spec.model_dump(),
            "sentences": sorted(run.sentence_digests),
            "credits": run.credits,
        }
        # Cluster jobs that share a parent all request it: one trains it, and the others wait.
        lock_timeout = -1 if run.has_children else LOCK_TIMEOUT_SECONDS
        return cls(run.profile, run.directory, run.inputs, metadata, lock_timeout, run)

    def build_trainer(self) -> "Trainer":
        return build_trainer(self.spec)


def get_log_directory(profile: Profile, directory: TrainingDirectory) -> Path | None:
    """Return a training directory's TensorBoard directory, or None if this process does not log."""
    is_enabled = profile.tensorboard and is_main_process()
    return profile.run_directory / "tensorboard" / directory.path.name if is_enabled else None


def train_runs(runs: list[RunSpec], profile: Profile) -> None:
    """Train the unfinished `runs` in parallel, after the runs that they are fine-tuned from."""
    parents = {run.parent.directory: run.parent for run in runs if run.parent and not run.is_trained}
    if parents:
        train_runs(list(parents.values()), profile)
    jobs = [BackboneTrainingJob.from_run(run) for run in runs if run.directory not in parents]
    run_jobs(jobs, "Training", "step", profile.threads, profile.workers)


def copy_from_other_profile(run: RunSpec) -> None:
    """Copy the directory of an identical, finished run of another profile, unless `run` has its own."""
    if run.parent:
        copy_from_other_profile(run.parent)
    target = run.directory.path
    if target.exists():
        return
    run_directory = run.profile.run_directory
    candidates = sorted(run_directory.parent.glob(f"*/arms/*{target.name.removeprefix(run.name)}"))
    sources = (path for path in candidates if path.parents[1] != run_directory and _is_same_run(run, path))
    source = next(sources, None)
    if source is None:
        return
    temporary_path = run_directory / f".{uuid.uuid4().hex}.partial"
    try:
        unshared_files = shutil.ignore_patterns(".lock", "*.partial", "*chosen-*.json*")
        shutil.copytree(source, temporary_path, ignore=unshared_files)
        target.parent.mkdir(exist_ok=True)
        temporary_path.rename(target)
    except OSError:
        if not target.exists():  # otherwise another job has just copied it
            raise
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
    warn_once(logger, f"Arms that {source.parents[1].name} has trained are copied from it, not retrained.")


def _is_same_run(run: RunSpec, path: Path) -> bool:
    """Return whether `path` holds a last checkpoint that synthesizes as that of `run` would."""
    from saltlib.models.checkpoints import read_checkpoint_metadata

    try:
        metadata = read_checkpoint_metadata(TrainingDirectory(path).get_checkpoint_path(run.steps))
        return run.model_spec.is_stored_in(metadata) and is_v1_path(path)
    except SaltError:
        return False
