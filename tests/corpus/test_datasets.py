"""Downloading the published corpora, from a loopback server or a mock."""

import hashlib
import io
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest
from toy_corpus import generate_sentences, write_corpus

from saltlib import SaltError
from saltlib.corpus import datasets
from saltlib.corpus.datasets import locate_dataset, open_cv3_eval
from saltlib.corpus.loading import open_corpus

CV3_PREFIX = f"/{datasets.CV3_EVAL_COMMIT}/data/zero_shot/ko"
PROGRAM = """
import sys
from pathlib import Path
from saltlib.corpus import datasets
datasets.EMOTIONTTS_URL = sys.argv[1]
print(datasets.locate_dataset("emotiontts", Path(sys.argv[2])))
"""


def build_archive():
    root_name = f"emotiontts_open_db-{datasets.EMOTIONTTS_COMMIT}"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr(f"{root_name}/Codeset/train.py", "")
        file.writestr(f"{root_name}/Dataset/SpeechCorpus/README.md", "")
        file.writestr(f"{root_name}/Dataset/SpeechCorpus/Main/main/lmy/wav/lmy00001.wav", bytes(200_000))
        file.writestr(f"{root_name}/Dataset/SpeechCorpus/Main/main/lmy/transcript/lmy00001.txt", "\ufeff나무")
    return content.getvalue()


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.end_headers()  # with no length, as GitHub sends an archive
        body = self.server.files.get(self.path, self.server.body)
        self.wfile.write(body[:100_000])
        self.server.can_finish.wait(60)
        self.wfile.write(body[100_000:])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), ArchiveHandler)
    server.requests = []
    server.files = {}
    server.status = 200
    server.body = build_archive()
    server.can_finish = threading.Event()
    server.handle_error = lambda *arguments: None  # a client that was killed
    server.can_finish.set()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(datasets, "EMOTIONTTS_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SALT_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("SALT_TEST_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("SALT_EMOTIONTTS", raising=False)
    yield server
    server.can_finish.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def cv3_server(server, monkeypatch):
    """Serve a small imitation of CV3-Eval, whose third prompt has no recording."""
    contents = {
        "test": {"text": "uttid_1 나무\nuttid_2 바다 위\n".encode()},
        "validation": {
            "prompt_text": "uttid_1 하늘\nuttid_2 구름\nuttid_3 바람\n".encode(),
            "waveform/prompt_audio_1.wav": b"first",
            "waveform/prompt_audio_2.wav": b"second",
        },
    }
    for set_name, files in contents.items():
        checksum = hashlib.sha256(b"".join(files.values())).hexdigest()
        monkeypatch.setitem(datasets.CV3_EVAL_FILES, set_name, list(files))
        monkeypatch.setitem(datasets.CV3_EVAL_CHECKSUMS, set_name, checksum)
        server.files |= {f"{CV3_PREFIX}/{name}": content for name, content in files.items()}
    monkeypatch.setattr(datasets, "CV3_EVAL_FILES_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.delenv("SALT_CV3_EVAL", raising=False)
    return server


def test_cv3_eval_downloads_each_file_once_and_detects_corruption(cv3_server, tmp_path, capsys):
    assert [item.text for item in open_cv3_eval("test", tmp_path).utterances] == ["나무", "바다 위"]
    assert "Apache-2.0" in capsys.readouterr().err
    first, second = open_cv3_eval("validation", tmp_path).utterances
    assert (first.text, second.audio.read_bytes()) == ("하늘", b"second")
    assert cv3_server.requests == list(cv3_server.files)
    second.audio.write_bytes(b"sec")
    with pytest.raises(SaltError, match=r"validation files in .* do not have the checksum"):
        open_cv3_eval("validation", tmp_path)
    second.audio.unlink()
    with pytest.raises(SaltError, match=r"prompt_audio_2\.wav is missing"):
        open_cv3_eval("validation", tmp_path)


@pytest.mark.parametrize(("status", "message"), [(404, "404"), (200, "do not match their checksum")])
def test_failed_cv3_eval_download_leaves_no_files_and_can_be_retried(cv3_server, tmp_path, status, message):
    files = cv3_server.files
    cv3_server.status = status
    cv3_server.files = files | {f"{CV3_PREFIX}/waveform/prompt_audio_2.wav": b"sec"}
    with pytest.raises(SaltError, match=f"could not download CV3-Eval .*{message}.*SALT_CV3_EVAL"):
        open_cv3_eval("test", tmp_path)
    assert not [path for path in (tmp_path / "downloads").iterdir() if path.suffix != ".lock"]
    cv3_server.status = 200
    cv3_server.files = files
    assert len(open_cv3_eval("test", tmp_path).utterances) == 2


@pytest.mark.parametrize("subdirectory", ["", "ko"])
def test_local_cv3_eval_matches_pinned_checksums(real_data, tmp_path, monkeypatch, subdirectory):
    monkeypatch.setenv("SALT_CV3_EVAL", str(real_data / "cv3-eval" / subdirectory))
    corpora = [open_cv3_eval(set_name, tmp_path) for set_name in ("validation", "test")]
    sizes = [(len(corpus.utterances), len(corpus.recorded)) for corpus in corpora]
    assert sizes == [(50, 50), (500, 0)]


def start_download(root):
    command = [sys.executable, "-c", PROGRAM, datasets.EMOTIONTTS_URL, root]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_emotiontts_downloads_once_after_stating_terms(server, tmp_path, capsys):
    corpus = open_corpus("emotiontts", tmp_path)
    stderr = capsys.readouterr().err
    assert stderr.startswith("Downloading EmotionTTS")
    assert "314 MB" in stderr
    assert "research only" in stderr
    assert [(utterance.speaker, utterance.text) for utterance in corpus.recorded] == [("lmy", "나무")]
    assert corpus.name == "EmotionTTS"
    assert "KAIST" in corpus.credits[0].caption
    assert open_corpus("emotiontts", tmp_path) == corpus
    assert not capsys.readouterr().err
    assert server.requests == [f"/archive/{datasets.EMOTIONTTS_COMMIT}.zip"]
    assert not [*tmp_path.rglob("*.py"), *tmp_path.rglob("*.zip")]


def test_locate_dataset_prefers_local_copy(server, tmp_path, monkeypatch):
    (tmp_path / "data/emotiontts").mkdir(parents=True)
    assert locate_dataset("emotiontts", tmp_path) == tmp_path / "data/emotiontts"
    monkeypatch.setenv("SALT_EMOTIONTTS", "mine")
    assert locate_dataset("emotiontts", tmp_path) == tmp_path / "mine"
    assert not server.requests


@pytest.mark.parametrize(
    "response",
    [
        {"status": 404},
        {"body": build_archive()[:150_000]},
        {"body": build_archive().replace(bytes(1000), b"x" * 1000, 1)},
        {"body": b"<html>Sign in to this network</html>"},
    ],
    ids=["missing", "truncated", "corrupt", "captive portal"],
)
def test_failed_download_leaves_no_files_and_can_be_retried(server, tmp_path, response):
    vars(server).update(response)
    with pytest.raises(SaltError, match=r"could not download EmotionTTS.*SALT_EMOTIONTTS"):
        open_corpus("emotiontts", tmp_path)
    assert not [path for path in (tmp_path / "downloads").iterdir() if path.suffix != ".lock"]
    server.status = 200
    server.body = build_archive()
    assert len(open_corpus("emotiontts", tmp_path).recorded) == 1


@pytest.mark.slow
def test_processes_share_one_download_after_kill(server, tmp_path):
    server.can_finish.clear()
    first_process = start_download(tmp_path)
    while not server.requests:
        assert first_process.poll() is None
        time.sleep(0.01)
    waiting_processes = [start_download(tmp_path) for _ in range(2)]
    assert all("Waiting for another process" in process.stderr.readline() for process in waiting_processes)
    first_process.kill()
    first_process.communicate()
    server.can_finish.set()
    [directory] = {process.communicate()[0].strip() for process in waiting_processes}
    assert len(server.requests) == 2
    assert str(locate_dataset("emotiontts", tmp_path)) == directory
    assert open_corpus("emotiontts", tmp_path).recorded[0].audio.stat().st_size == 200_000


@pytest.mark.slow
def test_kss_download_states_size_and_license(tmp_path, monkeypatch, capsys):
    download_directory = tmp_path / "download"

    def dataset_download(handle):
        stderr = capsys.readouterr().err
        assert handle == datasets.KAGGLE_HANDLE
        assert "GB" in stderr
        assert "CC BY-NC-SA" in stderr
        transcript = write_corpus(download_directory / "kss", generate_sentences(2)) / "transcript.v.1.4.txt"
        transcript.rename(download_directory / transcript.name)
        return str(download_directory)

    monkeypatch.setattr("kagglehub.dataset_download", dataset_download)
    monkeypatch.delenv("SALT_KSS", raising=False)
    monkeypatch.delenv("SALT_TEST_DATA", raising=False)
    monkeypatch.setenv("SALT_DOWNLOADS", str(tmp_path / "receipts"))
    assert len(open_corpus("kss", tmp_path / "a" / "project").recorded) == 2
    monkeypatch.setattr("kagglehub.dataset_download", None)  # Kaggle is not asked again
    assert locate_dataset("download", tmp_path) == download_directory
    monkeypatch.setenv("SALT_KSS", "/data/kss")
    assert locate_dataset("kss", tmp_path) == Path("/data/kss")


@pytest.mark.slow
def test_corrupt_kss_download_raises_salt_error_and_is_retried(tmp_path, monkeypatch):
    from kagglehub.exceptions import DataCorruptionError

    errors = [DataCorruptionError(), zipfile.BadZipFile(), ValueError("Unsupported archive type.")]
    monkeypatch.setattr("kagglehub.dataset_download", Mock(side_effect=[*errors, str(tmp_path)]))
    monkeypatch.setenv("SALT_DOWNLOADS", str(tmp_path))
    for error in errors:
        with pytest.raises(SaltError, match=f"could not download KSS .{type(error).__name__}.*SALT_KSS"):
            locate_dataset("download", tmp_path)
    assert locate_dataset("download", tmp_path) == tmp_path
