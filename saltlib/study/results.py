"""The results directory: the figures and tables of one configuration. Replaced files are archived.

Its contents.json records the notebooks that wrote there, their files, each figure's plot function, and
each table's checksum and provenance.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from saltlib import __version__, migrations
from saltlib.errors import SaltError
from saltlib.evaluation.evaluate import describe_asr_provenance
from saltlib.experiment.counts import UNRECORDED, find_counts_paths
from saltlib.experiment.experiment import Experiment
from saltlib.experiment.record import compute_data_key, get_stage_versions
from saltlib.files import compute_digest, read_json_or_none, write_bytes, write_json
from saltlib.hub import resolve_revision
from saltlib.paths import archive_files, get_archive_directory, is_hidden
from saltlib.tables import read_table
from saltlib.text.schemes import is_corpus_dependent, to_scheme
from saltlib.text.tokenizer import load_user_scheme

CONTENTS_FORMAT_VERSION = 2
CONTENTS_FILENAME = "contents.json"
FALLBACK_CONTENTS_FILENAME = "saltlib-contents.json"  # used where contents.json is the user's own file
SETTINGS_FILENAME = "settings.yaml"
MAX_LISTED_CHANGES = 5

_REMEDY = "restore it, or run its profile again"
_MACHINE_SETTINGS = {"corpus", "out", "workers"}  # may hold local paths, so they are not published
# These affect no result.
_NEUTRAL_SETTINGS = {"notebooks", "needs_gpu", "tensorboard", "changed_code", "from_counts", "estimate_for"}
_LISTENING_SETTINGS = {"ratings", "rating_columns", "rated_sentences"}  # of `metrics`; set after the run


class Configuration(NamedTuple):
    settings: dict[str, Any]  # those that affect a result
    digests: dict[str, str]  # of the other inputs, by the name that messages use
    settings_text: str  # of settings.yaml

    @property
    def key(self) -> str:
        return compute_digest(self.settings, self.digests)


def describe_configuration(experiment: Experiment) -> Configuration:
    """Return the configuration that the results of `experiment` belong to."""
    profile = experiment.profile
    settings = profile.model_dump(mode="json", exclude=_MACHINE_SETTINGS)
    keyed_settings = {name: value for name, value in settings.items() if name not in _NEUTRAL_SETTINGS}
    keyed_settings["metrics"] = profile.metrics.model_dump(mode="json", exclude=_LISTENING_SETTINGS)
    model_keys = [
        profile.backbone.get_base_weights_id(),
        profile.vocoder.get_weights_id(),
        profile.judge.get_cache_key(),
    ]
    schemes = [to_scheme(arm.scheme) for arm in profile.arms if not is_corpus_dependent(arm.scheme)]
    code_keys: list[Any] = [load_user_scheme(scheme.function).digest for scheme in schemes if scheme.function]
    code_keys += [get_stage_versions(profile), profile.keep_stale]
    digests = {
        "recordings or text": compute_data_key(experiment.data),
        "pretrained weights": compute_digest(model_keys),
        "code": compute_digest(code_keys),
    }
    labels = [experiment.data.corpus.name, profile.backbone.label, profile.vocoder.kind, profile.judge.label]
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return Configuration(keyed_settings, digests, f"# {', '.join(labels)}\n{text}")


@dataclass
class ResultsDirectory:
    """One notebook's handle on a results directory."""

    directory: Path
    notebook: str = ""  # the notebook or command that writes
    configuration: Configuration | None = None  # None for a directory that does not belong to a profile
    verify: bool = True  # False accepts tables and contents that were edited by hand
    _is_started: bool = field(default=False, init=False)

    @property
    def contents_path(self) -> Path:
        """The path of contents.json, or of the fallback if a user's file has that name."""
        path = self.directory / CONTENTS_FILENAME
        fallback_path = self.directory / FALLBACK_CONTENTS_FILENAME
        is_taken = fallback_path.exists() or (path.exists() and self._parse_contents(path) is None)
        return fallback_path if is_taken and not self.configuration else path

    def read_contents(self) -> dict[str, Any]:
        """Return the contents, which are empty if their file is absent or corrupt."""
        empty: dict = {"configuration": None, "notebooks": {}, "files": {}, "figures": {}, "tables": {}}
        return {"format": CONTENTS_FORMAT_VERSION} | empty | (self._parse_contents(self.contents_path) or {})

    def check_contents(self) -> None:
        """Raise `SaltError` if the directory has a contents file that cannot be trusted."""
        path = self.contents_path if self.contents_path.exists() else self.directory / CONTENTS_FILENAME
        if path.exists() and self._parse_contents(path) is None:
            raise SaltError(f"{path} is corrupt, or was not written by saltlib; {_REMEDY}")

    def read_table(self, filename: str) -> pd.DataFrame:
        """Return a CSV table, or raise `SaltError` if it is missing, truncated or fails its checksum."""
        path = self.directory / filename
        if not path.is_file():
            raise SaltError(f"{path} is missing; {_REMEDY}")
        content = path.read_bytes()
        checksum = self.read_contents()["tables"].get(filename, {}).get("checksum")
        is_intact = checksum == _compute_checksum(content) if checksum else content.endswith(b"\n")
        if self.verify and not is_intact:
            raise SaltError(f"{path} is corrupt or was edited; {_REMEDY}")
        return read_table(path)

    def has_other_configuration(self) -> bool:
        """Return whether the directory is not yet claimed for `configuration`."""
        key = self.read_contents()["configuration"]
        return self.configuration is not None and key != self.configuration.key

    def describe_mismatch(self) -> str:
        """Return how the directory's results differ from `configuration`, to follow "made with"."""
        contents = self.read_contents()
        if not self.configuration or not contents["configuration"]:
            return f"an unknown configuration, since {CONTENTS_FILENAME} is missing or corrupt"
        changes = _list_changes(_read_settings(self.directory), self.configuration.settings)
        digests = contents.get("digests", {})
        changes += [
            f"other {name}" for name in digests if digests[name] != self.configuration.digests.get(name)
        ]
        return "; ".join(changes[:MAX_LISTED_CHANGES]) or "another release of saltlib"

    def claim(self, dependent_paths: Iterable[Path] = ()) -> dict[str, Any]:
        """Archive the results of any other configuration, with `dependent_paths`. Return the contents."""
        if self.configuration and self.has_other_configuration():
            paths = [path for path in self.directory.glob("*") if path.is_file() and not is_hidden(path.name)]
            self._move_to_archive([*paths, *dependent_paths], f"were made with {self.describe_mismatch()}")
            identity = {"configuration": self.configuration.key, "digests": self.configuration.digests}
            self._write_contents(self.read_contents() | identity)
        return self.read_contents()

    def start_notebook(self) -> None:
        """Claim a profile's directory, and record the notebook as unfinished. Later calls do nothing."""
        if self.configuration and not self._is_started:
            self.update_notebook_state(finished=False)

    def finish_notebook(self) -> None:
        """Record the notebook as finished. One that wrote nothing leaves the directory untouched."""
        if self._is_started:
            self.update_notebook_state(finished=True)

    def update_notebook_state(self, **state: Any) -> None:
        """Merge `state` into the notebook's entry in contents.json."""
        contents = self.claim()
        contents["notebooks"].setdefault(self.notebook, {"finished": False}).update(state)
        self._write_contents(contents)
        self._is_started = True

    def write_file(
        self,
        filename: str,
        content: bytes,
        plot_spec: dict[str, Any] | None = None,
        provenance: Mapping[str, str] | None = None,
    ) -> None:
        """Write `content`, archiving a file that differs. Record a figure's plot or a table's provenance."""
        self.start_notebook()
        contents = self.claim()
        path = self.directory / filename
        if path.exists() and path.read_bytes() != content:
            self._move_to_archive([path], "have changed")
        if not path.exists():
            write_bytes(path, content)
        contents["files"][filename] = self.notebook or contents["files"].get(filename, "")
        contents["figures"].pop(filename, None)
        if plot_spec:
            contents["figures"][filename] = plot_spec
        if path.suffix == ".csv":
            record = {"checksum": _compute_checksum(content), "saltlib": __version__, **(provenance or {})}
            contents["tables"][filename] = record
        self._write_contents(contents)

    def archive_files(self, filenames: Iterable[str], reason: str) -> None:
        """Archive `filenames`, and remove them from contents.json. `reason` completes the log message."""
        contents = self.claim()
        paths = [self.directory / filename for filename in filenames]
        self._move_to_archive([path for path in paths if path.exists()], reason)
        for path in paths:
            for section in ("files", "figures", "tables"):
                contents[section].pop(path.name, None)
        self._write_contents(contents)

    def archive_other_selections(self, selection_key: str) -> None:
        """Archive the files of every notebook that tested checkpoints other than `selection_key`'s."""
        contents = self.claim()
        states = contents["notebooks"]
        stale = [name for name, state in states.items() if state.get("tested") not in (None, selection_key)]
        for name in stale:
            states[name] |= {"finished": False, "tested": None}
        self._write_contents(contents)
        filenames = [filename for filename, notebook in contents["files"].items() if notebook in stale]
        self.archive_files(filenames, "are of other checkpoints")

    def _move_to_archive(self, paths: list[Path], reason: str) -> None:
        archive_files(paths, get_archive_directory(self.directory), reason)

    def _parse_contents(self, path: Path) -> dict[str, Any] | None:
        contents = read_json_or_none(path)
        if not isinstance(contents, dict) or not {"format", "notebooks", "figures"} <= set(contents):
            return None
        if contents["format"] not in range(1, CONTENTS_FORMAT_VERSION + 1):
            raise SaltError(f"{path} has format {contents['format']}; upgrade saltlib to use it")
        checksum = contents.pop("checksum", None)
        if self.verify and contents["format"] > 1 and checksum != compute_digest(contents):
            return None
        return migrations.upgrade_results_contents(contents)

    def _write_contents(self, contents: dict[str, Any]) -> None:
        stored = contents | {"checksum": compute_digest(contents)}
        if stored != read_json_or_none(self.contents_path):
            write_json(self.contents_path, stored)
        if self.configuration:
            states = sorted(contents["notebooks"].items())
            finished = ", ".join(name for name, state in states if state.get("finished"))
            unfinished = ", ".join(name for name, state in states if not state.get("finished"))
            text = f"{self.configuration.settings_text}# Finished: {finished or 'nothing yet'}\n"
            if unfinished:
                text += f"# Started and NOT finished: {unfinished}\n"
            write_bytes(self.directory / SETTINGS_FILENAME, text.encode())


def open_results(experiment: Experiment, notebook: str = "") -> ResultsDirectory:
    """Return the handle through which `notebook` writes to `figures/<name>/`. Nothing is written yet."""
    return ResultsDirectory(experiment.figure_directory, notebook, describe_configuration(experiment))


def _compute_checksum(content: bytes) -> str:
    """Return a hash of a table that ignores its line endings, which Git may convert."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _read_settings(directory: Path) -> Any:
    try:
        return yaml.safe_load((directory / SETTINGS_FILENAME).read_bytes())
    except (FileNotFoundError, yaml.YAMLError):
        return None


def _list_changes(previous: Any, current: dict[str, Any], prefix: str = "") -> list[str]:
    """Return a phrase for each setting that both have and that differs, as "training.steps=30, not 40"."""
    changes = []
    for name, value in current.items():
        if not isinstance(previous, dict) or previous.get(name, value) == value:
            continue
        if isinstance(value, dict) and name != "lexicon":
            changes += _list_changes(previous[name], value, f"{prefix}{name}.")
        elif name in ("arms", "lexicon") or len(str([value, previous[name]])) > 80:
            changes.append(f"other {prefix}{name}")
        else:
            changes.append(f"{prefix}{name}={previous[name]}, not {value}")
    return changes


def get_provenance(experiment: Experiment) -> dict[str, str]:
    """Return what produced the experiment's numbers: their source, stage versions, precisions and weights."""
    profile = experiment.profile
    versions = ", ".join(f"{name} {version}" for name, version in get_stage_versions(profile).items())
    vocoder_id = profile.vocoder.get_weights_id()
    provenance = {
        "source": "measured",
        "stages": f"{versions}, or any other (changed_code is keep)" if profile.keep_stale else versions,
        "training_precision": profile.backbone.resolve_precision(),
        "backbone_weights": profile.backbone.get_base_weights_id() or "",
        "vocoder_weights": resolve_revision(vocoder_id) or vocoder_id,
        **describe_asr_provenance(profile.judge),
    }
    if profile.from_counts and profile.checkpoint == "last":
        _, precision = find_counts_paths(experiment.list_test_audio())
        provenance["source"] = "loaded from counts" if precision else "partly loaded from counts"
        if precision:
            provenance |= {
                "judge_precision": precision,
                "judge_revision": UNRECORDED,
                "training_precision": UNRECORDED,
            }
    return provenance
