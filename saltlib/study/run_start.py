"""The first steps of a run, with or without notebooks. Importing them does not import Jupyter."""

import logging
from contextlib import AbstractContextManager

from filelock import FileLock, Timeout

from saltlib.corpus.splits import Split
from saltlib.corpus.utterance import IssueAction, list_speakers
from saltlib.corpus.validation import tabulate_issues
from saltlib.errors import SaltError
from saltlib.experiment.experiment import Experiment
from saltlib.experiment.profile import Profile
from saltlib.experiment.record import describe_run
from saltlib.files import write_bytes, write_json
from saltlib.study.html_report import REPORT_FILENAME
from saltlib.study.results import open_results
from saltlib.tables import to_csv_bytes

logger = logging.getLogger(__name__)


def record_run_start(experiment: Experiment, split: Split | None) -> None:
    """Claim the results directory and write run.json, so that both describe this run even if it fails."""
    outputs = [
        path
        for pattern in ("notebooks/*.ipynb", REPORT_FILENAME)
        for path in experiment.run_directory.glob(pattern)
    ]
    open_results(experiment).claim(outputs)
    write_json(experiment.run_directory / "run.json", describe_run(experiment.data, split))


def lock_run_directory(profile: Profile) -> AbstractContextManager[object]:
    """Return the acquired lock of the profile's run directory, or raise if another process holds it."""
    profile.run_directory.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(profile.run_directory / ".lock").acquire(blocking=False)
    except Timeout:
        message = f"another run is using {profile.run_directory}; wait for it, or choose another --out"
        raise SaltError(message) from None


def report_corpus_issues(experiment: Experiment) -> None:
    """Log each corpus's summary and save its issues. Call it before the split, which exclusions can break."""
    data = experiment.data
    corpora = {"": data.corpus} | {f"_{arm}": corpus for arm, corpus in data.arm_corpora.items()}
    for suffix, corpus in corpora.items():
        logger.info(corpus.describe())
        path = experiment.run_directory / f"corpus_faults{suffix}.csv"
        write_bytes(path, to_csv_bytes(tabulate_issues(corpus)))
        if any(issue.action is not IssueAction.KEPT for issue in corpus.issues):
            logger.info(f"They are listed in {path}")
    if len(list_speakers(data.corpus.recorded)) > 1:
        logger.info(f"Held-out sentences are read as {data.speaker}")
