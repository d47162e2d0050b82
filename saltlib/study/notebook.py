"""The notebooks' context: an experiment, its results directory and the reports that write there."""

import html
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import HTML, Javascript, display

from saltlib.corpus.utterance import Utterance, format_duration, list_speakers, sum_seconds
from saltlib.errors import SaltError
from saltlib.evaluation.metrics import Metric
from saltlib.experiment.counts import measure_counts
from saltlib.experiment.experiment import Experiment, open_experiment
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.selection import compute_validation_curve
from saltlib.experiment.training import build_example, build_trainer, load_synthesizer
from saltlib.files import compute_digest
from saltlib.pipeline.stage_versions import check_sources_unchanged
from saltlib.stats.sentences import RATE_COLUMNS, drop_missing, intervals
from saltlib.study import control_plots, findings, plots
from saltlib.study.parameters import load_notebook_profile
from saltlib.study.report import NO_MATH_CLASSES, Report, render_audio_players, style_table
from saltlib.study.results import ResultsDirectory, get_provenance, open_results
from saltlib.study.style import apply_plot_style
from saltlib.text.schemes import PAPER_SCHEMES, Scheme, is_corpus_dependent, to_scheme
from saltlib.tokenization.corpus_text import CorpusText

if TYPE_CHECKING:
    from saltlib.synthesis.synthesizer import Synthesizer
    from saltlib.training.trainer import Trainer

logger = logging.getLogger(__name__)

# Small enough for a large model on a laptop.
DRY_RUN_UTTERANCES = 32
DRY_RUN_BATCH_FRAMES = 2400


@dataclass
class StudyContext:
    """What a notebook works with. Its properties neither write nor move any file."""

    profile: Profile
    _experiment: Experiment | SaltError  # the error if the corpus is unavailable, as notebook 02 allows
    notebook: str = "a notebook"
    counts_provenance: dict[str, str] | None = None  # set by `collect_counts` if it loads stored counts
    _has_custom_error_rate: bool = False

    corpus = property(attrgetter("experiment.data.corpus"), doc="The validated corpus, with its `issues`.")
    split = property(
        attrgetter("experiment.data.split"), doc="The train, validation, test and reference sets."
    )
    speaker = property(attrgetter("experiment.data.speaker"), doc="The speaker of the held-out sentences.")
    text = property(attrgetter("experiment.data.text"), doc="The corpus's pronunciations and tokens.")
    credits = property(attrgetter("experiment.credits"), doc="The attributions of every corpus in use.")
    curve = staticmethod(compute_validation_curve)

    @property
    def experiment(self) -> Experiment:
        """The experiment, with its runs, directories and stages."""
        if isinstance(self._experiment, SaltError):
            raise self._experiment
        return self._experiment

    @cached_property
    def results(self) -> ResultsDirectory:
        """The results directory, `figures/<name>/`."""
        return open_results(self.experiment, self.notebook)

    @property
    def schemes(self) -> dict[str, Scheme]:
        """The paper's schemes and those of the arms, by name. Only a fitted scheme needs the corpus."""
        specs = {name: name for name in PAPER_SCHEMES} | {arm.name: arm.scheme for arm in self.profile.arms}
        if any(is_corpus_dependent(spec) or to_scheme(spec).learns_tokens for spec in specs.values()):
            return self.text.schemes
        return {name: to_scheme(spec) for name, spec in specs.items()}

    @property
    def text_report(self) -> Report:
        """The report for results that depend only on the text."""
        caption = f"{self.corpus.name}, text of {len(self.corpus.utterances):,} sentences"
        return Report(self.results, f"{caption} · G2P: {self.profile.g2p}", self.corpus.credits)

    @property
    def report(self) -> Report:
        """The report for results of the trained models, captioned with the experiment's conditions."""
        note = " · with the notebook's own error rate" if self._has_custom_error_rate else ""
        provenance = self.counts_provenance
        if provenance:
            note += f" · {provenance['source']}"
        else:  # only `collect_counts` acts on `from_counts`
            measuring_profile = self.profile.model_copy(update={"from_counts": False})
            provenance = get_provenance(replace(self.experiment, profile=measuring_profile))
        return Report(self.results, _format_conditions(self.experiment) + note, self.credits, provenance)

    def training_text(self, name: str | None = None) -> CorpusText:
        """Return the text that the arm `name` trains on, by default that of the training set."""
        return self.experiment.data.get_training_text(name)

    def split_sizes(self) -> pd.DataFrame:
        """Return the sentences, recordings, minutes and speakers in each part of the split."""
        rows = []
        for name, utterances in vars(self.split).items():
            recorded = [utterance for utterance in utterances if utterance.audio]
            speaker_count = len(list_speakers(utterances))
            rows.append((name, len(utterances), len(recorded), sum_seconds(recorded) / 60, speaker_count))
        return pd.DataFrame(rows, columns=["split", "sentences", "recordings", "minutes", "speakers"])

    def train(self, arms: list[RunSpec] | None = None) -> pd.DataFrame:
        """Train `arms`, by default all of `experiment.runs`, and return the losses at each step."""
        trained = [run.directory.path.name for run in self.experiment.runs]
        self.results.update_notebook_state(finished=False, trained=trained)
        if not all(run.is_trained for run in arms or self.experiment.runs):
            logger.info("The bar waits while each run computes its mel spectrograms and any alignment.")
        return self.experiment.train(arms)

    def show_alignments(self, utterance: int) -> None:
        """Draw the training recording at index `utterance` under each arm's aligned tokens."""
        recording = [run for run in self.experiment.runs if run.is_first_seed][-1].utterances[utterance]
        alignments = {}
        for run, synthesizer in _load_last_checkpoints(self.experiment):
            if recording not in run.utterances:
                print(f"{run.name} did not train on this recording, and is not shown.")
                continue
            example = build_example(run, run.utterances.index(recording))
            alignment = synthesizer.load_model().align_tokens(example)
            if alignment is None:
                print(f"{self.profile.backbone.label} has no alignment to show: it learns one implicitly.")
                return
            alignments[run.name] = alignment
        self.report.add_caption(plots.plot_alignments(example.mel(), alignments))

    def listen(self, text: str) -> HTML:
        """Return audio players of `text`, synthesized by each arm's last checkpoint."""
        prompts = self.split.reference[:1] if self.profile.backbone.needs_prompt else []
        synthesizers = _load_last_checkpoints(self.experiment)
        return render_audio_players(
            {run.name: model.synthesize([text], prompts)[0] for run, model in synthesizers}
        )

    def sweep(self) -> pd.DataFrame:
        """Evaluate every checkpoint on the validation set, and return arm, scheme, seed, step and cer."""
        require_training(self)
        return self.curve(self.experiment.evaluate_validation())

    def recompute_errors(self, count_errors: Callable[[str, str], Sequence[float]]) -> list[pd.DataFrame]:
        """Return the per-utterance tables of the sweep and of the recordings, under a custom CER.

        Args:
            count_errors: Maps a reference and a hypothesis to the edit count and the reference length.
        """
        require_training(self)
        tables = [self.experiment.evaluate_validation(), self.experiment.evaluate_ground_truth()]
        columns = list(RATE_COLUMNS["cer"])
        self._has_custom_error_rate = False
        for table in tables:
            counts = pd.DataFrame(map(count_errors, table["text"], table["heard"]), columns=columns)
            self._has_custom_error_rate |= bool((counts != table[columns]).any(axis=None))
            table[columns] = counts
        return tables

    def select_checkpoints(self, curve: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
        """Select the checkpoints in `rows` for the test, and return the rows of `curve` that are tested."""
        self.experiment.select_checkpoints(rows)
        self.results.archive_other_selections(_compute_selection_key(self.experiment))
        return get_selected_rows(self.experiment, curve)

    def test_errors(self, metrics: Sequence[Metric] = ()) -> pd.DataFrame:
        """Return one row per arm, seed and test sentence, with a column for each of `metrics`."""
        require_training(self)
        _record_selection(self)
        return self.experiment.evaluate_test(metrics)

    def run_metrics(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Return one row per arm and seed, with intervals over the sentences, conditions and provenance."""
        return self.experiment.summarize_runs(errors).assign(**(self.report.provenance or {}))

    def differences(self, errors: pd.DataFrame, measure: str = "cer") -> pd.DataFrame:
        """Return each arm's paired difference from the baseline, then the profile's `comparisons`."""
        return self.experiment.compare_arms(errors, measure)

    def save_rates(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Plot, save and return each arm's test CER and WER."""
        rates = intervals(errors, ["arm"])
        self.report.figure("test_metrics", plots.error_bars, test_intervals=rates)
        self.report.latex("test_intervals", rates)
        return rates

    def save_differences(self, differences: pd.DataFrame, measure: str = "cer") -> None:
        """Plot and save a table of `differences`. For CER, the baseline's rows are also saved separately."""
        bounds = ["corrected_low", "corrected_high"]
        columns = ["arm", "baseline", "difference", "low", "high", "p", *bounds]
        if measure == "cer":
            against_baseline = differences.loc[differences.baseline == self.profile.baseline, columns]
            self.report.save(differences=against_baseline.drop(columns="baseline"))
        if differences.empty:
            print("There is only one arm, so there is nothing to compare.")
        elif measure == "cer":
            self.report.figure("differences", control_plots.differences, comparisons=differences)
            self.report.latex("comparisons", differences[["arm", "baseline", "difference", *bounds, "p"]])
        else:
            name = f"differences_{measure}"
            plot = partial(control_plots.differences, measure=measure, in_points=False)
            self.report.figure(name, plot, **{name: differences})

    def conclude(self, *sentences: str, table: pd.DataFrame | None = None) -> HTML:
        """Record the notebook as finished, and return `render_conclusion(sentences, table)`."""
        if isinstance(self._experiment, Experiment):
            self.results.finish_notebook()
        return render_conclusion(sentences, table)


def render_conclusion(sentences: Sequence[str], table: pd.DataFrame | None = None) -> HTML:
    """Return the non-empty `sentences` as a list for display, followed by `table` if it has rows."""
    items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences if sentence)
    table_html = ""
    if table is not None and len(table):
        table_html = style_table(table, rates=()).set_properties(**{"white-space": "pre"}).to_html()
    return HTML(f"<ul class='{NO_MATH_CLASSES}'>{items}</ul>{table_html}")


def open_study(namespace: Mapping[str, Any], notebook: str = "a notebook") -> StudyContext:
    """Open the corpus, and return the context of the profile that a notebook's first cell describes.

    Args:
        namespace: The `globals()` of a notebook or script, or any mapping of `profile` and its overrides.
        notebook: The name under which the results directory lists the files that are written.
    """
    if "get_ipython" in namespace:
        namespace["get_ipython"]().set_custom_exc((KeyboardInterrupt, SaltError), _show_error)
    check_sources_unchanged()
    profile, overrides = load_notebook_profile(namespace)
    apply_plot_style()
    print(f"Profile {profile.name}" + (f", with its {', '.join(overrides)} changed." if overrides else "."))
    try:
        experiment = open_experiment(profile)
    except SaltError as error:
        return StudyContext(profile, error, notebook)
    return StudyContext(experiment.profile, experiment, notebook)


def _compute_selection_key(experiment: Experiment) -> str:
    """Return a hash of the step that is selected for the test in each run."""
    return compute_digest([experiment.get_selected_step(run) for run in experiment.runs])


def _record_selection(study: StudyContext) -> None:
    """Record that the notebook's files depend on the selected checkpoints, and archive those of others."""
    selection_key = _compute_selection_key(study.experiment)
    study.results.archive_other_selections(selection_key)
    study.results.update_notebook_state(finished=False, tested=selection_key)


def collect_counts(study: StudyContext) -> pd.DataFrame:
    """Return the test errors of `measure_counts`, save their summary, and note in `study` what was loaded."""
    counts_directory = study.results.directory / "counts"
    stored_paths = set(counts_directory.glob("*.csv"))
    errors = measure_counts(study.experiment)
    run_count = len(study.experiment.runs)
    loaded_count = run_count - len(set(counts_directory.glob("*.csv")) - stored_paths)
    if study.profile.from_counts and loaded_count:
        source = f"{loaded_count} of {run_count} runs loaded from stored counts"
        study.counts_provenance = get_provenance(study.experiment) | {"source": source}
    _record_selection(study)
    # Another notebook's table also has the scores, so it is kept.
    if study.results.read_contents()["files"].get("test_metrics.csv") in (None, study.notebook):
        study.report.save(test_metrics=study.run_metrics(errors))
        if study.experiment.data.near_duplicate_ids:  # stored counts may have rows that these tables exclude
            study.report.save(test_errors=errors.drop(columns="misheard"))
    return errors


def get_selected_rows(experiment: Experiment, curve: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `curve` whose checkpoints are selected for the test."""
    selected = [(run.name, run.seed, experiment.get_selected_step(run)) for run in experiment.runs]
    return curve.merge(pd.DataFrame(selected, columns=["arm", "seed", "step"]))


def build_dry_run_trainer(study: StudyContext) -> "Trainer":
    """Return a trainer of the first arm's initial model on a few utterances. It saves nothing."""
    study.experiment.check()
    run = study.experiment.runs[0]
    utterances = sorted(run.utterances, key=lambda utterance: utterance.speaker != run.speakers[0])
    trainer = build_trainer(replace(run, utterances=utterances[:DRY_RUN_UTTERANCES]))
    batch_frames = min(trainer.settings.batch_frames, DRY_RUN_BATCH_FRAMES)
    trainer.settings = trainer.settings.model_copy(update={"batch_frames": batch_frames})
    return trainer


def compare_metrics(
    study: StudyContext, errors: pd.DataFrame, metrics: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Return `study.differences` in each of `metrics`, over the sentences on which it is not NaN."""
    tables = {metric: drop_missing(errors, metric) for metric in metrics}
    return {metric: study.differences(rows, metric) for metric, rows in tables.items() if len(rows)}


def describe_test_results(study: StudyContext, rates: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    """Return sentences that state the arms' test `rates`, their `differences` and any caveats."""
    caveats = findings.describe_caveats(rates, study.corpus.name)
    return list(filter(None, [findings.ranking(rates), *findings.differences(differences), caveats]))


def require_training(study: StudyContext) -> None:
    """Raise if the runs are untrained, or if the results directory holds the training of other runs."""
    for run in study.experiment.runs:
        if not run.is_trained:
            from saltlib.models.checkpoints import read_checkpoint_metadata

            paths = map(run.directory.get_checkpoint_path, run.profile.training.checkpoint_steps)
            for path in filter(Path.exists, paths):
                read_checkpoint_metadata(path)  # raises an error that names a corrupt file
    study.experiment.require_trained()
    states = study.results.read_contents()["notebooks"].values()
    trained = {name for state in states for name in state.get("trained", ())}
    is_stale = trained and any(run.directory.path.name not in trained for run in study.experiment.runs)
    if is_stale and study.results.has_other_configuration():
        raise SaltError(
            f"{study.results.directory} holds a training with {study.results.describe_mismatch()}; use those "
            "settings in this notebook's first cell too, or run 03_fine_tuning.ipynb with these"
        )


def _load_last_checkpoints(experiment: Experiment) -> "Iterator[tuple[RunSpec, Synthesizer]]":
    experiment.require_trained()
    for run in experiment.runs:
        if run.is_first_seed:
            yield run, load_synthesizer(run, run.steps)


def _format_conditions(experiment: Experiment) -> str:
    data = experiment.data
    speakers = _format_speakers(data.split.train, data.speaker)
    parts = [
        "{corpus}, {speech} of training speech".format(**experiment.get_conditions()) + speakers,
        "{backbone} with {vocoder} · judged by {judge}".format(**experiment.get_conditions()),
    ]
    if speakers:
        parts.append("the paper's speech is of one speaker")
    for name, run in {run.name: run for run in experiment.runs if run.settings.corpus}.items():
        speech = f"{data.arm_corpora[name].name}, {format_duration(sum_seconds(run.utterances))}"
        parts.append(f"{name} trains on {speech}{_format_speakers(run.utterances, run.speakers[0])}")
    bases = dict.fromkeys(Path(arm.start_from).name for arm in experiment.profile.arms if arm.start_from)
    if bases:
        parts.append(f"later arms count their steps from the end of {', '.join(bases)}")
    return " · ".join(parts)


def _format_speakers(utterances: list[Utterance], main_speaker: str) -> str:
    speaker_count = len(list_speakers(utterances))
    return f" from {speaker_count} speakers, spoken as {main_speaker}" if speaker_count > 1 else ""


def _show_error(shell: Any, error_type: type, error: BaseException, *_: Any, **__: Any) -> list[str]:
    """Show a `SaltError` or an interrupt as one line, and return it in a list, as IPython requires."""
    lines = ["Interrupted. Finished work is kept, and running the cell again resumes."]
    if isinstance(error, SaltError):
        lines = error._render_traceback_()
        # Run All scrolls to the last cell. The delay lets Jupyter attach the output first.
        display(Javascript("setTimeout(() => element.scrollIntoView({block: 'center'}), 300)"))
    shell._showtraceback(error_type, error, lines)
    return lines
