"""Pretrained files and datasets, from a local directory or the Hugging Face hub."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from saltlib.errors import SaltError
from saltlib.files import compute_file_digest

PINNED_REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-large-v3": "06f233fe06e710322aca913c1bc4249a0d71fce1",
    "openai/whisper-large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}


def fetch_pretrained_file(source: str | Path, name: str) -> Path:
    """Return the local path of the file `name` in `source`, a directory or OWNER/NAME[@COMMIT]."""
    if Path(source).is_dir():
        path = Path(source, name)
        if not path.is_file():
            raise SaltError(f"{source} has no {name}")
        return path
    from huggingface_hub import hf_hub_download

    repository, revision = _parse_hub_source(str(source))
    with _translate_download_errors(f"{source} is not a directory, and the hub did not supply its {name}"):
        return Path(hf_hub_download(repository, name, revision=revision))


def is_downloaded(source: str, name: str) -> bool:
    """Return whether the hub cache has the file `name` at the revision that `source` resolves to."""
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _parse_hub_source(source)
    return isinstance(try_to_load_from_cache(repository, name, revision=revision), str)


def resolve_revision(source: str | Path, name: str = "") -> str:
    """Return a hub repository's commit ("" before its first download), or the hash of a local file `name`."""
    key = get_source_key(source, name)
    return f"sha256:{key}" if key != str(source) else _parse_hub_source(key)[1] or ""


def _parse_hub_source(source: str) -> tuple[str, str | None]:
    """Return the repository and revision. An unpinned repository stays at the commit first downloaded."""
    repository, _, revision = source.partition("@")
    if not revision and repository in PINNED_REVISIONS:
        return repository, PINNED_REVISIONS[repository]
    from huggingface_hub import constants

    directory_name = f"models--{repository.replace('/', '--')}"
    reference = Path(constants.HF_HUB_CACHE, directory_name, "refs", revision or "main")
    return repository, reference.read_text("utf-8").strip() if reference.is_file() else revision or None


def fetch_dataset(name: str) -> Path:
    """Return the local path of the hub dataset OWNER/NAME, or of its subset OWNER/NAME/PATH."""
    from huggingface_hub import snapshot_download

    parts = name.split("/")
    repository = "/".join(parts[:2])
    subpath = "/".join(filter(None, parts[2:]))
    patterns = [subpath, f"{subpath}/*"] if subpath else None
    with _translate_download_errors(f"the hub did not supply the dataset {repository}"):
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns), subpath)


@contextmanager
def _translate_download_errors(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client propagates any exception of its HTTP library
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise SaltError("the disk is full; free some space, or set HF_HOME to another disk") from error
        raise SaltError(
            f"{message} ({type(error).__name__}); check the name and the network, or give a local directory"
        ) from error


def get_source_key(source: str | Path, name: str = "") -> str:
    """Return the cache key of a model: a hub id as it is, or the content hash of its local file `name`."""
    path = Path(source, name) if Path(source).is_dir() else Path(source)
    return _compute_weights_digest(path, path.stat().st_mtime_ns) if path.is_file() else str(source)


@cache
def _compute_weights_digest(path: Path, modified_ns: int) -> str:
    return compute_file_digest(path)
