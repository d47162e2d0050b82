"""Sentences computed from result tables, for the conclusions of notebooks and commands."""

from collections.abc import Iterable, Mapping

import pandas as pd

from saltlib.corpus.practice import SYNTHETIC_CORPUS_NAME
from saltlib.stats.significance import ALPHA
from saltlib.tables import format_p_value

METRIC_LABELS = {"cer": "CER", "jer": "jamo error rate", "whisper_loss": "Whisper loss"}
_LABELS = METRIC_LABELS | {
    "wer": "WER",
    "nasal_cer": "nasal-coda error rate",
    "distillmos": "predicted MOS (Distill-MOS)",
    "utmosv2": "predicted MOS (UTMOSv2)",
    "resemblyzer": "speaker similarity (Resemblyzer)",
    "wavlm_base_plus": "speaker similarity (WavLM)",
    "wavlm_base_plus_sv": "speaker similarity (WavLM-SV)",
    "mos": "MOS",
    "paper_cer": "reported CER",
    "paper_mos": "reported MOS",
    "paper_utmos": "reported UTMOS",
    "gini": "Gini",
    "renyi_efficiency": "Rényi efficiency",
}
_ONE_SEED = "one seed each cannot show whether the arms differ"
Contrasts = Mapping[str, pd.DataFrame]  # tables of `stats.sentences.differences`, by metric


def get_metric_label(metric: str) -> str:
    """Return the name of the column `metric` as it is written within a sentence."""
    return _LABELS.get(metric, metric.replace("_", " "))


def is_error_rate(metric: str) -> bool:
    """Return whether `metric` is shown in percent, and its differences in percentage points."""
    return any(word in get_metric_label(metric) for word in ("CER", "WER", "error rate"))


def format_p(p: float) -> str:
    """Return a p-value as "p = 0.041" or "p < 0.001"."""
    return f"p = {format_p_value(p)}".replace("= <", "<")


def _join_phrases(phrases: Iterable[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def _format_difference(value: float, metric: str) -> str:
    return (f"{100 * value:+.1f}" if is_error_rate(metric) else f"{value:+.3f}").replace("-", "−")


def ranking(rates: pd.DataFrame, measure: str = "test CER") -> str:
    """Return a sentence that lists the arms of `rates` by ascending CER."""
    rows = rates.sort_values("cer", kind="stable").itertuples()
    entries = ", ".join(f"{row.arm} {row.cer:.1%}" for row in rows)
    return f"From lowest to highest, the {measure} is: {entries}."


def differences(
    comparisons: pd.DataFrame, measure: str = "CER", in_points: bool = True, has_seeds: bool = True
) -> list[str]:
    """Return a sentence per row of `stats.sentences.differences`.

    Args:
        in_points: Whether to give differences in percentage points.
        has_seeds: Whether the arms are training recipes, about which a claim needs the variance between
            seeds. False compares fixed systems, as `saltlib judge` does.
    """
    template, unit = ("{:+.1%}", " points") if in_points else ("{:+.3f}", "")
    sentences = []
    for row in comparisons.fillna({"seed_variance_from": ""}).itertuples():  # NaN if read from CSV
        if pd.isna(row.p):
            sentences.append(f"There are too few sentences to compare {row.arm} with {row.baseline}.")
            continue
        values = (row.difference, row.corrected_low, row.corrected_high)
        value, low, high = (template.format(value).rstrip("%") for value in values)
        if has_seeds and not row.seed_variance_from:
            sentences.append(
                f"One {row.arm} model scored {value}{unit} in {measure} against one {row.baseline} model; "
                f"{_ONE_SEED}."
            )
            continue
        if row.p < ALPHA:
            direction = "lower" if row.difference < 0 else "higher"
            verdict = f"{row.arm} has a {direction} {measure} than {row.baseline}"
        else:
            verdict = f"{row.arm} and {row.baseline} do not differ significantly in {measure}"
        evidence = f"Holm-corrected interval {low} to {high}, p = {row.p:.2g}"
        if has_seeds and row.seed_variance_from != f"{row.arm}, {row.baseline}":
            evidence += f"; seed variance borrowed from {row.seed_variance_from}"
        sentences.append(f"{verdict}: {value}{unit} ({evidence}).")
    return sentences


def describe_metrics(comparisons: dict[str, pd.DataFrame], has_seeds: bool = True) -> list[str]:
    """Return the sentences of `differences` for each ASR metric that is a key of `comparisons`."""
    sentences = []
    for name, label in METRIC_LABELS.items():
        if name in comparisons:
            sentences += differences(comparisons[name], label, name != "whisper_loss", has_seeds)
    return sentences


def describe_contrast(contrasts: Contrasts, arm: str, baseline: str, topic: str) -> str:
    """Return a sentence under `topic` on `arm` against `baseline` in each metric, or "" if untested."""
    clauses: dict[str, list[str]] = {}
    equivalence = ""
    for metric, table in contrasts.items():
        rows = table[(table.arm == arm) & (table.baseline == baseline) & table.p.notna()]
        for row in rows.itertuples():
            direction = "lower" if row.difference < 0 else "higher"
            verdict = f"significantly {direction}" if row.p < ALPHA else "not significantly different"
            value = _format_difference(row.difference, metric) + (" points" if is_error_rate(metric) else "")
            clauses.setdefault(verdict, []).append(f"{get_metric_label(metric)} ({value})")
            if pd.notna(getattr(row, "equivalence_p", None)):
                equivalence = _describe_equivalence(row.margin, row.equivalence_p)
    if not clauses:
        return ""
    verdicts = "; ".join(f"{verdict} in {_join_phrases(metrics)}" for verdict, metrics in clauses.items())
    if all(map(_has_seeds, contrasts.values())):
        return f"{topic}: compared with {baseline}, {arm} is {verdicts}{equivalence}."
    return f"{topic}: compared with one {baseline} model, one {arm} model is {verdicts}."


def _describe_equivalence(margin: float, p: float) -> str:
    verdict = "are" if p < ALPHA else "are not shown to be"
    return f"; they {verdict} equivalent within ±{100 * margin:g} points of CER (uncorrected {format_p(p)})"


def summarize_contrasts(table: pd.DataFrame, metric: str = "cer") -> str:
    """Return one sentence that names the significant rows of a table of `differences`, or "" if empty."""
    if table.empty:
        return ""
    significant = table[table.p < ALPHA].itertuples()
    pairs = [f"{row.arm} {'<' if row.difference < 0 else '>'} {row.baseline}" for row in significant]
    subject = "contrast" + "s" * (len(table) > 1) + ("" if _has_seeds(table) else " between single models")
    listing = f": {', '.join(pairs)}" if pairs else ""
    label = get_metric_label(metric)
    return f"The difference in {label} is significant in {len(pairs)} of {len(table)} {subject}{listing}."


def _has_seeds(table: pd.DataFrame) -> bool:
    return "seed_variance_from" in table and bool(table.seed_variance_from.fillna("").ne("").all())


def tabulate_contrasts(contrasts: Contrasts) -> pd.DataFrame:
    """Return a row per pair of arms and a column per metric: the difference, its interval and its p-value.

    Intervals and p-values are Holm-corrected within a column, and * marks a significant difference.
    """
    columns = {}
    for metric, table in contrasts.items():
        cells = {}
        for row in table.itertuples():
            values = (row.difference, row.corrected_low, row.corrected_high)
            value, low, high = (_format_difference(value, metric) for value in values)
            evidence = f" [{low}, {high}]\n{format_p(row.p)}{' *' if row.p < ALPHA else ''}"
            cells[f"{row.arm} − {row.baseline}"] = value if pd.isna(row.p) else value + evidence
        columns[get_metric_label(metric) + (", points" if is_error_rate(metric) else "")] = cells
    return pd.DataFrame(columns).rename_axis("contrast").reset_index()


def subtract_arms(values: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Return a row per (arm, baseline) of `pairs`: the difference of those two rows of `values`."""
    pairs = list(pairs)
    arms = values.loc[[arm for arm, _ in pairs]].reset_index(drop=True)
    baselines = values.loc[[baseline for _, baseline in pairs]].reset_index(drop=True)
    table = (arms - baselines).rename(columns=get_metric_label)
    table.insert(0, "contrast", [" − ".join(pair) for pair in pairs])
    return table


def describe_scores(arms: pd.DataFrame, recordings: pd.DataFrame, metrics: Iterable[str]) -> str:
    """Return one sentence with the range of the arms' means in each of `metrics`, or "" if there is none.

    Args:
        arms: The per-utterance table.
        recordings: Mean scores to quote beside the range, with a row for each value of `audio`.
    """
    clauses = []
    for metric in arms[list(metrics)].dropna(axis="columns", how="all").columns:
        means = arms.groupby("arm")[metric].mean()
        references = recordings.set_index("audio")[metric].items()
        clauses.append(
            f"{get_metric_label(metric)} ranges from {means.min():.2f} ({means.idxmin()}) to "
            f"{means.max():.2f} ({means.idxmax()}), against "
            + " and ".join(f"{value:.2f} for {audio}" for audio, value in references)
        )
    return f"The {'; '.join(clauses)}." if clauses else ""


def describe_vocoders(table: pd.DataFrame, predictors: Iterable[str]) -> str:
    """Return one sentence on each vocoder's copy synthesis, from rows named as "recordings, hifigan"."""
    rows = table[table.audio.str.startswith("recordings, ")]
    vocoders = _join_phrases(rows.audio.str.removeprefix("recordings, "))
    templates = {"cer": "{:.1%}"} | dict.fromkeys(predictors, "{:.2f}")
    clauses = [
        f"a {get_metric_label(metric)} of {_join_phrases(map(template.format, rows[metric]))}"
        for metric, template in templates.items()
    ]
    return f"In copy synthesis, the vocoders {vocoders} have {', and '.join(clauses)}."


def describe_data_efficiency(table: pd.DataFrame) -> list[str]:
    """Return a sentence per row of `estimate_data_efficiency`."""
    sentences = []
    for row in table.itertuples():
        if pd.isna(row.worth):
            verdict = f"more speech has no significant effect, so {row.scheme} has no data-efficiency ratio"
        elif row.seeds == 1:
            verdict = (
                f"these {row.baseline} models needed {row.worth:.2f} times as much speech as these "
                f"{row.scheme} models; one seed cannot show whether the schemes differ"
            )
        else:
            verdict = (
                f"{row.baseline} needs {row.worth:.2f} times as much speech as {row.scheme} "
                f"(95% interval {row.worth_low:.2f} to {row.worth_high:.2f})"
            )
        sentences.append(f"By {METRIC_LABELS[row.measure]}, {verdict}.")
    return sentences


def describe_correlations(correlations: pd.DataFrame) -> str:
    """Return one sentence on each predictor's rank correlation with CER, or "" if there is none."""
    rows = correlations[correlations.measure == "cer"].dropna()
    clauses = [
        f"{row.correlation:+.2f} for {get_metric_label(row.predictor)} ({format_p(row.p)})"
        for row in rows.itertuples()
    ]
    if not clauses:
        return ""
    return (
        f"Over {rows.schemes.max()} schemes, the rank correlation with CER is {' and '.join(clauses)}, "
        "where a good predictor's is near −1."
    )


def describe_asr_loops(errors: pd.DataFrame) -> str:
    """Return a sentence that counts the utterances on which the ASR model looped, and the capped ones."""
    capped_count = sum(errors.uncapped_character_edits > errors.characters)
    return (
        f"Of {len(errors):,} clips, {errors.looped.sum():.0f} made Whisper loop and were transcribed again, "
        f"and {capped_count} had their errors capped at the sentence's length."
    )


def describe_caveats(rates: pd.DataFrame, corpus_name: str) -> str:
    """Return one sentence on the run's limitations, a single seed and synthetic speech, or "" if none."""
    clauses = [_ONE_SEED] if rates.seeds.max() == 1 else []
    if SYNTHETIC_CORPUS_NAME in corpus_name:
        clauses.append("the training speech is synthetic, so this is no evidence for any scheme")
    return f"Caution: {', and '.join(clauses)}." if clauses else ""
