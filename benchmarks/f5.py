"""F5-TTS training and a checkpoint sweep, against upstream f5-tts with the same LoRA, at full size.

    python benchmarks/f5.py [--frames 19200 --recordings 400 --sentences 50 --sampling-steps 32]

This is the benchmark of `saltlib doctor --gpu`, with each time split into matrix products and the rest. The
defaults are smaller on a CPU.
"""

import argparse
import contextlib
import dataclasses
import re
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from common import describe_hardware
from torch.profiler import ProfilerActivity, profile

from saltlib.devices import get_device, has_bfloat16
from saltlib.doctor.f5_benchmark import Workload, prepare_benchmark

HAS_GPU = get_device().type == "cuda"
# Kernels on a GPU, operators on a CPU. Attention and convolutions are matrix products too.
MATMUL_PATTERN = re.compile(
    r"gemm|nvjet|cutlass|xmma|flash|fmha|sdpa|conv|[wd]grad|::(add|b)?mm$", re.IGNORECASE
)
PROFILED_SAMPLING_STEPS = 1  # all 32 would be millions of events


def measure_matmul_seconds(benchmark, timer):
    profiler = profile(activities=[ProfilerActivity.CUDA if HAS_GPU else ProfilerActivity.CPU])
    benchmark.profiler = profiler
    timer()
    benchmark.profiler = contextlib.nullcontext()
    events = [event for event in profiler.key_averages() if MATMUL_PATTERN.search(event.key)]
    return (
        sum(event.self_device_time_total if HAS_GPU else event.self_cpu_time_total for event in events) / 1e6
    )


def main(directory, size):
    benchmark = prepare_benchmark(directory, size)
    bfloat16 = has_bfloat16(get_device())
    steps = {"saltlib": benchmark.time_step, "upstream, float32": partial(benchmark.time_upstream_step, "no")}
    sweeps = {"saltlib": benchmark.time_sweep, "upstream": benchmark.time_upstream_sweep}
    if bfloat16:
        steps["upstream, bfloat16"] = partial(benchmark.time_upstream_step, "bf16")
    if bfloat16 and not HAS_GPU:
        sweeps["upstream, bfloat16"] = partial(benchmark.time_upstream_sweep, torch.bfloat16)
    rows = [
        ("step", side, timer(), benchmark.to_step_seconds(measure_matmul_seconds(benchmark, timer)))
        for side, timer in steps.items()
    ]
    seconds = {side: timer() for side, timer in sweeps.items()}
    benchmark.workload = dataclasses.replace(size, sampling_steps=PROFILED_SAMPLING_STEPS)
    scale = size.sampling_steps / PROFILED_SAMPLING_STEPS
    rows += [
        ("sweep", side, seconds[side], scale * measure_matmul_seconds(benchmark, timer))
        for side, timer in sweeps.items()
    ]
    table = pd.DataFrame(rows, columns=["task", "side", "seconds", "products"])
    table["rest"] = table.seconds - table.products
    table["times saltlib's"] = table.seconds / table.groupby("task").seconds.transform("first")
    print(f"{describe_hardware()}\n{size}\n{table.to_string(index=False, float_format='%.3f')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = Workload() if HAS_GPU else Workload(frames=1200, recordings=8, sentences=2, sampling_steps=2)
    for name, value in vars(defaults).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=value)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Workload(**vars(parser.parse_args())))
