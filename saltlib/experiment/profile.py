"""A profile defines one experiment. It is validated before any work starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from saltlib.corpus.speakers import Corpora, SpeakerChoice, SpeakerName
from saltlib.corpus.splits import SplitSettings, parse_duration
from saltlib.errors import SaltError
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.metrics import MetricSettings
from saltlib.files import parse_yaml, read_text
from saltlib.models.registry import BackboneSettings
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.paths import project_root
from saltlib.settings import Seed, Settings, Width, WorkerCount, apply_overrides
from saltlib.shipped_files import find_profile
from saltlib.synthesis.model_spec import BUNDLED_VOICE
from saltlib.text.g2p.lexicon import read_lexicon
from saltlib.text.pronunciation import DEFAULT_ENGINE, pronounce
from saltlib.text.schemes import is_corpus_dependent, is_scheme_name, to_scheme
from saltlib.text.tokenizer import validate_scheme
from saltlib.training.settings import TrainingSettings

# A name becomes a directory, a CSV cell and a legend entry.
Name = Annotated[str, Field(pattern=r"^[\p{L}\p{N}][\w.+-]*$", max_length=60)]
Seeds = Annotated[list[Seed], Field(min_length=1)]
Comparison = tuple[Name, Name] | tuple[Name, Name, Annotated[float, Field(gt=0, lt=0.1)]]
SchemeSpec = str | list[Any] | dict[str, Any]  # a name, rules, or the fields of a scheme


def _is_user_function(name: str) -> bool:
    return not is_corpus_dependent(name) and bool(to_scheme(name).function)


class ArmSettings(Settings):
    """In a profile, a scheme's name is short for `{name: NAME, scheme: NAME}`."""

    name: Name  # in tables and figures; by default, its scheme's
    scheme: SchemeSpec  # a name, a list of rules or a mapping
    g2p: str | None = None  # overrides the profile's G2P engine
    backbone: dict[str, Any] = Field(default_factory=dict)  # overrides of the profile's backbone settings
    training: dict[str, Any] = Field(default_factory=dict)  # overrides of its training settings
    start_from: str | None = None  # a checkpoint file, `bundled`, or an earlier arm, to fine-tune
    trained_on: str | None = None  # a corpus with that file's sentences, if the file does not list them
    corpus: Corpora | None = None  # train on this corpus, without the profile's held-out sentences
    speakers: SpeakerChoice = "all"  # of that corpus, or else of the profile's training set
    speaker: SpeakerName | None = None  # the main speaker of that corpus
    speech: str | None = None  # train on only this duration of the training set
    seeds: Seeds | None = None  # overrides the profile's seeds

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"scheme": value if _is_user_function(value) else value.lower()}
        has_scheme_name = isinstance(value, dict) and is_scheme_name(value.get("scheme"))
        return {"name": value["scheme"], **value} if has_scheme_name else value

    @field_validator("scheme")
    @classmethod
    def _validate_scheme(cls, scheme: SchemeSpec) -> SchemeSpec:
        validate_scheme(scheme)
        return scheme

    @field_validator("backbone")
    @classmethod
    def _reject_kind_override(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        if "kind" in overrides:
            raise ValueError("the arms of a profile share one kind of backbone")
        return overrides

    @field_validator("speech")
    @classmethod
    def _validate_duration(cls, speech: str | None) -> str | None:
        if speech is not None and not parse_duration(speech):
            raise ValueError("should be a duration such as 5min or 1h")
        return speech

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.trained_on and not self.base_checkpoint:
            raise ValueError("trained_on requires a checkpoint file in start_from")
        if not self.corpus and (self.speaker or self.speakers == "one"):
            raise ValueError("only an arm with its own corpus can have its own speaker, or speakers: one")
        return self

    @property
    def base_checkpoint(self) -> str | None:
        if self.start_from == "bundled":
            return str(BUNDLED_VOICE)
        return self.start_from if (self.start_from or "").lower().endswith(".safetensors") else None

    @property
    def base_arm(self) -> str | None:
        return None if self.base_checkpoint else self.start_from

    @property
    def has_custom_training_set(self) -> bool:
        return bool(self.speech or self.corpus or self.speakers != "all")

    @property
    def overrides(self) -> dict[str, Any]:
        """The profile's settings that this arm overrides."""
        return {
            key: getattr(self, key) for key in ("g2p", "backbone", "training", "seeds") if getattr(self, key)
        }

    @property
    def non_scheme_overrides(self) -> dict[str, Any]:
        """Its overrides other than the scheme, the seeds and the duration of speech."""
        others = self.model_dump(include={"g2p", "start_from", "corpus", "speakers"}, exclude_defaults=True)
        return self.backbone | self.training | others

    @property
    def is_scheme_only(self) -> bool:
        return not (self.non_scheme_overrides or self.speech)


NOTEBOOKS = (
    "01_corpus_statistics",
    "02_tokenizers",
    "03_fine_tuning",
    "04_checkpoint_sweep",
    "05_objective_metrics",
    "06_mos_analysis",
)


def _load_lexicon(lexicon: Any) -> Any:
    is_file = isinstance(lexicon, str | Path)
    return read_lexicon(project_root() / Path(lexicon).expanduser()) if is_file else lexicon


Lexicon = Annotated[dict[str, str], BeforeValidator(_load_lexicon)]


class Profile(Settings):
    TRAINING_STAGE: ClassVar[str | None] = None  # by default, the backbone's

    name: Name  # of its directories in runs/ and figures/
    corpus: Corpora = "kss"  # several are pooled
    speakers: SpeakerChoice = "all"  # the speakers to train on; `one` merges them into one
    speaker: SpeakerName | None = None  # the held-out sentences' speaker; by default, who has most speech
    prepare_audio: bool = True  # train on recordings with normalized level and trimmed silence
    check_transcripts: bool = False  # exclude recordings that do not match their text, by the ASR model
    split: SplitSettings = SplitSettings()  # which sentences train, choose a checkpoint and test it
    arms: Annotated[list[ArmSettings], Field(min_length=1)]  # the models to compare
    seeds: Seeds = Field(default_factory=lambda: [0])  # each arm is trained once with each
    g2p: str = DEFAULT_ENGINE  # the pronunciation engine: standard or g2pk
    lexicon: Lexicon = Field(default_factory=dict)  # your own pronunciations, or the file that holds them
    backbone: BackboneSettings = SmallVoiceSettings()  # the acoustic model, selected by `kind`
    training: TrainingSettings = TrainingSettings()  # steps, batches and the optimizer
    vocoder: VocoderSettings = VocoderSettings()  # converts mel spectrograms to waveforms
    judge: ASRSettings = ASRSettings()  # the ASR model that transcribes the speech
    metrics: MetricSettings = MetricSettings()  # predicted MOS, speaker similarity and the listening test
    checkpoint: Literal["best", "last"] = "best"  # which one is tested; `last` needs no sweep
    # Pairs besides each arm with the baseline. A third item is an equivalence margin of CER, as in 0.005.
    comparisons: list[Comparison] = Field(default_factory=list)
    # Those that `saltlib run` executes, in order.
    notebooks: Annotated[list[Name], Field(min_length=1)] = Field(default_factory=lambda: list(NOTEBOOKS))
    paper_results: Literal["1h", "full"] | None = None  # which of the paper's results to show alongside
    estimate_for: list[Name] = Field(default_factory=list)  # profiles whose cost `saltlib run` extrapolates
    needs_gpu: bool = False  # require a CUDA GPU for training
    changed_code: Literal["redo", "keep"] = "redo"  # recompute or keep the artifacts of other stage versions
    from_counts: bool = False  # load runs from figures/<name>/counts instead of measuring them
    tensorboard: bool = False  # also log the losses and the validation CER to runs/<name>/tensorboard/
    threads: Width = 1  # per job; fixed, so that the numbers do not depend on how many cores there are
    # Parallel jobs; by default one per GPU, or else per core. `fit` lets small voices share a GPU.
    workers: WorkerCount = None
    out: str = "."  # where runs/ and figures/ go

    @field_validator("arms", "seeds")
    @classmethod
    def _reject_duplicates(cls, values: list[Any]) -> list[Any]:
        names = [str(getattr(value, "name", value)).lower() for value in values]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
        return values

    @model_validator(mode="after")
    def _validate_split_and_lexicon(self) -> Self:
        self.split.validate_runs([arm.seeds or self.seeds for arm in self.arms], self.backbone.needs_prompt)
        pronounce("", self.g2p, self.lexicon)
        return self

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        names = [arm.name for arm in self.arms]
        for pair in self.comparisons:
            if len(set(pair) & set(names)) < 2:
                raise ValueError(f"comparisons: {' and '.join(pair[:2])} are not two of {', '.join(names)}")
        for index, arm in enumerate(self.arms):
            if arm.base_arm not in (None, *names[:index]):
                raise ValueError(
                    f"the arm {arm.name} starts from {arm.start_from}, which is not an earlier arm "
                    "or a .safetensors file"
                )
            try:
                self.apply_arm_overrides(arm)
            except SaltError as error:
                raise ValueError(f"the arm {arm.name} fails: {error}") from None
        return self

    def apply_arm_overrides(self, arm: ArmSettings) -> "Profile":
        """Return the profile of one arm, with that arm's overrides applied."""
        if not arm.overrides:
            return self
        single_arm = {"arms": [{"name": arm.name, "scheme": arm.scheme}], "comparisons": []}
        return Profile.from_dict(
            apply_overrides(self.model_dump(exclude_unset=True), arm.overrides | single_arm)
        )

    @property
    def keep_stale(self) -> bool:
        return self.changed_code == "keep"

    @property
    def run_directory(self) -> Path:
        return project_root() / Path(self.out).expanduser() / "runs" / self.name

    @property
    def figure_directory(self) -> Path:
        return self.run_directory.parents[1] / "figures" / self.name

    @property
    def corpus_cache_directory(self) -> Path:
        return self.run_directory.parent / ".corpora"

    def get_arm(self, name: str) -> ArmSettings:
        """Return the settings of the arm `name`."""
        arms = {arm.name: arm for arm in self.arms}
        if name not in arms:
            raise SaltError(f"{self.name} has no arm {name!r}; it has {', '.join(arms)}")
        return arms[name]

    def list_runs(self) -> list[tuple[str, int]]:
        """Return the arm name and seed of every run."""
        return [(arm.name, seed) for arm in self.arms for seed in arm.seeds or self.seeds]

    def list_comparisons(self) -> list[Comparison]:
        """Return each arm that has the full training set paired with the baseline, then `comparisons`."""
        names = [arm.name for arm in self.arms if not arm.has_custom_training_set]
        pairs: list[Comparison] = [(name, self.baseline) for name in names if name != self.baseline]
        return list({pair[:2]: pair for pair in (*pairs, *self.comparisons)}.values())

    def to_sweep_profile(self) -> Self:
        """Return the profile with the sweep's ASR model as its `judge`."""
        return self.model_copy(update={"judge": self.judge.to_sweep_settings()})

    @property
    def baseline(self) -> str:
        """The arm that the others are compared with: `phoneme`, or else the first that none starts from."""
        starts = [arm.start_from for arm in self.arms]
        names = [arm.name for arm in self.arms if arm.name not in starts]
        return "phoneme" if "phoneme" in names else names[0]


def resolve_weight_paths(profile: Profile, root: Path) -> Profile:
    """Return `profile` with absolute paths to local weights. Any other value there is a model's name."""
    values = profile.model_dump(exclude_unset=True)
    for name, group in profile:
        for key in group.PATHS if isinstance(group, Settings) else ():
            value = values.get(name, {}).get(key) or ""
            path = root / Path(value).expanduser()
            if ("/" in value or "." in value) and path.exists():
                # Not resolved: a symlink in the hub's cache leads to a blob without its name or siblings.
                values[name][key] = str(path.absolute())
    return type(profile).from_dict(values)


def load_profile(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Profile:
    """Return the profile with this path or name in params/. Override keys may be dotted: `training.steps`."""
    return Profile.from_dict(read_settings(find_profile(source, project_root()), overrides))


def read_settings(path: Path, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the unvalidated settings of a YAML file, with `overrides` applied."""
    values = parse_yaml(read_text(path), str(path))
    if not isinstance(values, dict):
        raise SaltError(f"{path} should be a mapping of settings")
    return apply_overrides(values, overrides or {})
