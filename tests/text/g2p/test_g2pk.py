import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib.text.g2p.g2pk import import_g2pk2, load_g2pk


@pytest.fixture(scope="module")
def upstream():
    pytest.importorskip("mecab", reason="upstream g2pk2 needs python-mecab-ko, which ends at Python 3.12")
    return import_g2pk2().G2p()


@given(
    st.text(
        st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3) | st.sampled_from(" .,'이아하"), max_size=25
    )
)
@pytest.mark.slow
def test_g2pk_matches_upstream_on_random_hangul(upstream, text):
    assert load_g2pk()(text) == upstream(text)


@pytest.mark.slow
def test_g2pk_matches_upstream_on_kss(upstream, real_data):
    rows = (real_data / "kss" / "transcript.v.1.4.txt").read_text("utf-8").splitlines()[::100]
    sentences = [row.split("|")[2] for row in rows]
    assert list(map(load_g2pk(), sentences)) == list(map(upstream, sentences))


@pytest.mark.slow
def test_g2pk_does_not_download_or_install():
    program = """
import sys
def reject_event(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"), event
sys.addaudithook(reject_event)
import saltlib
print(saltlib.pronounce("국물", g2p="g2pk"), "nltk" in sys.modules, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "궁물 False False\n", result.stderr
