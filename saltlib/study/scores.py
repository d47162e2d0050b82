"""Predicted MOS and speaker similarity of an experiment's test audio and reference recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from saltlib.audio import read_audio, write_audio
from saltlib.corpus.utterance import Utterance
from saltlib.evaluation.degradations import DEGRADATIONS
from saltlib.evaluation.evaluate import AudioItem, AudioSet, EvaluationSettings, evaluate_audio
from saltlib.evaluation.metrics import Metric
from saltlib.experiment.experiment import Experiment
from saltlib.files import compute_file_digest
from saltlib.stats.sentences import intervals
from saltlib.study.notebook import StudyContext

DEGRADED_RECORDING_COUNT = 3


@dataclass(frozen=True)
class Scores:
    """Per-utterance tables, each with one column per metric in `names`."""

    names: list[str]
    arms: pd.DataFrame  # the table of `study.test_errors()`
    recordings: pd.DataFrame  # the reference recordings and their copy synthesis
    degraded: pd.DataFrame  # a few of those recordings, unchanged and under each degradation
    run_metrics: pd.DataFrame  # one row per arm and seed, ending in the columns of its conditions

    def summarize_runs(self, custom_metrics: Sequence[str] = ()) -> pd.DataFrame:
        """Return `run_metrics` with the means of the scores and of the `custom_metrics` columns of `arms`."""
        means = _average_by(self.arms, ["arm", "seed"], [*self.names, *custom_metrics])
        table = self.run_metrics.merge(means)
        conditions = list(self.run_metrics.loc[:, "corpus":])
        return table[[*table.columns.drop(conditions), *conditions]]

    def summarize_recordings(self) -> pd.DataFrame:
        """Return the error rates and mean scores of the reference recordings."""
        rates = intervals(self.recordings, ["audio"])[["audio", "cer", "wer", "sentences"]]
        return rates.merge(_average_by(self.recordings, ["audio"], self.names))

    def summarize_degradations(self) -> pd.DataFrame:
        """Return the mean scores under each degradation."""
        return _average_by(self.degraded, ["audio"], self.names)

    def to_clip_table(self) -> pd.DataFrame:
        """Return the scores of the recordings and of the arms in one table, for `plots.clip_scores`."""
        recordings = self.recordings.rename(columns={"audio": "arm"}).drop(columns="seed")
        table = pd.concat([recordings, self.arms])[["arm", "seed", "id", *self.names]]
        return table.astype({"seed": "Int64"})


def compute_scores(study: StudyContext) -> Scores:
    """Return the `Scores` of the selected checkpoints, transcribing and scoring whatever is not cached."""
    experiment = study.experiment
    metrics = study.profile.metrics.list_metrics(experiment.data.root)
    arms = study.test_errors(metrics)
    reference_audio = experiment.list_reference_audio()
    recordings = experiment.evaluate(reference_audio, "Transcribing recordings", metrics)
    originals = reference_audio[0].to_audio_set(study.split.reference).items[:DEGRADED_RECORDING_COUNT]
    degraded = _score_audio(
        experiment, _degrade_audio(originals, experiment.run_directory / "scores"), metrics
    )
    return Scores([metric.name for metric in metrics], arms, recordings, degraded, study.run_metrics(arms))


def add_predicted_mos(experiment: Experiment, errors: pd.DataFrame) -> pd.DataFrame:
    """Return the per-utterance table `errors` with a column for each of the profile's MOS predictors."""
    metrics = experiment.profile.metrics.list_metrics(experiment.data.root)
    predictors = [metric for metric in metrics if not metric.is_speaker_similarity]
    audio_sets = []
    for _, rows in errors.groupby([Path(path).parent for path in errors["clip"]], sort=False):
        items = [AudioItem(Utterance(row.id, "", ""), Path(row.clip)) for row in rows.itertuples()]
        audio_sets.append(AudioSet({}, items))
    scores = _score_audio(experiment, audio_sets, predictors).drop_duplicates("clip").set_index("clip")
    return errors.assign(
        **{metric.name: errors["clip"].map(Path).map(scores[metric.name]) for metric in predictors}
    )


def _degrade_audio(originals: list[AudioItem], output_directory: Path) -> list[AudioSet]:
    audio_sets = [AudioSet({"audio": "recordings"}, originals)]
    for label, (prefix, degrade) in DEGRADATIONS.items():
        items = []
        for item in originals:
            path = output_directory / f"{prefix}-{compute_file_digest(item.path)}.wav"
            write_audio(path, degrade(read_audio(item.path)))
            items.append(item._replace(path=path))
        audio_sets.append(AudioSet({"audio": label}, items))
    return audio_sets


def _score_audio(
    experiment: Experiment, audio_sets: list[AudioSet], metrics: Sequence[Metric]
) -> pd.DataFrame:
    profile = experiment.profile
    settings = EvaluationSettings(None, metrics, profile.threads, profile.workers, profile.keep_stale)
    return evaluate_audio(audio_sets, settings, experiment.run_directory)


def _average_by(table: pd.DataFrame, by: list[str], columns: list[str]) -> pd.DataFrame:
    return table.groupby(by, sort=False)[columns].mean().reset_index()
