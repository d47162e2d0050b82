import ast
import json
import runpy
import shutil

import pytest
from toy_corpus import PROJECT

from saltlib import SaltError
from saltlib.pipeline import stage_versions
from saltlib.pipeline.stage_versions import Stage, get_stage, read_stage_table
from saltlib.progress import warn_once

TRAINING_STAGES = {name for name in read_stage_table() if name.startswith("training")}


def restart_process():
    for function in (get_stage, read_stage_table, warn_once):
        function.cache_clear()
    stage_versions._loaded_sources.clear()


def get_versions():
    restart_process()
    return {name: get_stage(name).version for name in read_stage_table()}


def record_stages():
    restart_process()
    runpy.run_path(str(PROJECT / "scripts/record_stages.py"), run_name="__main__")


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    directory = tmp_path / "saltlib"
    shutil.copytree(PROJECT / "saltlib", directory, ignore=shutil.ignore_patterns("*.safetensors", "*.pyc"))
    monkeypatch.setattr(stage_versions, "PACKAGE_DIRECTORY", directory)
    monkeypatch.setattr(stage_versions, "TABLE_PATH", directory / "pipeline/stages.json")
    restart_process()
    yield directory
    restart_process()


def replace_text(path, old, new):
    source = path.read_text("utf-8")
    assert old in source
    path.write_text(source.replace(old, new), "utf-8")


@pytest.mark.parametrize("name", read_stage_table())
def test_stage_table_is_up_to_date(name):
    row = read_stage_table()[name]
    assert stage_versions.compute_text_hash(name) == row["text_hash"], "run `make stages`"
    assert all(list(stage_versions.PACKAGE_DIRECTORY.glob(pattern)) for pattern in row["sources"])
    assert name == "training" or (PROJECT / f"tests/golden/{name}.json").exists()


@pytest.mark.parametrize("name", sorted(TRAINING_STAGES - {"training"}))
def test_backbone_stage_covers_imported_model_code(name):
    stages = stage_versions.list_upstream_stages(name)
    covered_paths = {path for stage in stages for path in stage_versions.list_sources(stage)}
    for path in stage_versions.list_sources(name):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("saltlib.models.components."):
                assert PROJECT / f"{node.module.replace('.', '/')}.py" in covered_paths, (path, node.module)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_stages"),
    [
        ("corpus/vad.py", {"features", "asr", *TRAINING_STAGES}),
        ("evaluation/evaluate.py", {"asr", "scores", "counts"}),
        ("text/token_parts.py", {"counts", *TRAINING_STAGES}),
        ("training/trainer.py", TRAINING_STAGES),
        ("models/small/backbone.py", {"training.small", "training.hifigan"}),
        ("models/f5/flow.py", {"training.f5"}),
        ("models/vocoders/dsp.py", {"synthesis", "training.hifigan"}),
        ("evaluation/asr/network.py", {"asr"}),
        ("evaluation/error_rates.py", {"counts"}),
        ("evaluation/scorer.py", {"scores"}),
        ("study/plots.py", set()),
    ],
)
def test_edit_changes_only_dependent_stages(package_copy, name, expected_stages):
    original_versions = get_versions()
    with (package_copy / name).open("a") as file:
        file.write("EDITED = 1\n")
    changed_stages = {name for name, version in get_versions().items() if version != original_versions[name]}
    assert changed_stages == expected_stages


@pytest.mark.slow
def test_renamed_variable_keeps_versions_once_recorded(package_copy):
    original_versions = get_versions()
    path = package_copy / "training/trainer.py"
    replace_text(path, "\ndef ", "\n# A comment.\ndef ")
    assert get_versions() == original_versions
    replace_text(path, "rng", "generator")
    with pytest.raises(SaltError, match=r"trainer\.py was edited"):
        stage_versions.check_sources_unchanged()
    assert get_versions()["training.small"].startswith("code-")
    record_stages()
    assert get_versions() == original_versions


def test_raised_version_changes_downstream_versions(package_copy):
    original_versions = get_versions()
    table = read_stage_table()
    table["features"]["version"] += 1
    stage_versions.TABLE_PATH.write_text(json.dumps(table))
    changed_stages = {name for name, version in get_versions().items() if version != original_versions[name]}
    assert changed_stages == {"features", *TRAINING_STAGES}


def test_locate_uses_other_version_only_with_keep_stale(tmp_path, capsys):
    path = tmp_path / "heard-0123.json"
    assert Stage("asr", "v1").locate(path) == path
    path.touch()
    warn_once.cache_clear()
    assert Stage("asr", "v2").locate(path) == tmp_path / "heard-0123-v2.json"
    assert "recomputed beside" in capsys.readouterr().err
    assert Stage("asr", "v2").locate(path, keep_stale=True) == path
    assert "changed_code is keep" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]
