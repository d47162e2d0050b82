"""The self-contained report.html of `saltlib judge` and of a study. It holds sentences and audio."""

from base64 import b64encode
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from rapidfuzz.distance import Levenshtein

from saltlib import __version__
from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.errors import SaltError
from saltlib.evaluation.error_rates import normalize_hypothesis, normalize_reference
from saltlib.experiment.experiment import Experiment
from saltlib.files import write_bytes
from saltlib.study.notebook import StudyContext, describe_test_results
from saltlib.study.report import PERCENT_COLUMNS, Report, encode_mp3, select_main_columns
from saltlib.tables import format_table

REPORT_FILENAME = "report.html"
MAX_BYTES = 19_000_000
MAX_SENTENCES = 10
MAX_WORDS = 10  # per system
MAX_CHARACTERS = 500  # shown of one text
MAX_CLIP_SECONDS = 30
_MAIN_FIGURES = ("intervals", "test_metrics", "differences", "differences_cer", "cer_curve", "clip_scores")

Segment = tuple[str, str]  # a span of the reference, and the hypothesis that is aligned with it


@dataclass
class MediaBudget:
    """An encoder of data URIs, which returns "" for a file that exceeds `remaining_bytes`."""

    remaining_bytes: int

    def embed_image(self, path: Path) -> str:
        return self._embed(path.read_bytes(), "image/png") if self.remaining_bytes > 0 else ""

    def embed_audio(self, path: Path) -> str:
        if self.remaining_bytes <= 0:
            return ""
        return self._embed(encode_mp3(read_audio(path)[: MAX_CLIP_SECONDS * SAMPLE_RATE]), "audio/mpeg")

    def _embed(self, content: bytes, media_type: str) -> str:
        uri = f"data:{media_type};base64,{b64encode(content).decode()}"
        if len(uri) > self.remaining_bytes:
            return ""
        self.remaining_bytes -= len(uri)
        return uri


def render_report(
    title: str,
    report: Report,
    findings: list[str],
    rates: pd.DataFrame,
    differences: pd.DataFrame,
    errors: pd.DataFrame,
) -> bytes:
    """Return the page, in which figures and audio fill at most what the text leaves of `MAX_BYTES`.

    Args:
        title: The page's heading.
        report: Gives the caption, the credits and the directory of the figures.
        findings: Sentences of plain text.
        rates: A row per system, with intervals. Any of the tables may be empty.
        differences: A row per pair of systems, in CER.
        errors: The per-utterance table, with texts, hypotheses and audio paths.
    """
    tables = {"Scores": rates, "Paired differences in CER": differences}
    filenames = [
        name for name in report.results.read_contents()["files"] if not name.startswith("simulated_")
    ]
    figures = [path for path in sorted(report.results.directory.glob("*.png")) if path.name in filenames]
    if "missing" not in errors:
        errors = errors.assign(missing=False)
    source = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    render = partial(
        template.render,
        title=title,
        report=report,
        findings=findings,
        tables={
            heading: format_table(select_main_columns(table), PERCENT_COLUMNS)
            for heading, table in tables.items()
            if len(table)
        },
        main_figures=[path for name in _MAIN_FIGURES for path in figures if path.stem == name],
        other_figures=[path for path in figures if path.stem not in _MAIN_FIGURES],
        words=count_word_errors(errors) if len(errors) else {},
        sentences=select_worst_sentences(errors) if len(errors) else [],
        max_characters=MAX_CHARACTERS,
        max_seconds=MAX_CLIP_SECONDS,
        version=__version__,
    )
    text_bytes = len(render(media=MediaBudget(0)).encode())
    return render(media=MediaBudget(MAX_BYTES - text_bytes)).encode()


def align_words(reference: str, hypothesis: str) -> list[list[Segment]]:
    """Return the segments of each normalized reference word, by the character alignment of the CER."""
    words = normalize_reference(reference)
    word_indices = [index for index, word in enumerate(words) for _ in word]
    source = "".join(words)
    target = "".join(normalize_hypothesis(reference, hypothesis))
    pairs: dict[int, list[Segment]] = defaultdict(list)
    for opcode in Levenshtein.opcodes(source, target) if source else ():
        aligned = target[opcode.dest_start : opcode.dest_end]
        if opcode.tag == "insert":  # it belongs to the preceding word
            pairs[word_indices[max(opcode.src_start - 1, 0)]].append(("", aligned))
        for offset, position in enumerate(range(opcode.src_start, opcode.src_end)):
            pairs[word_indices[position]].append((source[position], aligned[offset : offset + 1]))
    return [_merge_segments(word) for word in pairs.values()]


def _merge_segments(segments: list[Segment]) -> list[Segment]:
    """Return `segments` with each run of matches joined, and each run of errors."""
    runs = groupby(segments, key=lambda segment: segment[0] == segment[1])
    return [_join_segments(list(run)) for _, run in runs]


def _join_segments(segments: list[Segment]) -> Segment:
    return "".join(segment[0] for segment in segments), "".join(segment[1] for segment in segments)


def count_word_errors(errors: pd.DataFrame) -> dict[str, list[tuple[str, int, int, str]]]:
    """Return each system's most often wrong words, as (word, errors, occurrences, commonest hypothesis)."""
    words = {}
    for system, rows in errors[~errors.missing].groupby("arm", sort=False):
        pairs = [
            _join_segments(word) for row in rows.itertuples() for word in align_words(row.text, row.heard)
        ]
        occurrences = Counter(word for word, _ in pairs)
        hypotheses: dict[str, Counter[str]] = defaultdict(Counter)
        for word, hypothesis in pairs:
            if word != hypothesis:
                hypotheses[word][hypothesis] += 1
        table = [
            (word, counts.total(), occurrences[word], counts.most_common(1)[0][0])
            for word, counts in hypotheses.items()
        ]
        words[str(system)] = sorted(table, key=lambda row: (-row[1], row[2]))[:MAX_WORDS]
    return words


def select_worst_sentences(errors: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """Return every system's row for the sentences of highest CER, taken from each system in turn.

    A system with several seeds is represented by its first. A missing clip does not select a sentence.
    """
    rows = errors.drop_duplicates(["arm", "id"]).assign(
        cer=lambda table: table.character_edits / table.characters
    )
    ranked = rows[(rows.cer > 0) & ~rows.missing].sort_values(["cer", "characters"], ascending=False)
    ranked = ranked.assign(position=ranked.groupby("arm").cumcount()).sort_values("position", kind="stable")
    sentences = [rows[rows.id == name].to_dict("records") for name in ranked.id.unique()[:MAX_SENTENCES]]
    for row in (row for sentence in sentences for row in sentence):
        row["words"] = align_words(row["text"][:MAX_CHARACTERS], row["heard"][:MAX_CHARACTERS])
    return sentences


def write_study_report(experiment: Experiment) -> None:
    """Write the report of the experiment's results to its run directory. Nothing is measured for it."""
    study = StudyContext(experiment.profile, experiment)
    contents = study.results.read_contents()
    rates, differences = (
        study.results.read_table(name) if name in contents["tables"] else pd.DataFrame()
        for name in ("test_intervals.csv", "comparisons.csv")
    )
    errors = pd.DataFrame()
    findings = []
    report = study.text_report
    if len(rates):
        with suppress(SaltError):  # the results may be committed ones, whose checkpoints are absent
            jobs = experiment.list_test_audio()
            if all(job.is_done and job.get_transcript_path().exists() for job in jobs):
                errors = experiment.evaluate(jobs, "Transcribing the test set")
        # The tables of earlier releases have no corrected intervals to describe.
        pairs = differences if "corrected_low" in differences else differences[:0]
        findings = describe_test_results(study, rates, pairs)
        record = contents["tables"]["test_intervals.csv"]
        provenance = {name: value for name, value in record.items() if name != "checksum"}
        caption = contents["figures"].get("test_metrics.png", {}).get("caption", "").partition("\n")[0]
        report = Report(study.results, caption, study.credits, provenance)
    page = render_report(
        f"SALT study: {experiment.profile.name}", report, findings, rates, differences, errors
    )
    write_bytes(experiment.run_directory / REPORT_FILENAME, page)
