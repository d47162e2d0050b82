"""Segmenting a long recording into a corpus.

VAD cuts the recording into chunks, Whisper transcribes them, and a Viterbi search assigns runs of chunks to
the script's lines. Chunks that straddle a line boundary are split at a shorter pause and transcribed again.
Times are counted in VAD blocks of 20 ms.
"""

import re
import shutil
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache, partial
from itertools import accumulate, chain, combinations, pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein
from scipy import signal

from saltlib.audio import AudioReadError, open_audio, read_m4a_blocks, to_mono
from saltlib.corpus import vad
from saltlib.corpus.formats.columns import HANGUL
from saltlib.corpus.formats.entries import ManifestEntry, ReadOptions
from saltlib.corpus.formats.table import TranscriptParser
from saltlib.corpus.utterance import Utterance
from saltlib.corpus.validation import MAX_SYLLABLE_RATE, MIN_SYLLABLE_RATE
from saltlib.errors import SaltError
from saltlib.evaluation.error_rates import normalize_hypothesis, normalize_reference
from saltlib.evaluation.evaluate import AudioItem, AudioSet, EvaluationSettings, evaluate_audio
from saltlib.progress import create_progress_bar
from saltlib.tables import to_csv_bytes

MAX_HOURS = 3
WINDOW_BLOCKS = 1500  # speech and noise levels are estimated in windows of this length
PAUSE_BLOCKS = 15  # a pause of this length ends a chunk
MARGIN_BLOCKS = 10  # of the pause, kept at each end of a chunk
MIN_ACTIVE_BLOCKS = 5  # a shorter sound is a click
SYLLABLE_BLOCKS = 12
MAX_CLOSURE_BLOCKS = 20
MAX_CHUNK_BLOCKS = 600
MAX_CLIP_BLOCKS = 1500
MAX_LINE_CHARACTERS = 100  # a longer line is split into its sentences
MAX_MATCH_CHUNKS = 12
MAX_MATCH_LINES = 4
BEAM_WIDTH = 3
PREFIX_JAMO = 24  # the query length when searching the whole script
JUMP_PENALTY = 6  # for a line out of order; a matched jamo scores 1, and an edit costs 2
MAX_JAMO_ERROR_RATE = 0.25
MAX_DURATION_RATIO = 1.3  # of voice activity, to what the text takes at the median speaking rate
ALIGNMENT_PASSES = 4
EXCLUSION_COLUMNS = ["reason", "start", "end", "text_source", "text", "hypothesis"]
OUTPUT_NAMES = ("wavs", "excluded.csv", "metadata.csv")
_LINE_NUMBER = re.compile(r"^\d+[.):]?\s+")


class Span(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start


class Segment(NamedTuple):
    """An interval of the recording, with the indices of its script lines."""

    span: Span
    hypothesis: str
    lines: range = range(0)
    problem: str = ""  # why it is excluded
    is_slow: bool = False  # whether a chunk of it has a pause, and lasts too long for its hypothesis


Transcribe = Callable[[Sequence[Span]], list[str]]


def segment_recording(
    audio: Path, script: Path | None, output_directory: Path, settings: EvaluationSettings, cache: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write wavs/, metadata.csv and excluded.csv into `output_directory`, and return the two tables.

    Args:
        script: The text in any corpus format, or None to use Whisper's hypotheses.
        cache: The directory of cached hypotheses, from which an interrupted call resumes.
    """
    _check_outputs_absent(output_directory)
    lines = read_script(script) if script else []
    work_directory = output_directory / ".saltlib-segment"
    shutil.rmtree(work_directory, ignore_errors=True)  # left by a killed process
    (work_directory / "wavs").mkdir(parents=True)
    try:
        decode_recording(audio, work_directory / "recording.rf64")
        with soundfile.SoundFile(work_directory / "recording.rf64") as recording:
            activity = detect_activity(recording)
            if not find_chunks(activity):
                raise SaltError(f"{audio} contains no speech")
            transcribe = partial(_transcribe_spans, recording, work_directory, settings, cache)
            if script:
                segments = match_script(activity, lines, transcribe)
            else:
                segments = transcribe_chunks(activity, transcribe)
            tables = _write_corpus(recording, segments, lines, work_directory)
        _check_outputs_absent(output_directory)
        for name in OUTPUT_NAMES:
            (work_directory / name).rename(output_directory / name)
        return tables
    finally:
        shutil.rmtree(work_directory, ignore_errors=True)


def read_script(path: Path) -> list[ManifestEntry]:
    """Return a script's lines without their numbering, and with paragraphs split into sentences."""
    entries = TranscriptParser(path, ReadOptions()).read_entries()
    if not any(HANGUL.search(entry.text) for entry in entries):
        raise SaltError(f"the script {path} has no Korean text")
    is_numbered = sum(bool(_LINE_NUMBER.match(entry.text)) for entry in entries) > len(entries) / 2
    lines = []
    for entry in entries:
        text = _LINE_NUMBER.sub("", entry.text) if is_numbered else entry.text
        sentences = re.split(r"(?<=[.?!])\s+", text) if len(text) > MAX_LINE_CHARACTERS else [text]
        lines += [entry._replace(text=sentence) for sentence in sentences]
    return lines


def decode_recording(path: Path, destination: Path) -> None:
    """Stream the audio in `path` to a seekable mono file with the same sample rate."""
    if not path.is_file():
        raise AudioReadError(path, "no such file")
    blocks = _read_blocks(path)
    first_block = next(blocks, None)
    if first_block is None:
        raise AudioReadError(path, "it has no samples")
    _, sample_rate, header_seconds = first_block
    required_bytes = 4 * sample_rate * min(header_seconds, 3600 * MAX_HOURS)  # this file, and the clips
    if shutil.disk_usage(destination.parent).free < required_bytes:
        raise SaltError(f"segmenting {path} needs {required_bytes / 10**6:,.0f} MB; free some disk space")
    with (
        soundfile.SoundFile(destination, "w", sample_rate, 1, "PCM_16", format="RF64") as file,
        create_progress_bar(desc="Decoding", total=header_seconds, unit="s", unit_scale=True, delay=2) as bar,
    ):
        for samples, _, _ in chain([first_block], blocks):
            if max(header_seconds, file.frames / sample_rate) > 3600 * MAX_HOURS + 1:
                raise SaltError(f"{path} is longer than the limit of {MAX_HOURS} hours; split it into parts")
            file.write(to_mono(np.nan_to_num(samples)))
            bar.update(min(len(samples) / sample_rate, header_seconds - bar.n))
        if file.frames / sample_rate < 0.95 * header_seconds:
            raise AudioReadError(path, "the file is truncated")


def _read_blocks(path: Path) -> Iterator[tuple[np.ndarray, int, float]]:
    """Yield (frames, channels) samples, each time with the sample rate and the header's duration."""
    if path.suffix.lower() == ".m4a":
        yield from read_m4a_blocks(path)
        return
    with open_audio(path) as file:
        while len(samples := file.read(2**18, dtype="float32", always_2d=True)):
            yield samples, file.samplerate, file.frames / file.samplerate


def detect_activity(recording: soundfile.SoundFile) -> np.ndarray:
    """Return the mask of the recording's blocks that have voice activity."""
    block_count = recording.frames // _get_block_size(recording)
    edges = np.linspace(0, block_count, max(1, round(block_count / WINDOW_BLOCKS)) + 1).round().astype(int)
    highpass = signal.butter(2, 100, "highpass", fs=recording.samplerate, output="sos")  # removes rumble
    activity = np.zeros(block_count, bool)
    for start, end in pairwise(np.unique(edges)):
        waveform = signal.sosfilt(highpass, _read_span(recording, Span(start, end)))
        profile = vad.EnergyProfile.from_waveform(waveform, recording.samplerate)
        # The noise floor keeps a window without speech inactive.
        noise_floor = np.percentile(profile.block_rms, 5) * vad.from_decibels(vad.NOISE_DECIBELS)
        activity[start:end] = profile.detect_activity() & (profile.block_rms > noise_floor)
    return activity


def find_chunks(activity: np.ndarray, pause_blocks: int = PAUSE_BLOCKS) -> list[Span]:
    """Return the spans of speech between pauses of at least `pause_blocks`, with long ones split further."""
    active = np.flatnonzero(activity)
    if not len(active):
        return []
    start = max(0, int(active[0]) - MARGIN_BLOCKS)
    whole = Span(start, min(len(activity), int(active[-1]) + 1 + MARGIN_BLOCKS))
    pauses = [pause for pause in _find_pauses(activity, whole) if pause.length >= pause_blocks]
    pending = _split_span(whole, pauses)
    chunks = []
    while pending:
        span = pending.pop()
        if span.length > MAX_CHUNK_BLOCKS:
            middle = (span.start + span.end) // 2
            pending += _split_span(span, _select_pause(activity, span) or [Span(middle, middle)])
        elif activity[slice(*span)].sum() >= MIN_ACTIVE_BLOCKS:
            chunks.append(span)
    return chunks[::-1]


def _find_pauses(activity: np.ndarray, span: Span) -> list[Span]:
    """Return the pauses in `span`, except the stop closure before a last syllable, as in 했다."""
    active = span.start + np.flatnonzero(activity[slice(*span)])
    indices = np.flatnonzero(np.diff(active) > 2)
    pauses = [Span(int(active[index]) + 1, int(active[index + 1])) for index in indices]
    return [
        pause
        for pause, following in pairwise(pauses)
        if following.start - pause.end > SYLLABLE_BLOCKS
        or pause.length > min(MAX_CLOSURE_BLOCKS, 1.5 * following.length)
    ] + pauses[-1:]


def _select_pause(activity: np.ndarray, span: Span, fraction: float | None = None) -> list[Span]:
    """Return the longest pause in `span`, if any, favoring those near `fraction` of its voice activity."""
    active_count = activity[slice(*span)].sum()
    scores = {}
    for pause in _find_pauses(activity, span):
        position = activity[span.start : pause.start].sum()
        if MIN_ACTIVE_BLOCKS <= position <= active_count - MIN_ACTIVE_BLOCKS:
            distance = 0 if fraction is None else abs(position - fraction * active_count)
            scores[pause] = pause.length - distance / 5
    return sorted(scores, key=scores.__getitem__)[-1:]


def _split_span(span: Span, pauses: Sequence[Span]) -> list[Span]:
    starts = [span.start] + [max(pause.end - MARGIN_BLOCKS, sum(pause) // 2) for pause in pauses]
    ends = [min(pause.start + MARGIN_BLOCKS, sum(pause) // 2) for pause in pauses] + [span.end]
    return list(map(Span, starts, ends))


def transcribe_chunks(activity: np.ndarray, transcribe: Transcribe) -> list[Segment]:
    """Return the segments of a recording without a script, marking implausible hypotheses."""
    spans = find_chunks(activity, 2 * PAUSE_BLOCKS)
    segments = []
    for span, hypothesis in zip(spans, transcribe(spans), strict=True):
        seconds = activity[slice(*span)].sum() * vad.BLOCK_SECONDS
        syllable_rate = len("".join(normalize_reference(hypothesis))) / seconds
        problem = ""
        if not HANGUL.search(hypothesis):
            problem = "no Korean speech"
        elif seconds < 0.5 or not MIN_SYLLABLE_RATE <= syllable_rate <= MAX_SYLLABLE_RATE:
            problem = "too short, or an implausible speaking rate"
        segments.append(Segment(span, hypothesis, problem=problem))
    return segments


def match_script(
    activity: np.ndarray, lines: Sequence[ManifestEntry], transcribe: Transcribe
) -> list[Segment]:
    """Return the accepted and the excluded segments in time order. A line is accepted at most once."""
    references = [_to_jamo(line.text) for line in lines]
    spans = find_chunks(activity)
    hypotheses: dict[Span, str] = {}
    accepted: list[Segment] = []
    for _ in range(ALIGNMENT_PASSES):
        pending = [span for span in spans if span not in hypotheses]
        if not pending:
            break
        hypotheses.update(zip(pending, transcribe(pending), strict=True))
        rates = {
            span: activity[slice(*span)].sum() / max(1, len(_to_jamo(hypotheses[span]))) for span in spans
        }
        blocks_per_jamo = float(np.median(list(rates.values())))
        chunks = []
        for span, rate in rates.items():
            has_pause = any(pause.length >= PAUSE_BLOCKS / 3 for pause in _select_pause(activity, span))
            is_slow = has_pause and rate > MAX_DURATION_RATIO * blocks_per_jamo
            chunks.append(Segment(span, hypotheses[span], is_slow=is_slow))
        groups = align_chunks(chunks, references)
        segments = [_validate_segment(_join_chunks(group), lines) for group in groups]
        accepted += [segment for segment in segments if not segment.problem]
        resolved = {segment.lines[0] for segment in accepted if len(segment.lines) == 1}
        missing = [text for index, text in enumerate(references) if index not in resolved]
        spans = []
        for index, (group, segment) in enumerate(zip(groups, segments, strict=True)):
            if segment.problem or len(segment.lines) > 1:
                neighbors = segments[max(0, index - 1) : index + 2]
                is_near_doubtful = any(neighbor.lines and neighbor.problem for neighbor in neighbors)
                spans += _split_chunks(activity, group, references, missing, is_near_doubtful)
            else:
                spans += [chunk.span for chunk in group]
    candidates = list(_propose_spans(activity, groups, accepted, references, blocks_per_jamo))
    texts = transcribe([candidate.span for candidate in candidates]) if candidates else []
    for candidate, text in zip(candidates, texts, strict=True):
        candidate = _validate_segment(Segment(candidate.span, text, candidate.lines), lines)
        accepted += [] if candidate.problem else [candidate]
    return _select_takes(accepted, segments, len(activity))


def _propose_spans(
    activity: np.ndarray,
    groups: Sequence[Sequence[Segment]],
    accepted: Sequence[Segment],
    references: Sequence[str],
    blocks_per_jamo: float,
) -> Iterator[Segment]:
    """Yield runs of unused chunks that may be a missing line, since ASR is unreliable on short chunks."""
    used = {segment.span: segment.lines for segment in accepted}
    resolved = {index for lines in used.values() for index in lines}
    next_line = 0
    unused: list[Segment] = []
    for group in [*groups, []]:
        lines = used.get(_join_chunks(group).span) if group else range(len(references), len(references))
        if lines is None:
            unused += group
            continue
        for index in sorted(set(range(next_line, lines.start)) - resolved)[:MAX_MATCH_LINES]:
            reference = references[index]
            errors = {}
            for first, last in combinations(range(min(len(unused), MAX_MATCH_CHUNKS)), 2):
                run = _join_chunks(unused[first : last + 1])._replace(lines=range(index, index + 1))
                ratio = activity[slice(*run.span)].sum() / (blocks_per_jamo * max(1, len(reference)))
                if 1 / MAX_DURATION_RATIO < ratio < MAX_DURATION_RATIO and not _has_restart(run, reference):
                    errors[run] = abs(np.log(ratio))
            yield from sorted(errors, key=errors.__getitem__)[:3]
        next_line = lines.stop
        unused = []


def _has_restart(segment: Segment, reference: str) -> bool:
    """Return whether the hypothesis repeats two syllables of `reference`, which is in jamo."""
    hypothesis = "".join(normalize_reference(segment.hypothesis))
    syllables = unicodedata.normalize("NFC", reference)
    return any(
        hypothesis.count(bigram) > syllables.count(bigram) for bigram in map("".join, pairwise(syllables))
    )


def align_chunks(chunks: Sequence[Segment], references: Sequence[str]) -> list[list[Segment]]:
    """Return `chunks` in groups, each labeled with the lines whose jamo, `references`, it best matches.

    The Viterbi state is the index of the next line. Lines may be skipped, repeated or out of order, and
    a chunk that matches no line is a group without lines.
    """
    texts = [_to_jamo(chunk.hypothesis) for chunk in chunks]
    prefixes = ["".join(references[index : index + 3])[:PREFIX_JAMO] for index in range(len(references))]
    # For each chunk boundary, by state: the score, the previous boundary and state, and the matched lines.
    lattice: list[dict[int, tuple[float, int, int, range]]] = [{} for _ in range(len(chunks) + 1)]
    lattice[0][0] = (0, 0, 0, range(0))
    for start in range(len(chunks)):
        states = sorted(lattice[start], key=lambda state: -lattice[start][state][0])[:BEAM_WIDTH]
        lattice[start] = {state: lattice[start][state] for state in states}
        joined = list(accumulate(texts[start : start + MAX_MATCH_CHUNKS]))
        similar = process.extract(joined[-1][:PREFIX_JAMO], prefixes, scorer=fuzz.ratio)
        first_lines = {*states, *range(states[0] - 2, states[0] + 4), *(index for *_, index in similar)}
        for (chunk_count, lines, gain), state in product(
            _score_matches(joined, references, first_lines), states
        ):
            score = lattice[start][state][0] + gain
            if lines and lines.start != state:
                score -= JUMP_PENALTY + abs(lines.start - state) / len(references)
            next_state = lines.stop if lines else state
            if score > lattice[start + chunk_count].get(next_state, (-np.inf,))[0]:
                lattice[start + chunk_count][next_state] = (score, start, state, lines)
    groups = []
    end = len(chunks)
    state = max(lattice[end], key=lambda state: lattice[end][state][0])
    while end:
        _, start, state, lines = lattice[end][state]
        groups.append([chunk._replace(lines=lines) for chunk in chunks[start:end]])
        end = start
    return groups[::-1]


def _score_matches(
    joined: Sequence[str], references: Sequence[str], first_lines: set[int]
) -> Iterator[tuple[int, range, float]]:
    """Yield the chunk count, lines and score of each match. `joined[n]` has the jamo of n + 1 chunks."""
    yield 1, range(0), 0
    for first, line_count in product(sorted(first_lines), range(1, MAX_MATCH_LINES + 1)):
        if 0 <= first <= len(references) - line_count:
            reference = "".join(references[first : first + line_count])
            max_score = len(reference) - (JUMP_PENALTY + 1) * (line_count - 1)  # no cheaper than a skip
            for chunk_count, text in enumerate(joined, 1):
                score = max_score - 2 * Levenshtein.distance(reference, text) - chunk_count / 10
                if score > 0:
                    yield chunk_count, range(first, first + line_count), score


def _join_chunks(chunks: Sequence[Segment]) -> Segment:
    span = Span(chunks[0].span.start, chunks[-1].span.end)
    hypothesis = " ".join(chunk.hypothesis for chunk in chunks)
    return Segment(span, hypothesis, chunks[0].lines, is_slow=any(chunk.is_slow for chunk in chunks))


def _validate_segment(segment: Segment, lines: Sequence[ManifestEntry]) -> Segment:
    """Return `segment` with its `problem`, which is empty if the hypothesis confirms the text."""
    if not segment.lines:
        return segment._replace(problem="not in the script")
    text = " ".join(lines[index].text for index in segment.lines)
    reference = "".join(normalize_reference(text))
    hypothesis = "".join(normalize_hypothesis(text, segment.hypothesis))
    # An ASR error rarely changes the number of syllables, unlike a misplaced cut or a false start.
    opcodes = SequenceMatcher(None, reference, hypothesis, autojunk=False).get_opcodes()
    differences = [abs((end - start) - (last - first)) for _, start, end, first, last in opcodes]
    jamo = [unicodedata.normalize("NFD", syllables) for syllables in (reference, hypothesis)]
    problem = ""
    if segment.is_slow:  # Whisper tends to omit a false start
        problem = "too long for its text"
    elif max(differences) > 1 or {opcodes[0][0], opcodes[-1][0]} & {"insert", "delete"}:
        problem = "words are added or missing"
    elif Levenshtein.distance(*jamo) > MAX_JAMO_ERROR_RATE * len(jamo[0]):
        problem = "differs from the script"
    elif segment.span.length > MAX_CLIP_BLOCKS:
        problem = f"longer than {MAX_CLIP_BLOCKS // vad.BLOCKS_PER_SECOND} s"
    elif len({lines[index].speaker for index in segment.lines}) > 1:
        problem = "several speakers"
    return segment._replace(problem=problem)


def _split_chunks(
    activity: np.ndarray,
    chunks: Sequence[Segment],
    references: Sequence[str],
    missing: Sequence[str],
    is_near_doubtful: bool,
) -> list[Span]:
    """Return the spans of a group's `chunks`, each split once if it may contain the boundary of a line."""
    lengths = [len(_to_jamo(chunk.hypothesis)) for chunk in chunks]
    offsets = np.cumsum([0] + [len(references[index]) for index in chunks[0].lines], dtype=float)
    boundaries = offsets[1:-1] * sum(lengths) / max(1, offsets[-1])  # in the joined hypotheses
    spans = []
    for chunk, length, offset in zip(chunks, lengths, accumulate(lengths, initial=0), strict=False):
        fractions = [(index - offset) / length for index in boundaries if 0 < index - offset < length]
        if len(chunk.lines) > 1:
            needs_split = bool(fractions) or chunk.is_slow
        elif chunk.lines:  # other speech may precede or follow the line
            is_edge = chunk in (chunks[0], chunks[-1])
            needs_split = chunk.is_slow or (is_edge and sum(lengths) > offsets[-1])
        else:
            query = _to_jamo(chunk.hypothesis)
            match = process.extractOne(query, missing, scorer=fuzz.partial_ratio, score_cutoff=75)
            needs_split = bool(match) or is_near_doubtful  # it may have that line's first or last word
        fraction = fractions[len(fractions) // 2] if fractions else None
        spans += _split_span(chunk.span, _select_pause(activity, chunk.span, fraction) if needs_split else [])
    return spans


def _select_takes(
    accepted: Sequence[Segment], last_pass: Sequence[Segment], block_count: int
) -> list[Segment]:
    """Keep each line's last accepted take, preferring single lines, and list the rest of `last_pass`."""
    is_used = np.zeros(block_count, bool)
    used_lines: set[int] = set()
    segments = []
    for segment in sorted(
        accepted, key=lambda segment: (len(segment.lines), -segment.span.start, segment.span.end)
    ):
        if used_lines.isdisjoint(segment.lines) and not is_used[slice(*segment.span)].any():
            is_used[slice(*segment.span)] = True
            used_lines.update(segment.lines)
            segments.append(segment)
    for segment in last_pass:
        if not is_used[slice(*segment.span)].all():
            segments.append(segment._replace(problem=segment.problem or "another take is used"))
    return sorted(segments, key=lambda segment: segment.span)


@lru_cache(maxsize=2**15)
def _to_jamo(text: str) -> str:
    return unicodedata.normalize("NFD", "".join(normalize_reference(text)))


def _get_block_size(recording: soundfile.SoundFile) -> int:
    return max(1, round(vad.BLOCK_SECONDS * recording.samplerate))


def _read_span(recording: soundfile.SoundFile, span: Span) -> np.ndarray:
    recording.seek(span.start * _get_block_size(recording))
    return recording.read(span.length * _get_block_size(recording), dtype="float32")


def _transcribe_spans(
    recording: soundfile.SoundFile,
    directory: Path,
    settings: EvaluationSettings,
    cache: Path,
    spans: Sequence[Span],
) -> list[str]:
    items = []
    for span in spans:
        path = directory / f"{span.start}-{span.end}.wav"
        soundfile.write(path, _read_span(recording, span), recording.samplerate)
        items.append(AudioItem(Utterance(path.stem, "", path.name), path))
    table = evaluate_audio([AudioSet({}, items)], settings, cache, "Transcribing")
    for item in items:
        item.path.unlink()
    return list(table["heard"])


def _write_corpus(
    recording: soundfile.SoundFile, segments: list[Segment], lines: list[ManifestEntry], directory: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    block_seconds = _get_block_size(recording) / recording.samplerate
    clips: list[dict[str, str]] = []
    exclusions = []
    for segment in segments:
        start, end = (f"{block * block_seconds:.2f}" for block in segment.span)
        row = {"text": segment.hypothesis, "text_source": "machine transcript", "start": start, "end": end}
        if lines:
            matched = [lines[index] for index in segment.lines]
            row["text"] = " ".join(line.text for line in matched)
            row["text_source"] = "; ".join(line.source for line in matched)
            if matched and matched[0].speaker:
                row["speaker"] = matched[0].speaker
        if segment.problem:
            exclusions.append(row | {"reason": segment.problem, "hypothesis": segment.hypothesis})
        else:
            name = f"wavs/{len(clips) + 1:05d}.wav"
            soundfile.write(directory / name, _read_span(recording, segment.span), recording.samplerate)
            clips.append({"audio": name, **row})
    if not clips:
        raise SaltError("no speech matches the script" if lines else "the recording has no Korean speech")
    located = {index for segment in segments for index in segment.lines}
    for line in (line for index, line in enumerate(lines) if index not in located):
        exclusions.append({"reason": "not found in the audio", "text": line.text, "text_source": line.source})
    metadata = pd.DataFrame(clips)
    metadata.to_csv(directory / "metadata.csv", index=False, encoding="utf-8-sig")
    excluded = pd.DataFrame(exclusions, columns=EXCLUSION_COLUMNS)
    (directory / "excluded.csv").write_bytes(to_csv_bytes(excluded))
    return metadata, excluded


def _check_outputs_absent(directory: Path) -> None:
    for path in (directory / name for name in OUTPUT_NAMES):
        if path.exists() or path.is_symlink():
            raise SaltError(f"{path} already exists; choose another output directory")
