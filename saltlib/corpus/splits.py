"""Seeded splits in which no held-out sentence occurs in the training set."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt, SerializerFunctionWrapHandler, field_validator, model_serializer
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import extractOne

from saltlib.corpus.practice import build_practice_corpus
from saltlib.corpus.utterance import Corpus, IssueAction, Utterance, format_duration, sum_seconds
from saltlib.errors import SaltError
from saltlib.files import compute_digest
from saltlib.progress import warn_once
from saltlib.settings import Seed, Settings

logger = logging.getLogger(__name__)

NEAR_DUPLICATE_SIMILARITY = 0.75  # one minus the syllable edits over the longer sentence's length
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|min|h)")
_UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600}
_DISJOINT_PARTS = [("reference", "train"), ("validation", "train"), ("test", "train"), ("test", "validation")]
_PROMPT_COUNT_MESSAGE = "split.validation and split.test need at least 2 sentences, to prompt each other"
Ids = Annotated[list[str], Field(min_length=1)]
# A string that is no number names a transcript, as `corpus` does, or is `cv3-eval`.
HeldOut = PositiveInt | Ids | Annotated[str, Field(pattern=r"[^\d\s.+-]")]


class SplitSettings(Settings):
    seed: Seed = 0  # of the random split
    train: str | Ids = "all"  # a duration such as 10min or 1h, or utterance ids
    validation: HeldOut = 50  # sentences that select a checkpoint: a count, ids, a transcript or cv3-eval
    test: HeldOut = 50  # sentences that score it: a count, ids, a transcript or cv3-eval
    test_parts: PositiveInt = 1  # divide the test set; a run reads only part `seed` modulo this number
    reference: PositiveInt | Ids = 20  # held-out recordings, which give the ground-truth error rate
    spare_text: bool = False  # hold out practice sentences, so that a small corpus trains on all of its own

    @field_validator("train")
    @classmethod
    def _validate_train(cls, train: str | list[str]) -> str | list[str]:
        if isinstance(train, str) and train != "all" and not parse_duration(train):
            raise ValueError("should be all, an amount such as 10min or 1h, or a list of utterance ids")
        return train

    @model_serializer(mode="wrap")
    def _omit_default_test_parts(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Return the fields. Omitting this default keeps the keys of earlier results directories valid."""
        return {name: value for name, value in serialize(self).items() if (name, value) != ("test_parts", 1)}

    def validate_runs(self, seeds_by_arm: Sequence[Sequence[int]], needs_prompt: bool) -> None:
        """Raise `ValueError` if the arms' seeds or a prompted backbone cannot use these settings."""
        for part in (self.validation, self.test) if needs_prompt else ():
            # A list of ids is a single sentence if its entries, and the ends of its ranges, are all one id.
            if part == 1 or (isinstance(part, list) and len(set("..".join(part).split(".."))) == 1):
                raise ValueError(_PROMPT_COUNT_MESSAGE)
        for seeds in seeds_by_arm if self.test_parts > 1 else ():
            if seeds != seeds_by_arm[0]:
                raise ValueError(f"split.test_parts={self.test_parts} requires the same seeds in every arm")
            if len({seed % self.test_parts for seed in seeds}) < len(seeds):
                raise ValueError(
                    f"with split.test_parts={self.test_parts}, two of seeds={seeds} would read the same "
                    f"part; choose seeds from 0 to {self.test_parts - 1}"
                )

    def select_test_part(self, test: list[Utterance], seed: int) -> list[Utterance]:
        """Return the random part of `test` that every run with the training seed `seed` reads."""
        if self.test_parts == 1:
            return test
        part = set(_shuffle_utterances(test, self.seed)[seed % self.test_parts :: self.test_parts])
        return [utterance for utterance in test if utterance in part]


@dataclass(frozen=True)
class Split:
    """The parts of a corpus. `reference` has recordings, and may overlap `validation` and `test`."""

    train: list[Utterance]
    validation: list[Utterance]
    test: list[Utterance]
    reference: list[Utterance]


def get_sentence_key(utterance: Utterance) -> str:
    """Return the syllables of the normalized text, which ignore spacing, punctuation and number format."""
    key = re.sub("[^가-힣]", "", utterance.normalized_text)
    if not key:
        raise SaltError(f"{utterance.source} ({utterance.id}): there is nothing to say in {utterance.text!r}")
    return key


def compute_sentence_digest(utterance: Utterance) -> str:
    """Return the hash under which a checkpoint lists a training sentence."""
    return compute_digest(get_sentence_key(utterance))


def open_external_sets(
    settings: SplitSettings, root: Path, cache: Path, lexicon: Mapping[str, str] | None = None
) -> dict[str, Corpus]:
    """Return the validated corpus of `test` and of `validation`, where that setting names a transcript."""
    from saltlib.corpus.datasets import CV3_EVAL, open_cv3_eval  # slow to import, and a profile needs none
    from saltlib.corpus.loading import open_corpus
    from saltlib.corpus.validation import validate_corpus

    corpora = {}
    for name, source in {"test": settings.test, "validation": settings.validation}.items():
        if isinstance(source, str):
            try:
                corpus = open_cv3_eval(name, root) if source == CV3_EVAL else open_corpus(source, root, cache)
                corpora[name] = validate_corpus(corpus, cache, lexicon)
            except SaltError as error:
                raise SaltError(f"split.{name}: {error}") from error
    return corpora


def make_split(
    corpus: Corpus,
    settings: SplitSettings,
    *,
    held_out_need_audio: bool = False,
    speaker: str | None = None,
    already_learned: Collection[str] = (),
    external_sets: Mapping[str, Corpus] | None = None,
    other_training: Sequence[Utterance] = (),
) -> Split:
    """Return a split of `corpus`. Unless they need audio, held-out sentences depend only on the transcript.

    Args:
        held_out_need_audio: Whether validation and test utterances must have recordings.
        speaker: The main speaker. Held-out recordings are theirs; held-out text is preferably not.
        already_learned: Sentence digests of initial checkpoints, excluded from validation and test.
        external_sets: The result of `open_external_sets`. It does not affect the training set.
        other_training: The recordings of the arms' own corpora, which an external set must not repeat.
    """
    if settings.spare_text:
        extra = build_practice_corpus("practice").utterances
        extra = [replace(utterance, id=f"spare-{utterance.id}") for utterance in extra]
        corpus = replace(corpus, utterances=corpus.utterances + extra)
    sampler = _HeldOutSampler(corpus, settings.seed, speaker, already_learned)
    parts = {}
    for name in ("train", "validation", "test", "reference"):
        needs_audio = held_out_need_audio or name in ("train", "reference")
        parts[name] = _select_by_ids(corpus, getattr(settings, name), f"split.{name}", needs_audio)
    sampler.reserve_pinned(parts, held_out_need_audio)

    # Sampling from opposite ends keeps the test set fixed when the validation set grows.
    candidates = sampler.list_candidates()
    if isinstance(settings.validation, int):
        parts["validation"] = sampler.sample(
            "validation", settings.validation, candidates, held_out_need_audio
        )
    if isinstance(settings.test, int):
        parts["test"] = sampler.sample("test", settings.test, candidates[::-1], held_out_need_audio)
    held_out = parts["test"] + parts["validation"]
    if isinstance(settings.reference, int):
        reused = [utterance for utterance in held_out if utterance.id in sampler.speaker_recording_ids]
        reused = reused[: settings.reference]
        missing_count = settings.reference - len(reused)
        parts["reference"] = reused + sampler.sample("reference", missing_count, sampler.shuffled, True)
    if isinstance(settings.train, str):
        recordings = _sort_speaker_first(sampler.list_unreserved_recordings(), speaker)
        parts["train"] = _select_by_duration(recordings, settings.train, "split.train")
    for name, other_name in (("test", "validation"), ("validation", "test")):
        source = getattr(settings, name)
        if isinstance(source, str):
            if not external_sets:
                raise SaltError(f"split.{name}={source}: this kind of profile takes only a count or ids")
            others = [*parts["train"], *other_training, *parts[other_name]]
            parts[name] = _select_unseen(name, external_sets[name], others, already_learned)
            if held_out_need_audio and not all(utterance.audio for utterance in parts[name]):
                raise SaltError(
                    f"split.{name}={source} lacks recordings, which this backbone needs as prompts"
                )
            if held_out_need_audio and len(parts[name]) < 2:
                raise SaltError(_PROMPT_COUNT_MESSAGE)
    if settings.test_parts > max(len(parts["test"]) // 2, 1):
        raise SaltError(
            f"split.test_parts={settings.test_parts} needs {2 * settings.test_parts} test sentences, "
            f"but split.test has {len(parts['test'])}"
        )
    for utterance in parts["train"] + parts["reference"] + (held_out if held_out_need_audio else []):
        utterance.validate_duration()
    return Split(**parts)


def exclude_near_duplicates(split: Split, settings: SplitSettings, other_training: list[Utterance]) -> Split:
    """Return `split` without the sampled held-out sentences that nearly repeat a training sentence."""
    training_ids = _index_by_sentence(split.train + exclude_held_out(other_training, split))
    for name in ("validation", "test"):
        sampled = getattr(split, name) if isinstance(getattr(settings, name), int) else []
        matches = {item.id: _find_near_duplicate(get_sentence_key(item), training_ids) for item in sampled}
        kept = [utterance for utterance in sampled if not matches[utterance.id]]
        if len(kept) == len(sampled):
            continue
        if len(kept) < 2 * settings.test_parts:  # too few for an interval
            message = f"split.{name} cannot show generalization: its sentences nearly repeat the training set"
            warn_once(logger, f"{message}. Set it to a transcript of other sentences, or to cv3-eval.")
            continue
        exclusions = "; ".join(f"{key}: near-duplicate of {match}" for key, match in matches.items() if match)
        warn_once(logger, f"split.{name} keeps {len(kept)} sentences, excluding {exclusions}.")
        split = replace(split, **{name: kept})
    return split


def _index_by_sentence(utterances: list[Utterance]) -> dict[str, str]:
    return {get_sentence_key(utterance): utterance.id for utterance in utterances}


def _find_near_duplicate(key: str, ids_by_key: Mapping[str, str]) -> str | None:
    """Return the id of the sentence most similar to `key`, if it reaches `NEAR_DUPLICATE_SIMILARITY`."""
    scorer = Levenshtein.normalized_similarity
    match = extractOne(key, ids_by_key.keys(), scorer=scorer, score_cutoff=NEAR_DUPLICATE_SIMILARITY)
    return ids_by_key[match[0]] if match else None


def _select_unseen(
    name: str, corpus: Corpus, others: list[Utterance], trained_digests: Collection[str]
) -> list[Utterance]:
    """Return the utterances of `corpus` that are not near-duplicates of `others`, and log the rest by id.

    Ids get the prefix `name`, since two transcripts may use the same ones.
    """
    other_ids = _index_by_sentence(others)
    selected: dict[str, Utterance] = {}
    exclusions = [issue.describe() for issue in corpus.issues if issue.action is IssueAction.EXCLUDED]
    for utterance in corpus.utterances:
        key = get_sentence_key(utterance)
        match = _find_near_duplicate(key, other_ids)
        if match:
            exclusions.append(f"{utterance.id}: near-duplicate of {match}")
        elif compute_digest(key) in trained_digests:
            exclusions.append(f"{utterance.id}: a base checkpoint has trained on it")
        elif key in selected:
            exclusions.append(f"{utterance.id}: repeats {selected[key].id}")
        else:
            selected[key] = replace(utterance, id=f"{name}-{utterance.id}")
    if not selected:
        raise SaltError(
            f"split.{name}: every sentence of {corpus.name} is excluded, such as {exclusions[-1]}"
        )
    if exclusions:
        warn_once(logger, f"split.{name} keeps {len(selected)} sentences, excluding {'; '.join(exclusions)}.")
    unrecorded_ids = [utterance.id for utterance in selected.values() if not utterance.audio]
    if name == "validation" and unrecorded_ids and corpus.recorded:
        listing = ", ".join(unrecorded_ids)
        warn_once(logger, f"split.validation has no ground-truth rate: {listing} lack a usable recording.")
    return list(selected.values())


class _HeldOutSampler:
    """Samples held-out utterances in a seeded order, reserving each sentence for one part."""

    def __init__(
        self, corpus: Corpus, seed: int, speaker: str | None, trained_digests: Collection[str]
    ) -> None:
        self.speaker = speaker
        self.keys = {utterance.id: get_sentence_key(utterance) for utterance in corpus.utterances}
        self.shuffled = _shuffle_utterances(corpus.utterances, seed)
        self.trained_ids = {
            utterance_id
            for utterance_id, key in self.keys.items()
            if trained_digests and compute_digest(key) in trained_digests
        }
        by_speaker = [utterance for utterance in self.shuffled if speaker in (None, utterance.speaker)]
        self.has_other_speakers = len(by_speaker) < len(self.shuffled)
        self.speaker_keys = {self.keys[utterance.id] for utterance in by_speaker}
        self.speaker_recording_ids = {utterance.id for utterance in by_speaker if utterance.audio}
        self.reserved_keys: set[str] = set()

    def reserve_pinned(self, parts: dict[str, list[Utterance]], held_out_need_audio: bool) -> None:
        """Validate the parts that the settings list by id, and reserve their sentences."""
        ids = {name: [utterance.id for utterance in part] for name, part in parts.items()}
        for name, other_name in _DISJOINT_PARTS:
            other_keys = {self.keys[utterance_id] for utterance_id in ids[other_name]}
            for utterance_id in ids[name]:
                if self.keys[utterance_id] in other_keys:
                    raise SaltError(
                        f"split.{name}: the sentence of {utterance_id} is also in split.{other_name}"
                    )
        for name in ("validation", "test", "reference"):
            needs_audio = held_out_need_audio or name == "reference"
            for utterance_id in ids[name]:
                if name != "reference" and utterance_id in self.trained_ids:
                    raise SaltError(f"split.{name}: a checkpoint to start from has trained on {utterance_id}")
                if needs_audio and utterance_id not in self.speaker_recording_ids:
                    raise SaltError(f"split.{name}: {utterance_id} is not spoken by {self.speaker}")
        self.reserved_keys.update(self.keys[utterance_id] for part in ids.values() for utterance_id in part)

    def list_candidates(self) -> list[Utterance]:
        """Return the validation and test candidates. A sentence of only other speakers is listed once."""
        descending_ids = sorted(self.keys, reverse=True)
        first_ids = {self.keys[utterance_id]: utterance_id for utterance_id in descending_ids}
        eligible_ids = {utterance_id for utterance_id, key in self.keys.items() if key in self.speaker_keys}
        eligible_ids = eligible_ids.union(first_ids.values()) - self.trained_ids
        return [utterance for utterance in self.shuffled if utterance.id in eligible_ids]

    def list_unreserved_recordings(self) -> list[Utterance]:
        """Return the recorded utterances whose sentences are not held out."""
        recorded = [utterance for utterance in self.shuffled if utterance.audio]
        return [utterance for utterance in recorded if self.keys[utterance.id] not in self.reserved_keys]

    def sample(
        self, name: str, count: int, candidates: list[Utterance], needs_audio: bool
    ) -> list[Utterance]:
        """Reserve and return `count` candidates, preferring sentences that the main speaker lacks."""
        selected: list[Utterance] = []
        candidates = sorted(candidates, key=lambda utterance: self.keys[utterance.id] in self.speaker_keys)
        for utterance in candidates:
            key = self.keys[utterance.id]
            is_eligible = not needs_audio or utterance.id in self.speaker_recording_ids
            if len(selected) < count and is_eligible and key not in self.reserved_keys:
                self.reserved_keys.add(key)
                selected.append(utterance)
        if len(selected) < count:
            unit = "recordings" if needs_audio else "sentences"
            if needs_audio and self.has_other_speakers:
                unit += f" of {self.speaker}"
            if self.trained_ids and name != "reference":
                unit += " that no checkpoint to start from has trained on"
            raise SaltError(f"split.{name} needs {count} more {unit}, but only {len(selected)} are left")
        return selected


def select_subset(
    train: list[Utterance], duration: str, seed: int, speaker: str | None = None
) -> list[Utterance]:
    """Return a random subset of `duration`, `speaker` first. A shorter subset is a prefix of a longer one."""
    shuffled = _sort_speaker_first(_shuffle_utterances(train, seed), speaker)
    return _select_by_duration(shuffled, duration, "an arm's speech")


def exclude_held_out(recordings: list[Utterance], split: Split) -> list[Utterance]:
    """Return the `recordings` whose sentences `split` does not hold out."""
    held_out_keys = set(map(get_sentence_key, split.validation + split.test + split.reference))
    return [utterance for utterance in recordings if get_sentence_key(utterance) not in held_out_keys]


def parse_duration(duration: str) -> float:
    """Return the seconds in a duration such as 30s, 10min or 1h, or 0 if it is invalid."""
    match = _DURATION.fullmatch(duration.lower())
    return float(match[1]) * _UNIT_SECONDS[match[2]] if match else 0


def _sort_speaker_first(utterances: list[Utterance], speaker: str | None) -> list[Utterance]:
    return sorted(utterances, key=lambda utterance: utterance.speaker != speaker)


def _shuffle_utterances(utterances: list[Utterance], seed: int) -> list[Utterance]:
    """Sort by hash, so that adding or removing utterances keeps the relative order of the others."""
    return sorted(utterances, key=lambda utterance: compute_digest(seed, utterance.id))


def _select_by_duration(utterances: list[Utterance], duration: str, setting_name: str) -> list[Utterance]:
    """Return the shortest prefix of `utterances` that lasts at least `duration`."""
    if duration == "all" and utterances:
        return utterances
    required_seconds = parse_duration(duration)
    seconds = 0.0
    for count, utterance in enumerate(utterances, 1):
        seconds += utterance.seconds
        if seconds >= required_seconds:
            return utterances[:count]
    available = format_duration(sum_seconds(utterances))
    raise SaltError(
        f"{setting_name} asks for {duration} of speech, but only {available} is recorded and not held out"
    )


def _select_by_ids(corpus: Corpus, ids: object, setting_name: str, needs_audio: bool) -> list[Utterance]:
    """Return the utterances that `ids` lists, where `a..b` is a range of rows, or [] if it is no list."""
    if not isinstance(ids, list):
        return []
    index_by_id = {utterance.id: index for index, utterance in enumerate(corpus.utterances)}
    selected: list[Utterance] = []
    for id_range in ids:
        bounds = id_range.split("..", 1)
        for bound in bounds:
            if bound not in index_by_id:
                raise SaltError(f"{setting_name}: the corpus has no utterance {bound!r}")
        if index_by_id[bounds[0]] > index_by_id[bounds[-1]]:
            raise SaltError(f"{setting_name}: the range {id_range} runs backwards")
        selected += corpus.utterances[index_by_id[bounds[0]] : index_by_id[bounds[-1]] + 1]
    if len(set(selected)) < len(selected):
        raise SaltError(f"{setting_name} names an utterance twice")
    missing = [utterance.id for utterance in selected if not utterance.audio]
    if needs_audio and missing:
        raise SaltError(f"{setting_name}: {len(missing)} of its recordings are missing, such as {missing[0]}")
    return selected
