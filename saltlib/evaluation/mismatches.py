"""Finding the utterances of a corpus whose text does not match their recording."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from saltlib.corpus.utterance import Corpus, IssueAction, Utterance
from saltlib.errors import SaltError
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.evaluate import AudioItem, AudioSet, EvaluationSettings, evaluate_audio
from saltlib.evaluation.systems import prepare_audio_files, summarize_ids
from saltlib.settings import WorkerCount

logger = logging.getLogger(__name__)

MISMATCH_CER = 0.5  # an unrelated sentence has a CER near 1
MISMATCH = "text may not match its audio"
SAMPLE_SIZE = 12  # recordings that are checked first, to fail early


def flag_mismatches(
    corpus: Corpus, asr: ASRSettings, cache_directory: Path, workers: WorkerCount = None
) -> Corpus:
    """Return `corpus` with an issue for each recording whose CER exceeds 50%. No utterance is excluded."""
    mismatches = _find_mismatches(corpus.recorded, asr, cache_directory, workers)
    return _add_issues(corpus, mismatches, asr, IssueAction.KEPT)


def exclude_mismatches(
    corpus: Corpus, asr: ASRSettings, cache_directory: Path, workers: WorkerCount = None
) -> Corpus:
    """Return `corpus` without the recordings whose CER exceeds 50%, or raise if those are the majority."""
    checked = corpus.recorded[:: max(1, len(corpus.recorded) // SAMPLE_SIZE)]
    mismatches = _find_mismatches(checked, asr, cache_directory, workers)
    if len(mismatches) < 0.8 * len(checked):  # the sample does not settle it
        checked = corpus.recorded
        mismatches = _find_mismatches(checked, asr, cache_directory, workers)
    ids = summarize_ids(list(mismatches))
    if len(mismatches) > len(checked) / 2:
        raise SaltError(
            f"{len(mismatches):,} of {len(checked):,} checked recordings of {corpus.name} do not match their "
            f"text ({ids}); check that the rows are not shifted, or list them with `saltlib check --listen`"
        )
    if mismatches:
        logger.warning(f"Excluding {len(mismatches):,} recordings that do not match their text: {ids}.")
    utterances = [
        replace(utterance, audio=None, listed_seconds=None) if utterance.id in mismatches else utterance
        for utterance in corpus.utterances
    ]
    return replace(_add_issues(corpus, mismatches, asr, IssueAction.TEXT_ONLY), utterances=utterances)


def _find_mismatches(
    utterances: Sequence[Utterance], asr: ASRSettings, cache_directory: Path, workers: WorkerCount
) -> dict[str, float]:
    """Return the CER of each mismatched utterance, by id."""
    originals = {utterance.id: utterance.recording for utterance in utterances}
    paths = originals | prepare_audio_files(originals, cache_directory)[0]
    audio_set = AudioSet({}, [AudioItem(utterance, paths[utterance.id]) for utterance in utterances])
    settings = EvaluationSettings(asr, workers=workers)
    table = evaluate_audio([audio_set], settings, cache_directory, "Checking text against audio")
    rates = {row.id: row.character_edits / row.characters for row in table.itertuples()}
    return {name: rate for name, rate in rates.items() if rate > MISMATCH_CER}


def _add_issues(corpus: Corpus, rates: dict[str, float], asr: ASRSettings, action: IssueAction) -> Corpus:
    issues = [
        utterance.report_issue(MISMATCH, f"{asr.label} gives a CER of {rates[utterance.id]:.0%}", action)
        for utterance in corpus.utterances
        if utterance.id in rates
    ]
    notes = (*corpus.notes, f"{asr.label} transcribed every recording")
    return replace(corpus, notes=notes, issues=(*corpus.issues, *issues))
