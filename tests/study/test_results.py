"""The results directory never mixes configurations, and never deletes a result."""

import inspect
import json
import shutil

import pandas as pd
import pytest
import yaml
from toy_corpus import PROJECT, WORDS

from saltlib import SaltError
from saltlib.cli import main
from saltlib.experiment.training import build_trainer
from saltlib.listening.simulation import Panel
from saltlib.study.loading import load_results
from saltlib.study.notebook import StudyContext, collect_counts
from saltlib.study.results import ResultsDirectory
from saltlib.tables import to_csv_bytes

pytestmark = pytest.mark.slow


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def test_results_of_other_configuration_are_archived(reopen_study, capsys):
    original = reopen_study()
    run_directory = original.profile.run_directory
    figures = read_files(original.results.directory)
    best_checkpoints = read_files(run_directory / "best")
    equivalent = reopen_study(
        workers=2, notebooks=["04_checkpoint_sweep"], **{"metrics.ratings": "scores.csv"}
    )
    assert equivalent.results.configuration.key == original.results.configuration.key

    with pytest.raises(SaltError, match="diverged"):
        reopen_study(**{"training.learning_rate": 1e30}).train()
    [archive] = run_directory.glob("earlier/*/tiny")
    assert read_files(archive) == figures
    assert str(archive) in capsys.readouterr().err
    assert set(read_files(original.results.directory)) == {"contents.json", "settings.yaml"}
    settings = (original.results.directory / "settings.yaml").read_text("utf-8")
    assert yaml.safe_load(settings)["training"]["learning_rate"] == 1e30
    assert "NOT finished" in settings

    other = reopen_study(arms=["salt-n"], checkpoint="last", **{"training.steps": 3})
    other.train()
    other.test_errors()
    assert list(read_files(run_directory / "best")) == ["salt-n-seed0.safetensors"]
    archived = {path.name: path.read_bytes() for path in run_directory.glob("earlier/*/best/[!.]*")}
    assert archived == best_checkpoints


def test_context_properties_leave_results_untouched(reopen_study):
    study = reopen_study(seeds=[1])
    expected = read_files(study.results.directory)
    for name, _ in inspect.getmembers(StudyContext, lambda member: isinstance(member, property)):
        getattr(study, name)
    study.conclude()
    assert read_files(study.results.directory) == expected


def test_train_explains_retraining_after_pronunciation_change(reopen_study, capsys):
    previous_directory = reopen_study().experiment.runs[1].directory.path
    reopen_study(arms=["salt-n"], lexicon=dict.fromkeys(WORDS, "나마")).train()
    assert "again (other tokens); the earlier run is kept" in capsys.readouterr().err
    assert previous_directory.exists()


def test_reports_of_different_configurations_do_not_mix(reopen_study):
    table = pd.DataFrame({"a": [1]})
    first = reopen_study().report
    second = reopen_study(seeds=[1]).report
    second.save(of_second=table)
    first.save(of_first=table)
    assert [path.name for path in first.results.directory.glob("*.csv")] == ["of_first.csv"]


def test_select_checkpoints_returns_tested_rows(reopen_study):
    for checkpoint, expected_step in [("best", 2), ("last", 4)]:
        study = reopen_study(checkpoint=checkpoint)
        curve = study.sweep()
        selected = study.select_checkpoints(curve, curve[curve.step == 2])
        tested_steps = [audio.step for audio in study.experiment.list_test_audio()]
        assert list(selected.step) == tested_steps == [expected_step] * 2
    with pytest.raises(SaltError, match="choose one of its checkpoints for phoneme"):
        study.select_checkpoints(curve, curve)


def test_corrupt_checkpoint_does_not_replace_exported_copy(reopen_study):
    study = reopen_study()
    expected = read_files(study.profile.run_directory / "best")
    audio = study.experiment.list_test_audio()[1]
    path = audio.spec.directory.get_checkpoint_path(audio.step)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(SaltError, match=f"{path.name} is corrupt"):
        reopen_study().test_errors()
    assert read_files(study.profile.run_directory / "best") == expected


@pytest.mark.parametrize("kept_fraction", [0, 0.6])
def test_truncated_caches_are_rebuilt(reopen_study, completed_study_directory, tmp_path, kept_fraction):
    patterns = [
        "*/arms/salt-n*/speech/step_000002*/heard-*.json",
        ".corpora/levels-*.json",
        "*/arms/*/loss.csv",
        "*/mels/[!.]*",
    ]
    paths = [path for pattern in patterns for path in (tmp_path / "runs").glob(pattern)]
    assert len(paths) > 6
    for path in paths:
        path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    study = reopen_study()
    build_trainer(study.experiment.runs[0])  # loads the mels
    tables = {
        "losses": study.train(),
        "curve": study.sweep(),
        "tested": study.run_metrics(study.test_errors()),
    }
    for name, table in tables.items():
        assert to_csv_bytes(table) == (completed_study_directory / f"figures/tiny/{name}.csv").read_bytes()
    for path in paths:
        assert path.read_bytes() == (completed_study_directory / path.relative_to(tmp_path)).read_bytes()


def test_commands_do_not_overwrite_their_input(tmp_path, toy_corpus_directory, capsys):
    ratings_path = tmp_path / "mos.csv"
    Panel().simulate_ratings([3.0, 4.0], 3).table.to_csv(ratings_path, index=False)
    prompt = shutil.copy(toy_corpus_directory / "1/1_0000.wav", tmp_path)
    expected = read_files(tmp_path)
    assert main(["mos", str(ratings_path), "--figures", str(tmp_path)]) == 1
    assert main(["mos", str(tmp_path), "--figures", str(tmp_path)]) == 1
    assert main(["say", "네.", "--prompt", prompt, "--prompt-text", "나무", "-o", prompt]) == 1
    assert read_files(tmp_path) == expected
    assert capsys.readouterr().err.count("another") == 3


def test_evaluation_after_other_training_stops_and_names_setting(reopen_study):
    retrained = reopen_study(**{"training.steps": 2})
    retrained.report.save(losses=retrained.train())
    expected = read_files(retrained.results.directory)
    study = reopen_study()
    for stage in (study.sweep, study.test_errors, lambda: study.recompute_errors(lambda *_: (0, 1))):
        with pytest.raises(SaltError, match=r"training\.steps=2, not 4"):
            stage()
    with pytest.raises(SaltError, match=r"training\.steps is 6.*03_fine_tuning"):
        reopen_study(checkpoint="last", **{"training.steps": 6}).test_errors()
    assert read_files(study.results.directory) == expected
    assert len(reopen_study(arms=["salt-n"], checkpoint="last", **{"training.steps": 2}).test_errors()) == 2


def test_archive_notice_names_actual_difference(reopen_study, toy_corpus_directory, tmp_path):
    assert reopen_study(seeds=[1]).results.describe_mismatch() == "seeds=[0], not [1]"
    corpus = shutil.copytree(toy_corpus_directory, tmp_path / "corpus")
    (corpus / "1/1_0000.wav").unlink()
    assert reopen_study(corpus=str(corpus)).results.describe_mismatch() == "other recordings or text"

    study = reopen_study()
    path = study.results.contents_path
    contents = {key: value for key, value in json.loads(path.read_bytes()).items() if key != "digests"}
    path.write_text(json.dumps(contents | {"format": 1, "configuration": "2c62875c1147"}))
    assert study.results.describe_mismatch() == "another release of saltlib"


def test_tables_record_provenance(reopen_study):
    for from_counts, source in [
        (True, "measured"),
        (True, "2 of 2 runs loaded from stored counts"),
        (False, "measured"),
    ]:
        study = reopen_study(checkpoint="last", from_counts=from_counts)
        collect_counts(study)
        results = load_results(study.results.directory)
        assert set(results.test_metrics.source) == {source}
        assert ("loaded" in study.report.caption) == (source != "measured")
        record = results.provenance.set_index("table").loc["test_metrics.csv"]
        assert record.source == source
        assert record.judge_precision == results.test_metrics.judge_precision[0] != "auto"
        assert len(record.judge_revision) == 40 or source != "measured"


@pytest.mark.parametrize("filename", ["comparisons.csv", "contents.json"])
@pytest.mark.parametrize("corruption", ["truncate", "drop last line", "zero", "edit"])
def test_corrupt_result_file_is_named(tmp_path, capsys, filename, corruption):
    table = load_results(PROJECT / "figures/demo").differences
    results = ResultsDirectory(tmp_path)
    plot_spec = {"function": "saltlib.study.control_plots.differences", "options": {}, "caption": "1"}
    results.write_file("comparisons.csv", to_csv_bytes(table))
    results.write_file("differences.png", b"", plot_spec | {"tables": ["comparisons"]})
    content = (tmp_path / filename).read_bytes()
    corrupted = {
        "truncate": content[:-5],
        "drop last line": b"".join(content.splitlines(keepends=True)[:-1]),
        "zero": bytes(len(content)),
        "edit": content.replace(b"1", b"3"),
    }
    (tmp_path / filename).write_bytes(corrupted[corruption])
    with pytest.raises(SaltError, match=f"{filename} is corrupt"):
        load_results(tmp_path)
    assert main(["redraw", str(tmp_path)]) == 1
    assert f"{filename} is corrupt" in capsys.readouterr().err
    if corruption == "edit":
        assert main(["redraw", "--no-verify", str(tmp_path)]) == 0


def test_committed_tables_match_their_checksums():
    for directory in PROJECT.glob("figures/*/"):
        results = ResultsDirectory(directory)
        results.check_contents()
        contents = results.read_contents()
        assert set(contents["tables"]) == {name for name in contents["files"] if name.endswith(".csv")}
        for filename in contents["tables"]:
            results.read_table(filename)


@pytest.mark.parametrize("content", ['{"format": 1, "chapters": []}', "[1, 2]", "not JSON"])
def test_users_contents_file_is_kept(tmp_path, content):
    (tmp_path / "contents.json").write_text(content)
    results = ResultsDirectory(tmp_path)
    results.write_file("mos.csv", b"mos\n4\n")
    assert (tmp_path / "contents.json").read_text() == content
    results.check_contents()
    assert list(results.read_contents()["tables"]) == ["mos.csv"]


def test_corrupt_contents_are_archived_on_next_write(reopen_study, capsys):
    study = reopen_study()
    study.results.contents_path.write_bytes(b"{")
    study.report.save(curve=study.sweep())
    assert "contents.json is missing or corrupt" in capsys.readouterr().err
    assert list(study.results.read_contents()["files"]) == ["curve.csv"]
