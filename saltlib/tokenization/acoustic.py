"""Data-driven allophone selection: ranks splits of a phoneme by their held-out acoustic log-likelihood.

The recordings are aligned with the `phoneme` scheme, so the alignment does not depend on any split.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

from saltlib.audio import FFT_SIZE, FRAME_RATE, HOP, SAMPLE_RATE, compute_log_mel
from saltlib.corpus.feature_cache import get_audio_key, load_waveform
from saltlib.corpus.splits import compute_sentence_digest
from saltlib.corpus.utterance import Utterance, sum_seconds
from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.models.components.aligner import CEPSTRUM_SIZE, Aligner, compute_alignment_features
from saltlib.models.components.spectral import MEL_FLOOR
from saltlib.pipeline.cache import load_or_compute
from saltlib.pipeline.stage_versions import get_stage
from saltlib.progress import create_progress_bar, warn_once
from saltlib.text.hangul import ONSETS, PRONOUNCED_CODAS, PUNCTUATION, VOWELS
from saltlib.text.schemes import Scheme
from saltlib.text.token_parts import align_to_phonemes, get_subtoken_names
from saltlib.text.tokenizer import Sentence, build_tokenizer

logger = logging.getLogger(__name__)

MAX_SECONDS = 30 * 60  # a larger corpus is subsampled to this duration
ALIGNER_TRAINING_FRAMES = int(4 * 60 * FRAME_RATE)
STATES_PER_PHONE = 3
EDGE_FRAMES = FFT_SIZE // HOP // 2  # frames whose window overlaps the neighboring phone
CONTEXT_SAMPLES = round(0.3 * SAMPLE_RATE)  # on each side of an example
FOLD_COUNT = 5
DEFAULT_SPLIT_COUNT = 3  # as in SALT-N
MIN_EXAMPLES = 20  # on each side of a selected split
MIN_Z_SCORE = 2  # of a selected split's gain
MEAN_PRIOR_COUNT = 5
COVARIANCE_PRIOR_COUNT = 50
NASAL_CODA_RULES = tuple(f"coda {nasal} -> +c" for nasal in "ㄴㅁㅇ")
# Each template is tried on each of its jamo. Of two rules that give the same partition, the first is kept.
CANDIDATE_RULES = {
    "coda {} -> +c": PRONOUNCED_CODAS,
    "initial {} -> +i": ONSETS + VOWELS,
    "final {} -> +f": PRONOUNCED_CODAS + VOWELS,
    "onset {} -> +j / _ i-or-y": ONSETS,
    "onset {} -> +w / _ rounded": ONSETS,
    "{} -> +v / voiced _ vowel": ONSETS,
    "{} -> +r / vowel _ vowel": ONSETS,
    "{} -> +m / nasal _": ONSETS + VOWELS,
    "{} -> +n / _ nasal": PRONOUNCED_CODAS + VOWELS,
    "{} -> +l / liquid _": ONSETS + VOWELS,
    "{} -> +k / _ coda": VOWELS,
    "{} -> +h / {{aspirated fricative}} _": VOWELS,
    "{} -> +o / silent _": VOWELS,
}
COLUMNS = ["rule", "letter", "gain", "error", "tagged", "untagged"]


class AcousticSplits:
    """Scores splits on recorded `utterances`, whose pronunciations and spellings are `sentences`.

    A gain is in nats per 100 phones of the whole corpus, so a split of a rare phoneme gains little.
    """

    def __init__(
        self, utterances: Sequence[Utterance], sentences: Sequence[Sentence], cache_directory: Path | None
    ) -> None:
        sentence_count = len(set(map(compute_sentence_digest, utterances)))
        if sentence_count < 2:
            raise SaltError(f"acoustic splits need recordings of at least 2 sentences, not {sentence_count}")
        stride = math.ceil(sum_seconds(utterances) / MAX_SECONDS)
        self.utterances = utterances[::stride]
        self._sentences = sentences[::stride]
        self._cache_directory = cache_directory
        self._tokens = list(starmap(build_tokenizer(Scheme()), self._sentences))
        # These arrays have one element for each token of the corpus, including punctuation.
        self._phonemes = np.concatenate(self._tokens)
        self._is_phone = ~np.isin(self._phonemes, list(PUNCTUATION))
        self._utterance_indices = np.arange(len(self._tokens)).repeat(list(map(len, self._tokens)))
        _, sentence_ids = np.unique(list(map(compute_sentence_digest, self.utterances)), return_inverse=True)
        self._sentence_ids = sentence_ids[self._utterance_indices]  # folds are by sentence
        self._unsplit_likelihoods: dict[str, np.ndarray] = {}

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Each candidate's rule, jamo, gain, standard error and example counts, by descending gain."""
        rows = starmap(self._score_split, self._iter_candidates())
        return _sort_by_gain(pd.DataFrame(rows, columns=COLUMNS))

    def select_scheme(self, count: int = DEFAULT_SPLIT_COUNT) -> Scheme:
        """Return a scheme of up to `count` significant splits, one per jamo, since two would be redundant."""
        table = self.ranking
        has_examples = table[["tagged", "untagged"]].min(axis=1) >= MIN_EXAMPLES
        significant = table[has_examples & (table.gain > MIN_Z_SCORE * table.error)].drop_duplicates("letter")
        if len(significant) < count:
            warn_once(logger, f"acoustic has only {len(significant)} significant splits, not {count}.")
        return Scheme(rules=list(significant.rule.head(count)))

    def rank_with_control(self, control: Scheme) -> pd.DataFrame:
        """Return `ranking` merged with the arbitrary splits of `control`, with a column `kind`."""
        is_tagged = self._label_phones(control) != self._phonemes
        rows = [
            self._score_split(f"{jamo} by lot", jamo, is_tagged[self._phonemes == jamo])
            for jamo, _ in control.arbitrary
        ]
        kinds = np.where(self.ranking.rule.isin(NASAL_CODA_RULES), "nasal coda", "other split")
        tables = [self.ranking.assign(kind=kinds), pd.DataFrame(rows, columns=COLUMNS).assign(kind="control")]
        return _sort_by_gain(pd.concat(tables))

    def gain(self, scheme: Scheme) -> tuple[float, float]:
        """Return the total gain of the distinctions that `scheme` makes, and its standard error."""
        labels = self._label_phones(scheme)
        phonemes = sorted(set(self._phonemes[self._is_phone]))
        return self._compute_gain({jamo: labels[self._phonemes == jamo] for jamo in phonemes})

    def get_examples(self, rule: str, count: int = 2) -> dict[str, np.ndarray]:
        """Return waveforms of the `count` most typical phones on each side of a ranked split, by caption."""
        occurrences = np.flatnonzero(self._phonemes == self.ranking.set_index("rule").letter[rule])
        labels = self._label_phones(Scheme(rules=[rule]))[occurrences]
        waveforms = {}
        for token in np.unique(labels):
            indices = occurrences[labels == token]
            distances = np.linalg.norm(self._vectors[indices] - self._vectors[indices].mean(axis=0), axis=1)
            for index in indices[distances.argsort()[:count]]:
                utterance = self.utterances[self._utterance_indices[index]]
                left = " ".join(self._phonemes[max(0, index - 3) : index])
                right = " ".join(self._phonemes[index + 1 : index + 4])
                start, end = self._segments["frames"][index] * HOP
                waveform = load_waveform(utterance, prepare=True)
                excerpt = waveform[max(0, start - CONTEXT_SAMPLES) : end + CONTEXT_SAMPLES]
                waveforms[f"{left} [{token}] {right} in {utterance.id}"] = excerpt
        return waveforms

    @cached_property
    def _segments(self) -> dict[str, np.ndarray]:
        path = None
        if self._cache_directory:
            audio = [
                (get_audio_key(utterance, prepare=True), utterance.speaker) for utterance in self.utterances
            ]
            code_key = get_stage("training.small", Path(__file__)).key  # that stage contains the aligner
            path = self._cache_directory / f"phones-{compute_digest(audio, self._tokens, code_key)}.npz"
        return load_or_compute(path, lambda: _segment_phones(self.utterances, self._tokens))

    @cached_property
    def _vectors(self) -> np.ndarray:
        vectors = self._segments["vectors"]
        return vectors / (vectors[self._is_phone].std(axis=0, dtype=float) + 1e-6)

    def _score_split(self, rule: str, jamo: str, is_tagged: np.ndarray) -> tuple[object, ...]:
        return rule, jamo, *self._compute_gain({jamo: is_tagged}), is_tagged.sum(), (~is_tagged).sum()

    def _iter_candidates(self) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yield each distinct split's rule, its jamo, and a mask of the tagged occurrences of that jamo."""
        partitions = set()
        for template, targets in CANDIDATE_RULES.items():
            is_changed = self._label_phones(Scheme(rules=[template.format(targets)])) != self._phonemes
            for jamo in targets:
                is_tagged = is_changed[self._phonemes == jamo]
                if not 0 < is_tagged.sum() < len(is_tagged):
                    continue
                partition = (jamo, (is_tagged ^ is_tagged[0]).tobytes())
                if partition not in partitions:
                    partitions.add(partition)
                    yield template.format(jamo), jamo, is_tagged

    def _label_phones(self, scheme: Scheme) -> np.ndarray:
        """Return the subtoken of `scheme` that is aligned to each `phoneme` token, or "" if there is none."""
        tokenizer = build_tokenizer(scheme)
        labels = []
        for (pronunciation, spelling), phonemes in zip(self._sentences, self._tokens, strict=True):
            tokens = tokenizer(pronunciation if scheme.pronounced else spelling, spelling)
            subtokens = [subtoken for token in tokens for subtoken in get_subtoken_names(token)]
            aligned = dict(zip(align_to_phonemes(tokens, phonemes), subtokens, strict=True))
            labels += [aligned.get(index, "") for index in range(len(phonemes))]
        return np.array(labels)

    @threadpool_limits.wrap(1)
    def _compute_gain(self, labels_by_jamo: dict[str, np.ndarray]) -> tuple[float, float]:
        """Return the gain of labeling each jamo's occurrences, and its standard error over sentences."""
        sentence_gains = np.zeros(self._sentence_ids.max() + 1)
        for jamo, labels in labels_by_jamo.items():
            mask = self._phonemes == jamo
            vectors = self._vectors[mask]
            folds = self._sentence_ids[mask] % FOLD_COUNT
            if jamo not in self._unsplit_likelihoods:
                self._unsplit_likelihoods[jamo] = _cross_validate(vectors, np.zeros(len(vectors)), folds)
            gains = _cross_validate(vectors, labels, folds) - self._unsplit_likelihoods[jamo]
            np.add.at(sentence_gains, self._sentence_ids[mask], gains / (self._is_phone.sum() / 100))
        return float(sentence_gains.sum()), float(sentence_gains.std(ddof=1) * math.sqrt(len(sentence_gains)))


def _sort_by_gain(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _cross_validate(vectors: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each vector's log-likelihood, up to a constant, under a Gaussian fitted to the other folds.

    Each label has its own mean, shrunk toward the global mean, and all labels share one covariance.
    """
    classes, class_ids = np.unique(labels, return_inverse=True)
    log_likelihoods = np.zeros(len(vectors))
    for fold in np.unique(folds):
        is_train = folds != fold
        if not is_train.any():
            break
        centered = vectors - vectors[is_train].mean(axis=0)
        membership = class_ids[is_train] == np.arange(len(classes))[:, None]
        means = membership @ centered[is_train] / (membership.sum(axis=1, keepdims=True) + MEAN_PRIOR_COUNT)
        residuals = centered - means[class_ids]
        prior_scatter = COVARIANCE_PRIOR_COUNT * np.eye(vectors.shape[1]) / 2
        scatter = residuals[is_train].T @ residuals[is_train] + prior_scatter
        cholesky = np.linalg.cholesky(scatter / (is_train.sum() + COVARIANCE_PRIOR_COUNT))
        whitened = solve_triangular(cholesky, residuals[~is_train].T, lower=True)
        log_likelihoods[~is_train] = -0.5 * (whitened**2).sum(axis=0) - np.log(cholesky.diagonal()).sum()
    return log_likelihoods


@threadpool_limits.wrap(1)  # bit-identical on any number of cores
def _segment_phones(utterances: Sequence[Utterance], token_lists: list[list[str]]) -> dict[str, np.ndarray]:
    """Force-align the utterances. Return each token's `frames` (start and end) and its feature `vectors`."""
    # Punctuation and the silence at either end are optional pauses.
    unit_lists = [
        [" ", *(" " if token in PUNCTUATION else token for token in tokens), " "] for tokens in token_lists
    ]
    unit_ids = {unit: index for index, unit in enumerate(sorted(set().union(*unit_lists)))}
    pairs = []
    for utterance, units, features in zip(utterances, unit_lists, _extract_features(utterances), strict=True):
        if len(features) < max(len(units) - 2, 2):
            raise SaltError(f"{utterance.id}: {len(features)} frames are too few for {len(units) - 2} tokens")
        first_states = [STATES_PER_PHONE * unit_ids[unit] for unit in units]
        pairs.append((np.add.outer(first_states, range(STATES_PER_PHONE)).ravel(), features))
    stride = math.ceil(sum(len(features) for _, features in pairs) / ALIGNER_TRAINING_FRAMES)
    aligner = Aligner.fit(pairs[::stride], STATES_PER_PHONE * len(unit_ids))
    frames = []
    vectors = []
    for states, features in create_progress_bar(pairs, "Aligning", unit="recording", delay=5):
        ends = aligner.compute_durations(states, features).reshape(-1, STATES_PER_PHONE).sum(axis=1).cumsum()
        frames.append(np.stack([ends[:-2], ends[1:-1]], axis=1))
        vectors.append(_pool_features(features[:, :CEPSTRUM_SIZE], frames[-1]))
    return {"frames": np.concatenate(frames), "vectors": np.concatenate(vectors).astype(np.float32)}


def _extract_features(utterances: Sequence[Utterance]) -> list[np.ndarray]:
    """Return alignment features minus their speaker's mean, so that no split gains from speaker identity."""
    all_features = []
    by_speaker: dict[str, list[np.ndarray]] = {}
    for utterance in create_progress_bar(utterances, "Reading", unit="recording", delay=5):
        mel = compute_log_mel(load_waveform(utterance, prepare=True)).clip(min=MEL_FLOOR)
        all_features.append(compute_alignment_features(mel))
        by_speaker.setdefault(utterance.speaker, []).append(all_features[-1])
    for speaker_features in by_speaker.values():
        mean = np.concatenate(speaker_features).mean(axis=0)
        for features in speaker_features:
            features -= mean
    return all_features


def _pool_features(cepstra: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return each phone's mean cepstrum and log duration. A skipped phone takes the frame at its position.

    Edge frames are excluded, or a split would gain by identifying the neighboring phone.
    """
    phone_starts, phone_ends = frames.T
    margins = ((phone_ends - phone_starts - 1) // 2).clip(0, EDGE_FRAMES)
    starts = (phone_starts + margins).clip(max=len(cepstra) - 1)
    ends = np.maximum(phone_ends - margins, starts + 1)
    cumulative = np.vstack([np.zeros(CEPSTRUM_SIZE), cepstra.cumsum(axis=0)])
    means = (cumulative[ends] - cumulative[starts]) / (ends - starts)[:, None]
    return np.column_stack([means, np.log1p(phone_ends - phone_starts)])
