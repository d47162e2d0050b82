"""Conversions of the data that earlier releases stored. Format 1 is 0.1.0's, and format 2 is 0.2.0's."""

import codecs
import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from saltlib.files import read_json_or_none

if TYPE_CHECKING:
    import pandas as pd

# Run directories and counts

# 0.2.0 stamped each artifact with a hash of its code. These are the hashes of its unedited stages.
_V2_CODE_HASHES = {
    *("b756623b86f9", "8a257e24deac", "90f788b05c59", "b3470e4ee5a6", "ad965feaa162"),  # training
    *("e64f19cb74f8", "26403844031e", "28c25390a1b8"),  # synthesis, by vocoder
    *("dc8b0a1c3a86", "59a9bb67797e"),  # asr, scores
    *(
        "e039bffb0be4",
        "b1edb9553ebc",
        "1a5c0080fd91",
        "3df99d97f504",
        "8c160b3f9cb9",
        "bcb16f983fd3",
    ),  # counts
    *("d602c98737a2", "93d7669be470", "7d13df962d05", "424f9d7bc2e8", "e0cce5bf744e", "116af2b97b21"),
}
_V1_COUNTS_HEADER = b"id,character_edits,characters,word_edits,words,misheard"
_V2_STAGE_KEYS = {"features": "6dca66a33424", "asr": "dc8b0a1c3a86"}


def get_stage_key(name: str, version: str) -> str:
    """Return `version`, or the hash that stands for version 1 in the file names of 0.2.0."""
    return _V2_STAGE_KEYS.get(name, version) if version == "v1" else version


def is_v1_path(path: Path, variant: str = "") -> bool:
    """Return whether a `variant` of stage version 1 has its artifact at `path`, which has no version suffix.

    0.2.0 stored every variant there, and also the artifacts of edited or user-written code.
    """
    stamp = read_json_or_none(path / ".code" if path.is_dir() else path.with_name(f".{path.name}.code"))
    return stamp["code"] in _V2_CODE_HASHES if stamp else not variant


def is_v1_run(run_directory: Path, counts_directory: Path) -> bool:
    """Return whether a checkpoint or a counts file shows that 0.1.0 began this run."""
    for path in counts_directory.glob("[!.]*-seed*.csv"):
        if path.read_bytes().removeprefix(codecs.BOM_UTF8).startswith(_V1_COUNTS_HEADER):
            return True
    for directory in run_directory.glob("arms/*/checkpoints"):
        for path in sorted(directory.glob("step_*.safetensors"))[:1]:
            with suppress(SafetensorError, TypeError, KeyError, ValueError), safe_open(path, "np") as file:
                metadata = json.loads(file.metadata()["saltlib"])
                if "recipe" in metadata and "sentences" not in metadata:
                    return True
    return False


def get_v1_profile_defaults(values: dict[str, Any], backbone_kind: str) -> dict[str, Any]:
    """Return 0.1.0's default, by dotted name, for each setting that has changed and `values` does not set."""
    defaults = {"prepare_audio": False, "vocoder": "griffin-lim"}
    overrides = {name: value for name, value in defaults.items() if name not in values}
    for name, value in V1_BACKBONE_DEFAULTS.get(backbone_kind, {}).items():
        if name not in values.get("backbone", {}):
            overrides[f"backbone.{name}"] = value
    return overrides


def upgrade_counts(table: "pd.DataFrame", current_format: int) -> "pd.DataFrame":
    """Return a counts table in `current_format`. Format 1 has only uncapped character and word edits."""
    if "format" in table:
        if table["format"].max() > current_format:
            raise ValueError(f"format {table['format'].max()} needs a later saltlib")
        return table
    table = table.assign(**dict.fromkeys(["jamo_edits", "jamo", "nats", "looped"], float("nan")))
    for edits, length in (("character_edits", "characters"), ("word_edits", "words")):
        table[f"uncapped_{edits}"] = table[edits]
        table[edits] = table[edits].clip(upper=table[length])
    return table


# Checkpoints

# A user's backbone that overrides one of these 0.2.0 hooks would silently train without it.
RENAMED_HOOKS = {
    "learned_state": "get_checkpoint_state",
    "load_learned_state": "load_checkpoint_state",
    "synthesize_in_parts": "synthesize_chunks",
    "token_frames": "align_tokens",
    "inherit": "load_base_weights",
    "training_identity": "get_training_key_fields",
    "synthesis_identity": "get_synthesis_key_fields",
    "base_identity": "get_base_weights_id",
    "written": "build_raw_text",
    "one_vocabulary": "has_fixed_vocabulary",
}

# By backbone kind: the values that reproduce 0.1.0's output, for settings that 0.1.0 did not have.
V1_BACKBONE_DEFAULTS = {
    "small": {"pitch_range": 1.0, "pitch_smoothing": 0.0, "contrast": 0.0, "evenness": 0.0},
}
# In checkpoint format 1, which 0.1.0 and 0.2.0 wrote, this names the upsampling generator.
_V1_BUNDLED_HIFIGAN = {"kind": "hifigan", "weights": "charactr/vocos-mel-24khz"}


def upgrade_model_spec(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the model spec in a checkpoint's `metadata`, with the settings that reproduce its audio."""
    stored = metadata["recipe"]
    backbone = stored.get("backbone", {})
    spec = stored | {"backbone": V1_BACKBONE_DEFAULTS.get(backbone.get("kind", "small"), {}) | backbone}
    if metadata["format"] == 1 and stored.get("vocoder") == _V1_BUNDLED_HIFIGAN:
        spec["vocoder"] = {"kind": "hifigan", "weights": "upsampling"}
    return spec


# Transcripts


def upgrade_transcripts(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a transcript file's JSON in format 3. Format 2 discarded the first pass of a looped clip."""
    return {"looped": [], "nats": {}, "first_pass": {}} | stored


# Listening tests


def move_legacy_page_files(page_directory: Path) -> Path | None:
    """Move the code of a 0.1.0 or 0.2.0 page to a backup, and return its path. words.js stays valid."""
    if (page_directory / "messages.js").exists() or not (page_directory / "page.js").exists():
        return None
    backup_directory = page_directory.with_name("previous_page")
    backup_directory.mkdir(exist_ok=True)
    for name in ("index.html", "style.css", "page.js"):
        if (page_directory / name).exists():
            (page_directory / name).replace(backup_directory / name)
    return backup_directory


# Results directories


def upgrade_results_contents(contents: dict[str, Any]) -> dict[str, Any]:
    """Return a contents.json in format 2. Format 1 recorded no checksum or provenance for its tables."""
    return contents | {"format": 2, "tables": {}} if contents["format"] == 1 else contents
