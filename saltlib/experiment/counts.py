"""Each run's test errors as a small file that holds no text, so that it can be committed."""

import logging
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from saltlib import migrations
from saltlib.errors import SaltError
from saltlib.evaluation.asr.settings import PRECISIONS
from saltlib.evaluation.error_rates import ErrorCounts
from saltlib.evaluation.phone_errors import find_syllable_errors
from saltlib.experiment.audio_sets import CheckpointAudio
from saltlib.experiment.experiment import Experiment
from saltlib.experiment.profile import Profile
from saltlib.files import compute_digest
from saltlib.paths import archive_files, get_archive_directory
from saltlib.pipeline.cache import is_intact, save_artifact
from saltlib.pipeline.executor import is_main_process
from saltlib.pipeline.stage_versions import get_stage
from saltlib.tables import to_csv_bytes

logger = logging.getLogger(__name__)

COUNTS_FORMAT = 2
UNRECORDED = "not recorded"
COLUMNS = ["id", *ErrorCounts._fields, "jamo_edits", "jamo", "nats", "looped", "misheard"]


def measure_counts(experiment: Experiment) -> pd.DataFrame:
    """Train and test every run, save its counts, and return one row for each run and test utterance.

    With `from_counts`, a run whose counts are in figures/NAME/counts is loaded instead of measured.
    The column `misheard` maps syllable indices to substitutions. A rank other than 0 returns no rows.
    """
    profile = experiment.profile
    if profile.checkpoint == "best":
        experiment.train()
        if is_main_process():
            experiment.evaluate_validation()
        else:
            return pd.DataFrame()
    jobs = experiment.list_test_audio()
    paths, _ = find_counts_paths(jobs)
    pending_jobs = [job for job, path in zip(jobs, paths, strict=True) if not is_loaded(path, profile)]
    if len(pending_jobs) < len(jobs):
        loaded_count = len(jobs) - len(pending_jobs)
        logger.info(f"{loaded_count} of {len(jobs)} runs are loaded from their counts, not measured.")
    if pending_jobs:
        experiment.train([job.spec for job in pending_jobs])
        if not is_main_process():
            return pd.DataFrame()
        errors = experiment.evaluate(pending_jobs, "Transcribing the test set")
        for job in pending_jobs:
            rows = errors[(errors.arm == job.spec.name) & (errors.seed == job.spec.seed)]
            publish_file(_get_counts_path(job, job.get_transcript_path()), _format_counts(rows))
    read_run_counts = partial(_read_run_counts, excluded_ids=experiment.data.near_duplicate_ids)
    return pd.concat(map(read_run_counts, jobs, paths), ignore_index=True)


def is_loaded(path: Path, profile: Profile) -> bool:
    """Return whether the file `path` of figures/NAME/counts is loaded instead of measured."""
    return profile.from_counts and path.exists()


def read_counts(path: Path) -> pd.DataFrame:
    """Return the per-utterance rows in a counts file of any format."""
    types = {"id": str, "misheard": str} | dict.fromkeys(ErrorCounts._fields, int)
    try:
        if not is_intact(path) or not path.read_bytes().endswith(b"\n"):
            raise ValueError("it is truncated or does not match its checksum")
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values={"nats": [""]})
        table = migrations.upgrade_counts(table, COUNTS_FORMAT)
        table["misheard"] = [{int(item[:-1]): item[-1] for item in row.split()} for row in table["misheard"]]
        return table[COLUMNS]
    except (KeyError, ValueError) as error:
        raise SaltError(
            f"cannot read {path} ({error}); restore it, or delete it to measure it again"
        ) from None


def _get_counts_path(job: CheckpointAudio, transcript_path: Path) -> Path:
    """Return a path that is named after all that affects the weights, the audio and the hypotheses."""
    relative_path = transcript_path.relative_to(job.profile.run_directory).as_posix()
    name = f"{job.spec.name}-seed{job.spec.seed}-{compute_digest(relative_path)}.csv"
    return get_stage("counts").locate(job.profile.figure_directory / "counts" / name, job.profile.keep_stale)


def find_counts_paths(jobs: list[CheckpointAudio]) -> tuple[list[Path], str | None]:
    """Return each job's counts file, and the ASR precision if the files are a complete set to load.

    Counts of another machine's precision are used only as a complete set, so that precisions never mix.
    """
    profile = jobs[0].profile
    precisions = [*PRECISIONS, UNRECORDED] if profile.judge.precision == "auto" else [profile.judge.precision]
    job_sets = [
        [replace(job, spec=job.spec.assume_precision(training_precision)) for job in jobs]
        for training_precision in ("bfloat16", "float32")
    ]
    for candidates, precision in product([jobs, *job_sets], precisions if profile.from_counts else []):
        paths = []
        for job in candidates:
            transcript_path = (
                job.v1_transcript_path if precision == UNRECORDED else job.get_transcript_path(precision)
            )
            paths.append(_get_counts_path(job, transcript_path))
        if all(path.exists() for path in paths):
            return paths, precision
    return [_get_counts_path(job, job.get_transcript_path()) for job in jobs], None


def _format_counts(errors: pd.DataFrame) -> bytes:
    substitutions = map(find_syllable_errors, errors.text, errors.heard)
    cells = [" ".join(f"{index}{syllable}" for index, syllable in row.items()) for row in substitutions]
    table = errors.assign(misheard=cells)[COLUMNS].astype({"looped": int})
    return to_csv_bytes(table.assign(format=COUNTS_FORMAT))


def publish_file(path: Path, content: bytes) -> None:
    """Save a file in figures/NAME/counts, archiving a different one of that name."""
    if path.exists() and path.read_bytes() != content:
        archive_files([path], get_archive_directory(path.parents[1]), "were measured again")
    save_artifact(path, content)


def _read_run_counts(job: CheckpointAudio, path: Path, excluded_ids: set[str]) -> pd.DataFrame:
    table = read_counts(path)
    ids = [utterance.id for utterance in job.utterances if utterance.id not in excluded_ids]
    # An id that looks like a spreadsheet formula is saved after an apostrophe.
    table = table[~table["id"].str.lstrip("'").isin({name.lstrip("'") for name in excluded_ids})]
    if [saved_id.lstrip("'") for saved_id in table["id"]] != [name.lstrip("'") for name in ids]:
        raise SaltError(f"{path} does not list the {len(ids)} test sentences; delete it to measure it again")
    return table.assign(id=ids, **job.labels)
