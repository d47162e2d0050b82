import os
import signal
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from saltlib import SaltError
from saltlib.pipeline import executor
from saltlib.pipeline.executor import run_jobs
from saltlib.pipeline.job import Job

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class FileJob(Job):
    """Writes WORLD_SIZE to its file, unless the file's name asks for a failure."""

    path: Path
    size = 1

    @property
    def output(self):
        return self.path

    def estimate_memory_bytes(self):
        return 1

    def run(self, on_progress):
        import torch

        if self.path.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.path.name == "memory":
            raise torch.OutOfMemoryError("simulated")
        self.path.write_text(os.environ.get("WORLD_SIZE", "unset"))


@pytest.fixture(autouse=True)
def importable_tests(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])  # a worker imports this module


@pytest.mark.parametrize(
    ("name", "isolated", "message"),
    [("killed", True, "a worker was killed"), ("memory", False, "GPU ran out")],
)
def test_run_jobs_keeps_output_of_jobs_before_failure(tmp_path, name, isolated, message):
    with pytest.raises(SaltError, match=message):
        run_jobs([FileJob(tmp_path / "first"), FileJob(tmp_path / name)], "Jobs", "job", 1, 1, isolated)
    assert (tmp_path / "first").exists()


def test_worker_does_not_inherit_launcher_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    run_jobs([FileJob(tmp_path / "output")], "Jobs", "job", 1, 1, isolated=True)
    assert (tmp_path / "output").read_text() == "unset"


@pytest.mark.parametrize(
    ("workers", "job_gigabytes", "expected"),
    [(None, 2, 2), ("fit", None, 2), ("fit", 2, 10), ("fit", 0.1, 16), ("fit", 50, 2), (3, 2, 3)],
)
def test_workers_share_gpus_only_on_request(workers, job_gigabytes, expected, tmp_path, monkeypatch):
    worker_counts = []
    monkeypatch.setattr(executor, "list_visible_gpus", lambda: ["0", "1"])
    monkeypatch.setattr(
        executor, "_run_in_pool", lambda jobs, threads, count, bar: worker_counts.append(count)
    )
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**11))
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda index: (11 * 10**9, 16 * 10**9))
    job_bytes = job_gigabytes and int(job_gigabytes * 10**9)
    monkeypatch.setattr(FileJob, "estimate_gpu_memory_bytes", lambda job: job_bytes)
    run_jobs([FileJob(tmp_path / str(index)) for index in range(20)], "", "job", 1, workers)
    assert worker_counts == [expected]
