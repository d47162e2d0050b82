"""Check what this machine can run, and how to fix the rest."""

import argparse

from saltlib.errors import SaltError


def add_arguments(command: argparse.ArgumentParser) -> None:
    note = "also try every model on the GPU, and time F5-TTS; takes minutes, and needs no download"
    command.add_argument("--gpu", action="store_true", help=note)


def run(arguments: argparse.Namespace) -> None:
    from saltlib.doctor.checks import check_system

    check_groups = [check_system]
    if arguments.gpu:
        from saltlib.doctor.model_checks import check_gpu_models

        check_groups.append(check_gpu_models)
    failures = []
    for run_checks in check_groups:
        for result in run_checks():
            print(result, flush=True)
            if result.status == "FAULT":
                failures.append(result.name)
    if failures:
        raise SaltError(f"these checks failed: {', '.join(failures)}")
