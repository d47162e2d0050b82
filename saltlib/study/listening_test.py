"""The listening test of a finished experiment, and the analysis of its responses."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from saltlib.errors import SaltError
from saltlib.listening.analysis import Analysis, analyze_ratings
from saltlib.listening.build import ListeningTest, build_test
from saltlib.listening.ratings import filter_tables, read_ratings, read_test_id
from saltlib.listening.responses import AnswerKey
from saltlib.paths import is_hidden
from saltlib.study.notebook import StudyContext
from saltlib.study.scores import compute_scores

RECORDINGS = "recordings"


def build_listening_test(study: StudyContext) -> ListeningTest:
    """Return a test of the recordings and of each arm's first seed, on the first test sentences."""
    settings = study.profile.metrics
    if any(arm.name == RECORDINGS for arm in study.profile.arms):
        raise SaltError(f"the arm name {RECORDINGS!r} is reserved in a listening test; rename the arm")
    study.test_errors()  # synthesizes any missing audio
    test_audio = study.experiment.list_test_audio()
    excluded_ids = study.experiment.data.near_duplicate_ids
    # With several test parts, every arm has the same seeds, and so the first run's part.
    test_part = [utterance for utterance in test_audio[0].utterances if utterance.id not in excluded_ids]
    utterances = test_part[: settings.rated_sentences]
    is_recorded = all(item.audio and item.speaker == study.speaker for item in utterances)
    recordings = utterances if is_recorded else study.split.reference[: len(utterances)]
    systems = {RECORDINGS: {item.id: item.recording for item in recordings}}
    for job in test_audio:
        if job.spec.is_first_seed:
            systems[job.spec.name] = {item.id: job.get_audio_path(item.id) for item in utterances}
    parent_directory = study.experiment.run_directory / "listening"
    return build_test(systems, study.split.train[0].recording, parent_directory, settings.seed)


def describe_test(study: StudyContext, test: ListeningTest) -> str:
    """Return the size of `test`, and the paths of its page, key and responses."""
    clips = AnswerKey.read(test.key).clips.values()
    systems = ", ".join(dict.fromkeys(clip.system for clip in clips))
    directory = test.directory.relative_to(study.experiment.run_directory.parents[1])
    return (
        f"{len(clips)} clips of {systems}: about {test.estimate_minutes()} minutes a listener.\n"
        f"Zip or host:      {directory / test.page.name}\n"
        f"Keep private:     {directory / test.key.name}\n"
        f"Put responses in: {directory / test.ratings.name}\n"
        f"For consent text, write {directory.parent / test.consent.name} and build the test again."
    )


def analyze_responses(study: StudyContext, test: ListeningTest) -> Analysis | None:
    """Return the analysis of `metrics.ratings`, or else of the run's responses; None if there are none.

    Tests of different audio are not pooled. If `test` has no responses, the latest test with any is used.
    """
    settings = study.profile.metrics
    current_id = test.directory.name
    notes: list[str] = []
    if settings.ratings:
        paths = [study.experiment.data.root / Path(settings.ratings).expanduser()]
    else:
        paths_by_test = _group_responses_by_test(test.directory.parent, settings.rating_columns)
        ignored_paths = paths_by_test.pop(None, [])
        if not paths_by_test:
            return None
        selected_id = current_id if current_id in paths_by_test else list(paths_by_test)[-1]
        paths = filter_tables(paths_by_test.pop(selected_id) + ignored_paths, notes)
        for test_id, other_paths in paths_by_test.items():
            names = ", ".join(str(path.relative_to(study.experiment.run_directory)) for path in other_paths)
            notes.append(f"responses to the other audio of {test_id} are left to `saltlib mos`: {names}")
    ratings = read_ratings(paths, test.key, settings.rating_columns)
    stale_ids = sorted(set(ratings.test_ids if settings.ratings else [selected_id]) - {current_id})
    if stale_ids:
        notes.append(f"these are responses to {', '.join(stale_ids)}; the run's audio has changed since")
    analysis = analyze_ratings(ratings)
    return replace(analysis, notes=analysis.notes + notes, is_stale=bool(stale_ids))


def _group_responses_by_test(parent_directory: Path, columns: dict[str, str]) -> dict[Any, list[Path]]:
    """Return files by test id, oldest first, and those without ratings under None."""
    paths = [path for path in parent_directory.glob("*/ratings/[!.]*") if not is_hidden(path.name)]
    paths_by_test = defaultdict(list)
    for path in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path)):
        paths_by_test[read_test_id(path, path.parents[1].name, columns)].append(path)
    return dict(paths_by_test)


def join_objective_metrics(study: StudyContext, analysis: Analysis) -> pd.DataFrame:
    """Return the MOS of this run's systems, with their CER and predicted MOS on the whole test set."""
    if analysis.is_stale:
        return pd.DataFrame()
    scores = compute_scores(study)
    arms = scores.summarize_runs().drop_duplicates("arm").rename(columns={"arm": "system"})
    metrics = pd.concat([scores.summarize_recordings().head(1).assign(system=RECORDINGS), arms])
    columns = ["system", "cer", *dict.fromkeys(study.profile.metrics.quality)]
    return analysis.mos[["system", "mos", "low", "high"]].merge(metrics[columns])


def format_caption(study: StudyContext, analysis: Analysis, run_caption: str) -> str:
    """Return the caption of `analysis`. It includes `run_caption` only if this run's audio was rated."""
    if analysis.is_stale:
        return f"{analysis.counts} · of this run's EARLIER audio, which has since changed"
    is_from_run = set(analysis.mos.system) <= {RECORDINGS, *(arm.name for arm in study.profile.arms)}
    return f"{analysis.counts} · {run_caption if is_from_run else 'not all are from this run'}"
