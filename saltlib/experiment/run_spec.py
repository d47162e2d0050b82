"""A run spec is one arm with one seed: everything that determines a trained model."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from saltlib.corpus.splits import compute_sentence_digest
from saltlib.corpus.utterance import Credit, Utterance, list_speakers
from saltlib.errors import SaltError
from saltlib.experiment.data import BaseCheckpoint, ExperimentData
from saltlib.experiment.profile import ArmSettings, Profile
from saltlib.experiment.record import RUN_FORMAT, apply_precision, compute_audio_digest, get_training_stage
from saltlib.files import compute_digest
from saltlib.synthesis.model_spec import ModelSpec
from saltlib.text.schemes import Scheme, is_corpus_dependent, is_scheme_name
from saltlib.training.directory import TrainingDirectory

if TYPE_CHECKING:
    from saltlib.models.backbone import RawText


@dataclass(frozen=True)
class RunSpec:
    profile: Profile  # with the arm's overrides applied
    settings: ArmSettings
    scheme: Scheme
    seed: int
    utterances: list[Utterance]  # the training set
    speakers: list[str]  # of the training set, the main speaker first
    credits: tuple[Credit, ...] = ()  # of its corpus and of its base's
    parent: "RunSpec | None" = None  # the run whose last checkpoint it is fine-tuned from
    base_checkpoint: BaseCheckpoint | None = None  # or the file
    has_children: bool = False
    hardware_precision: str | None = None  # the lowest that the hardware supports; by default, this machine's

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def steps(self) -> int:
        return self.profile.training.steps

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that identify this run in every table."""
        spec = self.settings.scheme
        scheme = spec if is_scheme_name(spec) and not is_corpus_dependent(spec) else self.scheme.describe()
        return {"arm": self.name, "scheme": scheme, "seed": self.seed}

    @property
    def is_first_seed(self) -> bool:
        return self.seed == self.profile.seeds[0]

    @property
    def is_trained(self) -> bool:
        return self.directory.is_complete(self.profile.training.checkpoint_steps)

    @cached_property
    def model_spec(self) -> ModelSpec:
        backbone = self.profile.backbone
        speaker_count = len(self.speakers)
        if speaker_count > 1 and not (backbone.learns_speakers or backbone.needs_prompt):
            raise SaltError(
                f"{backbone.label} is a single-speaker backbone, and would blend {speaker_count} speakers; "
                f"choose one, as in `speakers: [{self.speakers[0]}]`, or set `speakers: one` if they are one"
            )
        has_speaker_table = backbone.learns_speakers and (speaker_count > 1 or self.is_adaptation)
        return self._base_spec.model_copy(update={"speakers": self.speakers if has_speaker_table else []})

    @cached_property
    def _base_spec(self) -> ModelSpec:
        """The model spec without its speakers, which depend on the tokens."""
        backbone = self.profile.backbone
        backbone.check_scheme(self.scheme)
        return ModelSpec(
            backbone=backbone,
            base=backbone.get_base_weights_id(),
            vocoder=self.profile.vocoder,
            scheme=self.scheme.to_dict(),
            g2p=self.profile.g2p,
            lexicon=self.profile.lexicon,
            vocabulary=self.scheme.vocabulary,
        )

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [utterance.map_text(self._base_spec.tokenize) for utterance in self.utterances]

    @cached_property
    def raw_texts(self) -> "list[RawText | None]":
        build_raw_text = partial(self.model_spec.build_raw_text, training=True)
        return [utterance.map_text(build_raw_text) for utterance in self.utterances]

    @cached_property
    def audio_digest(self) -> str:
        return compute_audio_digest(self.utterances, self.profile.prepare_audio)

    @cached_property
    def is_adaptation(self) -> bool:
        """Whether its tokens or audio differ from its base's, as opposed to continuing the same training."""
        parent = self.parent
        backbone = self.profile.backbone
        if parent is None:
            return self.base_checkpoint is not None
        has_new_vocabulary = self.scheme.vocabulary != parent.scheme.vocabulary
        if not backbone.learns_speakers:
            return has_new_vocabulary and not backbone.has_fixed_vocabulary
        return (
            has_new_vocabulary
            or parent.is_adaptation
            or (self.tokens, self.audio_digest) != (parent.tokens, parent.audio_digest)
            or self.speakers != parent.speakers
            or getattr(backbone, "align_tags", True) != getattr(parent.profile.backbone, "align_tags", True)
        )

    @cached_property
    def sentence_digests(self) -> set[str]:
        """The digests of every sentence that it or its bases train on."""
        digests = set(map(compute_sentence_digest, self.utterances))
        base = self.parent or self.base_checkpoint
        return digests | base.sentence_digests if base else digests

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """All that affects the trained weights. Its digest, keys included, names the directory."""
        inputs: dict[str, Any] = {}
        if self.parent:
            inputs["start"] = self.parent.directory.path.name
        if self.base_checkpoint:
            inputs["start"] = self.base_checkpoint.digest
        if self.is_adaptation:
            inputs["adapts"] = True
        if len(self.speakers) > 1:
            inputs["speakers"] = compute_digest(self.speakers, [item.speaker for item in self.utterances])
        if any(self.raw_texts):
            inputs["written"] = compute_digest([text.get_key_fields() for text in self.raw_texts if text])
        return inputs | {
            "format": RUN_FORMAT,
            "backbone": self.profile.backbone.get_training_key_fields(),
            "training": self.profile.training.get_key_fields(),
            "threads": self.profile.threads,
            "seed": self.seed,
            "vocabulary": compute_digest(self.model_spec.vocabulary),
            "tokens": compute_digest(self.tokens),
            "audio": self.audio_digest,
        }

    @cached_property
    def directory(self) -> TrainingDirectory:
        path = (
            self.profile.run_directory / "arms" / f"{self.name}-seed{self.seed}-{compute_digest(self.inputs)}"
        )
        stage = get_training_stage(self.profile)
        stage = apply_precision(stage, self.profile.backbone, self.hardware_precision)
        return TrainingDirectory(stage.locate(path, self.profile.keep_stale))

    def assume_precision(self, precision: str) -> "RunSpec":
        """Return this run as it is planned with the `hardware_precision` of another machine."""
        parent = self.parent and self.parent.assume_precision(precision)
        return replace(self, hardware_precision=precision, parent=parent)


def plan_runs(profile: Profile, data: ExperimentData) -> list[RunSpec]:
    """Return a run spec for each arm and seed of `profile`."""

    @cache
    def plan_run(arm_name: str, seed: int) -> RunSpec:
        arm = profile.get_arm(arm_name)
        utterances, main_speaker = data.select_training_set(arm)
        speakers = set(list_speakers(utterances))
        if main_speaker not in speakers:
            raise SaltError(f"the arm {arm_name} has no recording of {main_speaker} to train on")
        parent = plan_run(arm.base_arm, seed) if arm.base_arm else None
        base_checkpoint = data.base_checkpoints.get(arm_name)
        base = parent or base_checkpoint
        credits = data.arm_corpora.get(arm_name, data.corpus).credits + (base.credits if base else ())
        return RunSpec(
            profile=profile.apply_arm_overrides(arm),
            settings=arm,
            scheme=data.text.schemes[arm_name],
            seed=seed,
            utterances=utterances,
            speakers=[main_speaker, *sorted(speakers - {main_speaker})],
            credits=tuple(dict.fromkeys(credits)),
            parent=parent,
            base_checkpoint=base_checkpoint,
            has_children=any(other.base_arm == arm_name for other in profile.arms),
        )

    return [plan_run(arm_name, seed) for arm_name, seed in profile.list_runs()]
