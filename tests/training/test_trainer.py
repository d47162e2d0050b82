import itertools
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from saltlib import SaltError
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.training import BackboneTrainingJob
from saltlib.files import write_atomically
from saltlib.models.backbone import Example
from saltlib.models.checkpoints import save_checkpoint
from saltlib.training import trainer
from saltlib.training.settings import TrainingSettings
from saltlib.training.trainer import generate_batches


@pytest.fixture(scope="module")
def create_job(tiny_profile, tmp_path_factory):
    """Return a function that creates a 12-step training job in a new directory."""

    def create(**overrides):
        settings = {"training.steps": 12, "training.checkpoint_every": 4, "split.train": "8s", **overrides}
        experiment = open_experiment(tiny_profile(tmp_path_factory.mktemp("run"), **settings))
        return BackboneTrainingJob.from_run(experiment.runs[0])

    return create


@pytest.fixture(scope="module")
def trained_directory(create_job):
    job = create_job()
    job.run(lambda step_count: None)
    return job.directory


def assert_same_files(directory, expected):
    for step in (4, 8, 12):
        assert (
            directory.get_checkpoint_path(step).read_bytes()
            == expected.get_checkpoint_path(step).read_bytes()
        )
    assert directory.loss_log_path.read_text() == expected.loss_log_path.read_text()


@pytest.mark.slow
def test_trainer_reduces_loss_and_logs_every_step(trained_directory):
    log = pd.read_csv(trained_directory.loss_log_path)
    assert list(log.step) == list(range(1, 13))
    assert log.loss.iloc[-1] < 0.9 * log.loss.iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize("completed_saves", [0, 1, 2, 3, 4])
def test_trainer_resumes_exactly_after_interrupted_save(
    create_job, trained_directory, monkeypatch, completed_saves
):
    job = create_job()
    save_counter = itertools.count()

    def save_or_interrupt(*arguments):
        if next(save_counter) == completed_saves:
            raise KeyboardInterrupt
        save_checkpoint(*arguments)

    monkeypatch.setattr(trainer, "save_checkpoint", save_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        job.run(lambda step_count: None)
    assert not job.is_done
    resume_step = 4 * (completed_saves // 2)
    assert job.completed_units in (resume_step, resume_step + 4)  # a checkpoint precedes its resume file
    step_counts = []
    job.run(step_counts.append)
    assert sum(step_counts) == 12 - resume_step
    assert_same_files(job.directory, trained_directory)


CORRUPTIONS = {
    "delete": lambda path, content: path.unlink(),
    "truncate": lambda path, content: path.write_bytes(content[:-3]),
    "zero": lambda path, content: path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0")),
}


@pytest.mark.slow
@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(
    ("name", "retrained_steps"),
    [
        ("checkpoints/step_000004.safetensors", 12),
        ("checkpoints/step_000012.safetensors", 0),
        ("resume.safetensors", 12),
        ("loss.csv", 0),
    ],
)
def test_trainer_restores_corrupt_file(create_job, trained_directory, name, retrained_steps, corruption):
    job = create_job()
    path = shutil.copytree(trained_directory.path, job.directory.path) / name
    CORRUPTIONS[corruption](path, path.read_bytes())
    assert job.directory.is_complete([4, 8, 12]) == (not name.startswith("checkpoints"))
    rows = []
    job.build_trainer().run(job.directory, job.metadata, rows.extend)
    assert len(rows) == retrained_steps
    assert_same_files(job.directory, trained_directory)
    assert job.directory.read_resume_step() == 12


@pytest.mark.slow
def test_read_losses_restores_changed_digit(create_job, trained_directory):
    directory = create_job().directory
    shutil.copytree(trained_directory.path, directory.path)
    directory.loss_log_path.write_text(directory.loss_log_path.read_text().replace("\n5,", "\n5,1"))
    assert directory.read_losses(12).equals(trained_directory.read_losses(12))


@pytest.mark.slow
def test_trainer_names_file_that_gpu_cannot_reproduce(create_job, trained_directory):
    job = create_job()
    shutil.copytree(trained_directory.path, job.directory.path)
    job.directory.get_checkpoint_path(8).unlink()
    gpu_trainer = job.build_trainer()
    gpu_trainer.accelerator = SimpleNamespace(device=torch.device("cuda"), is_main_process=True)
    with pytest.raises(SaltError, match=r"step_000008\.safetensors is missing or corrupt"):
        gpu_trainer.run(job.directory, job.metadata, print)


@pytest.mark.slow
def test_out_of_memory_advice_says_that_micro_batches_retrains(create_job, monkeypatch):
    def run_out_of_memory(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(trainer.Trainer, "train_step", run_out_of_memory)
    with pytest.raises(SaltError, match=r"training\.micro_batches.*every arm then trains from step 0"):
        create_job().run(print)


@pytest.mark.slow
def test_trainer_stops_on_divergence_before_saving(create_job):
    job = create_job(**{"training.learning_rate": 1e30})
    with pytest.raises(SaltError, match="diverged at step"):
        job.run(lambda step_count: None)
    assert not job.directory.get_checkpoint_path(4).exists()


@pytest.mark.slow
def test_training_job_locks_its_directory(create_job, monkeypatch):
    monkeypatch.setattr("saltlib.experiment.training.LOCK_TIMEOUT_SECONDS", 0)
    job = create_job()
    with pytest.raises(SaltError, match="another run is training"):
        job.run(lambda step_count: job.run(print))


def test_generate_batches_covers_epoch_within_limits():
    examples = [Example(str(frames), [], frames, Path()) for frames in [*range(10, 200, 7), 900]]
    epoch = []
    for batch in generate_batches(examples, TrainingSettings(batch_frames=400, batch_utterances=4), seed=0):
        assert len(batch) == 1 or (len(batch) <= 4 and sum(example.frames for example in batch) <= 400)
        epoch += batch
        if len(epoch) >= len(examples):
            break
    assert sorted(epoch, key=lambda example: example.frames) == examples


def test_learning_rate_warms_up_then_decays():
    settings = TrainingSettings(steps=110, warmup_steps=10, learning_rate=1)
    assert [settings.get_learning_rate(step) for step in (1, 10, 11, 61)] == pytest.approx([0.1, 1, 1, 0.5])


def test_write_atomically_keeps_old_file_on_failure(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError), write_atomically(tmp_path / "file") as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("no space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
