"""Export of a corpus's tokens, optionally in the dataset layout of F5-TTS, Kaldi or Hugging Face."""

import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Regex, Tokenizer, decoders, pre_tokenizers
from tokenizers.models import WordLevel

from saltlib.audio import SAMPLE_RATE, read_audio, write_audio
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.errors import SaltError
from saltlib.files import read_json_or_none, read_text, write_atomically, write_bytes, write_json
from saltlib.progress import create_progress_bar
from saltlib.tables import escape_formula
from saltlib.text.schemes import Scheme, to_scheme
from saltlib.text.token_parts import VISIBLE_SPACE
from saltlib.tokenization.corpus_text import CorpusText

FORMAT_VERSION = 1
TokenForm = Literal["readable", "compact"]
_FILE_NAMES = ("tokens.txt", "manifest.tsv", "vocabulary.tsv", "tokenizer.json", "scheme.json")
# Private-use code points are invariant under Unicode normalization and case folding.
_PRIVATE_USE_RANGES = (range(0xE000, 0xF900), range(0xF0000, 0xFFFFE))

logger = logging.getLogger(__name__)

AUDIO_DIRECTORY = "wavs"
F5_VOCABULARY_SIZE = 2545  # of the pretrained checkpoints
F5_MIN_SECONDS = 0.3  # F5-TTS silently skips a row outside these limits
F5_MAX_SECONDS = 30
_HF_DATASET_CARD = "---\nconfigs:\n- config_name: default\n  data_files: train.parquet\n---"
_HF_METADATA = {"info": {"features": {"audio": {"_type": "Audio", "sampling_rate": SAMPLE_RATE}}}}


def export_tokens(
    text: CorpusText,
    scheme: Scheme,
    output_directory: str | Path,
    form: TokenForm | None = None,
    trainer: str | None = None,
) -> int:
    """Write the vocabulary, the manifest, a tokenizer and the scheme, and return the number of rows.

    Args:
        form: How tokens are written. The default is `readable`, except that `f5` requires `compact`.
        trainer: A key of `TRAINER_FORMATS`. It adds that trainer's files and a copy of the audio, and
            restricts the rows to those with a recording.
    """
    directory = Path(output_directory)
    if trainer == "f5" and form == "readable":
        raise SaltError("the f5 format requires form='compact': F5-TTS splits readable tokens at inference")
    form = form or ("compact" if trainer == "f5" else "readable")
    stale_paths = validate_output_directory(directory, trainer)
    audio_directory = (directory / AUDIO_DIRECTORY).resolve()
    source_directories = {utterance.recording.resolve().parent for utterance in text.corpus.recorded}
    if directory / AUDIO_DIRECTORY in stale_paths and audio_directory in source_directories:
        raise SaltError(f"the corpus's audio is in {audio_directory}; choose another output directory")
    vocabulary = scheme.vocabulary
    symbols = {
        "readable": [token.replace(" ", VISIBLE_SPACE) for token in vocabulary],
        "compact": list(map(chr, islice(chain(*_PRIVATE_USE_RANGES), len(vocabulary)))),
    }
    utterances = _select_recordings(text.corpus, trainer) if trainer else text.corpus.utterances
    rows = _build_rows(text, scheme, utterances, symbols[form], " " if form == "readable" else "")

    for path in stale_paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    metadata = {"saltlib_tokens": FORMAT_VERSION, "g2p": text.g2p, "lexicon": dict(text.lexicon or {})}
    write_json(directory / "scheme.json", metadata | {"scheme": scheme.to_dict(), "trainer": trainer})
    if trainer:
        rows["audio"] = _copy_audio(utterances, directory)
        TRAINER_FORMATS[trainer].write(directory, rows, symbols[form])
    manifest = rows[["id", "audio", "speaker", "text"]].map(escape_formula).join(rows[["tokens", "duration"]])
    counts = Counter(chain.from_iterable(rows.input_ids))
    token_ids = range(len(vocabulary))
    table = pd.DataFrame({"id": token_ids, **symbols, "count": [counts[token_id] for token_id in token_ids]})
    for name, frame in [("vocabulary.tsv", table), ("manifest.tsv", manifest)]:
        write_bytes(directory / name, frame.to_csv(sep="\t", index=False, lineterminator="\n").encode())
    _write_lines(directory / "tokens.txt", symbols[form])
    _write_lines(directory / "tokenizer.json", [_build_hf_tokenizer(symbols[form], form).to_str(pretty=True)])
    return len(rows)


def _build_rows(
    text: CorpusText, scheme: Scheme, utterances: list[Utterance], symbols: list[str], separator: str
) -> pd.DataFrame:
    token_ids = {token: index for index, token in enumerate(scheme.vocabulary)}
    tokens = dict(zip(text.corpus.utterances, text.iter_tokens(scheme), strict=True))
    rows = []
    for utterance in utterances:
        input_ids = [token_ids[token] for token in tokens[utterance]]
        row: dict[str, object] = {
            "id": utterance.id,
            "audio": str(utterance.audio.absolute()) if utterance.audio else "",
            "speaker": utterance.speaker or text.corpus.name,
            "text": " ".join(utterance.text.split()),
            "tokens": separator.join(symbols[token_id] for token_id in input_ids),
            "input_ids": input_ids,
            "duration": None,
        }
        with suppress(SaltError):  # the audio is absent or unreadable
            row["duration"] = round(utterance.seconds, 3)
        rows.append(row)
    return pd.DataFrame(rows)


def validate_output_directory(directory: Path, trainer: str | None = None) -> list[Path]:
    """Return the paths of an earlier export in `directory`. Raise if any other file would be overwritten."""
    if trainer is not None and trainer not in TRAINER_FORMATS:
        raise SaltError(f"trainer must be one of {', '.join(TRAINER_FORMATS)}, not {trainer!r}")
    if directory.exists() and not directory.is_dir():
        raise SaltError(f"the output directory {directory} is a file")
    metadata = read_json_or_none(directory / "scheme.json")
    exported_names = _list_file_names(metadata.get("trainer")) if _is_export_metadata(metadata) else []
    for name in _list_file_names(trainer):
        if name not in exported_names and (directory / name).exists():
            raise SaltError(f"{directory / name} is not from `saltlib tokenize`; choose another directory")
    return [directory / name for name in exported_names if (directory / name).exists()]


def _list_file_names(trainer: str | None) -> list[str]:
    if trainer not in TRAINER_FORMATS:
        return list(_FILE_NAMES)
    return [AUDIO_DIRECTORY, *TRAINER_FORMATS[trainer].file_names, *_FILE_NAMES]


def read_exported_scheme(path: str | Path) -> tuple[Scheme, str, dict[str, str]]:
    """Return the scheme, the G2P engine and the lexicon in a scheme.json."""
    try:
        metadata = json.loads(read_text(Path(path)))
    except ValueError:
        metadata = None
    if not _is_export_metadata(metadata) or not {"scheme", "g2p", "lexicon"} <= metadata.keys():
        raise SaltError(f"{path} is not a scheme.json that `saltlib tokenize` wrote")
    if metadata["saltlib_tokens"] != FORMAT_VERSION:
        raise SaltError(f"{path} has format {metadata['saltlib_tokens']}; upgrade saltlib to open it")
    return to_scheme(metadata["scheme"]), metadata["g2p"], metadata["lexicon"]


def _is_export_metadata(value: object) -> bool:
    return isinstance(value, dict) and "saltlib_tokens" in value


def _build_hf_tokenizer(symbols: list[str], form: TokenForm) -> Tokenizer:
    """Return a tokenizer without an unknown token, so that an out-of-vocabulary symbol is an error."""
    tokenizer = Tokenizer(WordLevel({symbol: index for index, symbol in enumerate(symbols)}))
    if form == "readable":
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
        tokenizer.decoder = decoders.Fuse()
    return tokenizer


def _select_recordings(corpus: Corpus, trainer: str) -> list[Utterance]:
    """Return the utterances that `trainer` can train on, and log the exclusion of the others."""
    utterances = corpus.recorded
    text_only_count = len(corpus.utterances) - len(utterances)
    if text_only_count:
        logger.warning(f"Excluding {text_only_count:,} of {len(corpus.utterances):,} rows: no usable audio.")
    selected = []
    for utterance in utterances:
        if trainer == "f5" and not F5_MIN_SECONDS <= utterance.seconds <= F5_MAX_SECONDS:
            logger.warning(f"Excluding {utterance.id}: F5-TTS takes {F5_MIN_SECONDS} to {F5_MAX_SECONDS} s.")
        else:
            selected.append(utterance)
    if not selected:
        raise SaltError(f"{corpus.name} has no recording for --format {trainer}; omit it to export only text")
    return selected


def _copy_audio(utterances: list[Utterance], directory: Path) -> list[str]:
    """Write each recording as a 24 kHz, 16-bit mono WAV file, and return the absolute paths."""
    paths = []
    for utterance in create_progress_bar(utterances, "Writing audio", unit="recording", delay=5):
        waveform = read_audio(utterance.recording)
        paths.append(str(directory.absolute() / AUDIO_DIRECTORY / f"{utterance.id}.wav"))
        write_audio(paths[-1], waveform / max(1, abs(waveform).max()))
    return paths


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` as UTF-8, each with a line feed."""
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def _write_f5(directory: Path, rows: pd.DataFrame, symbols: list[str]) -> None:
    # F5-TTS requires a literal space at id 0. Padding the vocabulary keeps the pretrained embedding's shape.
    padding = [f"<unused{index}>" for index in range(len(symbols), F5_VOCABULARY_SIZE)]
    vocabulary = [" ", *symbols[1:], *padding]
    if len(vocabulary) > F5_VOCABULARY_SIZE:
        logger.warning(f"To fine-tune F5-TTS, extend its text embedding to {len(vocabulary):,} tokens.")
    texts = [[vocabulary[token_id] for token_id in input_ids] for input_ids in rows.input_ids]
    table = pa.table({"audio_path": list(rows.audio), "text": texts, "duration": list(rows.duration)})
    with (
        write_atomically(directory / "raw.arrow") as path,
        pa.ipc.new_stream(str(path), table.schema) as writer,
    ):
        writer.write_table(table)
    write_json(directory / "duration.json", {"duration": list(rows.duration)})
    _write_lines(directory / "vocab.txt", vocabulary)


def _write_kaldi(directory: Path, rows: pd.DataFrame, symbols: list[str]) -> None:
    # Kaldi requires keys without whitespace, and one sort order for utterances and their speakers.
    speakers = [re.sub(r"\W", "_", speaker) for speaker in rows.speaker]
    keys = [re.sub(r"\s", "_", f"{speaker}-{name}") for speaker, name in zip(speakers, rows.id, strict=True)]
    if len(set(keys)) < len(keys) or len(set(speakers)) < rows.speaker.nunique():
        raise SaltError("two ids or speakers differ only in spaces or punctuation; rename one for Kaldi")
    rows = rows.assign(key=keys, speaker=speakers).sort_values("key")
    columns = {"text": "tokens", "wav.scp": "audio", "utt2spk": "speaker", "utt2dur": "duration"}
    for name, column in columns.items():
        _write_lines(directory / name, rows.key + " " + rows[column].astype(str))
    speaker_keys = rows.groupby("speaker").key
    _write_lines(directory / "spk2utt", (" ".join([str(speaker), *group]) for speaker, group in speaker_keys))


def _write_hf(directory: Path, rows: pd.DataFrame, symbols: list[str]) -> None:
    audio_type = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    audio = pa.array([{"path": path} for path in rows.audio], audio_type)
    metadata = {"huggingface": json.dumps(_HF_METADATA)}
    table = pa.table(rows.to_dict("list") | {"audio": audio}, metadata=metadata)
    with write_atomically(directory / "train.parquet") as path:
        pq.write_table(table, path)
    _write_lines(directory / "README.md", [_HF_DATASET_CARD])


class TrainerFormat(NamedTuple):
    """A function that writes a dataset from the rows and the token symbols, and the files that it writes."""

    write: Callable[[Path, pd.DataFrame, list[str]], None]
    file_names: tuple[str, ...]


TRAINER_FORMATS = {
    "f5": TrainerFormat(_write_f5, ("raw.arrow", "duration.json", "vocab.txt")),
    "kaldi": TrainerFormat(_write_kaldi, ("text", "wav.scp", "utt2spk", "utt2dur", "spk2utt")),
    "hf": TrainerFormat(_write_hf, ("train.parquet", "README.md")),
}
