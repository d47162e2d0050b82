import re
import shutil

import pytest
import yaml
from toy_corpus import PROJECT

from saltlib import SaltError, speak, user_code
from saltlib.cli import main
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.pipeline import stage_versions
from saltlib.progress import warn_once

pytestmark = pytest.mark.slow
MANUAL = (PROJECT / "docs/architecture.md").read_text("utf-8")
EXAMPLE = re.search(r"```python\n(# backbones/lookup\.py\n.*?)```", MANUAL, re.DOTALL)[1]


def restart_process():
    for function in (user_code.load_module, stage_versions.get_stage, warn_once):
        function.cache_clear()
    user_code.loaded_paths.clear()
    stage_versions._loaded_sources.clear()


@pytest.fixture
def open_project(tmp_path, toy_corpus_directory, monkeypatch):
    """Open the experiment of a `saltlib init` directory that has the manual's backbone."""
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    (tmp_path / "backbones").mkdir()
    (tmp_path / "backbones/lookup.py").write_text(EXAMPLE, "utf-8")
    profile = {
        "name": "mine",
        "corpus": str(toy_corpus_directory),
        "arms": ["salt-n"],
        "backbone": {"kind": "lookup"},
    }
    profile |= {"split": {"validation": 1, "test": 2, "reference": 1}, "training": {"steps": 4}, "workers": 1}
    profile |= {"judge": {"model": "tiny"}, "notebooks": ["03_fine_tuning"]}
    (tmp_path / "params/mine.yaml").write_text(yaml.safe_dump(profile))
    restart_process()
    yield lambda **overrides: open_experiment(load_profile("mine", overrides))
    restart_process()


def replace_text(path, old, new):
    source = path.read_text("utf-8")
    assert old in source
    path.write_text(source.replace(old, new), "utf-8")


def test_user_backbone_trains_in_workers_and_synthesizes(open_project, tmp_path, capsys):
    open_project(arms=["phoneme", "salt-n"], workers=2).train()
    assert main(["run", "mine", "--arm", "salt-n"]) == 0
    assert "lookup table" in capsys.readouterr().out
    checkpoint = tmp_path / "runs/mine/best/salt-n-seed0.safetensors"
    assert len(speak(["나무"], checkpoint)[0]) == 256 * (8 * 4 - 1)
    assert open_project(**{"backbone.frames": 4}).runs[0].is_trained  # a synthesis setting

    tensors, metadata = load_checkpoint(checkpoint)
    (tmp_path / "outside.py").write_text("open('ran', 'w')")
    for kind in ("../outside", "outside", str(tmp_path / "outside"), "os:system"):
        metadata["recipe"]["backbone"]["kind"] = kind
        save_checkpoint(tmp_path / "foreign.safetensors", tensors, metadata)
        with pytest.raises(SaltError, match="there is no backbone"):
            speak(["나무"], tmp_path / "foreign.safetensors")
    assert not (tmp_path / "ran").exists()


def test_user_backbone_cannot_shadow_built_in_name(open_project, tmp_path):
    shutil.copy(tmp_path / "backbones/lookup.py", tmp_path / "backbones/small.py")
    with pytest.raises(SaltError, match="name of a built-in"):
        open_project(**{"backbone.kind": "small"})


def test_edited_user_backbone_retrains_beside_old_run(open_project, tmp_path, capsys):
    path = tmp_path / "backbones/lookup.py"
    original = open_project()
    losses = original.train()
    replace_text(path, "class Lookup(", "# A comment changes nothing.\nclass Lookup(")
    restart_process()
    assert open_project().runs[0].is_trained

    replace_text(path, ".abs().mean()", ".square().mean()")
    with pytest.raises(SaltError, match="restart the kernel"):
        open_project(seeds=[1]).train()
    restart_process()
    assert open_project(changed_code="keep").train().equals(losses)
    assert "of other code" in capsys.readouterr().err
    assert not open_project().train().equals(losses)
    assert "has changed" in capsys.readouterr().err

    replace_text(path, ".square().mean()", ".abs().mean()")
    restart_process()
    assert open_project().runs[0].directory == original.runs[0].directory
    assert original.runs[0].is_trained


def test_user_backbone_with_renamed_hook_is_rejected(open_project, tmp_path):
    with (tmp_path / "backbones/lookup.py").open("a") as file:
        file.write("\n    def learned_state(self):\n        return {}\n")
    with pytest.raises(SaltError, match="rename it to get_checkpoint_state"):
        open_project().train()
