"""Running a profile from Python, without a notebook."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from saltlib.experiment.counts import measure_counts
from saltlib.experiment.experiment import Experiment, open_experiment
from saltlib.experiment.profile import Profile, load_profile
from saltlib.experiment.selection import compute_validation_curve
from saltlib.pipeline.executor import is_main_process
from saltlib.settings import apply_overrides
from saltlib.stats.sentences import intervals
from saltlib.study import plots, reported
from saltlib.study.controls import measure_costs
from saltlib.study.html_report import write_study_report
from saltlib.study.loading import ExperimentResults, load_results
from saltlib.study.notebook import StudyContext, collect_counts, get_selected_rows
from saltlib.study.results import get_provenance
from saltlib.study.run_start import lock_run_directory, record_run_start, report_corpus_issues
from saltlib.study.scores import compute_scores
from saltlib.study.style import use_temporary_style


def run_profile(
    profile: str | Path | Mapping[str, Any],
    *,
    arm: str | None = None,
    seed: int | None = None,
    **settings: Any,
) -> ExperimentResults:
    """Train, sweep, test and score a profile, and write the main tables and figures of notebooks 03 to 05.

    The run directory gets a report.html.

    Args:
        profile: A name in params/, the path of a YAML file, or a mapping of settings.
        arm: Train, sweep and test only this arm, as one job of a cluster. It is not scored, and no figure is
            written. A later run of the whole profile reuses the work.
        seed: With `arm`, run only this seed.
        **settings: Overrides, such as `seeds=[0, 1]`, `training={"steps": 500}` or `out="first-look"`.
            `workers` defaults to 1 in a script; set it only under `if __name__ == "__main__":`.

    Returns:
        The tables, as `load_results` returns them.
    """
    settings = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    if arm:
        settings["workers"] = 1
    elif hasattr(sys.modules["__main__"], "__file__"):  # each worker would rerun an unguarded script
        settings.setdefault("workers", 1)
    if isinstance(profile, Mapping):
        resolved_profile = Profile.from_dict(apply_overrides(dict(profile), settings))
    else:
        resolved_profile = load_profile(profile, settings)
    if arm or seed is not None:
        return _run_arm(open_experiment(resolved_profile, arm, seed))
    with lock_run_directory(resolved_profile), use_temporary_style():
        experiment = open_experiment(resolved_profile)
        report_corpus_issues(experiment)
        record_run_start(experiment, experiment.data.split)
        study = StudyContext(experiment.profile, experiment, "run_profile")
        errors = collect_counts(study) if study.profile.from_counts else _save_measurements(study)
        study.save_rates(errors)
        study.save_differences(study.differences(errors))
        study.conclude()
        write_study_report(experiment)
    return load_results(experiment.figure_directory)


def _save_measurements(study: StudyContext) -> pd.DataFrame:
    """Run every stage, save its tables as the notebooks do, and return the test errors."""
    experiment = study.experiment
    report = study.report
    report.figure("training_loss", plots.loss_curves, training_loss=plots.smooth_losses(study.train()))
    if study.profile.checkpoint == "best":
        errors = experiment.evaluate_validation()
        curve = study.curve(errors)
        report.save(validation_cer=curve)
        report.figure(
            "cer_curve",
            plots.cer_curve,
            validation_bands=intervals(errors, ["arm", "step"], ["cer"]),
            chosen_checkpoints=get_selected_rows(experiment, curve),
            judge_floor=experiment.summarize_ground_truth(experiment.evaluate_ground_truth()),
        )
    scores = compute_scores(study)
    report.save(test_metrics=scores.summarize_runs(), recording_metrics=scores.summarize_recordings())
    report.save(test_errors=scores.arms.drop(columns=["text", "heard", "clip"]))
    if scores.names:
        report.figure("clip_scores", plots.clip_scores, clip_scores=scores.to_clip_table())
    if study.profile.paper_results:
        report.save(beside_the_paper=reported.join_paper_results(scores, study.profile.paper_results))
    return scores.arms


def _run_arm(experiment: Experiment) -> ExperimentResults:
    uses_counts = experiment.profile.checkpoint == "last"
    if is_main_process():
        report_corpus_issues(experiment)
    provenance = get_provenance(experiment)  # before measuring writes the counts
    errors = measure_counts(experiment) if uses_counts else experiment.train()
    if not is_main_process():
        return ExperimentResults(experiment.figure_directory)
    curve = pd.DataFrame()
    if uses_counts:
        measure_costs(experiment)
    else:
        curve = compute_validation_curve(experiment.evaluate_validation())
        errors = experiment.evaluate_test()
    test_metrics = experiment.summarize_runs(errors).assign(**provenance)
    return ExperimentResults(experiment.figure_directory, test_metrics, curve, errors)
