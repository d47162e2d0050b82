"""Device selection and diagnostics. Apple's MPS backend is never used."""

import logging
import os
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from saltlib.progress import warn_once

logger = logging.getLogger(__name__)
_REINSTALL_HINT = "install a compatible build of torch (see docs/installation.md)"
_get_thread_pools = cache(ThreadpoolController)  # scanning the loaded libraries takes milliseconds


def get_device() -> torch.device:
    """Return the CUDA device if it is usable, and otherwise the CPU. An unusable GPU logs a warning."""
    problem = diagnose_gpu()
    if problem:
        warn_once(logger, f"Running on the CPU: {problem}.")
        return torch.device("cpu")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def diagnose_gpu() -> str | None:
    """Return why this machine's NVIDIA GPU is unusable, or None if it is usable or absent."""
    if not torch.cuda.is_available():
        if not torch.cuda.device_count():  # queries the driver, so it counts GPUs that fail to initialize
            return None
        return (
            f"this torch is built for CUDA {torch.version.cuda}, which the GPU's driver cannot start; "
            f"update the driver, or {_REINSTALL_HINT}"
        )
    architectures = [name for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    min_capability = min((int(name.removeprefix("sm_").rstrip("af")) for name in architectures), default=0)
    with warnings.catch_warnings(action="ignore"):  # torch reports the same problem in twenty lines
        gpu = torch.cuda.get_device_properties()
    capability = 10 * gpu.major + gpu.minor
    if capability < min_capability:
        return (
            f"the {gpu.name} is sm_{capability}, and this torch needs sm_{min_capability}; {_REINSTALL_HINT}"
        )
    return None


def diagnose_compiler(device: torch.device) -> str | None:
    """Return why `torch.compile` would fail on `device`, or None if its requirements are met."""
    is_cuda = device.type == "cuda"
    if is_cuda and not find_spec("triton"):
        return "Triton is not installed"
    if is_cuda and torch.cuda.get_device_capability(device) < (7, 0):
        return "Triton does not support this GPU"
    variable = "CC" if is_cuda else "CXX"
    compilers = ["gcc", "clang"] if is_cuda else ["g++", "clang++"]
    if not any(map(shutil.which, [os.environ[variable]] if variable in os.environ else compilers)):
        return f"there is no compiler; install {compilers[0]}, or set {variable}"
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return "Python.h is missing; install Python's headers, such as python3-dev"
    return None


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def describe_device() -> str:
    """Return "the CPU", or the GPU's name and memory."""
    if get_device().type == "cpu":
        return "the CPU"
    gpu = torch.cuda.get_device_properties()
    return f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GB)"


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`, without synchronizing with the GPU."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set torch's thread count within the block."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread. On busy cores, small operations stall waiting for the others."""
    with use_torch_threads(1), _get_thread_pools().limit(limits=1, user_api="blas"):
        yield
