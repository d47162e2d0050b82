"""Run a profile's notebooks and write its figures."""

import argparse
from pathlib import Path

from saltlib.commands.arguments import add_profile_arguments, parse_overrides
from saltlib.errors import SaltError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_profile_arguments(parser, "params/")
    parser.add_argument("--arm", help="train, sweep and test only this arm, without the notebooks")
    parser.add_argument("--seed", type=int, help="with --arm, only this seed")
    parser.add_argument("--from-counts", action="store_true", help="load stored counts instead of measuring")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.experiment.profile import load_profile
    from saltlib.paths import project_root
    from saltlib.shipped_files import get_notebook_requirements

    overrides = parse_overrides(arguments) | ({"from_counts": True} if arguments.from_counts else {})
    profile = load_profile(arguments.profile, overrides)  # validated before the slow imports below
    if arguments.arm:
        from saltlib.study.api import run_profile
        from saltlib.tables import to_csv_text

        results = run_profile(profile.model_dump(exclude_unset=True), arm=arguments.arm, seed=arguments.seed)
        if len(results.test_metrics):  # under `accelerate launch`, only rank 0 has results
            print(to_csv_text(results.test_metrics), end="")
    elif arguments.seed is not None:
        raise SaltError("--seed goes with --arm; to change the profile's seeds, use --set seeds=[...]")
    elif profile.from_counts and "counts" not in get_notebook_requirements(profile.notebooks, project_root()):
        # These notebooks always measure.
        from saltlib.study.api import run_profile

        run_profile(profile.model_dump(exclude_unset=True), workers=profile.workers)
        _print_summary(profile.figure_directory, profile.run_directory)
    else:
        from saltlib.study.runner import run_notebooks

        run_notebooks(profile)
        _print_summary(profile.figure_directory, profile.run_directory)
        print(f"Notebooks, checkpoints and audio: {profile.run_directory}")
        if profile.estimate_for:
            from saltlib.experiment.experiment import open_experiment
            from saltlib.study.controls import estimate_requirements

            estimates = estimate_requirements(open_experiment(profile))
            print("Extrapolated from this run, for all arms in turn on one device:")
            print(estimates.to_string(index=False, float_format="{:.1f}".format))


def _print_summary(directory: Path, run_directory: Path) -> None:
    """Print each arm's test error rates, and where the figures and the report are."""
    from saltlib.study.html_report import REPORT_FILENAME
    from saltlib.study.results import ResultsDirectory

    results = ResultsDirectory(directory)
    record = results.read_contents()["tables"].get("test_intervals.csv")
    if record:
        rates = results.read_table("test_intervals.csv")
        rates["95% interval"] = [f"{row.cer_low:.1%} to {row.cer_high:.1%}" for row in rates.itertuples()]
        rates = rates.astype({"cer": float, "wer": float}).rename(columns={"cer": "CER", "wer": "WER"})
        print(f"Test error rates on {rates.sentences.max()} sentences ({record.get('source', 'measured')}):")
        table = rates[["arm", "CER", "95% interval", "WER", "seeds"]]
        print(table.to_string(index=False, float_format="{:.1%}".format))
    if (directory / "cer_curve.png").exists():
        print(f"CER curve: {directory / 'cer_curve.png'}")
    print(f"Figures and tables: {directory}")
    print(f"Report: {run_directory / REPORT_FILENAME}")
