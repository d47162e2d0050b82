"""Runs jobs in parallel, with one worker for each GPU or core, under one progress bar."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from saltlib import user_code
from saltlib.errors import SaltError
from saltlib.pipeline.job import Job, ProgressCallback
from saltlib.pipeline.stage_versions import check_sources_unchanged
from saltlib.progress import create_progress_bar
from saltlib.settings import WorkerCount

WORKER_KILLED_MESSAGE = (
    "a worker was killed, perhaps for lack of memory; finished work is kept, "
    "so run again, with fewer `workers` if it recurs"
)
# Every worker needs these, they take seconds to import, and users do not edit them.
PRELOADED_MODULES = [
    "torch._dynamo",
    "accelerate",
    "whisper",
    "pandas",
    "scipy.stats",
    "huggingface_hub.file_download",
]
CUDA_HOST_BYTES = 10**9  # the host memory that CUDA's libraries add to a worker
# Set by `accelerate launch`. A worker that inherited them would wait to join the process group.
_LAUNCHER_VARIABLES = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
_progress_counter: Any = None  # in a worker, the counter that it shares with its parent


def is_main_process() -> bool:
    """Return whether this process writes and evaluates. Under `accelerate launch`, only rank 0 does."""
    return os.environ.get("RANK", "0") == "0"


def run_jobs(
    jobs: Sequence[Job], title: str, unit: str, threads: int, workers: WorkerCount, isolated: bool = False
) -> None:
    """Run the jobs that are not done.

    Args:
        title, unit: The labels of the progress bar.
        threads: The number of threads in each job.
        workers: The number of processes, by default what the machine fits. With 1, jobs run in this one.
            With `fit`, workers also share a GPU, as far as its memory allows.
        isolated: Whether each job runs alone, in a new process.
    """
    pending_jobs = [job for job in jobs if not job.is_done]
    if not pending_jobs:
        return
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        workers = 1  # the launcher has started the processes
    if not isinstance(workers, int):
        workers = _choose_worker_count(pending_jobs[0], threads, workers == "fit")
    workers = min(len(pending_jobs), workers)
    check_sources_unchanged()  # a new worker would load the edited code
    with create_progress_bar(
        desc=title,
        total=sum(job.size for job in jobs),
        initial=sum(job.completed_units for job in jobs),
        unit=unit,
        smoothing=0.1,
        disable=not is_main_process(),
    ) as bar:
        if isolated:
            for job in pending_jobs:
                _run_in_pool([job], threads, 1, bar)
        elif workers == 1:
            for job in pending_jobs:
                _run_job(job, threads, bar.update)
        else:
            _run_in_pool(pending_jobs, threads, workers, bar)


def prepare_workers() -> Any:
    """Return the multiprocessing context. On Linux, start a fork server that has the slow imports."""
    if sys.platform != "linux":  # macOS's libraries do not survive a fork
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(PRELOADED_MODULES)
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Limit torch and BLAS to `threads`, and report a CUDA out-of-memory error that no stage handled."""
    import torch

    from saltlib.devices import use_torch_threads

    try:
        with use_torch_threads(threads), threadpool_limits(threads, "blas"):
            yield
    except torch.OutOfMemoryError:
        raise SaltError("the GPU ran out of memory; free it or use fewer `workers`, and run again") from None


def list_visible_gpus() -> list[str]:
    """Return the ids of the usable GPUs, as CUDA_VISIBLE_DEVICES takes them."""
    import torch

    from saltlib.devices import get_device

    if get_device().type != "cuda":
        return []
    gpu_count = torch.cuda.device_count()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible_devices.split(",")[:gpu_count] if visible_devices else list(map(str, range(gpu_count)))


def _choose_worker_count(job: Job, threads: int, can_share_gpu: bool) -> int:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    gpu_count = len(list_visible_gpus())
    worker_bytes = job.estimate_memory_bytes() + (CUDA_HOST_BYTES if gpu_count else 0)
    host_limit = max(1, min(core_count // threads, psutil.virtual_memory().available // worker_bytes))
    gpu_bytes = job.estimate_gpu_memory_bytes()
    if not (gpu_count and can_share_gpu and gpu_bytes):
        return gpu_count or host_limit
    import torch

    free_bytes = min(torch.cuda.mem_get_info(index)[0] for index in range(gpu_count))
    return max(gpu_count, min(host_limit, gpu_count * (free_bytes // gpu_bytes)))


def _run_in_pool(jobs: Sequence[Job], threads: int, workers: int, bar: tqdm) -> None:
    gpus = list_visible_gpus()
    context: Any = multiprocessing.get_context("spawn") if gpus else prepare_workers()  # CUDA cannot fork
    worker_counter = context.Value("q", 0)
    progress_counter = context.Value("q", bar.n)
    worker_end, parent_end = context.Pipe(duplex=False)
    environment = {name: value for name, value in os.environ.items() if name not in _LAUNCHER_VARIABLES}
    arguments = (worker_counter, progress_counter, worker_end, gpus, environment, user_code.loaded_paths)
    with ProcessPoolExecutor(workers, context, _initialize_worker, arguments) as pool:
        try:
            futures = {pool.submit(_run_job, job, threads, _report_progress) for job in jobs}
            while futures:
                completed_futures, futures = wait(futures, timeout=1, return_when=FIRST_EXCEPTION)
                bar.update(progress_counter.value - bar.n)
                for future in completed_futures:
                    future.result()
        except BrokenProcessPool:
            raise SaltError(WORKER_KILLED_MESSAGE) from None
        except BaseException:
            parent_end.close()
            raise


def _initialize_worker(
    worker_counter: Any,
    progress_counter: Any,
    parent_pipe: Connection,
    gpus: list[str],
    environment: dict[str, str],
    user_modules: list[Path],
) -> None:
    global _progress_counter
    _progress_counter = progress_counter
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports Ctrl-C
    os.environ.clear()  # a forked worker has the environment from when the fork server started
    os.environ.update(environment)
    with worker_counter.get_lock():
        if gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[worker_counter.value % len(gpus)]
        worker_counter.value += 1
    for path in user_modules:
        user_code.load_module(path)

    def exit_with_parent() -> None:
        multiprocessing.connection.wait([parent_pipe])  # returns when the parent aborts or is killed
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _report_progress(unit_count: int) -> None:
    with _progress_counter.get_lock():
        _progress_counter.value += unit_count


def _run_job(job: Job, threads: int, on_progress: ProgressCallback) -> None:
    with limit_threads(threads):
        job.run(on_progress)
