"""The published corpora KSS, EmotionTTS and CV3-Eval: local copies, one-time downloads and attribution."""

import hashlib
import logging
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock, Timeout
from tqdm import tqdm

from saltlib.corpus.utterance import Corpus, Credit, Utterance
from saltlib.errors import SaltError
from saltlib.files import read_json_or_none, read_text, write_bytes, write_json

logger = logging.getLogger(__name__)

RECEIPT_FORMAT = 1
TIMEOUT_SECONDS = 60

KAGGLE_HANDLE = "bryanpark/korean-single-speaker-speech-dataset"
KSS_URL = f"https://www.kaggle.com/datasets/{KAGGLE_HANDLE}"
KSS_ROW_COUNT = 12_854
KSS_NOTICE = (
    "Using KSS by Kyubyong Park from Kaggle: about 4 GB, downloaded once. "
    "License: CC BY-NC-SA 4.0, no commercial use."
)
KSS_CREDIT = Credit(
    "Speech: KSS, by Kyubyong Park (CC BY-NC-SA 4.0)",
    f"These results use the Korean Single Speaker Speech Dataset, at {KSS_URL}.",
)

EMOTIONTTS_URL = "https://github.com/emotiontts/emotiontts_open_db"
EMOTIONTTS_COMMIT = "5c8ccc80cb11e8de113c25f9ad019dc5d3a8e47b"
EMOTIONTTS_SUBDIRECTORY = "Dataset/SpeechCorpus"
EMOTIONTTS_NOTICE = (
    "Downloading EmotionTTS's public sample, by KAIST and Selvas AI, once: 314 MB of speech, in an archive "
    f"of {EMOTIONTTS_URL}. Terms: CC BY-NC-SA, for research only. Its publishers ask that you do not "
    "redistribute it, and that you acknowledge it in what you publish and tell Selvas AI; see that page."
)
EMOTIONTTS_CREDIT = Credit(
    "Speech: EmotionTTS, by KAIST and Selvas AI (CC BY-NC-SA, for research only)",
    f"These results use the open speech corpus at {EMOTIONTTS_URL}, a result of research supported by the "
    "Ministry of Trade, Industry & Energy (MOTIE, Korea) under the Industrial Technology Innovation Program "
    "(No. 10080667, Development of conversational speech synthesis technology to express emotion and "
    "personality of robots through sound source diversification).",
)
_EMOTIONTTS_DOWNLOAD_NAME = f"emotiontts-{EMOTIONTTS_COMMIT[:12]}"
_EMOTIONTTS_ID = re.compile(r"(lmy|kih|a[dv][a-d]|p[fm][a-z]|ne[a-z]|em[a-z])\d{5}")

CV3_EVAL = "cv3-eval"
CV3_EVAL_COMMIT = "1deb12105f9a088a896832f475f6a9dc7bcdc565"
CV3_EVAL_URL = "https://github.com/FunAudioLLM/CV3-Eval"
CV3_EVAL_FILES_URL = "https://raw.githubusercontent.com/FunAudioLLM/CV3-Eval"
CV3_EVAL_SUBDIRECTORY = "data/zero_shot/ko"
CV3_EVAL_NOTICE = f"Downloading CV3-Eval's Korean part once: 8 MB from {CV3_EVAL_URL}. License: Apache-2.0."
CV3_EVAL_CREDIT = Credit(
    "Held-out sentences: CV3-Eval, by FunAudioLLM (Apache-2.0)",
    f"These results use CV3-Eval, at {CV3_EVAL_URL}, which draws on Common Voice (CC0) and FLEURS (CC BY).",
)
CV3_EVAL_FILES = {  # by set: its transcript, then the recordings of its first rows
    "test": ["text"],
    "validation": ["prompt_text", *(f"waveform/prompt_audio_{number}.wav" for number in range(1, 51))],
}
CV3_EVAL_CHECKSUMS = {  # the SHA-256 of each set's concatenated files
    "test": "cafc2d8d1c54d3686f90aeae13d708e9755fd74ce2bbb1a60fcf7035e69395d6",
    "validation": "9ce67be67afbd5b558cbed894ebc3289c44e4e05c462d7a8e18c7d38789a72f2",
}
_CV3_EVAL_DOWNLOAD_NAME = f"{CV3_EVAL}-{CV3_EVAL_COMMIT[:12]}"


def locate_dataset(name: str, root: Path) -> Path | None:
    """Return the directory of a published corpus, downloading it if needed, or None for any other `name`.

    `kss` and `emotiontts` prefer a local copy, relative to `root`. `download` is KSS from Kaggle.
    """
    local_copy = _find_local_copy(name, root) if name in ("kss", "emotiontts") else None
    if name in ("kss", "download"):
        return local_copy or _download_once("kss", KSS_NOTICE, _download_kss)
    if name == "emotiontts":
        return local_copy or _download_once(
            _EMOTIONTTS_DOWNLOAD_NAME, EMOTIONTTS_NOTICE, _download_emotiontts
        )
    return None


def add_attribution(corpus: Corpus) -> Corpus:
    """Return `corpus` with its publisher's name and credit if its ids are those of KSS or EmotionTTS."""
    if all(_EMOTIONTTS_ID.match(utterance.id) for utterance in corpus.utterances):
        return replace(corpus, name="EmotionTTS", credits=(EMOTIONTTS_CREDIT,))
    # The row count distinguishes KSS from other recordings in its layout.
    if len(corpus.utterances) == KSS_ROW_COUNT and corpus.utterances[0].id == "1_0000":
        return replace(corpus, name="KSS", credits=(KSS_CREDIT,))
    return corpus


def open_cv3_eval(set_name: str, root: Path) -> Corpus:
    """Return CV3-Eval's 500 Korean sentences if `set_name` is `test`, or 50 recorded ones if `validation`."""
    directory = _find_local_copy(CV3_EVAL, root)
    directory = directory or _download_once(_CV3_EVAL_DOWNLOAD_NAME, CV3_EVAL_NOTICE, _download_cv3_eval)
    directory = next(filter(Path.is_dir, [directory / CV3_EVAL_SUBDIRECTORY, directory / "ko"]), directory)
    transcript, *recordings = paths = [directory / name for name in CV3_EVAL_FILES[set_name]]
    for path in paths:
        if not path.is_file():
            raise SaltError(f"CV3-Eval's {path} is missing; restore it, or set SALT_CV3_EVAL to a full copy")
    if not _has_cv3_eval_checksum(directory, set_name):
        raise SaltError(
            f"the {set_name} files in {directory} do not have the checksum of CV3-Eval's commit "
            f"{CV3_EVAL_COMMIT[:12]}; restore them, or delete that directory if saltlib downloaded it"
        )
    utterances = []
    for index, row in enumerate(read_text(transcript).splitlines()[: len(recordings) or None]):
        utterance_id, text = row.strip().split(maxsplit=1)
        audio = recordings[index].absolute() if recordings else None
        utterances.append(Utterance(utterance_id, text, f"{transcript.name} row {index + 1}", audio))
    return Corpus("CV3-Eval", utterances, credits=(CV3_EVAL_CREDIT,))


def _has_cv3_eval_checksum(directory: Path, set_name: str) -> bool:
    content = b"".join((directory / name).read_bytes() for name in CV3_EVAL_FILES[set_name])
    return hashlib.sha256(content).hexdigest() == CV3_EVAL_CHECKSUMS[set_name]


def _find_local_copy(name: str, root: Path) -> Path | None:
    configured_path = os.environ.get("SALT_" + name.upper().replace("-", "_"))
    if configured_path:
        return root / Path(configured_path).expanduser()
    directory = root / os.environ.get("SALT_TEST_DATA", "../shared/data") / name
    return directory if directory.is_dir() else None


def _get_download_directory() -> Path:
    return Path(os.environ.get("SALT_DOWNLOADS") or "~/.cache/saltlib").expanduser().absolute()


def _download_once(name: str, notice: str, download: Callable[[], Path]) -> Path:
    """Return the directory that `download` returned. One process logs `notice` and calls it; others wait."""
    receipt_path = _get_download_directory() / f"{name}.json"
    directory = _read_receipt(receipt_path)
    if directory:
        return directory
    receipt_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(receipt_path.with_suffix(".lock"))
    try:
        acquired_lock = lock.acquire(blocking=False)
    except Timeout:
        logger.warning("Waiting for another process to download %s.", name)
        acquired_lock = lock.acquire()
    with acquired_lock:
        directory = _read_receipt(receipt_path)
        if not directory:
            logger.warning(notice)
            directory = download()
            write_json(receipt_path, {"format": RECEIPT_FORMAT, "folder": str(directory.absolute())})
    return directory


def _read_receipt(path: Path) -> Path | None:
    directory = (read_json_or_none(path) or {}).get("folder")
    return Path(directory) if directory and Path(directory).is_dir() else None


def _download_kss() -> Path:
    """Return KSS's directory. kagglehub caches it, but queries Kaggle for the version at every call."""
    import kagglehub

    try:
        return Path(kagglehub.dataset_download(KAGGLE_HANDLE))
    except Exception as error:  # kagglehub propagates those of requests, zipfile and zlib, and its own
        raise SaltError(
            f"could not download KSS ({type(error).__name__}); try again, or get it from {KSS_URL} "
            "and set `corpus` or SALT_KSS to its directory"
        ) from error


def _download_cv3_eval() -> Path:
    """Fetch each file. A failed download gets no receipt, so the next call overwrites its files."""
    directory = _get_download_directory() / _CV3_EVAL_DOWNLOAD_NAME
    url = f"{CV3_EVAL_FILES_URL}/{CV3_EVAL_COMMIT}/{CV3_EVAL_SUBDIRECTORY}"
    try:
        for set_name, names in CV3_EVAL_FILES.items():
            for name in tqdm(names, "Downloading", unit="file", delay=2):
                with urlopen(f"{url}/{name}", timeout=TIMEOUT_SECONDS) as response:
                    write_bytes(directory / name, response.read())
            if not _has_cv3_eval_checksum(directory, set_name):
                raise OSError(f"the {set_name} files do not match their checksum")
    except (OSError, HTTPException) as error:
        shutil.rmtree(directory, ignore_errors=True)
        raise SaltError(
            f"could not download CV3-Eval ({error}); try again, or get {CV3_EVAL_SUBDIRECTORY} from "
            f"{CV3_EVAL_URL} and set SALT_CV3_EVAL to that directory"
        ) from error
    return directory


def _download_emotiontts() -> Path:
    """Extract into a staging directory, so that the final directory exists only when it is complete."""
    directory = _get_download_directory() / _EMOTIONTTS_DOWNLOAD_NAME
    if directory.is_dir():
        return directory
    staging_directory = directory.with_suffix(".partial")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    archive_path = staging_directory / "archive.zip"
    prefix = f"emotiontts_open_db-{EMOTIONTTS_COMMIT}/{EMOTIONTTS_SUBDIRECTORY}/"
    try:
        with (
            urlopen(f"{EMOTIONTTS_URL}/archive/{EMOTIONTTS_COMMIT}.zip", timeout=TIMEOUT_SECONDS) as response,
            archive_path.open("wb") as file,
            tqdm.wrapattr(file, "write", response.length, desc="Downloading") as tracked_file,
        ):
            shutil.copyfileobj(response, tracked_file)
        with zipfile.ZipFile(archive_path) as archive:
            members = [name for name in archive.namelist() if name.startswith(prefix)]
            if not members:
                raise zipfile.BadZipFile(f"the archive has no {EMOTIONTTS_SUBDIRECTORY}")
            archive.extractall(staging_directory, members)
        return (staging_directory / prefix).rename(directory)
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise SaltError(
            f"could not download EmotionTTS ({error}); try again, or get {EMOTIONTTS_SUBDIRECTORY} from "
            f"{EMOTIONTTS_URL} and set SALT_EMOTIONTTS to that directory"
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
