"""Write an F5-TTS checkpoint as weights that upstream f5-tts loads."""

import argparse
from pathlib import Path

from saltlib.commands.arguments import add_set_argument, parse_overrides
from saltlib.errors import SaltError


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("checkpoint", type=Path)
    command.add_argument("directory", type=Path, help="receives model.safetensors and vocab.txt")
    add_set_argument(command, "backbone.weights=FILE")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.synthesis.synthesizer import Synthesizer

    if any(arguments.directory.joinpath(name).exists() for name in ("model.safetensors", "vocab.txt")):
        raise SaltError(f"{arguments.directory} already holds a model; choose another directory")
    Synthesizer(arguments.checkpoint, parse_overrides(arguments)).export(
        arguments.directory / "model.safetensors"
    )
