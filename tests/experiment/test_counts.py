import shutil

import pandas as pd
import pytest
import yaml

from saltlib import SaltError, run_profile
from saltlib.cli import main
from saltlib.corpus import splits
from saltlib.experiment import counts
from saltlib.experiment.experiment import Experiment, open_experiment
from saltlib.experiment.training import copy_from_other_profile
from saltlib.pipeline.stage_versions import Stage
from saltlib.stats.sentences import intervals
from saltlib.study.controls import measure_costs

pytestmark = pytest.mark.slow
SETTINGS = {
    "checkpoint": "last",
    "notebooks": ["07_controls"],
    "seeds": [0, 1],
    "arms": ["phoneme", "control", {"name": "less", "scheme": "phoneme", "speech": "8s", "seeds": [0]}],
    "training.steps": 10,
}


class TrainingStartedError(Exception):
    pass


@pytest.fixture(scope="module")
def measured_experiment(tiny_profile, tmp_path_factory):
    """One run is measured by the single-arm command, as on another node, and then the rest."""
    out = tmp_path_factory.mktemp("counts")
    profile = tiny_profile(out, **SETTINGS)
    (out / "small.yaml").write_text(yaml.safe_dump(profile.model_dump(mode="json", exclude_unset=True)))
    assert main(["run", str(out / "small.yaml"), "--arm", "control", "--seed", "1"]) == 0
    experiment = open_experiment(profile)
    assert [run.is_trained for run in experiment.runs] == [False, False, False, True, False]
    assert len(list(experiment.figure_directory.glob("counts/control-seed1-*.csv"))) == 1
    counts.measure_counts(experiment)
    measure_costs(experiment)
    return experiment


@pytest.fixture
def open_checkout(tiny_profile, measured_experiment, tmp_path, monkeypatch):
    """Open the experiment in a directory that has only its counts. Training raises there."""

    def reject_training(*arguments):
        raise TrainingStartedError

    shutil.copytree(measured_experiment.figure_directory / "counts", tmp_path / "figures/tiny/counts")
    monkeypatch.setattr(Experiment, "train", reject_training)
    return lambda **overrides: open_experiment(tiny_profile(tmp_path, **SETTINGS | overrides))


@pytest.fixture
def open_other_profile(tiny_profile, measured_experiment, tmp_path):
    """Open a profile that has the arm `less` under another name, beside a copy of the measured run."""
    shutil.copytree(measured_experiment.run_directory, tmp_path / "runs/tiny")
    settings = {
        "name": "other",
        "arms": [{"name": "renamed", "scheme": "phoneme"}],
        "seeds": [0],
        "split.train": "8s",
    }

    def open_profile(**overrides):
        experiment = open_experiment(tiny_profile(tmp_path, **SETTINGS | settings | overrides))
        copy_from_other_profile(experiment.runs[0])
        return experiment

    return open_profile


def test_measure_counts_matches_test_errors_of_last_checkpoint(measured_experiment):
    columns = ["arm", "seed", "id", "character_edits", "characters", "word_edits"]
    assert len(list(measured_experiment.run_directory.rglob("heard-*.json"))) == 5
    errors = counts.measure_counts(measured_experiment)
    assert errors[columns].equals(measured_experiment.evaluate_test()[columns])
    costs = measure_costs(measured_experiment)
    assert (costs[["training_minutes", "times_real_time", "memory_mb"]] > 0).all(axis=None)


def test_committed_counts_are_loaded_only_on_request(open_checkout, measured_experiment, capsys):
    with pytest.raises(TrainingStartedError):
        counts.measure_counts(open_checkout())
    errors = counts.measure_counts(open_checkout(from_counts=True))
    assert "5 of 5 runs are loaded" in capsys.readouterr().err
    assert errors.nats.equals(measured_experiment.evaluate_test().nats)


def test_stored_results_open_without_a_near_duplicate(open_checkout, measured_experiment, monkeypatch):
    """The files were written while the sentence was not excluded, as by a release."""
    duplicate, *others = measured_experiment.data.split.test
    errors = measured_experiment.evaluate_test()
    expected = errors[errors["id"] != duplicate.id].reset_index(drop=True)[["arm", "seed", "id", "nats"]]
    key = splits.get_sentence_key(duplicate)
    monkeypatch.setattr(splits, "_find_near_duplicate", lambda other, _: "x" if other == key else None)
    experiment = open_experiment(measured_experiment.profile)
    assert experiment.data.split.test == others
    assert experiment.evaluate_test()[expected.columns].equals(expected)
    assert len(list(experiment.run_directory.rglob("heard-*.json"))) == 5
    results = run_profile(open_checkout(from_counts=True).profile.model_dump(exclude_unset=True))
    assert results.sentences[expected.columns].to_dict("records") == expected.to_dict("records")


def test_controls_notebook_completes_from_counts(measured_experiment, tmp_path):
    shutil.copytree(measured_experiment.figure_directory / "counts", tmp_path / "figures/tiny/counts")
    profile_path = f"{measured_experiment.profile.out}/small.yaml"
    assert main(["run", profile_path, "--out", str(tmp_path), "--set", "from_counts=true"]) == 0
    assert not (tmp_path / "runs/tiny/arms").exists()
    table = pd.read_csv(tmp_path / "figures/tiny/differences.csv")
    cer = intervals(measured_experiment.evaluate_test(), ["arm"]).set_index("arm").cer
    assert list(table)[:5] == ["arm", "difference", "low", "high", "p"]
    assert list(table.arm) == ["control"]
    assert table.difference[0] == pytest.approx(cer["control"] - cer["phoneme"], abs=1e-4)
    assert list(pd.read_csv(tmp_path / "figures/tiny/cer_against_minutes.csv").arm) == ["phoneme", "less"]
    predictors = (
        pd.read_csv(tmp_path / "figures/tiny/predictors.csv").query("measure == 'cer'").set_index("arm")
    )
    assert dict(predictors.difference) == {"phoneme": 0, "control": table.difference[0]}
    assert predictors.acoustic_gain["phoneme"] == 0 != predictors.acoustic_gain["control"]
    published = "".join(path.read_text() for path in tmp_path.glob("figures/**/*.csv"))
    assert not any(utterance.text[:8] in published for utterance in measured_experiment.data.split.test)


@pytest.mark.parametrize(
    "overrides",
    [{"split.test": 4}, {"judge.model": "base"}, {"backbone.slowdown": 1}, {"training.steps": 11}],
)
def test_counts_of_other_settings_are_not_loaded(open_checkout, overrides):
    with pytest.raises(TrainingStartedError):
        counts.measure_counts(open_checkout(from_counts=True, **overrides))


def test_counts_of_edited_code_are_not_loaded(open_checkout, monkeypatch):
    monkeypatch.setattr(counts, "get_stage", lambda name: Stage(name, "code-edited"))
    with pytest.raises(TrainingStartedError):
        counts.measure_counts(open_checkout(from_counts=True))


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("removed", ["last row", "last cell"])
def test_truncated_counts_file_is_named(open_checkout, tmp_path, has_checksum, removed):
    [path] = tmp_path.glob("figures/tiny/counts/phoneme-seed0-*.csv")
    content = path.read_bytes()
    path.write_bytes(
        b"".join(content.splitlines(keepends=True)[:-1]) if removed == "last row" else content[:-3]
    )
    if not has_checksum:
        path.with_name(f".{path.name}.sha256").unlink()
    with pytest.raises(SaltError, match=path.name):
        counts.measure_counts(open_checkout(from_counts=True))


def test_run_of_another_profile_is_reused(open_other_profile, measured_experiment, tmp_path):
    experiment = open_other_profile()
    assert experiment.runs[0].is_trained
    assert experiment.list_test_audio()[0].get_transcript_path().exists()
    shutil.rmtree(tmp_path / "runs/tiny")
    assert set(counts.measure_counts(experiment).arm) == {"renamed"}
    [path] = experiment.figure_directory.glob("counts/renamed-*.csv")
    [expected_path] = measured_experiment.figure_directory.glob("counts/less-*.csv")
    assert path.read_bytes() == expected_path.read_bytes()


@pytest.mark.parametrize("overrides", [{"seeds": [1]}, {"split.train": "14s"}, {"lexicon": {"뷁": "벡"}}])
def test_different_run_of_another_profile_is_not_reused(open_other_profile, overrides):
    assert not open_other_profile(**overrides).runs[0].is_trained


@pytest.mark.parametrize("name", ["checkpoints/step_000010.safetensors", ".code"])
def test_corrupt_or_stale_run_of_another_profile_is_not_reused(open_other_profile, tmp_path, name):
    [directory] = tmp_path.glob("runs/tiny/arms/less-*")
    (directory / name).write_text('{"format": 1, "code": "another"}')
    assert not open_other_profile().runs[0].is_trained
