"""The facade over the stages. Each method reuses what the run directory holds, and returns a table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import pandas as pd

from saltlib.corpus.utterance import Credit, Utterance, format_duration, sum_seconds
from saltlib.errors import SaltError
from saltlib.evaluation.evaluate import EvaluationSettings, evaluate_audio
from saltlib.evaluation.metrics import Metric
from saltlib.experiment import preflight, selection, training
from saltlib.experiment.audio_sets import AudioJob, CheckpointAudio, RecordingAudio
from saltlib.experiment.data import ExperimentData, prepare_data
from saltlib.experiment.profile import Profile
from saltlib.experiment.record import RUN_FORMAT, save_record
from saltlib.experiment.run_spec import RunSpec, plan_runs
from saltlib.pipeline.cache import load_artifact, save_artifact
from saltlib.pipeline.executor import run_jobs
from saltlib.progress import warn_once
from saltlib.stats.sentences import differences, intervals, summary
from saltlib.training.directory import open_scalar_log

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    """One profile with its data. `arm` and `seed` restrict its runs, as for one job of a cluster."""

    profile: Profile
    data: ExperimentData
    run_directory: Path
    figure_directory: Path
    arm: str | None = None
    seed: int | None = None

    @cached_property
    def runs(self) -> list[RunSpec]:
        runs = plan_runs(self.profile, self.data)
        return [run for run in runs if self.arm in (None, run.name) and self.seed in (None, run.seed)]

    @property
    def credits(self) -> tuple[Credit, ...]:
        """The attribution that each corpus in use requires."""
        credits = [item.credits for item in (self.data.corpus, *self.data.external_sets.values())]
        return tuple(dict.fromkeys(chain(*credits, *(run.credits for run in self.runs))))

    def get_conditions(self, run: RunSpec | None = None) -> dict[str, str]:
        """Return the corpus, amount of speech and models of the experiment or of one run, for captions."""
        corpus = self.data.arm_corpora.get(run.name, self.data.corpus) if run else self.data.corpus
        return {
            "corpus": corpus.name,
            "speech": format_duration(sum_seconds(run.utterances if run else self.data.split.train)),
            "backbone": self.profile.backbone.label,
            "vocoder": self.profile.vocoder.kind,
            "judge": self.profile.judge.label,
        }

    def check(self, runs: list[RunSpec] | None = None) -> None:
        """Raise now for whatever would fail after training `runs`, by default all."""
        preflight.check_runs(runs or self.runs, self.data)

    def train(self, runs: list[RunSpec] | None = None) -> pd.DataFrame:
        """Train `runs`, by default all. Return their losses at each step."""
        runs = runs or self.runs
        for run in runs:
            training.copy_from_other_profile(run)
        self.check(runs)
        save_record(self.data)
        preflight.log_training_plan(runs, self.data.split.validation)
        training.train_runs(runs, self.profile)
        logs = [run.directory.read_losses(run.steps).assign(**run.labels) for run in runs]
        return pd.concat(logs).set_index(selection.RUN_COLUMNS).reset_index()

    def require_trained(self) -> None:
        """Raise unless every run is trained, naming any setting that an earlier training differs in."""
        for run in self.runs:
            training.copy_from_other_profile(run)
            if not run.is_trained:
                raise SaltError(
                    f"{run.name} (seed {run.seed}) of {self.profile.name} has not been trained with these "
                    f"settings{preflight.describe_changed_inputs(run)}; run 03_fine_tuning.ipynb first"
                )

    def evaluate(self, jobs: Sequence[AudioJob], title: str, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
        """Synthesize and transcribe `jobs`, which share an ASR model.

        Returns:
            One row for each utterance, except the synthesized near-duplicates of training sentences.
        """
        profile = self.profile
        run_jobs(jobs, "Synthesizing", "clip", profile.threads, profile.workers)
        compares_speakers = any(metric.is_speaker_similarity for metric in metrics)
        audio_sets = [
            job.to_audio_set(self.data.split.reference if compares_speakers else ()) for job in jobs
        ]
        asr = jobs[0].profile.judge
        settings = EvaluationSettings(asr, metrics, profile.threads, profile.workers, profile.keep_stale)
        errors = evaluate_audio(audio_sets, settings, self.run_directory, title)
        excluded_ids = self.data.near_duplicate_ids
        is_kept = [
            isinstance(job, RecordingAudio) or utterance.id not in excluded_ids
            for job in jobs
            for utterance in job.utterances
        ]
        return errors[is_kept].reset_index(drop=True)

    def evaluate_validation(self) -> pd.DataFrame:
        """Return one row for each checkpoint and validation utterance."""
        self.require_trained()
        jobs = [job for run in self.runs for job in self.list_validation_audio(run)]
        errors = self.evaluate(jobs, "Transcribing the validation set")
        for run in self.runs:
            log_directory = training.get_log_directory(self.profile, run.directory)
            if log_directory:
                rows = errors[(errors.arm == run.name) & (errors.seed == run.seed)]
                with open_scalar_log(log_directory / "validation") as log_scalars:
                    log_scalars(selection.compute_validation_curve(rows)[["step", "cer"]].to_dict("records"))
        return errors

    def evaluate_test(self, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
        """Return one row for each run and test utterance, and copy the tested checkpoints to best/."""
        self.require_trained()
        jobs = self.list_test_audio()
        selection.export_test_checkpoints(jobs, self.profile)
        return self.evaluate(jobs, "Transcribing the test set", metrics)

    def evaluate_ground_truth(self) -> pd.DataFrame:
        """Return the sweep ASR model's errors on the validation recordings, or else the reference ones."""
        split = self.data.split
        speaker = None if "validation" in self.data.external_sets else self.data.speaker
        is_recorded = all(item.audio and speaker in (None, item.speaker) for item in split.validation)
        recordings = split.validation if is_recorded else split.reference
        jobs = _list_recording_audio(self.profile.to_sweep_profile(), recordings)
        return self.evaluate(jobs, "Transcribing recordings")

    def list_validation_audio(self, run: RunSpec) -> list[CheckpointAudio]:
        """Return the validation set's synthesis job for each checkpoint of `run`."""
        profile = run.profile.to_sweep_profile()
        steps = run.profile.training.checkpoint_steps
        utterances = self.data.sampled_split.validation
        return [CheckpointAudio.from_run(run, step, utterances, profile) for step in steps]

    def list_test_audio(self) -> list[CheckpointAudio]:
        """Return the test set's synthesis job for the selected checkpoint of each run."""
        select_part = partial(self.profile.split.select_test_part, self.data.sampled_split.test)
        return [
            CheckpointAudio.from_run(run, self.get_selected_step(run), select_part(run.seed), run.profile)
            for run in self.runs
        ]

    def list_reference_audio(self) -> list[RecordingAudio]:
        """Return the jobs for the reference recordings, as they are and after copy synthesis."""
        return _list_recording_audio(self.profile, self.data.split.reference)

    def get_selected_step(self, run: RunSpec) -> int:
        """Return the step to test: the last, the one given to `select_checkpoints`, or else the best."""
        if self.profile.checkpoint == "last":
            return run.steps
        best_step = self._find_best_step(run)
        path = selection.get_selection_path(self.list_validation_audio(run))
        if not path.exists():
            return best_step
        custom_selection = load_artifact(path)
        if custom_selection is None:
            raise SaltError(f"{path} is corrupt; select the checkpoints again in 04_checkpoint_sweep.ipynb")
        warn_once(
            logger, "Testing checkpoints that a notebook's own rule chose, not those of the lowest CER."
        )
        return custom_selection["step"]

    def select_checkpoints(self, rows: pd.DataFrame) -> None:
        """Select the checkpoints in `rows` (arm, seed, step) for the test, unless `checkpoint` is `last`."""
        for run in self.runs:
            steps = rows.step[(rows.arm == run.name) & (rows.seed == run.seed)].tolist()
            if len(steps) != 1 or steps[0] not in run.profile.training.checkpoint_steps:
                raise SaltError(
                    f"choose one of its checkpoints for {run.name} (seed {run.seed}), not {steps}"
                )
            path = selection.get_selection_path(self.list_validation_audio(run))
            if steps[0] == self._find_best_step(run):
                path.unlink(missing_ok=True)
            else:
                save_artifact(path, {"format": RUN_FORMAT, "step": steps[0]})

    def summarize_runs(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Return one row for each run, with intervals over the utterances and the run's conditions."""
        conditions = {run.name: self.get_conditions(run) for run in self.runs}
        table = summary(errors, selection.RUN_COLUMNS).drop(columns="seeds")
        return table.join(pd.DataFrame.from_dict(conditions, orient="index"), on="arm")

    def summarize_ground_truth(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Return the error rates of `evaluate_ground_truth`, which no trained model causes."""
        is_validation_set = set(errors["id"]) == {utterance.id for utterance in self.data.split.validation}
        rates = intervals(errors, ["audio"])[["audio", "cer", "wer", "sentences"]]
        return rates.assign(same_sentences=is_validation_set)

    def compare_arms(self, errors: pd.DataFrame, measure: str = "cer") -> pd.DataFrame:
        """Return paired differences: each full-data arm against the baseline, then `comparisons`."""
        is_cer = measure == "cer" and "words" in errors  # margins are of CER; a table of jamo has no words
        pairs = [pair if is_cer else pair[:2] for pair in self.profile.list_comparisons()]
        return differences(errors, pairs, measure)

    def _find_best_step(self, run: RunSpec) -> int:
        self.require_trained()
        jobs = self.list_validation_audio(run)
        if not all(job.get_transcript_path().exists() for job in jobs):
            raise SaltError(
                f"{run.name} (seed {run.seed}) of {self.profile.name} has not been swept with these "
                "settings; run 04_checkpoint_sweep.ipynb first"
            )
        curve = selection.compute_validation_curve(self.evaluate(jobs, "Transcribing the validation set"))
        return int(selection.select_best_checkpoints(curve).step.item())


def open_experiment(profile: Profile, arm: str | None = None, seed: int | None = None) -> Experiment:
    """Prepare the profile's data, and return its experiment: all runs, or those of `arm` and `seed`."""
    seeds = (profile.get_arm(arm).seeds or profile.seeds) if arm else []
    if seed is not None and seed not in seeds:
        raise SaltError(
            f"{arm} of {profile.name} has no seed {seed}; it has {seeds}" if arm else "seed needs arm"
        )
    data = prepare_data(profile)
    return Experiment(data.profile, data, profile.run_directory, profile.figure_directory, arm, seed)


def _list_recording_audio(profile: Profile, recordings: list[Utterance]) -> list[RecordingAudio]:
    names = {False: "recordings", True: f"recordings through {profile.vocoder.kind}"}
    return [
        RecordingAudio(profile, recordings, {"seed": 0, "audio": name}, is_vocoded)
        for is_vocoded, name in names.items()
    ]
