"""`saltlib.judge`: tables and figures that compare the audio directories of any TTS systems."""

import sys
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field, PositiveInt

from saltlib.corpus.formats.entries import ManifestEntry, build_corpus
from saltlib.corpus.loading import open_corpus, read_corpus
from saltlib.corpus.utterance import Corpus
from saltlib.corpus.validation import validate_text
from saltlib.errors import SaltError
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.evaluate import EvaluationSettings, describe_asr_provenance, evaluate_audio
from saltlib.evaluation.metrics import MetricSettings
from saltlib.evaluation.systems import SystemAudio, list_audio, match_systems
from saltlib.experiment.profile import Lexicon, Name
from saltlib.listening.build import ListeningTest, build_test
from saltlib.paths import match_disk_path
from saltlib.pipeline.stage_versions import get_stage
from saltlib.settings import Settings
from saltlib.stats.sentences import differences, drop_missing, intervals, select_secondary_metrics, summary
from saltlib.study import control_plots, error_tables, findings, plots
from saltlib.study.html_report import REPORT_FILENAME, render_report
from saltlib.study.report import Report, select_main_columns
from saltlib.study.results import ResultsDirectory
from saltlib.study.style import use_temporary_style

_WRITER = "saltlib judge"
_STAGES = ("asr", "counts", "scores")
_TABLE_FILES = ("sentences.csv", "confusions.csv", "rates.csv", "differences.csv", "left_out.csv")
_LEADING_COLUMNS = ["arm", "cer", "cer_low", "cer_high", "wer", "wer_low", "wer_high"]
_DIFFERENCE_COLUMNS = ["measure", "arm", "baseline", "difference", "low", "high", "p", "uncorrected_p"]
_DIFFERENCE_COLUMNS += ["corrected_low", "corrected_high"]


class ComparisonSettings(Settings):
    systems: dict[Name, Path] = Field(min_length=1)
    out: Path = Path("judged")
    recordings: Path | None = None  # of the target speaker
    judge: ASRSettings = ASRSettings()
    metrics: MetricSettings = MetricSettings()
    lexicon: Lexicon = Field(default_factory=dict)
    threads: PositiveInt = 1
    workers: PositiveInt | None = None

    @property
    def cache_directory(self) -> Path:
        return self.out.expanduser() / "work"


@dataclass(frozen=True)
class ComparisonResult:
    rates: pd.DataFrame  # a row for each system
    differences: pd.DataFrame  # a row for each metric and pair of systems
    sentences: pd.DataFrame
    confusions: pd.DataFrame
    left_out: pd.DataFrame
    findings: list[str]
    out: Path
    listening_test: ListeningTest | None


def judge(
    texts: str | Path | Mapping[str, str],
    systems: Mapping[str, str | Path],
    out: str | Path = "judged",
    *,
    listening_test: bool = False,
    **settings: Any,
) -> ComparisonResult:
    """Evaluate each system's audio, and write its results and a report to `out`. See docs/your-audio.md.

    Args:
        texts: The path of a transcript or corpus, or a mapping of ids to sentences.
        systems: Each system's directory, whose audio files are named after those ids.
        out: The output directory.
        listening_test: Whether to also build a listening page.
        **settings: `recordings`, and a profile's `judge`, `metrics`, `lexicon`, `threads` and `workers`.

    Returns:
        The tables as DataFrames, and the findings as sentences.
    """
    if hasattr(sys.modules["__main__"], "__file__"):  # a worker would rerun a script that has no main guard
        settings.setdefault("workers", 1)
    config = ComparisonSettings.from_dict({"systems": systems, "out": out, **settings})
    corpus = validate_text(_load_texts(texts, config.cache_directory), config.lexicon)
    audio = match_systems(corpus, config.systems, config.recordings, config.cache_directory)
    test = _build_test(audio, config) if listening_test else None
    metrics = config.metrics.list_metrics(Path())
    metrics = [metric for metric in metrics if audio.recordings or not metric.is_speaker_similarity]
    evaluation = EvaluationSettings(config.judge, metrics, config.threads, config.workers)
    audio_sets = audio.to_audio_sets(config.cache_directory / "missing.wav")
    errors = evaluate_audio(audio_sets, evaluation, config.cache_directory)
    errors["missing"] = [item.is_missing for audio_set in audio_sets for item in audio_set.items]

    rates = summary(errors, ["arm"]).drop(columns="seeds")
    rows_by_metric = {"cer": errors, "wer": errors} | select_secondary_metrics(errors)
    for metric in metrics:
        rows = drop_missing(errors, metric.name)
        if len(rows):
            rows_by_metric[metric.name] = rows
            rates = rates.merge(intervals(rows, ["arm"], [metric.name]).drop(columns=["sentences", "seeds"]))
    pairs = [(later, earlier) for earlier, later in combinations(config.systems, 2)]
    contrasts = {name: differences(rows, pairs, name) for name, rows in rows_by_metric.items()}
    stacked = pd.concat([table.assign(measure=name) for name, table in contrasts.items()], ignore_index=True)
    syllables = error_tables.align_syllables(errors, audio.utterances)
    missing_counts = errors.groupby("arm").missing.sum()
    rates = rates[[*_LEADING_COLUMNS, *rates.columns.drop(_LEADING_COLUMNS)]]
    rates["missing"] = rates.arm.map(missing_counts)
    provenance = describe_asr_provenance(config.judge)
    provenance["stage_versions"] = " ".join(f"{name}={get_stage(name).version}" for name in _STAGES)
    confusions = {name: error_tables.confusions(rows) for name, rows in syllables.groupby("arm", sort=False)}
    tables = {
        "rates": rates.assign(**provenance),
        "differences": stacked[_DIFFERENCE_COLUMNS].assign(**provenance),
        "sentences": errors.drop(columns="seed").assign(**provenance),
        "confusions": pd.concat(confusions, names=["arm"]).reset_index("arm").reset_index(drop=True),
        "left_out": audio.issues,
    }
    tables = {name: table.rename(columns={"arm": "system"}) for name, table in tables.items()}

    caption = f"{len(audio.utterances):,} sentences of {corpus.name} · judged by {config.judge.label}"
    results = ResultsDirectory(config.out.expanduser(), _WRITER)
    report = Report(results, caption, corpus.credits, provenance)
    report.save(**tables)
    report.latex("rates", select_main_columns(tables["rates"]))
    figures = {"intervals": (plots.error_bars, rates), **control_plots.error_figures(syllables)}
    figures["confusions"] = (control_plots.confusions, tables["confusions"])
    for name in ("cer", "jer", "whisper_loss"):
        if len(contrasts.get(name, ())):
            label = findings.METRIC_LABELS[name]
            plot = partial(control_plots.differences, measure=label, in_points=name != "whisper_loss")
            figures[f"differences_{name}"] = (plot, contrasts[name])
    score_names = [metric.name for metric in metrics if metric.name in contrasts]
    if score_names:
        figures["clip_scores"] = (plots.clip_scores, errors[["arm", "seed", "id", *score_names]])
    _save_figures(report, figures)
    current = {*tables, *figures, "CREDITS", Path(REPORT_FILENAME).stem}
    written = [name for name, writer in results.read_contents()["files"].items() if writer == _WRITER]
    results.archive_files(
        [name for name in written if Path(name).stem not in current], "are of other systems"
    )
    failures = [
        f"{name} has no usable audio for {count:,} of {len(audio.utterances):,} sentences, "
        "which count as all wrong."
        for name, count in missing_counts[missing_counts > 0].items()
    ]
    overview = [findings.ranking(rates, "CER"), *failures]
    loops = findings.describe_asr_loops(errors)
    cer_findings = [*overview, *findings.differences(contrasts["cer"], has_seeds=False), loops]
    cer_differences = contrasts["cer"].rename(columns={"arm": "system"})
    page = render_report("TTS evaluation", report, cer_findings, tables["rates"], cer_differences, errors)
    results.write_file(REPORT_FILENAME, page)
    return ComparisonResult(
        **tables,
        findings=[*overview, *findings.describe_metrics(contrasts, has_seeds=False), loops],
        out=results.directory,
        listening_test=test,
    )


def build_listening_page(
    texts: str | Path | None, systems: Mapping[str, str | Path], out: str | Path = "judged", **settings: Any
) -> ListeningTest:
    """Return the listening test of `judge`, built with no model. Without `texts`, file names are ids."""
    config = ComparisonSettings.from_dict({"systems": systems, "out": out, **settings})
    if texts is None:
        names = list_audio(next(iter(config.systems.values())), config.cache_directory)
        corpus = build_corpus("the first system", [ManifestEntry(name, name, "") for name in names])
    else:
        corpus = validate_text(_load_texts(texts, config.cache_directory), config.lexicon)
    return _build_test(
        match_systems(corpus, config.systems, config.recordings, config.cache_directory), config
    )


def _build_test(audio: SystemAudio, config: ComparisonSettings) -> ListeningTest:
    stimuli, practice_path = audio.select_stimuli(config.metrics.rated_sentences)
    return build_test(stimuli, practice_path, config.cache_directory / "listening", config.metrics.seed)


def _load_texts(texts: str | Path | Mapping[str, str], cache_directory: Path) -> Corpus:
    if isinstance(texts, Mapping):
        if not texts or not all(isinstance(value, str) for pair in texts.items() for value in pair):
            raise SaltError("texts must map at least one id to its sentence, and both must be strings")
        rows = [[unicodedata.normalize("NFC", value) for value in pair] for pair in texts.items()]
        return build_corpus("your list", [ManifestEntry(name, name, text) for name, text in rows])
    if not isinstance(texts, str | Path):
        raise SaltError(f"texts must be a path or a mapping of ids to sentences, not {type(texts).__name__}")
    path = match_disk_path(Path(texts).expanduser())
    if not path.exists():
        return open_corpus(str(texts), Path(), cache_directory)
    if path.resolve().parent == cache_directory.parent.resolve() and path.name.lower() in _TABLE_FILES:
        raise SaltError(f"the results could replace {path}; set `out` to another directory")
    return read_corpus(path, cache_directory)


def _save_figures(report: Report, figures: Mapping[str, tuple[Any, pd.DataFrame]]) -> None:
    """Save each (plot function, table) of `figures` under its name."""
    with use_temporary_style():
        for name, (plot, table) in figures.items():
            report.figure(name, plot, **{name: table})
