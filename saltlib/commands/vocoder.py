"""Train a HiFi-GAN and compare it with Griffin-Lim."""

import argparse

from saltlib.commands.arguments import add_profile_arguments, parse_overrides


def add_arguments(command: argparse.ArgumentParser) -> None:
    add_profile_arguments(command, "params/vocoders/")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.experiment.profile import read_settings
    from saltlib.paths import project_root
    from saltlib.shipped_files import find_profile, require_extra

    require_extra("tacotron2")
    from saltlib.companions.hifigan.training import VocoderProfile, run_vocoder

    path = find_profile(arguments.profile, project_root(), "params/vocoders")
    profile = VocoderProfile.from_dict(read_settings(path, parse_overrides(arguments)))
    outputs = run_vocoder(profile)
    if outputs:
        table, weights = outputs
        print(table.to_csv(index=False, float_format="%.4g"), end="")
        print(
            f"Figures: {profile.figure_directory}\nTo use it: vocoder: {{kind: hifigan, weights: {weights}}}"
        )
