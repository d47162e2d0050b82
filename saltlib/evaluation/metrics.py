"""The `metrics` section of a profile: MOS predictors, speaker encoders and the listening test."""

from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from saltlib.hub import get_source_key
from saltlib.settings import Settings

# A model's name is also its column in every table.
QualityModel = Literal["distillmos", "utmosv2"]
SpeakerModel = Literal["resemblyzer", "wavlm_base_plus", "wavlm_base_plus_sv"]
HubModel = Literal["utmosv2", "wavlm_base_plus", "wavlm_base_plus_sv"]

HUB_WEIGHTS = {  # name: (official repository, file name)
    "utmosv2": ("sarulab-speech/UTMOSv2", "fold0_s42_best_model.pth"),
    "wavlm_base_plus": ("microsoft/wavlm-base-plus", "pytorch_model.bin"),
    "wavlm_base_plus_sv": ("microsoft/wavlm-base-plus-sv", "pytorch_model.bin"),
}
RESEMBLYZER_VERSION = "0.1.4"
METRIC_SAMPLE_RATE = 16_000  # the input rate of every model


@dataclass(frozen=True)
class Metric:
    """A scoring model, and the settings that affect its scores."""

    name: str
    is_speaker_similarity: bool
    source: str = ""  # a directory or hub repository; empty if the model's package has the weights
    seed: int = 0
    repeats: int = 1

    def get_cache_key(self) -> list[object]:
        """Return the values that affect the scores, including the package version and the weights."""
        weights = get_source_key(self.source, HUB_WEIGHTS[self.name][1]) if self.source else None
        try:
            package_version = RESEMBLYZER_VERSION if self.name == "resemblyzer" else version(self.name)
        except PackageNotFoundError:
            package_version = None
        return [self.name, package_version, weights, self.seed, self.repeats]


class MetricSettings(Settings):
    # MOS predictors: distillmos, utmosv2.
    quality: list[QualityModel] = ["distillmos"]  # noqa: RUF012
    # Speaker encoders: resemblyzer, wavlm_base_plus, wavlm_base_plus_sv.
    similarity: list[SpeakerModel] = ["resemblyzer"]  # noqa: RUF012
    weights: dict[HubModel, str] = Field(default_factory=dict)  # directories to use instead of the hub
    seed: NonNegativeInt = 0  # for UTMOSv2's crops, and the listening test's sounds and file names
    repeats: PositiveInt = 5  # UTMOSv2's random crops per utterance
    rated_sentences: PositiveInt = 15  # per system in the listening test, as in the paper
    ratings: str | None = None  # a file or directory; by default, ratings/ beside the listening test's key
    rating_columns: dict[str, str] = Field(default_factory=dict)  # as `saltlib mos --column`

    def list_metrics(self, root: Path) -> list[Metric]:
        """Return the configured metrics. Directories in `weights` are relative to `root`."""
        sources = {name: repository for name, (repository, _) in HUB_WEIGHTS.items()}
        sources |= {name: str(root / Path(path).expanduser()) for name, path in self.weights.items()}
        metrics = []
        for name in dict.fromkeys([*self.quality, *self.similarity]):
            sampling = (self.seed, self.repeats) if name == "utmosv2" else ()
            metrics.append(Metric(name, name in self.similarity, sources.get(name, ""), *sampling))
        return metrics
