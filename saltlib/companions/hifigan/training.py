"""HiFi-GAN training: its data, checkpoint selection and a comparison with DSP vocoders."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from saltlib.companions.hifigan.gan import Gan
from saltlib.companions.hifigan.plots import vocoder_training, vocoders
from saltlib.companions.hifigan.settings import HifiGanSettings
from saltlib.corpus.feature_cache import cache_mel, cache_waveform
from saltlib.corpus.splits import Split, make_split
from saltlib.corpus.utterance import Utterance
from saltlib.errors import SaltError
from saltlib.experiment import preflight
from saltlib.experiment.audio_sets import RecordingAudio
from saltlib.experiment.data import ExperimentData, prepare_data
from saltlib.experiment.experiment import Experiment
from saltlib.experiment.profile import ArmSettings, Profile
from saltlib.experiment.record import RUN_FORMAT, apply_precision, compute_audio_digest, save_record
from saltlib.experiment.selection import export_checkpoint
from saltlib.experiment.training import LOCK_TIMEOUT_SECONDS, TrainingJob
from saltlib.files import compute_digest, compute_file_digest
from saltlib.models.backbone import Example
from saltlib.models.small.backbone import SmallVoice
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.paths import project_root
from saltlib.pipeline.cache import load_or_compute
from saltlib.pipeline.executor import is_main_process, run_jobs
from saltlib.pipeline.stage_versions import get_stage
from saltlib.progress import create_progress_bar
from saltlib.stats.sentences import intervals
from saltlib.study.plots import smooth_losses
from saltlib.study.report import Report
from saltlib.study.results import open_results
from saltlib.study.scores import add_predicted_mos
from saltlib.study.style import apply_plot_style
from saltlib.synthesis.model_spec import BUNDLED_VOICES
from saltlib.synthesis.synthesizer import Synthesizer
from saltlib.training.directory import TrainingDirectory
from saltlib.training.trainer import Trainer

logger = logging.getLogger(__name__)
HINGE_LOSS_AT_CHANCE = 2  # of one discriminator


class VocoderProfile(Profile):
    """Only a profile's corpus, split, training, checkpoint, judge, MOS predictors and first seed apply."""

    TRAINING_STAGE = "training.hifigan"

    arms: list[ArmSettings] = Field(default_factory=list)
    hifigan: HifiGanSettings = HifiGanSettings()
    prepare_audio: bool = False  # a vocoder must render every level, including silence
    # A small voice whose predicted mels are half of the inputs: a checkpoint file, `bundled` or `practice`.
    predicted_by: str | None = None

    @property
    def predictor_path(self) -> Path | None:
        if self.predicted_by is None:
            return None
        return BUNDLED_VOICES.get(self.predicted_by, project_root() / Path(self.predicted_by).expanduser())

    @property
    def figure_directory(self) -> Path:
        """Separate from that of the experiment with the same name, whose run directory it shares."""
        return super().figure_directory.with_name(f"{self.name}-vocoder")


class VocoderData(ExperimentData):
    """Data whose held-out utterances all have recordings, as copy synthesis requires."""

    profile: VocoderProfile

    @cached_property
    def split(self) -> Split:
        return make_split(self.corpus, self.profile.split, held_out_need_audio=True)


@dataclass(frozen=True)
class VocoderTrainingJob(TrainingJob):
    profile: VocoderProfile
    utterances: list[Utterance]
    main_speaker: str

    @classmethod
    def from_data(cls, data: VocoderData) -> "VocoderTrainingJob":
        """Return the job that trains on `data.split.train`, in a directory named after its inputs."""
        profile = data.profile
        metadata = {"hifigan": profile.hifigan.get_key_fields()}
        inputs = {
            "format": RUN_FORMAT,
            "training": profile.training.get_key_fields(),
            "threads": profile.threads,
            "seed": profile.seeds[0],
            "audio": compute_audio_digest(data.split.train, profile.prepare_audio),
            **metadata,
        }
        if profile.predictor_path:
            model_spec = _load_predictor(profile.predictor_path).model_spec
            texts = [(item.speaker, item.map_text(model_spec.tokenize)) for item in data.split.train]
            inputs["predicted_by"] = compute_digest(compute_file_digest(profile.predictor_path), texts)
        path = profile.run_directory / "arms" / f"hifigan-seed{profile.seeds[0]}-{compute_digest(inputs)}"
        stage = apply_precision(get_stage(profile.TRAINING_STAGE), profile.hifigan)
        directory = TrainingDirectory(stage.locate(path, profile.keep_stale))
        return cls(profile, directory, inputs, metadata, LOCK_TIMEOUT_SECONDS, data.split.train, data.speaker)

    def build_trainer(self) -> Trainer:
        seed = self.profile.seeds[0]
        examples = list(map(self._build_example, self.utterances))
        predictor_path = self.profile.predictor_path
        predicted_paths = self._cache_predictions(predictor_path, examples) if predictor_path else {}
        torch.manual_seed(seed)
        return Trainer(Gan(self.profile.hifigan, predicted_paths), examples, self.profile.training, seed)

    def _cache_predictions(self, checkpoint: Path, examples: list[Example]) -> dict[str, Path]:
        """Return, by id, the predicted mel of each example whose speaker `checkpoint` knows."""
        synthesizer = _load_predictor(checkpoint)
        model = cast(SmallVoice, synthesizer.load_model())
        speakers = synthesizer.model_spec.speakers
        paths = {}
        with create_progress_bar(desc="Predicting mels", total=len(examples), unit="clip") as progress_bar:
            for utterance, example in zip(self.utterances, examples, strict=True):
                if not speakers or example.speaker in speakers:
                    tokens = utterance.map_text(synthesizer.model_spec.tokenize)
                    path = self.directory.path / "predicted" / f"{compute_digest(example.id)}.npy"
                    load_or_compute(path, partial(model.predict_aligned_mel, replace(example, tokens=tokens)))
                    paths[example.id] = path
                progress_bar.update()
        if not paths:
            raise SaltError(f"predicted_by={self.profile.predicted_by!r} has none of the corpus's speakers")
        logger.info(f"{len(paths)} of {len(examples)} recordings have a predicted mel.")
        return paths

    def _build_example(self, utterance: Utterance) -> Example:
        directory = self.profile.run_directory
        prepare = self.profile.prepare_audio
        mel_path = cache_mel(utterance, directory / "mels", prepare, get_stage("features").key)
        return Example(
            id=utterance.id,
            tokens=[],
            frames=len(np.load(mel_path, mmap_mode="r")),
            mel_path=mel_path,
            samples_path=cache_waveform(utterance, directory / "samples", prepare),
            speaker=utterance.speaker,
            is_main_speaker=utterance.speaker == self.main_speaker,
        )


def _load_predictor(checkpoint: Path) -> Synthesizer:
    synthesizer = Synthesizer(checkpoint)
    kind = synthesizer.model_spec.backbone.kind
    if kind != "small":
        raise SaltError(f"predicted_by must be a small voice, but {checkpoint} has backbone.kind={kind!r}")
    return synthesizer


def prepare_vocoder_data(profile: VocoderProfile) -> VocoderData:
    """Return the profile's data, after fetching and validating its corpora."""
    return VocoderData(**vars(prepare_data(profile)))


def run_vocoder(profile: VocoderProfile) -> tuple[pd.DataFrame, Path] | None:
    """Train, sweep and test a HiFi-GAN, and write its figures.

    Returns:
        The test table and the selected checkpoint's path, or None in a secondary training process.
    """
    data = prepare_vocoder_data(profile)
    profile = data.profile
    logger.info(data.corpus.describe())
    experiment = Experiment(profile, data, profile.run_directory, profile.figure_directory)
    results = open_results(experiment, "saltlib vocoder")
    if is_main_process():
        results.start_notebook()
    job = _train(data)
    if not is_main_process():
        return None

    steps = profile.training.checkpoint_steps
    checkpoints = {step: _to_vocoder_settings(job.directory.get_checkpoint_path(step)) for step in steps}
    curve = _evaluate_vocoders(experiment, checkpoints, data.split.validation, "step", ["cer"])
    # CER does not detect the buzz that adversarial training removes, so earlier checkpoints are ineligible.
    eligible = curve[curve.step >= min(profile.hifigan.adversarial_from, profile.training.steps)]
    step = steps[-1] if profile.checkpoint == "last" else int(eligible.step[eligible.cer.idxmin()])
    best_path = export_checkpoint(job.directory.get_checkpoint_path(step), "hifigan", profile)
    systems = {
        "recordings": None,
        "griffin-lim": VocoderSettings(kind="griffin-lim"),
        "source-filter": VocoderSettings(kind="source-filter"),
        "hifigan": _to_vocoder_settings(best_path),
    }
    conditions = {key: experiment.get_conditions()[key] for key in ("corpus", "speech", "judge")}
    comparison = _evaluate_vocoders(experiment, systems, data.split.test, "audio", ["cer", "wer"])
    comparison = comparison.assign(step=step, **conditions)

    apply_plot_style()
    caption = "{corpus}, {speech} of training speech · HiFi-GAN · judged by {judge}".format(**conditions)
    report = Report(results, caption, data.corpus.credits)
    losses = job.directory.read_losses(job.size).assign(arm="", scheme="", seed=profile.seeds[0])
    report.figure(
        "hifigan",
        partial(vocoder_training, chance=HINGE_LOSS_AT_CHANCE * len(profile.hifigan.periods)),
        hifigan_loss=smooth_losses(losses).drop(columns=["arm", "scheme"]),
        hifigan_validation=curve,
    )
    report.figure("hifigan_test", vocoders, hifigan_test=comparison)
    results.finish_notebook()
    return comparison, best_path


def _train(data: VocoderData) -> VocoderTrainingJob:
    profile = data.profile
    job = VocoderTrainingJob.from_data(data)
    if not job.is_done:
        preflight.check_device(profile)
        preflight.check_evaluation_models(profile)
        tensors = Gan(profile.hifigan).get_checkpoint_state().values()
        preflight.check_disk_space(data, [job.directory], sum(tensor.nbytes for tensor in tensors))
    save_record(data)
    run_jobs([job], "Training", "step", profile.threads, profile.workers)
    return job


def _evaluate_vocoders(
    experiment: Experiment,
    systems: Mapping[Any, VocoderSettings | None],
    utterances: list[Utterance],
    column: str,
    rates: Sequence[str],
) -> pd.DataFrame:
    """Return `rates` and the predicted MOS for each key of `systems`. None evaluates the recordings."""
    jobs = []
    for label, vocoder in systems.items():
        profile = experiment.profile.model_copy(update={"vocoder": vocoder} if vocoder else {})
        jobs.append(RecordingAudio(profile, utterances, {"seed": 0, column: label}, vocoder is not None))
    errors = add_predicted_mos(experiment, experiment.evaluate(jobs, "Transcribing"))
    return intervals(errors, [column], [*rates, *experiment.profile.metrics.quality]).drop(columns="seeds")


def _to_vocoder_settings(checkpoint: Path) -> VocoderSettings:
    return VocoderSettings(kind="hifigan", weights=str(checkpoint))
