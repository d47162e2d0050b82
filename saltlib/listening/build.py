"""Builds a listening test: a static web page with anonymous, loudness-matched audio, and its answer key."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyloudnorm
from scipy.signal.windows import tukey

from saltlib import migrations
from saltlib.audio import SAMPLE_RATE, audio_seconds, read_audio, write_audio
from saltlib.errors import SaltError
from saltlib.files import compute_digest, compute_file_digest, derive_seed, read_text, write_json
from saltlib.listening.responses import (
    KEY_FILENAME,
    KEY_FORMAT,
    MAX_HEADPHONE_ERRORS,
    MIN_HEADPHONE_CORRECT,
    AnswerKey,
    RatedClip,
)

logger = logging.getLogger(__name__)

PAGE_FILES = ("index.html", "style.css", "messages.js", "words.js", "page.js")
ITEM_ID_VERSION = 1  # hashed into the ids of tests and items
HEADPHONE_TRIALS = 6
ATTENTION_CHECKS = 3
PRACTICE_BEEPS = 2
RESPONSE_SECONDS = 3
SETUP_SECONDS = 120
TARGET_LUFS = -26
MAX_PEAK = 0.98
HUGGINS_HERTZ = 600
HUGGINS_RELATIVE_WIDTH = 0.06


@dataclass(frozen=True)
class ListeningTest:
    """The paths of a built test."""

    directory: Path

    @property
    def page(self) -> Path:
        """The directory to give to listeners."""
        return self.directory / "page"

    @property
    def key(self) -> Path:
        """The answer key's file."""
        return self.directory / KEY_FILENAME

    @property
    def ratings(self) -> Path:
        """The directory for listeners' responses."""
        return self.directory / "ratings"

    @property
    def consent(self) -> Path:
        """The optional plain text for the welcome screen, shared by all tests in the parent directory."""
        return self.directory.parent / "consent.txt"

    def estimate_minutes(self) -> int:
        """Return the time that one listener needs."""
        seconds = sum(audio_seconds(path) + RESPONSE_SECONDS for path in self.page.glob("audio/*.wav"))
        return round((seconds + SETUP_SECONDS) / 60)


def build_test(
    systems: Mapping[str, Mapping[str, Path]],
    practice_path: Path | None,
    parent_directory: Path,
    seed: int = 0,
) -> ListeningTest:
    """Build a test in a subdirectory of `parent_directory`, and return its paths.

    The subdirectory is named by a hash of the audio and `seed`, so other audio never overwrites a key in use.
    Building it again restores missing files, and updates the consent text.

    Args:
        systems: For each system name, the audio path of each utterance id.
        practice_path: The audio of the unrecorded practice rating, which is omitted if this is None or rated.
    """
    if not systems or not all(systems.values()):
        raise SaltError("a listening test needs at least one system, and audio from each")
    clips = [(system, *entry) for system, paths in systems.items() for entry in paths.items()]
    # Listeners never get the original files, so they cannot derive the secret or the item ids.
    digests = [(system, utterance, compute_file_digest(path)) for system, utterance, path in clips]
    practice_digest = compute_file_digest(practice_path) if practice_path else None
    secret = [ITEM_ID_VERSION, seed, practice_digest, digests]
    test = ListeningTest(parent_directory / f"test-{compute_digest(secret)}")
    rng = np.random.default_rng(derive_seed("sounds", secret))
    waveforms: dict[str, np.ndarray] = {}

    def add_item(waveform: np.ndarray) -> str:
        item_id = f"c{compute_digest(len(waveforms), secret)}"  # the prefix keeps it text in a spreadsheet
        waveforms[item_id] = waveform
        return item_id

    rated = {
        add_item(read_audio(path)): RatedClip(system=system, utterance=utterance)
        for system, utterance, path in clips
    }
    speech = list(waveforms.values())
    attention = {
        add_item(create_attention_check(speech[rng.integers(len(speech))], beep_count)): beep_count
        for beep_count in rng.permutation([1, 2, 3, 4, 5])[:ATTENTION_CHECKS].tolist()
    }
    targets = np.resize([1, 2, 3], HEADPHONE_TRIALS).tolist()
    headphones = {add_item(create_huggins_trial(target, rng)): target for target in targets}
    practice = read_audio(practice_path) if practice_path else speech[0]
    practice_answers: dict[str, int | None] = {}
    if not any(np.array_equal(practice, waveform) for waveform in speech):
        practice_answers[add_item(practice)] = None
    practice_answers[add_item(create_attention_check(practice, PRACTICE_BEEPS))] = PRACTICE_BEEPS

    item_ids = sorted(waveforms)  # so that neither file times nor zip order group the files by system
    normalized = normalize_loudness([waveforms[item_id] for item_id in item_ids])
    for item_id, waveform in zip(item_ids, normalized, strict=True):
        write_audio(test.page / "audio" / f"{item_id}.wav", waveform)
    backup_directory = migrations.move_legacy_page_files(test.page)
    if backup_directory:
        logger.warning(f"Updated {test.page}; an earlier release's page files are in {backup_directory}.")
    for name in PAGE_FILES:
        if not (test.page / name).exists():  # preserve the user's edits
            (test.page / name).write_bytes(files("saltlib.listening").joinpath("page", name).read_bytes())
    config = {
        "format": KEY_FORMAT,
        "id": test.directory.name,
        "practice": practice_answers,
        "headphones": headphones,
        "maxHeadphoneErrors": MAX_HEADPHONE_ERRORS,
        "minHeadphoneCorrect": MIN_HEADPHONE_CORRECT,
        "trials": sorted([*rated, *attention]),
        "seconds": {item_id: round(len(waveforms[item_id]) / SAMPLE_RATE, 3) for item_id in item_ids},
        "minutes": test.estimate_minutes(),
        "consent": read_text(test.consent) if test.consent.exists() else "",
    }
    (test.page / "test.js").write_text(f"const TEST = {json.dumps(config, indent=1)};\n", "utf-8")
    test.ratings.mkdir(exist_ok=True)
    audio = {system: compute_digest(sorted(row for row in digests if row[0] == system)) for system in systems}
    key = AnswerKey(
        format=KEY_FORMAT,
        test=test.directory.name,
        clips=rated,
        attention=attention,
        headphones=headphones,
        audio=audio,
    )
    if not test.key.exists():
        write_json(test.key, key.model_dump())
    return test


def normalize_loudness(waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return `waveforms` at `TARGET_LUFS` (ITU-R BS.1770), or all equally lower if one would clip."""
    scaled = [waveform * _compute_gain(waveform) for waveform in waveforms]
    peak = max(np.abs(waveform).max(initial=MAX_PEAK) for waveform in scaled)
    return [waveform * (MAX_PEAK / peak) for waveform in scaled]


def _compute_gain(waveform: np.ndarray) -> float:
    if not waveform.any():
        return 1
    peak = float(np.abs(waveform).max())
    # The meter needs 0.4 s of audio, and gates out quiet blocks.
    tiled = np.resize(waveform / peak, (max(len(waveform), SAMPLE_RATE // 2), *waveform.shape[1:]))
    loudness = pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(tiled)
    return 10 ** ((TARGET_LUFS - loudness) / 20) / peak


def create_huggins_trial(target: int, rng: np.random.Generator) -> np.ndarray:
    """Return three stereo noise bursts, of which number `target` holds a Huggins pitch.

    A narrow band is inverted in one channel, so the tone is audible only on headphones (Milne et al., 2020).
    """
    frequencies = np.fft.rfftfreq(SAMPLE_RATE, 1 / SAMPLE_RATE)
    is_in_band = abs(frequencies / HUGGINS_HERTZ - 1) <= HUGGINS_RELATIVE_WIDTH
    segments = []
    for interval in (1, 2, 3):
        left = rng.normal(0, 0.1, SAMPLE_RATE)
        right = np.fft.irfft(np.fft.rfft(left) * np.where(is_in_band & (interval == target), -1, 1))
        segments.append(np.stack([left, right], 1) * tukey(SAMPLE_RATE, 0.04)[:, None])
        segments.append(np.zeros((SAMPLE_RATE // 2, 2)))
    return np.concatenate(segments[:-1])


def create_attention_check(speech: np.ndarray, beep_count: int) -> np.ndarray:
    """Return the start of `speech` followed by `beep_count` beeps, which is the expected answer."""
    prefix = speech[: min(len(speech) // 2, 3 * SAMPLE_RATE // 2)]
    time = np.arange(SAMPLE_RATE // 6) / SAMPLE_RATE
    beep = max(1.5 * speech.std(), 1e-3) * np.sin(2 * np.pi * 660 * time) * tukey(len(time), 0.2)
    silence = np.zeros(SAMPLE_RATE // 3)
    return np.concatenate([prefix * tukey(len(prefix), 0.05), *[silence, beep] * beep_count, silence])
