"""The scores of a trained experiment, and their join with listeners' ratings."""

import shutil

import pandas as pd
import pytest
from toy_corpus import PROJECT, synthesize_chords

from saltlib.audio import SAMPLE_RATE, write_audio
from saltlib.evaluation.evaluate import ScoringJob
from saltlib.evaluation.metrics import MetricSettings
from saltlib.evaluation.scorer import Scorer
from saltlib.experiment.experiment import open_experiment
from saltlib.listening.responses import AnswerKey
from saltlib.listening.simulation import Panel
from saltlib.pipeline.cache import write_artifact
from saltlib.study import listening_test, reported
from saltlib.study.notebook import StudyContext
from saltlib.study.scores import compute_scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def experiment(tiny_profile, tmp_path_factory):
    overrides = {"training.steps": 2, "split.test": 2, "checkpoint": "last", "metrics.quality": []}
    experiment = open_experiment(tiny_profile(tmp_path_factory.mktemp("scored"), **overrides))
    experiment.train()
    return experiment


def to_study(experiment):
    return StudyContext(experiment.profile, experiment)


def test_scores_are_cached_by_audio_and_model(experiment, tmp_path, monkeypatch):
    scores = compute_scores(to_study(experiment))
    test_metrics = scores.summarize_runs()
    recording_metrics = scores.summarize_recordings()
    assert list(test_metrics)[:6] == ["arm", "scheme", "seed", "step", "cer", "wer"]
    scorer = Scorer(*experiment.profile.metrics.list_metrics(PROJECT))
    expected = scorer(*(utterance.recording for utterance in experiment.data.split.reference))
    assert recording_metrics.resemblyzer[0] == pytest.approx(expected, abs=1e-3) != 1
    joined = reported.join_paper_results(scores, "full").set_index("arm")
    assert joined.paper_utmos["salt-n"] == 2.96
    assert joined.resemblyzer["salt-n"] == test_metrics.resemblyzer[1]

    jobs = []
    run = ScoringJob.run
    monkeypatch.setattr(ScoringJob, "run", lambda job, on_progress: jobs.append(job) or run(job, on_progress))
    shutil.copytree(experiment.profile.out, tmp_path, dirs_exist_ok=True)
    moved = open_experiment(experiment.profile.model_copy(update={"out": str(tmp_path)}))
    assert compute_scores(to_study(moved)).summarize_runs().equals(test_metrics)
    assert not jobs
    with write_artifact(moved.list_test_audio()[1].get_audio_path(moved.data.split.test[0].id)) as path:
        write_audio(path, synthesize_chords("나무 바다", SAMPLE_RATE))
    is_changed = compute_scores(to_study(moved)).summarize_runs().resemblyzer != test_metrics.resemblyzer
    assert list(is_changed) == [False, True]
    assert len(jobs) == 1


def test_listening_test_ratings_join_objective_metrics(experiment):
    study = to_study(experiment)
    test = listening_test.build_listening_test(study)
    clips = pd.DataFrame(clip.model_dump() for clip in AnswerKey.read(test.key).clips.values())
    assert clips.system.value_counts().to_dict() == {"recordings": 2, "phoneme": 2, "salt-n": 2}
    assert listening_test.analyze_responses(study, test) is None
    simulated = Panel().simulate_ratings([4.0, 2.0], 5).table
    names = dict(zip(simulated.system.unique(), ["recordings", "salt-n"], strict=True))
    simulated.replace(names).to_csv(test.ratings / "simulated.csv", index=False)
    joined = listening_test.join_objective_metrics(study, listening_test.analyze_responses(study, test))
    assert list(joined.system) == ["recordings", "salt-n"]
    moved_path = shutil.move(test.ratings / "simulated.csv", experiment.run_directory / "elsewhere.csv")
    profile = experiment.profile.model_copy(update={"metrics": MetricSettings(ratings=str(moved_path))})
    assert list(listening_test.analyze_responses(to_study(open_experiment(profile)), test).mos.mos) == list(
        joined.mos
    )
    reference_errors = experiment.evaluate(experiment.list_reference_audio(), "Transcribing")
    assert list(joined.cer) == [
        experiment.summarize_ground_truth(reference_errors).cer[0],
        experiment.summarize_runs(experiment.evaluate_test()).cer[1],
    ]
