import shutil

import pytest

from saltlib import SaltError
from saltlib.experiment import preflight
from saltlib.experiment.experiment import open_experiment
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.shipped_files import describe_software

pytestmark = pytest.mark.slow


def test_check_reports_real_sizes_for_a_full_disk(tiny_profile, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=12_300)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(SaltError, match=r"needs about [1-9][\d.]+MB .* has 12\.3kB free"):
        open_experiment(tiny_profile(tmp_path)).check()


def test_dry_run_on_gpu_reaches_asr_before_training(tiny_profile, tmp_path, monkeypatch):
    def raise_out_of_memory(settings, inputs, on_progress):
        assert all(path.stat().st_size > 1000 for _, path in inputs.values())
        raise SaltError(f"{len(inputs)} clips do not fit")

    monkeypatch.setattr(SmallVoiceSettings, "pretrained", True)
    monkeypatch.setattr(preflight, "list_visible_gpus", lambda: ["0"])
    monkeypatch.setattr(preflight, "transcribe_files", raise_out_of_memory)
    experiment = open_experiment(tiny_profile(tmp_path))
    with pytest.raises(SaltError, match="3 clips do not fit"):
        experiment.train()
    assert not (experiment.run_directory / "arms").exists()


def test_describe_software_without_git(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert describe_software.__wrapped__()["commit"] is None
