"""The quick checks of the system. None of them uses the network."""

import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
import torch
from huggingface_hub import constants

from saltlib import devices
from saltlib.hub import is_downloaded
from saltlib.models.f5.settings import F5_MODELS, F5_REPOSITORY
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.shipped_files import EXTRAS, find_missing_modules
from saltlib.text import pronounce
from saltlib.text.pronunciation import ENGINES

MIN_DISK_GB = 3  # for the run directory, the corpus and the models
PAPER_DISK_GB = 25
MIN_MEMORY_GB = 8


class CheckResult(NamedTuple):
    name: str
    status: Literal["ok", "note", "FAULT"]  # a note limits what can run; a fault must be fixed
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<6} {self.name + ':':<16} {self.detail}"


def check_system() -> Iterator[CheckResult]:
    """Yield the results for Python, the G2P engines, the hardware, the extras and the downloaded models."""
    versions = f"{platform.python_version()} on {sys.platform}, torch {torch.__version__}"
    yield CheckResult("Python", "ok", versions)
    for engine in ENGINES:
        yield run_check(f"g2p {engine}", partial(_check_g2p, engine))
    yield _check_disk("disk for runs", Path.cwd())
    yield _check_disk("disk for models", Path(constants.HF_HUB_CACHE).absolute())
    yield _check_cpu()
    yield _check_gpu()
    yield _check_compiler()
    for extra in EXTRAS:
        if find_missing_modules(extra):
            yield CheckResult(f"extra {extra}", "note", f'not installed; pip install ".[{extra}]" adds it')
        else:
            yield CheckResult(f"extra {extra}", "ok", "installed")
    yield from _check_downloads()


def run_check(name: str, check: Callable[[], str]) -> CheckResult:
    """Return the result of `check`. Any exception becomes a failed result, so that later checks still run."""
    try:
        return CheckResult(name, "ok", check())
    except Exception as error:
        return CheckResult(name, "FAULT", f"{type(error).__name__}: {' '.join(str(error).split())[:500]}")


def _check_g2p(engine: str) -> str:
    return f"the analyzer loads, and 국물 is pronounced {pronounce('국물', engine)}"


def _check_disk(name: str, directory: Path) -> CheckResult:
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    free_gb = shutil.disk_usage(existing_directory).free / 1e9
    detail = f"{free_gb:.0f} GB free for {directory}"
    if free_gb < MIN_DISK_GB:
        remedy = f"free {MIN_DISK_GB} GB, or choose another with --out and HF_HOME"
        return CheckResult(name, "FAULT", f"{detail}; {remedy}")
    if free_gb < PAPER_DISK_GB:
        return CheckResult(name, "note", f"{detail}; the paper's profiles need about {PAPER_DISK_GB} GB")
    return CheckResult(name, "ok", detail)


def _check_cpu() -> CheckResult:
    memory_gb = psutil.virtual_memory().total / 1e9
    bfloat16 = "with" if devices.has_bfloat16(torch.device("cpu")) else "without"
    detail = f"{psutil.cpu_count()} cores {bfloat16} bfloat16, {memory_gb:.0f} GB of memory"
    if memory_gb < MIN_MEMORY_GB:
        return CheckResult("CPU", "note", f"{detail}; under {MIN_MEMORY_GB} GB, run with --set workers=1")
    return CheckResult("CPU", "ok", detail)


def _check_gpu() -> CheckResult:
    problem = devices.diagnose_gpu()
    if problem:
        return CheckResult("GPU", "FAULT", problem)
    if torch.cuda.is_available():
        return run_check("GPU", _check_cuda_kernel)
    if shutil.which("nvidia-smi") and not torch.version.cuda:
        detail = "there is an NVIDIA driver, but this torch has no CUDA; reinstall it (docs/installation.md)"
        return CheckResult("GPU", "note", detail)
    gpu = "Apple's GPU is not used" if torch.backends.mps.is_available() else "none"
    return CheckResult("GPU", "note", f"{gpu}, so profiles with needs_gpu, such as paper-1h, do not run here")


def _check_cuda_kernel() -> str:
    matrix = torch.randn(64, 64)
    torch.testing.assert_close((matrix.cuda() @ matrix.cuda()).cpu(), matrix @ matrix, atol=0.05, rtol=0)
    precision = "bfloat16" if devices.has_bfloat16(torch.device("cuda")) else "float32"
    gpus = f"{torch.cuda.device_count()} × {devices.describe_device()}"
    return f"{gpus}, CUDA {torch.version.cuda}; a kernel ran; F5-TTS trains in {precision}"


def _check_compiler() -> CheckResult:
    problem = devices.diagnose_compiler(devices.get_device())
    if problem:
        return CheckResult(
            "compilation", "note", f"{problem}. F5-TTS trains without it, more slowly on a GPU"
        )
    return CheckResult("compilation", "ok", "the requirements of torch.compile are installed")


def _check_downloads() -> Iterator[CheckResult]:
    sizes = ("tiny", "small", "large-v3-turbo", "large-v3")
    files = {f"whisper-{size}": (f"openai/whisper-{size}", "model.safetensors") for size in sizes}
    files |= {name: (F5_REPOSITORY, f"{name}/{file}") for name, (_, file) in F5_MODELS.items()}
    files["Vocos"] = (VocoderSettings(kind="vocos").weights, "pytorch_model.bin")
    downloaded = [name for name, source in files.items() if is_downloaded(*source)]
    yield CheckResult("downloaded", "ok", ", ".join(downloaded) or "no model yet")
    missing = ", ".join(name for name in files if name not in downloaded)
    if missing:
        yield CheckResult("not downloaded", "note", f"{missing}; a run fetches those that it needs")
