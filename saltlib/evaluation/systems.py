"""Matching the audio directories of external TTS systems to the utterances of a corpus."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from saltlib.audio import SAMPLE_RATE, read_audio, write_audio
from saltlib.corpus.formats.entries import AUDIO_SUFFIX, AUDIO_WITHOUT_TEXT, match_audio_names
from saltlib.corpus.utterance import MIN_AUDIO_SECONDS, Corpus, IssueAction, Utterance
from saltlib.corpus.validation import measure_audio_files
from saltlib.errors import SaltError
from saltlib.evaluation.evaluate import AudioItem, AudioSet
from saltlib.files import compute_file_digest
from saltlib.paths import fold_name, is_hidden, match_disk_path
from saltlib.pipeline.cache import is_intact, write_artifact

logger = logging.getLogger(__name__)

MAX_SECONDS = 300
MAX_LOGGED_IDS = 5
MIN_PEAK_DBFS = -30  # audio that peaks outside this range is normalized
MAX_PEAK_DBFS = 6
Issue = tuple[str, str, str]  # id, problem, detail


@dataclass(frozen=True)
class SystemAudio:
    utterances: list[Utterance]  # those that at least one system has a file for
    paths: dict[str, dict[str, Path]]  # the usable audio, by system and utterance id
    recordings: list[Utterance]  # of the target speakers
    issues: pd.DataFrame  # system, id, problem, detail

    def to_audio_sets(self, silence_path: Path) -> list[AudioSet]:
        """Return a set for each system, in which `silence_path` is written to replace missing audio."""
        write_audio(silence_path, np.zeros(SAMPLE_RATE))
        by_speaker = defaultdict(list)
        for recording in self.recordings:
            by_speaker[recording.speaker].append(recording)
        audio_sets = [AudioSet({"arm": system, "seed": 0}, []) for system in self.paths]
        for index, utterance in enumerate(self.utterances):
            pool = by_speaker[utterance.speaker] or by_speaker[""]
            candidates = (pool[(index + offset) % len(pool)] for offset in (0, 1) if pool)
            reference = next((other.audio for other in candidates if other.id != utterance.id), None)
            for audio_set, paths in zip(audio_sets, self.paths.values(), strict=True):
                path = paths.get(utterance.id, silence_path)
                audio_set.items.append(AudioItem(utterance, path, reference, is_missing=path is silence_path))
        return audio_sets

    def select_stimuli(self, count: int) -> tuple[dict[str, dict[str, Path]], Path | None]:
        """Return the first `count` common utterances by system and id, and an unrated practice clip."""
        ids = [utterance.id for utterance in self.utterances]
        rated = [name for name in ids if all(name in paths for paths in self.paths.values())][:count]
        if not rated:
            raise SaltError(
                f"a listening test needs a sentence that all of {', '.join(self.paths)} have audio for"
            )
        if rated != ids[:count]:
            logger.warning("The listening test skips the sentences for which a system has no usable audio.")
        stimuli = {system: {name: paths[name] for name in rated} for system, paths in self.paths.items()}
        unrated = [path for paths in self.paths.values() for name, path in paths.items() if name not in rated]
        unrated += [recording.recording for recording in self.recordings if recording.id not in rated]
        return stimuli, unrated[-1] if unrated else None


def match_systems(
    corpus: Corpus, directories: Mapping[str, Path], recordings_directory: Path | None, cache_directory: Path
) -> SystemAudio:
    """Return each system's audio for the utterances of `corpus`, and log what does not match.

    Args:
        corpus: The reference texts.
        directories: By system name. Audio files are named after utterance ids, at any depth.
        recordings_directory: The target speaker's audio. By default, the corpus's recordings.
        cache_directory: Holds audio statistics and normalized copies, and is never searched for audio.
    """
    issues = [
        ("", issue.id or issue.source, issue.kind, issue.detail)
        for issue in corpus.issues
        # Audio without text is reported for each system's directory instead.
        if issue.action is IssueAction.EXCLUDED and issue.kind != AUDIO_WITHOUT_TEXT
    ]
    paths = {}
    system_files: set[Path] = set()
    attempted_ids: set[str] = set()
    for system, directory in directories.items():
        files = list_audio(directory, cache_directory)
        system_files.update(path.resolve() for path in files.values())
        matched, match_issues = _match_files(corpus, files, directory)
        attempted_ids.update(matched)
        paths[system], audio_issues = prepare_audio_files(matched, cache_directory)
        issues += [(system, *issue) for issue in match_issues + audio_issues]
    utterances = [utterance for utterance in corpus.utterances if utterance.id in attempted_ids]

    recordings = []
    if recordings_directory:
        files = list_audio(recordings_directory, cache_directory)
        names = match_audio_names(corpus.utterances, files)
        by_name = {names[utterance.id]: utterance for utterance in corpus.utterances if utterance.id in names}
        recordings = [
            replace(by_name.get(name, Utterance(name, "", name)), audio=files[name]) for name in files
        ]
    # A transcript beside the systems' directories resolves to their audio, which is not a recording.
    elif all(u.audio and u.audio.resolve() not in system_files for u in utterances):
        logger.info(f"Using the corpus's recordings as speaker references, such as {utterances[0].audio}.")
        recordings = utterances
    usable, audio_issues = prepare_audio_files({u.id: u.recording for u in recordings}, cache_directory)
    recordings = [replace(u, audio=usable[u.id]) for u in recordings if u.id in usable]
    issues += [
        ("", name, f"{problem} among the recordings", detail) for name, problem, detail in audio_issues
    ]

    table = pd.DataFrame(issues, columns=["system", "id", "problem", "detail"])
    for (system, problem), rows in table.groupby(["system", "problem"], sort=False):
        logger.warning(f"{system or corpus.name}: {problem}: {len(rows):,} ({summarize_ids(list(rows.id))})")
    if not any(paths.values()):
        raise SaltError(f"none of {', '.join(paths)} has usable audio for any sentence")
    logger.info(f"{len(utterances):,} of {len(corpus.utterances):,} sentences have a file from some system.")
    return SystemAudio(utterances, paths, recordings, table)


def prepare_audio_files(
    paths: Mapping[str, Path], cache_directory: Path
) -> tuple[dict[str, Path], list[Issue]]:
    """Return the usable `paths`, with normalized copies of those at extreme levels, and the issues."""
    usable = {}
    issues = []
    measurements = measure_audio_files(list(paths.values()), cache_directory)
    for (name, path), stats in zip(paths.items(), measurements, strict=True):
        if stats.error:
            issues.append((name, "unreadable clip", stats.error))
        elif stats.seconds < MIN_AUDIO_SECONDS:
            issues.append((name, "empty clip", str(path)))
        elif stats.seconds > MAX_SECONDS:
            issues.append((name, f"clip over {MAX_SECONDS} s", str(path)))
        elif stats.digest and MIN_PEAK_DBFS < stats.loudest_dbfs < -6:  # measured, and clearly in range
            usable[name] = path
        else:
            waveform = read_audio(path)
            peak = np.abs(waveform).max()
            if not np.isfinite(peak) or peak == 0:
                issues.append((name, "unreadable clip" if peak else "empty clip", f"its peak is {peak}"))
            elif MIN_PEAK_DBFS < 20 * np.log10(peak) < MAX_PEAK_DBFS:
                usable[name] = path
            else:
                issues.append((name, "level normalized", f"its peak is {20 * np.log10(peak):+.0f} dBFS"))
                usable[name] = cache_directory / "normalized" / f"{compute_file_digest(path)}.wav"
                if not is_intact(usable[name]):
                    with write_artifact(usable[name]) as temporary_path:
                        write_audio(temporary_path, waveform / peak / 2)
    return usable, issues


def list_audio(directory: Path, cache_directory: Path) -> dict[str, Path]:
    """Return the audio files at any depth of `directory`, by their relative POSIX path."""
    directory = match_disk_path(directory.expanduser())
    if not directory.is_dir():
        raise SaltError(f"there is no directory at {directory}")
    files = {}
    for path in sorted(directory.absolute().rglob("*")):
        name = unicodedata.normalize("NFC", path.relative_to(directory.absolute()).as_posix())
        is_ignored = any(map(is_hidden, name.split("/"))) or path.is_relative_to(cache_directory.absolute())
        if AUDIO_SUFFIX.search(name) and not is_ignored:
            files[name] = path
    if not files:
        raise SaltError(f"{directory} contains no audio in a supported format, such as WAV or FLAC")
    return files


def summarize_ids(ids: Sequence[str]) -> str:
    """Return the first few of `ids` for a message."""
    return ", ".join(ids[:MAX_LOGGED_IDS]) + (" and more" if len(ids) > MAX_LOGGED_IDS else "")


def _match_files(
    corpus: Corpus, files: dict[str, Path], directory: Path
) -> tuple[dict[str, Path], list[Issue]]:
    names = match_audio_names(corpus.utterances, files)
    if not names:
        raise SaltError(
            f"no audio in {directory} is named after a sentence: it has {next(iter(files))}, "
            f"and the sentences have ids such as {corpus.utterances[0].id}"
        )
    extra_names = sorted(files.keys() - names.values())
    stem_counts = Counter(fold_name(files[name].stem) for name in extra_names)
    issues = [
        (u.id, "missing clip", "several files have its name" if stem_counts[fold_name(u.id)] > 1 else "")
        for u in corpus.utterances
        if u.id not in names
    ]
    issues += [(files[name].name, "extra clip", str(files[name])) for name in extra_names]
    return {u.id: files[names[u.id]] for u in corpus.utterances if u.id in names}, issues
