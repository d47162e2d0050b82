"""Merging corpora and selecting speakers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from saltlib.corpus.utterance import Corpus, Utterance, list_speakers
from saltlib.errors import SaltError
from saltlib.paths import fold_name

MAX_LISTED_SPEAKERS = 30


def _convert_integer_name(name: Any) -> Any:
    """Return an integer as a string, since YAML parses a speaker name such as 106 as a number."""
    return str(name) if type(name) is int else name


SpeakerName = Annotated[str, BeforeValidator(_convert_integer_name), Field(min_length=1)]
# `one` is for a corpus whose directories or labels are not speakers.
SpeakerChoice = Literal["all", "one"] | Annotated[list[SpeakerName], Field(min_length=1)]
Corpora = str | Annotated[list[str], Field(min_length=1)]


def merge_corpora(corpora: Sequence[Corpus], speakers: SpeakerChoice = "all") -> Corpus:
    """Return one corpus of the selected `speakers`. An unlabeled corpus is one speaker, named after it."""
    corpora = [_label_speakers(corpus, overwrite=speakers == "one") for corpus in corpora]
    corpus = corpora[0] if len(corpora) == 1 else _concatenate_corpora(corpora)
    if isinstance(speakers, str):
        return corpus
    selected = filter_by_speakers(corpus.utterances, speakers)
    removed_ids = {utterance.id for utterance in corpus.utterances} - {utterance.id for utterance in selected}
    issues = tuple(issue for issue in corpus.issues if issue.id not in removed_ids)
    return replace(corpus, utterances=selected, issues=issues)


def filter_by_speakers(utterances: list[Utterance], names: Sequence[str]) -> list[Utterance]:
    """Return the utterances of the named speakers. An unknown name raises `SaltError`."""
    speakers = list_speakers(utterances)
    selected = {find_speaker(name, speakers) for name in names}
    return [utterance for utterance in utterances if utterance.speaker in selected]


def find_speaker(name: str, speakers: Sequence[str]) -> str:
    """Return the element of `speakers` that equals `name`, ignoring case, or raise `SaltError`."""
    for speaker in speakers:
        if fold_name(speaker) == fold_name(name):
            return speaker
    listing = ", ".join(sorted(filter(None, speakers))[:MAX_LISTED_SPEAKERS])
    if len(speakers) > MAX_LISTED_SPEAKERS:
        listing += f" and {len(speakers) - MAX_LISTED_SPEAKERS:,} more"
    raise SaltError(f"there is no speaker {name!r}; the speakers are {listing}")


def select_main_speaker(corpus: Corpus, name: str | None) -> str:
    """Return the speaker `name`, or if it is None, the speaker with the most recorded speech."""
    seconds_by_speaker: dict[str, float] = defaultdict(float)
    for utterance in corpus.recorded:
        seconds_by_speaker[utterance.speaker] += utterance.seconds
    if name is None:
        return max(seconds_by_speaker, key=seconds_by_speaker.__getitem__, default="")
    speaker = find_speaker(name, list_speakers(corpus.utterances))
    if speaker not in seconds_by_speaker:
        raise SaltError(f"the speaker {speaker} has no usable recording")
    return speaker


def _label_speakers(corpus: Corpus, overwrite: bool) -> Corpus:
    if not overwrite and any(utterance.speaker for utterance in corpus.utterances):
        return corpus
    utterances = [replace(utterance, speaker=corpus.name) for utterance in corpus.utterances]
    return replace(corpus, utterances=utterances)


def _concatenate_corpora(corpora: Sequence[Corpus]) -> Corpus:
    """Prefix an id or speaker that occurs in several corpora with its corpus's position, as in 2-a01."""
    paths = [utterance.recording.resolve() for corpus in corpora for utterance in corpus.recorded]
    for path, count in Counter(paths).items():
        if count > 1:
            raise SaltError(f"the corpora overlap: {path} is in two of them")
    id_counts = Counter(fold_name(utterance.id) for corpus in corpora for utterance in corpus.utterances)
    speakers = [name for corpus in corpora for name in list_speakers(corpus.utterances)]
    speaker_counts = Counter(map(fold_name, speakers))
    utterances = []
    issues = []
    for position, corpus in enumerate(corpora, 1):
        for utterance in corpus.utterances:
            utterance_id = _disambiguate_name(utterance.id, id_counts, position)
            speaker = _disambiguate_name(utterance.speaker, speaker_counts, position)
            utterances.append(replace(utterance, id=utterance_id, speaker=speaker))
        for issue in corpus.issues:
            issues.append(issue._replace(id=_disambiguate_name(issue.id, id_counts, position)))
    if len({fold_name(utterance.id) for utterance in utterances}) < len(utterances):
        raise SaltError("the corpora's utterance ids collide; rename one corpus's recordings")
    notes = [note for corpus in corpora for note in corpus.notes]
    if max(speaker_counts.values()) > 1:
        notes.append("speakers of one name in two corpora are kept apart, as 1-NAME and 2-NAME")
    name = " + ".join(dict.fromkeys(corpus.name for corpus in corpora))
    credits = dict.fromkeys(credit for corpus in corpora for credit in corpus.credits)
    return Corpus(name, utterances, tuple(notes), tuple(issues), tuple(credits))


def _disambiguate_name(name: str, counts: Counter[str], position: int) -> str:
    return f"{position}-{name}" if name and counts[fold_name(name)] > 1 else name
