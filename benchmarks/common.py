"""Helpers shared by the benchmarks."""

import os
import platform
import time
from pathlib import Path

import torch

from saltlib.devices import describe_device

PROJECT = Path(__file__).parents[1]


def describe_hardware():
    """Return one line that names the CPU, the device and the torch version."""
    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.processor())
    cpu = f"{name}, {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}"
    return f"{cpu}; running on {describe_device()}; torch {torch.__version__}"


def time_call(function, *arguments, **options):
    """Return the function's result and its wall-clock seconds."""
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start_time
