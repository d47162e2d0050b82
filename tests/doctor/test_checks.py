"""Other machines are simulated by mocking torch's device queries."""

from types import SimpleNamespace

import pytest
import torch

from saltlib import SaltError, devices
from saltlib.commands import doctor
from saltlib.doctor import checks, model_checks, random_weights
from saltlib.doctor.f5_benchmark import Workload, prepare_benchmark
from saltlib.progress import warn_once
from saltlib.training.trainer import Trainer


@pytest.fixture
def mock_gpu(monkeypatch):
    def install(name="Tesla T4", capability=(7, 5), is_available=True, count=1):
        properties = SimpleNamespace(name=name, major=capability[0], minor=capability[1])
        monkeypatch.setattr("torch.cuda.is_available", lambda: is_available and count > 0)
        monkeypatch.setattr("torch.cuda.device_count", lambda: count)
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
        monkeypatch.setattr("torch.cuda.get_device_properties", lambda: properties)
        monkeypatch.setattr("torch.cuda.get_device_capability", lambda device: capability)
        warn_once.cache_clear()

    return install


@pytest.mark.parametrize(
    ("state", "device", "reason"),
    [
        ({}, "cuda", ""),
        ({"name": "B300", "capability": (13, 0)}, "cuda", ""),
        ({"count": 0}, "cpu", ""),
        ({"is_available": False}, "cpu", "update the driver"),
        ({"name": "Tesla V100", "capability": (7, 0)}, "cpu", "V100 is sm_70, and this torch needs sm_75"),
    ],
)
def test_get_device_skips_unusable_gpu_and_warns_once(mock_gpu, capsys, state, device, reason):
    mock_gpu(**state)
    assert [devices.get_device().type for _ in range(2)] == [device, device]
    stderr = capsys.readouterr().err
    assert reason in stderr and stderr.count("\n") == bool(reason)


def test_diagnose_compiler_names_each_missing_requirement(mock_gpu, monkeypatch, tmp_path):
    mock_gpu()
    gpu = torch.device("cuda")
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    assert "Triton" in devices.diagnose_compiler(gpu)
    monkeypatch.setattr(devices, "find_spec", lambda name: name)
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert "no compiler" in devices.diagnose_compiler(gpu)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("sysconfig.get_path", lambda name: tmp_path)
    assert "Python.h" in devices.diagnose_compiler(gpu)
    (tmp_path / "Python.h").touch()
    assert devices.diagnose_compiler(gpu) is None


@pytest.mark.slow
def test_doctor_command_continues_after_failure_and_then_raises(mock_gpu, monkeypatch, capsys):
    mock_gpu(count=0)
    monkeypatch.setattr("shutil.disk_usage", lambda directory: SimpleNamespace(free=10**11))
    doctor.run(SimpleNamespace(gpu=False))
    with pytest.raises(SaltError, match="needs a GPU that works"):
        doctor.run(SimpleNamespace(gpu=True))
    assert "FAULT" not in capsys.readouterr().out

    mock_gpu(is_available=False)
    monkeypatch.setattr(checks, "pronounce", lambda text, engine: __import__("missing_analyzer"))
    with pytest.raises(SaltError, match="g2p standard, g2p g2pk, GPU"):
        doctor.run(SimpleNamespace(gpu=False))
    stdout = capsys.readouterr().out
    assert "missing_analyzer" in stdout and "update the driver" in stdout and "downloaded" in stdout


@pytest.mark.slow
def test_check_models_passes_for_every_model(tmp_path):
    results = list(model_checks.check_models(tmp_path))
    assert len(results) == 6 and {result.status for result in results} == {"ok"}, results


@pytest.mark.slow
def test_check_models_detects_lost_optimizer_state(tmp_path, monkeypatch):
    resume = Trainer._resume

    def resume_without_optimizer_state(trainer, directory):
        log = resume(trainer, directory)
        trainer.optimizer.state.clear()
        return log

    monkeypatch.setattr(Trainer, "_resume", resume_without_optimizer_state)
    result = next(model_checks.check_models(tmp_path))
    assert result.status == "FAULT" and "resumed weights" in result.detail


@pytest.mark.slow
def test_f5_benchmark_times_both_implementations(tmp_path):
    benchmark = prepare_benchmark(
        tmp_path, Workload(frames=900, recordings=4, sentences=2, sampling_steps=1), random_weights.TINY
    )
    assert min(benchmark.time_step(), benchmark.time_upstream_step("no")) > 0
    assert min(benchmark.time_sweep(), benchmark.time_upstream_sweep()) > 0


def test_check_gpu_reports_driver_without_cuda_build(mock_gpu, monkeypatch):
    mock_gpu(count=0)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("torch.version.cuda", None)
    result = checks._check_gpu()
    assert result.status == "note" and "torch has no CUDA" in result.detail
