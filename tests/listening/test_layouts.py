"""Ratings in the layouts that other tools and datasets publish. All of them are synthetic."""

import pytest

from saltlib import SaltError
from saltlib.listening.ratings import read_ratings

SCORES = {"L1": {"Real": (5, 4), "salt-n": (3, 2)}, "L2": {"Real": (4, 4), "salt-n": (1, 3)}}
WORDS = ["Bad", "Poor - Mostly unnatural speech", "보통", " good ", "매우 자연스럽다"]


def format_long(header, template):
    rows = [
        template.format(listener=listener, system=system, index=index, score=score, word=WORDS[score - 1])
        for listener, systems in SCORES.items()
        for system, scores in systems.items()
        for index, score in enumerate(scores, 1)
    ]
    return "\n".join([header, *rows, ""])


LAYOUTS = {
    "common": format_long("rater,model,sample,rating", "{listener},{system},u{index},{score}"),
    "somos": format_long("systemId,utteranceId,choice,listenerId", "{system},u{index},{score},{listener}"),
    "directory": format_long(
        "audio_path,score,evaluator_id", "wavs/{system}/u{index}.wav,{score},{listener}"
    ),
    "windows path": format_long("file,mos,subject", "C:\\{system}\\eval\\{index}.flac,{score},{listener}"),
    "file prefix": format_long("wav,score,user", "{system}_utt{index}.wav,{score},{listener}"),
    "name suffix": format_long("stimulus,score,user", "u{index}_{system},{score},{listener}"),
    "mturk": format_long(
        "HITId,WorkerId,AssignmentStatus,Input.audio_url,Answer.naturalness.label",
        "h,{listener},Approved,https://example.org/{system}/u{index}.wav?dl=1,{word}",
    )
    + "h,L3,Rejected,https://example.org/Real/u1.wav,Bad\n",
    "webmushra": format_long(
        "session_test_id,email,trial_id,stimuli_rating,stimuli", "t,{listener},t{index},{word},{system}"
    ),
    "bvcc": format_long("", "{system},{system}-utt{index}.wav,{score},x{index},{listener}"),
    "forms": "타임스탬프,이름,학년,음질 [Real_1],음질 [Real_2],음질 [salt-n_1],음질 [salt-n_2]\n"
    "t,L1,1,5,4,3,2\nt,L2,2,4,4,1,3\n",
    "grid per sentence": "Timestamp,Name,Q1 [Real],Q1 [salt-n],Q2 [Real],Q2 [salt-n]\n"
    "t,L1,5,3,4,2\nt,L2,4,1,4,3\n",
    "column per system": "listener,sentence,Real,salt-n,평균\n"
    "L1,1,5,3,4\nL1,2,4,2,3\nL2,1,4,1,2.5\nL2,2,4,3,3.5\n",
    "column per sentence": "listener,system,u1,u2\nL1,Real,5,4\nL1,salt-n,3,2\nL2,Real,4,4\nL2,salt-n,1,3\n",
    "column per listener": "system,sentence,L1,L2\nReal,1,5,4\nReal,2,4,4\nsalt-n,1,3,1\nsalt-n,2,2,3\n",
}


def read_scores(directory, text, columns=None):
    (directory / "ratings.csv").write_text(text, "utf-8")
    table = read_ratings([directory], columns=columns).table
    return table.groupby(["listener", "system"]).score.agg(tuple).unstack().to_dict("index")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layout_gives_the_plain_scores(tmp_path, layout):
    assert read_scores(tmp_path, LAYOUTS[layout]) == SCORES


@pytest.mark.parametrize(
    ("layout", "row"), [("forms", "Total,,,9,8,4,5"), ("directory", "Total,26,"), ("directory", "```")]
)
def test_trailing_row_does_not_change_the_detected_systems(tmp_path, layout, row):
    assert read_scores(tmp_path, LAYOUTS[layout] + row) == SCORES


def test_anonymous_form_has_a_listener_per_row(tmp_path):
    scores = read_scores(tmp_path, "Timestamp,Real_1,Real_2,salt-n_1,salt-n_2\nt,5,4,3,2\nt,4,4,1,3\n")
    assert list(scores.values()) == list(SCORES.values())


def test_score_override_selects_a_question(tmp_path):
    text = "이름,음질 [a],음질 [b],억양 [a],억양 [b]\n가,1,2,3,4\n"
    assert read_scores(tmp_path, text, {"score": "억양"}) == {"가": {"a": (3,), "b": (4,)}}


def test_system_pattern_resolves_an_ambiguous_path(tmp_path):
    text = format_long("path,score,rater", "{system}/speaker{index}/a.wav,{score},{listener}")
    assert read_scores(tmp_path, text, {"system_pattern": "^([^/]+)/"}) == SCORES
    for pattern, message in [("(", "is invalid"), ("a", "one group"), ("(Real)", "system is empty")]:
        with pytest.raises(SaltError, match=message):
            read_scores(tmp_path, text, {"system_pattern": pattern})


def test_shared_sample_layouts_open_without_options(real_data):
    paths = sorted(real_data.glob("layouts/mos_*/*"))
    assert paths
    for path in paths:
        counts = read_ratings([path]).table.groupby(["listener", "system"]).size().unstack()
        assert counts.shape == (4, 3) and (counts == 2).all(axis=None)
