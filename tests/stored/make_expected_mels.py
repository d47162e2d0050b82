"""Record the log mels of what a release synthesizes from its own stored checkpoints.

python make_expected_mels.py VERSION CHECKOUT    # 1 with commit 726fe51, or 2 with commit ee89c4e
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from saltlib.audio import compute_log_mel, read_audio

DIRECTORY = Path(__file__).absolute().parent
PROMPT = ["--prompt", "corpus/1/1_0000.wav", "--prompt-text", "나무 바다"]
OPTIONS = {
    "small": ["--checkpoint", "checkpoints/small.safetensors"],
    "tacotron2": ["--checkpoint", "checkpoints/tacotron2.safetensors"],
    "speech-tokens": ["--checkpoint", "checkpoints/speech-tokens.safetensors"],
    "f5": [
        "--checkpoint",
        "checkpoints/f5.safetensors",
        *PROMPT,
        "--set",
        "backbone.weights=f5/base.safetensors",
    ],
    "hifigan": [
        "--checkpoint",
        "checkpoints/small.safetensors",
        "--vocoder",
        "checkpoints/hifigan.safetensors",
    ],
}


def unpack_version(version, directory):
    """Unpack a version's archive. Version 2 shares the corpus and the F5-TTS weights of version 1."""
    shutil.unpack_archive(DIRECTORY / "version_1.zip", directory)
    if version == 2:
        for name in ("runs", "figures"):
            shutil.rmtree(directory / name)
        shutil.unpack_archive(DIRECTORY / "version_2.zip", directory)


def get_command(name):
    return ["say", "나무 바다.", "-o", "output.wav", *OPTIONS[name]]


if __name__ == "__main__":
    version = int(sys.argv[1])
    environment = os.environ | {"PYTHONPATH": sys.argv[2]}
    mels = {}
    with tempfile.TemporaryDirectory() as directory:
        unpack_version(version, Path(directory))
        for name in OPTIONS:
            command = [sys.executable, "-m", "saltlib", *get_command(name)]
            subprocess.run(command, cwd=directory, env=environment, check=True)
            mels[name] = compute_log_mel(read_audio(Path(directory, "output.wav"))).astype(np.float16)
    np.savez_compressed(DIRECTORY / f"version_{version}_mels.npz", **mels)
