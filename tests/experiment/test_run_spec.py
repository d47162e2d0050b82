import pytest

from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.training import build_trainer
from saltlib.study.results import get_provenance

pytestmark = pytest.mark.slow


def list_token_frames(trainer):
    return [frames for example in trainer.examples for _, frames in trainer.model.align_tokens(example)]


def test_plan_runs_applies_overrides_to_one_arm(tiny_profile, tmp_path):
    arm = {"name": "b", "scheme": "salt-n", "g2p": "g2pk", "backbone": {"states": 2}, "speech": "5s"}
    default, overridden = open_experiment(tiny_profile(tmp_path, arms=["salt-n", arm])).runs
    assert (default.model_spec.g2p, default.model_spec.backbone.states) == ("standard", 6)
    spec = overridden.model_spec
    assert (spec.g2p, spec.backbone.states, spec.backbone.channels) == ("g2pk", 2, 32)
    assert set(overridden.utterances) < set(default.utterances)


def test_align_tags_false_reproduces_phoneme_alignment(tiny_profile, tmp_path):
    arms = ["phoneme", "salt-n"]
    for scheme in ("salt-n", "phoneme"):
        arms.append({"name": f"{scheme}-shared", "scheme": scheme, "backbone": {"align_tags": False}})
    runs = open_experiment(tiny_profile(tmp_path, arms=arms)).runs
    phoneme, salt_n, shared_salt_n, shared_phoneme = map(build_trainer, runs)
    assert list_token_frames(shared_salt_n) == list_token_frames(phoneme) != list_token_frames(salt_n)
    assert "ㄴᶜ" in {token for example in shared_salt_n.examples for token in example.tokens}
    losses = [trainer.train_step(next(trainer.iterate_batches())) for trainer in (phoneme, shared_phoneme)]
    assert losses[0] == losses[1]


def test_directory_depends_on_resolved_training_precision(tiny_profile, tmp_path, monkeypatch):
    def plan_run(has_bfloat16, **overrides):
        monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda device: has_bfloat16)
        experiment = open_experiment(tiny_profile(tmp_path, **overrides))
        return experiment.runs[0].directory.path.name, get_provenance(experiment)["training_precision"]

    name, precision = plan_run(True, **{"backbone.bfloat16": True})
    assert precision == "bfloat16"
    assert plan_run(False, **{"backbone.bfloat16": True}) == (f"{name}-v1-float32", "float32")
    assert plan_run(True) == plan_run(False)


def test_assume_precision_plans_the_run_of_other_hardware(tiny_profile, tmp_path, monkeypatch):
    def plan_child(has_bfloat16):
        monkeypatch.setattr("saltlib.devices.has_bfloat16", lambda device: has_bfloat16)
        arms = ["phoneme", {"name": "child", "scheme": "salt-n", "start_from": "phoneme"}]
        return open_experiment(tiny_profile(tmp_path, arms=arms, **{"backbone.bfloat16": True})).runs[1]

    directories = {"bfloat16": plan_child(True).directory, "float32": plan_child(False).directory}
    assert directories["bfloat16"] != directories["float32"]
    for has_bfloat16 in (True, False):
        run = plan_child(has_bfloat16)
        assert {name: run.assume_precision(name).directory for name in directories} == directories
