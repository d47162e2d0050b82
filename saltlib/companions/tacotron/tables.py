"""The measurements of notebook 08: train-test overlap, attention, the prosody heads and the vocoders."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from saltlib.companions.tacotron.backbone import Tacotron, TacotronOutput
from saltlib.companions.tacotron.network import FRAME_MS, Prosody
from saltlib.corpus.splits import Split, get_sentence_key
from saltlib.corpus.utterance import Utterance
from saltlib.devices import use_torch_threads
from saltlib.errors import SaltError
from saltlib.experiment.audio_sets import AudioJob, CheckpointAudio, RecordingAudio
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import build_example, load_synthesizer
from saltlib.models.components.segmentation import split_sentences
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.stats.significance import estimate_rate
from saltlib.study.notebook import StudyContext
from saltlib.study.scores import add_predicted_mos

DIAGONAL_HALF_WIDTH = 0.15  # as a fraction of the sentence
BASELINE_UTTERANCE_COUNT = 100  # training utterances whose mean label is the constant prediction
COMPARED_VOCODERS = ("griffin-lim", "source-filter", "hifigan")


@dataclass(frozen=True)
class TacotronStudy:
    """Measurements of each arm's selected checkpoint, for its first seed."""

    study: StudyContext

    def __post_init__(self) -> None:
        profile = self.study.profile
        kind = profile.backbone.kind
        if kind != "tacotron2":
            raise SaltError(f"{profile.name} has backbone.kind={kind}; try profile tacotron2")

    def decode_without_window(self, text: str) -> dict[str, TacotronOutput]:
        """Return each arm's output for the first sentence of `text`, with unconstrained attention."""
        return {run.name: _decode_without_window(run, model, text) for run, model in self._load_models()}

    def measure_attention(self) -> pd.DataFrame:
        """Return each arm's mean `compute_attention_statistics` over the test sentences."""
        rows = []
        for run, model in self._load_models():
            for utterance in self.study.split.test:
                weights = _decode_without_window(run, model, utterance.text).attention.cpu().numpy()
                rows.append({"arm": run.name, **compute_attention_statistics(weights)})
        return pd.DataFrame(rows).groupby("arm", sort=False).mean().reset_index()

    def evaluate_heads(self) -> pd.DataFrame:
        """Return the RMSE on held-out recordings of each prosody head, and of the mean training label.

        `low` and `high` bound the head's mean squared error minus the constant's.
        """
        rows = []
        for run, model in self._load_models():
            training_labels = _predict_labels(run, model, run.utterances[:BASELINE_UTTERANCE_COUNT])
            constants = training_labels.groupby("head").target.mean()
            held_out_labels = _predict_labels(run, model, self.study.split.reference)
            for head, labels in held_out_labels.groupby("head", sort=False):
                predictions = pd.DataFrame({"model": labels.predicted, "constant": constants[head]})
                errors = predictions.sub(labels.target, axis=0) ** 2
                groups = errors.groupby(labels.id)
                difference = estimate_rate(groups.size().to_numpy(), *groups.sum().to_numpy().T[:, None])
                row = {"arm": run.name, "head": head, "labels": len(labels)}
                row |= dict(np.sqrt(errors.mean()).add_suffix("_rmse"))
                rows.append(row | {"low": difference.low, "high": difference.high})
        return pd.DataFrame(rows)

    def evaluate_vocoders(self) -> pd.DataFrame:
        """Return per-utterance errors and predicted MOS for each vocoder, on real and on predicted mels."""
        experiment = self.study.experiment
        split = self.study.split
        run = experiment.runs[0]
        step = experiment.get_selected_step(run)
        recording_jobs: list[AudioJob] = []
        model_jobs: list[AudioJob] = []
        for vocoder in self._list_vocoders():
            profile = run.profile.model_copy(update={"vocoder": vocoder})
            labels = {"seed": 0, "audio": f"recordings, {vocoder.kind}"}
            recording_jobs.append(RecordingAudio(profile, split.reference, labels, is_vocoded=True))
            labels = {"seed": run.seed, "audio": f"{run.name}, {vocoder.kind}"}
            vocoder_run = replace(run, profile=profile)
            model_jobs.append(CheckpointAudio(profile, split.test, labels, vocoder_run, step))
        return add_predicted_mos(experiment, experiment.evaluate(recording_jobs + model_jobs, "Transcribing"))

    def synthesize_with_vocoders(self, text: str) -> dict[str, np.ndarray]:
        """Return the first arm's waveform of `text` with each vocoder."""
        vocoders = self._list_vocoders()
        return {
            vocoder.kind: self.synthesize(text, {"vocoder": vocoder.model_dump()}) for vocoder in vocoders
        }

    def synthesize(self, text: str, overrides: dict[str, Any]) -> np.ndarray:
        """Return the first arm's waveform of `text`, with `overrides` such as `backbone.slowdown`."""
        run = self.study.experiment.runs[0]
        step = self.study.experiment.get_selected_step(run)
        return load_synthesizer(run, step, overrides).synthesize([text])[0]

    def _list_vocoders(self) -> list[VocoderSettings]:
        """Return the vocoders to compare. The profile's replaces the default of its type."""
        defaults = {kind: VocoderSettings.from_dict({"kind": kind}) for kind in COMPARED_VOCODERS}
        return list((defaults | {self.study.profile.vocoder.kind: self.study.profile.vocoder}).values())

    def _load_models(self) -> Iterator[tuple[RunSpec, Tacotron]]:
        for job in self.study.experiment.list_test_audio():
            if job.spec.is_first_seed:
                yield job.spec, cast(Tacotron, load_synthesizer(job.spec, job.step).load_model())


def nearest_training_sentences(split: Split) -> pd.DataFrame:
    """Return, for each test sentence, the largest fraction of its syllable bigrams in one training one."""
    training_bigrams = {utterance.id: _extract_bigrams(utterance) for utterance in split.train}
    rows = []
    for utterance in split.test:
        bigrams = _extract_bigrams(utterance)
        count, nearest_id = max((len(bigrams & other), key) for key, other in training_bigrams.items())
        rows.append((utterance.id, nearest_id, count / len(bigrams)))
    return pd.DataFrame(rows, columns=["id", "nearest", "share"]).sort_values("share", ascending=False)


def compute_attention_statistics(weights: np.ndarray) -> dict[str, float]:
    """Return statistics of a (steps, positions) attention matrix.

    `diagonal` is the mass near the diagonal, `chance` that of uniform attention, `focus` the mean peak, and
    `forward` the fraction of steps whose peak does not move back.
    """
    time, position = ((np.arange(count) + 0.5) / count for count in weights.shape)
    band = np.abs(time[:, None] - position) <= DIAGONAL_HALF_WIDTH
    return {
        "diagonal": float((weights * band).sum() / weights.sum()),
        "chance": float(band.mean()),
        "focus": float(weights.max(axis=1).mean()),
        "forward": float((np.diff(weights.argmax(axis=1)) >= 0).mean()),
    }


def _extract_bigrams(utterance: Utterance) -> set[tuple[str, str]]:
    return set(pairwise(f" {get_sentence_key(utterance)}"))


def _decode_without_window(run: RunSpec, model: Tacotron, text: str) -> TacotronOutput:
    return model.decode(split_sentences(run.model_spec.tokenize(text))[0], window_frames=0)


@use_torch_threads(1)
@torch.inference_mode()
def _predict_labels(run: RunSpec, model: Tacotron, utterances: list[Utterance]) -> pd.DataFrame:
    """Return the aligner's targets and the heads' predictions.

    Pauses and boundaries are included only between words, since elsewhere the spacing determines them.
    """
    run = replace(run, utterances=utterances)
    tables = []
    for index, utterance in enumerate(utterances):
        example = build_example(run, index)
        predicted, gaps = model.predict_prosody(example.tokens)
        target = Prosody.from_durations(model.align_positions(example)[None].to(gaps.device), gaps)
        between_words = torch.nn.functional.pad(gaps[:, 1:-1], (0, 2))
        for head, mask, targets, predictions in [
            ("duration (ms)", ~gaps, target.frames * FRAME_MS, predicted.frames * FRAME_MS),
            ("pause (ms)", between_words, target.pause_ms, predicted.pause_ms),
            ("boundary", between_words, target.boundary, predicted.boundary),
        ]:
            columns = {"target": targets[mask].cpu().numpy(), "predicted": predictions[mask].cpu().numpy()}
            tables.append(pd.DataFrame(columns).assign(id=utterance.id, head=head))
    return pd.concat(tables, ignore_index=True)
