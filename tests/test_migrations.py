"""Data stored by commits 726fe51 (version 1) and ee89c4e (version 2). The scripts in stored/ made it."""

import json
from pathlib import Path

import numpy as np
import pytest
from stored.make_expected_mels import OPTIONS, get_command, unpack_version
from toy_corpus import PROJECT

from saltlib.audio import compute_log_mel, read_audio
from saltlib.cli import main
from saltlib.companions.speech_tokens.guide_format import read_guides
from saltlib.experiment.counts import measure_counts
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.selection import compute_validation_curve
from saltlib.migrations import is_v1_run
from saltlib.models.checkpoints import load_checkpoint
from saltlib.study import listening_test
from saltlib.study.controls import measure_costs
from saltlib.study.notebook import StudyContext

pytestmark = pytest.mark.slow


@pytest.fixture(params=[1, 2])
def version(request, tmp_path, monkeypatch):
    unpack_version(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.fixture
def expected(version):
    return json.loads(Path("expected.json").read_text())


def open_stored(name, **overrides):
    return open_experiment(load_profile(name, overrides))


@pytest.mark.parametrize("name", OPTIONS)
def test_stored_checkpoint_matches_expected_mel(version, name):
    upgrade_step = ["backbone.trim_prompts=false"] if (version, name) == (1, "f5") else []
    assert main([*get_command(name), *upgrade_step]) == 0
    mel = compute_log_mel(read_audio("output.wav"))
    expected_mel = np.load(PROJECT / f"tests/stored/version_{version}_mels.npz")[name]
    assert mel.shape == expected_mel.shape
    assert np.abs(mel - expected_mel).mean() < 0.03


def test_stored_run_and_listening_test_open_without_recomputation(version, expected, monkeypatch):
    for job in (
        "experiment.training.TrainingJob",
        "experiment.audio_sets.AudioJob",
        "evaluation.evaluate.TranscriptionJob",
    ):
        monkeypatch.setattr(f"saltlib.{job}.run", None)
    experiment = open_stored("old", changed_code="keep" if version == 1 else "redo")
    assert list(experiment.train().step) == [1, 2, 3, 4]
    assert compute_validation_curve(experiment.evaluate_validation()).to_dict("list") == expected["sweep"]
    errors = experiment.evaluate_test()
    assert experiment.summarize_runs(errors)[["step", "cer"]].to_dict("list") == expected["test"]
    assert errors.nats.dropna().tolist() == expected.get("nats", [])
    study = StudyContext(experiment.profile, experiment)
    analysis = listening_test.analyze_responses(study, listening_test.build_listening_test(study))
    assert analysis.mos[["system", "mos"]].to_dict("list") == expected["mos"]
    assert not open_stored("old", prepare_audio=version == 1).runs[0].is_trained


def test_stored_training_equals_current_training(version):
    """Both releases' runs count as version 1 of the training stage, so they must agree with it."""
    [run] = open_stored("old").runs
    stored_tensors, _ = load_checkpoint(run.directory.get_checkpoint_path(4))
    experiment = open_stored("old", out="fresh", prepare_audio=run.profile.prepare_audio)
    assert experiment.train().loss.tolist() == pytest.approx(
        run.directory.read_losses(4).loss.tolist(), rel=1e-4
    )
    tensors, _ = load_checkpoint(experiment.runs[0].directory.get_checkpoint_path(4))
    for name, stored_tensor in stored_tensors.items():
        np.testing.assert_allclose(tensors[name], stored_tensor, rtol=1e-3, atol=1e-3, err_msg=name)


def test_stored_resume_file_restores_last_checkpoint(version):
    experiment = open_stored("old")
    path = experiment.runs[0].directory.get_checkpoint_path(4)
    expected_tensors, _ = load_checkpoint(path.rename("expected.safetensors"))
    assert list(experiment.train().step) == [1, 2, 3, 4]
    tensors, _ = load_checkpoint(path)
    for name, expected_tensor in expected_tensors.items():
        np.testing.assert_allclose(tensors[name], expected_tensor, rtol=1e-3, atol=1e-3, err_msg=name)


def test_stored_counts_open_without_run_directory(expected):
    experiment = open_stored("counted", from_counts=True)
    assert measure_counts(experiment)[list(expected["counts"])].to_dict("list") == expected["counts"]
    assert len(measure_costs(experiment)) == 1
    assert not Path("runs/counted").exists()


def test_stored_guides_open(version):
    stored_guides = [json.loads(line) for line in Path("guides.jsonl").read_text("utf-8").splitlines()]
    expected_spans = [[span["hangul"] for span in guide["spans"]] for guide in stored_guides]
    guides = read_guides(Path("guides.jsonl")).values()
    assert [[span.hangul for span in guide.spans] for guide in guides] == expected_spans


def test_is_v1_run_needs_positive_evidence(version, tmp_path):
    for path in list(tmp_path.rglob("*.code")):
        path.unlink()
    counts_directory = Path("figures/counted/counts")
    (counts_directory / "summary.csv").write_text("a,b\n")
    assert is_v1_run(Path("runs/counted"), counts_directory) == (version == 1)
    assert is_v1_run(Path("runs/old"), Path("figures/old/counts")) == (version == 1)
