import json
import shutil
import signal
import sys
import time

import numpy as np
import psutil
import pytest
import soundfile
from toy_corpus import PROJECT, generate_sentences, write_corpus

from saltlib import SaltError
from saltlib.cli import main
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.selection import compute_validation_curve, export_checkpoint
from saltlib.pipeline.cache import save_artifact
from saltlib.synthesis.synthesizer import Synthesizer

pytestmark = pytest.mark.slow


def run_stages(experiment):
    losses = experiment.train()
    validation = experiment.evaluate_validation()
    ground_truth = experiment.evaluate_ground_truth()
    return losses, validation, ground_truth, experiment.summarize_runs(experiment.evaluate_test())


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def is_transcribed(job):
    return job.get_transcript_path().exists()


@pytest.fixture(scope="module")
def completed_experiment(tiny_profile, tmp_path_factory):
    experiment = open_experiment(tiny_profile(tmp_path_factory.mktemp("completed")))
    run_stages(experiment)
    return experiment


@pytest.fixture
def reopen_experiment(tiny_profile, completed_experiment):
    return lambda **overrides: open_experiment(tiny_profile(completed_experiment.profile.out, **overrides))


def test_exported_checkpoint_stores_synthesis_settings_of_its_test(reopen_experiment, tmp_path):
    [run, *_] = reopen_experiment(**{"backbone.slowdown": 1.5}).runs
    profile = run.profile.model_copy(update={"out": str(tmp_path)})
    path = export_checkpoint(run.directory.get_checkpoint_path(run.steps), "a", profile, run.model_spec)
    assert Synthesizer(path).model_spec.backbone.slowdown == 1.5


def test_evaluation_before_its_inputs_names_the_notebook(tiny_profile, reopen_experiment, tmp_path):
    untrained = open_experiment(tiny_profile(tmp_path))
    for evaluate in (untrained.evaluate_validation, untrained.evaluate_test):
        with pytest.raises(SaltError, match="run 03_fine_tuning"):
            evaluate()
    with pytest.raises(SaltError, match="run 04_checkpoint_sweep"):
        reopen_experiment(**{"judge.padding": "thinned"}).evaluate_test()


def test_require_trained_names_the_changed_setting(reopen_experiment):
    with pytest.raises(SaltError, match=r"training\.steps is 30, and was 40"):
        reopen_experiment(**{"training.steps": 30}).require_trained()


def test_train_rejects_missing_asr_model_before_writing(tiny_profile, tmp_path):
    experiment = open_experiment(tiny_profile(tmp_path, **{"judge.model": str(tmp_path)}))
    with pytest.raises(SaltError, match=r"config\.json"):
        experiment.train()
    assert not experiment.run_directory.exists()


def test_rerun_writes_nothing(completed_experiment, reopen_experiment):
    modification_times = get_modification_times(completed_experiment.run_directory)
    expected = completed_experiment.summarize_runs(completed_experiment.evaluate_test())
    assert run_stages(reopen_experiment())[-1].equals(expected)
    assert get_modification_times(completed_experiment.run_directory) == modification_times


@pytest.mark.parametrize(
    ("overrides", "is_trained", "is_swept"),
    [
        ({"workers": 2, "arms": ["salt-n"], "split.test": 3}, True, True),
        ({"judge.model": "base"}, True, False),
        ({"judge.model": "base", "judge.sweep_model": "tiny"}, True, True),
        ({"judge.precision": "float16"}, True, False),
        ({"backbone.slowdown": 1.3}, True, False),
        ({"backbone.channels": 16}, False, False),
        ({"training.learning_rate": 1e-3}, False, False),
        ({"seeds": [1]}, False, False),
        ({"split.train": "15s"}, False, False),
        ({"arms": [{"name": "salt-n", "scheme": "salt-nl"}]}, False, False),
    ],
)
def test_override_invalidates_only_affected_stages(reopen_experiment, overrides, is_trained, is_swept):
    experiment = reopen_experiment(**overrides)
    run = experiment.runs[-1]
    assert run.is_trained == is_trained
    assert is_transcribed(experiment.list_validation_audio(run)[0]) == is_swept


def test_sweep_and_test_use_their_own_asr_models(completed_experiment, reopen_experiment):
    experiment = reopen_experiment(judge={"model": "base", "sweep_model": "tiny"})
    assert experiment.evaluate_ground_truth().equals(completed_experiment.evaluate_ground_truth())
    assert not is_transcribed(experiment.list_test_audio()[0])
    assert experiment.get_conditions()["judge"] == "whisper-base (the sweep by whisper-tiny)"


@pytest.mark.parametrize(
    ("ids", "subset"), [("1_0000..1_0001", "validation"), ("1_0030..1_0032", "reference")]
)
def test_ground_truth_uses_validation_recordings_if_present(tiny_profile, tmp_path, ids, subset):
    experiment = open_experiment(tiny_profile(tmp_path, **{"split.validation": [ids]}))
    expected_ids = {utterance.id for utterance in getattr(experiment.data.split, subset)}
    assert set(experiment.evaluate_ground_truth()["id"]) == expected_ids


def test_auto_precision_ignores_transcripts_of_another_precision(
    tiny_profile, completed_experiment, tmp_path
):
    shutil.copytree(completed_experiment.profile.out, tmp_path, dirs_exist_ok=True)
    experiment = open_experiment(tiny_profile(tmp_path))
    job = experiment.list_validation_audio(experiment.runs[0])[0]
    job.get_transcript_path().rename(job.get_transcript_path("float16"))
    assert not is_transcribed(job)


def test_run_key_follows_audio_content_not_path(reopen_experiment, toy_corpus_directory, tmp_path):
    corpus = str(shutil.copytree(toy_corpus_directory, tmp_path / "moved"))
    experiment = reopen_experiment(corpus=corpus)
    assert experiment.runs[0].is_trained
    recording = experiment.data.split.train[0].recording
    waveform, sample_rate = soundfile.read(recording)
    soundfile.write(recording, waveform / 2, sample_rate)
    assert not reopen_experiment(corpus=corpus).runs[0].is_trained


@pytest.mark.parametrize("best_index", [0, 1])
def test_checkpoint_is_selected_on_validation(tiny_profile, completed_experiment, tmp_path, best_index):
    shutil.copytree(completed_experiment.profile.out, tmp_path, dirs_exist_ok=True)
    experiment = open_experiment(tiny_profile(tmp_path, arms=["salt-n"]))
    best = experiment.list_validation_audio(experiment.runs[0])[best_index]
    hypotheses = {utterance.id: utterance.text for utterance in best.utterances}
    save_artifact(best.get_transcript_path(), {"heard": hypotheses})
    [job] = experiment.list_test_audio()
    assert (job.step, job.utterances) == (best.step, experiment.data.split.test)


def test_killed_parallel_training_leaves_no_workers_and_resumes_exactly(tiny_profile, tmp_path):
    overrides = {
        "training.steps": 60,
        "training.checkpoint_every": 30,
        "split.train": "6s",
        "split.validation": 1,
    }
    killed = open_experiment(tiny_profile(tmp_path / "a", workers=2, **overrides))
    uninterrupted = open_experiment(tiny_profile(tmp_path / "b", **overrides))
    program = "import sys; from saltlib.experiment.experiment import *"
    program += "; open_experiment(Profile.model_validate_json(sys.argv[1])).train()"
    process = psutil.Popen([sys.executable, "-c", program, killed.profile.model_dump_json()])
    while not any(run.directory.resume_path.exists() for run in killed.runs):
        assert process.poll() is None
        time.sleep(0.01)
    workers = process.children()
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert len(workers) >= 2
    deadline = time.monotonic() + 60  # a worker that is still importing notices only afterwards
    while any(worker.status() != psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=1)[1]):
        assert time.monotonic() < deadline
    assert not all(run.is_trained for run in killed.runs)
    assert killed.train().equals(uninterrupted.train())
    curves = [compute_validation_curve(item.evaluate_validation()) for item in (killed, uninterrupted)]
    assert curves[0].equals(curves[1])


def test_single_arm_command_matches_full_profile(
    tiny_profile, completed_experiment, toy_corpus_directory, tmp_path, capsys
):
    command = ["run", str(PROJECT / "params/tiny.yaml"), "--out", str(tmp_path), "--arm", "salt-n"]
    assert main([*command, "--set", f"corpus={toy_corpus_directory}"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("salt-n,salt-n,0,")
    phoneme, salt_n = open_experiment(tiny_profile(tmp_path)).runs
    assert not phoneme.is_trained
    expected = completed_experiment.runs[1].directory.get_checkpoint_path(40)
    assert salt_n.directory.get_checkpoint_path(40).read_bytes() == expected.read_bytes()


def test_kss_1h_profile_sweeps_a_generated_hour(tmp_path):
    corpus = write_corpus(tmp_path / "hour", generate_sentences(2100), rate=8000)
    settings = {"corpus": str(corpus), "out": str(tmp_path), "arms": ["salt-n"], "workers": 1}
    split = open_experiment(load_profile("kss-1h", settings)).data.split
    assert [len(subset) for subset in vars(split).values()][1:] == [50, 50, 50]
    settings |= {
        "training.steps": 2,
        "training.checkpoint_every": 1,
        "split.validation": 2,
        "judge.model": "tiny",
    }
    experiment = open_experiment(load_profile("kss-1h", settings))
    experiment.train()
    assert experiment.get_conditions()["speech"] == "1.00 h"
    assert list(compute_validation_curve(experiment.evaluate_validation()).step) == [1, 2]


def test_say_synthesizes_from_a_run_checkpoint(completed_experiment, tmp_path):
    checkpoint = completed_experiment.runs[0].directory.get_checkpoint_path(40)
    assert main(["say", "나무 3그루", "-o", str(tmp_path / "소리.wav"), "--checkpoint", str(checkpoint)]) == 0
    waveform, sample_rate = soundfile.read(tmp_path / "소리.wav")
    assert sample_rate == 24_000
    assert len(waveform) > 0.3 * sample_rate
    assert waveform.std() > 1e-4


def test_train_records_settings_software_and_data(completed_experiment):
    [path] = completed_experiment.run_directory.glob("records/*.json")
    record = json.loads(path.read_bytes())
    assert record["profile"]["seeds"] == [0]
    assert record["packages"]["numpy"] == np.__version__
    assert record["data"]["train"]["audio"] == completed_experiment.runs[0].inputs["audio"]
