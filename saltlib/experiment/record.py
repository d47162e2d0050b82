"""What produced a run: its settings, data, software and stage versions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from saltlib.corpus.feature_cache import get_audio_key
from saltlib.corpus.splits import Split
from saltlib.corpus.utterance import Utterance
from saltlib.experiment.data import ExperimentData
from saltlib.experiment.profile import Profile
from saltlib.files import compute_digest, write_json
from saltlib.models.base_settings import ModelSettings
from saltlib.models.registry import find_backbone_file
from saltlib.pipeline.executor import is_main_process
from saltlib.pipeline.stage_versions import Stage, get_stage
from saltlib.shipped_files import describe_software

RUN_FORMAT = 1


def get_training_stage(profile: Profile) -> Stage:
    """Return the training stage of the profile's model. A user's backbone is keyed by its file."""
    user_file = find_backbone_file(profile.backbone.kind)
    if user_file:
        return get_stage("training", user_file)
    return get_stage(profile.TRAINING_STAGE or f"training.{profile.backbone.kind}")


def apply_precision(stage: Stage, settings: ModelSettings, precision: str | None = None) -> Stage:
    """Return `stage`, or its float32 variant if training falls back from the precision of `settings`.

    `precision` is the lowest that the hardware supports, by default that of this machine.
    """
    is_fallback = settings.nominal_precision not in ("float32", precision or settings.resolve_precision())
    return replace(stage, variant="-float32") if is_fallback else stage


def get_stage_versions(profile: Profile) -> dict[str, str]:
    """Return the version of each stage behind the profile's results."""
    versions = {name: get_stage(name).version for name in ("synthesis", "asr", "scores", "counts")}
    return {"training": get_training_stage(profile).version, **versions}


def compute_data_key(data: ExperimentData) -> str:
    """Return a digest of the text and audio of every corpus, and of the base checkpoints."""
    corpora = [data.corpus, *data.arm_corpora.values(), *data.external_sets.values()]
    digests = [_compute_digests(corpus.utterances, data.profile) for corpus in corpora]
    return compute_digest(digests, [base.digest for base in data.base_checkpoints.values()])


def compute_audio_digest(utterances: Sequence[Utterance], prepare_audio: bool) -> str:
    """Return a digest of the ids and audio of the utterances that have a recording."""
    return compute_digest(
        [(item.id, get_audio_key(item, prepare_audio)) for item in utterances if item.audio]
    )


def describe_run(data: ExperimentData, split: Split | None) -> dict[str, Any]:
    """Return the JSON record of a run. `split` is None for a run that uses only text."""
    subsets = vars(split) if split else {}
    digests = {name: _compute_digests(utterances, data.profile) for name, utterances in subsets.items()}
    return {
        "format": RUN_FORMAT,
        "profile": data.profile.model_dump(mode="json"),
        **describe_software(),
        "stages": get_stage_versions(data.profile),
        "data": {"transcript": _compute_text_digest(data.corpus.utterances), **digests},
        "split": {name: [item.id for item in utterances] for name, utterances in subsets.items()},
    }


def save_record(data: ExperimentData) -> None:
    """Save the run's record under its digest, so that it replaces no other."""
    record = describe_run(data, data.split)
    path = data.profile.run_directory / "records" / f"{compute_digest(record)}.json"
    if is_main_process() and not path.exists():
        write_json(path, record)


def _compute_text_digest(utterances: Sequence[Utterance]) -> str:
    return compute_digest([(utterance.id, utterance.text) for utterance in utterances])


def _compute_digests(utterances: Sequence[Utterance], profile: Profile) -> dict[str, str]:
    audio_digest = compute_audio_digest(utterances, profile.prepare_audio)
    return {"text": _compute_text_digest(utterances), "audio": audio_digest}
