"""Numbers quoted from the SALT paper (Kim, Adams and Jo, Interspeech 2026). None was measured here."""

import pandas as pd

from saltlib.evaluation.evaluate import compute_single_pass_rates
from saltlib.study.scores import Scores

NASAL_SHARE_OF_CODAS = 0.725  # in spontaneous speech
FIGURE_1_FIRST_STEP = 40_000
_ERROR_RATES = {
    "1h": [
        ("grapheme", 0.1221, None),
        ("phoneme", 0.1078, None),
        ("salt-vcp", 0.1221, None),
        ("salt-n", 0.0819, 0.2008),
    ],
    "full": [
        ("recordings", 0.0388, 0.1044),
        ("grapheme", 0.0474, 0.1526),
        ("phoneme", 0.0374, 0.1406),
        ("salt-vcp", 0.0603, 0.1767),
        ("salt-n", 0.0330, 0.1124),
    ],
}
_NATURALNESS = [  # with 12.75 h of speech: UTMOS, MOS, and the ± beside the MOS where it is known
    ("recordings", 3.23, 4.25, 0.09),
    ("grapheme", 2.93, 2.62, None),
    ("phoneme", 2.89, 2.53, None),
    ("salt-vcp", 3.00, 3.01, 0.13),
    ("salt-n", 2.96, 3.10, None),
]
LISTENERS = 27
CAPTION = "Reported by Kim, Adams and Jo (2026), not measured here · KSS, 12.75 h · F5-TTS with LoRA"


def results(speech: str) -> pd.DataFrame:
    """Return the paper's test results for the training set `speech`, which is `1h` or `full`."""
    table = pd.DataFrame(_ERROR_RATES[speech], columns=["scheme", "paper_cer", "paper_wer"])
    naturalness = pd.DataFrame(_NATURALNESS, columns=["scheme", "paper_utmos", "paper_mos", "paper_margin"])
    return table.merge(naturalness) if speech == "full" else table


def join_paper_results(scores: Scores, speech: str) -> pd.DataFrame:
    """Return the measured results beside the paper's `results(speech)`, which are the `paper_*` columns.

    `cer` and `wer` follow the paper's definition: one transcription, one normalization and no cap.
    """
    recordings = scores.recordings.query("audio == 'recordings'").assign(
        arm="recordings", scheme="recordings"
    )
    errors = pd.concat([recordings, scores.arms])
    labels = ["arm", "scheme", "seed"]
    means = errors.groupby(labels, sort=False)[scores.names].mean().reset_index()
    measured = compute_single_pass_rates(errors, labels).merge(means)
    measured["seed"] = measured.seed.astype("Int64").mask(measured.scheme == "recordings")
    return measured.merge(results(speech), how="left")


def token_statistics() -> pd.DataFrame:
    """Return the paper's table of token statistics."""
    rows = [("salt-n", 43, 0.790), ("salt-vcp", 56, None)]
    table = pd.DataFrame(rows, columns=["scheme", "paper_vocabulary", "paper_renyi_efficiency"])
    return table.astype({"paper_vocabulary": "Int64"})  # nullable, so that a merge keeps it an integer
