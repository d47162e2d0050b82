"""Checkpoint selection: the validation curve, its best checkpoints, and their copies in best/."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from saltlib.experiment.audio_sets import CheckpointAudio
from saltlib.experiment.profile import Profile
from saltlib.files import compute_digest, compute_file_digest, write_atomically
from saltlib.models.checkpoints import load_checkpoint, read_checkpoint_metadata, save_checkpoint
from saltlib.paths import archive_files, get_archive_directory
from saltlib.stats.sentences import intervals
from saltlib.synthesis.model_spec import ModelSpec

RUN_COLUMNS = ["arm", "scheme", "seed", "step"]


def compute_validation_curve(errors: pd.DataFrame) -> pd.DataFrame:
    """Return each checkpoint's CER (arm, scheme, seed, step, cer) from a per-utterance table."""
    return intervals(errors, RUN_COLUMNS, ["cer"])[[*RUN_COLUMNS, "cer"]]


def select_best_checkpoints(curve: pd.DataFrame) -> pd.DataFrame:
    """Return each run's row with the lowest validation CER, the earliest in a tie."""
    return curve.loc[curve.groupby(["arm", "seed"], sort=False).cer.idxmin()]


def get_selection_path(validation_audio: list[CheckpointAudio]) -> Path:
    """Return the file of a user's own selection, which is named after the sweep that it was made on."""
    directory = validation_audio[0].spec.directory.path
    paths = [job.get_transcript_path().relative_to(directory).as_posix() for job in validation_audio]
    return directory / f"chosen-{compute_digest(paths)}.json"


def export_checkpoint(checkpoint: Path, name: str, profile: Profile, spec: ModelSpec | None = None) -> Path:
    """Copy `checkpoint` to best/NAME.safetensors, archiving a different file there. Return that path.

    The copy stores `spec`, since synthesis settings can change without retraining.
    """
    target = profile.run_directory / "best" / f"{name}.safetensors"
    metadata = read_checkpoint_metadata(checkpoint)  # a corrupt one must replace nothing
    with TemporaryDirectory() as directory:
        if spec and not spec.is_stored_in(metadata):
            tensors, _ = load_checkpoint(checkpoint)
            checkpoint = Path(directory, target.name)
            save_checkpoint(checkpoint, tensors, metadata | {"recipe": spec.model_dump()})
        if target.exists():
            if compute_file_digest(target) == compute_file_digest(checkpoint):
                return target
            archive_files(
                [target], get_archive_directory(profile.figure_directory), "are of other checkpoints"
            )
        with write_atomically(target) as temporary_path:
            shutil.copyfile(checkpoint, temporary_path)
    return target


def export_test_checkpoints(test_audio: list[CheckpointAudio], profile: Profile) -> None:
    """Copy the tested checkpoints to best/, and archive those of arms that `profile` no longer has."""
    for job in test_audio:
        checkpoint = job.spec.directory.get_checkpoint_path(job.step)
        export_checkpoint(checkpoint, f"{job.spec.name}-seed{job.spec.seed}", profile, job.spec.model_spec)
    names = {f"{arm_name}-seed{seed}" for arm_name, seed in profile.list_runs()}
    paths = profile.run_directory.glob("best/[!.]*-seed*.safetensors")
    obsolete_paths = [path for path in paths if path.stem not in names]
    archive_files(obsolete_paths, get_archive_directory(profile.figure_directory), "are of other arms")
