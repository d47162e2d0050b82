"""The measurements of notebook 09: the speech tokens, the guides and the ablation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import jiwer
import numpy as np
import pandas as pd
import torch

from saltlib.audio import compute_log_mel, read_audio
from saltlib.companions.speech_tokens.backbone import SpeechTokens
from saltlib.companions.speech_tokens.guide_format import Guide
from saltlib.companions.speech_tokens.guides import build_guide, split_segments
from saltlib.companions.speech_tokens.inputs import Cells
from saltlib.companions.speech_tokens.settings import SpeechTokenSettings
from saltlib.corpus.practice import UNSEEN_VALUES_SUFFIX
from saltlib.errors import SaltError
from saltlib.evaluation.error_rates import normalize_hypothesis, normalize_reference
from saltlib.experiment.audio_sets import AudioJob, RecordingAudio
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import build_example, load_synthesizer
from saltlib.files import compute_digest
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.stats.sentences import differences, intervals
from saltlib.study.notebook import StudyContext

OVERALL = "overall"
HARD = "hard spans"
HARD_UNSEEN = "hard spans with new values"


class TokenWeights(NamedTuple):
    guide: Guide
    mel: np.ndarray
    tokens: pd.DataFrame  # cell, text, mask, weight and frame of each speech token


@dataclass(frozen=True)
class CodecAudio(AudioJob):
    """Recordings that are encoded as a run's speech tokens and decoded again."""

    spec: RunSpec

    def compute_directory(self) -> Path:
        audio_keys = [(utterance.id, utterance.audio_digest) for utterance in self.utterances]
        key = compute_digest(self.profile.vocoder.get_weights_id(), audio_keys)
        return self.spec.directory.path / "speech" / f"tokens-{key}"

    @torch.inference_mode()
    def synthesize(self) -> list[np.ndarray]:
        codec = _load_model(self.spec).codec
        vocode = self.profile.vocoder.load_vocoder()
        mels = (compute_log_mel(read_audio(item.recording)).clip(min=MEL_FLOOR) for item in self.utterances)
        return [vocode(codec.decode(codec.encode(torch.from_numpy(mel)))) for mel in mels]


@dataclass(frozen=True)
class ReadingStudy:
    """Measurements of a study's speech tokens, its guides and its errors in hard spans."""

    study: StudyContext

    def __post_init__(self) -> None:
        profile = self.study.profile
        kind = profile.backbone.kind
        if kind != "speech-tokens":
            raise SaltError(f"{profile.name} has backbone.kind={kind}; try profile reading-guidance")

    def evaluate_codec(self) -> pd.DataFrame:
        """Return per-utterance errors of held-out recordings, before and after the codec's round trip."""
        experiment = self.study.experiment
        recordings = self.study.split.reference
        jobs = [
            RecordingAudio(experiment.profile, recordings, {"seed": 0, "arm": "source"}, is_vocoded=False),
            CodecAudio(experiment.profile, recordings, {"seed": 0, "arm": "tokens"}, experiment.runs[0]),
        ]
        return experiment.evaluate(jobs, "Transcribing")

    def compute_token_weights(self) -> TokenWeights:
        """Return the loss weights of the most weighted arm, for the sentence with the most span types."""
        run = self._select_guided_run("weighting")
        guides = [cast(Guide, raw_text.guide) for raw_text in run.raw_texts if raw_text]
        index = int(np.argmax([len({(span.type, span.action) for span in guide.spans}) for guide in guides]))
        model = _load_model(run)
        example = build_example(run, index)
        mask, weight = (values.cpu().numpy() for values in model.compute_loss_weights(example))
        cell_texts = Cells(guides[index].text).contents
        cells = model.encode_speech(example).cell.tolist()
        tokens = pd.DataFrame({"cell": cells, "text": [cell_texts[cell] for cell in cells]})
        tokens = tokens.assign(mask=mask, weight=weight, frame=tokens.index * model.codec.stride)
        return TokenWeights(guides[index], example.mel(), tokens)

    def summarize_hint_reliability(self) -> pd.DataFrame:
        """Return the reliability of intact and of corrupted training hints, in the most corrupted arm."""
        run = self._select_guided_run("corrupt")
        settings = cast(SpeechTokenSettings, run.profile.backbone)
        rows = []
        for utterance in run.utterances:
            clean_guide = build_guide(utterance.text, run.profile.lexicon)
            guide = build_guide(utterance.text, run.profile.lexicon, settings.corrupt)
            for clean, span in zip(clean_guide.spans, guide.spans, strict=True):
                label = "intact" if (clean.hangul, clean.start) == (span.hangul, span.start) else "corrupted"
                rows.append((label, span.reliability, span.reliability < settings.threshold))
        groups = pd.DataFrame(rows, columns=["hints", "reliability", "distrusted"]).groupby("hints")
        return groups.mean().assign(count=groups.size()).reset_index()

    def summarize_ablation(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Return each arm's CER in each scope, from `study.test_errors()`. Base arms are excluded."""
        scopes = self._split_scopes(errors)
        tables = [intervals(rows, ["arm"], ["cer"]).assign(scope=scope) for scope, rows in scopes]
        return pd.concat(tables).set_index(["arm", "scope"]).reset_index()

    def compare_arms(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Return the profile's `comparisons` in each scope, with p corrected within that scope."""
        pairs = self.study.profile.comparisons
        tables = [differences(rows, pairs).assign(scope=scope) for scope, rows in self._split_scopes(errors)]
        columns = ["scope", "arm", "baseline", "difference", "low", "high", "p"]
        return pd.concat(tables)[[*columns, "corrected_low", "corrected_high", "seed_variance_from"]]

    def _split_scopes(self, errors: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        errors = errors[~errors.arm.isin([arm.start_from for arm in self.study.profile.arms])]
        counts = np.array(list(map(count_hard_span_errors, errors.text, errors.heard)))
        hard = errors.assign(character_edits=counts[:, 0], characters=counts[:, 1]).query("characters > 0")
        unseen = hard[hard["id"].str.endswith(f"_{UNSEEN_VALUES_SUFFIX}")]
        scopes = {OVERALL: errors, HARD: hard, HARD_UNSEEN: unseen}
        return ((scope, rows) for scope, rows in scopes.items() if len(rows))

    def _select_guided_run(self, setting: str) -> RunSpec:
        """Return the guided run with the highest value of the backbone's `setting`."""
        runs = [run for run in self.study.experiment.runs if getattr(run.profile.backbone, "guided", False)]
        if not runs:
            raise SaltError(f"no arm of {self.study.profile.name} sets backbone.guided")
        return max(runs, key=lambda run: getattr(run.profile.backbone, setting))


def count_hard_span_errors(text: str, hypothesis: str) -> tuple[int, int]:
    """Return the edit and syllable counts in the non-Hangul spans, including insertions at their edges."""
    indices = {
        index for segment in split_segments(text) if segment.kind != "plain" for index in segment.syllables
    }
    reference = "".join(normalize_reference(text))
    alignment = jiwer.process_characters(reference, "".join(normalize_hypothesis(text, hypothesis)))
    edit_count = 0
    for chunk in alignment.alignments[0]:
        if chunk.type == "insert" and indices & {chunk.ref_start_idx - 1, chunk.ref_start_idx}:
            edit_count += chunk.hyp_end_idx - chunk.hyp_start_idx
        elif chunk.type != "equal":
            edit_count += len(indices.intersection(range(chunk.ref_start_idx, chunk.ref_end_idx)))
    return min(edit_count, len(indices)), len(indices)


def span_table(guide: Guide) -> pd.DataFrame:
    """Return a row for each span of `guide`."""
    columns = ["surface", "type", "normalised", "hangul", "action", "reliability", "explanation"]
    return pd.DataFrame([span.model_dump() for span in guide.spans], columns=columns)


def _load_model(run: RunSpec) -> SpeechTokens:
    return cast(SpeechTokens, load_synthesizer(run, run.steps).load_model())
