import pytest

from saltlib import hub
from saltlib.files import compute_file_digest

COMMIT = "a" * 40


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """An empty hub cache. A download returns the path `repository/revision/name`."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda source, name, revision: f"{source}/{revision}/{name}"
    )
    return tmp_path


def test_default_model_is_pinned_and_keeps_its_cache_key(hub_cache):
    source = "openai/whisper-small"
    assert (
        hub.fetch_pretrained_file(source, "a").parent.name
        == hub.resolve_revision(source)
        == hub.PINNED_REVISIONS[source]
    )
    assert hub.get_source_key(source, "model.safetensors") == source


def test_explicit_revision_is_fetched_and_changes_cache_key(hub_cache):
    source = f"openai/whisper-small@{COMMIT}"
    assert hub.fetch_pretrained_file(source, "a").as_posix() == f"openai/whisper-small/{COMMIT}/a"
    assert hub.resolve_revision(source) == COMMIT
    assert hub.get_source_key(source) == source


def test_unpinned_model_stays_at_first_downloaded_commit(hub_cache):
    assert hub.resolve_revision("me/model") == ""
    (hub_cache / "models--me--model/refs").mkdir(parents=True)
    (hub_cache / "models--me--model/refs/main").write_text(COMMIT)
    assert (
        hub.fetch_pretrained_file("me/model", "a").parent.name == hub.resolve_revision("me/model") == COMMIT
    )


def test_local_model_revision_is_its_content_hash(tmp_path):
    (tmp_path / "weights").write_text("1")
    assert hub.resolve_revision(tmp_path, "weights") == f"sha256:{compute_file_digest(tmp_path / 'weights')}"


@pytest.mark.slow
def test_pinned_revision_downloads_into_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    source = "openai/whisper-tiny"
    assert not hub.is_downloaded(source, "config.json")
    assert hub.fetch_pretrained_file(source, "config.json").parent.name == hub.PINNED_REVISIONS[source]
    assert hub.is_downloaded(source, "config.json")
