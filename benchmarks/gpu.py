"""Time real-1h's training and synthesis, or the whole of paper-pilot on random full-size weights.

    python benchmarks/gpu.py real-1h [--set KEY=VALUE ...]
    python benchmarks/gpu.py paper-pilot [--set KEY=VALUE ...]

The pilot's weights go to a temporary hub cache, so nothing is downloaded. Distill-MOS replaces UTMOSv2.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import describe_hardware, time_call

from saltlib.commands.arguments import add_profile_arguments, parse_overrides
from saltlib.devices import get_device
from saltlib.doctor.random_weights import FULL_SIZE, write_f5, write_vocos
from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.experiment.training import train_runs
from saltlib.hub import PINNED_REVISIONS
from saltlib.pipeline.executor import run_jobs


def create_snapshot(cache_directory, repository):
    """Return the empty directory in which the hub client looks for the files of `repository`."""
    revision = PINNED_REVISIONS.get(repository, "0" * 40)
    directory = cache_directory / f"models--{repository.replace('/', '--')}"
    (directory / "snapshots" / revision).mkdir(parents=True)
    (directory / "refs").mkdir()
    (directory / "refs/main").write_text(revision)
    return directory / "snapshots" / revision


def write_pilot_weights(cache_directory):
    import transformers

    write_f5(
        create_snapshot(cache_directory, "SWivid/F5-TTS") / "F5TTS_Base/model_1200000.safetensors", FULL_SIZE
    )
    write_vocos(create_snapshot(cache_directory, "charactr/vocos-mel-24khz"), dim=512, layers=8)
    for suffix, architecture in {"": transformers.WavLMModel, "-sv": transformers.WavLMForXVector}.items():
        directory = create_snapshot(cache_directory, f"microsoft/wavlm-base-plus{suffix}")
        model = architecture(transformers.WavLMConfig())
        model.config.save_pretrained(directory)
        transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
        torch.save(model.state_dict(), directory / "pytorch_model.bin")
    sizes = {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}
    options = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(vocab_size=51_866, num_mel_bins=128, d_model=1280, **options)
    with get_device():
        model = transformers.WhisperForConditionalGeneration(config).half()
    model.save_pretrained(create_snapshot(cache_directory, "openai/whisper-large-v3"))


def time_pilot(directory):
    write_pilot_weights(directory / "hub")
    torch.cuda.empty_cache()
    command = [sys.executable, Path(__file__).with_name("study.py"), *sys.argv[1:], "--out", directory]
    environment = os.environ | {"HF_HUB_CACHE": str(directory / "hub"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([*command, "--set", "metrics.quality=[distillmos]"], env=environment, check=True)


def time_stages(profile):
    experiment = open_experiment(profile)
    _, seconds = time_call(train_runs, experiment.runs, profile)
    print(f"Training {len(experiment.runs)} runs: {seconds:.0f} s")
    jobs = experiment.list_test_audio()
    _, seconds = time_call(run_jobs, jobs, "Synthesizing", "clip", profile.threads, profile.workers)
    print(f"Synthesizing {sum(job.size for job in jobs)} clips: {seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_profile_arguments(parser, "params/")
    arguments = parser.parse_args()
    print(describe_hardware())
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.profile == "paper-pilot":
            time_pilot(Path(temporary))
        else:
            time_stages(load_profile(arguments.profile, {"out": temporary} | parse_overrides(arguments)))
