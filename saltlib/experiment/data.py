"""The data of an experiment: its validated corpora, base checkpoints, split and tokenized text."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from saltlib import migrations
from saltlib.corpus import splits
from saltlib.corpus.loading import open_corpus
from saltlib.corpus.practice import PRACTICE_CORPUS_PATTERN, build_practice_corpus
from saltlib.corpus.speakers import (
    Corpora,
    SpeakerChoice,
    filter_by_speakers,
    merge_corpora,
    select_main_speaker,
)
from saltlib.corpus.utterance import Corpus, Credit, Utterance, list_speakers
from saltlib.corpus.validation import validate_corpus, validate_text
from saltlib.errors import SaltError
from saltlib.evaluation.mismatches import exclude_mismatches
from saltlib.experiment.profile import ArmSettings, Profile, resolve_weight_paths
from saltlib.files import compute_file_digest
from saltlib.paths import project_root
from saltlib.progress import warn_once
from saltlib.settings import apply_overrides
from saltlib.synthesis.practice import synthesize_practice_corpus
from saltlib.text.schemes import PAPER_SCHEMES, SchemeLike
from saltlib.tokenization.corpus_text import CorpusText

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BaseCheckpoint:
    """A checkpoint file that an arm is fine-tuned from."""

    path: Path
    digest: str
    sentence_digests: frozenset[str]  # of its training set, which must not be held out
    credits: tuple[Credit, ...]


@dataclass(frozen=True)
class ExperimentData:
    profile: Profile
    root: Path
    corpus: Corpus
    arm_corpora: dict[str, Corpus]  # by arm name, for the arms that set `corpus`
    base_checkpoints: dict[str, BaseCheckpoint]  # by arm name

    @cached_property
    def speaker(self) -> str:
        """The speaker of the held-out sentences."""
        return select_main_speaker(self.corpus, self.profile.speaker)

    @cached_property
    def external_sets(self) -> dict[str, Corpus]:
        """The corpora that `split.validation` and `split.test` name, if any."""
        cache = self.profile.corpus_cache_directory
        return splits.open_external_sets(self.profile.split, self.root, cache, self.profile.lexicon)

    @cached_property
    def split(self) -> splits.Split:
        """The training, validation, test and reference utterances."""
        return splits.exclude_near_duplicates(self.sampled_split, self.profile.split, self._arm_recordings)

    @cached_property
    def sampled_split(self) -> splits.Split:
        """`split` with its near-duplicates. Stored audio and counts are keyed by these sentences."""
        bases = self.base_checkpoints.values()
        return splits.make_split(
            self.corpus,
            self.profile.split,
            held_out_need_audio=self.profile.backbone.needs_prompt,
            speaker=self.speaker or None,
            already_learned={digest for base in bases for digest in base.sentence_digests},
            external_sets=self.external_sets,
            other_training=self._arm_recordings,
        )

    @cached_property
    def near_duplicate_ids(self) -> set[str]:
        """The sentences of `sampled_split` that no result includes."""
        sampled = self.sampled_split.validation + self.sampled_split.test
        return {item.id for item in sampled} - {item.id for item in self.split.validation + self.split.test}

    @property
    def _arm_recordings(self) -> list[Utterance]:
        return [item for corpus in self.arm_corpora.values() for item in corpus.recorded]

    @property
    def scheme_specs(self) -> dict[str, SchemeLike]:
        """The paper's schemes and the arms', by name."""
        arm_schemes = {arm.name: arm.scheme for arm in self.profile.arms}
        return {**{name: name for name in PAPER_SCHEMES}, **arm_schemes}

    @cached_property
    def text(self) -> CorpusText:
        """The corpus as pronunciations and tokens, with their counts."""
        profile = self.profile
        cache = profile.corpus_cache_directory
        return CorpusText(
            self.corpus, self.scheme_specs, profile.g2p, profile.lexicon, cache, self.get_training_text
        )

    def get_training_text(self, arm_name: str | None = None) -> CorpusText:
        """Return an arm's training text, by default the training set's. A text-only corpus is whole."""
        corpus = self.corpus
        profile = self.profile
        if corpus.recorded and arm_name:
            arm = profile.get_arm(arm_name)
            utterances, _ = self.select_training_set(arm)
            corpus = replace(corpus, utterances=utterances)
            profile = profile.apply_arm_overrides(arm)
        elif corpus.recorded:
            corpus = replace(corpus, utterances=self.split.train)
        return CorpusText(corpus, {}, profile.g2p, profile.lexicon, profile.corpus_cache_directory)

    def select_training_set(self, arm: ArmSettings) -> tuple[list[Utterance], str]:
        """Return an arm's training utterances and its main speaker."""
        utterances = self.split.train
        speaker = self.speaker
        duration = arm.speech
        if arm.corpus:
            corpus = self.arm_corpora[arm.name]
            shared_speaker = speaker if speaker in list_speakers(corpus.recorded) else None
            speaker = select_main_speaker(corpus, arm.speaker or shared_speaker)
            utterances = splits.exclude_held_out(corpus.recorded, self.sampled_split)
            duration = duration or "all"
        elif isinstance(arm.speakers, list):
            utterances = filter_by_speakers(utterances, arm.speakers)
        if duration:
            utterances = splits.select_subset(utterances, duration, self.profile.split.seed, speaker)
        return utterances, speaker


def prepare_data(profile: Profile) -> ExperimentData:
    """Return the profile's data, after fetching and validating its corpora."""
    root = project_root()
    profile = profile.model_copy(update={"out": str(profile.run_directory.parents[1])})
    profile = _apply_v1_defaults(resolve_weight_paths(profile, root))
    corpus = _load_corpus(profile, profile.corpus, profile.speakers)
    loaded_corpora: dict[str, Corpus] = {}
    arm_corpora = {}
    base_checkpoints = {}
    for arm in profile.arms:
        if arm.corpus:
            key = repr((arm.corpus, arm.speakers))
            if key not in loaded_corpora:
                loaded_corpora[key] = _load_corpus(profile, arm.corpus, arm.speakers)
            arm_corpora[arm.name] = loaded_corpora[key]
        if arm.base_checkpoint:
            path = root / Path(arm.base_checkpoint).expanduser()
            base_checkpoints[arm.name] = _read_base_checkpoint(path, arm.trained_on, root)
    return ExperimentData(profile, root, corpus, arm_corpora, base_checkpoints)


def _load_corpus(profile: Profile, names: Corpora, speakers: SpeakerChoice) -> Corpus:
    cache = profile.corpus_cache_directory
    corpora = []
    for name in [names] if isinstance(names, str) else names:
        if PRACTICE_CORPUS_PATTERN.fullmatch(name):
            corpus = synthesize_practice_corpus(name, profile.run_directory, profile.threads, profile.workers)
        else:
            corpus = open_corpus(name, project_root(), cache)
        corpora.append(corpus)
    corpus = validate_corpus(merge_corpora(corpora, speakers), cache, profile.lexicon)
    if profile.check_transcripts:
        return exclude_mismatches(corpus, profile.judge.to_sweep_settings(), cache, profile.workers)
    return corpus


def _read_base_checkpoint(path: Path, trained_on: str | None, root: Path) -> BaseCheckpoint:
    from saltlib.models.checkpoints import load_checkpoint

    _, metadata = load_checkpoint(path)
    if "recipe" not in metadata:
        raise SaltError(
            f"start_from={path} is not a voice checkpoint; use one in a run's best/ or checkpoints/"
        )
    if metadata.get("sentences") is None and trained_on is None:
        raise SaltError(
            f"{path} does not list its training sentences, so they could leak into the test set; "
            "set the arm's `trained_on` to that corpus, or to a text file of its sentences"
        )
    digests = set(metadata.get("sentences") or ())
    if trained_on:
        is_practice = PRACTICE_CORPUS_PATTERN.fullmatch(trained_on)
        corpus = build_practice_corpus(trained_on) if is_practice else open_corpus(trained_on, root)
        digests.update(map(splits.compute_sentence_digest, validate_text(corpus).utterances))
    credits = tuple(Credit(*fields) for fields in metadata.get("credits", ()))
    return BaseCheckpoint(path, compute_file_digest(path), frozenset(digests), credits)


def _apply_v1_defaults(profile: Profile) -> Profile:
    """Return `profile` with 0.1.0's defaults for its unset settings, if that release began the run."""
    if not migrations.is_v1_run(profile.run_directory, profile.figure_directory / "counts"):
        return profile
    values = profile.model_dump(exclude_unset=True)
    defaults = migrations.get_v1_profile_defaults(values, profile.backbone.kind)
    if defaults:
        listing = ", ".join(f"{name} stays {str(value).lower()}" for name, value in defaults.items())
        warn_once(logger, f"{profile.run_directory} began with saltlib 0.1.0, so there {listing}.")
    return type(profile).from_dict(apply_overrides(values, defaults))
