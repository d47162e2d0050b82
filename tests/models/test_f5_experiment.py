"""F5-TTS through the trainer, the sweep, the notebooks and the commands."""

import json
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from toy_corpus import PROJECT, list_token_durations

from saltlib import SaltError
from saltlib.cli import main
from saltlib.doctor.random_weights import FULL_SIZE, write_f5, write_vocos
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import BackboneTrainingJob, build_trainer, load_synthesizer, train_runs
from saltlib.models.checkpoints import load_checkpoint
from saltlib.synthesis.synthesizer import _build_cached_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def paper_profile(toy_corpus_directory, tmp_path_factory):
    """Return a function that loads a reduced `paper-1h`, with randomly initialized weights."""
    directory = tmp_path_factory.mktemp("weights")
    defaults = {
        "corpus": str(toy_corpus_directory),
        "arms": ["salt-n"],
        "split": {"train": "10s", "validation": 3, "test": 2, "reference": 2},
        "backbone": {
            "weights": str(write_f5(directory / "tiny.safetensors")),
            "variant": "base",
            "sampling_steps": 2,
            "precision": "float32",
        },
        "training": {
            "steps": 4,
            "checkpoint_every": 2,
            "batch_frames": 600,
            "learning_rate": 1e-3,
            "warmup_steps": 0,
        },
        "vocoder.weights": str(write_vocos(directory / "vocos")),
        "judge": {"model": "tiny"},
        "metrics": {"quality": [], "similarity": ["resemblyzer"]},
        "needs_gpu": False,
        "workers": 1,
    }

    def load(output_directory, profile_name="paper-1h", **overrides):
        return load_profile(
            PROJECT / f"params/{profile_name}.yaml", {**defaults, "out": str(output_directory), **overrides}
        )

    return load


@pytest.fixture(scope="module")
def trained_experiment(paper_profile, tmp_path_factory):
    experiment = open_experiment(
        paper_profile(tmp_path_factory.mktemp("run"), **{"training.micro_batches": 2})
    )
    train_runs(experiment.runs, experiment.profile)
    return experiment


def test_paper_pilot_runs_every_notebook_and_prints_estimates(paper_profile, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(PROJECT)
    profile = paper_profile(tmp_path, "paper-pilot")
    (tmp_path / "pilot.yaml").write_text(profile.model_dump_json(exclude_unset=True))
    assert main(["run", str(tmp_path / "pilot.yaml")]) == 0
    comparison = pd.read_csv(tmp_path / "figures/paper-pilot/beside_the_paper.csv").set_index("arm")
    metrics = pd.read_csv(tmp_path / "figures/paper-pilot/test_metrics.csv")
    assert comparison.paper_cer["salt-n"] == 0.0819
    assert comparison.cer["salt-n"] >= metrics.cer[0]  # the paper's CER is uncapped
    assert "A step takes" in (tmp_path / "runs/paper-pilot/notebooks/03_fine_tuning.ipynb").read_text()

    one_hour, full = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    [cost_path] = tmp_path.glob("runs/paper-pilot/arms/*/speech/*/cost.json")
    step_minutes = json.loads(cost_path.read_bytes())["training_minutes"] / metrics.step[0]
    expected_hours = 4 * 150_000 * (19_200 / 600) * step_minutes / 60
    assert (one_hour[0], full[0]) == ("paper-1h", "paper-full")
    assert [float(one_hour[1]), float(full[1])] == pytest.approx(
        [expected_hours, 2 * expected_hours], abs=0.1
    )


def test_paper_pilot_differs_from_paper_1h_only_in_size():
    pilot, paper = map(load_profile, ["paper-pilot", "paper-1h"])
    for name in ("backbone", "vocoder", "judge", "metrics", "g2p", "notebooks", "prepare_audio"):
        assert getattr(pilot, name) == getattr(paper, name)
    assert pilot.training.batch_frames == paper.training.batch_frames


def test_sweep_loads_base_once_and_pairs_prompts_as_in_paper(trained_experiment, monkeypatch):
    from saltlib.models.f5 import backbone as f5_backbone

    paths = []
    read_weights = f5_backbone.read_weights
    monkeypatch.setattr(f5_backbone, "read_weights", lambda path: paths.append(path) or read_weights(path))
    _build_cached_model.cache_clear()
    assert list(trained_experiment.evaluate_validation().step.unique()) == [2, 4]
    assert len(paths) == 1
    early, late = trained_experiment.list_validation_audio(trained_experiment.runs[0])
    first, _, last = early.utterances
    assert early.prompts == [last, first, first]
    assert early.get_audio_path(first.id).read_bytes() != late.get_audio_path(first.id).read_bytes()


def test_two_processes_match_one(trained_experiment, tmp_path):
    profile = trained_experiment.profile.model_copy(update={"out": str(tmp_path)})
    (tmp_path / "profile.yaml").write_text(profile.model_dump_json())
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command += ["--num_machines=1", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    command += ["-m", "saltlib", "run", str(tmp_path / "profile.yaml"), "--arm", "salt-n"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("arm,scheme,seed") == 1
    directories = [
        experiment.runs[0].directory for experiment in (open_experiment(profile), trained_experiment)
    ]
    pd.testing.assert_frame_equal(
        *(pd.read_csv(directory.loss_log_path) for directory in directories), rtol=1e-4
    )
    states = [load_checkpoint(directory.get_checkpoint_path(4))[0] for directory in directories]
    torch.testing.assert_close(*states, atol=1e-5, rtol=0)


def test_early_ema_weights_follow_trained_weights(trained_experiment):
    directory = trained_experiment.runs[0].directory
    ema_state, _ = load_checkpoint(directory.get_checkpoint_path(4))
    resume_state, _ = load_checkpoint(directory.resume_path)
    name = next(name for name in ema_state if "lora_B" in name)  # initialized to zero
    assert 0.5 < ema_state[name].norm() / resume_state[f"{name}/weight"].norm() < 1


def test_say_and_export_commands(trained_experiment, tmp_path, capsys):
    checkpoint = str(trained_experiment.runs[0].directory.get_checkpoint_path(4))
    base_path = trained_experiment.profile.backbone.weights
    prompt = trained_experiment.data.split.test[0]
    say = ["say", "사과 3개", "--checkpoint", checkpoint, "-o", str(tmp_path / "output.wav")]
    assert main(say) == 1
    assert "needs a prompt" in capsys.readouterr().err
    say += ["--prompt", str(prompt.audio), "--prompt-text", prompt.text]
    assert main(say) == 0
    trimmed_seconds = prompt.seconds - 0.2 - list_token_durations(prompt.text)[-1][1] + 0.05
    assert soundfile.info(tmp_path / "output.wav").duration == pytest.approx(
        trimmed_seconds * 5 / 9, abs=0.03
    )

    assert main(["export", checkpoint, str(tmp_path / "export")]) == 0
    assert load_file(tmp_path / "export/model.safetensors").keys() == load_file(base_path).keys()
    assert "ㄴᶜ\n" in (tmp_path / "export/vocab.txt").read_text("utf-8")

    moved_path = shutil.copy(base_path, tmp_path / "moved.safetensors")
    assert main([*say, "--set", f"backbone.weights={moved_path}"]) == 0
    assert main([*say, "--set", f"backbone.weights={tmp_path / 'export/model.safetensors'}"]) == 1
    assert "was trained on the weights" in capsys.readouterr().err


def test_preflight_fails_before_training(paper_profile, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("shutil.disk_usage", lambda directory: SimpleNamespace(free=10**6))
    cases = [
        ({"needs_gpu": True}, "needs a CUDA GPU"),
        ({"backbone.weights": "absent.safetensors"}, r"no file absent\.safetensors"),
        ({"vocoder.weights": str(tmp_path)}, r"has no pytorch_model\.bin"),
        ({}, "the run needs about"),
    ]
    for overrides, message in cases:
        with pytest.raises(SaltError, match=message):
            open_experiment(paper_profile(tmp_path, **overrides)).train()
    assert not list(tmp_path.glob("runs/*/arms"))


def test_vocos_vocodes_small_voice(tiny_profile, paper_profile, tmp_path):
    overrides = {"arms": ["salt-n"], "training.steps": 2}
    default = open_experiment(tiny_profile(tmp_path, **overrides))
    default.train()
    vocoder = paper_profile(tmp_path).vocoder.model_dump()
    with_vocos = open_experiment(tiny_profile(tmp_path, **overrides, vocoder=vocoder))
    [default_waveform] = load_synthesizer(default.runs[0], 2).synthesize(["나무"])
    [vocos_waveform] = load_synthesizer(with_vocos.runs[0], 2).synthesize(["나무"])
    assert default_waveform.shape == vocos_waveform.shape
    assert abs(default_waveform - vocos_waveform).max() > 1e-3


def test_full_size_model_trains_resumes_and_samples(paper_profile, toy_corpus_directory, tmp_path, request):
    """Uses real recordings if they are available, and otherwise the toy corpus."""
    from saltlib.models.f5.backbone import read_weights

    try:
        corpus = request.getfixturevalue("real_data") / "kss"
    except pytest.skip.Exception:
        corpus = toy_corpus_directory
    base_path = write_f5(tmp_path / "full.safetensors", FULL_SIZE)
    overrides = {"corpus": str(corpus), "backbone.weights": str(base_path), "backbone.sampling_steps": 1}
    overrides |= {"split.train": ["1_0002", "1_0004"], "training.batch_utterances": 1}
    overrides |= {"training.steps": 2, "training.checkpoint_every": 1}
    [run] = open_experiment(paper_profile(tmp_path, **overrides)).runs

    def interrupt_after_first_step(step_count):
        if step_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        BackboneTrainingJob.from_run(run).run(interrupt_after_first_step)
    trainer = build_trainer(run)
    rows = []
    trainer.run(run.directory, {"recipe": run.model_spec.model_dump()}, rows.extend)
    assert [row["step"] for row in rows] == [2]

    stored = read_weights(base_path)
    assert len(stored) == 364
    assert round(sum(tensor.numel() for tensor in stored.values()) / 1e6, 1) == 337.1
    frozen = {
        name: weight for name, weight in trainer.model.dit.named_parameters() if not weight.requires_grad
    }
    assert len(frozen) > 300
    for name, weight in frozen.items():
        assert torch.equal(weight.cpu(), stored[name.replace(".base_layer", "")].to(weight.dtype)), name
    assert 8.5e6 < sum(weight.numel() for weight in trainer.weights.values()) < 8.6e6
    assert all(weight.any() for name, weight in trainer.weights.items() if "lora_B" in name)
    assert run.directory.get_checkpoint_path(2).stat().st_size < 50e6
    assert 50e6 < run.directory.resume_path.stat().st_size < 150e6

    del trainer, frozen, stored
    [waveform] = load_synthesizer(run, 2).synthesize(["네."], run.utterances[1:])
    assert len(waveform) > 4000
    assert waveform.std() > 0
    base_path.unlink()
