"""Parquet files as Hugging Face's `datasets` writes them, with the audio bytes embedded in each row."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import soundfile

from saltlib.corpus.formats.columns import get_column_aliases
from saltlib.corpus.formats.entries import AudioLocator, ManifestEntry, ReadOptions, build_corpus
from saltlib.corpus.utterance import Corpus
from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.pipeline.cache import is_intact, load_artifact, save_artifact
from saltlib.progress import create_progress_bar
from saltlib.sheets import check_row_count, clean_cell, match_columns

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

BATCH_ROWS = 16  # a shard is streamed, never loaded whole
BUFFER_BYTES = 2**20


def read_parquet(name: str, shards: Sequence[Path], options: ReadOptions) -> Corpus:
    """Return the corpus in `shards`. Embedded audio is extracted into the cache, if there is one."""
    from pyarrow import ArrowException, parquet  # slow to import

    entries: list[ManifestEntry] = []
    for shard in shards:
        try:
            with parquet.ParquetFile(shard, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
                check_row_count(name, len(entries) + file.metadata.num_rows)
                entries += _read_shard(shard, file, options, len(entries))
        except (ArrowException, OSError) as error:
            raise SaltError(f"cannot read {shard} as parquet: {error}") from error
    return build_corpus(name, entries)


def _read_shard(
    shard: Path, file: "ParquetFile", options: ReadOptions, row_offset: int
) -> Iterator[ManifestEntry]:
    names = file.schema_arrow.names
    indices = match_columns(names, get_column_aliases(options.text_column))
    if "text" not in indices:
        raise SaltError(
            f"{shard} has no column named {options.text_column or 'text, sentence or transcription'}, only "
            f"{', '.join(names)}; name the text by adding :text=COLUMN to the corpus"
        )
    if options.as_written:
        indices["text"].sort()
    roles = ("text", "audio", "seconds", "speaker")
    columns = {role: names[indices[role][0]] for role in roles if role in indices}
    audio_type = file.schema_arrow.field(columns["audio"]).type if "audio" in columns else None
    is_embedded = str(audio_type).startswith(("struct", "binary", "large_binary"))
    extracted = {}
    if is_embedded:
        audio_column = columns.pop("audio")
        extracted = _extract_audio(shard, file, audio_column, options.cache) if options.cache else {}
        if any(file.schema.column(index).path == f"{audio_column}.path" for index in range(len(file.schema))):
            columns["audio"] = f"{audio_column}.path"
    locator = AudioLocator(shard.absolute().parent)
    expects_audio = options.cache and (is_embedded or "audio" in columns)
    table = file.read(list(columns.values()), use_threads=False).flatten()
    for row_number, values in enumerate(table.to_pylist(), 1):
        row = {role: values[column] for role, column in columns.items()}
        name = clean_cell(row.get("audio")).replace("\\", "/")
        matches = [extracted[row_number]] if row_number in extracted else locator.find_audio(name)
        if is_embedded:  # embedded file names have no directory, so they need not be unique
            name = f"{row_offset + row_number}/{name or f'row_{row_offset + row_number:06d}'}"
        yield ManifestEntry(
            f"{shard.name} row {row_number}",
            name,
            clean_cell(row["text"]),
            audio=matches[0] if len(matches) == 1 else None,
            seconds=row["seconds"] if isinstance(row.get("seconds"), int | float) else None,
            audio_error="no such file" if expects_audio and len(matches) != 1 else "",
            speaker=clean_cell(row.get("speaker")),
        )


def _extract_audio(shard: Path, file: "ParquetFile", column: str, cache: Path) -> dict[int, Path]:
    """Return the cached audio file of each row that embeds one, by row number."""
    stat = shard.stat()
    directory = cache / f"parquet-{compute_digest(str(shard.resolve()), stat.st_size, stat.st_mtime_ns)}"
    cached_rows = load_artifact(directory / "rows.json") or ()
    paths = {number: directory / f"row_{number}.audio" for number in cached_rows}
    if paths and all(map(is_intact, paths.values())):
        return paths
    batches = file.iter_batches(BATCH_ROWS, columns=[column], use_threads=False)
    cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
    row_count = file.metadata.num_rows
    progress = create_progress_bar(cells, f"Unpacking {shard.name}", row_count, unit="clip", delay=2)
    for number, cell in enumerate(progress, 1):
        content = _encode_audio_cell(cell)
        if content:
            paths[number] = directory / f"row_{number}.audio"
            save_artifact(paths[number], content)
    save_artifact(directory / "rows.json", list(paths))
    return paths


def _encode_audio_cell(cell: Any) -> bytes | None:
    """Return an audio file's content from bytes, {bytes, path} or {array, sampling_rate}."""
    if not isinstance(cell, dict):
        return cell
    if not (cell.get("array") and cell.get("sampling_rate")):
        return cell.get("bytes")
    buffer = io.BytesIO()
    soundfile.write(buffer, cell["array"], int(cell["sampling_rate"]), "FLOAT", format="WAV")
    return buffer.getvalue()
